// Starts the user's command and stands in for it: signals that are meant for it reach it, once.
#pragma once

#include "base/vector.h"
#include "protocol/channel.h"

#include <signal.h>

// The C library keeps two signals for itself. It takes one over and unblocks both when weft starts
// its first thread, and its functions refuse to touch them.
struct signal_state {
    uint64_t mask;
    uint64_t actions[3][4]; // the kernel's struct sigaction, for each of borrowed_signals[]
};

struct launch {
    int pid;
    int witness_pid, witness_socket;
    VECTOR(int) inherited; // the descriptors that weft was started with
    struct signal_state at_start;
    bool takes_command_along; // if weft is killed, as a launcher does to end a rank
};

// Call before opening anything.
void launch_init(struct launch *launch);

// Gives the calling thread the signals that weft was started with.
void launch_restore_signals(const struct launch *launch);

// Weft lets go of inherited descriptors when the command has them. This one it keeps.
void launch_hold_descriptor(struct launch *launch, int fd);

// Finds the file that a shell would run for this name. The caller frees *path. On failure, the
// error's os_errno tells whether there was no such file.
bool launch_find_program(const char *name, char **path, struct weft_error *err);

// From here on, a signal or the command's end bumps `bell`.
bool launch_start(struct launch *launch, const char *program, char **command,
                  const struct exec_reply *agent, _Atomic uint32_t *bell, struct weft_error *err);

// The same for a monitor that has no command of its own.
void launch_listen(_Atomic uint32_t *bell);

// Passes on the signals that have arrived; true if one of them asks a program to end.
bool launch_forward_signals(struct launch *launch);

// Whether the command has ended and is yet to be reaped.
bool launch_has_ended(const struct launch *launch);
// True, once, when the command has ended. `status` is waitpid's. While the command is suspended,
// this suspends weft too.
bool launch_reap(struct launch *launch, int *status);

// No signal is passed on after this. The witness ends in its own time, and launch_fini() reaps it.
void launch_dismiss_witness(struct launch *launch);

void launch_fini(struct launch *launch);
