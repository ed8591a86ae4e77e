// Waits that are too many to trace.
#include "scenario.h"

#include <linux/futex.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>
#include <weft/annotate.h>

#define ROUNDS 200000
#define WORDS 200 // more than a thread has sums

pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;
pthread_rwlock_t the_rwlock = PTHREAD_RWLOCK_INITIALIZER;
pthread_spinlock_t the_spinlock;
sem_t the_semaphore;
int the_futex, many_futexes[WORDS];

static _Atomic int stage;
static void (*take)(void), (*give)(void);
static long total;

#define KIND(name, taking, giving)              \
    static void name##_take(void)               \
    {                                           \
        CHECK(taking == 0);                     \
    }                                           \
    static void name##_give(void)               \
    {                                           \
        CHECK(giving == 0);                     \
    }                                           \
    static void name(void)                      \
    {                                           \
        take = name##_take, give = name##_give; \
        fight();                                \
    }                                           \
    static void name##_deadlock(void)           \
    {                                           \
        name();                                 \
        deadlock();                             \
    }

static void *contend(void *unused)
{
    for (stage++; stage < 2;) {
    }
    for (int i = 0; i < ROUNDS; i++) {
        take();
        for (volatile int work = 0; work < 20; work++) {
        }
        total++;
        give();
    }
    return unused;
}

static void *hold_for_ever(void *unused)
{
    pthread_setname_np(pthread_self(), "holder");
    contend(NULL);
    await(&stage, 3);
    for (int i = 0; i < ROUNDS; i++) {
        take();
        give();
    }
    take();
    stage = 4;
    pause();
    return unused;
}

static void fight(void)
{
    pthread_spin_init(&the_spinlock, 0);
    sem_init(&the_semaphore, 0, 1);
    pthread_t other = thread_start(contend, NULL);
    contend(NULL);
    thread_finish(other);
    CHECK(total == 2 * ROUNDS);
}

static void deadlock(void)
{
    stage = 0;
    thread_start(hold_for_ever, NULL);
    contend(NULL);
    stage = 3;
    while (stage < 4) {
    }
    dprintf(1, "stuck %d\n", getpid());
    take();
}

KIND(mutex, pthread_mutex_lock(&the_mutex), pthread_mutex_unlock(&the_mutex))
KIND(rwlock, pthread_rwlock_wrlock(&the_rwlock), pthread_rwlock_unlock(&the_rwlock))
KIND(spinlock, pthread_spin_lock(&the_spinlock), pthread_spin_unlock(&the_spinlock))
KIND(semaphore, sem_wait(&the_semaphore), sem_post(&the_semaphore))

// stdio's lock is of the same kind as malloc's.
static void stream_take(void)
{
    flockfile(stderr);
}

static void stream_give(void)
{
    funlockfile(stderr);
}

static void stream(void)
{
    take = stream_take, give = stream_give;
    fight();
}

static void wait_in_vain(int *word)
{
    CHECK(syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, 1, NULL) < 0 && errno == EAGAIN);
}

static void futex(void)
{
    for (int i = 0; i < ROUNDS; i++)
        wait_in_vain(&the_futex);
}

static void futex_then_killed(void)
{
    futex();
    raise(SIGKILL);
}

static void *futex_thread(void *unused)
{
    futex();
    return unused;
}

static void futex_in_threads(void)
{
    for (int i = 0; i < 3; i++)
        thread_finish(thread_start(futex_thread, NULL));
}

static void futexes_in_turn(void)
{
    for (int i = 0; i < ROUNDS; i++)
        wait_in_vain(&many_futexes[i / 100 % WORDS]);
}

static void futex_in_a_phase(void)
{
    futex();
    weft_start();
    futex();
    weft_stop();
    futex();
}

// The last call outlasts the monitor's first look at it.
static void futex_then_slow(void)
{
    futex();
    struct timespec limit = {.tv_nsec = 600000000};
    CHECK(syscall(SYS_futex, &the_futex, FUTEX_WAIT_PRIVATE, 0, &limit) < 0);
    futex();
}

static void yield(void)
{
    double began = now_s();
    for (int i = 0; i < ROUNDS; i++)
        sched_yield();
    printf("%.6f\n", now_s() - began);
}

SCENARIOS(SCENARIO(mutex), SCENARIO(rwlock), SCENARIO(spinlock), SCENARIO(semaphore),
          SCENARIO(stream), SCENARIO(mutex_deadlock), SCENARIO(rwlock_deadlock),
          SCENARIO(spinlock_deadlock), SCENARIO(semaphore_deadlock), SCENARIO(futex),
          SCENARIO(futex_then_killed), SCENARIO(futex_in_threads), SCENARIO(futexes_in_turn),
          SCENARIO(futex_in_a_phase), SCENARIO(futex_then_slow), SCENARIO(yield))
