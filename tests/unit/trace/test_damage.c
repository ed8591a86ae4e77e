#include "bed.h"

#include <sys/stat.h>
#include <unistd.h>

// Returns how many events an intact read matches.
static size_t record_small_run(struct bed *bed)
{
    bed_begin(bed, 3, NO_CAP);
    bed_play(bed, 10, 12);
    bed_store_totals(bed);
    bed_play(bed, 10, 12);
    bed_close(bed);
    bed_read(bed, WHOLE_RUN);
    return bed_expect_nothing_invented(bed);
}

static size_t read_damaged(struct bed *bed)
{
    bed_read(bed, WHOLE_RUN);
    size_t saved = bed_expect_nothing_invented(bed);
    bed_replay(bed, &(struct trace_window){bed->now / 3, bed->now / 2, NULL});
    bed_expect_nothing_invented(bed);
    return saved;
}

static void every_truncation_of_the_events_saves_what_came_before(void **state)
{
    struct bed *bed = *state;
    WEFT_SCOPED(buffer_fini) struct buffer file = {0};
    size_t all = record_small_run(bed);
    bed_load(bed, EVENTS_FILE, &file);
    for (int alone = 0; alone < 2; alone++) {
        size_t saved = 0;
        for (size_t size = alone ? FILE_HEADER_BYTES : 0; size < file.count; size++) {
            bed_save(bed, EVENTS_FILE, file.items, size);
            size_t now_saved = read_damaged(bed);
            assert_in_range(now_saved, saved, all);
            saved = now_saved;
            assert_non_null(bed_loss(bed, alone ? "unfinished" : "0.events is cut short at byte"));
            if (!alone)
                bed_expect_totals(bed);
        }
        assert_int_equal(saved, all);
        if (!alone)
            bed_remove(bed, TOTALS_FILE);
    }
}

static void every_truncation_or_flip_of_the_totals_leaves_all_events_and_names(void **state)
{
    struct bed *bed = *state;
    WEFT_SCOPED(buffer_fini) struct buffer file = {0};
    record_small_run(bed);
    bed_load(bed, TOTALS_FILE, &file);
    for (size_t round = 0; round < 2 * file.count; round++) {
        size_t at = round / 2, flip = round % 2 << at % 8;
        file.items[at] ^= flip;
        bed_save(bed, TOTALS_FILE, file.items, flip ? file.count : at);
        file.items[at] ^= flip;
        bed_read(bed, WHOLE_RUN);
        bed_expect_all_heard(bed);
        assert_non_null(bed_loss(bed, TOTALS_FILE));
        assert_null(bed_loss(bed, "definitions"));
        assert_string_equal(trace_defs(bed->trace)->regions.items[2].name, "wait");
        assert_int_equal(defs_run(trace_defs(bed->trace))->events, defs_run(&bed->defs)->events);
        struct cursor totals;
        if (trace_totals(bed->trace, &totals))
            bed_expect_totals(bed);
    }
}

static void every_flip_of_the_events_costs_one_chunk_at_most(void **state)
{
    struct bed *bed = *state;
    WEFT_SCOPED(buffer_fini) struct buffer file = {0};
    size_t all = record_small_run(bed);
    bed_load(bed, EVENTS_FILE, &file);
    for (int alone = 0; alone < 2; alone++) {
        for (size_t at = 0; at < file.count; at++) {
            file.items[at] ^= 1 << at % 8;
            bed_save(bed, EVENTS_FILE, file.items, file.count);
            file.items[at] ^= 1 << at % 8;
            size_t saved = read_damaged(bed);
            assert_in_range(saved, all / 2, all);
            if (saved < all)
                assert_non_null(bed_loss(bed, "are lost, at byte"));
            if (alone)
                assert_non_null(bed_loss(bed, "0.events is damaged"));
        }
        if (!alone)
            bed_remove(bed, TOTALS_FILE);
    }
}

static void bytes_that_were_overwritten_inserted_or_removed_are_stepped_over(void **state)
{
    struct bed *bed = *state;
    WEFT_SCOPED(buffer_fini) struct buffer file = {0};
    WEFT_SCOPED(buffer_fini) struct buffer bad = {0};
    bed_begin(bed, 5, NO_CAP);
    bed_play(bed, 300, 100);
    bed_close(bed);
    bed_read(bed, WHOLE_RUN);
    size_t all = bed_expect_nothing_invented(bed);
    bed_load(bed, EVENTS_FILE, &file);
    for (int round = 0; round < 60; round++) {
        size_t removed = bed_random(bed, 3000), at = bed_random(bed, file.count - removed);
        size_t inserted = round % 3 ? bed_random(bed, 40000) : removed;
        bad.count = 0;
        buffer_append(&bad, file.items, at);
        for (size_t i = 0; i < inserted; i++)
            vector_push(&bad, round % 2 ? CHUNK_SYNC[i % 4] : (uint8_t)bed_random(bed, 256));
        buffer_append(&bad, file.items + at + removed, file.count - at - removed);
        bed_save(bed, EVENTS_FILE, bad.items, bad.count);
        size_t saved = read_damaged(bed);
        assert_in_range(saved, all * 3 / 4, all);
        assert_true(saved == all || bed_loss(bed, "are lost"));
    }
}

