// User-level threads: selections against a list of what each task did, and the estimates for gaps
// against numbers that are worked out by hand.
#include "analysis/recorded.h"
#include "output/sections.h"

#define TASKS 5
#define MS UINT64_C(1000000)

static uint32_t define_text(struct stream *s, const char *text)
{
    return defs_add(&s->defs, DEFS_TEXT, &(struct def_text){text});
}

static uint32_t define_hook(struct stream *s, const char *name, enum hook_group group)
{
    return defs_add(
        &s->defs, DEFS_REGION,
        &(struct def_region){name, 0, ROLE_CALL, MODEL_TASKS, STATE_OVERHEAD, 0, .group = group});
}

static struct task_figures kind_of(const struct report *report, const char *entry)
{
    VECTOR_EACH (row, &report->tasks.kinds)
        if (!strcmp(row->entry, entry))
            return row->figures;
    return (struct task_figures){0};
}

struct spell { // one state of one task
    uint64_t task, begin, end;
    enum task_state state;
    bool in_body; // that function is open, and comes back
};

struct history {
    VECTOR(struct spell) spells;
    uint64_t since[TASKS + 1], end;
    uint32_t entries[2], bodies[2], scheduler, queue;
    bool has_run[TASKS + 1];
};

static void history_fini(struct history *history)
{
    vector_fini(&history->spells);
}

// Returns how much of the absence the task was ready.
static uint64_t end_absence(struct stream *s, struct history *h, uint64_t task, uint64_t time,
                            bool in_body)
{
    uint64_t since = h->since[task];
    uint64_t woken = h->has_run[task] ? since + 1 + stream_random(s, time - since - 1) : since;
    vector_push(&h->spells, (struct spell){task, since, woken, TASK_BLOCKED, in_body});
    vector_push(&h->spells, (struct spell){task, woken, time, TASK_READY, in_body});
    return time - woken;
}

// A task is named in the middle of its first stretch, as one of a template library's is.
static uint64_t run_once(struct stream *s, struct history *h, uint64_t task, uint64_t time)
{
    uint64_t end = time + 20 + stream_random(s, 200), entry = h->entries[task % 2];
    uint64_t ready = end_absence(s, h, task, time, h->has_run[task]);
    uint64_t blocked = time - h->since[task] - ready;
    PUT(s, time, TASK_OUT, 0, TASK_BLOCKED);
    put(s, time, EVENT_SUSPEND, 0);
    if (h->has_run[task]) {
        put(s, time, EVENT_RESUME, h->bodies[task % 2]);
        PUT(s, time, TASK_IN, task, entry, 1, blocked, ready, h->queue, 0, 0,
            TASK_IN_SEEN | TASK_IN_WOKEN);
    } else {
        PUT(s, time, TASK_IN, task, 0, 0, 0, ready, 0, 0, 0, TASK_IN_SEEN);
        enter(s, time, h->bodies[task % 2]);
        PUT(s, time + 15, TASK_NAME, task, entry, 0, task == 3 ? define_text(s, "third") : 0, 0, 0,
            1, 0, TASK_DECLARED);
    }
    PUT(s, end, TASK_OUT, task, TASK_BLOCKED, h->queue);
    put(s, end, EVENT_SUSPEND, 0);
    put(s, end, EVENT_RESUME, h->scheduler);
    PUT(s, end, TASK_IN, 0, 0, 1, end - time, 0, 0, 0, 0, TASK_IN_SEEN);
    vector_push(&h->spells, (struct spell){task, time, end, TASK_RUNNING, true});
    h->has_run[task] = true;
    return h->since[task] = end;
}

