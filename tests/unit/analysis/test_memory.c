// Histograms, hot ranges and placement, in made-up recordings. Their machine has two NUMA nodes.
#include "analysis/memory/results.h"
#include "analysis/memory/steps.h"
#include "analysis/ranks.h"
#include "analysis/recorded.h"
#include "output/sections.h"
#include "totals/data.h"

#define PAGES 256
#define LINES_A_PAGE 64
#define HALF_BYTES (PAGES / 2 * 4096)

static void wider_bins_hold_the_sums_of_their_granules(void **state)
{
    (void)state;
    enum {
        CURVES = 3,
        WORDS = 512
    };
    STREAM(s);
    struct step_list list = {0};
    for (int round = 0; round < 300; round++) {
        uint64_t truth[CURVES][WORDS] = {{0}}, sums[CURVES][WORDS] = {{0}},
                 found[CURVES][WORDS] = {{0}};
        struct steps steps = {0};
        for (int i = 0; i < 60; i++) {
            uint64_t first = stream_random(s, WORDS),
                     end = first + stream_random(s, WORDS - first + 1);
            uint64_t curve = stream_random(s, CURVES), each = 1 + stream_random(s, 3);
            for (uint64_t word = first; word < end; word++)
                truth[curve][word] += each;
            steps_add(&steps, (uint32_t)curve, WORD_SHIFT, first, end, each);
            if (!stream_random(s, 20))
                steps_coarsen(&steps);
        }
        for (size_t curve = 0; curve < CURVES; curve++)
            for (size_t word = 0; word < WORDS; word++)
                sums[curve][word >> (steps.shift - WORD_SHIFT)] += truth[curve][word];
        steps_list(&steps, &list);
        VECTOR_EACH (step, &list)
            for (uint64_t bin = step->first; bin < step->end; bin++)
                found[step->curve][bin] += step->count;
        assert_memory_equal(found, sums, sizeof sums);
        map_fini(&steps.changes);
    }
    vector_fini(&list);
}

static uint32_t define_array(struct stream *s, uint64_t address, uint64_t bytes)
{
    defs_add(&s->defs, DEFS_WATCH, &(struct def_watch){.shift = LINE_SHIFT, .counters = 256});
    return defs_add(&s->defs, DEFS_DATUM,
                    &(struct def_datum){DATUM_GLOBAL, 1, address, bytes, .name = "grid"});
}

static void put_sample(struct stream *s, uint32_t datum, uint64_t node, uint64_t line)
{
    PUT(s, thread_now(s) + 10, MEMORY_COUNT, datum, 0,
        (uint64_t)SOURCE_SAMPLE * TOUCH_OPERATION_LIMIT, node + 1, LINE_SHIFT, line, 1, 1, 1, 8,
        10);
}

enum use {
    USE_HALVES,
    USE_ALL,
};

// Thread N is on node N. The first half of the pages is on node 0, and the second on `far_node`.
static struct report sampled_run(struct stream *s, enum use use, uint64_t far_node, int samples)
{
    uint32_t datum = define_array(s, 0x10000, 2 * (uint64_t)HALF_BYTES);
    for (uint64_t node = 0; node < 2; node++) {
        uint32_t thread = begin_thread(s, 0, "worker");
        if (node == 0)
            PUT(s, 0, MEMORY_PAGE, datum, 0, far_node ? PAGES / 2 : PAGES, 1, thread);
        else if (far_node)
            PUT(s, 0, MEMORY_PAGE, datum, PAGES / 2, PAGES / 2, 2, thread);
        uint64_t lines = PAGES * LINES_A_PAGE / (use == USE_HALVES ? 2 : 1);
        for (int i = 0; i < samples; i++)
            put_sample(s, datum, node,
                       (use == USE_HALVES ? node * lines : 0) + stream_random(s, lines));
        end_thread(s, thread_now(s));
    }
    record(s, STORE_TOTALS);
    return open_report((struct selection){0});
}