static void a_lost_chunk_is_a_named_stretch_with_measuring_off(void **state)
{
    struct bed *bed = *state;
    WEFT_SCOPED(buffer_fini) struct buffer file = {0};
    struct plain_event told[] = {
        {1000, EVENT_ENTER, 1, {0}}, {2000, EVENT_ENTER, 2, {0}}, {3000, EVENT_CALL, 1, {0}},
        {4000, EVENT_LEAVE, 0, {0}}, {5000, EVENT_LEAVE, 0, {0}},
    };
    bed_begin(bed, 1, NO_CAP);
    uint32_t thread = bed_add_thread(bed);
    bed_tell(bed, thread, told, 1);
    bed_flush(bed);
    bed_tell(bed, thread, told + 1, 2);
    bed_flush(bed);
    bed_tell(bed, thread, told + 3, 2);
    bed_close(bed);
    bed_load(bed, EVENTS_FILE, &file);
    size_t offset = find_chunk(&file, CHUNK_EVENTS, 1);
    file.items[offset + CHUNK_HEADER_BYTES + 3] ^= 4;
    bed_save(bed, EVENTS_FILE, file.items, file.count);

    // The index tells when the lost chunk began. A scan knows only when the one before it ended.
    for (int scanned = 0; scanned < 2; scanned++) {
        uint64_t from = scanned ? 1000 : 2000;
        struct plain_event repaired[] = {
            {0, EVENT_THREAD_BEGIN, 0, {1}},  {1000, EVENT_ENTER, 1, {0}},
            {from, EVENT_SUSPEND, 0, {0}},    {from, EVENT_MEASURE_OFF, 0, {0}},
            {4000, EVENT_MEASURE_ON, 0, {0}}, {4000, EVENT_RESUME, 1, {0}},
            {4000, EVENT_RESUME, 2, {0}},     {4000, EVENT_LEAVE, 0, {0}},
            {5000, EVENT_LEAVE, 0, {0}},      {5000, EVENT_THREAD_END, 0, {0}},
        };
        bed_read(bed, WHOLE_RUN);
        size_t notes = trace_defs(bed->trace)->notes.count;
        bed_replay(bed, WHOLE_RUN);
        assert_int_equal(trace_defs(bed->trace)->notes.count, notes);
        expect_same_story(&bed->threads.items[thread].heard,
                          &(struct story){repaired, COUNT_OF(repaired), 0});
        WEFT_SCOPED(memory_drop)
        char *text =
            memory_printf("thread 0 (tid 100): the events from %s s are lost, at byte %zu",
                          scanned ? "0.001000 s to 0.004000" : "0.002000 s to 0.003000", offset);
        assert_non_null(bed_loss(bed, text));
        if (!scanned)
            bed_remove(bed, TOTALS_FILE);
    }
}

static void definitions_lost_in_both_files_become_placeholders(void **state)
{
    struct bed *bed = *state;
    WEFT_SCOPED(buffer_fini) struct buffer file = {0};
    record_small_run(bed);
    bed_remove(bed, TOTALS_FILE);
    bed_load(bed, EVENTS_FILE, &file);
    file.items[find_chunk(&file, CHUNK_DEFS, 0) + CHUNK_HEADER_BYTES] ^= 1;
    bed_save(bed, EVENTS_FILE, file.items, file.count);
    bed_read(bed, WHOLE_RUN);
    bed_expect_all_heard(bed);
    assert_string_equal(trace_defs(bed->trace)->regions.items[2].name, "(lost region 2)");
    assert_non_null(bed_loss(bed, "definitions are lost"));
    assert_non_null(bed_loss(bed, "times in seconds are a guess"));
}

static void a_killed_writer_leaves_all_that_it_flushed(void **state)
{
    struct bed *bed = *state;
    struct cursor totals;
    for (int stored_totals = 0; stored_totals < 2; stored_totals++) {
        bed_begin(bed, 1, NO_CAP);
        uint32_t waiter = bed_add_thread(bed), worker = bed_add_thread(bed);
        bed_tell(bed, waiter, &(struct plain_event){10, EVENT_ENTER, 2, {0}}, 1);
        if (stored_totals)
            bed_store_totals(bed);
        bed_tell_random(bed, worker, 500);
        bed_flush(bed);
        uint64_t flushed = bed->now;
        bed_tell_random(bed, worker, 500);
        bed_kill(bed);

        bed_read(bed, WHOLE_RUN);
        bed_expect_nothing_invented(bed);
        const struct def_run *run = defs_run(trace_defs(bed->trace));
        assert_false(trace_totals(bed->trace, &totals));
        assert_int_equal(run->end, flushed);
        assert_int_equal(run->events, 503);
        assert_false(run->finished);
        assert_non_null(bed_loss(bed, "unfinished"));
        struct plain_event waited[] = {{0, EVENT_THREAD_BEGIN, 0, {1}},
                                       {10, EVENT_ENTER, 2, {0}},
                                       {flushed, EVENT_SUSPEND, 0, {0}},
                                       {flushed, EVENT_THREAD_END, 0, {0}}};
        expect_same_story(&bed->threads.items[waiter].heard,
                          &(struct story){waited, COUNT_OF(waited), 0});
    }
}

