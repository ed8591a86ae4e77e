// What must hold of any order log that opens, however it was made.
#pragma once

#include "format/order_log.h"

// Returns false if something does not.
static inline bool order_log_is_sound(struct order_log *log)
{
    uint64_t of_threads = 0, event[ORDER_MAX_WORDS];
    bool sound = true;
    VECTOR_EACH (thread, &log->threads) {
        of_threads += thread->count;
        free(order_thread_text(log, thread));
        if (thread - log->threads.items > 100)
            continue;
        const uint64_t counts[] = {thread->base + 1, thread->base + thread->count};
        for (size_t i = 0; sound && i < COUNT_OF(counts); i++) {
            uint64_t stamp = order_stamp(thread->lane, counts[i]);
            sound = order_log_event(log, thread->part, stamp, event) &&
                    order_log_thread(log, thread->part, stamp) == thread &&
                    (i || order_head_point(event[0]) == POINT_THREAD);
            if (sound)
                free(order_event_text(log, thread->part, event));
        }
    }
    return sound && of_threads == log->events;
}
