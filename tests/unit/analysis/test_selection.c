// Reports of recordings on disk: stored against replayed totals, and selections against a model
// that walks the events one interval at a time.
#include "analysis/ranks.h"
#include "analysis/recorded.h"

#define FUNCTIONS 5
#define MAX_DEPTH 2000

static void damaged_totals_give_way_to_equal_ones_from_the_events(void **state)
{
    (void)state;
    STREAM(s);
    stream_fill_at_random(s, FUNCTIONS, 3000);
    record(s, STORE_TOTALS);
    OPEN(stored, (struct selection){0});
    record(s, STORE_RUBBISH);
    OPEN(replayed, (struct selection){0});
    assert_string_equal(stored.run.source, "totals");
    assert_string_equal(replayed.run.source, "events");
    assert_non_null(strstr(vector_last(&replayed.notes)->text, "totals"));

    WEFT_SCOPED(memory_drop) char *expected = json_of_tables(&stored);
    WEFT_SCOPED(memory_drop) char *found = json_of_tables(&replayed);
    assert_string_equal(found, expected);
}

struct model {
    uint64_t begin, end;
    uint32_t inside; // a function, or 0
    uint64_t calls[FUNCTIONS + 1], self[FUNCTIONS + 1], total[FUNCTIONS + 1];
    uint64_t measured, waited, held, acquisitions, team_wall;
};

struct walker {
    uint32_t stack[MAX_DEPTH];
    size_t depth;
    bool off, asking, holding;
};

// The depth at which the selected part of the stack begins, or SIZE_MAX.
static size_t selected_from(const struct model *model, const struct walker *walker)
{
    for (size_t i = 0; model->inside && i < walker->depth; i++)
        if (walker->stack[i] == model->inside)
            return i;
    return model->inside || walker->off ? SIZE_MAX : 0;
}

static void model_interval(struct model *model, const struct walker *walker,
                           const struct defs *defs, uint64_t begin, uint64_t end)
{
    size_t from = selected_from(model, walker);
    begin = begin > model->begin ? begin : model->begin;
    end = end < model->end ? end : model->end;
    if (from == SIZE_MAX || end <= begin)
        return;
    uint64_t ticks = end - begin;
    uint32_t top = walker->depth ? walker->stack[walker->depth - 1] : 0;
    model->measured += ticks;
    if (defs->regions.items[top].state == STATE_TOOL)
        return;
    model->waited += walker->asking ? ticks : 0;
    model->held += walker->holding ? ticks : 0;
    model->team_wall += defs->regions.items[top].role == ROLE_PARALLEL ? ticks : 0;
    if (defs->regions.items[top].role == ROLE_PARALLEL) // its code is the function's around it
        top = walker->depth > from + 1 ? walker->stack[walker->depth - 2] : 0;
    if (top <= FUNCTIONS)
        model->self[top] += ticks;
    for (uint32_t function = 1; function <= FUNCTIONS; function++) {
        bool open = false;
        for (size_t i = from; i < walker->depth; i++)
            open |= walker->stack[i] == function;
        model->total[function] += open ? ticks : 0;
    }
}

static void model_thread(struct model *model, const struct script *script, const struct defs *defs)
{
    struct walker walker = {0};
    VECTOR_EACH (event, &script->events) {
        if (event > script->events.items)
            model_interval(model, &walker, defs, event[-1].time, event->time);
        if (event->kind == EVENT_ENTER)
            walker.stack[walker.depth++] = event->id;
        walker.depth -= event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND;
        walker.off = event->kind == EVENT_MEASURE_OFF;
        walker.asking = event->kind == EVENT_LOCK_ASK;
        walker.holding |= event->kind == EVENT_LOCK_HOLD;
        walker.holding &= event->kind != EVENT_LOCK_RELEASE && !walker.off;
        if (event->time < model->begin || event->time >= model->end ||
            selected_from(model, &walker) == SIZE_MAX)
            continue;
        if ((event->kind == EVENT_ENTER || event->kind == EVENT_CALL) && event->id <= FUNCTIONS)
            model->calls[event->id]++;
        model->acquisitions += event->kind == EVENT_LOCK_HOLD;
    }
}