#define SAMPLED(row, ...)                                                        \
    STREAM(s);                                                                   \
    WEFT_SCOPED(report_fini) struct report report = sampled_run(s, __VA_ARGS__); \
    const struct data_row *row = report.memory->objects.items

static void pages_that_one_thread_touched_first_go_to_their_user(void **state)
{
    (void)state;
    SAMPLED(row, USE_HALVES, 0, 2000);
    assert_true(row->figures.accesses == 4000 && !row->figures.exact && !row->histogram_exact);
    assert_near(row->figures.local_share, 0.5);
    assert_near(row->placed_local_share, 1);
    assert_int_equal(row->placement.count, 1);
    assert_string_equal(row->placement.items->text,
                        "thread 1 on node 1 uses bytes 524288-1048575, which are on node 0, first "
                        "touched by thread 0");
    assert_int_equal(row->hot.end, 0);
}

static void pages_that_are_with_their_users_stay(void **state)
{
    (void)state;
    SAMPLED(row, USE_HALVES, 1, 2000);
    assert_near(row->figures.local_share, 1);
    assert_null(row->advice);
}

static void pages_of_one_node_that_all_use_are_to_be_interleaved(void **state)
{
    (void)state;
    SAMPLED(row, USE_ALL, 0, 2000);
    assert_int_equal(row->placement.count, 0);
    assert_non_null(strstr(row->advice, "Interleave"));
}

static void chance_moves_nothing_and_makes_nothing_hot(void **state)
{
    (void)state;
    for (int samples = 1; samples < 400; samples += 7) {
        SAMPLED(row, USE_ALL, 1, samples);
        assert_null(row->advice);
        assert_int_equal(row->hot.end, 0);
    }
}

static void bins_follow_the_addresses_and_time_follows_the_touches(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t datum =
        define_array(s, 0x10000 + 100, 70); // from the midst of line 1 to that of line 2
    uint64_t kind = SOURCE_WATCHPOINT * TOUCH_OPERATION_LIMIT + TOUCH_WRITE;
    begin_thread(s, 0, "app");
    PUT(s, 6000, MEMORY_COUNT, datum, 0, kind, 0, LINE_SHIFT, 1, 1, 5, 5, 40, 0, 5000, 4800);
    PUT(s, 6000, MEMORY_COUNT, datum, 0, kind, 0, LINE_SHIFT, 2, 1, 3, 3, 24, 0, 50, 50);
    end_thread(s, 6400);
    defs_run(&s->defs)->end = 6400;
    record(s, STORE_TOTALS);
    OPEN(report, (struct selection){0});
    const struct data_row *row = report.memory->objects.items;
    const struct data_bin *bins = row->histogram.items;
    assert_true(row->figures.exact && row->histogram_exact && row->histogram.count == 2);
    assert_true(bins[0].begin == 0 && bins[0].end == 28 && bins[0].count == 5);
    assert_true(bins[1].begin == 28 && bins[1].end == 70 && bins[1].count == 3);
    double early = 0;
    VECTOR_EACH (interval, &row->over_time)
        early += interval->begin_s > 0.95e-6 && interval->end_s < 1.25e-6 ? interval->accesses : 0;
    assert_near(early, 5);
    assert_ns(vector_last(&row->over_time)->begin_s, 5900);
}

static void a_range_that_ranks_of_two_hosts_share_has_no_better_owner(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t window = define_window(s, "table", define_communicator(s, "world", 2));
    for (uint64_t rank = 0; rank < 2; rank++) {
        uint32_t datum = defs_add(&s->defs, DEFS_DATUM,
                                  &(struct def_datum){.kind = DATUM_WINDOW, .window = window});
        begin_rank(s, 1, rank, 2);
        PUT(s, 10, MEMORY_COUNT, datum, 1, TOUCH_READ, 0, LINE_SHIFT, 0, 10, 100, 1000, 8000);
        end_thread(s, 20);
    }
    record(s, STORE_TOTALS);
    OPEN(report, (struct selection){0});
    const struct data_row *row = report.memory->objects.items;
    assert_true(report.memory->objects.count == 1 && row->parts == 1 && row->histogram.count == 2);
    assert_near(row->figures.local_share, 0.5);
    assert_null(row->advice);
}

