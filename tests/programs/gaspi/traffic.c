// Usage: traffic ROUNDS, on three ranks. Each rank makes every kind of GASPI transfer to the next
// one, and checks the data. tests/e2e/test_gaspi.py has the sums.
#include <GASPI.h>

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                            \
    do {                                                            \
        if (!(condition)) {                                         \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
            exit(1);                                                \
        }                                                           \
    } while (0)
#define MUST(call) CHECK((call) == GASPI_SUCCESS)

enum {
    RANKS = 3,
    LOCAL = 0, // the segments
    SHARED = 7,
    PAIRED = 12,
    LONE = 20,
    BYTES = 4096,
    FRUITLESS_POLLS = 1000,
};

static gaspi_rank_t rank, next, previous;

static long *words_of(gaspi_segment_id_t segment)
{
    gaspi_pointer_t start;
    MUST(gaspi_segment_ptr(segment, &start));
    return start;
}

static void meet(void)
{
    MUST(gaspi_barrier(GASPI_GROUP_ALL, GASPI_BLOCK));
}

static void take_notification(gaspi_segment_id_t segment, gaspi_notification_id_t id)
{
    gaspi_notification_id_t found;
    gaspi_notification_t value;
    MUST(gaspi_notify_waitsome(segment, id, 1, &found, GASPI_BLOCK));
    MUST(gaspi_notify_reset(segment, found, &value));
    CHECK(found == id && value == 1);
}

static void transfer(int rounds)
{
    gaspi_segment_id_t own[] = {LOCAL, LOCAL}, theirs[] = {SHARED, SHARED};
    gaspi_offset_t from[] = {0, 0}, back[] = {1024, 1088}, at[] = {256, 512};
    gaspi_size_t sizes[] = {16, 48};
    for (int i = 1; i <= rounds; i++) {
        MUST(gaspi_write(LOCAL, 0, next, SHARED, 64, 8, 1, i % 2 ? GASPI_BLOCK : GASPI_TEST));
        if (i % 100 == 0)
            MUST(gaspi_wait(1, GASPI_BLOCK));
    }
    MUST(gaspi_write_list(2, own, from, next, theirs, at, sizes, 1, GASPI_BLOCK));
    MUST(gaspi_write_notify(LOCAL, 0, next, SHARED, 128, 32, 3, 1, 1, GASPI_BLOCK));
    MUST(gaspi_write_list_notify(2, own, from, next, theirs, at, sizes, SHARED, 4, 1, 1,
                                 GASPI_BLOCK));
    MUST(gaspi_notify(SHARED, next, 5, 1, 1, GASPI_BLOCK));
    MUST(gaspi_wait(1, GASPI_BLOCK));
    for (int id = 3; id <= 5; id++)
        take_notification(SHARED, id);
    CHECK(words_of(SHARED)[8] == 100 + previous && words_of(SHARED)[64] == 100 + previous);
    meet();

    MUST(gaspi_read(LOCAL, 2048, next, SHARED, 128, 24, 0, GASPI_BLOCK));
    MUST(gaspi_read_list(2, own, back, next, theirs, at, sizes, 0, GASPI_BLOCK));
    MUST(gaspi_read_notify(LOCAL, 3072, next, SHARED, 128, 8, 6, 0, GASPI_BLOCK));
    MUST(gaspi_read_list_notify(2, own, back, next, theirs, at, sizes, SHARED, 7, 0, GASPI_BLOCK));
    take_notification(LOCAL, 6);
    take_notification(SHARED, 7);
    MUST(gaspi_wait(0, GASPI_BLOCK));
    CHECK(words_of(LOCAL)[256] == 100 + rank && words_of(LOCAL)[136] == 100 + rank);

    gaspi_atomic_value_t old;
    MUST(gaspi_atomic_fetch_add(SHARED, 1024, next, 5, &old, GASPI_BLOCK));
    MUST(gaspi_atomic_compare_swap(SHARED, 1024, next, 5, 9, &old, GASPI_BLOCK));
    CHECK(old == 5);
}

