// Threads that hang in the way that the first argument names.
#include "hang.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

static pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER, right = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t filled = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t meeting;
static _Atomic int holding;

static void hold_on(int threads)
{
    for (holding++; holding < threads;)
        usleep(1000);
}

static void *forwards(void *unused)
{
    pthread_mutex_lock(&left);
    hold_on(2);
    pthread_mutex_lock(&right); // waits: forwards
    return unused;
}

static void *backwards(void *unused)
{
    pthread_mutex_lock(&right);
    hold_on(2);
    pthread_mutex_lock(&left); // waits: backwards
    return unused;
}

static void *writer(void *unused)
{
    pthread_rwlock_wrlock(&table);
    hold_on(2);
    pthread_mutex_lock(&left); // waits: writer
    return unused;
}

static void *reader(void *unused)
{
    pthread_rwlock_rdlock(&table);
    hold_on(2);
    pthread_mutex_lock(&left); // waits: reader
    return unused;
}

static void *late_reader(void *unused)
{
    pthread_mutex_lock(&left);
    hold_on(2);
    pthread_rwlock_rdlock(&table); // waits: late_reader
    return unused;
}

static void *late_writer(void *unused)
{
    pthread_mutex_lock(&left);
    hold_on(2);
    pthread_rwlock_wrlock(&table); // waits: late_writer
    return unused;
}

static void *taker(void *unused)
{
    hold_on(2);
    pthread_mutex_lock(&left); // waits: taker
    return unused;
}

static void *consumer(void *unused)
{
    pthread_mutex_lock(&left);
    pthread_mutex_lock(&right);
    hold_on(2);
    pthread_cond_wait(&filled, &right); // waits: consumer
    return unused;
}

static void *early(void *unused)
{
    pthread_mutex_lock(&left);
    hold_on(2);
    pthread_barrier_wait(&meeting); // waits: early
    return unused;
}

static void *quitter(void *unused)
{
    pthread_mutex_lock(&left);
    hold_on(2);
    return unused;
}

static void *sleeper(void *unused)
{
    pthread_mutex_lock(&left);
    hold_on(2);
    sleep(1000); // waits: sleeper
    return unused;
}

static void *patient(void *unused)
{
    struct timespec deadline = {time(NULL) + 1000, 0};
    pthread_mutex_lock(&right);
    hold_on(2);
    pthread_mutex_timedlock(&left, &deadline); // waits: patient
    return unused;
}

static void on_signal(int signal)
{
    for (volatile int forever = signal; forever;)
        continue;
}

// It is awake inside its call, like a thread that has been woken and has yet to get a CPU.
static void *roused(void *unused)
{
    signal(SIGALRM, on_signal);
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    ualarm(400000, 0);
    pthread_mutex_lock(&right);
    pthread_cond_wait(&filled, &right);
    return unused;
}

static void *bystander(void *unused)
{
    pthread_barrier_wait(&meeting);
    return unused;
}

static const struct {
    const char *name;
    void *(*first)(void *), *(*second)(void *);
} scenes[] = {
    {"mutex", forwards, backwards},  {"writer", writer, late_reader},
    {"reader", reader, late_writer}, {"join", taker, NULL},
    {"condition", consumer, taker},  {"barrier", early, taker},
    {"orphan", taker, quitter},      {"asleep", taker, sleeper},
    {"timed", forwards, patient},    {"roused", roused, bystander},
};

int main(int argc, char **argv)
{
    const char *name = scene_of(argc, argv);
    size_t scene = 0;
    while (strcmp(scenes[scene].name, name) != 0)
        if (++scene == sizeof scenes / sizeof *scenes)
            return 2;
    pthread_barrier_init(&meeting, NULL, 1);
    WHILE_HOT(10000)
    {
        pthread_mutex_lock(&left);
        pthread_cond_signal(&filled);
        pthread_mutex_unlock(&left);
        pthread_rwlock_rdlock(&table);
        pthread_rwlock_unlock(&table);
    }
    pthread_barrier_destroy(&meeting);
    pthread_barrier_init(&meeting, NULL, 2);
    sigset_t alarms;
    sigemptyset(&alarms);
    sigaddset(&alarms, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarms, NULL);
    pthread_t first, second;
    pthread_create(&first, NULL, scenes[scene].first, NULL);
    if (scenes[scene].second) {
        pthread_create(&second, NULL, scenes[scene].second, NULL);
    } else {
        pthread_mutex_lock(&left);
        hold_on(2);
    }
    say_ready();
    pthread_join(first, NULL); // waits: main
    return 1;
}
