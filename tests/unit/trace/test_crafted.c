// Recordings that this writer would never make, spelled out from docs/format.md: those of later
// versions, and absurd ones with valid checksums.
#include "bed.h"
#include "format/block.h"
#include "format/summary.h"

#define PUT(out, ...) \
    put_numbers(out, (const uint64_t[]){__VA_ARGS__}, COUNT_OF(((const uint64_t[]){__VA_ARGS__})))
#define SCOPED_BUFFER(name) WEFT_SCOPED(buffer_fini) struct buffer name = {0}

enum {
    NUMBER,
    STRING,
    NEW_KIND = 200,
    NEW_TABLE = 90,
    NEW_CHUNK = 77,
    ENTER_1 = 257
};

static void put_numbers(struct buffer *out, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_varint(out, numbers[i]);
}

static void put_block(struct buffer *out, const struct buffer *bytes)
{
    struct packer packer = {0};
    block_put(&packer, out, bytes, PACK_REPEATS);
    packer_fini(&packer);
}

static void put_defs(struct buffer *file, struct buffer *rows)
{
    size_t start = chunk_begin(file);
    put_block(file, rows);
    chunk_end(file, start, CHUNK_DEFS, 0);
    rows->count = 0;
}

// A header, two anchors, a thread and a region, with their tables' later columns left out.
static void begin_file(struct buffer *file, unsigned major, unsigned minor)
{
    SCOPED_BUFFER(rows);
    file->count = 0;
    file_header_put(file, &(struct file_header){major, minor, 1});
    PUT(&rows, DEFS_RUN, 0, 1, STRING, 1, 'c', 0, 0);
    PUT(&rows, DEFS_ANCHOR, 0, 2, NUMBER, NUMBER, 1, 0, 0, 1, 1, 1000, 0);
    PUT(&rows, DEFS_THREAD, 0, 2, NUMBER, NUMBER, 1, 0, 100, 0);
    PUT(&rows, DEFS_REGION, 0, 1, STRING, 1, 'f', 0, 0);
    put_defs(file, &rows);
}

struct crafted {
    struct summary summary;
    uint64_t depth;
    struct buffer kinds, opening, tokens, times, fields;
};

// Each event comes one tick after the one before.
static void add_event(struct crafted *chunk, uint16_t token)
{
    buffer_append(&chunk->tokens, (uint8_t[]){token & 0xff, token >> 8}, 2);
    vector_push(&chunk->times, chunk->summary.count > 0);
    chunk->summary.last = chunk->summary.first + chunk->summary.count++;
}

static void put_events(struct buffer *file, struct crafted *chunk)
{
    size_t start = chunk_begin(file);
    chunk->summary.thread = chunk->summary.thread ? chunk->summary.thread : 1;
    summary_put(file, &chunk->summary);
    PUT(file, NEW_TABLE, 5, 0);
    buffer_append(file, chunk->kinds.items, chunk->kinds.count);
    PUT(file, 0, chunk->depth);
    put_block(file, &chunk->opening);
    put_block(file, &chunk->tokens);
    put_block(file, &chunk->times);
    PUT(file, 0);
    put_block(file, &chunk->fields);
    PUT(file, 1 << 1, 42); // a column of a later version
    chunk_end(file, start, CHUNK_EVENTS, 0);
    buffer_fini(&chunk->kinds);
    buffer_fini(&chunk->opening);
    buffer_fini(&chunk->tokens);
    buffer_fini(&chunk->times);
    buffer_fini(&chunk->fields);
    *chunk = (struct crafted){0};
}

static void save(struct bed *bed, const struct buffer *file)
{
    bed_save(bed, EVENTS_FILE, file->items, file->count);
    vector_extend(&bed->threads, 2);
}

static void unknown_records_and_fields_are_skipped_and_missing_fields_are_zero(void **state)
{
    struct bed *bed = *state;
    SCOPED_BUFFER(file);
    struct crafted chunk = {.summary.first = 10};
    begin_file(&file, FORMAT_MAJOR, 9);
    PUT(&chunk.kinds, NEW_KIND, 2 << 1, EVENT_WORK_CHUNK, 3 << 1, EVENT_IO, 1 << 1 | 1);
    add_event(&chunk, NEW_KIND);
    PUT(&chunk.fields, 2, 2000); // only its second field has changed
    add_event(&chunk, EVENT_WORK_CHUNK);
    PUT(&chunk.fields, 2 * 5, 2 * 9, 3000);
    add_event(&chunk, EVENT_WORK_CHUNK);
    PUT(&chunk.fields, 2 * 4, 2 * 2 - 1, 3000);
    add_event(&chunk, EVENT_IO);
    PUT(&chunk.fields, 2 * IO_WRITE);
    put_events(&file, &chunk);
    save(bed, &file);
    bed_read(bed, WHOLE_RUN);
    struct plain_event expected[] = {
        {11, EVENT_THREAD_BEGIN, 0, {0}},  {11, EVENT_WORK_CHUNK, 0, {5, 9}},
        {12, EVENT_WORK_CHUNK, 0, {9, 7}}, {13, EVENT_IO, 0, {IO_WRITE, 0, 0}},
        {13, EVENT_THREAD_END, 0, {0}},
    };
    expect_same_story(&bed->threads.items[1].heard,
                      &(struct story){expected, COUNT_OF(expected), 0});
    assert_null(bed_loss(bed, "lost"));
}

