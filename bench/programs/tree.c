// Usage: tree CALLS. Four threads make that many calls between them, of 16 functions that call each
// other at random, and meet at a barrier now and then. Such a timeline has little to compress.
#include "work.h"

#include <pthread.h>
#include <stdlib.h>

#define THREADS 4
#define MEETINGS 200
#define MOST_DEPTH 12
#define EACH_FUNCTION(X) \
    X(a) X(b) X(c) X(d) X(e) X(f) X(g) X(h) X(i) X(j) X(k) X(l) X(m) X(n) X(o) X(p)

struct walk {
    uint64_t random;
    long calls;
};

static void (*functions[16])(struct walk *walk, int depth);
static pthread_barrier_t barrier;
static long calls_a_meeting;

__attribute__((always_inline)) static inline void descend(struct walk *walk, int depth)
{
    walk->calls++;
    while (depth < MOST_DEPTH && (walk->random = churn(walk->random, 1)) >> 63)
        functions[depth + (walk->random >> 62 & 1)](walk, depth + 1);
}

#define DEFINE(name)                                         \
    NOINLINE void visit_##name(struct walk *walk, int depth) \
    {                                                        \
        descend(walk, depth);                                \
        sink = __COUNTER__;                                  \
    }
EACH_FUNCTION(DEFINE)
#define NAME(name) visit_##name,
static void (*functions[16])(struct walk *walk, int depth) = {EACH_FUNCTION(NAME)};

static void *work(void *state)
{
    struct walk walk = {*(const uint64_t *)state, 0};
    for (long meeting = 1; meeting <= MEETINGS; meeting++) {
        while (walk.calls < meeting * calls_a_meeting)
            functions[meeting % 16](&walk, 0);
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    calls_a_meeting = strtol(argv[1], NULL, 10) / THREADS / MEETINGS;
    pthread_t threads[THREADS];
    uint64_t seeds[THREADS] = {1, 2, 3, 4};
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, work, &seeds[i]))
            return 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
