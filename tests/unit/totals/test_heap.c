#include "stream.h"
#include "totals/heap.h"

#include <math.h>

#define TRIALS 200
#define BLOCKS 4000
#define SHIFT 15

static void define_path(struct defs *defs)
{
    defs_init(defs);
    defs_add(defs, DEFS_FRAME, &(struct def_frame){0, 1, "malloc"});
}

static struct total_heap_paths close_books(struct heap_books *books)
{
    WEFT_SCOPED(tables_fini) struct tables tables = {0};
    heap_books_store(books, &tables);
    heap_books_free(books);
    return *TABLE_ROW(&tables, heap_paths, 1, 0);
}

static bool holds(double estimate, double variance, double truth)
{
    return fabs(estimate - truth) <= 1.96 * sqrt(variance);
}

// Every other block is freed at once, and the rest never.
static void drawn_blocks_give_unbiased_estimates_within_their_errors(void **state)
{
    (void)state;
    WEFT_SCOPED(defs_fini) struct defs defs;
    define_path(&defs);
    unsigned short seed[3] = {1, 2, 3};
    double left_ratios = 0;
    int held[3] = {0};
    for (int trial = 0; trial < TRIALS; trial++) {
        struct heap_books *books = heap_books_new(&defs);
        heap_books_add_state(books, 1, &(struct record_HEAP_STATE){SHIFT, 0});
        double left = 0, peak = 0;
        for (int i = 0; i < BLOCKS; i++) {
            struct heap_block block = {(uint64_t)exp2(13 * erand48(seed)), SHIFT, 1, 1, 0};
            peak = fmax(peak, left + (double)block.bytes);
            left += i % 2 ? (double)block.bytes : 0;
            if (erand48(seed) * (1 << SHIFT) >= (double)block.bytes + HEAP_DRAW_BYTES)
                continue;
            heap_books_allocate(books, 1, block, true);
            if (i % 2 == 0)
                heap_books_release(books, 1, block);
        }
        struct total_heap_paths row = close_books(books);
        left_ratios += row.left_bytes / left;
        held[0] += holds(row.allocations, row.allocations_variance, BLOCKS);
        held[1] += holds(row.left_bytes, row.left_bytes_variance, left);
        held[2] += fabs((double)row.peak - peak) <= (double)row.peak_error;
        assert_true(row.left_bytes_variance < pow(0.2 * left, 2));
    }
    assert_true(fabs(left_ratios / TRIALS - 1) < 0.03);
    for (size_t i = 0; i < COUNT_OF(held); i++)
        assert_in_range(held[i], TRIALS * 90 / 100, TRIALS);
}

static void a_window_stands_for_its_gap_and_the_last_for_the_rest(void **state)
{
    (void)state;
    WEFT_SCOPED(defs_fini) struct defs defs;
    define_path(&defs);
    struct heap_books *books = heap_books_new(&defs);
    const struct heap_block block = {100, 0, 1, 1, 0};
    heap_books_allocate(books, 1, block, true);
    heap_books_add_state(books, 1, &(struct record_HEAP_STATE){0, HEAP_STOPPED});
    static const int counts[] = {4, 0, 0, 0, 2};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        heap_books_add_turn(books, 1, &(struct record_HEAP_TURN){0});
        for (int n = 0; n < counts[i]; n++)
            heap_books_allocate(books, 1, block, false);
        heap_books_add_turn(books, 1, &(struct record_HEAP_TURN){10, 90, 0});
    }
    heap_books_add_turn(books, 1, &(struct record_HEAP_TURN){0, 50, 0});
    struct total_heap_paths row = close_books(books);
    assert_int_equal(lround(row.allocations), 1 + 40 + 0 + 20 + 10);
    assert_int_equal(lround(row.bytes), 7100);
    assert_true(row.allocations_variance > 0 && row.left_bytes == 0);
    assert_int_equal(row.peak, 100);
    assert_true(row.stopped && !row.blind);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(drawn_blocks_give_unbiased_estimates_within_their_errors),
        cmocka_unit_test(a_window_stands_for_its_gap_and_the_last_for_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