static void a_histogram_that_outgrows_its_room_gets_wider_bins(void **state)
{
    (void)state;
    enum {
        LINES = 140000
    };
    STREAM(s);
    uint32_t datum = define_array(s, 0x10000, 0);
    begin_thread(s, 0, "app");
    for (uint64_t i = 0; i < LINES; i++)
        put_sample(s, datum, 0, 2 * i);
    end_thread(s, thread_now(s));
    record(s, STORE_TOTALS);
    OPEN(report, (struct selection){0});
    const struct data_row *row = report.memory->objects.items;
    assert_true(row->bin_bytes == 128 && row->histogram.count == 1);
    assert_true(row->histogram.items->end == (uint64_t)128 * LINES &&
                row->histogram.items->count == 1);
}

static uint64_t any_number(struct stream *s)
{
    return stream_random(s, 4) ? stream_random(s, 70) : UINT64_MAX >> stream_random(s, 64);
}

static void any_counters_give_a_report_with_all_their_accesses(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t window = define_window(s, "", define_communicator(s, "world", 3));
    uint64_t told = 0, reported = 0;
    for (uint64_t kind = 0; kind < 30; kind++)
        defs_add(&s->defs, DEFS_DATUM,
                 &(struct def_datum){kind % DATUM_KIND_LIMIT, 1, any_number(s), any_number(s),
                                     kind % 2 ? "a" : "", .window = window});
    for (uint64_t rank = 0; rank < 3; rank++) {
        begin_rank(s, 1, rank, 3);
        for (uint64_t time = 0; time < 3000; time++) {
            struct record_MEMORY_COUNT count = {.kind = stream_random(s, 17),
                                                .shift = 2 + stream_random(s, 12),
                                                .first = any_number(s),
                                                .granules = any_number(s),
                                                .owner = any_number(s),
                                                .accesses = stream_random(s, 99)};
            PUT(s, time, MEMORY_COUNT, stream_random(s, 31), count.owner, count.kind,
                stream_random(s, 3), count.shift, count.first, count.granules, any_number(s),
                count.accesses, 8, 1, any_number(s), any_number(s));
            PUT(s, time, MEMORY_PAGE, stream_random(s, 31), any_number(s), stream_random(s, 9),
                any_number(s), s->thread);
            told += data_count_is_sound(&count) ? count.accesses : 0;
        }
        end_thread(s, 3000);
    }
    record(s, STORE_TOTALS);
    OPEN(report, (struct selection){0});
    VECTOR_EACH (row, &report.memory->objects) {
        reported += row->figures.rma + row->figures.samples + row->figures.watched;
        assert_near(row->histogram_coverage, 1);
    }
    assert_int_equal(reported, told);
    FILE *out = fopen("/dev/null", "w");
    text_print_report(&report, &(struct text_options){text_section_bit("memory"), SIZE_MAX}, out);
    fclose(out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wider_bins_hold_the_sums_of_their_granules),
        cmocka_unit_test(pages_that_one_thread_touched_first_go_to_their_user),
        cmocka_unit_test(pages_that_are_with_their_users_stay),
        cmocka_unit_test(pages_of_one_node_that_all_use_are_to_be_interleaved),
        cmocka_unit_test(chance_moves_nothing_and_makes_nothing_hot),
        cmocka_unit_test(bins_follow_the_addresses_and_time_follows_the_touches),
        cmocka_unit_test(a_range_that_ranks_of_two_hosts_share_has_no_better_owner),
        cmocka_unit_test(a_histogram_that_outgrows_its_room_gets_wider_bins),
        cmocka_unit_test(any_counters_give_a_report_with_all_their_accesses),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
