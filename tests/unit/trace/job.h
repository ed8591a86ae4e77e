// A made-up job with one rank to a part. Its events are given in true nanoseconds, and each part
// stores them by its own clock.
#pragma once

#include "bed.h"
#include "totals/totals.h"

#define JOB_UNIX_NS UINT64_C(1700000000000000000)
#define JOB_BEGIN_NS 1000000 // when every rank begins
#define JOB_JOIN_NS 3000000  // and has started up

struct site_of_rank {
    const char *host;
    double start_ns;  // of its part
    double tick_ns;   // 0 stands for 1
    double ahead_ns;  // its real-time clock's error
    double drift;     // of its counter, which its anchors do not show
    double wander_ns; // the height of a sine wave on it, with a period of a second
    double jump_at_ns, jump_ns;
    uint64_t recording; // 0 stands for the job's
};

struct rank_part {
    struct site_of_rank site;
    struct defs defs;
    struct writer *writer;
    struct totals *totals;
    uint32_t world, call; // its own ids, which differ from part to part
};

struct made_job {
    VECTOR(struct rank_part) ranks;
};

// Empties the bed's folder first.
void job_begin(struct made_job *job, struct bed *bed, const struct site_of_rank *sites,
               size_t count);
// One call with one record in it. The first field, if it is not 0, becomes the world communicator.
void job_call(struct made_job *job, uint32_t rank, double began_ns, double ended_ns, uint32_t kind,
              const uint64_t *fields);
#define JOB_CALL(job, rank, began_ns, ended_ns, name, ...) \
    job_call(job, rank, began_ns, ended_ns, EVENT_##name,  \
             (const uint64_t[RECORD_MAX_FIELDS]){__VA_ARGS__})
void job_flush(struct made_job *job);
void job_end(struct made_job *job, double end_ns);
