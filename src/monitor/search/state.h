// What the parts of the search share. Times are ticks.
#pragma once

#include "monitor/search/consultant.h"
#include "monitor/search/search.h"
#include "monitor/state.h"

struct region_kind {
    bool is_known;
    bool is_own;    // a function, and no runtime's
    bool is_openmp; // a function of an OpenMP runtime
    uint8_t cause;  // of the time in which it is the innermost open region
    uint8_t hooked; // the cause that a hook on this function would report, or CAUSE_NONE
    uint32_t module, stamp;
};

struct code_place {
    uint32_t path, site; // the path's last function holds the site
    bool is_vague;       // the path may end above the function itself
};

// In place of an object, until the slice ends and the descriptor is looked up.
#define OBJECT_IS_DESCRIPTOR (1u << 31)

struct call_traits { // what a call into a runtime was about; summed calls are taken to be alike
    uint32_t object, traced_path;
    uint8_t cause;
    bool is_small, has_size;
    double weight; // of the traffic that these were drawn from
};

struct open_call {
    uint32_t region, site, depth;
    struct call_traits traits;
    double ticks, operations, bytes; // not booked yet
    uint64_t late_from, late_until;  // the part of it that has been booked as running
};

struct open_region {
    uint32_t region;
    bool waits; // its time is the innermost open call's
};

struct witness { // where a running thread was found
    struct code_place place;
    uint32_t task;
    bool may_wait; // in a call that was only added up
    double ticks;
};

struct windowed { // seen in a window of a group that takes turns
    struct observation seen;
    enum hook_group group;
};

struct watched_thread {
    VECTOR(struct open_region) open;
    VECTOR(struct open_call) calls;
    uint64_t time;
    uint32_t task, groups_out;
    bool is_off;
    VECTOR(struct call_traits) traits;
    struct map traits_by_call;
    struct call_traits latest[CAUSE_LIMIT];
    VECTOR(struct windowed) windowed;
    uint64_t closed_at; // its last slice
    bool had_window;    // since then

    // Of the slice. Summed waits come late, so `running` can start a slice below 0.
    struct observations booked;
    struct map booked_by_place;
    double running, summed, unwitnessed;
    VECTOR(struct witness) samples, traced;
    double unplaced; // running time that waits for samples

    double active, observed; // lately
    bool has_waited;         // in the last slice, for something that a hypothesis is about
    uint64_t runnable_ns, runnable_at;
    double runnable_owed;
    struct blocked { // where it was last found off the CPU
        uint32_t cause, object;
        struct code_place place;
    } blocked;
};

struct named_place {
    const char *kind, *name; // for a line, the name is its file's
    unsigned line;
};

struct foci {
    VECTOR(struct region_kind) kinds;
    uint32_t stamp;
    VECTOR(struct named_place) named;
    struct map by_name, by_thing, lines_by_site, shared_files;
    struct map runtime_modules; // a module -> 2 if it is a runtime, or else 1
    struct map descriptors;     // by process and number: the slice, and the file that it then was
    struct map site_places;     // a call site -> its function and its line's site
    struct map completions;     // see stacks.c
};

struct count_probe {
    uint32_t serial, region; // of its process and its function
    uint32_t lever, account;
    uint64_t ordered_at, opened_at; // `opened_at` is 0 while its gate is closed
    uint64_t seen_before;
    double window_ticks, recent_calls, recent_ticks;
    struct call_count count;
    uint32_t next_slice; // in which it may have a window
    // While its code is not mapped: who was last sampled in the function, and who may be borrowed.
    uint32_t sampled_tid, watched_tid;
    long sleeps; // of the second, at `ordered_at`
    unsigned tries, visits;
    bool is_refused, wants_visit;
};

struct search {
    struct consultant consultant;
    struct paths paths;
    struct foci foci;
    VECTOR(struct count_probe) counts;
    VECTOR(struct stored_experiment) stored; // by id, less one
    unsigned told_phase;

