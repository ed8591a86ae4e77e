// what: a ucontext fiber suspends inside nested calls on one thread and is resumed on another
// build: gcc -O2 -g {src} -o {exe} -lpthread
// calls: step=100 suspend=100 resume=101 leaf=100
// exit: 0
#include "case.h"

#include <pthread.h>
#include <semaphore.h>
#include <ucontext.h>
#include <unistd.h>

static ucontext_t fiber, *volatile home;
static char stack[256 * 1024];
static sem_t turn[2];
static volatile long total, moves, resumes;

FN void leaf(int n)
{
    total += n;
}

FN void suspend(void)
{
    pid_t before = gettid();
    swapcontext(&fiber, home);
    moves += before != gettid();
}

FN int step(int i)
{
    suspend();
    leaf(i);
    return i + 1;
}

static void body(void)
{
    for (int i = 0; i < 100;)
        i = step(i);
    setcontext(home);
}

FN void resume(void)
{
    ucontext_t here;
    home = &here;
    swapcontext(&here, &fiber);
    home = NULL;
    resumes++;
}

static void *worker(void *arg)
{
    long me = (long)arg;
    for (int i = me; i < 101; i += 2) {
        sem_wait(&turn[me]);
        resume();
        sem_post(&turn[!me]);
    }
    return NULL;
}

int main(void)
{
    pthread_t t[2];
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&fiber, body, 0);
    sem_init(&turn[0], 0, 1);
    sem_init(&turn[1], 0, 0);
    for (long i = 0; i < 2; i++)
        pthread_create(&t[i], NULL, worker, (void *)i);
    for (int i = 0; i < 2; i++)
        pthread_join(t[i], NULL);
    printf("total=%ld moves=%ld resumes=%ld\n", total, moves, resumes);
    return !(total == 4950 && moves == 100 && resumes == 101);
}
