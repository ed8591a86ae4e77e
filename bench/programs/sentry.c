// Preloaded into a program, it adds a thread that wakes often, and keeps the longest that it has
// overslept, in nanoseconds, in the first word of the file `gap`.
#include <fcntl.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

#define NAP_NS 200000

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static void *watch(void *file)
{
    volatile int64_t *longest_ns = file;
    for (int64_t last_ns = now_ns();;) {
        nanosleep(&(struct timespec){0, NAP_NS}, NULL);
        int64_t at_ns = now_ns();
        if (at_ns - last_ns - NAP_NS > *longest_ns)
            *longest_ns = at_ns - last_ns - NAP_NS;
        last_ns = at_ns;
    }
    return NULL;
}

__attribute__((constructor)) static void start(void)
{
    void *file = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED, open("gap", O_RDWR), 0);
    pthread_t thread;
    if (file == MAP_FAILED || pthread_create(&thread, NULL, watch, file))
        abort();
}