// Tasks that move between two threads, and are still alive at the end.
static struct history make_history(struct stream *s)
{
    struct history h = {.entries = {define_text(s, "even"), define_text(s, "odd")},
                        .bodies = {define_function(s, "even"), define_function(s, "odd")},
                        .scheduler = define_function(s, "schedule"),
                        .queue = define_object(s, OBJECT_CHANNEL, "queue")};
    for (int thread = 0; thread < 2; thread++) {
        begin_thread(s, 0, "worker");
        enter(s, 0, h.scheduler);
    }
    uint64_t time = 0;
    for (uint64_t step = 0; step < 60; step++) {
        s->thread = 1 + (uint32_t)stream_random(s, 2);
        uint64_t task = 1 + (step < TASKS ? step : stream_random(s, TASKS));
        time = run_once(s, &h, task, time + 5 + stream_random(s, 50));
    }
    h.end = time + 100;
    for (uint64_t task = 1; task <= TASKS; task++) {
        uint64_t ready = end_absence(s, &h, task, h.end, false);
        PUT(s, h.end, TASK_LEFT, task, h.entries[task % 2], TASK_READY,
            h.end - h.since[task] - ready, ready, h.queue);
    }
    for (s->thread = 1; s->thread <= 2; s->thread++) {
        leave(s, h.end + 1);
        end_thread(s, h.end + 1);
    }
    return h;
}

#define HISTORY(name, s) WEFT_SCOPED(history_fini) struct history name = make_history(s)

static uint64_t overlap(const struct spell *spell, uint64_t begin, uint64_t end)
{
    begin = spell->begin > begin ? spell->begin : begin;
    end = spell->end < end ? spell->end : end;
    return end > begin ? end - begin : 0;
}

// `tasks` has a bit for each that is selected.
static void check_entry(const struct report *report, const struct history *h, unsigned tasks,
                        uint64_t begin, uint64_t end, unsigned parity)
{
    const char *entry = parity ? "odd" : "even";
    uint64_t ticks[TASK_ENDED] = {0}, switches = 0, away = 0, count = 0;
    VECTOR_EACH (spell, &h->spells) {
        if (!(tasks >> spell->task & 1) || spell->task % 2 != parity)
            continue;
        ticks[spell->state] += overlap(spell, begin, end);
        away += spell->state != TASK_RUNNING && spell->in_body ? overlap(spell, begin, end) : 0;
        switches += spell->state == TASK_RUNNING && spell->begin >= begin && spell->begin < end;
    }
    for (unsigned task = 1; task <= TASKS; task++)
        count += tasks >> task & 1 && task % 2 == parity;
    struct task_figures kind = kind_of(report, entry);
    assert_int_equal(kind.count.count, count);
    assert_ns(kind.running.time_s, ticks[TASK_RUNNING]);
    assert_ns(kind.ready.time_s, ticks[TASK_READY]);
    assert_ns(kind.blocked.time_s, ticks[TASK_BLOCKED]);
    assert_int_equal(kind.switches.count, switches);
    assert_int_equal(kind.running.accuracy | kind.ready.accuracy | kind.switches.accuracy,
                     ACCURACY_EXACT);
    double waited_s = 0;
    VECTOR_EACH (wait, &report->tasks.waits)
        waited_s += strcmp(wait->entry, entry) ? 0 : wait->blocked.time_s;
    assert_ns(waited_s, ticks[TASK_BLOCKED]);
    const struct figures *body = find_figures(report, entry);
    assert_ns(body ? fmax(body->self_s, 0) : 0, ticks[TASK_RUNNING]);
    assert_ns(body ? fmax(body->switched_out_s, 0) : 0, away);
}

static void a_selection_has_its_part_of_every_stretch_and_absence(void **state)
{
    (void)state;
    static const struct {
        const char *words;
        unsigned tasks;
    } choices[] = {{NULL, 076}, {"2", 04}, {"od?", 052}, {"third,4-", 070}};
    STREAM(s);
    HISTORY(h, s);
    record(s, STORE_TOTALS);
    OPEN(whole, (struct selection){0});
    check_entry(&whole, &h, 076, 0, h.end, 0);
    check_entry(&whole, &h, 076, 0, h.end, 1);
    for (size_t trial = 0; trial < 200; trial++) {
        // Half of the edges lie among the first stretches, where tasks have no name yet.
        uint64_t begin = stream_random(s, trial & 4 ? 600 : h.end - 1);
        uint64_t end = begin + 1 + stream_random(s, trial & 8 ? 100 : h.end - begin);
        struct selection selection = between(begin, end);
        if (choices[trial % 4].words)
            vector_push(&selection.tasks, choices[trial % 4].words);
        OPEN(report, selection);
        check_entry(&report, &h, choices[trial % 4].tasks, begin, end, 0);
        check_entry(&report, &h, choices[trial % 4].tasks, begin, end, 1);
        assert_int_equal(kind_of(&report, "(unnamed)").switches.count, 0);
        assert_true(!choices[trial % 4].words || !find_figures(&report, "schedule"));
    }
}

