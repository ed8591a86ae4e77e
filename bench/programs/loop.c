// Usage: loop call|clocks|lock N. Prints the nanoseconds that one turn of a loop takes:
//   call     calls a tiny function
//   clocks   does so between two readings of the time stamp counter: the least a tracer can add
//   lock     takes and releases a mutex that nobody else wants
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <x86intrin.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile unsigned long long sink, entered, left;

// The arithmetic comes first because uftrace does not move a store to a global.
__attribute__((noinline)) void leaf(long n)
{
    sink = 3 * n + 1;
}

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

static void *nothing(void *unused)
{
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    long turns = strtol(argv[2], NULL, 10);
    bool lock = !strcmp(argv[1], "lock");
    // The C library leaves out a mutex's atomic instructions until a second thread has existed.
    pthread_t thread;
    if (lock && (pthread_create(&thread, NULL, nothing, NULL) || pthread_join(thread, NULL)))
        return 1;

    double start_ns = now_ns();
    if (lock) {
        for (long i = 0; i < turns; i++) {
            pthread_mutex_lock(&mutex);
            pthread_mutex_unlock(&mutex);
        }
    } else if (!strcmp(argv[1], "clocks")) {
        for (long i = 0; i < turns; i++) {
            entered = __rdtsc();
            leaf(i);
            left = __rdtsc();
        }
    } else {
        for (long i = 0; i < turns; i++)
            leaf(i);
    }
    printf("%f\n", (now_ns() - start_ns) / turns);
    return 0;
}
