// Each line of the output depends on the order of one kind of pthread call, and on nothing else.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "chance.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#define THREADS 4
#define ROUNDS 40
#define ONCES 24

struct objects {
    pthread_mutex_t mutex;
    pthread_rwlock_t rwlock;
    pthread_spinlock_t spinlock;
    pthread_cond_t condition;
    pthread_barrier_t barrier;
    pthread_once_t onces[ONCES];
    sem_t semaphore;
    mtx_t c11_mutex;
    cnd_t c11_condition;
    uint64_t digest, own[THREADS], winners[ONCES];
    int items;
};

static struct objects *all;
static __thread uint64_t self, once_index;

static struct timespec soon(clockid_t clock)
{
    struct timespec when;
    clock_gettime(clock, &when);
    when.tv_nsec += 20000;
    when.tv_sec += when.tv_nsec / 1000000000;
    when.tv_nsec %= 1000000000;
    return when;
}

static void hold(void)
{
    mix(&all->digest, self);
    dither();
}

static void note(uint64_t outcome)
{
    mix(&all->own[self], outcome);
}

static void mutex(int round)
{
    (void)round;
    pthread_mutex_lock(&all->mutex);
    hold();
    pthread_mutex_unlock(&all->mutex);
}

static void mutex_attempts(int round)
{
    struct timespec when = soon(round % 3 == 1 ? CLOCK_REALTIME : CLOCK_MONOTONIC);
    int error = round % 3 == 0   ? pthread_mutex_trylock(&all->mutex)
                : round % 3 == 1 ? pthread_mutex_timedlock(&all->mutex, &when)
                                 : pthread_mutex_clocklock(&all->mutex, CLOCK_MONOTONIC, &when);
    note((uint64_t)error);
    if (error)
        return;
    hold();
    pthread_mutex_unlock(&all->mutex);
}

static void rwlock(int round)
{
    pthread_rwlock_t *lock = &all->rwlock;
    struct timespec when = soon(CLOCK_REALTIME);
    int manner = round / 2 % 3, writes = (round + (int)self) % 2, error;
    if (manner == 0)
        error = writes ? pthread_rwlock_wrlock(lock) : pthread_rwlock_rdlock(lock);
    else if (manner == 1)
        error = writes ? pthread_rwlock_trywrlock(lock) : pthread_rwlock_tryrdlock(lock);
    else
        error = (writes ? pthread_rwlock_timedwrlock : pthread_rwlock_timedrdlock)(lock, &when);
    note(error ? (uint64_t)error : all->digest);
    if (error)
        return;
    if (writes)
        hold();
    pthread_rwlock_unlock(lock);
}

static void spinlock(int round)
{
    int error =
        round % 2 ? pthread_spin_trylock(&all->spinlock) : pthread_spin_lock(&all->spinlock);
    note((uint64_t)error);
    if (error)
        return;
    mix(&all->digest, self);
    pthread_spin_unlock(&all->spinlock);
}

// Even threads make items, and odd ones take them.
static void condition(int round)
{
    pthread_mutex_lock(&all->mutex);
    while (self % 2 && !all->items) {
        struct timespec when = soon(CLOCK_REALTIME);
        note((uint64_t)(round % 2 ? pthread_cond_timedwait(&all->condition, &all->mutex, &when)
                                  : pthread_cond_wait(&all->condition, &all->mutex)));
    }
    all->items += self % 2 ? -1 : 1;
    hold();
    pthread_mutex_unlock(&all->mutex);
    if (self % 2 == 0)
        (round % 4 ? pthread_cond_signal : pthread_cond_broadcast)(&all->condition);
}

static void semaphore(int round)
{
    struct timespec when = soon(CLOCK_REALTIME);
    int value, failed = round % 3 == 0   ? sem_wait(&all->semaphore)
                        : round % 3 == 1 ? sem_trywait(&all->semaphore)
                                         : sem_timedwait(&all->semaphore, &when);
    note((uint64_t)failed);
    if (!failed) {
        hold();
        sem_post(&all->semaphore);
    }
    sem_getvalue(&all->semaphore, &value);
    note((uint64_t)value);
}

static void barrier(int round)
{
    (void)round;
    note(pthread_barrier_wait(&all->barrier) != 0);
}

static void win(void)
{
    all->winners[once_index] = self;
    dither();
    mutex(0);
}

static void once(int round)
{
    once_index = (uint64_t)round % ONCES;
    pthread_once(&all->onces[once_index], win);
    note(all->winners[once_index]);
}

