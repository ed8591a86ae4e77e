// The rows of a report on memory. docs/memory.md says what each field means, and analysis/results.h
// how a figure that was not measured looks.
#pragma once

#include "analysis/results.h"
#include "base/words.h"
#include "format/data.h"

enum sharing { // a later one outweighs an earlier one
    SHARING_NONE,
    SHARING_READ,
    SHARING_TRUE,
    SHARING_FALSE,
};

enum strength { // of the evidence for a verdict
    STRENGTH_WEAK,
    STRENGTH_MODERATE,
    STRENGTH_STRONG,
};

struct sharing_side {
    const char *object; // it may be another than the row's, in the same line
    const char *field;  // as in "stats.hits" or "slots[3]"; NULL if it is not known
    uint64_t offset, bytes;
    const char *op; // touch_word()
    struct location at;
    struct thread_name id;
    uint32_t spot, thread; // ids of the defs
};

struct sharing_pair {    // two places that met in one cache line
    const char *sharing; // sharing_word()
    struct sharing_side one, other;
    uint64_t contacts;
    const char *text; // all of that in words, once the verdict is in
};

// What the pass on sharing says of one object.
struct sharing_verdict {
    enum sharing kind;
    enum strength strength;
    uint64_t contacts; // that bear it out
    // The CPU time of the accesses to the contended lines, summed over threads, and how many
    // threads that was. It is 0 if the sharing costs nothing.
    double contended_s;
    uint64_t threads;
    double gain_s;                     // the part of the wall time that it accounts for
    bool migratory;                    // the threads use it one after another
    VECTOR(struct sharing_pair) pairs; // the weightiest first
};

struct data_figures {
    uint64_t accesses;  // of the source that has the most
    const char *source; // source_word() of that one
    uint64_t rma, samples, watched;
    uint64_t reads, writes, atomics; // among `accesses`
    uint64_t bytes;                  // of all but samples
    double sampled_s;                // the CPU time that the samples stand for
    double error;                    // half a 95% interval, if `accesses` are samples
    double local_share;
    enum accuracy accuracy;
    bool exact;
};

struct data_user {
    struct thread_name id;
    struct data_figures figures;
    uint32_t thread;
};

struct data_owner { // whose memory it is
    int64_t rank, pid;
};

struct data_bin { // each `bin_bytes` of the range was touched `count` times
    struct data_owner owner;
    uint64_t address; // of a heap block
    struct thread_name id;
    const char *source, *op;
    int64_t node;
    uint64_t begin, end, count;
};

struct data_interval {
    double begin_s, end_s, accesses;
};

struct data_range {
    struct data_owner owner;
    uint64_t begin, end;
};

struct data_move { // a range that would be better off elsewhere
    struct data_range range;
    int64_t to_rank;
    int64_t node, to_node;
    struct thread_name toucher, user;
    double share; // of the object's accesses: those that would become local
    const char *text;
};

struct heat_band {
    struct data_range range;
    struct data_owner last_owner; // if it has the whole of several owners' parts
};

struct data_heat { // touches by band and interval; only the busiest objects have one
    VECTOR(struct heat_band) bands;
    double *cells; // band after band
};

struct data_row { // all objects of the defs that a user takes for one
    const char *name, *kind, *model, *path;
    enum datum_kind kind_id;
    uint32_t datum; // the first of them
    struct location at;
    int64_t job;
    uint64_t window, size_bytes, element_bytes, parts, spills;
    struct data_figures figures;
    VECTOR(struct data_user) users;

    struct sharing_verdict verdict;
    const char *sharing, *evidence; // its kind and its strength, as words
    double gain_s;                  // the wall time that the sharing costs, if any
    const char *remedy;
    uint64_t padding_bytes;

    // The rest needs the events.
    uint64_t bin_bytes;
    bool histogram_exact;
    double histogram_coverage;
    VECTOR(struct data_bin) histogram;
    VECTOR(struct data_interval) over_time;
    struct data_heat heat;
    struct data_range hot;
    int64_t hot_begin; // the same as in `hot`, or UNKNOWN
    double hot_share;
    double placed_local_share;
    VECTOR(struct data_move) placement;
    const char *advice; // on placement
};

struct flow_row { // who communicates with whom
    const char *via;
    struct thread_name from, to; // for RMA, only the ranks
    uint64_t count, bytes;
    bool exact;
};

struct watch_row {
    const char *watch, *doubt;
    struct data_figures figures;
    uint64_t starts;
    bool found;
};

struct memory_summary {
    const char *mode;
    uint64_t granularity_bytes, counters;
    uint64_t rma, samples, watched, spills;
    double sampled_s, address_coverage;
    double begin_s, interval_s; // of the rows over time
    uint64_t intervals;
};

struct memory_tables {
    struct memory_summary summary;
    VECTOR(struct data_row) objects; // counted ones and then sampled ones, the busiest first
    VECTOR(struct flow_row) flows;
    VECTOR(struct watch_row) watches;
};

static inline bool figures_are_sampled(const struct data_figures *figures)
{
    return figures->samples > figures->rma + figures->watched;
}

// "bytes 0-4095 of rank 1". The owner is left out if the object has only one.
struct word data_range_word(const struct data_row *row, const struct data_range *range);
struct word thread_word(const struct thread_name *id);

struct report;
bool sharing_costs_time(const struct report *report, const struct data_row *row);

const char *source_word(uint64_t source);
const char *sharing_word(enum sharing sharing);
const char *touch_word(uint64_t operation);

// Also takes NULL.
void memory_tables_free(struct memory_tables *tables);
