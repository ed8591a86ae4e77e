// PEs race for OpenSHMEM's atomics and locks on PE 0, in the heap and in static variables.
#include "chance.h"

#include <shmem.h>

#define ROUNDS 12

static uint64_t seen;
static long counter;
static double real;
static int flag;
static int pe, pes;

static void see(long outcome)
{
    digest_add(&seen, outcome);
}

static void show(const char *name)
{
    shmem_barrier_all();
    if (!pe) {
        for (int other = 1; other < pes; other++)
            see((long)shmem_uint64_g(&seen, other));
        printf("%s %016llx\n", name, (unsigned long long)seen);
    }
    shmem_barrier_all();
    seen = 0;
}

// Open MPI 4.1 clears the memory after its barrier.
static void *allocate(size_t count, size_t size)
{
    void *block = shmem_calloc(count, size);
    shmem_barrier_all();
    return block;
}

int main(void)
{
    shmem_init();
    pe = shmem_my_pe();
    pes = shmem_n_pes();
    long *cell = allocate(1, sizeof *cell);
    for (int i = 0; i < ROUNDS; i++) {
        dawdle();
        see(shmem_long_atomic_fetch_add(cell, 1, 0));
        see(shmem_ctx_long_atomic_fetch_inc(SHMEM_CTX_DEFAULT, &counter, 0));
    }
    show("tickets");
    REQUIRE(pe || (*cell == ROUNDS * pes && counter == *cell));
    shmem_barrier_all();

    for (int i = 0; i < ROUNDS; i++) {
        dawdle();
        shmem_long_atomic_set(cell, pe, 0);
        dawdle();
        shmem_long_atomic_add(cell, 10, 0);
        see(shmem_long_atomic_compare_swap(cell, 10 + pe, 0, 0));
    }
    show("updates");

    for (int i = 0; i < ROUNDS; i++) {
        dawdle();
        double old = shmem_double_atomic_swap(&real, pe + 1.5, 0);
        REQUIRE(old == 0 || (old >= 1.5 && old <= pes + 0.5 && old - (int)old == 0.5));
        see((long)old);
    }
    show("reals");

    // Open MPI 4.1 hangs if the two calls share one static lock.
    long *locks = allocate(2, sizeof *locks);
    for (int tries = 0; tries < 2; tries++) {
        for (int i = 0; i < ROUNDS / 2; i++) {
            dawdle();
            if (!tries)
                shmem_set_lock(&locks[0]);
            while (tries && shmem_test_lock(&locks[1])) {
                see(-1);
                dawdle();
            }
            long value = shmem_long_g(cell, 0);
            see(value);
            dawdle();
            shmem_long_p(cell, value % 1000003 * 7 + pe + 1, 0);
            shmem_clear_lock(&locks[tries]);
        }
        show(tries ? "tried_locks" : "locks");
    }

    int *signal = allocate(1, sizeof *signal);
    dawdle();
    shmem_int_p(signal, 1, (pe + 1) % pes);
    shmem_quiet();
    while (!shmem_int_test(signal, SHMEM_CMP_EQ, 1))
        see(0);
    shmem_int_atomic_inc(&flag, 0);
    if (!pe)
        shmem_int_wait_until(&flag, SHMEM_CMP_EQ, pes);
    show("tests");
    shmem_finalize();
    return 0;
}
