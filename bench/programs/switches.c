// Boost.Context's switches, called from C. It prints the nanoseconds that a turn took.
//   switches pair TURNS STEPS   two tasks hand over to each other, with STEPS of work in between
//   switches crowd TASKS        10,000 tasks are alive at a time, and each yields once
#include "work.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define STACK_BYTES (8 << 10)
#define ALIVE 10000
#define RECORD_BYTES 256 // as the library keeps above a stack

struct transfer {
    void *context, *data;
};
void *make_fcontext(void *top, size_t size, void (*entry)(struct transfer));
struct transfer jump_fcontext(void *to, void *data);
struct transfer ontop_fcontext(void *to, void *data, struct transfer (*function)(struct transfer));

static _Alignas(RECORD_BYTES) char stacks[ALIVE][STACK_BYTES];
static int steps;

static struct transfer leave(struct transfer from)
{
    return from;
}

static void answer(struct transfer from)
{
    for (;; sink = churn(sink, steps))
        from = jump_fcontext(from.context, NULL);
}

static void yield_once(struct transfer from)
{
    void *record = from.data;
    for (int i = 0; i < 2; i++)
        from = jump_fcontext(from.context, NULL);
    ontop_fcontext(from.context, record, leave);
}

// As the library does, this enters the task once to hand it its record.
static void *spawn(size_t index, void (*entry)(struct transfer))
{
    char *record = stacks[index] + STACK_BYTES - RECORD_BYTES;
    void *context = make_fcontext(record - 64, STACK_BYTES - RECORD_BYTES - 64, entry);
    return jump_fcontext(context, record).context;
}

static void pair(long turns)
{
    void *other = spawn(0, answer);
    for (long i = 0; i < turns; i++) {
        other = jump_fcontext(other, NULL).context;
        sink = churn(sink, steps);
    }
}

static void crowd(long tasks)
{
    static void *contexts[ALIVE];
    for (long made = 0; made < tasks; made += ALIVE) {
        for (size_t i = 0; i < ALIVE; i++)
            contexts[i] = spawn(i, yield_once);
        for (size_t i = 0; i < 2 * ALIVE; i++)
            contexts[i % ALIVE] = jump_fcontext(contexts[i % ALIVE], NULL).context;
    }
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    long turns = strtol(argv[2], NULL, 10);
    steps = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 0;
    struct timespec began, ended;
    clock_gettime(CLOCK_MONOTONIC, &began);
    (strcmp(argv[1], "pair") != 0 ? crowd : pair)(turns);
    clock_gettime(CLOCK_MONOTONIC, &ended);
    printf("%.2f\n",
           ((double)(ended.tv_sec - began.tv_sec) * 1e9 + (double)(ended.tv_nsec - began.tv_nsec)) /
               (double)turns);
    return 0;
}
