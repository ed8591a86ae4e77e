// Takes locks in orders that could deadlock, and in others that only look so. Threads run one after
// another, so that none does. A remark that begins "planted" names the fault that its line is in.
//   locks faulty|sound [ROUNDS]     locks hang
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STAGE static __attribute__((noinline)) void *
#define FORKS 5

static pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER, right = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER, queue = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t forks[FORKS], reused[2];
static pthread_rwlock_t index_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_rwlock_t table_lock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_cond_t filled = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both;
static long rounds = 1, seat;
static int hangs;

static void in_thread(void *(*stage)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, stage, NULL) || pthread_join(thread, NULL))
        abort();
}

STAGE left_first(void *unused)
{
    pthread_mutex_lock(&left); // planted: pair
    if (hangs)
        pthread_barrier_wait(&both);
    pthread_mutex_lock(&right); // planted: pair, hang
    pthread_mutex_unlock(&right);
    pthread_mutex_unlock(&left);
    return unused;
}

STAGE right_first(void *unused)
{
    pthread_mutex_lock(&right); // planted: pair
    if (hangs)
        pthread_barrier_wait(&both);
    pthread_mutex_lock(&left); // planted: pair, hang
    pthread_mutex_unlock(&left);
    pthread_mutex_unlock(&right);
    return unused;
}

STAGE dine(void *unused)
{
    pthread_mutex_lock(&forks[seat]);               // planted: ring
    pthread_mutex_lock(&forks[(seat + 1) % FORKS]); // planted: ring
    pthread_mutex_unlock(&forks[seat]);
    pthread_mutex_unlock(&forks[(seat + 1) % FORKS]);
    return unused;
}

STAGE read_both(void *unused)
{
    pthread_rwlock_rdlock(&index_lock); // planted: writer
    pthread_rwlock_rdlock(&table_lock); // planted: writer
    pthread_rwlock_unlock(&table_lock);
    pthread_rwlock_unlock(&index_lock);
    return unused;
}

STAGE read_backwards(void *unused)
{
    pthread_rwlock_rdlock(&table_lock);
    pthread_rwlock_rdlock(&index_lock);
    pthread_rwlock_unlock(&index_lock);
    pthread_rwlock_unlock(&table_lock);
    return unused;
}

STAGE write_backwards(void *unused)
{
    pthread_rwlock_wrlock(&table_lock); // planted: writer
    pthread_rwlock_wrlock(&index_lock); // planted: writer
    pthread_rwlock_unlock(&index_lock);
    pthread_rwlock_unlock(&table_lock);
    return unused;
}

STAGE try_backwards(void *unused)
{
    pthread_mutex_lock(&right);
    if (!pthread_mutex_trylock(&left))
        pthread_mutex_unlock(&left);
    pthread_mutex_unlock(&right);
    return unused;
}

static __attribute__((noinline)) void take_both(pthread_mutex_t *first, pthread_mutex_t *second)
{
    pthread_mutex_lock(first);
    pthread_mutex_lock(second);
    pthread_mutex_unlock(second);
    pthread_mutex_unlock(first);
}

STAGE behind_gate(void *unused)
{
    pthread_mutex_lock(&gate);
    take_both(&forks[seat], &forks[!seat]);
    pthread_mutex_unlock(&gate);
    return unused;
}

STAGE with_new_locks(void *unused)
{
    pthread_mutex_init(&reused[0], NULL);
    pthread_mutex_init(&reused[1], NULL);
    take_both(&reused[seat], &reused[!seat]);
    pthread_mutex_destroy(&reused[0]);
    pthread_mutex_destroy(&reused[1]);
    return unused;
}

// The wait gives up the outer lock, and takes it again under the inner one.
STAGE wait_inside(void *unused)
{
    pthread_mutex_lock(&queue);                                     // planted: wait
    pthread_mutex_lock(&gate);                                      // planted: wait
    pthread_cond_timedwait(&filled, &queue, &(struct timespec){0}); // planted: wait
    pthread_mutex_unlock(&gate);
    pthread_mutex_unlock(&queue);
    return unused;
}

int main(int argc, char **argv)
{
    hangs = !strcmp(argv[1], "hang");
    rounds = argc > 2 ? strtol(argv[2], NULL, 10) : rounds;
    if (hangs) {
        pthread_t thread;
        pthread_barrier_init(&both, NULL, 2);
        pthread_create(&thread, NULL, left_first, NULL);
        alarm(1);
        right_first(NULL);
    }
    in_thread(left_first);
    in_thread(read_both);
    if (!strcmp(argv[1], "faulty")) {
        in_thread(right_first);
        in_thread(write_backwards);
        for (seat = 0; seat < FORKS; seat++)
            in_thread(dine);
        in_thread(wait_inside);
        in_thread(wait_inside);
    } else {
        in_thread(read_backwards);
        in_thread(try_backwards);
        for (seat = 0; seat < 2; seat++) {
            in_thread(behind_gate);
            in_thread(with_new_locks);
        }
    }
    for (long i = 0; i < rounds; i++)
        take_both(&left, &right);
    return 0;
}
