// The stored form of the totals, and merging.
#include "totals/stream.h"

static void assert_same_rows(const struct tables *a, const struct tables *b, enum table_id id)
{
    size_t width = table_layouts[id].width;
    assert_int_equal(a->of[id].rows.count, b->of[id].rows.count);
    for (size_t i = 0; i < a->of[id].rows.count; i++) {
        const uint64_t *row = a->of[id].cells.items + i * width;
        const void *other = tables_find_at(b, id, row);
        assert_non_null(other);
        assert_memory_equal(row, other, width * sizeof *row);
    }
}

// Node numbers depend on the order in which threads arrive, so paths are compared by their regions.
static uint64_t paths_digest(const struct tables *tables)
{
    WEFT_SCOPED(memory_drop)
    uint64_t *names = memory_zeroed(TABLE_COUNT(tables, paths) + 1, sizeof *names);
    uint64_t digest = 0, number = 0;
    TABLE_EACH (path, tables, paths) {
        names[++number] = (names[path->parent] + path->region) * 0x9e3779b97f4a7c15u;
        digest += names[number] * (path->self + (path->calls << 24) + (path->untimed << 44));
    }
    return digest;
}

static void assert_same_totals(const struct tables *a, const struct tables *b)
{
    for (size_t id = 1; id < TABLE_LIMIT; id++)
        if (id != TABLE_paths)
            assert_same_rows(a, b, id);
    assert_int_equal(TABLE_COUNT(a, paths), TABLE_COUNT(b, paths));
    assert_int_equal(paths_digest(a), paths_digest(b));
}

static void batches_and_merging_change_nothing(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 20; seed++) {
        STREAM(s);
        s->random = seed;
        stream_fill_at_random(s, 6, 1000);
        TOTALS(together, s);
        WEFT_SCOPED(tables_fini) struct tables merged = {0};
        for (uint32_t thread = 1; thread < s->scripts.count; thread++) {
            const struct script *script = &s->scripts.items[thread];
            struct totals *totals = totals_new(&s->defs);
            totals_add_events(totals,
                              &(struct event_batch){thread, script->events.count,
                                                    script->events.items, script->fields.items});
            WEFT_SCOPED(tables_fini) struct tables alone;
            totals_snapshot(totals, 0, &alone);
            totals_free(totals);
            tables_merge(&merged, &alone);
        }
        assert_true(TABLE_COUNT(&together, lock_holders) && TABLE_COUNT(&together, members));
        assert_same_totals(&together, &merged);
    }
}

static void a_full_table_folds_new_rows_into_one(void **state)
{
    (void)state;
    WEFT_SCOPED(tables_fini) struct tables tables = {0};
    size_t limit = table_layouts[TABLE_locks].limit;
    for (size_t object = 1; object <= limit + 100; object++)
        TABLE_ROW(&tables, locks, object, OBJECT_MUTEX)->traced += 2;
    assert_int_equal(TABLE_COUNT(&tables, locks), limit + 1);
    assert_int_equal(TABLE_FIND(&tables, locks, 0, OBJECT_MUTEX)->traced, 200);
}

static bool decode(struct stream *s, const uint8_t *bytes, size_t size, struct tables *out,
                   struct weft_error *err)
{
    return tables_decode(cursor_over(bytes, size), &s->defs, out, err);
}

// These bytes are format version 1, and must mean the same for ever.
static void other_versions_may_add_or_lack_columns_and_tables(void **state)
{
    (void)state;
    STREAM(s);
    define_function(s, "f");
    begin_thread(s, 0, "");
    // clang-format off
    const uint8_t bytes[] = {
        2 << 1, 22, 19, 1, 1, 1, 5, 6, 7, 8, 0xac, 0x02, 99, 9,      // more columns
        0, 0, 0, 0, 0, 0, 0, 0, 0, 77,
        49 << 1, 2, 0xff, 0xff,                                      // a table that is not defined
        10 << 1, 5, 3, 1, 1, 0, 4,                                   // two columns fewer
        0,
    };
    // clang-format on
    WEFT_SCOPED(tables_fini) struct tables tables;
    struct weft_error err;
    assert_true(decode(s, bytes, sizeof bytes, &tables, &err));
    assert_memory_equal(
        TABLE_FIND(&tables, profile, 1, 1),
        (&(struct total_profile){1, 1, .calls = 5, .untimed = 6, .untraced = 7, .resumed = 8,
                                 .self = 300, .total = 99, .overlap = 9}),
        sizeof(struct total_profile));
    assert_int_equal(TABLE_FIND(&tables, joins, 1, 0)->waits, 4);
    assert_int_equal(TABLE_FIND(&tables, joins, 1, 0)->wait, 0);
}

