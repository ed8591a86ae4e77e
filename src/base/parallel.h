// Sharing work among the CPUs that this process may use.
#pragma once

#include <semaphore.h>
#include <stddef.h>

size_t parallel_cpus(void);

// Calls `job` for each index below `count`, on as many threads as there are CPUs, and returns when
// all are done. The caller's thread is one of them, and starts with index 0.
void parallel_run(size_t count, void (*job)(void *state, size_t index), void *state);

// sem_wait(), whatever signals come.
static inline void parallel_await(sem_t *semaphore)
{
    while (sem_wait(semaphore))
        continue;
}
