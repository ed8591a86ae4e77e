// A team of two that hangs in the way that the first argument names.
#include "hang.h"

#include <omp.h>

static omp_lock_t left, right;
static _Atomic int holding;

static void hold_on(void)
{
    for (holding++; holding < 2;)
        usleep(1000);
}

SEPARATE void crosswise(omp_lock_t *first, omp_lock_t *second)
{
    omp_set_lock(first);
    hold_on();
    omp_set_lock(second); // waits: crosswise
    KEEP_FRAME();
}

SEPARATE void early(void)
{
    omp_set_lock(&left);
    hold_on();
#pragma omp barrier // waits: early
    KEEP_FRAME();
}

SEPARATE void taker(void)
{
    hold_on();
    omp_set_lock(&left); // waits: taker
#pragma omp barrier
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    bool has_barrier = !strcmp(scene_of(argc, argv), "barrier");
    omp_init_lock(&left);
    omp_init_lock(&right);
    WHILE_HOT(10000)
    {
        omp_set_lock(&left);
        omp_unset_lock(&left);
#pragma omp barrier
    }
    say_ready();
#pragma omp parallel num_threads(2)
    {
        int index = omp_get_thread_num();
        if (!has_barrier)
            crosswise(index ? &right : &left, index ? &left : &right);
        else if (index)
            taker();
        else
            early();
    }
    return 1;
}
