// Works at a steady pace until the file "stop" exists, and prints how often it made each call.
#define _GNU_SOURCE 1
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static volatile unsigned long sink;
static _Atomic int is_over;

static __attribute__((noinline)) void tiny(void)
{
    sink += sink / 3;
}

static __attribute__((noinline)) void step(void)
{
    pthread_mutex_lock(&ledger);
    for (int i = 0; i < 50000; i++)
        tiny();
    pthread_mutex_unlock(&ledger);
}

// Its name would clear a terminal's screen.
void odd(void) __asm__("\"odd\033[2J*\"");
__attribute__((noinline)) void odd(void)
{
    usleep(1000);
    sink++;
}

static void *napper(void *unused)
{
    pthread_setname_np(pthread_self(), "nap\033[31m");
    while (!is_over) {
        pthread_mutex_lock(&ledger);
        pthread_mutex_unlock(&ledger);
        usleep(20000);
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, napper, NULL);
    unsigned long steps = 0;
    for (; access("stop", F_OK) != 0; steps++) {
        step();
        odd();
    }
    is_over = 1;
    pthread_join(thread, NULL);
    printf("%lu %lu\n", steps, 50000 * steps);
    return 0;
}
