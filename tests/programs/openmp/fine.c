// Constructs too small and too many to trace them all. Usage: fine COUNT [CASE]
#include "check.h"

#include <omp.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

static int count;
static omp_lock_t own_locks[2];

CASE chunks(void)
{
    long sum = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : sum)
    for (int i = 0; i < count; i++)
        sum++;
    CHECK(sum == count);
}

CASE criticals(void)
{
    int sum = 0;
    for (int i = 0; i < count; i++) {
#pragma omp critical(hot)
        sum++;
    }
    CHECK(sum == count);
}

CASE contended(void)
{
    int sum = 0;
#pragma omp parallel
    for (int i = 0; i < count; i++) {
#pragma omp critical(busy)
        sum++;
    }
    CHECK(sum == 2 * count);
}

// After the fight, the first thread ends the process while the second waits for it.
CASE stuck(void)
{
    static _Atomic int stage;
#pragma omp parallel
    for (int i = 0; i <= count; i++) {
        bool first = omp_get_thread_num() == 0;
        if (i == count)
            for (stage++; stage < (first ? 2 : 3);)
                usleep(100);
#pragma omp critical(jammed)
        if (i == count) {
            stage++;
            usleep(300000);
            _exit(0);
        }
    }
}

CASE locks(void)
{
    omp_init_lock(&own_locks[0]);
    for (int i = 0; i < count; i++) {
        omp_set_lock(&own_locks[0]);
        omp_unset_lock(&own_locks[0]);
    }
}

CASE tasks(void)
{
    int sum = 0;
#pragma omp parallel
#pragma omp single
    for (int i = 0; i < count; i++) {
#pragma omp task shared(sum)
        __atomic_fetch_add(&sum, 1, __ATOMIC_RELAXED);
    }
    CHECK(sum == count);
}

// Teams of one, so that the pace does not depend on a second core being free.
CASE regions(void)
{
    int sum = 0;
    for (int i = 0; i < count; i++) {
#pragma omp parallel num_threads(1)
        {
#pragma omp barrier
            sum++;
        }
    }
    CHECK(sum == count);
}

int main(int argument_count, char **arguments)
{
    CHECK(argument_count > 1);
    count = (int)strtol(arguments[1], NULL, 10);
    omp_set_num_threads(2);
#define RUN(name)                                               \
    if (argument_count < 3 || strcmp(arguments[2], #name) == 0) \
    name()
    RUN(chunks);
    RUN(criticals);
    RUN(locks);
    RUN(tasks);
    RUN(regions);
    if (argument_count > 2) { // they can crawl on a busy machine
        RUN(contended);
        RUN(stuck);
    }
    puts("ok");
    return 0;
}
