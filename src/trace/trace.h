// Reads a recording. Its bytes are untrusted: whatever is damaged is skipped and described in a
// NOTE_LOST note of the defs, and every id that a caller sees is inside its table.
#pragma once

#include "base/bytes.h"
#include "format/defs.h"
#include "format/event.h"

struct trace;

// Reads the definitions and the totals. An intact, finished recording's events stay unread.
bool trace_open(const char *path, struct trace **out, struct weft_error *err);
void trace_free(struct trace *trace);
void trace_drop(struct trace **trace); // for WEFT_SCOPED

// The newest recording directly under `folder`. The caller frees the path.
bool trace_find_newest(const char *folder, char **path, struct weft_error *err);
// The same, among those that pass the test.
typedef bool trace_test(const void *state, const char *path);
bool trace_find_newest_with(const char *folder, trace_test *test, const void *state, char **path,
                            struct weft_error *err);

struct defs *trace_defs(struct trace *trace);
uint64_t trace_size_bytes(const struct trace *trace);

// The stored totals. False when there are none, or when the events reach further than they do.
bool trace_totals(const struct trace *trace, struct cursor *out);

struct trace_window {
    uint64_t begin, end; // ticks; the end is exclusive
    const bool *threads; // by thread id; NULL for all
};

typedef void trace_consumer(void *state, const struct event_batch *batch);

// Hands over the events inside the window, reading only the chunks that overlap it. Threads are
// interleaved, each in its own order. Each thread's stream is whole, whatever was cut or lost:
// it runs from THREAD_BEGIN to THREAD_END, regions open at a cut get RESUME and SUSPEND events,
// and a lost stretch lies between MEASURE_OFF and MEASURE_ON.
bool trace_replay(struct trace *trace, const struct trace_window *window, trace_consumer *consume,
                  void *state, struct weft_error *err);
