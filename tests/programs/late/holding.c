// A lock is held and threads wait for it, for a condition and for a barrier, until a file "stop"
// appears. Then the lock changes hands a known number of times.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define ROUNDS 5

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER, guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t news = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t all;
static int has_news;

static void await_file(const char *name)
{
    while (access(name, F_OK))
        usleep(1000);
}

static void *contender(void *unused)
{
    for (int i = 0; i <= ROUNDS; i++) {
        pthread_mutex_lock(&gate);
        pthread_mutex_unlock(&gate);
    }
    pthread_barrier_wait(&all);
    return unused;
}

static void *listener(void *unused)
{
    pthread_mutex_lock(&guard);
    while (!has_news)
        pthread_cond_wait(&news, &guard);
    pthread_mutex_unlock(&guard);
    pthread_barrier_wait(&all);
    return unused;
}

static void *gatherer(void *unused)
{
    pthread_barrier_wait(&all);
    return unused;
}

int main(void)
{
    void *(*const starts[])(void *) = {contender, listener, gatherer};
    pthread_t threads[3];
    pthread_barrier_init(&all, NULL, 4);
    pthread_mutex_lock(&gate);
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, starts[i], NULL);
    puts("running");
    fflush(stdout);
    await_file("stop");
    pthread_mutex_unlock(&gate);
    pthread_mutex_lock(&guard);
    has_news = 1;
    pthread_cond_signal(&news);
    pthread_mutex_unlock(&guard);
    pthread_barrier_wait(&all);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
