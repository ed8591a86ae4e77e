// What the totals know about one live thread. Private to this layer.
#pragma once

#include "format/event.h"
#include "totals/tables.h"

#define STATE_OFF STATE_LIMIT // measuring is switched off
// A strand's steps grow by this, so that calls_add_plain() can read them off an event's address.
#define STEP sizeof(struct event)

enum {
    SLOT_OUTSIDE, // the time outside any region
    SLOT_VOID,    // the time that belongs to no figure
    SLOT_FIRST,
};

// One region's figures on one thread. Its size is a power of two, which makes indexing cheap.
struct slot {
    uint64_t self, total, calls;
    uint64_t gained, given;  // self time of the inline regions in a function's code
    uint64_t overlap;        // the part of `total` that was inside another region of its family
    uint64_t last_open;      // when a frame of it last closed
    uint32_t open;           // how many of its frames are open
    uint32_t relatives_open; // in a family's first slot: the same for all its other regions
    uint64_t untimed, untraced, resumed;
    uint64_t brief;            // the time of untraced calls that were added up
    uint64_t callees, records; // the calls and the priced records that came straight from it
    uint64_t steps;            // those of the strand inside its total
    uint32_t region;
    bool listed; // for a moment, while `open_slots` is filled
};
_Static_assert(sizeof(struct slot) == 128, "calls_add_plain() is slower with any other size");

static inline bool family_is_open(const struct slot *first)
{
    return first->open || first->relatives_open;
}

struct sampled_frame {
    uint32_t region, slot, family;
    bool untraced;
};

struct sampled_sum {
    uint64_t count, elapsed;
};

struct sampled_slot {
    struct sampled_sum all;    // while it was the innermost open region
    uint64_t tool;             // the elapsed time of those in Weft's own code
    uint64_t user;             // the CPU time of the samples that it owns
    uint64_t hot;              // the count of those in Weft's code or in an untraced call
    uint64_t inner, inner_hot; // the counts while it was open at all
    uint64_t stacked_in;       // the latest sample that had a function of its family
};

struct sampled_pair { // the samples of one function, while `host` was the innermost open region
    uint32_t host, slot;
    struct sampled_sum owned;   // it was the innermost untraced call
    struct sampled_sum stacked; // it was any untraced call, and not open
    struct sampled_sum above;   // it was on the stack in any other way, and not open
};

struct place { // where a frame's time goes
    uint32_t node, slot;
    uint32_t family; // the slot of the first region of its family
    uint32_t state;
    uint32_t owner; // the slot of the function whose code an inline region is; otherwise `slot`
};

struct frame {
    struct place place;
    uint64_t entered; // by strand_clock()
    uint64_t steps;   // the strand's, then
};

enum span_kind {
    SPAN_ASK,
    SPAN_WAIT,
    SPAN_TEAM,
};

// Something that a record began, and that ends at the latest with the frame that it began in.
struct span {
    enum span_kind kind;
    uint32_t depth;
    uint64_t began, began_raw; // by strand_clock(), and by the run's clock
    uint32_t object, site, holder;
    uint32_t region, seat; // a team's; the seat is 0 while the thread is no member
    uint64_t team;
    bool forked, carried;
    uint64_t states[STATE_LIMIT]; // the thread's when it took the seat
};

struct hold {
    uint64_t began, began_raw;
    uint32_t object, site;
    uint8_t group; // of the call that took it
    bool sampled;  // it stands for untraced acquisitions too
    bool nested;   // the thread held the lock already
    bool carried;
};

// A thread's latest sampled holds of one lock, or executions of one parallel region. They stand for
// its untraced ones of the same time.
struct sample {
    uint64_t since; // by strand_clock(): the last report of untraced calls
    uint64_t busy;  // the time since then in traced holds of the lock, and in waits for it
    uint64_t count, ticks;
    double squares;
    double room_left; // what that report left of the time before it
    bool used;        // by a report; the next sampled hold starts afresh
};

// The stretch that a thread is in, of running one task.
struct stretch_of_task {
    uint64_t task; // 0 while it runs none
    uint64_t last_task;
    uint32_t entry;
    uint32_t quiet_windows; // of the hooks on switches, that lay wholly inside it
    bool is_in_window;      // one that opened inside it
    bool is_unsure;         // it touched a gap in those hooks
    bool is_inferred;       // no hook saw it begin
    bool has_arrival;       // that is yet to be counted: it waits for the task's name
    bool is_marked;         // the strand's `work_marks` are of this one
    struct record_TASK_IN arrival;
    enum hook_group group; // that sees its switches
    uint64_t others;
    uint64_t began, waited_before, samples_before, steps_before;
};

// Rows that a recent task's switches went to, each counted from 1, and the keys that they are for.
struct task_rows {
    uint64_t task;
    uint32_t entry, kind, single;
    uint32_t wait, object, waker_entry, how;
    uint32_t stretch, site;
};
#define TASK_ROWS_KEPT 16
#define AWAY_ROWS_KEPT 64

