// Constructs that are too hot even to count. Each scenario runs for a given time, checks its own
// work, and prints the number of its rounds.
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BATCH 512L

static double ends_s;
static long work;

static void count(void)
{
#pragma omp atomic
    work++;
}

static long regions(void)
{
    long rounds = 0;
    for (; omp_get_wtime() < ends_s; rounds += BATCH) {
        for (long i = 0; i < BATCH; i++) {
#pragma omp parallel
            if (omp_get_thread_num() == 0)
                count();
        }
    }
    return rounds;
}

// Runs batches inside one long region.
static long in_a_team(void (*batch)(void))
{
    long rounds = 0;
    int over = 0;
#pragma omp parallel
    while (!over) {
        batch();
#pragma omp barrier
#pragma omp single
        {
            rounds += BATCH;
            over = omp_get_wtime() >= ends_s;
        }
    }
    return rounds;
}

static void barriers(void)
{
    for (long i = 0; i < BATCH; i++) {
        if (omp_get_thread_num() == 0)
            count();
#pragma omp barrier
    }
}

static void chunks(void)
{
#pragma omp for schedule(dynamic) nowait
    for (long i = 0; i < BATCH; i++)
        count();
}

static void criticals(void)
{
    for (long i = omp_get_thread_num(); i < BATCH; i += omp_get_num_threads()) {
#pragma omp critical(the_critical)
        work++;
    }
}

static void tasks(void)
{
#pragma omp single nowait
    for (long i = 0; i < BATCH; i++) {
#pragma omp task
        count();
    }
}

static void spawn(int depth)
{
    if (!depth) {
        count();
        return;
    }
#pragma omp taskgroup
    for (int i = 0; i < 2; i++) {
#pragma omp task
        spawn(depth - 1);
    }
#pragma omp taskwait
}

// Each pass does 32 units of work, with constructs of every group.
static long mixed(void)
{
    long rounds = 0;
    for (; omp_get_wtime() < ends_s; rounds += 32) {
        long next = 0;
#pragma omp parallel
        {
#pragma omp for schedule(dynamic) ordered
            for (long i = 0; i < 4; i++) {
#pragma omp ordered
                if (next++ == i)
                    count();
            }
#pragma omp single nowait
            {
                spawn(3);
#pragma omp taskloop
                for (long i = 0; i < 4; i++)
                    count();
            }
#pragma omp for schedule(guided)
            for (long i = 0; i < 4; i++) {
#pragma omp critical(the_critical)
                count();
            }
#pragma omp sections
            {
#pragma omp section
                count();
#pragma omp section
#pragma omp parallel num_threads(1)
                {
#pragma omp barrier
                    spawn(0);
                }
            }
        }
#pragma omp parallel for schedule(dynamic)
        for (long i = 0; i < 10; i++)
            count();
    }
    return rounds;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        long (*whole)(void);
        void (*batch)(void);
    } scenarios[] = {{"regions", regions, NULL},     {"mixed", mixed, NULL},
                     {"barriers", NULL, barriers},   {"chunks", NULL, chunks},
                     {"criticals", NULL, criticals}, {"tasks", NULL, tasks}};
    for (size_t i = 0; argc == 3 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) != 0)
            continue;
        ends_s = omp_get_wtime() + strtod(argv[2], NULL);
        long rounds = scenarios[i].whole ? scenarios[i].whole() : in_a_team(scenarios[i].batch);
        printf("%ld\n", rounds);
        return work != rounds;
    }
    return 2;
}