static void replayed_tasks_are_the_stored_ones(void **state)
{
    (void)state;
    STREAM(s);
    HISTORY(h, s);
    record(s, STORE_TOTALS);
    OPEN(stored, (struct selection){0});
    OPEN(replayed, (struct selection){.has_from = true});
    assert_ns(replayed.run.wall_s, h.end + 1);
    replayed.selection.active = false;
    WEFT_SCOPED(memory_drop) char *expected = json_of_tables(&stored);
    WEFT_SCOPED(memory_drop) char *found = json_of_tables(&replayed);
    assert_string_equal(found, expected);
}

static void a_region_has_the_tasks_that_were_inside_it(void **state)
{
    (void)state;
    STREAM(s);
    HISTORY(h, s);
    record(s, STORE_TOTALS);
    struct selection selection = between(300, h.end / 2);
    vector_push(&selection.regions, "odd");
    OPEN(report, selection);
    uint64_t running = 0, away = 0;
    VECTOR_EACH (spell, &h.spells)
        if (spell->task % 2 && spell->in_body)
            *(spell->state == TASK_RUNNING ? &running : &away) += overlap(spell, 300, h.end / 2);
    assert_int_equal(report.tasks.kinds.count, 1);
    assert_ns(kind_of(&report, "odd").running.time_s, running);
    assert_ns(figures_of(&report, "odd").switched_out_s, away);
}

static void one_task_has_its_states_in_order(void **state)
{
    (void)state;
    STREAM(s);
    HISTORY(h, s);
    record(s, STORE_TOTALS);
    struct selection selection = between(500, h.end - 500);
    vector_push(&selection.tasks, "third");
    OPEN(report, selection);
    size_t count = 0;
    VECTOR_EACH (spell, &h.spells) {
        if (spell->task != 3 || !overlap(spell, 500, h.end - 500))
            continue;
        assert_true(count < report.tasks.states.count);
        const struct task_state_row *row = &report.tasks.states.items[count++];
        assert_int_equal(row->state_id, spell->state);
        assert_ns(row->begin_s, spell->begin > 500 ? spell->begin : 500);
        assert_ns(row->duration_s, overlap(spell, 500, h.end - 500));
        assert_true(row->exact && (spell->state != TASK_BLOCKED || !strcmp(row->id.name, "queue")));
    }
    assert_true(count > 10 && count == report.tasks.states.count);
    assert_string_equal(report.tasks.singles.items[0].task.name, "third");
}

static void declare(struct stream *s, uint64_t time, uint64_t task, uint32_t entry)
{
    PUT(s, time, TASK_NAME, task, entry, 0, 0, 0, 0, 1, 0, TASK_DECLARED);
}

// A stretch of a task with no open function.
static void stretch(struct stream *s, uint64_t begin, uint64_t end, struct record_TASK_IN in)
{
    PUT(s, begin, TASK_OUT, 0, TASK_BLOCKED);
    PUT(s, begin, TASK_IN, in.task, in.entry, 0, in.blocked, in.ready, in.object, 0, 0, in.flags);
    PUT(s, end, TASK_OUT, in.task, TASK_BLOCKED);
    PUT(s, end, TASK_IN, 0, 0, 0, end - begin, 0, 0, 0, 0, in.flags & TASK_IN_SEEN);
}