static double or_zero(double value)
{
    return isnan(value) ? 0 : value;
}

static void assert_like_model(const struct report *report, const struct model *model)
{
    for (uint32_t function = 1; function <= FUNCTIONS; function++) {
        const char name[] = {'f', (char)('0' + function), '\0'};
        struct figures figures = {0};
        if (find_figures(report, name))
            figures = figures_of(report, name);
        assert_int_equal(figures.calls, model->calls[function]);
        assert_ns(or_zero(figures.self_s), model->self[function]);
        assert_ns(or_zero(figures.total_s), model->total[function]);
    }
    struct lock_row lock = report->locks.count ? report->locks.items[0] : (struct lock_row){0};
    assert_ns(report->time.measured_s, model->measured);
    assert_ns(lock.wait_s, model->waited);
    assert_ns(lock.hold_s, model->held);
    assert_int_equal(lock.acquisitions, model->acquisitions);
    assert_ns(report->parallel_regions.count ? report->parallel_regions.items[0].total_s : 0,
              model->team_wall);
}

static void selections_agree_with_the_model(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 5; seed++) {
        STREAM(s);
        s->random = seed;
        stream_fill_at_random(s, FUNCTIONS, 1500);
        record(s, STORE_TOTALS);
        for (size_t trial = 0; trial < 40; trial++) {
            struct model model = {.begin = trial % 4 ? stream_random(s, 15000) : 0,
                                  .inside = trial % 3 ? 0 : 2};
            model.end = model.begin + 2000 + stream_random(s, 2000);
            struct selection selection = between(model.begin, model.end);
            if (model.inside)
                vector_push(&selection.regions, "f2");
            if (trial % 5 == 0)
                vector_push(&selection.threads, "0,2-");
            for (size_t thread = 1; thread < s->scripts.count; thread++)
                if (thread != 2 || !selection.threads.count)
                    model_thread(&model, &s->scripts.items[thread], &s->defs);
            OPEN(report, selection);
            assert_like_model(&report, &model);
        }
    }
}

static void untraced_calls_count_only_when_all_are_inside(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t lock = define_region(s, "lock", ROLE_CALL, STATE_RUNNING);
    begin_thread(s, 0, "");
    PUT(s, 100, UNTRACED, lock, 0, 1);
    PUT(s, 200, UNTRACED, lock, 0, 10);
    PUT(s, 300, UNTRACED, lock, 0, 100);
    PUT(s, 400, UNTRACED, lock, 0, 1000);
    end_thread(s, 500);
    record(s, STORE_TOTALS);
    OPEN(middle, between(150, 350));
    assert_int_equal(figures_of(&middle, "lock").calls, 100);
    assert_false(figures_of(&middle, "lock").calls_exact);
    OPEN(all, between(0, 1000));
    assert_int_equal(figures_of(&all, "lock").calls, 1111);
    assert_true(figures_of(&all, "lock").calls_exact);
}

static void assert_refused(struct selection selection, const char *cause)
{
    struct report report;
    struct weft_error err;
    assert_false(report_open(folder, &selection, &report, &err));
    selection_fini(&selection);
    if (!strstr(err.text, cause))
        fail_msg("%s", err.text);
}

