// Known numbers of calls. Each prints nothing that depends on timing.
#include "scenario.h"

#include <semaphore.h>
#include <sys/wait.h>
#include <threads.h>

#define HOT 300000
#define MANY 3000

pthread_mutex_t hot_mutex = PTHREAD_MUTEX_INITIALIZER, rare_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_mutex_t recursive_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
pthread_mutex_t many_mutexes[MANY];
pthread_rwlock_t hot_rwlock = PTHREAD_RWLOCK_INITIALIZER;
pthread_spinlock_t hot_spinlock;
pthread_cond_t idle_condition = PTHREAD_COND_INITIALIZER;
sem_t hot_semaphore;
mtx_t c11_mutex;
static long total;

static void add_under(pthread_mutex_t *mutex)
{
    pthread_mutex_lock(mutex);
    total++;
    pthread_mutex_unlock(mutex);
}

static void every_kind(void)
{
    pthread_spin_init(&hot_spinlock, 0);
    sem_init(&hot_semaphore, 0, 0);
    for (int i = 0; i < HOT / 10; i++) {
        add_under(&hot_mutex);
        pthread_rwlock_rdlock(&hot_rwlock);
        CHECK(pthread_rwlock_trywrlock(&hot_rwlock) == EBUSY);
        pthread_rwlock_unlock(&hot_rwlock);
        pthread_rwlock_wrlock(&hot_rwlock);
        pthread_rwlock_unlock(&hot_rwlock);
        pthread_spin_lock(&hot_spinlock);
        pthread_spin_unlock(&hot_spinlock);
        pthread_cond_signal(&idle_condition);
        sem_post(&hot_semaphore);
        sem_wait(&hot_semaphore);
    }
}

static void rare_among_hot(void)
{
    for (int i = 0; i < HOT; i++) {
        add_under(&hot_mutex);
        if (i % (HOT / 20) == 0)
            add_under(&rare_mutex);
    }
}

static void *add_often(void *unused)
{
    for (int i = 0; i < HOT / 10; i++)
        add_under(&hot_mutex);
    return unused;
}

static void four_threads(void)
{
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        threads[i] = thread_start(add_often, NULL);
    for (int i = 0; i < 4; i++)
        thread_finish(threads[i]);
    printf("%ld\n", total);
}

static void threads_in_turn(void)
{
    for (int i = 0; i < 40; i++)
        thread_finish(thread_start(add_often, NULL));
}

static void forked(void)
{
    add_often(NULL);
    pid_t child = fork();
    add_often(NULL);
    if (child)
        CHECK(waitpid(child, NULL, 0) == child);
}

static void more_locks_than_tallies(void)
{
    for (int i = 0; i < HOT; i++)
        add_under(&many_mutexes[i % MANY]);
}

static void all_held_at_once(void)
{
    for (int i = 0; i < 100; i++)
        pthread_mutex_lock(&many_mutexes[i]);
    for (int i = 0; i < 100; i++)
        pthread_mutex_unlock(&many_mutexes[i]);
    usleep(300000);
}

// The outer hold lasts 50 ms, whichever of the inner calls are traced.
static void recursive(void)
{
    pthread_mutex_lock(&recursive_mutex);
    for (int i = 0; i < HOT / 10; i++)
        add_under(&recursive_mutex);
    usleep(50000);
    pthread_mutex_unlock(&recursive_mutex);
}

static void c11(void)
{
    mtx_init(&c11_mutex, mtx_plain);
    for (int i = 0; i < 25; i++) {
        mtx_lock(&c11_mutex);
        mtx_unlock(&c11_mutex);
    }
}

SCENARIOS(SCENARIO(every_kind), SCENARIO(rare_among_hot), SCENARIO(four_threads),
          SCENARIO(threads_in_turn), SCENARIO(forked), SCENARIO(more_locks_than_tallies),
          SCENARIO(all_held_at_once), SCENARIO(recursive), SCENARIO(c11))
