#include "bed.h"
#include "format/defs_codec.h"

#include <sys/stat.h>

static void finish_and_compare(struct bed *bed)
{
    bed_close(bed);
    bed_read(bed, WHOLE_RUN);
    bed_expect_all_heard(bed);
    bed_expect_totals(bed);
    expect_same_defs(trace_defs(bed->trace), &bed->defs);
    assert_null(bed_loss(bed, ""));
}

static void random_runs_read_back_exactly(void **state)
{
    struct bed *bed = *state;
    for (uint64_t seed = 1; seed <= 40; seed++) {
        bed_begin(bed, seed, NO_CAP);
        bed_play(bed, 2 * seed, seed % 2 ? 10 : 1000);
        bed_store_totals(bed);
        bed_play(bed, seed, 100);
        finish_and_compare(bed);
    }
}

static void a_thread_spans_full_chunks_and_large_region_ids(void **state)
{
    struct bed *bed = *state;
    bed_begin(bed, 1, NO_CAP);
    while (bed->defs.regions.count < 70000)
        defs_add(&bed->defs, DEFS_REGION, &(struct def_region){.name = "f"});
    uint32_t thread = bed_add_thread(bed);
    bed_tell_random(bed, thread, 200000);
    finish_and_compare(bed);
}

static void every_size_of_time_step_is_kept(void **state)
{
    struct bed *bed = *state;
    bed_begin(bed, 1, NO_CAP);
    uint32_t thread = bed_add_thread(bed);
    for (uint64_t step = 0; step < TIME_LIMIT / 8; step = step < 5000 ? step + 1 : 2 * step) {
        struct plain_event call[] = {{bed->now + step, EVENT_ENTER, 1, {0}},
                                     {bed->now + 2 * step, EVENT_LEAVE, 0, {0}}};
        bed_tell(bed, thread, call, COUNT_OF(call));
    }
    finish_and_compare(bed);
}

static void events_with_no_time_between_them_stay_inside_the_ratio_limit(void **state)
{
    struct bed *bed = *state;
    bed_begin(bed, 1, NO_CAP);
    uint32_t thread = bed_add_thread(bed);
    for (int i = 0; i < 100000; i++)
        bed_tell(bed, thread, &(struct plain_event){5, EVENT_CALL, 1, {0}}, 1);
    vector_extend(&bed->totals, 1000000);
    finish_and_compare(bed);
}

static void add_random_row(struct bed *bed, enum defs_table table)
{
    const struct schema *schema = schema_of(table);
    union def_row row;
    char text[64] = "";
    for (size_t i = 0, length = bed_random(bed, sizeof text); i < length; i++)
        text[i] = (char)(1 + bed_random(bed, 255));
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        if (column->type == COLUMN_STRING)
            *column_string(column, &row) = text + bed_random(bed, strlen(text) + 1);
        else
            *column_number(column, &row) =
                bed_random(bed, column->type == COLUMN_ID ? defs_count(&bed->defs, column->range)
                                : column->type == COLUMN_ENUM ? column->range
                                                              : UINT64_MAX);
    }
    defs_add(&bed->defs, table, &row);
}

static void each_file_alone_holds_the_last_copy_of_every_row(void **state)
{
    struct bed *bed = *state;
    bed_begin(bed, 7, NO_CAP);
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 500; i++)
            add_random_row(bed, DEFS_ANCHOR + bed_random(bed, DEFS_NOTE - DEFS_ANCHOR));
        uint32_t id = 1 + (uint32_t)bed_random(bed, bed->defs.sites.count - 1);
        bed->defs.sites.items[id].file = defs_string(&bed->defs, "found later.c");
        defs_touch(&bed->defs, DEFS_SITE, id);
        bed_store_totals(bed);
    }
    bed_read(bed, NULL); // while it is being written
    trace_defs(bed->trace)->notes.count = 1;
    expect_same_defs(trace_defs(bed->trace), &bed->defs);

    finish_and_compare(bed);
    bed_remove(bed, TOTALS_FILE);
    bed_read(bed, NULL);
    trace_defs(bed->trace)->notes.count = 1;
    expect_same_defs(trace_defs(bed->trace), &bed->defs);
}

static void an_overlong_string_is_cut(void **state)
{
    struct bed *bed = *state;
    WEFT_SCOPED(memory_drop) char *text = memory_zeroed(3, DEFS_MAX_STRING_BYTES);
    memset(text, 'x', 2 * (size_t)DEFS_MAX_STRING_BYTES);
    bed_begin(bed, 1, NO_CAP);
    uint32_t id = defs_add(&bed->defs, DEFS_TEXT, &(struct def_text){text});
    bed_close(bed);
    bed_read(bed, NULL);
    assert_int_equal(strlen(trace_defs(bed->trace)->texts.items[id].text), DEFS_MAX_STRING_BYTES);
}

