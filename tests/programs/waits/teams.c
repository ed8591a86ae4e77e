// Waits in OpenMP, with two threads.
#include "stage.h"

#include <omp.h>

static int ready, datum;

// These two order the threads without a call that is a wait itself.
INLINE void signal_ready(void)
{
    __atomic_store_n(&ready, 1, __ATOMIC_RELEASE);
}

INLINE void await_ready(void)
{
    while (!__atomic_exchange_n(&ready, 0, __ATOMIC_ACQUIRE))
        usleep(50);
}

PATTERN(explicit_barrier)
{
#pragma omp parallel num_threads(2)
    {
        if (omp_get_thread_num() == 1)
            slow_explicit_barrier();
        else
            WAITS_AT(1);
#pragma omp barrier
        signal_ready();
    }
    ready = 0;
}

PATTERN(end_of_region)
{
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 0)
        slow_end_of_region();
    else
        WAITS_AT(-4);
}

// The delay lies in the region's own body, which the compiler names.
PATTERN(in_body)
{
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 1) {
        pass_time(stage.delay_s);
        FREES();
    } else {
        WAITS_AT(-5);
    }
}

PATTERN(end_of_loop)
{
#pragma omp parallel num_threads(2)
    {
#pragma omp for schedule(static)
        for (int i = 0; i < 2; i++)
            if (i == 1)
                slow_end_of_loop();
            else
                WAITS_AT(-5);
        signal_ready();
    }
    ready = 0;
}

PATTERN(in_critical)
{
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 0) {
#pragma omp critical(guarded)
        {
            signal_ready();
            slow_in_critical();
        }
    } else {
        await_ready();
        WAITS_AT(1);
#pragma omp critical(guarded)
        datum++;
    }
}

PATTERN(set_lock)
{
    omp_lock_t lock;
    omp_init_lock(&lock);
#pragma omp parallel num_threads(2)
    {
        if (omp_get_thread_num() == 0) {
            omp_set_lock(&lock);
            signal_ready();
            slow_set_lock();
        } else {
            await_ready();
            WAITS(omp_set_lock(&lock));
        }
        omp_unset_lock(&lock);
    }
    omp_destroy_lock(&lock);
}

PATTERN(in_ordered)
{
#pragma omp parallel for ordered schedule(static, 1) num_threads(2)
    for (int i = 0; i < 2; i++) {
        if (i == 1)
            WAITS_AT(1);
#pragma omp ordered
        if (i == 0)
            slow_in_ordered();
    }
}

PATTERN(task_wait)
{
#pragma omp parallel num_threads(2)
#pragma omp master
    {
#pragma omp task
        {
            signal_ready();
            slow_task_wait();
        }
        await_ready();
        WAITS_AT(1);
#pragma omp taskwait
        datum++;
    }
}

PATTERN(task_group)
{
#pragma omp parallel num_threads(2)
#pragma omp master
    {
#pragma omp taskgroup
        {
#pragma omp task
            {
#pragma omp task
                {
                    signal_ready();
                    slow_task_group();
                }
            }
            await_ready();
            WAITS_AT(-11);
        }
        datum++;
    }
}

PATTERN(dependence)
{
#pragma omp parallel num_threads(2)
#pragma omp master
    {
#pragma omp task depend(out : datum)
        {
            signal_ready();
            slow_dependence();
        }
        await_ready();
        WAITS_AT(1);
#pragma omp task depend(in : datum) if (0)
        datum++;
    }
}

PATTERN(late_task)
{
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 0) {
        slow_late_task();
#pragma omp task
        signal_ready();
        await_ready();
    } else {
        WAITS_AT(-7);
    }
}

APART static void wakes_team(bool stamps)
{
#pragma omp parallel num_threads(2)
    if (stamps && omp_get_thread_num() == 1) {
        await_ready();
        WAITS_AT(0);
    } else if (stamps) {
        signal_ready();
    }
}

PATTERN(idle_threads)
{
    wakes_team(true);
    slow_idle_threads();
    wakes_team(false);
}

PATTERN(small_team)
{
    wakes_team(true);
#pragma omp parallel num_threads(1)
    slow_small_team();
    wakes_team(false);
}

int main(int argc, char **argv)
{
    (void)argc;
    wakes_team(false);
    stage_play(argv, NULL);
    return stage_write();
}
