// OpenMP's tasks. Each scenario prints what its own clock says of them, as JSON.
//   on_openmp planted     a chain of dependences, and a parent that waits for its child
//   on_openmp tiny COUNT STEPS
//   on_openmp tree DEPTH
#include "weft/annotate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NOT_INLINED __attribute__((noinline))

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

struct span {
    double made, began, ended;
};

static int datum;
static struct span writer, reader, parent, child;
static double waited_from, waited_until;

static NOT_INLINED void work(struct span *span, double seconds)
{
    span->began = now();
    weft_value("work", seconds);
    while ((span->ended = now()) < span->began + seconds)
        continue;
}

static NOT_INLINED void make_writer(void)
{
    writer.made = now();
#pragma omp task depend(out : datum)
    work(&writer, 0.03);
}

static NOT_INLINED void make_reader(void)
{
    reader.made = now();
#pragma omp task depend(in : datum)
    work(&reader, 0.01);
}

static NOT_INLINED void make_child(void)
{
    child.made = now();
#pragma omp task
    work(&child, 0.02);
}

static NOT_INLINED void wait_for_child(void)
{
    make_child();
    waited_from = now();
#pragma omp taskwait
    waited_until = now();
}

static NOT_INLINED void make_parent(void)
{
    parent.made = now();
#pragma omp task
    {
        work(&parent, 0.01);
        wait_for_child();
    }
}

static void print_task(const char *name, const struct span *span, double blocked, double away)
{
    printf("\"%s\": {\"running_s\": %f, \"blocked_s\": %f, \"away_s\": %f}", name,
           span->ended - span->began, blocked, span->began - span->made + away);
}

static void planted(void)
{
#pragma omp parallel num_threads(2)
#pragma omp single
    {
        make_writer();
        make_reader();
        make_parent();
    }
    printf("{");
    print_task("make_writer", &writer, 0, 0);
    printf(",");
    print_task("make_reader", &reader, writer.ended - reader.made, 0);
    printf(",");
    print_task("make_parent", &parent, child.ended - waited_from, waited_until - waited_from);
    printf(",");
    print_task("make_child", &child, 0, 0);
    printf("}\n");
}

static volatile unsigned sink;

static void churn(long steps)
{
    unsigned state = sink;
    while (steps--)
        state = state * state + 1;
    sink = state;
}

static NOT_INLINED void tiny(long count, long steps)
{
#pragma omp parallel num_threads(2)
#pragma omp single
    for (long i = 0; i < count; i++) {
#pragma omp task
        churn(steps);
    }
}

static NOT_INLINED void branch(long depth)
{
    churn(200);
    for (int i = 0; depth && i < 2; i++) {
#pragma omp task
        branch(depth - 1);
    }
#pragma omp taskwait
}

int main(int argc, char **argv)
{
    if (argc == 4 && !strcmp(argv[1], "tiny")) {
        tiny(strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10));
    } else if (argc == 3) {
#pragma omp parallel num_threads(2)
#pragma omp single
        branch(strtol(argv[2], NULL, 10));
    } else {
        planted();
    }
    return 0;
}
