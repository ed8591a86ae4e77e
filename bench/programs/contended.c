// Two threads that fight over one mutex.
#include "work.h"

#include <pthread.h>

#define THREADS 2
#define ITEMS 12000000L

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t digest;

NOINLINE uint64_t prepare(uint64_t item)
{
    return churn(item, 30);
}

NOINLINE void merge(uint64_t item)
{
    pthread_mutex_lock(&mutex);
    digest = churn(digest + item, 15);
    pthread_mutex_unlock(&mutex);
}

static void *worker(void *unused)
{
    for (long item = 0; item < ITEMS; item++)
        merge(prepare(item));
    return unused;
}

int main(void)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, worker, NULL))
            return 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    sink = digest;
    PRINT_CALLS(prepare, THREADS * ITEMS);
    PRINT_CALLS(merge, THREADS * ITEMS);
    PRINT_CALLS(pthread_mutex_lock, THREADS * ITEMS);
    PRINT_CALLS(pthread_mutex_unlock, THREADS * ITEMS);
    return 0;
}
