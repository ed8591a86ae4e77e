// Gets into processes that are running, and out again (docs/attach.md).
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "monitor/jobs.h"

struct entry;
struct load_request;
struct module_file;
struct target;

struct attach {
    VECTOR(struct entry *) entries;
    struct target *staging; // whose agent is making requests from a borrowed thread
    struct job_context job; // what the ranks have in common
    size_t turn;
    bool is_entering; // as attach_advance() last said
};

// Begins with this process. The steps below then bring it in.
void attach_add(struct monitor *monitor, int pid);
// Each tries a step for every process, and returns whether any has more to take. The first stops
// short of whatever needs the run's clock.
bool attach_prepare(struct monitor *monitor);
bool attach_advance(struct monitor *monitor);

// False if no process is in or on its way. Those that were given up on are in the notes.
bool attach_any(const struct monitor *monitor, struct weft_error *err);

// Of the processes that were added.
size_t attach_count_living(const struct monitor *monitor);

// Takes the probes out of all processes, and ends their records. False if some have to stay.
// `serve` is called between tries.
bool attach_leave_all(struct monitor *monitor, void (*serve)(struct monitor *, void *),
                      void *context, struct weft_error *err);

// Under --paused: whether a new process is left without probes, since it cannot call weft_start().
bool attach_may_wait(struct monitor *monitor, int pid);
// Starts measuring in all processes of a paused run. attach_advance() does the rest.
void attach_switch_on(struct monitor *monitor);

// If the processes belong to another monitor's paused run, asks that to switch on or off, and
// returns one of their pids; else 0.
int attach_switch_paused_run(struct monitor *monitor, bool on);

// For the requests of a process that is being staged; NULL for any other.
const struct job_context *attach_job(struct monitor *monitor, int pid);
// The file that has been opened for that module already, if `*is_known`.
struct module_file *attach_file(const struct monitor *monitor, const struct process *process,
                                const struct load_request *request, bool *is_known);
