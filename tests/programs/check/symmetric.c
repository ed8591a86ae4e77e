// On three PEs: OpenSHMEM's accesses, with and without what orders them. A remark that begins
// "planted" names the fault that its line is in.
//   symmetric faulty|sound
#include <shmem.h>
#include <string.h>

#define ROUNDS 3

static long cell, data, flag, answer, relayed, counter, guarded, lock, table[32], row[8];
static int me, faulty;

static void pass_with_flags(void)
{
    for (long round = 1; round <= ROUNDS; round++) {
        if (me == 1) {
            shmem_long_p(&data, round, 0); // planted: unfenced
            if (!faulty)
                shmem_fence();
            shmem_long_p(&flag, round, 0);
            shmem_long_wait_until(&answer, SHMEM_CMP_EQ, round);
            if (faulty)
                shmem_quiet();
        } else if (me == 0) {
            shmem_long_wait_until(&flag, SHMEM_CMP_EQ, round);
            row[0] = shmem_long_g(&data, 0); // planted: unfenced
            shmem_long_p(&answer, round, 1);
        }
    }
    shmem_barrier_all();
    // A fence orders what goes to one PE, and this flag goes to another.
    if (me == 1) {
        shmem_long_p(&relayed, 1, 0); // planted: third
        (faulty ? shmem_fence : shmem_quiet)();
        shmem_long_p(&flag, 1, 2);
    } else if (me == 2) {
        shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
        row[0] = shmem_long_g(&relayed, 0); // planted: third
    }
}

int main(int argc, char **argv)
{
    faulty = argc > 1 && !strcmp(argv[1], "faulty");
    shmem_init();
    me = shmem_my_pe();
    shmem_barrier_all();
    if (me == 1)
        shmem_long_p(&cell, 1, 0); // planted: sync
    (faulty ? shmem_sync_all : shmem_barrier_all)();
    if (me == 2)
        row[0] = shmem_long_g(&cell, 0);                                    // planted: sync
    shmem_long_iput(table + (faulty && me == 2 ? 4 : me), row, 4, 1, 4, 0); // planted: strided
    shmem_barrier_all();
    pass_with_flags();
    shmem_barrier_all();
    shmem_long_atomic_add(&counter, 1, 0);
    if (!faulty)
        shmem_set_lock(&lock);
    shmem_long_p(&guarded, me, 0); // planted: unlocked
    if (!faulty)
        shmem_clear_lock(&lock);
    shmem_barrier_all();
    shmem_finalize();
    return 0;
}
