// What the thread and I/O test programs share. Each runs the scenario that its argument names.
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition)                                                     \
    do {                                                                     \
        if (!(condition)) {                                                  \
            fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition); \
            abort();                                                         \
        }                                                                    \
    } while (0)

struct scenario {
    const char *name;
    void (*run)(void);
};

#define SCENARIOS(...)                                                    \
    int main(int argc, char **argv)                                       \
    {                                                                     \
        static const struct scenario all[] = {__VA_ARGS__};               \
        for (size_t i = 0; argc > 1 && i < sizeof all / sizeof *all; i++) \
            if (strcmp(argv[1], all[i].name) == 0) {                      \
                all[i].run();                                             \
                return 0;                                                 \
            }                                                             \
        return 2;                                                         \
    }
#define SCENARIO(name) \
    {                  \
#name, name    \
    }

static inline double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// A delay that makes no call which Weft records.
static inline void spin_ms(int ms)
{
    for (double end = now_s() + ms / 1e3; now_s() < end;) {
    }
}

static inline struct timespec deadline_in_ms(clockid_t clock, long ms)
{
    struct timespec at;
    clock_gettime(clock, &at);
    long ns = at.tv_nsec + ms % 1000 * 1000000;
    return (struct timespec){at.tv_sec + ms / 1000 + ns / 1000000000, ns % 1000000000};
}

static inline pthread_t thread_start(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

static inline void *thread_finish(pthread_t thread)
{
    void *value;
    CHECK(pthread_join(thread, &value) == 0);
    return value;
}

static inline void await(_Atomic int *stage, int value)
{
    while (*stage < value)
        usleep(200);
}

// Returns once the thread has been seen asleep in the kernel twice running.
static inline void await_blocked(pid_t tid)
{
    char path[64], line[256];
    snprintf(path, sizeof path, "/proc/%d/stat", tid);
    for (int seen = 0; seen < 2; usleep(2000)) {
        FILE *file = fopen(path, "r");
        CHECK(file && fgets(line, sizeof line, file));
        fclose(file);
        seen = strstr(line, ") S ") ? seen + 1 : 0;
    }
}