static void windows_stand_for_the_gaps(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t hot = define_text(s, "hot"), early = define_text(s, "early");
    uint32_t parked = define_text(s, "parked"), work = define_function(s, "work");
    uint32_t queue = define_object(s, OBJECT_CHANNEL, "queue");
    uint32_t stop = define_object(s, OBJECT_CONDITION, "stop");
    begin_thread(s, 0, "other");
    end_thread(s, 1);
    begin_thread(s, 0, "main");
    for (uint64_t task = 1; task <= 3; task++) {
        uint32_t entry = task == 1 ? hot : task == 2 ? early : parked;
        declare(s, 10 * task, task, entry);
        stretch(s, 10 * task, 10 * task + 5,
                (struct record_TASK_IN){task, entry, .ready = 7, .flags = TASK_IN_SEEN});
    }
    PUT(s, 100, HOOKS_OUT, GROUP_TASK_SWITCH, 0);
    // A sample finds the task, which the monitor takes to have been ready all the time.
    PUT(s, 4100, TASK_OUT, 0, TASK_BLOCKED);
    PUT(s, 4100, TASK_IN, 1, hot, 0, 0, 4000, 0, 0, 0, TASK_IN_UNSURE);
    PUT(s, 4100, SAMPLE, work, 0, 100, 0, 100);
    PUT(s, 5000, TASK_OUT, 1, TASK_READY);
    PUT(s, 5000, TASK_IN, 0, 0, 0, 900, 0, 0, 0, 0, TASK_IN_UNSURE);
    PUT(s, 9100, HOOKS_IN, GROUP_TASK_SWITCH);
    for (uint64_t i = 0; i < 10; i++)
        stretch(s, 9150 + 50 * i, 9160 + 50 * i,
                (struct record_TASK_IN){1, hot, 0, 30, 10, queue,
                                        .flags = TASK_IN_SEEN | (i % 2 ? TASK_IN_MIGRATED : 0)});
    PUT(s, 10100, HOOKS_OUT, GROUP_TASK_SWITCH, 9000000);
    PUT(s, 10200, TASK_LEFT, 3, parked, TASK_BLOCKED, 10165, 0, stop, TASK_IN_UNSURE);
    end_thread(s, 10200);
    REPORT(report, s);

    struct task_figures kind = kind_of(&report, "hot");
    assert_int_equal(kind.switches.count, 1 + 10 + 90);
    assert_true(kind.switches.accuracy == ACCURACY_ESTIMATE && kind.switches.error > 10);
    assert_near(kind.switches.coverage, 12.0 / 101);
    assert_in_range(kind.migrations.count, 49, 50);
    assert_ns(kind.running.time_s, 5 + 900 + 100);
    assert_ns(kind.running.error_s, 1.96 * sqrt(1000 * 100));
    assert_near(kind.running.coverage, 105.0 / 1005);
    assert_ns(kind.ready.time_s, 7 + 100 + 1000);
    assert_ns(kind.blocked.time_s, 300 + 3000);
    assert_true(kind.ready.accuracy == ACCURACY_ESTIMATE && kind.ready.error_s > 0);
    assert_int_equal(kind.count.accuracy, ACCURACY_EXACT);
    assert_int_equal(kind.longest_accuracy, ACCURACY_AT_LEAST);
    assert_ns(kind.longest_s, 10);

    kind = kind_of(&report, "early");
    assert_true(kind.switches.count == 1 && kind.switches.accuracy == ACCURACY_EXACT);
    assert_int_equal(kind.running.accuracy | kind.ready.accuracy, ACCURACY_EXACT);

    kind = kind_of(&report, "parked");
    assert_ns(kind.blocked.time_s, 10165);
    assert_true(kind.blocked.accuracy == ACCURACY_ESTIMATE &&
                kind.switches.accuracy == ACCURACY_AT_LEAST);
    const struct task_wait_row *waits = report.tasks.waits.items;
    assert_true(!strcmp(waits[0].id.name, "stop") && !strcmp(waits[1].id.name, "queue"));
    assert_ns(waits[1].blocked.time_s, 3300);
    assert_int_equal(waits[1].waits.count, 100);
}

