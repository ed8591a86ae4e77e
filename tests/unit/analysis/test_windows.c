// One-sided accesses in the reports of made-up jobs.
#include "analysis/ranks.h"

static void only_the_outermost_layer_is_in_the_matrix(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t outer = define_call(s, "ARMCI_Put", MODEL_ARMCI, GROUP_RMA, "main", 1);
    uint32_t inner = define_call(s, "MPI_Accumulate", MODEL_MPI, GROUP_RMA, "ARMCI_Put", 2);
    uint32_t world = define_communicator(s, "world", 2);
    uint32_t heap = define_window(s, "heap", world), below = define_window(s, "", world);
    begin_rank(s, 1, 0, 2);
    begin_rank(s, 1, 1, 2);
    enter(s, 0, outer);
    TRACED(s, inner, RMA_ACCESS, below, RMA_ACCUMULATE, 0, 64, 8, 8, 0, 0, 0, true);
    PUT(s, 10, RMA_ACCESS, heap, RMA_PUT, 0, 64, 8, 8);
    leave(s, 10);
    put_sum(s,
            (struct record_TRAFFIC){outer, TRAFFIC_ACCESS, world, heap, RMA_PUT, 0, .count = 3,
                                    .low = 16, .high = 40},
            8);
    put_sum(s,
            (struct record_TRAFFIC){outer, TRAFFIC_ACCESS, world, heap, RMA_SWAP, 1, .count = 2,
                                    .high = 4},
            4);
    REPORT(report, s);
    const struct communication *c = &report.communication;
    assert_int_equal(c->rma.count, 2);
    assert_string_equal(c->rma.items[0].op, "atomic");
    const struct pair_row *put = &c->rma.items[1];
    assert_string_equal(put->model, "armci");
    assert_true(put->from == 1 && put->to == 0 && put->volume.count == 4 &&
                put->volume.bytes == 32);
    assert_int_equal(c->inner_rma.count, 1);
    assert_int_equal(c->ranks.items[0].targeted.bytes, 32);

    const struct access_row *access = c->windows.items[0].accesses.items;
    assert_string_equal(c->windows.items[0].label, "heap");
    assert_true(access->low == 16 && access->high == 72 && access->range_exact);
    assert_near(access->coverage, 0.25);
    assert_string_equal(c->windows.items[1].label, "#2 from set_up (app.c:7)");
    assert_true(c->windows.items[1].inner);
}

static void bins_hold_exactly_the_bytes_that_lay_in_them(void **state)
{
    (void)state;
    enum {
        ACCESSES = 100
    };
    for (uint64_t seed = 1; seed <= 60; seed++) {
        STREAM(s);
        s->random = seed;
        uint32_t get = define_call(s, "MPI_Get", MODEL_MPI, GROUP_RMA, "main", 1);
        uint32_t window = define_window(s, "", define_communicator(s, "world", 1));
        begin_rank(s, 1, 0, 1);
        uint64_t base = seed % 2 ? UINT64_C(0x7ffc12345678) : 0, span = UINT64_C(2) << seed / 2;
        uint64_t offsets[ACCESSES], sizes[ACCESSES], all = 0, binned = 0;
        for (size_t i = 0; i < ACCESSES; i++) {
            offsets[i] = base + stream_random(s, span);
            all += sizes[i] = 1 + stream_random(s, span / 2);
            TRACED(s, get, RMA_ACCESS, window, RMA_GET, 0, offsets[i], sizes[i], sizes[i]);
        }
        REPORT(report, s);
        const struct window_row *row = report.communication.windows.items;
        assert_in_range(row->bins.count, span < 32 ? 1 : 14, 32);
        VECTOR_EACH (bin, &row->bins) {
            struct volume truth = {0};
            for (size_t i = 0; i < ACCESSES; i++) {
                uint64_t from = offsets[i] > bin->low ? offsets[i] : bin->low;
                uint64_t to = offsets[i] + sizes[i] < bin->high ? offsets[i] + sizes[i] : bin->high;
                if (to > from)
                    volume_add(&truth, from == offsets[i], to - from);
            }
            assert_memory_equal(&bin->volume, &truth, sizeof truth);
            binned += truth.bytes;
        }
        assert_int_equal(binned, all);
    }
}

static void offsets_in_another_unit_are_estimates(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t put = define_call(s, "MPI_Put", MODEL_MPI, GROUP_RMA, "main", 1);
    uint32_t window = define_window(s, "", define_communicator(s, "world", 2));
    for (uint64_t rank = 0; rank < 2; rank++) {
        begin_rank(s, 1, rank, 2);
        TRACED(s, put, WINDOW_CREATE, window, rank ? 0 : 800, rank ? 1 : 8);
        TRACED(s, put, RMA_ACCESS, window, RMA_PUT, 0, rank ? 5 : 40, 8, 8);
    }
    REPORT(report, s);
    const struct window_row *row = report.communication.windows.items;
    assert_int_equal(row->size_bytes, 800);
    assert_true(row->size_exact);
    assert_int_equal(row->accesses.count, 2);
    VECTOR_EACH (access, &row->accesses) {
        assert_true(access->low == 40 && access->high == 48);
        assert_int_equal(access->range_exact, access->origin == 0);
        assert_near(access->coverage, access->origin == 0);
    }
}

static void a_missing_rank_makes_the_size_a_lower_bound(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t create = define_call(s, "MPI_Win_create", MODEL_MPI, GROUP_NONE, "main", 1);
    uint32_t window = define_window(s, "", define_communicator(s, "world", 2));
    begin_rank(s, 1, 0, 2);
    TRACED(s, create, WINDOW_CREATE, window, 800, 8);
    REPORT(report, s);
    assert_int_equal(report.communication.windows.items[0].size_bytes, 800);
    assert_false(report.communication.windows.items[0].size_exact);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_outermost_layer_is_in_the_matrix),
        cmocka_unit_test(bins_hold_exactly_the_bytes_that_lay_in_them),
        cmocka_unit_test(offsets_in_another_unit_are_estimates),
        cmocka_unit_test(a_missing_rank_makes_the_size_a_lower_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
