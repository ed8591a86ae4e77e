// what: the process dies by SIGKILL, as at a batch time limit, while a second thread that has done
//   its work is still blocked
// build: gcc -O2 -g {src} -o {exe} -lpthread
// calls: leaf=2000 park=1 die=1
// exit: 137
#include "case.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

static volatile long total;
static sem_t parked;

FN void leaf(int n)
{
    total += n;
}

FN void park(void)
{
    sem_post(&parked);
    for (;;)
        pause();
}

FN void die(void)
{
    kill(getpid(), SIGKILL);
    total++;
}

static void *run(void *arg)
{
    for (int i = 0; i < 1000; i++)
        leaf(i);
    park();
    return arg;
}

int main(void)
{
    pthread_t t;
    sem_init(&parked, 0, 0);
    pthread_create(&t, NULL, run, NULL);
    sem_wait(&parked);
    for (int i = 0; i < 1000; i++)
        leaf(i);
    printf("total=%ld\n", total);
    fflush(stdout);
    if (total == 999000)
        die();
    return 1;
}
