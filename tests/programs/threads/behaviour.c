// Prints the results of calls in their corner cases, to be compared with a run without Weft.
#include "scenario.h"

#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#define SHOW(call)                                            \
    do {                                                      \
        errno = EDOM;                                         \
        long result = (call);                                 \
        printf("%s = %ld, errno %d\n", #call, result, errno); \
    } while (0)

static const struct timespec past = {1, 0}, negative = {-1, 0}, invalid = {0, 1000000000};
static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_rwlock_t rwlock;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;
static _Atomic int stage, waiter;
static int pipe_ends[2];

static int mutex_make(pthread_mutex_t *made, int type, int robust, int protocol, int shared)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, type);
    pthread_mutexattr_setrobust(&attributes, robust);
    pthread_mutexattr_setprotocol(&attributes, protocol);
    pthread_mutexattr_setpshared(&attributes, shared);
    return pthread_mutex_init(made, &attributes);
}

static void *mutex_intrude(void *checked)
{
    SHOW(pthread_mutex_trylock(&mutex));
    SHOW(pthread_mutex_timedlock(&mutex, &past));
    SHOW(pthread_mutex_timedlock(&mutex, &invalid));
    SHOW(pthread_mutex_clocklock(&mutex, CLOCK_MONOTONIC, &negative));
    if (checked)
        SHOW(pthread_mutex_unlock(&mutex));
    return NULL;
}

static void mutex_exercise(int type)
{
    int checked = type == PTHREAD_MUTEX_ERRORCHECK || type == PTHREAD_MUTEX_RECURSIVE;
    SHOW(pthread_mutex_clocklock(&mutex, CLOCK_PROCESS_CPUTIME_ID, &past));
    SHOW(pthread_mutex_timedlock(&mutex, &invalid));
    thread_finish(thread_start(mutex_intrude, checked ? &mutex : NULL));
    SHOW(pthread_mutex_trylock(&mutex));
    SHOW(pthread_mutex_timedlock(&mutex, &past));
    if (checked)
        SHOW(pthread_mutex_lock(&mutex));
    for (int i = 0; i < (checked ? 5 : 1); i++)
        SHOW(pthread_mutex_unlock(&mutex));
}

// Each kind is tried while its calls are rare and again once they are hot.
static void mutex_kinds(void)
{
    for (int kind = 0; kind < 16; kind++) {
        int type = kind % 4, protocol = kind & 8 ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE;
        printf("kind %d\n", kind);
        CHECK(mutex_make(&mutex, type, kind >> 2 & 1, protocol, 0) == 0);
        mutex_exercise(type);
        for (int i = 0; i < 6000; i++) {
            CHECK(pthread_mutex_timedlock(&mutex, &past) == 0 && !pthread_mutex_unlock(&mutex));
            CHECK(pthread_mutex_lock(&mutex) == 0 && !pthread_mutex_unlock(&mutex));
        }
        mutex_exercise(type);
        SHOW(pthread_mutex_destroy(&mutex));
        SHOW(pthread_mutex_lock(&mutex));
    }
    SHOW(mutex_make(&mutex, PTHREAD_MUTEX_NORMAL, 0, PTHREAD_PRIO_PROTECT, 0));
    SHOW(pthread_mutex_lock(&mutex));
}

static void *mutex_abandon(void *unused)
{
    pthread_mutex_lock(&mutex);
    return unused;
}

static void robust(void)
{
    for (int inherit = 0; inherit < 2; inherit++) {
        mutex_make(&mutex, PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST, inherit, 0);
        thread_finish(thread_start(mutex_abandon, NULL));
        SHOW(pthread_mutex_lock(&mutex));
        SHOW(pthread_mutex_consistent(&mutex));
        SHOW(pthread_mutex_unlock(&mutex));
        thread_finish(thread_start(mutex_abandon, NULL));
        SHOW(pthread_mutex_timedlock(&mutex, &past));
        SHOW(pthread_mutex_unlock(&mutex));
        for (int i = 0; i < 3; i++)
            SHOW(pthread_mutex_lock(&mutex));
    }
}

static void *writer_wait(void *unused)
{
    waiter = gettid();
    pthread_rwlock_wrlock(&rwlock);
    pthread_rwlock_unlock(&rwlock);
    return unused;
}

static void rwlock_kinds(void)
{
    for (int kind = 0; kind < 3; kind++) {
        pthread_rwlockattr_t attributes;
        pthread_rwlockattr_init(&attributes);
        pthread_rwlockattr_setkind_np(&attributes, kind);
        pthread_rwlock_init(&rwlock, &attributes);
        SHOW(pthread_rwlock_timedrdlock(&rwlock, &invalid));
        SHOW(pthread_rwlock_timedwrlock(&rwlock, &invalid));
        SHOW(pthread_rwlock_clockrdlock(&rwlock, CLOCK_BOOTTIME, &past));
        SHOW(pthread_rwlock_clockwrlock(&rwlock, CLOCK_MONOTONIC, &past));
        SHOW(pthread_rwlock_rdlock(&rwlock));
        SHOW(pthread_rwlock_wrlock(&rwlock));
        SHOW(pthread_rwlock_unlock(&rwlock));

        // Whether a reader may pass a waiting writer depends on the kind.
        SHOW(pthread_rwlock_rdlock(&rwlock));
        waiter = 0;
        pthread_t writer = thread_start(writer_wait, NULL);
        await(&waiter, 1);
        await_blocked(waiter);
        int passed;
        SHOW(passed = pthread_rwlock_timedrdlock(&rwlock, &past));
        for (int i = 0; i < 1 + !passed; i++)
            pthread_rwlock_unlock(&rwlock);
        thread_finish(writer);
    }
}