static void tasks_that_were_made_unseen_are_estimated(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t first = define_text(s, "first"), many = define_text(s, "many");
    uint32_t make = define_hook(s, "make", GROUP_TASK_LIFE), maker = define_function(s, "maker");
    begin_thread(s, 0, "main");
    enter(s, 0, maker);
    for (uint64_t task = 1; task <= 11; task++) {
        if (task == 2) {
            PUT(s, 15, HOOKS_OUT, GROUP_TASK_LIFE, 0);
            PUT(s, 16, HOOKS_IN, GROUP_TASK_LIFE);
        }
        put(s, 10 * task, EVENT_CALL, make); // twice for each task, as in two layers
        put(s, 10 * task, EVENT_CALL, make);
        declare(s, 10 * task, task, task == 1 ? first : many);
    }
    PUT(s, 200, TASK_NAME, 12, many, 0, 0, 0, 0, 0, 0, TASK_INFERRED);
    leave(s, 1000);
    end_thread(s, 1000);
    limit(s, (struct def_probe){1, make, PROBE_TURNS, 15, 1, .turns_ticks = 900, .window_ticks = 90,
                                .windows = 9, .unseen_calls = 180, .scatter_calls = 10});
    REPORT(report, s);
    struct task_figures kind = kind_of(&report, "many");
    assert_true(kind.count.count == 100 && kind.inferred == 1);
    assert_true(kind.count.accuracy == ACCURACY_ESTIMATE && kind.count.error > 10);
    assert_int_equal(kind.ready.accuracy, ACCURACY_AT_LEAST);
    assert_int_equal(kind_of(&report, "first").count.count, 1);
    assert_string_equal(report.probes.items[0].group, "task_life");
    // The calls are a part of their caller, seen or not.
    assert_true(figures_of(&report, "maker").times_exact);
    assert_int_equal(figures_of(&report, "make").calls, 202);
    assert_int_equal(report.notes.count, 0);
}

static void one_name_makes_one_row_and_values_wait_for_it(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t items = define_text(s, "items");
    union {
        double real;
        uint64_t bits;
    } value;
    begin_thread(s, 0, "main");
    for (uint64_t task = 1; task <= 3; task++) {
        uint64_t time = 100 * task;
        value.real = (double)task;
        PUT(s, time, TASK_IN, task, 0, 0, 0, 1, 0, 0, 0, TASK_IN_SEEN);
        PUT(s, time, VALUE, items, value.bits);
        PUT(s, time, VALUE, items, value.bits);
        declare(s, time + 1, task, task < 3 ? define_text(s, "same") : 0);
        PUT(s, time + 10, TASK_OUT, task, TASK_ENDED);
    }
    end_thread(s, 1000);
    REPORT(report, s);
    assert_int_equal(report.tasks.kinds.count, 2);
    assert_int_equal(kind_of(&report, "same").ended.count, 2);
    assert_ns(kind_of(&report, "(unnamed)").running.time_s, 10);
    const struct task_value_row *row = &report.tasks.values.items[1];
    assert_true(!strcmp(row->entry, "same") && row->count == 4 && row->sum == 6 && row->max == 2);
}

static void a_pause_in_measuring_is_no_switch(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t entry = define_text(s, "entry");
    begin_thread(s, 0, "main");
    declare(s, 0, 1, entry);
    stretch(s, 10, 20, (struct record_TASK_IN){1, entry, .ready = 10, .flags = TASK_IN_SEEN});
    PUT(s, 20, MEASURE_OFF, 0);
    PUT(s, 50, MEASURE_ON, 0);
    stretch(s, 50, 70, (struct record_TASK_IN){.task = 1, .entry = entry});
    end_thread(s, 100);
    REPORT(report, s);
    struct task_figures kind = kind_of(&report, "entry");
    assert_true(kind.switches.count == 1 && kind.switches.accuracy == ACCURACY_EXACT);
    assert_ns(kind.running.time_s, 30);
}

// Two tasks take turns ten times, and the thread does something else for `idle` after each.
static enum task_finding finding_for(uint64_t first, uint64_t second, uint64_t idle, bool are_ready)
{
    STREAM(s);
    uint32_t entries[] = {define_text(s, "first"), define_text(s, "second")};
    uint64_t since[2] = {0}, time = 0;
    begin_thread(s, 0, "main");
    for (uint64_t turn = 0; turn < 20; turn++) {
        uint64_t i = turn % 2, away = time - since[i];
        if (turn < 2)
            declare(s, time, i + 1, entries[i]);
        since[i] = time + (i ? second : first);
        stretch(s, time, since[i],
                (struct record_TASK_IN){i + 1, entries[i], 0, are_ready ? 0 : away,
                                        are_ready ? away : 0, .flags = TASK_IN_SEEN});
        time = since[i] + idle;
    }
    end_thread(s, time);
    REPORT(report, s);
    return report.tasks.summary.finding_id;
}