static void unknown_chunks_tables_and_columns_are_skipped(void **state)
{
    struct bed *bed = *state;
    SCOPED_BUFFER(file);
    SCOPED_BUFFER(rows);
    begin_file(&file, FORMAT_MAJOR, 9);
    chunk_end(&file, chunk_begin(&file), NEW_CHUNK, 0x80);
    PUT(&rows, NEW_TABLE, 0, 2, STRING, NUMBER, 1, 'x', 0, 70000, 0);
    PUT(&rows, DEFS_TEXT, 0, 3, STRING, NUMBER, STRING, 1, 'a', 0, 7, 'z', 0, 1, 'b', 0, 8, 0, 0);
    put_defs(&file, &rows);
    save(bed, &file);
    bed_read(bed, WHOLE_RUN);
    const struct defs *defs = trace_defs(bed->trace);
    assert_int_equal(defs->texts.count, 3);
    assert_string_equal(defs->texts.items[2].text, "b");
    assert_int_equal(defs->threads.items[1].tid, 100);
    assert_string_equal(defs->threads.items[1].name, "");
    assert_null(bed_loss(bed, "damaged"));
}

static void what_must_be_understood_is_refused(void **state)
{
    struct bed *bed = *state;
    SCOPED_BUFFER(file);
    SCOPED_BUFFER(rows);
    for (int which = 0; which < 5; which++) {
        begin_file(&file, FORMAT_MAJOR, 9);
        if (which == 0) {
            chunk_end(&file, chunk_begin(&file), NEW_CHUNK, FLAG_MUST_UNDERSTAND);
        } else if (which <= 2) {
            PUT(&rows, which == 1 ? NEW_TABLE : DEFS_TEXT, FLAG_MUST_UNDERSTAND, 2, STRING, NUMBER,
                0);
            put_defs(&file, &rows);
        } else {
            struct crafted chunk = {0};
            PUT(&chunk.kinds, which == 3 ? NEW_KIND : EVENT_TASK_END, 2 << 1 | 1);
            add_event(&chunk, ENTER_1);
            put_events(&file, &chunk);
        }
        save(bed, &file);
        bed_expect_refusal(bed->folder, WEFT_ERR_UNSUPPORTED, "of 0.events needs a newer Weft");
        if (which <= 2) {
            bed_save(bed, TOTALS_FILE, file.items, file.count);
            bed_expect_refusal(bed->folder, WEFT_ERR_UNSUPPORTED, "of 0.totals needs a newer Weft");
            bed_remove(bed, TOTALS_FILE);
        }
    }
}

static void a_later_major_version_is_refused(void **state)
{
    struct bed *bed = *state;
    SCOPED_BUFFER(file);
    begin_file(&file, 2, 0);
    save(bed, &file);
    bed_expect_refusal(bed->folder, WEFT_ERR_UNSUPPORTED, "format version 2");
}

static void ids_and_enums_in_rows_are_brought_into_range(void **state)
{
    struct bed *bed = *state;
    SCOPED_BUFFER(file);
    SCOPED_BUFFER(rows);
    begin_file(&file, FORMAT_MAJOR, 0);
    PUT(&rows, DEFS_REGION, 0, 5, STRING, NUMBER, NUMBER, NUMBER, NUMBER);
    PUT(&rows, 1, 0, UINT64_MAX, ROLE_LIMIT, MODEL_LIMIT, STATE_LIMIT, 1, 0, 3, 1, 2, 3, 0);
    PUT(&rows, DEFS_PROCESS, 0, 2, NUMBER, NUMBER, 1, 10, 2, 1, 20, 1, 0); // each other's parent
    PUT(&rows, DEFS_TEXT, 0, 1, STRING, 4000000000, 0, 0);
    put_defs(&file, &rows);
    save(bed, &file);
    bed_read(bed, WHOLE_RUN);
    const struct defs *defs = trace_defs(bed->trace);
    const struct def_region *regions = defs->regions.items;
    assert_int_equal(regions[1].site + regions[1].role + regions[1].model + regions[1].state, 0);
    assert_int_equal(regions[2].site, 3);
    assert_int_equal(regions[2].state, 3);
    assert_int_equal(defs->processes.items[2].parent, 0);
    assert_int_equal(defs->texts.count, 1);
    assert_non_null(bed_loss(bed, "damaged"));
}