static void c11(int round)
{
    struct timespec when = soon(CLOCK_REALTIME);
    int result = round % 3 == 0   ? mtx_lock(&all->c11_mutex)
                 : round % 3 == 1 ? mtx_trylock(&all->c11_mutex)
                                  : mtx_timedlock(&all->c11_mutex, &when);
    note((uint64_t)result);
    if (result != thrd_success)
        return;
    hold();
    cnd_signal(&all->c11_condition);
    for (int waits = round % 4 == 0; waits; waits--)
        note((uint64_t)cnd_timedwait(&all->c11_condition, &all->c11_mutex, &when));
    mtx_unlock(&all->c11_mutex);
}

static void *lock_once(void *number)
{
    self = (uintptr_t)number;
    dither();
    mutex(0);
    return NULL;
}

// Threads come and go, and start one another in no fixed order.
static void churn(int round)
{
    pthread_t child;
    if (round % 4 || pthread_create(&child, NULL, lock_once, (void *)self))
        return;
    struct timespec when = soon(CLOCK_REALTIME);
    int error =
        round % 8 ? pthread_tryjoin_np(child, NULL) : pthread_timedjoin_np(child, NULL, &when);
    note((uint64_t)error);
    if (error)
        pthread_join(child, NULL);
}

static void leave_mutex(void *unused)
{
    (void)unused;
    hold();
    pthread_mutex_unlock(&all->mutex);
}

static void *wait_for_ever(void *number)
{
    self = (uintptr_t)number;
    pthread_mutex_lock(&all->mutex);
    pthread_cleanup_push(leave_mutex, NULL);
    for (;;)
        pthread_cond_wait(&all->condition, &all->mutex);
    pthread_cleanup_pop(0);
    return NULL;
}

static void cancel(int round)
{
    pthread_t child;
    if (round % 8 || pthread_create(&child, NULL, wait_for_ever, (void *)self))
        return;
    mutex(0);
    pthread_cancel(child);
    pthread_join(child, NULL);
}

static FILE *memory_stream;

static void print(int round)
{
    if (round % 2) {
        fprintf(memory_stream, "%d %.1f\n", round, (double)self + 0.5);
        return;
    }
    flockfile(memory_stream);
    fputs(self % 2 ? "odd" : "even", memory_stream);
    funlockfile(memory_stream);
    fputc('\n', memory_stream);
}

static void (*step)(int round);

static void *work(void *number)
{
    self = (uintptr_t)number;
    pthread_barrier_wait(&all->barrier);
    for (int round = 0; round < ROUNDS; round++) {
        dither();
        step(round);
    }
    return NULL;
}

static void set_up(int shared)
{
    pthread_mutexattr_t mutex_kind;
    pthread_barrierattr_t barrier_kind;
    pthread_mutexattr_init(&mutex_kind);
    pthread_mutexattr_setpshared(&mutex_kind, shared);
    pthread_barrierattr_init(&barrier_kind);
    pthread_barrierattr_setpshared(&barrier_kind, shared);
    all = mmap(NULL, sizeof *all, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutex_init(&all->mutex, &mutex_kind);
    pthread_barrier_init(&all->barrier, &barrier_kind, THREADS);
    pthread_spin_init(&all->spinlock, shared);
    sem_init(&all->semaphore, shared, 1);
    mtx_init(&all->c11_mutex, mtx_timed);
    cnd_init(&all->c11_condition);
}

static void run_all(void (*its_step)(int), int in_processes)
{
    set_up(in_processes);
    step = its_step;
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++) {
        if (!in_processes) {
            pthread_create(&threads[i], NULL, work, (void *)i);
        } else if (!fork()) {
            work((void *)i);
            _exit(0);
        }
    }
    for (int i = 0; i < THREADS; i++)
        if (in_processes ? wait(NULL) < 0 : pthread_join(threads[i], NULL))
            abort();
}

static void try_out(const char *name, void (*its_step)(int), int in_processes)
{
    run_all(its_step, in_processes);
    for (int i = 0; i < THREADS; i++)
        mix(&all->digest, all->own[i]);
    show(name, all->digest);
}

int main(void)
{
    try_out("mutex", mutex, 0);
    try_out("mutex-attempts", mutex_attempts, 0);
    try_out("rwlock", rwlock, 0);
    try_out("spinlock", spinlock, 0);
    try_out("condition", condition, 0);
    try_out("semaphore", semaphore, 0);
    try_out("barrier", barrier, 0);
    try_out("once", once, 0);
    try_out("c11", c11, 0);
    try_out("churn", churn, 0);
    try_out("cancel", cancel, 0);
    try_out("shared-mutex", mutex_attempts, 1);
    try_out("shared-semaphore", semaphore, 1);

    char *text;
    size_t size;
    memory_stream = open_memstream(&text, &size);
    run_all(print, 0);
    fclose(memory_stream);
    for (size_t i = 0; i < size; i++)
        mix(&all->digest, (uint64_t)text[i]);
    show("output", all->digest);
    return !strstr(text, "39 3.5\n");
}