static void a_selection_says_when_it_finds_nothing(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t early = define_function(s, "early");
    begin_thread(s, 0, "main");
    call(s, 0, 100, early);
    end_thread(s, 600);
    defs_run(&s->defs)->end = 1000;
    defs_run(&s->defs)->events_until = 600;
    record(s, STORE_TOTALS);

    assert_refused(between(1000, 2000), "the run ended");
    assert_refused(between(700, 800), "--max-size");
    assert_refused(between(20, 10), "empty");
    struct selection selection = between(200, 300);
    vector_push(&selection.regions, "ear*");
    assert_refused(selection, "matches nothing");
    selection = between(200, 900);
    vector_push(&selection.regions, "ear*");
    assert_refused(selection, "past the stored events");
    selection = (struct selection){0};
    vector_push(&selection.threads, "ma*,7");
    assert_refused(selection, "no thread matches '7'");

    OPEN(report, between(50, 900));
    assert_false(report.selection.complete);
    assert_ns(report.selection.to_s, 600);
    assert_non_null(strstr(report.notes.items[0].text, "past the stored events"));
    assert_ns(figures_of(&report, "early").total_s, 50);
    assert_false(figures_of(&report, "early").calls_exact);
    OPEN(stored_part, between(0, 500));
    assert_true(figures_of(&stored_part, "early").calls_exact);
}

static void an_unfinished_run_has_lower_bounds(void **state)
{
    (void)state;
    STREAM(s);
    stream_fill_at_random(s, FUNCTIONS, 300);
    defs_run(&s->defs)->finished = 0;
    record(s, STORE_TOTALS);
    OPEN(report, (struct selection){0});
    assert_string_equal(report.run.source, "totals");
    assert_false(figures_of(&report, "f1").calls_exact);
    assert_false(report.locks.items[0].waits_exact);
}

static void inside_a_limited_function_all_counts_are_lower_bounds(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t hot = define_function(s, "hot"), below = define_function(s, "below");
    limit(s, (struct def_probe){1, hot, .limited = 30, .out_ticks = 30});
    begin_thread(s, 0, "");
    enter(s, 0, hot);
    call(s, 10, 20, below);
    leave(s, 30);
    call(s, 40, 50, below); // from hot again, unseen
    end_thread(s, 60);
    record(s, STORE_TOTALS);
    struct selection selection = {0};
    vector_push(&selection.regions, "hot");
    OPEN(report, selection);
    assert_int_equal(figures_of(&report, "below").calls, 1);
    assert_false(figures_of(&report, "below").calls_exact);
}

static void a_selection_estimates_only_where_the_probe_was_limited(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t top = define_function(s, "main"), hot = define_function(s, "hot");
    uint32_t probe =
        limit(s, (struct def_probe){1, hot, .limited = 100, .changes = 2, .turns_ticks = 500,
                                    .window_ticks = 50, .windows = 9, .unseen_calls = 900});
    defs_add(&s->defs, DEFS_SWITCH, &(struct def_switch){probe, 100, PROBE_TURNS});
    defs_add(&s->defs, DEFS_SWITCH, &(struct def_switch){probe, 600, PROBE_TRACED});
    for (uint64_t calls = 20; calls <= 80; calls += 60) {
        begin_thread(s, 0, "");
        enter(s, 0, top);
        call(s, 10, 20, hot);
        for (uint64_t time = 5; time < 1000; time += 10) {
            bool untraced = time > 100 && time < 600;
            if (time > 20)
                PUT(s, time, SAMPLE, untraced ? hot : top, 0, 10, 0, 10, untraced);
            if (time == 705)
                PUT(s, time, UNTRACED, hot, 0, calls);
            if (time == 805)
                call(s, 806, 810, hot);
        }
        leave(s, 1000);
        end_thread(s, 1000);
    }
    record(s, STORE_TOTALS);

    OPEN(during, between(200, 400));
    assert_ns(figures_of(&during, "hot").self_s, 400);
    assert_int_equal(figures_of(&during, "hot").self_verdict.accuracy, ACCURACY_ESTIMATE);
    assert_int_equal(figures_of(&during, "hot").calls_accuracy, ACCURACY_AT_LEAST);
    OPEN(before, between(0, 90));
    OPEN(after, between(650, 1000));
    const struct report *traced[] = {&before, &after};
    for (size_t i = 0; i < COUNT_OF(traced); i++) {
        struct figures figures = figures_of(traced[i], "hot");
        assert_true(figures.calls == 2 && figures.calls_exact && figures.times_exact);
    }
    struct selection selection = {0};
    vector_push(&selection.threads, "1");
    OPEN(second, selection);
    assert_int_equal(figures_of(&second, "hot").calls, 2 + 80 + 720);
    assert_int_equal(figures_of(&second, "hot").calls_accuracy, ACCURACY_ESTIMATE);
}

