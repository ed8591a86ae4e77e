// What a live view shows: the figures of a report, or what they have grown by since an earlier
// report of the same recording. Rows point into the later report.
#pragma once

#include "analysis/report.h"

enum activity_share {
    SHARE_BUSY,
    SHARE_WAITING,
    SHARE_IO,
    SHARE_IDLE, // asleep, or a runtime's worker with no work
    SHARE_WEFT,
    SHARE_LIMIT
};

struct load_row { // a thread, or a rank's threads
    const struct thread_row *thread;
    const struct rank_row *rank;
    const struct stance_row *stance; // or NULL
    double shares[SHARE_LIMIT], overall_busy;
    bool exact;
};

struct hot_row {
    const struct function_row *function;
    uint64_t key;      // the same in every report
    const char *probe; // "traced", "counted", "turns" or "out"; NULL unless it is a function
    double share, overall_share, calls_per_s;
    enum accuracy accuracy, calls_accuracy;
};

struct contention_row { // a lock, or another object that threads wait on
    const struct object_name *id;
    double waiting_threads, overall_wait_s, waits_per_s, uses_per_s;
    bool exact, uses_exact;
};

struct flow_row {
    const char *what;  // "messages", "put", a collective's operation or the name of an I/O call
    const char *where; // a collective's communicator
    int64_t from, to;  // ranks, or UNKNOWN
    double per_s, bytes_per_s;
    uint64_t overall_bytes;
    bool exact;
};

struct glance { // each table has its largest row first, but for ranks and threads
    double span_s;
    bool is_recent;   // and not since the start
    bool rates_exact; // not so where parts were stored at different moments
    bool is_paused;
    double budget, cost;
    struct load_row all;
    VECTOR(struct load_row) ranks, threads;
    VECTOR(struct hot_row) functions;
    VECTOR(struct contention_row) locks;
    VECTOR(struct flow_row) flows;
};

// `before` may be NULL.
void glance_init(struct glance *glance, const struct report *report, const struct report *before);
void glance_fini(struct glance *glance);