struct work_mark { // a slot's times as a long stretch began
    uint64_t self, sampled;
};

struct strand {
    uint32_t thread;
    uint32_t serial; // never used again, unlike the thread's id in a faulty stream
    uint64_t begin, now, longest_span;
    uint64_t states[STATE_OFF + 1];
    VECTOR(struct frame) frames; // the first stands for "outside any region"
    VECTOR(struct slot) slots;
    struct map slot_of_region;
    VECTOR(struct span) spans; // by depth
    VECTOR(struct hold) holds;
    uint64_t steps; // its calls, returns and priced records, each as STEP
    uint64_t timer_samples;
    VECTOR(struct sampled_frame) sampled_frames; // of the timer sample that comes next
    VECTOR(uint32_t) open_slots;                 // at the latest one, each once
    VECTOR(struct sampled_slot) sampled_slots;   // beside `slots`, but it may be shorter
    VECTOR(struct sampled_pair) sampled_pairs;
    struct map pair_of_slots;         // counted from 1
    uint64_t costs_from, costs_until; // what its latest cost records were of
    uint64_t costs_busy;              // its time at work up to then
    VECTOR(struct sample) samples;
    struct map sample_of_object; // counted from 1
    struct turns *turns;         // NULL until a group of hooks goes out
    struct summed *summed;       // NULL until it calls a communication runtime
    uint64_t claimed_call; // 1 + the `steps` of the latest frame that a collective was timed by
    bool has_company;      // its process has had another thread
    uint64_t tool_alone;   // its pauses before that
    uint32_t task_site;    // of the latest task that it made
    struct stretch_of_task stretch;
    struct task_rows task_rows[TASK_ROWS_KEPT];
    uint32_t task_thread_row;
    uint32_t away_rows[AWAY_ROWS_KEPT];           // by a slot's low bits
    VECTOR(struct work_mark) work_marks;          // by slot
    VECTOR(struct total_task_values) task_values; // of that stretch, until its task has a name
};

// A clock that stands still while Weft holds the thread up.
static inline uint64_t strand_clock(const struct strand *strand)
{
    return strand->now - strand->states[STATE_TOOL];
}

static inline uint32_t strand_region(const struct strand *strand, size_t depth)
{
    return strand->slots.items[strand->frames.items[depth].place.slot].region;
}

static inline void raise_to(uint64_t *maximum, uint64_t value)
{
    *maximum = value > *maximum ? value : *maximum;
}

// What the handlers of records work on.
struct tally {
    const struct defs *defs;
    struct tables *tables;
    struct strand *strand;
    bool carried; // the record is from before the selection: it starts a clock but is not counted
};

// Finds or makes the region's slot. Pointers to slots go stale.
uint32_t strand_slot(struct strand *strand, uint32_t region);

// NULL when too many are open. The span is valid until the next one is opened or closed.
struct span *span_open(const struct tally *tally, enum span_kind kind, size_t depth);
void span_remove(struct strand *strand, struct span *span);
// Gives time that has passed for one state to another. Returns how much there was to give.
uint64_t strand_move_time(struct strand *strand, size_t from, size_t to, uint64_t ticks);

// sampled.c: spans of which only a sample is timed. `key` is an object, or a team_key().
struct estimate;
void sampled_add(struct strand *strand, uint64_t key, uint64_t began, bool stands_for_others);
// Time in which the thread cannot have been in such a span.
void sampled_exclude(struct strand *strand, uint64_t key, uint64_t ticks);
// False if there is no sample.
bool sampled_estimate(struct strand *strand, uint64_t key, uint64_t spans, struct estimate *out);

// waiting.c: locks, conditions, barriers, semaphores and joins.
void waiting_add_record(const struct tally *tally, const struct event_batch *batch,
                        const struct event *event);
void waiting_add_untraced(const struct tally *tally, const struct record_UNTRACED *record);
// Ends the holds whose release a gap may now hide.
void waiting_hide_holds(const struct tally *tally);
void waiting_cut_span(const struct tally *tally, const struct span *span);
void waiting_cut_holds(const struct tally *tally);

// teams.c: parallel regions, worksharing and tasks.
void teams_add_record(const struct tally *tally, const struct event_batch *batch,
                      const struct event *event);
void teams_add_untraced(const struct tally *tally, const struct record_UNTRACED *record);
void teams_end_span(const struct tally *tally, const struct span *span);

// tasks.c: user-level threads.
void tasks_add_record(const struct tally *tally, const struct event_batch *batch,
                      const struct event *event);
// Before the events from `event` on: prepares for the running task's stretch if it is a long one.
void tasks_look_ahead(const struct tally *tally, const struct event *event,
                      const struct event *end);
// Counts the running task's time up to now, and writes to nothing of the strand's but itself.
void tasks_cut_stretch(const struct tally *tally);

// samples.c: timer samples.
void samples_add(const struct tally *tally, const struct record_SAMPLE *sample);

// counters_time.c. `node_self` is the self time of the innermost frame's path.
void counters_take_out_time(struct strand *strand, uint64_t *node_self, uint64_t ticks);
