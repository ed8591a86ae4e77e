// what: the process exits while other threads are in the middle of calls
// build: gcc -O2 {src} -o {exe} -pthread
// calls: spin=3 leave=1 last_words=1
// exit: 3
#include "case.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

static volatile long steps;
static sem_t started;

FN void leaf(void)
{
    steps++;
}

FN void *spin(void *unused)
{
    sem_post(&started);
    for (;;)
        leaf();
    return unused;
}

FN void last_words(void)
{
    puts("leaving");
}

FN void leave(void)
{
    exit(3);
}

int main(void)
{
    sem_init(&started, 0, 0);
    atexit(last_words);
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, spin, NULL));
        sem_wait(&started);
    }
    leave();
}
