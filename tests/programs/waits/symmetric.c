// Waits in OpenSHMEM, on two PEs. PE 0 is the late one.
#include "stage.h"

#include <shmem.h>

static long flags[2], lock, source, result, work[SHMEM_REDUCE_MIN_WRKDATA_SIZE];
static long syncs[2][SHMEM_SYNC_SIZE];
static void *block;
static long *in_heap; // Open MPI's test never sees a put to a static variable

LATE_MEMBER(at_barrier, 0, true, shmem_barrier_all())
LATE_MEMBER(at_malloc, 0, true, block = shmem_malloc(64))
LATE_MEMBER(at_sum, 0, true, shmem_long_sum_to_all(&result, &source, 1, 0, 0, 2, work, syncs[0]))
LATE_MEMBER(at_broadcast, 0, true, shmem_broadcast64(&result, &source, 1, 0, 0, 0, 2, syncs[1]))

PATTERN(at_free)
{
    void *own = shmem_malloc(64);
    if (rank == 0) {
        slow_at_free();
        shmem_free(own);
    } else {
        WAITS(shmem_free(own));
    }
}

PATTERN(for_put)
{
    if (rank == 0) {
        slow_for_put();
        shmem_long_p(&flags[0], 1, 1);
    } else {
        WAITS(shmem_long_wait_until(&flags[0], SHMEM_CMP_EQ, 1));
    }
}

PATTERN(for_atomic)
{
    if (rank == 0) {
        shmem_long_atomic_inc(&flags[1], 1);
        slow_for_atomic();
        shmem_long_atomic_inc(&flags[1], 1);
    } else {
        WAITS(shmem_long_wait_until(&flags[1], SHMEM_CMP_EQ, 2));
    }
}

PATTERN(test_loop)
{
    if (rank == 0) {
        slow_test_loop();
        shmem_long_p(in_heap, 1, 1);
    } else {
        WAITS(while (!shmem_long_test(in_heap, SHMEM_CMP_EQ, 1)) continue);
    }
}

PATTERN(set_lock)
{
    if (rank == 0)
        shmem_set_lock(&lock);
    shmem_barrier_all();
    if (rank == 0)
        slow_set_lock();
    else
        WAITS(shmem_set_lock(&lock));
    shmem_clear_lock(&lock);
}

static void line_up(void)
{
    shmem_barrier_all();
}

int main(int argc, char **argv)
{
    (void)argc;
    for (int i = 0; i < SHMEM_SYNC_SIZE; i++)
        syncs[0][i] = syncs[1][i] = SHMEM_SYNC_VALUE;
    shmem_init();
    rank = shmem_my_pe();
    in_heap = shmem_calloc(1, sizeof *in_heap);
    stage_play(argv, line_up);
    shmem_finalize();
    return stage_write();
}
