#include "agent/adapters/tasks/deadline.h"

#include "agent/adapter.h"

IMPORT(libc, int, clock_gettime, (clockid_t clock, struct timespec *now));

int64_t deadline_now_ns(clockid_t clock)
{
    struct timespec now = {0};
    real_clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}