static void totals_of_a_killed_writer_serve_if_no_event_came_later(void **state)
{
    struct bed *bed = *state;
    bed_begin(bed, 1, NO_CAP);
    bed_play(bed, 20, 20);
    bed_store_totals(bed);
    bed_kill(bed);
    bed_read(bed, WHOLE_RUN);
    bed_expect_totals(bed);
    assert_non_null(bed_loss(bed, "unfinished"));
}

static void totals_serve_when_the_events_are_missing_or_of_another_run(void **state)
{
    struct bed *bed = *state;
    WEFT_SCOPED(buffer_fini) struct buffer other = {0};
    record_small_run(bed);
    bed_load(bed, EVENTS_FILE, &other);
    record_small_run(bed);
    bed_save(bed, EVENTS_FILE, other.items, other.count);
    assert_int_equal(read_damaged(bed), 0);
    bed_expect_totals(bed);
    assert_non_null(bed_loss(bed, "belongs to another recording"));

    bed_remove(bed, EVENTS_FILE);
    assert_int_equal(read_damaged(bed), 0);
    bed_expect_totals(bed);
    assert_non_null(bed_loss(bed, "0.events is missing"));
}

static void many_losses_make_few_notes(void **state)
{
    struct bed *bed = *state;
    WEFT_SCOPED(buffer_fini) struct buffer file = {0};
    bed_begin(bed, 1, NO_CAP);
    bed_play(bed, 2000, 10);
    bed_close(bed);
    bed_load(bed, EVENTS_FILE, &file);
    for (size_t at = 0; at < file.count; at += 500)
        file.items[at] ^= 1;
    bed_save(bed, EVENTS_FILE, file.items, file.count);
    assert_true(read_damaged(bed) > 0);
    assert_in_range(trace_defs(bed->trace)->notes.count, 3, 30);
    assert_non_null(bed_loss(bed, "more stretches of events are lost"));
    assert_non_null(bed_loss(bed, "more damaged places"));
}

static void what_is_no_recording_is_refused_with_the_cause(void **state)
{
    struct bed *bed = *state;
    WEFT_SCOPED(memory_drop) char *path = bed_path(bed, EVENTS_FILE);
    static const uint8_t text[] = "some text that is long enough to hold a header and a chunk";
    bed_expect_refusal(path, WEFT_ERR_SYSTEM, "No such file");
    bed_expect_refusal(bed->folder, WEFT_ERR_USAGE, "not a recording");
    assert_int_equal(mkfifo(path, 0600), 0);
    bed_expect_refusal(bed->folder, WEFT_ERR_CORRUPT, "not a regular file");
    bed_save(bed, EVENTS_FILE, text, 0);
    bed_expect_refusal(bed->folder, WEFT_ERR_CORRUPT, "not a recording");
    bed_save(bed, EVENTS_FILE, text, sizeof text);
    bed_expect_refusal(bed->folder, WEFT_ERR_CORRUPT, "not a recording");
    bed_expect_refusal(path, WEFT_ERR_USAGE, "which is a folder");
}

static void a_file_without_permission_is_refused_with_the_cause(void **state)
{
    struct bed *bed = *state;
    WEFT_SCOPED(memory_drop) char *path = bed_path(bed, TOTALS_FILE);
    record_small_run(bed);
    assert_int_equal(chmod(path, 0), 0);
    bool root = geteuid() == 0; // may read anything, so it plays a plain user for a moment
    if (root && seteuid(65534) != 0)
        skip();
    WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
    struct weft_error err;
    bool opened = trace_open(bed->folder, &trace, &err);
    assert_true(!root || seteuid(0) == 0);
    assert_false(opened);
    assert_non_null(strstr(err.text, "Permission denied"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BED_TEST(every_truncation_of_the_events_saves_what_came_before),
        BED_TEST(every_truncation_or_flip_of_the_totals_leaves_all_events_and_names),
        BED_TEST(every_flip_of_the_events_costs_one_chunk_at_most),
        BED_TEST(bytes_that_were_overwritten_inserted_or_removed_are_stepped_over),
        BED_TEST(a_lost_chunk_is_a_named_stretch_with_measuring_off),
        BED_TEST(definitions_lost_in_both_files_become_placeholders),
        BED_TEST(a_killed_writer_leaves_all_that_it_flushed),
        BED_TEST(totals_of_a_killed_writer_serve_if_no_event_came_later),
        BED_TEST(totals_serve_when_the_events_are_missing_or_of_another_run),
        BED_TEST(many_losses_make_few_notes),
        BED_TEST(what_is_no_recording_is_refused_with_the_cause),
        BED_TEST(a_file_without_permission_is_refused_with_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
