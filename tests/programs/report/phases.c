// Two phases of known calls with a sleep between them, then two named threads that share a lock.
// The arguments are used as the names of annotated regions.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <weft/annotate.h>

#include <pthread.h>
#include <semaphore.h>
#include <time.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t taken;
static _Thread_local volatile unsigned sink;

KEEP static void leaf(void)
{
    sink++;
}

KEEP static void repeat(unsigned times)
{
    for (unsigned i = 0; i < times; i++)
        leaf();
    sink++;
}

KEEP static void early(void)
{
    repeat(100);
    sink++;
}

KEEP static void late(void)
{
    repeat(20);
    sink++;
}

KEEP static void *hold(void *unused)
{
    pthread_setname_np(pthread_self(), "holder");
    pthread_mutex_lock(&table_lock);
    sem_post(&taken);
    repeat(3);
    usleep(200000);
    pthread_mutex_unlock(&table_lock);
    return unused;
}

KEEP static void *contend(void *unused)
{
    pthread_setname_np(pthread_self(), "contender");
    sem_wait(&taken);
    pthread_mutex_lock(&table_lock);
    repeat(4000);
    pthread_mutex_unlock(&table_lock);
    return unused;
}

int main(int argc, char **argv)
{
    early();
    nanosleep(&(struct timespec){0, 100000000}, NULL);
    late();

    pthread_t holder, contender;
    sem_init(&taken, 0, 0);
    pthread_create(&holder, NULL, hold, NULL);
    pthread_create(&contender, NULL, contend, NULL);
    pthread_join(holder, NULL);
    pthread_join(contender, NULL);
    for (int i = 1; i < argc; i++) {
        weft_begin(argv[i]);
        weft_value(argv[i], i);
        weft_end(argv[i]);
    }
    return 0;
}
