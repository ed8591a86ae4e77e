// A function that is too hot to trace and cheap enough to count, called from threads, a signal
// handler and forked children. It prints how often.
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALLS 400000
#define WAVES 4
#define THREADS 3

static _Atomic long handled;
static _Thread_local volatile uint64_t sink;

__attribute__((noinline)) uint64_t counted(uint64_t value)
{
    for (int i = 0; i < 40; i++)
        value = (value ^ value >> 29) * 0x9e3779b97f4a7c15;
    return value;
}

static void *work(void *unused)
{
    for (int i = 0; i < CALLS; i++)
        sink = counted(sink + 1);
    return unused;
}

static void handle(int number)
{
    sink = counted(number);
    handled++;
}

int main(void)
{
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (int wave = 0; wave < WAVES; wave++) {
        pthread_t threads[THREADS];
        for (int i = 0; i < THREADS; i++)
            pthread_create(&threads[i], NULL, work, NULL);
        if (!fork())
            _exit(work(NULL) != NULL);
        wait(NULL);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
    signal(SIGALRM, SIG_IGN);
    printf("%ld\n", handled + (long)WAVES * (THREADS + 1) * CALLS);
    return 0;
}
