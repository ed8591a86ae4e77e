#include "base/parallel.h"

#include "base/memory.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

struct crew {
    void (*job)(void *state, size_t index);
    void *state;
    size_t count;
    atomic_size_t next;
};

size_t parallel_cpus(void)
{
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) ? 1 : (size_t)CPU_COUNT(&set);
}

static void *work(void *state)
{
    struct crew *crew = state;
    for (size_t index; (index = crew->next++) < crew->count;)
        crew->job(crew->state, index);
    return NULL;
}

void parallel_run(size_t count, void (*job)(void *state, size_t index), void *state)
{
    if (!count)
        return;
    struct crew crew = {job, state, count, 1};
    size_t cpus = parallel_cpus(), wanted = (count < cpus ? count : cpus) - 1, started = 0;
    pthread_t *threads = memory_zeroed(wanted + 1, sizeof *threads);
    // Where no thread can be had, those that there are do the work.
    while (started < wanted && !pthread_create(&threads[started], NULL, work, &crew))
        started++;
    job(state, 0);
    work(&crew);
    while (started)
        pthread_join(threads[--started], NULL);
    free(threads);
}
