// Planted waits. A thread named "holder" keeps the main thread waiting for 60 ms or more, and the
// main thread prints how long its call took.
#include "scenario.h"

#include <linux/futex.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <threads.h>

#define DELAY_US 60000

pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t the_rwlock = PTHREAD_RWLOCK_INITIALIZER;
pthread_spinlock_t the_spinlock;
pthread_cond_t the_condition = PTHREAD_COND_INITIALIZER;
pthread_barrier_t the_barrier;
sem_t the_semaphore;
_Atomic int the_futex;
mtx_t the_mtx;
pthread_once_t the_once = PTHREAD_ONCE_INIT;

static _Atomic int stage;
static void (*take)(void), (*give)(void);
static int spins;

static void *hold(void *unused)
{
    pthread_setname_np(pthread_self(), "holder");
    if (take)
        take();
    stage = 1;
    await(&stage, 2);
    if (spins)
        usleep(3 * DELAY_US);
    else
        await_blocked(getpid());
    usleep(DELAY_US);
    if (give)
        give();
    return unused;
}

static pthread_t holder_start(void (*first)(void), void (*last)(void))
{
    take = first;
    give = last;
    pthread_t holder = thread_start(hold, NULL);
    await(&stage, 1);
    return holder;
}

#define TIMED(statement)                   \
    do {                                   \
        double began = now_s();            \
        stage = 2;                         \
        statement;                         \
        printf("%.6f\n", now_s() - began); \
    } while (0)

#define STEP(name, call)   \
    static void name(void) \
    {                      \
        call;              \
    }
STEP(mutex_take, pthread_mutex_lock(&the_mutex))
STEP(mutex_give, pthread_mutex_unlock(&the_mutex))
STEP(reader_take, pthread_rwlock_rdlock(&the_rwlock))
STEP(writer_take, pthread_rwlock_wrlock(&the_rwlock))
STEP(rwlock_give, pthread_rwlock_unlock(&the_rwlock))
STEP(spinlock_take, pthread_spin_lock(&the_spinlock))
STEP(spinlock_give, pthread_spin_unlock(&the_spinlock))
STEP(condition_give, pthread_cond_signal(&the_condition))
STEP(barrier_give, pthread_barrier_wait(&the_barrier))
STEP(semaphore_give, sem_post(&the_semaphore))
STEP(futex_give, the_futex = 1; syscall(SYS_futex, &the_futex, FUTEX_WAKE_PRIVATE, 1))
STEP(mtx_take, mtx_lock(&the_mtx))
STEP(mtx_give, mtx_unlock(&the_mtx))
STEP(stream_take, flockfile(stderr))
STEP(stream_give, funlockfile(stderr))

#define WAIT(name, prepare, first, last, call, after) \
    static void name(void)                            \
    {                                                 \
        prepare;                                      \
        pthread_t holder = holder_start(first, last); \
        TIMED(call);                                  \
        after;                                        \
        thread_finish(holder);                        \
    }

static void mutex_heat(void)
{
    for (int i = 0; i < 200000; i++) {
        mutex_take();
        mutex_give();
    }
}

static void mutex_make(int robust, int protocol)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, robust);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    CHECK(pthread_mutex_init(&the_mutex, &attributes) == 0);
}

static struct timespec far;
#define FAR(clock) far = deadline_in_ms(clock, 50000)

WAIT(mutex, , mutex_take, mutex_give, mutex_take(), mutex_give())
WAIT(hot_mutex, mutex_heat(), mutex_take, mutex_give, mutex_take(), mutex_give())
WAIT(robust_mutex, mutex_make(PTHREAD_MUTEX_ROBUST, PTHREAD_PRIO_NONE), mutex_take, mutex_give,
     mutex_take(), mutex_give())
WAIT(inheriting_mutex, mutex_make(PTHREAD_MUTEX_STALLED, PTHREAD_PRIO_INHERIT), mutex_take,
     mutex_give, mutex_take(), mutex_give())
WAIT(timed_mutex, FAR(CLOCK_REALTIME), mutex_take, mutex_give,
     pthread_mutex_timedlock(&the_mutex, &far), mutex_give())
WAIT(clock_mutex, FAR(CLOCK_MONOTONIC), mutex_take, mutex_give,
     pthread_mutex_clocklock(&the_mutex, CLOCK_MONOTONIC, &far), mutex_give())
WAIT(reader, , writer_take, rwlock_give, reader_take(), rwlock_give())
WAIT(writer, , reader_take, rwlock_give, writer_take(), rwlock_give())
WAIT(spinlock, spins = 1; pthread_spin_init(&the_spinlock, 0), spinlock_take, spinlock_give,
                          spinlock_take(), spinlock_give())
WAIT(condition, mutex_take(), NULL, condition_give, pthread_cond_wait(&the_condition, &the_mutex),
     mutex_give())
WAIT(barrier, pthread_barrier_init(&the_barrier, NULL, 2), NULL, barrier_give, barrier_give(), )
WAIT(semaphore, sem_init(&the_semaphore, 0, 0), NULL, semaphore_give, sem_wait(&the_semaphore), )
WAIT(futex, , NULL, futex_give, syscall(SYS_futex, &the_futex, FUTEX_WAIT_PRIVATE, 0, NULL), )
WAIT(c11, mtx_init(&the_mtx, mtx_plain), mtx_take, mtx_give, mtx_take(), mtx_give())
WAIT(stream, , stream_take, stream_give, stream_take(), stream_give())

static void hold_once(void)
{
    hold(NULL);
}

static void *run_once(void *unused)
{
    pthread_once(&the_once, hold_once);
    return unused;
}

static void once(void)
{
    pthread_t holder = thread_start(run_once, NULL);
    await(&stage, 1);
    TIMED(run_once(NULL));
    thread_finish(holder);
}

static void join(void)
{
    pthread_t holder = holder_start(NULL, NULL);
    TIMED(thread_finish(holder));
}

static void timeout(void)
{
    pthread_t holder = holder_start(mutex_take, NULL);
    double began = now_s();
    struct timespec soon = deadline_in_ms(CLOCK_REALTIME, 100);
    CHECK(pthread_mutex_timedlock(&the_mutex, &soon) == ETIMEDOUT);
    printf("%.6f\n", now_s() - began);
    stage = 2;
    thread_finish(holder);
}

SCENARIOS(SCENARIO(mutex), SCENARIO(hot_mutex), SCENARIO(robust_mutex), SCENARIO(inheriting_mutex),
          SCENARIO(timed_mutex), SCENARIO(clock_mutex), SCENARIO(reader), SCENARIO(writer),
          SCENARIO(spinlock), SCENARIO(condition), SCENARIO(barrier), SCENARIO(semaphore),
          SCENARIO(futex), SCENARIO(stream), SCENARIO(c11), SCENARIO(once), SCENARIO(join),
          SCENARIO(timeout))
