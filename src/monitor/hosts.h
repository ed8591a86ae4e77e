// A monitor's dealings with those on other hosts: sending for them, sharing the size cap with
// them, and waiting for their parts.
#pragma once

#include "monitor/jobs.h"

struct launch;

struct hosts {
    char *roll; // its absolute path; NULL until another monitor needs one
    uint32_t part;
    uint32_t sent;       // commands that were changed to start monitors elsewhere
    uint64_t shared_job; // the latest job for which the cap was shared out; 0 once it is reclaimed
    uint64_t earlier_bytes; // the size of this part before that job
};

// Opens the next part that no other monitor has.
bool hosts_open_part(struct monitor *monitor, struct weft_error *err);

struct launch_origin hosts_begin_launch(struct monitor *monitor, const struct launcher *launcher);
// Limits this part to its host's share of the room that was left when the job began.
void hosts_share_cap(struct monitor *monitor, const struct job_context *job);
// After a job: lets this part have whatever the others have left.
void hosts_reclaim_cap(struct monitor *monitor);

// Whether `sender` could start ranks elsewhere by executing `program`. NULL stands for weft itself.
bool hosts_may_send(const struct process *sender, const char *program);
// If it does, gives the words that bring Weft along, each ending with a NUL.
bool hosts_send(struct monitor *monitor, const struct process *sender, const char *program,
                char **words, struct buffer *out);

// In the first monitor, before it closes its part: waits a little for the others to close theirs,
// and notes those that never came.
void hosts_gather(struct monitor *monitor, struct launch *launch);
