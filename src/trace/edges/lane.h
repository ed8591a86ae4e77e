// One thread, while its events become a strand. strand.c follows its time, and records.c turns its
// records into marks.
#pragma once

#include "trace/edges/labels.h"
#include "trace/edges/marks.h"

#define POLLED_REGIONS 4
#define DEBTS 4

enum region_traits {
    TRAIT_FUNCTION = 1,
    TRAIT_CALL = 2,   // time inside it is a call's step
    TRAIT_SEALED = 4, // and stays so, whatever it calls
    TRAIT_WEFT = 8,
};

struct region_facts {
    uint32_t same_as;
    uint8_t traits, context, effort;
};

struct frame {
    uint32_t region, function, caller, activity;
    uint32_t place;      // 0 until it is needed
    uint32_t team, task; // OpenMP's, by the low halves of their numbers
    uint32_t barrier;    // 1 + the sequence of the one that this region is
    uint8_t traits, context, effort, detail;
};

struct share { // of the work that is not on the tape yet
    uint32_t activity, effort;
    uint64_t ticks, intervals;
};

// A sample found an untraced function, so that much of its caller's time is to be that one's.
struct debt {
    uint32_t caller, owner;
    uint64_t ticks;
};

struct hold {
    uint64_t object, since;
};

struct stalled_poll { // a long call that found nothing, and is the last on the tape
    uint32_t region;  // 0 if there is none
    uint64_t begin, end, position;
};

struct polls {
    uint64_t ticks, calls; // of those that were added up since the last traced call
    // A loop that ended at `time`.
    uint64_t time, begin, end;
    uint32_t regions[POLLED_REGIONS];
    size_t count;

    struct stalled_poll stalled;
    uint64_t work_position;            // from there on, the tape has only work
    uint64_t slept_ticks, slept_until; // in that work
};

static inline bool polls_pending(const struct polls *polls)
{
    return polls->calls | polls->count | polls->stalled.region;
}

struct lane {
    struct worker *worker;
    uint32_t thread;
    uint64_t process, rank, joined; // the last two are that process's
    struct tape *tape;
    struct course_thread *facts;

    VECTOR(struct frame) frames; // the first is for the time outside any region
    uint64_t written, now;       // the tape ends at the first; the shares or the call go on from it
    VECTOR(struct share) shares;
    struct debt debts[DEBTS];
    size_t debt_count;
    uint32_t sampled_owner; // from the callers of the coming sample
    uint8_t sampled_context;
    uint32_t last_owner;
    uint64_t computed_ticks; // since the last reading of the counters

    uint64_t unnamed_at, unnamed_ticks; // 1 + where the latest work outside any region is, or 0

    size_t call_depth; // the index of the open call's frame, or 0
    VECTOR(struct mark) marks;
    size_t marks_depth;
    uint64_t paused_at, paused_ticks;
    uint32_t call_site;
    bool starts_runtime, ends_runtime;
    bool is_cut_off; // the latest region to end did not return

    struct polls polls;

    // A mark on the tape whose key only a later record tells.
    enum mark_kind question;
    uint64_t question_at;

    struct map requests;   // -> the key of its message or meeting, and an enum request_tag
    struct map posts;      // request -> where its mark is
    struct map unnumbered; // request -> where the mark of its RECEIVE is
    struct map channels;   // and the key of that one's channel
    VECTOR(struct hold) holds;
    uint64_t task, task_left_at; // of user-level threads
};

struct worker {
    struct course *course;
    struct strands *strands;
    const struct course_plan *plan;
    const struct region_facts *regions;
    struct lane **lanes; // by thread, for all workers
    struct label_cache labels;
    uint32_t *share_of;    // by activity: 1 + its index in the current lane's shares
    uint32_t *code_before; // by region: the activity of the unnamed code that leads to it
    uint64_t grain_ticks, brief_ticks;
    double interval_price;                 // what Weft adds between two events, in ticks
    size_t counter_of[USEFUL_COUNT_LIMIT]; // from 1
    uint64_t events;
};

// strand.c
// Counts the time up to `time` as the innermost region's, unless a call is open.
void lane_advance(struct lane *lane, uint64_t time);
void lane_write_work(struct lane *lane);
// Adds a mark to the open call, or writes it as a call of its own at `time`.
void lane_mark(struct lane *lane, uint64_t time, struct mark mark);
// Leaves the tape ending at `from`, or as soon after it as the shares allow.
void lane_take_back(struct lane *lane, uint64_t from);
// The work since `from` was really a wait, which is now written as a call with these marks.
void lane_recall(struct lane *lane, uint64_t from, const struct mark *marks, size_t count);
void lane_sample(struct lane *lane, uint64_t time, const struct record_SAMPLE *sample);

// polls.c
void polls_take_sum(struct lane *lane, uint64_t time, const struct record_CALLS *sum);
// Writes the work before a call, but for what was waiting for it.
void polls_begin_call(struct lane *lane, uint32_t region);
// Before a call that has no records is written.
void polls_note_empty_call(struct lane *lane, uint32_t region, uint64_t end);

// records.c
void lane_take_record(struct lane *lane, const struct event_batch *batch,
                      const struct event *event);
// The marks that the open call gets from its region. It is `over` unless it goes on later.
void lane_finish_marks(struct lane *lane, uint64_t time, bool over);
// `position` is that of the mark's first word.
void lane_note_written(struct lane *lane, const struct mark *mark, uint64_t position);
