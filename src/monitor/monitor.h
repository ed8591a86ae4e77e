// Records one command: starts it with the agent inside, serves its processes, and writes the
// recording.
#pragma once

#include "format/defs.h"
#include "monitor/choice.h"
#include "monitor/counters_list.h"
#include "monitor/memory/options.h"
#include "monitor/order/options.h"

#define MONITOR_MIN_BYTES (64 << 10) // the least cap on the size of a part

struct monitor_options {
    char **command;
    const char *program; // the file that command[0] names
    const char *folder;  // exists, and is empty unless there is a roll
    const char *roll;    // of the job whose monitors share the folder (monitor/roll.h), or NULL
    const char *trouble; // why the user's counters are left out on this host, or NULL
    uint64_t max_bytes;
    uint32_t budget_ppm; // 0 traces everything
    struct choice choice;
    struct counter_list counters; // tried already
    bool paused;
    bool heap;
    bool search;
    bool quiet; // the search does not tell its findings as it goes
    struct memory_options memory;
    struct order_options order;
    bool profile_only;
    bool measure_launchers;
};

struct monitor_outcome {
    bool started;
    bool exec_failed;   // it did not start through its own fault, not Weft's
    bool was_paused;    // attaching only switched on the recording of a paused run
    int status;         // the command's exit status, or 128 plus its signal
    int background_pid; // of the copy of the monitor that still records a daemon, or 0
    enum replay_verdict verdict;
};

// False if the command did not start, or if the recording could not be finished. It is for one
// call in a process that then exits: it frees nothing.
bool monitor_run(struct monitor_options *options, struct monitor_outcome *outcome,
                 struct weft_error *err);

// The same for the guests that come to this socket (monitor/guests.h), until none is left. The
// status is that of the first command that failed. From then on, stderr is the last guest's, and
// that guest waits for this process to exit.
bool monitor_serve(struct monitor_options *options, int listener, struct monitor_outcome *outcome,
                   struct weft_error *err);

struct attach_request {
    struct id_list pids;
    uint64_t for_ns;                           // 0 for no limit
    void (*tell)(size_t count, void *context); // once so many are recorded; 0 for `was_paused`
    void *context;
};

// The same for processes that are running, until they end, the time is up or a signal comes. Then
// it takes the probes out. False too if some had to stay.
bool monitor_attach(struct monitor_options *options, const struct attach_request *request,
                    struct monitor_outcome *outcome, struct weft_error *err);
