// OpenMP that goes on until a file "stop" appears. In each step the team does a known amount of
// everything, and thread 1 keeps the others waiting. With "long", one region holds all the steps.
#include <omp.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define THREADS 3
#define ITERATIONS 12
#define DELAY_NS 2000000

static omp_lock_t lock;
static omp_nest_lock_t nest;
static long steps, sum, guarded, locked, nested, done;
static int stop;

__attribute__((noinline)) static void dawdle(void)
{
    nanosleep(&(struct timespec){0, DELAY_NS}, NULL);
}

static void count_task(void)
{
#pragma omp atomic
    done++;
}

static void step(void)
{
    if (omp_get_thread_num() == 1)
        dawdle();
#pragma omp barrier
#pragma omp for schedule(dynamic, 2) reduction(+ : sum)
    for (int i = 100; i < 100 + 3 * ITERATIONS; i += 3)
        sum++;
#pragma omp critical(tally)
    guarded++;
    omp_set_lock(&lock);
    locked++;
    omp_unset_lock(&lock);
    omp_set_nest_lock(&nest);
    omp_set_nest_lock(&nest);
    nested++;
    omp_unset_nest_lock(&nest);
    omp_unset_nest_lock(&nest);
#pragma omp single
    {
        int link = 0;
#pragma omp task depend(out : link) shared(link)
        link = 1;
#pragma omp task depend(in : link) shared(link) untied
        if (link)
            count_task();
#pragma omp task if (0)
        count_task();
#pragma omp taskwait
#pragma omp taskloop num_tasks(2)
        for (unsigned i = 0; i < 4; i++)
            count_task();
        stop = access("stop", F_OK) == 0;
        if (++steps == 2) {
            puts("running");
            fflush(stdout);
        }
    }
}

int main(int argc, char **argv)
{
    omp_init_lock(&lock);
    omp_init_nest_lock(&nest);
    if (argc > 1 && !strcmp(argv[1], "long")) {
#pragma omp parallel num_threads(THREADS)
        while (!stop)
            step();
    }
    while (!stop) {
#pragma omp parallel num_threads(THREADS)
        step();
    }
    // The pool is idle until a file "end" appears.
    puts("resting");
    fflush(stdout);
    while (access("end", F_OK))
        dawdle();
    long each = THREADS * steps;
    return sum != ITERATIONS * steps || guarded != each || locked != each || nested != each ||
           done != 6 * steps;
}