// None of these moves anything.
static void fail(void)
{
    gaspi_notification_id_t found;
    for (int i = 0; i < FRUITLESS_POLLS; i++)
        CHECK(gaspi_notify_waitsome(SHARED, 100, 4, &found, GASPI_TEST) == GASPI_TIMEOUT);
    CHECK(gaspi_notify_waitsome(SHARED, 100, 4, &found, 2) == GASPI_TIMEOUT);
    CHECK(gaspi_write_notify(LOCAL, 0, next, SHARED, 0, 8, 3, 0, 1, GASPI_BLOCK) ==
          GASPI_ERR_INV_NOTIF_VAL);
}

// Rank 2 joins only once rank 0 has timed out in the barrier.
static void meet_late(void)
{
    if (rank == 0) {
        CHECK(gaspi_barrier(GASPI_GROUP_ALL, GASPI_TEST) == GASPI_TIMEOUT);
        CHECK(gaspi_barrier(GASPI_GROUP_ALL, 1) == GASPI_TIMEOUT);
        MUST(gaspi_notify(SHARED, 2, 9, 1, 0, GASPI_BLOCK));
        MUST(gaspi_wait(0, GASPI_BLOCK));
    } else if (rank == 2) {
        take_notification(SHARED, 9);
    }
    meet();
}

static void pair_up(void)
{
    static long memory[BYTES / sizeof(long)];
    gaspi_group_t pair;
    MUST(gaspi_group_create(&pair));
    MUST(gaspi_group_add(pair, rank));
    MUST(gaspi_group_add(pair, 2 - rank));
    MUST(gaspi_group_commit(pair, GASPI_BLOCK));
    MUST(gaspi_segment_use(PAIRED, memory, sizeof memory, pair, GASPI_BLOCK, 0));
    MUST(gaspi_write_notify(LOCAL, 0, 2 - rank, PAIRED, 800, 200, 0, 1, 0, GASPI_BLOCK));
    take_notification(PAIRED, 0);
    MUST(gaspi_wait(0, GASPI_BLOCK));
    double mine[3] = {(double)memory[100], 0, 0}, sums[3];
    MUST(gaspi_allreduce(mine, sums, 3, GASPI_OP_SUM, GASPI_TYPE_DOUBLE, pair, GASPI_BLOCK));
    CHECK(sums[0] == 202);
    MUST(gaspi_segment_delete(PAIRED));
    MUST(gaspi_group_delete(pair));
}

// Only rank 1 has this segment, and only rank 0 knows of it.
static void visit(void)
{
    if (rank == 1) {
        MUST(gaspi_segment_alloc(LONE, BYTES, GASPI_MEM_INITIALIZED));
        MUST(gaspi_segment_register(LONE, 0, GASPI_BLOCK));
    }
    meet();
    if (rank == 0) {
        MUST(gaspi_read(LOCAL, 2048, 1, LONE, 3000, 1000, 0, GASPI_BLOCK));
        MUST(gaspi_wait(0, GASPI_BLOCK));
    }
}

static void report_to_first(void)
{
    gaspi_rank_t sender;
    for (int i = 0; i < (rank ? 2 : 4); i++) {
        if (rank)
            MUST(gaspi_passive_send(LOCAL, 0, 0, 40, GASPI_BLOCK));
        else
            MUST(gaspi_passive_receive(LOCAL, 2048, &sender, 40, GASPI_BLOCK));
    }
}

int main(int argc, char **argv)
{
    gaspi_rank_t ranks;
    CHECK(argc == 2);
    MUST(gaspi_proc_init(GASPI_BLOCK));
    MUST(gaspi_proc_rank(&rank));
    MUST(gaspi_proc_num(&ranks));
    CHECK(ranks == RANKS);
    next = (rank + 1) % RANKS;
    previous = (rank + RANKS - 1) % RANKS;
    MUST(gaspi_segment_alloc(LOCAL, BYTES, GASPI_MEM_INITIALIZED));
    MUST(gaspi_segment_create(SHARED, BYTES, GASPI_GROUP_ALL, GASPI_BLOCK, GASPI_MEM_INITIALIZED));
    words_of(LOCAL)[0] = 100 + rank;

    transfer((int)strtol(argv[1], NULL, 10));
    fail();
    meet_late();
    if (rank != 1)
        pair_up();
    visit();
    meet(); // over TCP, a message that is not yet wanted would hold up the read
    report_to_first();
    meet();
    MUST(gaspi_proc_term(GASPI_BLOCK));
    puts("done");
    return 0;
}
