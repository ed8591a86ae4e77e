// False sharing in threads that hold all their debug registers themselves.
#include "pair.h"

#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_long counts[2] LINE;
static long unused;

static void work(int who)
{
    static __thread bool holds_them;
    struct perf_event_attr event = {.type = PERF_TYPE_BREAKPOINT,
                                    .size = sizeof event,
                                    .bp_type = HW_BREAKPOINT_W,
                                    .bp_addr = (size_t)&unused,
                                    .bp_len = sizeof unused,
                                    .exclude_kernel = 1};
    while (!holds_them)
        holds_them = syscall(SYS_perf_event_open, &event, 0, -1, -1, 0) < 0;
    for (int i = 0; i < STEPS; i++)
        counts[who]++;
}

int main(int argc, char **argv)
{
    (void)argc;
    return run_pair(argv, work);
}
