// A task's own account of its time, for C and C++.
#pragma once

#include "plant.h"

#include <stdio.h>

#define INLINE static inline __attribute__((always_inline))

struct diary {
    double running_s, ready_s, blocked_s;
    double mark_s;  // it was made, left its thread or came back
    double woken_s; // if that is before the mark, it was never blocked
    int is_away;
};

INLINE void diary_leave(struct diary *diary)
{
    double now = now_s();
    diary->running_s += now - diary->mark_s;
    diary->mark_s = now;
    diary->is_away = 1;
}

INLINE void diary_arrive(struct diary *diary)
{
    double now = now_s();
    double ready = diary->woken_s > diary->mark_s ? diary->woken_s : diary->mark_s;
    ready = ready < now ? ready : now;
    diary->blocked_s += ready - diary->mark_s;
    diary->ready_s += now - ready;
    diary->mark_s = now;
    diary->is_away = 0;
}

// The times differ from run to run, so they stay out of the standard output.
INLINE void diary_print(const char *entry, const struct diary *diary)
{
    fprintf(stderr, "diary %s %.6f %.6f %.6f\n", entry, diary->running_s, diary->ready_s,
            diary->blocked_s);
}
