// One thread's events on their way to a consumer. A stream follows which regions are open, cuts
// the events to the window, and makes up those that keep it whole.
#pragma once

#include "trace/trace.h"

struct sink {
    uint64_t begin, end; // the window
    trace_consumer *consume;
    void *state;
};

struct stream { // all zeroes but for `thread` is a new one
    uint32_t thread;
    bool alive;   // the thread has begun,
    bool visible; // the consumer has been told,
    bool done;    // and it will be told no more
    bool off;
    struct id_list open;
};

// The events obey the vocabulary's rules, given those fed before. THREAD_BEGIN may be missing.
void stream_feed(struct stream *stream, const struct sink *sink, const struct event_batch *batch);

// Nothing is known from `time` on.
void stream_lose(struct stream *stream, const struct sink *sink, uint64_t time);

// At `time`, after a loss or as the first thing known, the thread is in this state.
void stream_regain(struct stream *stream, const struct sink *sink, uint64_t time, bool off,
                   const struct id_list *open);

// The thread stays as it is until `time`, and its stream ends there or with the window.
void stream_finish(struct stream *stream, const struct sink *sink, uint64_t time);