static void a_chunk_that_breaks_a_rule_is_left_out_whole(void **state)
{
    static const struct {
        uint16_t tokens[2];
        uint64_t field;
    } cases[] = {
        {{EVENT_LEAVE, ENTER_1}, 0},        {{ENTER_1, ENTER_1 + 1}, 0},
        {{ENTER_1, EVENT_CALL}, 2},         {{ENTER_1, EVENT_LOCK_FAIL}, 2},
        {{ENTER_1, EVENT_THREAD_BEGIN}, 0}, {{ENTER_1, EVENT_THREAD_END}, 0},
        {{ENTER_1, EVENT_MEASURE_OFF}, 0},  {{EVENT_MEASURE_OFF, ENTER_1}, 0},
        {{ENTER_1, EVENT_TASK_END}, 0},     {{ENTER_1, EVENT_LEAVE}, 1},
    };
    struct bed *bed = *state;
    SCOPED_BUFFER(file);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct crafted chunk = {.summary.ends_thread = cases[i].tokens[1] == EVENT_THREAD_END};
        begin_file(&file, FORMAT_MAJOR, 0);
        PUT(&chunk.kinds, EVENT_THREAD_BEGIN, 0, EVENT_THREAD_END, 0, EVENT_MEASURE_OFF, 0,
            EVENT_LOCK_FAIL, 1 << 1);
        add_event(&chunk, cases[i].tokens[0]);
        add_event(&chunk, cases[i].tokens[1]);
        if (cases[i].field)
            PUT(&chunk.fields, cases[i].field);
        put_events(&file, &chunk);
        save(bed, &file);
        bed_read(bed, WHOLE_RUN);
        assert_int_equal(bed_expect_nothing_invented(bed), 0);
        assert_non_null(bed_loss(bed, "thread 0 (tid 100): the events from"));
    }
}

static void bombs_and_absurd_counts_are_refused(void **state)
{
    struct bed *bed = *state;
    SCOPED_BUFFER(file);
    SCOPED_BUFFER(rows);
    for (int which = 0; which < 5; which++) {
        struct crafted chunk = {0};
        begin_file(&file, FORMAT_MAJOR, 0);
        if (which == 0) {
            PUT(&rows, DEFS_TEXT, 0, 1, STRING);
            for (int row = 0; row < 100000; row++)
                PUT(&rows, 1, 0);
            PUT(&rows, 0);
            put_defs(&file, &rows);
        } else if (which == 1) {
            size_t start = chunk_begin(&file);
            PUT(&file, UINT64_MAX, 1, 0);
            chunk_end(&file, start, CHUNK_DEFS, 0);
        } else {
            for (int event = 0; event < (which == 2 ? 100000 : 1); event++)
                add_event(&chunk, ENTER_1);
            chunk.depth = which == 3 ? EVENT_MAX_DEPTH + 1 : 0;
            chunk.summary.thread = which == 4 ? 4000000000 : 1;
            put_events(&file, &chunk);
        }
        save(bed, &file);
        bed_read(bed, WHOLE_RUN);
        assert_int_equal(bed->threads.items[1].heard.count, 0);
        assert_int_equal(trace_defs(bed->trace)->texts.count, 1);
        assert_non_null(bed_loss(bed, "damaged"));
    }
}

static void count_resumes(void *state, const struct event_batch *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        *(uint64_t *)state += batch->events[i].kind == EVENT_RESUME;
}

static void a_small_file_cannot_reopen_the_deepest_stack_again_and_again(void **state)
{
    struct bed *bed = *state;
    SCOPED_BUFFER(file);
    begin_file(&file, FORMAT_MAJOR, 0);
    for (uint64_t i = 1; i <= 5; i++) {
        struct crafted chunk = {.summary = {.first = i, .sequence = 2 * i}};
        chunk.depth = EVENT_MAX_DEPTH;
        vector_extend(&chunk.opening, chunk.depth);
        add_event(&chunk, EVENT_LEAVE);
        put_events(&file, &chunk);
    }
    save(bed, &file);
    bed_read(bed, NULL);
    uint64_t resumes = 0;
    struct weft_error err;
    assert_true(trace_replay(bed->trace, WHOLE_RUN, count_resumes, &resumes, &err));
    assert_int_equal(resumes, EVENT_MAX_DEPTH);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BED_TEST(unknown_records_and_fields_are_skipped_and_missing_fields_are_zero),
        BED_TEST(unknown_chunks_tables_and_columns_are_skipped),
        BED_TEST(what_must_be_understood_is_refused),
        BED_TEST(a_later_major_version_is_refused),
        BED_TEST(ids_and_enums_in_rows_are_brought_into_range),
        BED_TEST(a_chunk_that_breaks_a_rule_is_left_out_whole),
        BED_TEST(bombs_and_absurd_counts_are_refused),
        BED_TEST(a_small_file_cannot_reopen_the_deepest_stack_again_and_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
