// OpenSHMEM calls with known counts, bytes, targets and offsets, on three PEs. Each PE works on the
// next one's memory, and checks what arrives in its own.
//     shmem all        each kind of call
//     shmem hot N      N puts, gets and atomics
//     shmem exit       PE 1 ends the job
#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                 \
    if (!(condition)) {                                                  \
        fprintf(stderr, "line %d: %s is false\n", __LINE__, #condition); \
        shmem_global_exit(9);                                            \
    }

static int me, next, previous;
static long counter, flag, lock, table[64];
static int old_counter;
static unsigned bits;
static double real;
static long double wide;
static long work_sync[SHMEM_SYNC_SIZE + SHMEM_REDUCE_SYNC_SIZE + SHMEM_ALLTOALL_SYNC_SIZE];

static void transfer(void)
{
    int *ints = shmem_calloc(100, sizeof *ints); // ints
    char *text = shmem_align(64, 256);           // text
    int given[10] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, taken[10] = {0};
    shmem_int_put(ints + 10, given, 10, next);
    shmem_int_iput(ints + 50, given, 3, 2, 5, next);
    shmem_putmem_nbi(text + 7, "hello", 6, next);
    shmem_put128(text + 32, given, 2, previous);
    shmem_fence();
    shmem_long_p(&table[5], 55, next);
    shmem_double_p(&real, 2.5, next);
    shmem_longdouble_p(&wide, 1.0L / 3, next);
    shmem_quiet();
    shmem_barrier_all();
    CHECK(ints[19] == 9 && ints[62] == 8 && !strcmp(text + 7, "hello") && table[5] == 55);
    CHECK(shmem_double_g(&real, next) == 2.5 && shmem_longdouble_g(&wide, next) == 1.0L / 3);
    shmem_int_iget(taken, ints + 10, 1, 4, 3, next);
    CHECK(taken[2] == 8);

    shmem_ctx_t context;
    CHECK(shmem_ctx_create(0, &context) == 0);
    shmem_ctx_int_iput(context, ints + 70, given, 2, 1, 4, previous);
    shmem_ctx_get32_nbi(context, taken, ints + 12, 2, previous);
    shmem_ctx_quiet(context);
    CHECK(taken[1] == 3);
    shmem_ctx_longdouble_p(context, &wide, 1.0L / 3, previous);
    shmem_ctx_destroy(context);
    shmem_ctx_char_p(SHMEM_CTX_DEFAULT, text + 200, 'x', next);

    text = shmem_realloc(text, 4096); // longer
    shmem_char_p(text + 4000, 'y', next);
    shmem_free(text);
    shmem_free(ints);
}

static void change_atomically(void)
{
    CHECK(shmem_long_atomic_fetch_add(&counter, 5, next) == 0);
    CHECK(shmem_long_atomic_compare_swap(&counter, 5, 7, next) == 5);
    CHECK(shmem_long_atomic_fetch_inc(&counter, next) == 7);
    CHECK(shmem_long_atomic_swap(&counter, 20, next) == 8);
    CHECK(shmem_long_atomic_fetch(&counter, next) == 20);
    shmem_long_atomic_inc(&counter, next);
    CHECK(shmem_int_fadd(&old_counter, 3, previous) == 0);
    shmem_int_add(&old_counter, 4, previous);
    shmem_uint_atomic_or(&bits, 6, next);
    CHECK(shmem_double_atomic_swap(&real, 4.5, next) == 2.5);
    shmem_barrier_all();
    CHECK(counter == 21 && old_counter == 7 && bits == 6 && real == 4.5);
}

static void wait_and_lock(void)
{
    long polls = 1;
    if (me == 0) {
        shmem_set_lock(&lock);
        shmem_long_p(&flag, 1, 1);
        shmem_long_wait_until(&flag, SHMEM_CMP_EQ, 1);
        shmem_clear_lock(&lock);
    } else if (me == 1) {
        shmem_long_wait(&flag, 0);
        for (int i = 0; i < 100; i++, polls++)
            CHECK(!shmem_long_test(&flag, SHMEM_CMP_EQ, 2));
        CHECK(shmem_long_test(&flag, SHMEM_CMP_EQ, 1) && polls == 101);
        for (int i = 0; i < 5; i++)
            CHECK(shmem_test_lock(&lock));
        shmem_long_p(&flag, 1, 0);
    }
    shmem_barrier_all();
}

static void meet(void)
{
    static long given[12], taken[12], work[SHMEM_REDUCE_MIN_WRKDATA_SIZE + 4];
    for (int i = 0; i < 12; i++)
        given[i] = 10 * me + i;
    shmem_barrier_all();
    if (me != 1) {
        shmem_broadcast64(taken, given, 3, 1, 0, 1, 2, work_sync);
        CHECK(me == 2 || taken[2] == 22);
    }
    shmem_barrier_all();
    if (me != 0)
        shmem_barrier(1, 0, 2, work_sync);
    shmem_barrier_all();
    shmem_long_sum_to_all(taken, given, 4, 0, 0, 3, work, work_sync);
    CHECK(taken[1] == 33);
    shmem_barrier_all();
    shmem_fcollect64(taken, given, 2, 0, 0, 3, work_sync);
    CHECK(taken[5] == 21);
    shmem_barrier_all();
    shmem_alltoalls64(taken, given, 2, 1, 1, 0, 0, 3, work_sync);
    CHECK(taken[4] == 20 + me);
    shmem_sync_all();
}

static void run_hot(long rounds)
{
    long pair[2] = {0}, *cells = shmem_malloc(1000 * sizeof *cells); // cells
    for (long i = 0; i < rounds; i++) {
        shmem_long_put(cells + 100 + i % 100, pair, 2, next);
        shmem_long_get(pair, cells + 500, 1, previous);
        shmem_long_p(&table[i % 8], i, next);
    }
    shmem_long_atomic_add(&counter, rounds, next);
    shmem_barrier_all();
    CHECK(counter == rounds);
}

int main(int argc, char **argv)
{
    shmem_init();
    me = shmem_my_pe();
    next = (me + 1) % shmem_n_pes();
    previous = (me + shmem_n_pes() - 1) % shmem_n_pes();
    for (size_t i = 0; i < sizeof work_sync / sizeof *work_sync; i++)
        work_sync[i] = SHMEM_SYNC_VALUE;
    if (argc == 3) {
        run_hot(atol(argv[2]));
        return 0; // the runtime finalizes itself
    }
    if (argc == 2 && !strcmp(argv[1], "exit")) {
        if (me == 1)
            shmem_global_exit(7);
        sleep(30);
    }
    transfer();
    change_atomically();
    wait_and_lock();
    meet();
    if (me == 0)
        puts("all arrived");
    shmem_finalize();
    return 0;
}
