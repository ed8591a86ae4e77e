// Reads one ring, and makes the events of format/event.h from its raw ones.
#pragma once

#include "monitor/state.h"

struct stream *stream_new(struct process *process, struct ring *ring, uint32_t unit);

// `following` is as for RAW_THREAD_BEGIN. The thread starts in the frames of process->inherited.
void stream_begin_thread(struct monitor *monitor, struct stream *stream, uint64_t time,
                         uint32_t tid, const union raw_slot *following);

struct stream_bounds {
    uint64_t now_cycles; // events from this moment on are left for later
    uint64_t turn_end;   // an event that depends on other threads is read only before this tick
};

// Returns true if it stopped at an event that must wait its turn, at stream->next_time.
bool stream_read(struct monitor *monitor, struct stream *stream, struct stream_bounds bounds);

// Whether the thread has written nothing since its ring was last read.
bool stream_is_all_read(const struct stream *stream);

// Shows a deferred call that has lasted long, so that a deadlock is on disk while it lasts.
void stream_report_stuck_call(struct monitor *monitor, struct stream *stream);

// Marks the place where measuring goes off or on. The caller changes process->silent in between.
void stream_before_switch(struct monitor *monitor, struct stream *stream, uint64_t time);
void stream_after_switch(struct monitor *monitor, struct stream *stream);

// Ends the stream's thread, and readies the stream for another one.
void stream_end_thread(struct monitor *monitor, struct stream *stream, uint64_t time);

// After a drain up to `now_cycles`: does for a sleeping thread what it would do on waking, so that
// a recording that stops now does not leave it in a region that is long over.
void stream_take_old_handover(struct monitor *monitor, struct stream *stream, uint64_t now_cycles);
