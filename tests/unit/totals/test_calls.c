// Flat figures, thread states and call paths.
#include "totals/state.h"
#include "totals/stream.h"
#include "totals/tree.h"

static void assert_profile(const struct tables *totals, uint32_t thread, uint32_t region,
                           uint64_t calls, uint64_t self, uint64_t total)
{
    const struct total_profile *row = TABLE_FIND(totals, profile, thread, region);
    assert_non_null(row);
    assert_int_equal(row->calls, calls);
    assert_int_equal(row->self, self);
    assert_int_equal(row->total, total);
}

static const struct total_paths *find_path(const struct tables *totals, const uint32_t *regions,
                                           size_t depth)
{
    const struct total_paths *path = NULL;
    for (size_t i = 0; i < depth; i++) {
        path = TABLE_FIND(totals, paths,
                          path ? (uint64_t)(path - TABLE_ROWS(totals, paths)) + 1 : 0, regions[i]);
        assert_non_null(path);
    }
    return path;
}

#define PATH(totals, ...) \
    find_path(totals, (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / 4)

static void assert_paths_add_up(const struct tables *totals)
{
    uint64_t self = 0, calls = 0;
    TABLE_EACH (path, totals, paths) {
        self += path->self;
        calls += path->calls;
    }
    TABLE_EACH (row, totals, profile) {
        self -= row->self;
        calls -= row->calls;
    }
    assert_int_equal(self, 0);
    assert_int_equal(calls, 0);
}

static void recursion_counts_once(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t a = define_function(s, "a"), b = define_function(s, "b"), c = define_function(s, "c");
    begin_thread(s, 0, "");
    enter(s, 10, a);
    enter(s, 20, b);
    enter(s, 40, a);
    call(s, 80, 160, c);
    leave(s, 170);
    leave(s, 175);
    leave(s, 200);
    end_thread(s, 203);
    TOTALS(totals, s);

    assert_profile(&totals, 1, a, 2, 85, 190);
    assert_profile(&totals, 1, b, 1, 25, 155);
    assert_profile(&totals, 1, c, 1, 80, 80);
    assert_int_equal(TABLE_FIND(&totals, threads, 1, 0)->outside, 13);
    assert_int_equal(TABLE_COUNT(&totals, paths), 3);
    assert_true(PATH(&totals, a)->reentered);
    assert_true(PATH(&totals, a, b)->calls_back);
    assert_int_equal(PATH(&totals, a, c)->self, 80);
}

static void pauses_and_gaps_are_in_no_total(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t work = define_function(s, "work");
    uint32_t pause = define_region(s, "pause", ROLE_PSEUDO, STATE_TOOL);
    uint32_t sleep = define_region(s, "sleep", ROLE_CALL, STATE_SLEEP);
    begin_thread(s, 0, "");
    enter(s, 0, work);
    call(s, 10, 110, pause);
    call(s, 120, 150, sleep);
    put(s, 160, EVENT_SUSPEND, 0);
    PUT(s, 160, MEASURE_OFF, 0);
    PUT(s, 500, UNTRACED, sleep, 0, 9);
    PUT(s, 1160, MEASURE_ON, 0);
    put(s, 1160, EVENT_RESUME, work);
    leave(s, 1165);
    end_thread(s, 1165);
    TOTALS(totals, s);

    assert_profile(&totals, 1, work, 1, 35, 65);
    assert_int_equal(TABLE_FIND(&totals, profile, 1, sleep)->untraced, 0);
    const struct total_threads *thread = TABLE_FIND(&totals, threads, 1, 0);
    assert_int_equal(thread->running, 35);
    assert_int_equal(thread->sleep, 30);
    assert_int_equal(thread->tool, 100);
    assert_int_equal(thread->off, 1000);
    assert_int_equal(thread->outside, 0);
    assert_int_equal(TABLE_COUNT(&totals, paths), 2);
}

static void a_snapshot_ends_live_threads_and_changes_nothing(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t a = define_function(s, "a"), b = define_function(s, "b");
    begin_thread(s, 0, "");
    enter(s, 10, a);
    enter(s, 30, b);
    struct totals *totals = totals_new(&s->defs);
    stream_play(s, 10, feed_totals, totals);
    for (uint64_t now = 100; now <= 200; now += 100) {
        WEFT_SCOPED(tables_fini) struct tables tables;
        totals_snapshot(totals, now, &tables);
        assert_profile(&tables, 1, a, 1, 20, now - 10);
        assert_profile(&tables, 1, b, 1, now - 30, now - 30);
        assert_paths_add_up(&tables);
    }
    totals_free(totals);
}

static void deep_recursion_takes_one_node(void **state)
{
    (void)state;
    const uint64_t depth = 50000;
    STREAM(s);
    uint32_t down = define_function(s, "down");
    begin_thread(s, 0, "");
    for (uint64_t i = 0; i < depth; i++)
        enter(s, i, down);
    for (uint64_t i = 0; i < depth; i++)
        leave(s, depth + i);
    TOTALS(totals, s);
    assert_profile(&totals, 1, down, depth, 2 * depth - 1, 2 * depth - 1);
    assert_int_equal(TABLE_COUNT(&totals, paths), 1);
}

static void a_long_chain_is_folded_at_the_depth_limit(void **state)
{
    (void)state;
    const uint32_t depth = 1000;
    STREAM(s);
    begin_thread(s, 0, "");
    for (uint32_t i = 0; i < depth; i++) {
        WEFT_SCOPED(memory_drop) char *name = memory_printf("f%u", i);
        enter(s, i, define_function(s, name));
    }
    end_thread(s, depth);
    TOTALS(totals, s);
    assert_int_equal(TABLE_COUNT(&totals, paths), PATH_MAX_DEPTH);
    assert_int_equal(TABLE_ROWS(&totals, paths)[PATH_MAX_DEPTH - 1].region, 0);
    assert_profile(&totals, 1, 900, 1, 1, 101);
    assert_paths_add_up(&totals);
}

static void a_full_tree_still_takes_a_late_heavy_path(void **state)
{
    (void)state;
    const uint32_t kinds = 400; // every pair of them is a path
    STREAM(s);
    for (uint32_t i = 1; i <= kinds; i++) {
        WEFT_SCOPED(memory_drop) char *name = memory_printf("f%u", i);
        define_function(s, name);
    }
    uint32_t top = define_function(s, "main"), heavy = define_function(s, "heavy");
    uint64_t time = 0;
    begin_thread(s, 0, "");
    enter(s, 0, top);
    for (uint32_t outer = 1; outer <= kinds; outer++) {
        if (outer == kinds / 2) {
            call(s, time, time + 1000000, heavy);
            time += 1000000;
        }
        enter(s, time, outer);
        for (uint32_t inner = 1; inner <= kinds; inner++, time++)
            call(s, time, time + 1, inner);
        leave(s, time);
    }
    TOTALS(totals, s);

    assert_in_range(TABLE_COUNT(&totals, paths), 1000, TREE_MAX_NODES + 1);
    assert_int_equal(PATH(&totals, top, heavy)->self, 1000000);
    for (uint32_t region = 1; region <= kinds; region++)
        assert_profile(&totals, 1, region, kinds + 1, kinds, 2 * kinds - 1);
    assert_paths_add_up(&totals);
    size_t folded = 0;
    TABLE_EACH (path, &totals, paths)
        folded += !path->region;
    assert_true(folded > 0);
}

static void threads_past_the_limits_keep_the_sums_exact(void **state)
{
    (void)state;
    const uint32_t threads = 70000;
    STREAM(s);
    uint32_t a = define_function(s, "a"), b = define_function(s, "b"), c = define_function(s, "c");
    for (uint32_t i = 0; i < threads; i++) {
        begin_thread(s, i, "");
        call(s, i, i + 1, a);
        call(s, i + 1, i + 3, b);
        call(s, i + 3, i + 7, c);
        end_thread(s, i + 7);
    }
    TOTALS(totals, s);
    assert_true(TABLE_COUNT(&totals, threads) < threads);
    assert_true(TABLE_COUNT(&totals, profile) < 2 * threads);
    uint64_t count = 0, running = 0, self = 0;
    TABLE_EACH (thread, &totals, threads) {
        count += thread->count;
        running += thread->running;
    }
    TABLE_EACH (row, &totals, profile)
        self += row->region == c ? row->self : 0;
    assert_int_equal(count, threads);
    assert_int_equal(running, 7 * threads);
    assert_int_equal(self, 4 * threads);
}

static void stray_events_do_no_harm(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t a = define_function(s, "a"), mutex = define_object(s, OBJECT_MUTEX, "m");
    begin_thread(s, 0, "");
    leave(s, 1);
    PUT(s, 2, LOCK_RELEASE, mutex);
    PUT(s, 2, WAIT_END, mutex, 0);
    PUT(s, 2, TEAM_BEGIN, 1, 0, 2);
    PUT(s, 2, TEAM_END, 1);
    call(s, 3, 5, a);
    end_thread(s, 6);
    call(s, 7, 11, a);
    TOTALS(totals, s);
    assert_profile(&totals, 1, a, 2, 6, 6);
    assert_int_equal(TABLE_COUNT(&totals, members), 0);
}

static unsigned cache_bits_after(uint32_t functions, uint32_t passes)
{
    STREAM(s);
    for (uint32_t i = 0; i < functions; i++)
        define_function(s, "f");
    begin_thread(s, 0, "");
    for (uint64_t i = 0; i < (uint64_t)functions * passes; i++)
        call(s, 2 * i, 2 * i + 1, 1 + (uint32_t)(i % functions));
    struct totals *totals = totals_new(&s->defs);
    stream_play(s, 50, feed_totals, totals);
    unsigned bits = totals->cache_bits;
    totals_free(totals);
    return bits;
}

static void the_cache_grows_only_for_paths_that_are_taken_again(void **state)
{
    (void)state;
    assert_int_equal(cache_bits_after(10000, 1), cache_bits_after(1, 1));
    assert_true(1u << cache_bits_after(10000, 20) > 10000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(recursion_counts_once),
        cmocka_unit_test(pauses_and_gaps_are_in_no_total),
        cmocka_unit_test(a_snapshot_ends_live_threads_and_changes_nothing),
        cmocka_unit_test(deep_recursion_takes_one_node),
        cmocka_unit_test(a_long_chain_is_folded_at_the_depth_limit),
        cmocka_unit_test(a_full_tree_still_takes_a_late_heavy_path),
        cmocka_unit_test(threads_past_the_limits_keep_the_sums_exact),
        cmocka_unit_test(the_cache_grows_only_for_paths_that_are_taken_again),
        cmocka_unit_test(stray_events_do_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