static void deep_recursion_adds_little_to_each_chunk(void **state)
{
    struct bed *bed = *state;
    bed_begin(bed, 1, NO_CAP);
    uint32_t thread = bed_add_thread(bed);
    for (uint64_t depth = 0; depth < 50000; depth++)
        bed_tell(bed, thread, &(struct plain_event){depth * 20, EVENT_ENTER, 1 + depth % 2, {0}},
                 1);
    bed->threads.items[thread].depth = 50000;
    bed_flush(bed);
    uint64_t size = bed_file_size(bed, EVENTS_FILE);
    for (int flush = 0; flush < 20; flush++) {
        bed_tell(bed, thread, &(struct plain_event){bed->now + 10, EVENT_CALL, 1, {0}}, 1);
        bed_flush(bed);
    }
    assert_in_range(bed_file_size(bed, EVENTS_FILE) - size, 1, 20 * 150);
    uint64_t last = bed->now;
    finish_and_compare(bed);

    bed_replay(bed, &(struct trace_window){last - 5, last - 4, NULL});
    assert_int_equal(bed->threads.items[thread].heard.count, 2 + 2 * 50000);
    assert_int_equal(bed->threads.items[thread].heard.items[50000].region, 2);
}

static void many_threads_take_few_bytes_each(void **state)
{
    struct bed *bed = *state;
    bed_begin(bed, 1, NO_CAP);
    for (int i = 0; i < 5000; i++) {
        uint32_t thread = bed_add_thread(bed);
        struct plain_event call[] = {{bed->now + 50, EVENT_ENTER, 1, {0}},
                                     {bed->now + 90, EVENT_LEAVE, 0, {0}}};
        bed_tell(bed, thread, call, COUNT_OF(call));
        if (i >= 1000) // the first thousand stay alive
            bed_end_thread(bed, thread);
    }
    finish_and_compare(bed);
    assert_in_range(trace_size_bytes(bed->trace), 5000, 5000 * 110);
}

static void a_callers_mistakes_are_mended_and_noted(void **state)
{
    struct bed *bed = *state;
    bed_begin(bed, 1, NO_CAP);
    uint32_t thread = bed_add_thread(bed);
    struct plain_event told[] = {
        {10, EVENT_LEAVE, 0, {0}},      {20, EVENT_ENTER, 1, {0}}, {15, EVENT_ENTER, 2, {0}},
        {30, EVENT_THREAD_END, 0, {0}}, {40, EVENT_ENTER, 1, {0}},
    };
    struct plain_event mended[] = {
        {0, EVENT_THREAD_BEGIN, 0, {1}}, {20, EVENT_ENTER, 1, {0}},
        {20, EVENT_ENTER, 2, {0}},       {30, EVENT_SUSPEND, 0, {0}},
        {30, EVENT_SUSPEND, 0, {0}},     {30, EVENT_THREAD_END, 0, {0}},
    };
    bed_tell(bed, thread, told, COUNT_OF(told));
    bed->threads.items[thread].ended = true;
    bed_close(bed);
    bed_read(bed, WHOLE_RUN);
    expect_same_story(&bed->threads.items[thread].heard,
                      &(struct story){mended, COUNT_OF(mended), 0});
    assert_non_null(bed_loss(bed, "5 events were out of order"));
}

static void time_stops_at_its_limit(void **state)
{
    struct bed *bed = *state;
    bed_begin(bed, 1, NO_CAP);
    uint32_t thread = bed_add_thread(bed);
    struct plain_event call[] = {{TIME_LIMIT - 1, EVENT_ENTER, 1, {0}},
                                 {TIME_LIMIT, EVENT_LEAVE, 0, {0}}};
    bed_tell(bed, thread, call, COUNT_OF(call));
    bed_close(bed);
    bed_read(bed, WHOLE_RUN);
    assert_int_equal(bed->threads.items[thread].heard.count, 4);
    assert_int_equal(bed->threads.items[thread].heard.items[2].time, TIME_LIMIT - 1);
}

static void files_are_private(void **state)
{
    struct bed *bed = *state;
    mode_t mask = umask(0);
    bed_begin(bed, 1, NO_CAP);
    bed_close(bed);
    umask(mask);
    for (int i = 0; i < 2; i++) {
        WEFT_SCOPED(memory_drop) char *path = bed_path(bed, i ? EVENTS_FILE : TOTALS_FILE);
        struct stat status;
        assert_int_equal(stat(path, &status), 0);
        assert_int_equal(status.st_mode & 0777, 0600);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BED_TEST(random_runs_read_back_exactly),
        BED_TEST(a_thread_spans_full_chunks_and_large_region_ids),
        BED_TEST(every_size_of_time_step_is_kept),
        BED_TEST(events_with_no_time_between_them_stay_inside_the_ratio_limit),
        BED_TEST(each_file_alone_holds_the_last_copy_of_every_row),
        BED_TEST(an_overlong_string_is_cut),
        BED_TEST(deep_recursion_adds_little_to_each_chunk),
        BED_TEST(many_threads_take_few_bytes_each),
        BED_TEST(a_callers_mistakes_are_mended_and_noted),
        BED_TEST(time_stops_at_its_limit),
        BED_TEST(files_are_private),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
