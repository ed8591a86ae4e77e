// A monitor that serves the ranks of one host. It is a process apart, in a session of its own, so
// that a launcher that kills a rank's process group does not kill it.
//
// Each `weft` that the launcher starts is a guest (monitor/stand_in.h). It stays the parent of its
// command and tells the monitor, over a socket, how that ended.
#pragma once

#include "monitor/jobs.h"
#include "monitor/roll.h"
#include "protocol/channel.h"

// The guest's first message, which brings its stderr along.
struct guest_hello {
    struct launch_origin origin;
    char member[ROLL_MEMBER_BYTES];
    char program[PATH_MAX];
};

struct guest_welcome {
    bool accepted;
    struct weft_error refusal;
    struct exec_reply agent;
};

// Sent when the command has ended. The monitor then closes the
// socket: at once, or for the last guest when the part is written.
struct guest_news {
    int pid;
    int status; // as waitpid gives it
};

struct guest {
    int socket, error_fd; // -1 once it has left
    int pid;
    bool greeted;
    struct job_context job;
    char member[ROLL_MEMBER_BYTES];
};

struct guests {
    int listener;
    VECTOR(struct guest) all;
    size_t present;
    struct guest last; // the latest to leave, which is held while there is no other
    int status;        // of the first command that failed; 0 if none has
};

// From here on, a message bumps the session's bell.
void guests_open(struct monitor *monitor, int listener);
// Tells the guest that started this monitor why it cannot work.
void guests_refuse(int listener, const struct weft_error *err);

// Takes in new guests and their news. False if none is present.
bool guests_serve(struct monitor *monitor);
// The context that the guest with this pid gives its command, or NULL.
const struct job_context *guests_context(const struct monitor *monitor, int pid);

// The stderr of a guest that is present, or else of the last to leave.
int guests_error_fd(const struct guests *guests);

// Later guests start a monitor of their own.
void guests_close(struct guests *guests);
void guests_release_last(struct guests *guests);
// Tells the roll that the part is written.
void guests_sign_out(const struct monitor *monitor);
