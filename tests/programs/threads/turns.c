// Loops that are too hot even to count. Each runs for a given time, checks its own work, and prints
// what it did as JSON.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define BATCH 256
#define PLANTED_WAITS 3
#define PLANTED_US 50000
#define TRANSFER_BYTES 3

pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER, slow_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t recursive_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
pthread_rwlock_t the_rwlock = PTHREAD_RWLOCK_INITIALIZER;
pthread_cond_t the_condition = PTHREAD_COND_INITIALIZER;
pthread_spinlock_t the_spinlock;
pthread_barrier_t the_barrier;
sem_t the_semaphore;

static double seconds, ends_s, waited_s;
static atomic_long rounds, waits;
static long guarded[4]; // each by one kind of lock
static int wait_line, sink, source;

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void check(bool holds)
{
    if (!holds)
        abort();
}

static void mutex_round(void)
{
    pthread_mutex_lock(&the_mutex);
    guarded[0]++;
    pthread_mutex_unlock(&the_mutex);
}

static void rwlock_round(void)
{
    pthread_rwlock_wrlock(&the_rwlock);
    guarded[1]++;
    pthread_rwlock_unlock(&the_rwlock);
}

static void spinlock_round(void)
{
    pthread_spin_lock(&the_spinlock);
    guarded[2]++;
    pthread_spin_unlock(&the_spinlock);
}

static void semaphore_round(void)
{
    check(sem_wait(&the_semaphore) == 0);
    guarded[3]++;
    sem_post(&the_semaphore);
}

static void transfer_round(void)
{
    char bytes[TRANSFER_BYTES];
    check(read(source, bytes, sizeof bytes) == sizeof bytes);
    check(write(sink, bytes, sizeof bytes) == sizeof bytes);
}

static void mixed_round(void)
{
    for (int depth = 0; depth < 2; depth++)
        check(pthread_mutex_lock(&recursive_mutex) == 0);
    rwlock_round();
    for (int depth = 0; depth < 2; depth++)
        check(pthread_mutex_unlock(&recursive_mutex) == 0);
    mutex_round();
    spinlock_round();
    semaphore_round();
    pthread_cond_signal(&the_condition);
}

static void (*round_of_loop)(void);

static void *loop(void *unused)
{
    long done = 0;
    for (; now_s() < ends_s; done += BATCH)
        for (int i = 0; i < BATCH; i++)
            round_of_loop();
    rounds += done;
    return unused;
}

static void *ping_pong(void *side)
{
    static bool over;
    long mine = side != NULL, waited = 0;
    pthread_mutex_lock(&the_mutex);
    while (!over) {
        if (rounds % 2 != mine) {
            pthread_cond_wait(&the_condition, &the_mutex);
            waited++;
            continue;
        }
        over = ++rounds % BATCH == 0 && now_s() >= ends_s;
        pthread_cond_signal(&the_condition);
    }
    pthread_mutex_unlock(&the_mutex);
    waits += waited;
    return NULL;
}

static void *meet(void *side)
{
    static atomic_bool over;
    while (!over) {
        for (int i = 1; i < BATCH; i++)
            pthread_barrier_wait(&the_barrier);
        if (!side)
            over = now_s() >= ends_s;
        pthread_barrier_wait(&the_barrier);
        waits += BATCH;
    }
    return NULL;
}

// The two meet without a call, which could itself be out.
static atomic_int taken, released;

static void *hold_slowly(void *unused)
{
    pthread_setname_np(pthread_self(), "holder");
    for (int i = 1; i <= PLANTED_WAITS; i++) {
        usleep((useconds_t)(seconds * 1e6 / (2 * PLANTED_WAITS)));
        pthread_mutex_lock(&slow_mutex);
        taken = i;
        while (waits < i)
            usleep(1000);
        usleep(PLANTED_US);
        pthread_mutex_unlock(&slow_mutex);
        while (released < i)
            usleep(1000);
    }
    return unused;
}

static void *wait_slowly(void *unused)
{
    for (int i = 1; i <= PLANTED_WAITS; i++) {
        while (taken < i)
            usleep(1000);
        waits = i;
        double began_s = now_s();
        wait_line = __LINE__, pthread_mutex_lock(&slow_mutex);
        waited_s += now_s() - began_s;
        pthread_mutex_unlock(&slow_mutex);
        released = i;
    }
    return unused;
}

static const struct scenario {
    const char *name;
    void (*round)(void);
    void *(*threads[3])(void *);
} scenarios[] = {
    {"mutex", mutex_round, {loop}},
    {"rwlock", rwlock_round, {loop}},
    {"spinlock", spinlock_round, {loop}},
    {"semaphore", semaphore_round, {loop}},
    {"transfers", transfer_round, {loop}},
    {"fight", mutex_round, {loop, loop}},
    {"mixed", mixed_round, {loop, loop, loop}},
    {"planted", mutex_round, {loop, hold_slowly, wait_slowly}},
    {"condition", NULL, {ping_pong, ping_pong}},
    {"barrier", NULL, {meet, meet}},
};

int main(int argc, char **argv)
{
    check(argc == 3);
    const struct scenario *scenario = scenarios;
    while (strcmp(scenario->name, argv[1]) != 0)
        check(++scenario < scenarios + sizeof scenarios / sizeof *scenarios);
    pthread_spin_init(&the_spinlock, PTHREAD_PROCESS_PRIVATE);
    pthread_barrier_init(&the_barrier, NULL, 2);
    sem_init(&the_semaphore, 0, 1);
    source = open("/dev/zero", O_RDONLY);
    sink = open("/dev/null", O_WRONLY);
    round_of_loop = scenario->round;
    seconds = strtod(argv[2], NULL);
    ends_s = now_s() + seconds;

    pthread_t threads[3];
    size_t count = 0;
    for (; count < 3 && scenario->threads[count]; count++)
        pthread_create(&threads[count], NULL, scenario->threads[count], (void *)count);
    while (count--)
        pthread_join(threads[count], NULL);

    for (size_t i = 0; i < sizeof guarded / sizeof *guarded; i++)
        check(!guarded[i] || guarded[i] == rounds);
    printf("{\"rounds\": %ld, \"waits\": %ld, \"waited_s\": %f, \"wait_line\": %d}\n", (long)rounds,
           (long)waits, waited_s, wait_line);
    return 0;
}