static void brief_waits_count_only_when_all_are_inside(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t lock = define_region(s, "lock", ROLE_CALL, STATE_SYNC);
    uint32_t mutex = define_object(s, OBJECT_MUTEX, "m");
    begin_thread(s, 0, "");
    for (uint64_t i = 1; i <= 4; i++) {
        PUT(s, 100 * i, UNTRACED, lock, mutex, 10);
        PUT(s, 100 * i, LOCK_BRIEF, mutex, 0, i, 10 * i, lock);
    }
    end_thread(s, 500);
    record(s, STORE_TOTALS);
    OPEN(middle, between(190, 350));
    assert_int_equal(middle.locks.items[0].contended, 3);
    assert_ns(middle.locks.items[0].wait_s, 30);
    assert_false(middle.locks.items[0].waits_exact);
    OPEN(all, between(0, 1000));
    assert_ns(all.locks.items[0].wait_s, 100);
    assert_true(all.locks.items[0].waits_exact);
}

// Rank 0 sends rank 1 a traced message, and then ten untraced ones in each microsecond.
static void a_selection_of_a_job_raises_no_alarm(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t main = define_function(s, "main"), world = define_communicator(s, "world", 2);
    uint32_t send = define_call(s, "MPI_Send", MODEL_MPI, GROUP_MESSAGE, "main", 1);
    uint32_t receive = define_call(s, "MPI_Recv", MODEL_MPI, GROUP_MESSAGE, "main", 2);
    begin_rank(s, 1, 0, 2);
    enter(s, 0, main);
    TRACED(s, send, SEND, world, 1, 0, 8);
    for (uint64_t time = 1000; time <= 4000; time += 1000) {
        PUT(s, time - 400, SAMPLE, send, 0, 90, 0, 90, true);
        PUT(s, time, CALLS, send, 10, 100);
        PUT(s, time, TRAFFIC, send, TRAFFIC_SENT, world, 0, 0, 1, size_class(8), 10, 80);
    }
    leave(s, 4000);
    end_thread(s, 4000);
    begin_rank(s, 1, 1, 2);
    PUT(s, 4000, TRAFFIC, receive, TRAFFIC_RECEIVED, world, 0, 0, 0, size_class(8), 41, 328);
    end_thread(s, 4000);
    record(s, STORE_TOTALS);

    OPEN(part, between(1500, 3800));
    const struct messages_row *messages = &part.communication.messages;
    assert_true(messages->sent.count == 10 && !messages->exact);
    assert_true(!messages->unmatched && messages->unmatched_exact);
    assert_ns(figures_of(&part, "MPI_Send").total_s, 90 + 100 + 90);
    assert_false(figures_of(&part, "MPI_Send").total_exact || part.time.states_exact);

    struct selection first = {0};
    vector_push(&first.ranks, "0");
    OPEN(rank, first);
    messages = &rank.communication.messages;
    assert_true(messages->sent.count == 41 && messages->exact && !messages->unmatched);
    assert_int_equal(rank.communication.ranks.count, 1);
    assert_ns(figures_of(&rank, "MPI_Send").total_s, 410);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damaged_totals_give_way_to_equal_ones_from_the_events),
        cmocka_unit_test(selections_agree_with_the_model),
        cmocka_unit_test(untraced_calls_count_only_when_all_are_inside),
        cmocka_unit_test(a_selection_says_when_it_finds_nothing),
        cmocka_unit_test(an_unfinished_run_has_lower_bounds),
        cmocka_unit_test(inside_a_limited_function_all_counts_are_lower_bounds),
        cmocka_unit_test(a_selection_estimates_only_where_the_probe_was_limited),
        cmocka_unit_test(brief_waits_count_only_when_all_are_inside),
        cmocka_unit_test(a_selection_of_a_job_raises_no_alarm),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
