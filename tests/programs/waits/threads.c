// Waits among POSIX threads. In each pattern the first thread waits for one that it starts.
#include "stage.h"

#include <pthread.h>
#include <semaphore.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_spinlock_t spinlock;
static pthread_barrier_t barrier;
static sem_t semaphore;
static int ready, has_changed;

INLINE void signal_ready(void)
{
    __atomic_store_n(&ready, 1, __ATOMIC_RELEASE);
}

// Returns once the thread has called signal_ready().
INLINE pthread_t start(void *(*run)(void *))
{
    pthread_t thread;
    pthread_create(&thread, NULL, run, NULL);
    while (!__atomic_exchange_n(&ready, 0, __ATOMIC_ACQUIRE))
        usleep(50);
    return thread;
}

// Defines the other thread's function, which runs `before`, the delay and `after`.
#define OTHER(name, before, after)           \
    static void slow_##name(void);           \
    static void *other_##name(void *nothing) \
    {                                        \
        before;                              \
        signal_ready();                      \
        slow_##name();                       \
        after;                               \
        return nothing;                      \
    }

OTHER(on_mutex, pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex))
PATTERN(on_mutex)
{
    pthread_t other = start(other_on_mutex);
    WAITS(pthread_mutex_lock(&mutex));
    pthread_mutex_unlock(&mutex);
    pthread_join(other, NULL);
}

OTHER(on_writer, pthread_rwlock_wrlock(&rwlock), pthread_rwlock_unlock(&rwlock))
PATTERN(on_writer)
{
    pthread_t other = start(other_on_writer);
    WAITS(pthread_rwlock_rdlock(&rwlock));
    pthread_rwlock_unlock(&rwlock);
    pthread_join(other, NULL);
}

OTHER(on_reader, pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock))
PATTERN(on_reader)
{
    pthread_t other = start(other_on_reader);
    WAITS(pthread_rwlock_wrlock(&rwlock));
    pthread_rwlock_unlock(&rwlock);
    pthread_join(other, NULL);
}

OTHER(on_spinlock, pthread_spin_lock(&spinlock), pthread_spin_unlock(&spinlock))
PATTERN(on_spinlock)
{
    pthread_t other = start(other_on_spinlock);
    WAITS(pthread_spin_lock(&spinlock));
    pthread_spin_unlock(&spinlock);
    pthread_join(other, NULL);
}

INLINE void change(void)
{
    pthread_mutex_lock(&mutex);
    has_changed = 1;
    pthread_cond_signal(&condition);
    pthread_mutex_unlock(&mutex);
}

OTHER(on_condition, , change())
PATTERN(on_condition)
{
    pthread_t other = start(other_on_condition);
    pthread_mutex_lock(&mutex);
    WAITS(while (!has_changed) pthread_cond_wait(&condition, &mutex));
    pthread_mutex_unlock(&mutex);
    pthread_join(other, NULL);
}

OTHER(on_semaphore, , sem_post(&semaphore))
PATTERN(on_semaphore)
{
    pthread_t other = start(other_on_semaphore);
    WAITS(sem_wait(&semaphore));
    pthread_join(other, NULL);
}

OTHER(at_barrier, , pthread_barrier_wait(&barrier))
PATTERN(at_barrier)
{
    pthread_t other = start(other_at_barrier);
    WAITS(pthread_barrier_wait(&barrier));
    pthread_join(other, NULL);
}

OTHER(at_join, , )
PATTERN(at_join)
{
    pthread_t other = start(other_at_join);
    WAITS(pthread_join(other, NULL));
}

static void slow_in_turn(void);
static void *take_turn(void *nothing)
{
    signal_ready();
    pthread_mutex_lock(&mutex);
    slow_in_turn();
    pthread_mutex_unlock(&mutex);
    return nothing;
}

PATTERN(in_turn)
{
    pthread_t other = start(take_turn);
    take_turn(NULL);
    pthread_join(other, NULL);
    ready = 0;
}

// The holder of the mutex is itself waiting, for a third thread.
OTHER(chain, , sem_post(&semaphore))
APART static void *holds_and_waits(void *nothing)
{
    pthread_mutex_lock(&mutex);
    __atomic_store_n(&has_changed, 2, __ATOMIC_RELEASE);
    sem_wait(&semaphore);
    FREES();
    pthread_mutex_unlock(&mutex);
    return nothing;
}

PATTERN(chain)
{
    pthread_t holder;
    pthread_create(&holder, NULL, holds_and_waits, NULL);
    while (__atomic_load_n(&has_changed, __ATOMIC_ACQUIRE) != 2)
        usleep(50);
    pthread_t other = start(other_chain);
    WAITS(pthread_mutex_lock(&mutex));
    pthread_mutex_unlock(&mutex);
    pthread_join(holder, NULL);
    pthread_join(other, NULL);
}

int main(int argc, char **argv)
{
    (void)argc;
    pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
    pthread_barrier_init(&barrier, NULL, 2);
    sem_init(&semaphore, 0, 0);
    stage_play(argv, NULL);
    return stage_write();
}