static void ready_time_is_explained(void **state)
{
    (void)state;
    assert_int_equal(finding_for(50 * MS, MS, 0, true), FINDING_HOG);
    assert_int_equal(finding_for(50 * MS, MS, 0, false), FINDING_NONE);
    assert_int_equal(finding_for(20 * MS, 20 * MS, 0, true), FINDING_CROWDED);
    assert_int_equal(finding_for(MS, MS, 10 * MS, true), FINDING_STARVED);
    assert_int_equal(finding_for(1000, 1000, 0, true), FINDING_NONE);
}

// A recording is untrusted: its records may come in any order and say anything but an unknown id.
static void senseless_records_do_no_harm(void **state)
{
    (void)state;
    static const uint32_t kinds[] = {EVENT_TASK_NAME, EVENT_TASK_OUT,  EVENT_TASK_IN,
                                     EVENT_TASK_IN,   EVENT_TASK_LEFT, EVENT_VALUE};
    FILE *out = fopen("/dev/null", "w");
    assert_non_null(out);
    for (uint64_t seed = 1; seed <= 20; seed++) {
        STREAM(s);
        s->random = seed;
        uint32_t function = define_function(s, "f");
        define_text(s, "entry");
        define_object(s, OBJECT_TASK, NULL);
        begin_thread(s, 0, "main");
        PUT(s, 0, TASK_IN, 1, 1);
        uint64_t depth = 0;
        for (uint64_t time = 10; time < 2000; time += 10) {
            uint32_t kind = kinds[stream_random(s, COUNT_OF(kinds))];
            uint64_t fields[RECORD_MAX_FIELDS] = {0};
            for (unsigned i = 0; i < record_layout(kind)->field_count; i++) {
                enum field_type type = record_layout(kind)->fields[i].type;
                bool is_id = type != FIELD_NUMBER && type != FIELD_DURATION;
                fields[i] = !is_id && !stream_random(s, 20) ? UINT64_MAX >> stream_random(s, 40)
                                                            : stream_random(s, is_id ? 2 : 16);
            }
            put_record(s, time, kind, fields);
            if (!stream_random(s, 10))
                put_record(s, time, stream_random(s, 2) ? EVENT_HOOKS_OUT : EVENT_HOOKS_IN,
                           (const uint64_t[RECORD_MAX_FIELDS]){GROUP_TASK_SWITCH, fields[3]});
            bool leaves = depth && stream_random(s, 2);
            put(s, time, leaves ? EVENT_SUSPEND : EVENT_RESUME, leaves ? 0 : function);
            depth = leaves ? depth - 1 : depth + 1;
        }
        while (depth--)
            leave(s, 2000);
        end_thread(s, 2000);
        record(s, STORE_TOTALS);
        struct selection selection = seed % 4 ? between(seed % 2, 1000) : (struct selection){0};
        if (seed % 4 > 1)
            vector_push(&selection.tasks, "1");
        OPEN(report, selection);
        assert_true(report.tasks.summary.figures.running.time_s <= 2001e-9);
        text_print_report(&report, &(struct text_options){TEXT_ALL_SECTIONS, SIZE_MAX}, out);
        json_print_report(&report, out);
    }
    assert_int_equal(fclose(out), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_selection_has_its_part_of_every_stretch_and_absence),
        cmocka_unit_test(replayed_tasks_are_the_stored_ones),
        cmocka_unit_test(a_region_has_the_tasks_that_were_inside_it),
        cmocka_unit_test(one_task_has_its_states_in_order),
        cmocka_unit_test(windows_stand_for_the_gaps),
        cmocka_unit_test(tasks_that_were_made_unseen_are_estimated),
        cmocka_unit_test(one_name_makes_one_row_and_values_wait_for_it),
        cmocka_unit_test(a_pause_in_measuring_is_no_switch),
        cmocka_unit_test(ready_time_is_explained),
        cmocka_unit_test(senseless_records_do_no_harm),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
