// Ordering bugs among threads. None is a data race: every shared variable has its lock.
#include "planted.h"

#include <omp.h>
#include <pthread.h>
#include <semaphore.h>

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static sem_t ready;
static int balance = 100, is_done;
static int *volatile table;

static void race(void *(*early)(void *), void *(*late)(void *))
{
    pthread_t threads[2];
    sem_init(&ready, 0, 0);
    pthread_create(&threads[0], NULL, early, NULL);
    pthread_create(&threads[1], NULL, late, threads);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

static void *make_table(void *unused)
{
    pthread_mutex_lock(&first);
    table = &balance;
    pthread_mutex_unlock(&first);
    sem_post(&ready);
    return unused;
}

static void *use_table(void *unused)
{
    start_late();
    if (is_fixed)
        sem_wait(&ready);
    pthread_mutex_lock(&first);
    ++*table;
    pthread_mutex_unlock(&first);
    return unused;
}

// Used before it is made: a crash.
static void unready(void)
{
    race(make_table, use_table);
}

static void *withdraw(void *is_late)
{
    if (is_late)
        start_late();
    pthread_mutex_lock(&first);
    bool has_enough = balance >= 70;
    if (!is_fixed) {
        pthread_mutex_unlock(&first);
        pthread_mutex_lock(&first);
    }
    balance -= has_enough ? 70 : 0;
    pthread_mutex_unlock(&first);
    return NULL;
}

// A check and its act, under the lock one at a time.
static void overdraft(void)
{
    race(withdraw, withdraw);
    expect(balance >= 0, "overdrawn");
}

static void *take_both(void *is_late)
{
    bool is_reversed = is_late && !is_fixed;
    if (is_late)
        start_late();
    pthread_mutex_lock(is_reversed ? &second : &first);
    pthread_mutex_lock(is_reversed ? &first : &second);
    pthread_mutex_unlock(&first);
    pthread_mutex_unlock(&second);
    return NULL;
}

static void inversion(void)
{
    race(take_both, take_both);
}

static void *await_signal(void *unused)
{
    pthread_mutex_lock(&first);
    if (!is_fixed)
        pthread_cond_wait(&changed, &first);
    while (!is_done)
        pthread_cond_wait(&changed, &first);
    pthread_mutex_unlock(&first);
    return unused;
}

static void *give_signal(void *unused)
{
    start_late();
    pthread_mutex_lock(&first);
    is_done = 1;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&first);
    return unused;
}

static void lost_wakeup(void)
{
    race(await_signal, give_signal);
}

// The first chunk sets up what a later one uses.
static void first_chunk(void)
{
    int scale = is_fixed, sum = 0;
#pragma omp parallel for num_threads(2) schedule(dynamic)
    for (int i = 0; i < 2; i++) {
        if (i)
            start_late();
#pragma omp critical
        {
            scale |= !i;
            sum += scale;
        }
    }
    expect(sum == 2, "a chunk ran before the set-up");
}

// A task lacks its dependence.
static void tasks(void)
{
    int made = 0, used = 0, other = 0;
    int *awaited = is_fixed ? &made : &other;
#pragma omp parallel num_threads(2)
#pragma omp single
    {
#pragma omp task depend(out : made)
#pragma omp critical
        made = 1;
        start_late();
#pragma omp task depend(in : *awaited)
#pragma omp critical
        used = made;
    }
    expect(used + *awaited, "a task ran before the one that it needs");
}

int main(int argc, char **argv)
{
    static const struct bug bugs[] = {{"unready", unready},
                                      {"overdraft", overdraft},
                                      {"inversion", inversion},
                                      {"lost_wakeup", lost_wakeup},
                                      {"first_chunk", first_chunk},
                                      {"tasks", tasks},
                                      {0}};
    run_bug(bugs, argc, argv);
    return 0;
}