static void columns_are_only_ever_added_at_the_end(void **state)
{
    (void)state;
    static const char *const version_1[] = {
        [1] = ("thread unused count begin end folded off outside longest_span running sync io "
               "sleep idle overhead tool tool_alone "),
        [2] = ("thread region calls untimed untraced resumed self total overlap gained given "
               "last_open brief "),
        [3] = "parent region calls untimed self reentered calls_back ",
        [4] = "caller callee ",
        [5] = ("object type traced untraced shared contended failed unfinished wait wait_max "
               "hold hold_max unpaired samples sample_hold sample_squares estimated estimate "
               "estimate_variance "),
        [6] = "object site waits wait holds hold ",
        [7] = "thread object waits wait ",
        [8] = "object type waits failed unfinished notifies wait wait_max untraced ",
        [9] = "object site waits wait ",
        [10] = "entry unused waits wait wait_max ",
        [11] = "thread region reads read_bytes writes written_bytes ",
        [12] = "outer region forks wall wall_max ",
        [13] = "seat region count running sync io sleep idle overhead tool ",
        [14] = "unused region chunks iterations tasks ",
        [15] = "unused site created dependences ",
        [16] = "unused name count not_finite sum min max last last_time ",
    };
    static const char *const today[TABLE_LIMIT] = {
#define KEY(name, type) #name " "
#define COUNT(name, merge) #name " "
#define REAL(name, merge) #name " "
#define TABLE(number, name, limit, columns) [number] = (columns),
#include "totals/tables.def"
    };
    for (size_t id = 1; id < COUNT_OF(version_1); id++)
        if (strncmp(today[id], version_1[id], strlen(version_1[id])) != 0)
            fail_msg("table %zu is now: %s", id, today[id]);
}

static void bad_bytes_are_refused_with_the_cause(void **state)
{
    (void)state;
    static const struct {
        uint8_t bytes[16];
        size_t size;
        const char *cause;
    } cases[] = {
        {{0}, 0, "cut short"},
        {{4, 9, 2}, 3, "cut short"},
        {{49 << 1 | 1, 0, 0}, 3, "later version"},
        {{4, 4, 2, 1, 0, 9, 0}, 7, "undefined id 9"},
        {{6, 4, 2, 1, 1, 0, 0}, 7, "undefined id 1"}, // a path that is its own parent
        {{4, 6, 2, 2, 0, 0, 0, 0, 0}, 9, "repeats"},
        {{4, 4, 2, 100, 0, 0, 0}, 7, "100 rows"},
        {{4, 2, 0, 1, 0}, 5, "0 columns"},
        {{4, 4, 2, 1, 0, 0, 4, 4, 2, 1, 0, 0, 0}, 13, "twice"},
    };
    STREAM(s);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct tables tables;
        struct weft_error err;
        assert_false(decode(s, cases[i].bytes, cases[i].size, &tables, &err));
        if (!strstr(err.text, cases[i].cause))
            fail_msg("case %zu: %s", i, err.text);
    }
}

static void damage_is_refused_or_survives_another_trip(void **state)
{
    (void)state;
    STREAM(s);
    stream_fill_at_random(s, 4, 200);
    TOTALS(totals, s);
    WEFT_SCOPED(buffer_fini) struct buffer bytes = {0};
    tables_encode(&totals, &bytes);
    struct tables tables, again;
    struct weft_error err;
    for (size_t size = 0; size < bytes.count; size++)
        assert_false(decode(s, bytes.items, size, &tables, &err));

    size_t accepted = 0;
    for (size_t trial = 0; trial < 3000; trial++) {
        uint8_t *byte = &bytes.items[stream_random(s, bytes.count)], before = *byte;
        *byte ^= 1u << stream_random(s, 8);
        if (decode(s, bytes.items, bytes.count, &tables, &err)) {
            WEFT_SCOPED(buffer_fini) struct buffer second = {0};
            tables_encode(&tables, &second);
            assert_true(decode(s, second.items, second.count, &again, &err));
            assert_same_totals(&tables, &again);
            tables_fini(&tables);
            tables_fini(&again);
            accepted++;
        }
        *byte = before;
    }
    assert_in_range(accepted, 1, 2999);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(batches_and_merging_change_nothing),
        cmocka_unit_test(a_full_table_folds_new_rows_into_one),
        cmocka_unit_test(other_versions_may_add_or_lack_columns_and_tables),
        cmocka_unit_test(columns_are_only_ever_added_at_the_end),
        cmocka_unit_test(bad_bytes_are_refused_with_the_cause),
        cmocka_unit_test(damage_is_refused_or_survives_another_trip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
