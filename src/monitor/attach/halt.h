// Stops threads with ptrace, for a moment, and lets them go again. Nothing here leaves a trap or a
// signal behind, so the kernel can let them go at any point if the monitor dies.
#pragma once

#include "monitor/attach/target.h"

#include <sys/user.h>

struct halted {
    int tid;
    bool is_stopped, has_gone;
    struct user_regs_struct regs;     // what it will go on with
    struct user_regs_struct actual;   // what the kernel has
    uint64_t asleep_since_ns, sleeps; // see monitor/attach/interrupted.h
};

struct halt {
    struct target *target;
    VECTOR(struct halted) threads;
    uint64_t began_cycles;
};

// All threads, or one. Either way, halt_release() follows.
enum step halt_all(struct halt *halt, struct weft_error *err);
enum step halt_one(struct halt *halt, int tid, struct weft_error *err);
void halt_release(struct halt *halt);

// For a thread that has been let run while it is traced: passes its signals on. False once it has
// gone.
bool halt_keep_running(const struct target *target, struct halted *thread);
// Stops that thread again, and leaves `regs` alone.
bool halt_again(const struct target *target, struct halted *thread);

// Lets go of threads that were too slow to stop. True while some have yet to.
bool halt_tend_overdue(void);

void halt_nap(uint64_t ns);
