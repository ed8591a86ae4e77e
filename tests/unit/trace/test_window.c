#include "bed.h"

static void add(struct story *story, uint64_t time, uint64_t kind, uint64_t region)
{
    vector_push(story, (struct plain_event){time, kind, region, {0}});
}

struct state {
    struct id_list open;
    bool off;
};

static void apply(struct state *state, const struct plain_event *event)
{
    if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME)
        vector_push(&state->open, (uint32_t)event->region);
    if (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND)
        state->open.count--;
    if (event->kind == EVENT_MEASURE_OFF || event->kind == EVENT_MEASURE_ON)
        state->off = event->kind == EVENT_MEASURE_OFF;
}

// The window of a whole story, worked out one event at a time with no chunks in mind.
static void filter(const struct story *told, uint64_t begin, uint64_t end, struct story *out)
{
    out->count = 0;
    if (!told->count || begin >= end || told->items[0].time >= end ||
        vector_last(told)->time < begin)
        return;
    struct state state = {0};
    size_t at = 0;
    for (; told->items[at].time < begin; at++)
        apply(&state, &told->items[at]);
    if (at)
        add(out, begin, EVENT_THREAD_BEGIN, 0);
    if (state.off)
        add(out, begin, EVENT_MEASURE_OFF, 0);
    VECTOR_EACH (region, &state.open)
        add(out, begin, EVENT_RESUME, *region);
    for (; at < told->count && told->items[at].time < end; at++) {
        apply(&state, &told->items[at]);
        vector_push(out, told->items[at]);
    }
    if (at < told->count) {
        for (size_t i = 0; i < state.open.count; i++)
            add(out, end, EVENT_SUSPEND, 0);
        if (state.off)
            add(out, end, EVENT_MEASURE_ON, 0);
        add(out, end, EVENT_THREAD_END, 0);
    }
    vector_fini(&state.open);
}

// Mostly on or beside an event, where the mistakes would be.
static uint64_t random_edge(struct bed *bed)
{
    const struct story *told = &bed->threads.items[bed_random(bed, bed->threads.count)].told;
    if (!told->count)
        return bed_random(bed, bed->now + 100);
    size_t at =
        bed_random(bed, 4) ? bed_random(bed, told->count) : bed_random(bed, 2) * (told->count - 1);
    return told->items[at].time + bed_random(bed, 2);
}

static void compare_random_windows(struct bed *bed)
{
    struct story expected = {0};
    WEFT_SCOPED(memory_drop) bool *chosen = memory_zeroed(bed->threads.count, sizeof *chosen);
    bed_read(bed, NULL);
    for (int round = 0; round < 60; round++) {
        uint64_t a = random_edge(bed), b = round % 4 ? random_edge(bed) : a + bed_random(bed, 3);
        struct trace_window window = {a < b ? a : b, a < b ? b : a, round % 3 ? NULL : chosen};
        for (size_t thread = 0; thread < bed->threads.count; thread++)
            chosen[thread] = round % 3 || bed_random(bed, 2);
        bed_replay(bed, &window);
        for (size_t thread = 0; thread < bed->threads.count; thread++) {
            const struct actor *actor = &bed->threads.items[thread];
            filter(&actor->told, window.begin, chosen[thread] ? window.end : 0, &expected);
            expect_same_story(&actor->heard, &expected);
        }
    }
    vector_fini(&expected);
}

static void windows_equal_a_brute_force_filter(void **state)
{
    struct bed *bed = *state;
    for (uint64_t seed = 1; seed <= 30; seed++) {
        bed_begin(bed, seed, NO_CAP);
        bed_play(bed, 150, seed % 2 ? 3 : 60);
        bed_close(bed);
        compare_random_windows(bed);
        bed_remove(bed, TOTALS_FILE); // now by scanning
        compare_random_windows(bed);
    }
}

// Damage is noted as soon as a replay reads it, which shows what was read.
static void a_window_reads_only_its_own_chunks(void **state)
{
    struct bed *bed = *state;
    WEFT_SCOPED(buffer_fini) struct buffer file = {0};
    uint64_t starts[10];
    bed_begin(bed, 1, NO_CAP);
    uint32_t thread = bed_add_thread(bed);
    for (size_t chunk = 0; chunk < COUNT_OF(starts); chunk++) {
        starts[chunk] = bed->now;
        bed_tell_random(bed, thread, 100);
        bed_flush(bed);
    }
    bed_close(bed);
    bed_load(bed, EVENTS_FILE, &file);
    for (size_t chunk = 0; chunk < COUNT_OF(starts); chunk++)
        file.items[find_chunk(&file, CHUNK_EVENTS, chunk) + 40] ^= chunk != 4 && chunk != 5;
    bed_save(bed, EVENTS_FILE, file.items, file.count);

    bed_read(bed, &(struct trace_window){starts[5], starts[6], NULL});
    assert_in_range(bed_expect_nothing_invented(bed), 50, 101);
    assert_null(bed_loss(bed, ""));
    bed_replay(bed, WHOLE_RUN);
    assert_non_null(bed_loss(bed, "thread 0"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BED_TEST(windows_equal_a_brute_force_filter),
        BED_TEST(a_window_reads_only_its_own_chunks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
