// what: threads are cancelled at arbitrary instructions of a loop of short calls, and the unwinder
//   must find the clean-up handler two frames up
// build: gcc -O2 {src} -o {exe} -pthread
// build: gcc -O2 -fexceptions {src} -o {exe} -pthread
// calls: worker=100 spin=100 on_cleanup=100
// exit: 0
#include "case.h"

#include <pthread.h>
#include <semaphore.h>

static volatile long steps, cleaned;
static sem_t started;

FN void leaf(void)
{
    steps++;
}

FN void on_cleanup(void *unused)
{
    (void)unused;
    cleaned++;
}

FN void spin(void)
{
    sem_post(&started);
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    for (;;)
        leaf();
}

// Called through a pointer, so that the compiler expects it to unwind.
static void (*volatile spinner)(void) = spin;

FN void *worker(void *unused)
{
    pthread_cleanup_push(on_cleanup, NULL);
    spinner();
    pthread_cleanup_pop(0);
    return unused;
}

int main(void)
{
    sem_init(&started, 0, 0);
    for (int i = 0; i < 100; i++) {
        pthread_t thread;
        void *result;
        CHECK(!pthread_create(&thread, NULL, worker, NULL));
        sem_wait(&started);
        usleep(i);
        pthread_cancel(thread);
        CHECK(!pthread_join(thread, &result) && result == PTHREAD_CANCELED);
    }
    printf("cleaned=%ld\n", cleaned);
    return cleaned != 100;
}
