// Which process is which rank of which job. Private to this layer.
#pragma once

#include "analysis/results.h"
#include "totals/tables.h"

enum rank_fate {
    FATE_EXITED,
    FATE_UNSEEN, // its end is not in the recording
    FATE_KILLED,
    FATE_ABORTED,
};

// A wrapper script, the program that it starts and that one's children are all the same rank.
struct rank {
    uint32_t job, rank;
    uint32_t process; // the one that stands for it
    enum rank_fate fate;
};

struct job {
    uint64_t key, size;
    size_t first, count; // of the roster's ranks
};

struct roster {
    VECTOR(struct job) jobs;   // job N is item N - 1
    VECTOR(struct rank) ranks; // by job and rank
    uint32_t *rank_of_process; // counted from 1, or 0
    struct map numbers;        // job and rank -> the same
    size_t hosts;
    bool is_sound; // no rank is missing, killed or aborted
};

// With the whole run's totals, the process that made the calls stands for its rank.
void roster_init(struct roster *roster, const struct defs *defs, const struct tables *whole);
void roster_fini(struct roster *roster);

// NULL if there is none.
const struct rank *roster_rank(const struct roster *roster, uint64_t process);
const struct rank *roster_peer(const struct roster *roster, const struct rank *of,
                               uint64_t peer_key);

struct rank_name roster_name(const struct roster *roster, uint64_t process);
// The job with this key of def_process, as a rank_name has it.
int64_t roster_job_name(const struct roster *roster, uint64_t key);

const char *host_of_process(const struct defs *defs, uint64_t process); // NULL if unknown
