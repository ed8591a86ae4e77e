// Which job each process belongs to, and which process is each rank.
//
// All that a launcher starts for a rank inherit its variables: wrapper scripts, their helpers, the
// program and its children. One of them is the rank: the one that its runtime names, or else the
// one that ran longest.
#pragma once

#include "base/map.h"
#include "monitor/ticket.h"

struct monitor;
struct process;

struct job_context {                 // handed down from process to process
    const struct launcher *launcher; // the nearest one above; NULL if there is none
    struct launch_origin origin;
    bool in_launcher; // this process is the launcher or a daemon of it, or a fork of one
    bool in_rank;
    struct rank_place place;
};

struct jobs {
    struct map holders; // job and rank -> the row of the process that is that rank
};

// Works out the context of a process that has executed `program`, from that of the process that
// started it. False if it is a launcher or one of its helpers.
bool jobs_place(struct monitor *monitor, struct process *process, const struct job_context *above,
                const char *program);

// The process has a row now. A fork is never a rank unless its runtime says so.
void jobs_begin(struct monitor *monitor, struct process *process, bool forked);
// Call when the runtime has named the process's rank, and when the process has ended.
void jobs_settle_rank(struct monitor *monitor, struct process *process);

bool jobs_launcher_lives(const struct monitor *monitor);
