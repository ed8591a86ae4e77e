// Calls libgomp as GCC did before 4.9.
#include "check.h"

#include <stdbool.h>

void GOMP_parallel_start(void (*body)(void *), void *data, unsigned threads);
void GOMP_parallel_loop_dynamic_start(void (*body)(void *), void *data, unsigned threads,
                                      long start, long end, long step, long chunk);
void GOMP_parallel(void (*body)(void *), void *data, unsigned threads, unsigned flags);
void GOMP_parallel_end(void);
bool GOMP_loop_dynamic_next(long *first, long *end);
void GOMP_loop_end_nowait(void);

static void count_member(void *members)
{
    __atomic_fetch_add((long *)members, 1, __ATOMIC_RELAXED);
}

// A region of today's ABI ends in GOMP_parallel_end too, which must not end the one around it.
static void outer_body(void *members)
{
    GOMP_parallel(count_member, members, 1, 0);
    count_member(members);
}

static void loop_body(void *sum)
{
    long first, end;
    while (GOMP_loop_dynamic_next(&first, &end))
        for (long i = first; i < end; i++)
            __atomic_fetch_add((long *)sum, i, __ATOMIC_RELAXED);
    GOMP_loop_end_nowait();
}

int main(void)
{
    long members = 0, sum = 0;
    for (int i = 0; i < 3; i++) {
        GOMP_parallel_start(outer_body, &members, 2);
        outer_body(&members);
        GOMP_parallel_end();
    }
    GOMP_parallel_loop_dynamic_start(loop_body, &sum, 2, 0, 100, 1, 10);
    loop_body(&sum);
    GOMP_parallel_end();
    CHECK(members == 12 && sum == 4950);
    puts("ok");
    return 0;
}