    struct observations evidence, idle_evidence; // the second is of threads that only stand by
    uint64_t active_at;
    bool is_all_idle;
    bool has_tried_timer, has_timer;
    double slice_ticks, mean_slice; // as wanted, and as the looks have made it
    size_t next_peek;
    uint64_t peeked_at;

    // What the monitor's work takes, and what the search may still spend.
    double slice_work, step_work, peek_work, mean_observations;
    double room; // for experiments, as a slowdown
    double fresh_work, fresh_cost, credit;
};

// foci.c: what regions and things are, and their names.

enum thing {
    THING_OBJECT,
    THING_COMMUNICATOR,
    THING_WINDOW,
    THING_FILE, // a text
};

enum cause foci_cause_of_group(uint64_t group); // CAUSE_NONE if its calls do not wait
struct region_kind *foci_learn(struct monitor *monitor, uint32_t region);
static inline struct region_kind *foci_kind(struct monitor *monitor, uint32_t region)
{
    const struct foci *foci = &monitor->search->foci;
    return region < foci->kinds.count && foci->kinds.items[region].is_known
               ? &foci->kinds.items[region]
               : foci_learn(monitor, region);
}

// Each of these gives a place on its axis, or 0.
uint32_t foci_thing(struct monitor *monitor, enum thing thing, uint64_t id);
uint32_t foci_descriptor(struct monitor *monitor, const struct stream *stream, uint32_t number);
uint32_t foci_line(void *context, uint32_t site);

// The program's function that holds a call site, or 0; and the site to ask for its line.
uint32_t foci_caller(struct monitor *monitor, uint32_t call_site, uint32_t *line_site);

// Between these two, a function is added to a path only once, and only if it is the program's own.
static inline void foci_begin_path(struct foci *foci)
{
    foci->stamp++;
}
uint32_t foci_extend_path(struct monitor *monitor, uint32_t path, uint32_t region);

// observe.c: turns events into observations.

struct watched_thread *observe_thread(struct stream *stream);
// How many times longer its work takes for its waits for a CPU.
double observe_load(const struct stream *stream);
// Whether it has timer samples, or is saving up for its first spell of them.
bool observe_is_sampled(struct search *search, const struct stream *stream);
void observe_book(struct stream *stream, const struct observation *seen);
struct observation observation_at(struct monitor *monitor, enum cause cause,
                                  struct code_place place);
// Books the thread's time up to `now`, but for its running and a wait that may never end. Returns
// whether it is in such a wait, and that may yet count.
bool observe_until(struct monitor *monitor, struct stream *stream, uint64_t now);

// slices.c: adds each thread's observations to the evidence.

void slices_close(struct monitor *monitor, uint64_t now);

// stacks.c: call stacks from samples, and from looking at threads that are blocked.

#define STACKS_DEPTH 64 // of the open regions that a path is made from
#define STACKS_A_LOOK 4

// The place of a wait that began under these traced functions, at this site if it is known.
struct code_place stacks_complete(struct monitor *monitor, uint32_t traced_path, enum cause cause,
                                  uint32_t call_site);
// False if the thread is not blocked.
bool stacks_peek(struct monitor *monitor, struct stream *stream);
void stacks_peek_at_some(struct monitor *monitor);

// counting.c: counts a function's calls, with a probe of its own if it has none.

double counting_price(void *context, const struct experiment *experiment);
void counting_take_sample(struct search *search, const struct stream *stream, uint32_t function);
void counting_collect(struct monitor *monitor);
void counting_begin(struct monitor *monitor);
uint64_t counting_tend(struct monitor *monitor);

// rows.c: stores the experiments, and tells the user of the true ones.

struct stored_experiment {
    uint32_t row;
    bool was_told;
};

void rows_store(struct monitor *monitor);
void rows_tell(struct monitor *monitor);

// The share of the monitor's time that is taken to come out of the program's.
static inline double search_competition(const struct monitor *monitor)
{
    return monitor->ledger.competition > 0.1 ? monitor->ledger.competition : 0.1;
}
