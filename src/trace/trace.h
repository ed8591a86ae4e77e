// Reads a recording. Its bytes are untrusted: whatever is damaged is skipped and described in a
// NOTE_LOST note of the defs, and every id that a caller sees is inside its table.
//
// A recording may have several parts, each with its own ids and clock. Callers see one set of defs,
// one tick and one time axis; only the stored totals are left for them to merge.
#pragma once

#include "base/bytes.h"
#include "format/defs.h"
#include "format/event.h"

struct trace;

// Reads the definitions and the totals. An intact, finished recording's events stay unread.
bool trace_open(const char *path, struct trace **out, struct weft_error *err);
// The same without the events, whatever their size: it is quick, and has only the stored totals.
bool trace_open_totals(const char *path, struct trace **out, struct weft_error *err);
void trace_free(struct trace *trace);
void trace_drop(struct trace **trace); // for WEFT_SCOPED

// The newest recording directly under `folder`. The caller frees the path.
bool trace_find_newest(const char *folder, char **path, struct weft_error *err);
// The same, among those that pass the test.
typedef bool trace_test(const void *state, const char *path);
bool trace_find_newest_with(const char *folder, trace_test *test, const void *state, char **path,
                            struct weft_error *err);

// How many of its parts a monitor is still writing. Each is read as its latest totals left it.
size_t trace_live_parts(const struct trace *trace);

struct defs *trace_defs(struct trace *trace);
uint64_t trace_size_bytes(const struct trace *trace);

// The stored totals. False when there are none, when the events reach further than they do, or when
// there are several parts.
bool trace_totals(const struct trace *trace, struct cursor *out);

// One of several parts.
struct trace_part {
    uint32_t number;
    const struct defs *defs; // its own, which its totals refer to
    uint32_t *const *ids;    // by table and its own id: the merged id
    double tick_scale;       // its tick over the merged one
    bool other_counters;     // its counters are not the merged ones, and are to be left out
    bool has_totals, is_live;
    struct cursor totals;
};

// 0 for a recording of one part, which needs no merging.
size_t trace_part_count(const struct trace *trace);
struct trace_part trace_part(const struct trace *trace, size_t index);
// A moment of that part's, on the merged axis.
uint64_t trace_part_time(const struct trace *trace, size_t index, uint64_t ticks);

enum clock_basis {
    CLOCK_IS_REFERENCE,
    CLOCK_BY_REAL_TIME, // the hosts' real-time clocks are believed
    CLOCK_BY_START,     // they cannot be right, so the ranks are taken to have started together
    CLOCK_BY_MESSAGES,
};

// How a host's times were put on the axis. What is not known is NAN.
struct trace_clock {
    const char *host;
    enum clock_basis basis;
    double offset_s; // how far its real-time clock was ahead of the reference's, at its start
    double drift, drift_error; // how much faster it ran, as a fraction; a bound on that one's error
    double wander_s;           // the largest correction beyond offset and drift
    double uncertainty_s;      // a bound on the error that is left, against the reference
};

// 0 for a recording of one part. The first is the reference.
size_t trace_clock_count(const struct trace *trace);
struct trace_clock trace_clock(const struct trace *trace, size_t index);

// Fits the hosts' clocks to the messages between them, which reads the events twice or more. That
// moves the times in the defs, so a caller that takes a window from those calls this first.
// Otherwise the first replay does. It returns at once if there is one clock, or it has been done.

bool trace_align(struct trace *trace, struct weft_error *err);

// Makes the sequences of ranks that were joined in mid-run agree, which reads their events twice.
// trace_align() does this first. It returns at once if there are none, or it has been done.
bool trace_renumber(struct trace *trace, struct weft_error *err);
// Of ranks that were joined in mid-run: how many receives have records, and how many of those are
// on channels whose sends cannot be told for certain. Both are 0 until trace_renumber() has been
// called.
struct trace_pairing {
    uint64_t receives, unpaired;
};
struct trace_pairing trace_pairing(const struct trace *trace);

// Sets `threads[id]` for each thread that has records of a kind from `first` to `last`. It decodes
// no events.
bool trace_find_threads_with(struct trace *trace, uint32_t first, uint32_t last, bool *threads,
                             struct weft_error *err);

struct trace_window {
    uint64_t begin, end; // ticks; the end is exclusive
    const bool *threads; // by thread id; NULL for all
};

typedef void trace_consumer(void *state, const struct event_batch *batch);

// Hands over the events inside the window, reading only the chunks that overlap it. Threads are
// interleaved, each in its own order. Each thread's stream is whole, whatever was cut or lost:
// it runs from THREAD_BEGIN to THREAD_END, regions open at a cut get RESUME and SUSPEND events,
// and a lost stretch lies between MEASURE_OFF and MEASURE_ON. The batches of several parts come
// about in the order of their first events.
bool trace_replay(struct trace *trace, const struct trace_window *window, trace_consumer *consume,
                  void *state, struct weft_error *err);
// The same for a consumer that uses batches after it has returned. One of more than
// TRACE_MADE_UP_EVENTS events lies in the decoder that `keep` is given next, which may exchange
// that decoder's `events` and `values` for others.
#define TRACE_MADE_UP_EVENTS 256
struct decoder;
typedef void trace_keeper(void *state, struct decoder *decoder);
bool trace_replay_keeping(struct trace *trace, const struct trace_window *window,
                          trace_consumer *consume, trace_keeper *keep, void *state,
                          struct weft_error *err);
// As trace_replay(), with `count` consumers, which run at the same time. Each has a state of its
// own, and gets all the batches of some of the threads.
bool trace_replay_shared(struct trace *trace, const struct trace_window *window,
                         trace_consumer *consume, void *const *states, size_t count,
                         struct weft_error *err);
