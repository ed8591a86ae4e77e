// The tracks of threads and tasks, from made-up recordings.
#include "bed.h"

#include "output/tracks/tracks.h"

#include <inttypes.h>
#include <stdio.h>

#define TELL(bed, thread, time, name, ...) \
    bed_tell(bed, thread, &(struct plain_event){time, EVENT_##name, 0, {__VA_ARGS__}}, 1)
#define OPEN(bed, thread, time, name, region) \
    bed_tell(bed, thread, &(struct plain_event){time, EVENT_##name, region, {0}}, 1)

enum { // rows that bed_begin() makes
    MAIN = 1,
    WAIT,
    LOCK = 1,
    ENTRY = 1,
    SEEN = TASK_IN_SEEN,
};

struct heard { // one track
    struct buffer text;
    uint64_t time, values;
    size_t depth;
    bool has_events;
};

struct hearing {
    struct tracks tracks;
    struct weft_error err;
    struct heard *heard;
    bool is_silent; // keeps no text
};

static void describe(char *text, size_t size, const struct event_batch *batch,
                     const struct event *event)
{
    static const char *const marks[EVENT_FIRST_RECORD] = {"(", ")", "[", "]", "call "};
    static const char *const states[] = {[TASK_READY] = "ready", "blocked", NULL, "unknown"};
    const uint64_t *fields = event->kind < EVENT_FIRST_RECORD ? NULL : batch->fields + event->id;
    if (event->kind < EVENT_FIRST_RECORD && event->id)
        snprintf(text, size, "%s%s", marks[event->kind], event->id == MAIN ? "main" : "wait");
    else if (event->kind < EVENT_FIRST_RECORD)
        snprintf(text, size, "%s", marks[event->kind]);
    else if (event->kind == TRACK_LIFE)
        snprintf(text, size, "%slife%" PRIu64, fields[0] ? "[" : "(", fields[1]);
    else if (event->kind == TRACK_RUN)
        snprintf(text, size, "%srun%" PRIu64 "%s%s", fields[0] ? "[" : "(", fields[1],
                 fields[2] ? "" : "-unnamed", fields[3] ? "?" : "");
    else if (event->kind == TRACK_AWAY)
        snprintf(text, size, "%s%s%s%s", fields[0] ? "[" : "(", states[fields[1]],
                 fields[2] ? "-on" : "", fields[3] ? "?" : "");
    else if (event->kind == TRACK_PLACE)
        snprintf(text, size, "on%" PRIu64 "%s", fields[0], fields[1] ? "?" : "");
    else if (event->kind == TRACK_ORIGIN)
        snprintf(text, size, "from%" PRIu64 ".%" PRIu64, fields[0], fields[1]);
    else if (event->kind > EVENT_THREAD_END)
        snprintf(text, size, "%s", record_layout(event->kind)->name);
}

static void write_down(struct heard *heard, const struct event_batch *batch,
                       const struct event *event)
{
    char what[64] = "", when[32] = "";
    describe(what, sizeof what, batch, event);
    if (*what && (!heard->text.count || event->time != heard->time))
        snprintf(when, sizeof when, "%s%" PRIu64 ":", heard->text.count ? " " : "", event->time);
    else if (*what)
        snprintf(when, sizeof when, " ");
    buffer_append(&heard->text, when, strlen(when));
    buffer_append(&heard->text, what, strlen(what));
}

// Whatever the recording, each track is in order, inside the window, and nests.
static void hear(void *state, const struct event_batch *batch)
{
    struct hearing *hearing = state;
    struct heard *heard = &hearing->heard[batch->thread];
    bool is_thread = !hearing->tracks.all.items[batch->thread].tasks;
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        assert_true(event->time >= heard->time && event->time >= hearing->tracks.choice.begin &&
                    event->time <= hearing->tracks.choice.end);
        assert_int_equal(event->kind == EVENT_THREAD_BEGIN, is_thread && !heard->has_events);
        assert_int_equal(event->kind == TRACK_LIFE, !is_thread && !heard->depth);
        if (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND)
            assert_true(heard->depth--);
        if (event->kind == EVENT_MEASURE_OFF || event->kind == EVENT_THREAD_END)
            assert_int_equal(heard->depth, 0);
        heard->depth += event->kind == EVENT_ENTER || event->kind == EVENT_RESUME ||
                        (event->kind >= TRACK_LIFE && event->kind <= TRACK_AWAY);
        heard->values += event->kind == EVENT_VALUE;
        if (!hearing->is_silent)
            write_down(heard, batch, event);
        heard->time = event->time;
        heard->has_events = true;
    }
}

static void hearing_fini(struct hearing *hearing)
{
    for (size_t id = 0; id < hearing->tracks.all.count; id++)
        buffer_fini(&hearing->heard[id].text);
    free(hearing->heard);
    trace_free(hearing->tracks.trace);
    tracks_fini(&hearing->tracks);
}

static void listen_to(struct bed *bed, struct hearing *hearing, struct track_choice choice)
{
    if (bed->writer)
        bed_close(bed);
    hearing->tracks = (struct tracks){.choice = choice, bed->folder, .err = &hearing->err};
    assert_true(trace_open(bed->folder, &hearing->tracks.trace, &hearing->err));
    bool made = tracks_make(&hearing->tracks);
    hearing->heard = memory_zeroed(hearing->tracks.all.count, sizeof *hearing->heard);
    assert_true(made && tracks_replay(&hearing->tracks, NULL, hear, hearing));
    for (size_t id = 0; id < hearing->tracks.all.count; id++) {
        assert_int_equal(hearing->heard[id].depth, 0);
        vector_push(&hearing->heard[id].text, 0);
    }
}

#define HEAR(name, bed, ...)                             \
    WEFT_SCOPED(hearing_fini) struct hearing name = {0}; \
    listen_to(bed, &name, __VA_ARGS__)
#define EXPECT(hearing, id, story) assert_string_equal((hearing).heard[id].text.items, story)

static void expect_name(const struct hearing *hearing, uint32_t id, const char *expected)
{
    WEFT_SCOPED(memory_drop) char *name = tracks_describe(&hearing->tracks, id);
    assert_string_equal(name, expected);
}

// Task 1 starts on thread 1, blocks inside `wait`, and ends on thread 2.
static void tell_migration(struct bed *bed)
{
    bed_begin(bed, 1, NO_CAP);
    bed_add_thread(bed);
    bed_add_thread(bed);
    OPEN(bed, 1, 5, ENTER, MAIN);
    TELL(bed, 1, 10, TASK_NEW, 1);
    TELL(bed, 1, 20, TASK_OUT, 0, TASK_BLOCKED);
    TELL(bed, 1, 20, SUSPEND, 0);
    TELL(bed, 1, 20, TASK_IN, 1, 0, 0, 0, 10, 0, 0, 0, SEEN);
    TELL(bed, 1, 21, COST, COST_TRACING, 1);
    TELL(bed, 1, 22, TASK_NAME, 1, ENTRY);
    OPEN(bed, 1, 22, ENTER, WAIT);
    TELL(bed, 1, 25, SEND, 0);
    TELL(bed, 1, 30, TASK_OUT, 1, TASK_BLOCKED, LOCK);
    TELL(bed, 1, 30, SUSPEND, 0);
    OPEN(bed, 1, 30, RESUME, MAIN);
    TELL(bed, 1, 30, TASK_IN, 0, 0, 1, 10, 0, 0, 0, 0, SEEN);
    TELL(bed, 1, 35, SEND, 0);
    TELL(bed, 1, 90, LEAVE, 0);

    TELL(bed, 2, 60, TASK_OUT, 0, TASK_BLOCKED);
    OPEN(bed, 2, 60, RESUME, WAIT);
    TELL(bed, 2, 60, TASK_IN, 1, ENTRY, 1, 20, 10, LOCK, 0, 0, SEEN);
    TELL(bed, 2, 65, VALUE, ENTRY);
    TELL(bed, 2, 70, LEAVE, 0);
    TELL(bed, 2, 80, TASK_OUT, 1, TASK_ENDED);
    TELL(bed, 2, 80, TASK_IN, 0, 0, 0, 20, 0, 0, 0, 0, SEEN);
}

static void a_task_keeps_its_regions_and_records_across_threads(void **state)
{
    tell_migration(*state);
    HEAR(all, *state, TRACK_CHOICE_DEFAULT);
    assert_int_equal(all.tracks.all.count, 4);
    EXPECT(all, 1, "5:(main 20:(run1 21:COST 30:) 35:from1.1 SEND 90:)");
    EXPECT(all, 2, "60:(run1 80:)");
    EXPECT(all, 3,
           "10:(life1 (ready 20:) on1 22:(wait 25:from1.0 SEND 30:(blocked-on 50:) (ready 60:) on2 "
           "65:VALUE 70:) 80:)");
    expect_name(&all, 3, "residual #1");
    assert_int_equal(tracks_find(&all.tracks, 1, 1), 3);
}

static void a_window_shows_what_began_before_it_and_ends_after_it(void **state)
{
    tell_migration(*state);
    HEAR(waiting, *state,
         (struct track_choice){32, 40, 9, 9, NULL}); // no record of the task lies in it
    EXPECT(waiting, 1, "32:[main 35:from1.0 SEND 40:]");
    EXPECT(waiting, 3, "32:[life1 [wait [blocked-on on1 40:] ] ]");
    HEAR(running, *state, (struct track_choice){62, 68, 9, 9, NULL});
    EXPECT(running, 2, "62:[run1 68:]");
    EXPECT(running, 3, "62:[life1 [wait on2 65:VALUE 68:] ]");
    HEAR(after, *state, (struct track_choice){81, 200, 9, 9, NULL});
    assert_int_equal(after.tracks.all.count, 3);
}

static void a_task_with_no_track_stays_on_its_threads(void **state)
{
    tell_migration(*state);
    HEAR(none, *state, (struct track_choice){0, UINT64_MAX, 0, 0, NULL});
    assert_int_equal(none.tracks.all.count, 3);
    EXPECT(none, 1,
           "5:(main 20:(run1 21:COST 22:(wait 25:from1.0 SEND 30:] ) 35:from1.1 SEND 90:)");
    EXPECT(none, 2, "60:(run1 [wait 65:VALUE 70:) 80:)");
}

static void what_is_not_known_is_marked(void **state)
{
    struct bed *bed = *state;
    bed_begin(bed, 1, NO_CAP);
    bed_add_thread(bed);
    TELL(bed, 1, 10, TASK_NEW, 1);
    TELL(bed, 1, 10, TASK_NEW, 2); // which turns out to be a scheduler
    TELL(bed, 1, 10, TASK_IN, 1, ENTRY, 0, 0, 0, 0, 0, 0, SEEN);
    TELL(bed, 1, 10, TASK_NAME, 1, ENTRY, 0, 0, 0, 0, 0, 0, TASK_INFERRED);
    TELL(bed, 1, 15, HOOKS_OUT, GROUP_TASK_SWITCH);
    TELL(bed, 1, 20, TASK_OUT, 1, TASK_READY);
    TELL(bed, 1, 20, TASK_IN, 0);
    TELL(bed, 1, 25, HOOKS_IN, GROUP_TASK_SWITCH);
    TELL(bed, 1, 30, TASK_IN, 1, ENTRY, 0, 0, 10, 0, 0, 0, SEEN | TASK_IN_UNSURE);
    TELL(bed, 1, 40, MEASURE_OFF, 0); // as for a lost chunk
    TELL(bed, 1, 50, MEASURE_ON, 0);
    TELL(bed, 1, 60, TASK_IN, 1, ENTRY, 0, 5, 0, 0, 0, 0, SEEN);
    TELL(bed, 1, 70, TASK_OUT, 1, TASK_BLOCKED); // and nothing tells of its end
    TELL(bed, 1, 80, VALUE, ENTRY);
    HEAR(all, bed, TRACK_CHOICE_DEFAULT);
    assert_int_equal(all.tracks.all.count, 3);
    EXPECT(all, 1,
           "10:(run1? 15:HOOKS_OUT 20:) 25:HOOKS_IN 30:(run1 40:) MEASURE_OFF 50:MEASURE_ON "
           "60:(run1 70:) 80:VALUE");
    EXPECT(all, 2,
           "10:(life1 on1 15:on1? 20:(ready? 30:) on1 40:(unknown 55:) (blocked? 60:) "
           "70:(blocked? 80:) ]");
    expect_name(&all, 2, "residual #1 (inferred)");
    HEAR(late, bed, (struct track_choice){22, 24, 9, 9, NULL});
    assert_int_equal(late.tracks.all.items[1].groups_out, 1u << GROUP_TASK_SWITCH);
}

static void a_task_with_no_stack_runs_on_the_regions_of_others(void **state)
{
    struct bed *bed = *state;
    bed_begin(bed, 1, NO_CAP);
    bed_add_thread(bed);
    OPEN(bed, 1, 5, ENTER, MAIN);
    TELL(bed, 1, 10, TASK_IN, 1, ENTRY, 0, 0, 0, 0, 0, 0, SEEN);
    TELL(bed, 1, 15, LEAVE, 0);
    OPEN(bed, 1, 20, ENTER, WAIT);
    TELL(bed, 1, 30, TASK_OUT, 1, TASK_READY);
    TELL(bed, 1, 30, TASK_IN, 2, ENTRY, 0, 0, 0, 0, 0, 0, SEEN);
    TELL(bed, 1, 40, TASK_OUT, 2, TASK_ENDED);
    TELL(bed, 1, 40, TASK_IN, 1, ENTRY, 0, 0, 10, 0, 0, 0, SEEN);
    TELL(bed, 1, 50, LEAVE, 0);
    TELL(bed, 1, 60, TASK_OUT, 1, TASK_ENDED);
    HEAR(all, bed, TRACK_CHOICE_DEFAULT);
    EXPECT(all, 1, "5:(main 10:(run1 15:] ) [run1 30:) (run2 40:) (run1 60:)");
    EXPECT(all, 2, "10:(life1 on1 20:(wait 30:(ready 40:) 50:) 60:)");
    EXPECT(all, 3, "30:(life2 on1 40:)");
}

// Each task is made `alive` steps before it runs, reports a value and ends.
static void tell_crowd(struct bed *bed, uint64_t tasks, uint64_t alive)
{
    bed_begin(bed, 1, NO_CAP);
    bed_add_thread(bed);
    for (uint64_t step = 1; step < tasks + alive; step++) {
        uint64_t time = 10 * step, task = step + 1 - alive;
        if (step <= tasks)
            TELL(bed, 1, time, TASK_NEW, step);
        if (step < alive)
            continue;
        TELL(bed, 1, time, TASK_IN, task, ENTRY, 0, 0, 10 * (alive - 1), 0, 0, 0, SEEN);
        TELL(bed, 1, time + 1, VALUE, ENTRY);
        TELL(bed, 1, time + 2, TASK_OUT, task, TASK_ENDED);
        bed->threads.items[1].told.count = 0;
    }
}

static void tasks_share_tracks_past_the_limit(void **state)
{
    tell_crowd(*state, 6, 3);
    HEAR(own, *state, (struct track_choice){0, UINT64_MAX, 6, 9, NULL});
    assert_int_equal(own.tracks.all.count, 2 + 6);
    HEAR(shared, *state, (struct track_choice){0, UINT64_MAX, 1, 9, NULL});
    assert_int_equal(shared.tracks.all.count, 2 + 3);
    EXPECT(shared, 3,
           "20:(life2 (ready 40:) on1 41:VALUE 42:) 50:(life5 (ready 70:) on1 71:VALUE 72:)");
    expect_name(&shared, 3, "residual, 2 tasks from #2");
    assert_int_equal(tracks_find(&shared.tracks, 1, 2), 0);
    HEAR(few, *state, (struct track_choice){0, UINT64_MAX, 9, 2, NULL});
    assert_true(few.tracks.all.count == 2 + 2 && few.tracks.trackless == 2);
    EXPECT(few, 1,
           "30:(run1 32:) 40:(run2 42:) 50:(run3 51:VALUE 52:) 60:(run4 62:) 70:(run5 72:) "
           "80:(run6 81:VALUE 82:)");
}

static void a_crowd_goes_through_the_files(void **state)
{
    tell_crowd(*state, 50000, 100);
    WEFT_SCOPED(hearing_fini) struct hearing all = {.is_silent = true};
    listen_to(*state, &all, (struct track_choice){0, UINT64_MAX, 0, 1000, NULL});
    assert_true(all.tracks.spool.has_file && all.tracks.all.count == 2 + 100);
    for (size_t id = 2; id < all.tracks.all.count; id++)
        assert_true(all.tracks.all.items[id].tasks == 500 && all.heard[id].values == 500);
}

// Each half of a switch may be missing, and names any task.
static void tell_random_switch(struct bed *bed, uint32_t thread)
{
    struct actor *actor = &bed->threads.items[thread];
    uint64_t time = bed->now += bed_random(bed, 3);
    if (bed_random(bed, 4))
        TELL(bed, thread, time, TASK_OUT, bed_random(bed, 6), bed_random(bed, 5), LOCK);
    for (uint64_t i = bed_random(bed, actor->depth + 1); i--; actor->depth--)
        TELL(bed, thread, time, SUSPEND, 0);
    for (uint64_t i = bed_random(bed, 4); i--; actor->depth++)
        OPEN(bed, thread, time, RESUME, 1 + bed_random(bed, 2));
    if (bed_random(bed, 4))
        TELL(bed, thread, time, TASK_IN, bed_random(bed, 6), ENTRY, bed_random(bed, 5),
             bed_random(bed, 99), bed_random(bed, 99), LOCK, 0, 0, bed_random(bed, 16));
    TELL(bed, thread, time, VALUE, ENTRY);
}

static void any_stream_gives_whole_tracks_and_loses_no_record(void **state)
{
    struct bed *bed = *state;
    for (uint64_t seed = 1; seed <= 40; seed++) {
        bed_begin(bed, seed, NO_CAP);
        for (size_t round = 0; round < 300; round++) {
            uint32_t thread = round < 3 ? bed_add_thread(bed) : 1 + (uint32_t)bed_random(bed, 3);
            bed_tell_random(bed, thread, bed_random(bed, 8));
            if (!bed->threads.items[thread].off)
                tell_random_switch(bed, thread);
        }
        struct track_choice choice = {0, UINT64_MAX, seed % 3, seed % 5 ? seed % 7 : 999, NULL};
        HEAR(all, bed, choice);
        uint64_t values = 0;
        VECTOR_EACH (actor, &bed->threads)
            VECTOR_EACH (event, &actor->told)
                values += event->kind == EVENT_VALUE;
        for (size_t id = 0; id < all.tracks.all.count; id++)
            values -= all.heard[id].values;
        assert_int_equal(values, 0);
        choice.begin = bed_random(bed, bed->now);
        choice.end = choice.begin + 1 + bed_random(bed, bed->now);
        HEAR(part, bed, choice);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BED_TEST(a_task_keeps_its_regions_and_records_across_threads),
        BED_TEST(a_window_shows_what_began_before_it_and_ends_after_it),
        BED_TEST(a_task_with_no_track_stays_on_its_threads),
        BED_TEST(what_is_not_known_is_marked),
        BED_TEST(a_task_with_no_stack_runs_on_the_regions_of_others),
        BED_TEST(tasks_share_tracks_past_the_limit),
        BED_TEST(a_crowd_goes_through_the_files),
        BED_TEST(any_stream_gives_whole_tracks_and_loses_no_record),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
