// The Paraver exporter on made-up recordings, and the parts that it is built of.
#include "bed.h"

#include "base/braid.h"
#include "import/import.h"
#include "output/export.h"
#include "output/paraver/digits.h"

#include <inttypes.h>
#include <stdio.h>

static void export_and_import(struct bed *bed)
{
    struct weft_error err;
    WEFT_SCOPED(memory_drop) char *path = bed_path(bed, "out.prv");
    WEFT_SCOPED(export_job_fini)
    struct export_job job = {bed->trace, .path = path, .overwrite = true};
    if (!export_paraver(&job, &err))
        fail_msg("%s", err.text);
    trace_free(bed->trace);
    bed->trace = NULL;
    if (!import_open(path, &bed->trace, &err))
        fail_msg("%s", err.text);
}

static void any_stream_reads_back_event_for_event(void **state)
{
    static const char name[] = "</script> \"a\":1\r\nEVENT_TYPE\n#weft row 9 %41 \xff";
    struct bed *bed = *state;
    for (uint64_t seed = 1; seed <= 12; seed++) {
        bed_begin(bed, seed, NO_CAP);
        uint32_t odd = defs_add(&bed->defs, DEFS_REGION, &(struct def_region){.name = name});
        bed_play(bed, 60, 100);
        bed_close(bed);
        bed_read(bed, NULL);
        export_and_import(bed);
        bed_replay(bed, WHOLE_RUN);
        bed_expect_all_heard(bed);
        assert_string_equal(trace_defs(bed->trace)->regions.items[odd].name, name);
    }
}

static void numbers_are_written_as_printf_does(void **state)
{
    struct bed *bed = *state;
    struct digits_head head = {0};
    bed->random = 1;
    for (uint64_t round = 0, power = 1; round < 20000; round++) {
        power = power > UINT64_MAX / 10 ? 1 : 10 * power;
        uint64_t number = round < 60 ? power + round / 20 - 1
                                     : bed_random(bed, UINT64_MAX) >> bed_random(bed, 64);
        char got[2 * PAIR_MAX_BYTES], wanted[2 * PAIR_MAX_BYTES];
        *pair_put(digits_put(got, number), 60000019, number) = 0;
        snprintf(wanted, sizeof wanted, "%" PRIu64 ":60000019:%" PRId64, number, (int64_t)number);
        assert_string_equal(got, wanted);
        for (uint64_t near = number - 1; near != number + 2; near++) {
            *digits_put_near(got, near, &head) = 0;
            snprintf(wanted, sizeof wanted, "%" PRIu64, near);
            assert_string_equal(got, wanted);
        }
    }
}

#define LANES 5

struct token {
    uint64_t time, lane, number;
};

// A tenth of the items come late, and there is so little memory that all kinds of them are spilled.
static void a_braid_orders_by_time_lane_and_arrival(void **state)
{
    struct bed *bed = *state;
    static const uint64_t totals[] = {0, 1, 50, 20000};
    bed->random = 1;
    for (size_t i = 0; i < COUNT_OF(totals); i++) {
        struct weft_error err = {0};
        WEFT_SCOPED(braid_fini) struct braid braid;
        braid_init(&braid, LANES, 8192, bed->folder, &err);
        uint64_t times[LANES] = {0}, taken = 0, sum = 0;
        for (uint64_t number = 1; number <= totals[i]; number++) {
            uint32_t lane = (uint32_t)bed_random(bed, LANES);
            times[lane] += bed_random(bed, 3);
            struct token token = {
                bed_random(bed, 10) ? times[lane] : bed_random(bed, times[lane] + 1), lane, number};
            memcpy(braid_add(&braid, lane, token.time, sizeof token + number % 50), &token,
                   sizeof token);
        }
        assert_int_equal(braid.has_file, totals[i] > 50);
        struct token last = {0}, next;
        for (const struct braid_item *item; (item = braid_next(&braid)); last = next, taken++) {
            memcpy(&next, item->bytes, sizeof next);
            assert_true(item->time == next.time && item->lane == next.lane);
            assert_int_equal(item->size, sizeof next + next.number % 50);
            assert_true(next.time != last.time   ? next.time > last.time
                        : next.lane != last.lane ? next.lane > last.lane
                                                 : next.number > last.number);
            sum += next.number;
        }
        assert_true(taken == totals[i] && sum == taken * (taken + 1) / 2 && !err.code);
    }
}

static void a_braid_reports_a_failed_spill(void **state)
{
    (void)state;
    struct weft_error err = {0};
    WEFT_SCOPED(braid_fini) struct braid braid;
    braid_init(&braid, 1, 512, "/no/such/folder", &err);
    for (uint64_t time = 0; time < 1000; time++)
        braid_add(&braid, 0, time, 0);
    assert_null(braid_next(&braid));
    assert_int_equal(err.code, WEFT_ERR_SYSTEM);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BED_TEST(any_stream_reads_back_event_for_event),
        BED_TEST(numbers_are_written_as_printf_does),
        BED_TEST(a_braid_orders_by_time_lane_and_arrival),
        cmocka_unit_test(a_braid_reports_a_failed_spill),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
