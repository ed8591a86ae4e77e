// Runs two workers, each on a CPU of its own. The first argument is either "xN" for N rounds, or
// the milliseconds for which they should truly run at once. If a crowded machine keeps them from
// that, they give up after a few times as much CPU time, and say "crowded" on stderr.
#pragma once

#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define STEPS 20000     // in a round
#define MOST_ROUND_MS 2 // a longer one has lost its CPU
#define PATIENCE 3
#define LINE __attribute__((aligned(64)))

typedef void work_fn(int who);

struct pace { // in memory that both workers see
    struct {
        _Alignas(128) atomic_long rounds;
    } of[2];
    _Alignas(128) atomic_bool is_done;
};

static inline double ms_on(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

// With one CPU to be had, both get that.
static inline void take_cpu(int who)
{
    cpu_set_t allowed, own;
    sched_getaffinity(0, sizeof allowed, &allowed);
    CPU_ZERO(&own);
    for (int cpu = 0, left = who % CPU_COUNT(&allowed); !CPU_COUNT(&own); cpu++)
        if (CPU_ISSET(cpu, &allowed) && !left--)
            CPU_SET(cpu, &own);
    sched_setaffinity(0, sizeof own, &own);
}

static inline void work_rounds(struct pace *pace, const char *length, int who, work_fn *work)
{
    take_cpu(who);
    if (*length == 'x') {
        for (long round = strtol(length + 1, NULL, 10); round--;)
            work(who);
        return;
    }
    double left_ms = strtod(length, NULL),
           most_ms = ms_on(CLOCK_THREAD_CPUTIME_ID) + PATIENCE * left_ms;
    while (!pace->is_done) {
        long theirs = pace->of[!who].rounds;
        double before_ms = ms_on(CLOCK_MONOTONIC);
        work(who);
        double after_ms = ms_on(CLOCK_MONOTONIC);
        pace->of[who].rounds++;
        if (pace->of[!who].rounds != theirs && after_ms - before_ms < MOST_ROUND_MS)
            left_ms -= after_ms - before_ms;
        if (left_ms < 0)
            pace->is_done = true;
        else if (pace->of[who].rounds % 16 == 0 && ms_on(CLOCK_THREAD_CPUTIME_ID) > most_ms)
            pace->is_done = fputs("crowded\n", stderr) >= 0;
    }
}

struct pair {
    struct pace pace;
    const char *length;
    work_fn *work;
};

static inline void *work_second(void *argument)
{
    struct pair *pair = argument;
    work_rounds(&pair->pace, pair->length, 1, pair->work);
    return NULL;
}

static inline int run_pair(char **argv, work_fn *work)
{
    static struct pair pair;
    pair.length = argv[1] ? argv[1] : "300";
    pair.work = work;
    pthread_t second;
    pthread_create(&second, NULL, work_second, &pair);
    work_rounds(&pair.pace, pair.length, 0, work);
    pthread_join(second, NULL);
    return puts("done") < 0;
}