static void waiting_errors(void)
{
    SHOW(pthread_cond_wait(&condition, &mutex));
    pthread_mutex_lock(&mutex);
    SHOW(pthread_cond_timedwait(&condition, &mutex, &invalid));
    SHOW(pthread_cond_timedwait(&condition, &mutex, &past));
    SHOW(pthread_cond_clockwait(&condition, &mutex, CLOCK_BOOTTIME, &past));
    SHOW(pthread_mutex_unlock(&mutex));

    sem_init(&semaphore, 0, 2);
    SHOW(sem_timedwait(&semaphore, &invalid));
    SHOW(sem_clockwait(&semaphore, CLOCK_BOOTTIME, &past));
    SHOW(sem_timedwait(&semaphore, &past));
    SHOW(sem_wait(&semaphore));
    SHOW(sem_trywait(&semaphore));
    SHOW(sem_clockwait(&semaphore, CLOCK_MONOTONIC, &past));

    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 1);
    SHOW(pthread_barrier_wait(&barrier));
    SHOW(pthread_join(pthread_self(), NULL));
    SHOW(pthread_tryjoin_np(pthread_self(), NULL));
    SHOW(syscall(SYS_futex, &stage, 0, 1, NULL));
    SHOW(read(-1, &barrier, 1));
    SHOW(nanosleep(&invalid, NULL));
    SHOW(clock_nanosleep(CLOCK_MONOTONIC, 0, &invalid, NULL));
    SHOW(waitpid(-1, NULL, 0));
    // The sixth argument must arrive: this offset is not aligned.
    SHOW(syscall(SYS_mmap, 0L, 4096L, (long)PROT_READ, (long)(MAP_PRIVATE | MAP_ANON), -1L, 1L));
}

static void show_unlock(void *unused)
{
    (void)unused;
    SHOW(pthread_mutex_unlock(&mutex));
}

static void *block(void *how)
{
    char byte;
    pthread_mutex_lock(&mutex);
    pthread_cleanup_push(show_unlock, NULL);
    waiter = gettid();
    switch (*(int *)how) {
    case 0:
        pthread_cond_wait(&condition, &mutex);
        break;
    case 1:
        sem_wait(&semaphore);
        break;
    case 2:
        CHECK(read(pipe_ends[0], &byte, 1) == 1);
        break;
    case 3:
        sleep(50);
        break;
    default: // the semaphore is free, but the cancellation comes first
        sem_post(&semaphore);
        pthread_cancel(pthread_self());
        sem_wait(&semaphore);
    }
    pthread_cleanup_pop(0);
    return NULL;
}

static void cancellation(void)
{
    CHECK(pipe(pipe_ends) == 0 && sem_init(&semaphore, 0, 0) == 0);
    for (int how = 0; how < 5; how++) {
        waiter = 0;
        pthread_t thread = thread_start(block, &how);
        if (how < 4) {
            await(&waiter, 1);
            await_blocked(waiter);
            pthread_cancel(thread);
        }
        SHOW(thread_finish(thread) == PTHREAD_CANCELED);
    }
    SHOW(sem_trywait(&semaphore));
}

static void ignore(int signal)
{
    (void)signal;
}

static void interruption(void)
{
    char byte;
    CHECK(pipe(pipe_ends) == 0 && sem_init(&semaphore, 0, 0) == 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 10000}, {0, 10000}}, NULL);
    struct timespec left;
    SHOW(sem_wait(&semaphore));
    SHOW(read(pipe_ends[0], &byte, 1));
    SHOW(poll(NULL, 0, -1));
    SHOW(pause());
    SHOW(nanosleep(&(struct timespec){500, 0}, &left));
    SHOW(left.tv_sec > 400);
}

static void between_processes(void)
{
    struct {
        pthread_mutex_t mutex;
        pthread_barrier_t barrier;
        long total;
    } *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &attributes, 2);
    for (int is_robust = 0; is_robust < 2; is_robust++) {
        mutex_make(&shared->mutex, PTHREAD_MUTEX_NORMAL, is_robust, 0, PTHREAD_PROCESS_SHARED);
        pid_t child = fork();
        pthread_barrier_wait(&shared->barrier);
        for (int i = 0; i < 20000; i++) {
            CHECK(pthread_mutex_lock(&shared->mutex) == 0);
            shared->total++;
            pthread_mutex_unlock(&shared->mutex);
        }
        pthread_barrier_wait(&shared->barrier);
        if (!child)
            _exit(is_robust ? pthread_mutex_lock(&shared->mutex) : 0);
        waitpid(child, NULL, 0);
    }
    SHOW(shared->total);
    SHOW(pthread_mutex_lock(&shared->mutex));
}

SCENARIOS(SCENARIO(mutex_kinds), SCENARIO(robust), SCENARIO(rwlock_kinds), SCENARIO(waiting_errors),
          SCENARIO(cancellation), SCENARIO(interruption), SCENARIO(between_processes))
