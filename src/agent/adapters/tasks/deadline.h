// Turns a runtime's deadline into the longest time that a task can be blocked.
#pragma once

#include <stdint.h>
#include <time.h>

int64_t deadline_now_ns(clockid_t clock);

// For task_block(): 0, which is for ever, only if the deadline is weeks away.
static inline uint64_t deadline_left_ns(int64_t deadline_ns, int64_t now_ns)
{
    uint64_t left_ns = deadline_ns > now_ns ? (uint64_t)deadline_ns - (uint64_t)now_ns : 1;
    return left_ns >> 52 ? 0 : left_ns;
}
