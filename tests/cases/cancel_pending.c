// what: a thread with a cancellation pending makes many calls and takes locks, none of which is a
//   cancellation point, so it must reach pthread_testcancel
// build: gcc -O2 {src} -o {exe} -pthread
// calls: leaf=1000000 on_cleanup=1
// exit: 0
#include "case.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile long steps, steps_at_cleanup;

FN void leaf(void)
{
    steps++;
}

FN void on_cleanup(void *unused)
{
    (void)unused;
    steps_at_cleanup = steps;
}

static void *worker(void *unused)
{
    pthread_cleanup_push(on_cleanup, NULL);
    pthread_cancel(pthread_self());
    for (int i = 0; i < 1000000; i++) {
        pthread_mutex_lock(&mutex);
        leaf();
        pthread_mutex_unlock(&mutex);
    }
    pthread_testcancel();
    pthread_cleanup_pop(0);
    return unused;
}

int main(void)
{
    pthread_t thread;
    void *result;
    CHECK(!pthread_create(&thread, NULL, worker, NULL));
    CHECK(!pthread_join(thread, &result) && result == PTHREAD_CANCELED);
    printf("steps=%ld\n", steps_at_cleanup);
    return steps_at_cleanup != 1000000;
}
