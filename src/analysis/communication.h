// The rows of a report on ranks and what they exchanged. docs/json.md says what each field means,
// and analysis/results.h how a figure that was not measured looks.
#pragma once

#include "analysis/results.h"
#include "totals/shape.h"

#define NO_CODE INT64_MIN

struct volume {
    uint64_t count, bytes;
};

static inline void volume_add(struct volume *volume, uint64_t count, uint64_t bytes)
{
    volume->count += count;
    volume->bytes += bytes;
}

struct clock_row { // see struct trace_clock
    const char *host, *basis;
    double offset_s, drift, drift_error, wander_s, uncertainty_s;
};

struct job_row {
    uint64_t job, ranks, recorded;
    const char *name, *missing, *crashed, *aborted; // the last three list ranks, as in "0,2-5"
};

struct model_row { // a rank's calls of one model, or all ranks'
    const char *model;
    uint64_t calls;
    double self_s;
};

struct rank_row {
    struct rank_name id;
    int64_t pid, exit_status, signal, abort_code;
    const char *name, *host, *ending;
    bool aborted;
    uint64_t threads;
    double begin_s, end_s;
    struct time_row time;
    double computing_s, communication_s, communication_share;
    double calling_s;       // the time of the threads that made such calls
    struct verdict verdict; // on `communication_s`
    struct volume sent, received, accesses[ACCESS_LIMIT], targeted;
    uint64_t collectives, collective_sent_bytes, collective_received_bytes;
    bool traffic_exact;
    VECTOR(struct model_row) models;
};

struct balance_row { // over the ranks
    uint64_t ranks;
    double computing_s, communication_s, setup_s, share, share_min, share_max;
    struct rank_name least, most;
    struct verdict verdict;
    VECTOR(struct model_row) models;
};

struct call_site_row {
    const char *name, *model, *state;
    struct location at;
    bool inner, traffic_exact;
    uint64_t calls, ranks, operations, bytes, received_bytes;
    enum accuracy calls_accuracy;
    double calls_error, self_s, total_s;
    struct verdict verdict; // on `total_s`
    struct spread over_ranks;
    struct rank_name most;
};

struct polling_row {
    const char *name, *model;
    struct location at;
    uint64_t loops, polls;
    double polls_s, loops_s, longest_s;
    bool exact, polls_exact;
};

struct messages_row {
    struct volume sent, received, inner;
    uint64_t unmatched, inner_unmatched, unchecked, cancelled;
    uint64_t not_paired; // after a late start: traced receives whose sends are not certain
    bool exact, unmatched_exact;
};

struct pair_row { // of messages, or of accesses
    int64_t job, from, to;
    const char *model, *op;
    bool inner, exact;
    struct volume volume;
    struct volume received; // of messages
    bool received_exact;    // it may be, though the sender is not selected
};
typedef VECTOR(struct pair_row) pair_rows;

struct unmatched_row {
    int64_t job, sender, receiver;
    uint64_t communicator;
    const char *label;
    uint64_t sends, receives, unreceived, unsent;
    bool inner;
};

struct unmatched_site_row { // all that one call site sent, where some send was never received
    int64_t job, sender, receiver;
    uint64_t communicator;
    const char *name;
    struct location at;
    struct volume volume;
    double last_s, sender_end_s; // the ends of the site's last traced call, and of its process
    bool last_exact;             // no untraced call may have come later
};

struct size_row {
    const char *kind, *model;
    bool inner, exact;
    unsigned traffic_kind, access_class, size_class;
    uint64_t min_bytes, max_bytes;
    struct volume volume;
};

struct communicator_row {
    uint64_t id, parent, size;
    int64_t job;
    const char *name, *label, *model, *kind, *members;
    struct location at;
    struct volume messages;
    uint64_t collectives;
};

struct collective_row {
    const char *names[3]; // of the first calls that made it
    const char *operation, *model, *label;
    const char *call; // NULL if there are several
    uint64_t window_calls;
    uint64_t communicator, size, calls, sent_bytes, received_bytes;
    int64_t job;
    bool inner, exact;
    double total_s;
    enum accuracy accuracy;
};

struct access_row {
    int64_t origin, target;
    const char *op;
    struct volume volume;
    uint64_t low, high;
    bool inner, exact, range_exact;
    double coverage;
    size_t first_bin, bin_count; // of the window's
};

struct bin_row {
    int64_t origin, target;
    const char *op;
    uint64_t low, high;
    struct volume volume;
};

struct window_row {
    uint64_t id, communicator, ranks, size_bytes, largest_part_bytes;
    int64_t job;
    const char *name, *label, *model, *kind;
    struct location at;
    bool inner, exact;
    bool size_exact;    // no member's part may be missing from it
    bool has_addresses; // for offsets
    struct volume volume;
    VECTOR(struct access_row) accesses;
    VECTOR(struct bin_row) bins;
};

struct file_row {
    const char *name;
    uint64_t opens, reads, read_bytes, writes, written_bytes;
    double total_s;
    bool exact;
};

struct communication {
    bool present; // the run had ranks, or called a runtime that has
    VECTOR(struct job_row) jobs;
    VECTOR(struct clock_row) clocks;
    VECTOR(struct rank_row) ranks;
    struct balance_row balance;
    VECTOR(struct call_site_row) call_sites;
    VECTOR(struct polling_row) polling;
    struct messages_row messages;
    pair_rows message_pairs, rma, inner_rma;
    VECTOR(struct unmatched_row) unmatched;
    VECTOR(struct unmatched_site_row) unmatched_sites;
    VECTOR(struct size_row) sizes;
    VECTOR(struct communicator_row) communicators;
    VECTOR(struct collective_row) collectives;
    VECTOR(struct window_row) windows;
    VECTOR(struct file_row) files;
};

void communication_fini(struct communication *communication);
