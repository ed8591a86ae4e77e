// The rows of functions, paths, threads and the run.
#include "analysis/checks.h"

static void overloads_merge_and_namesakes_do_not(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t outer = define_function(s, "add"), inner = define_function(s, "add");
    uint32_t helpers[3];
    for (size_t i = 0; i < 3; i++)
        helpers[i] = define_function(s, "helper");
    struct def_site *sites = s->defs.sites.items;
    sites[helpers[0]].file = "src/a.c";
    sites[helpers[1]].file = "src/b.c";
    sites[helpers[2]].module =
        defs_add(&s->defs, DEFS_MODULE, &(struct def_module){.name = "libx.so"});
    begin_thread(s, 0, "");
    enter(s, 0, outer);
    call(s, 10, 30, inner);
    leave(s, 35);
    call(s, 40, 47, inner);
    enter(s, 50, helpers[0]);
    call(s, 51, 53, helpers[1]);
    call(s, 53, 57, helpers[2]);
    leave(s, 57);
    REPORT(report, s);

    assert_int_equal(report.functions.count, 4);
    assert_int_equal(figures_of(&report, "add").calls, 3);
    assert_ns(figures_of(&report, "add").self_s, 42);
    assert_ns(figures_of(&report, "add").total_s, 42);
    assert_int_equal(report.functions.items[0].variants, 2);
    assert_ns(figures_of(&report, "helper (a.c)").total_s, 7);
    assert_ns(figures_of(&report, "helper (b.c)").total_s, 2);
    assert_ns(figures_of(&report, "helper (libx.so)").total_s, 4);
}

// The monitor finds source files after the calls have been added up.
static void namesakes_keep_their_totals_when_files_come_late(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t outer = define_function(s, "helper"), inner = define_function(s, "helper");
    begin_thread(s, 0, "");
    enter(s, 0, outer);
    call(s, 10, 30, inner);
    leave(s, 35);
    TOTALS(totals, s);
    s->defs.sites.items[outer].file = "a.c";
    s->defs.sites.items[inner].file = "b.c";
    WEFT_SCOPED(report_fini) struct report report;
    report_from_totals(&s->defs, &totals, &report);
    assert_ns(figures_of(&report, "helper (a.c)").total_s, 35);
    assert_ns(figures_of(&report, "helper (b.c)").total_s, 20);
    assert_true(figures_of(&report, "helper (b.c)").times_exact);
}

static void code_without_a_symbol_is_placed_under_its_heaviest_named_caller(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t blur = define_function(s, "blur"), crop = define_function(s, "crop");
    uint32_t between = define_function(s, "app+0x10"), hot = define_function(s, "app+0x20");
    begin_thread(s, 0, "");
    enter(s, 0, blur);
    enter(s, 0, between);
    call(s, 0, 90, hot);
    leave(s, 90);
    leave(s, 90);
    enter(s, 90, crop);
    call(s, 90, 99, hot);
    leave(s, 100);
    REPORT(report, s);
    assert_string_equal(report.functions.items[0].under, "blur");
    assert_null(report.functions.items[1].under);
}

static void a_call_that_may_wait_is_one_function(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t quick = define_region(s, "lock", ROLE_CALL, STATE_RUNNING);
    uint32_t waiting = define_region(s, "lock", ROLE_CALL, STATE_SYNC);
    uint32_t idle = define_region(s, "idle", ROLE_PSEUDO, STATE_IDLE);
    begin_thread(s, 0, "");
    call(s, 0, 1, quick);
    call(s, 1, 11, waiting);
    call(s, 11, 111, idle);
    REPORT(report, s);
    assert_int_equal(report.functions.count, 1);
    assert_int_equal(figures_of(&report, "lock").calls, 2);
    assert_string_equal(report.functions.items[0].state, "sync");
    assert_ns(report.time.states_s[STATE_SYNC], 10);
    assert_ns(report.time.states_s[STATE_IDLE], 100);
}

static void calls_without_time_are_marked(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t untimed = define_function(s, "untimed");
    uint32_t sampled = define_region(s, "read", ROLE_CALL, STATE_IO);
    begin_thread(s, 0, "");
    put(s, 1, EVENT_CALL, untimed);
    enter(s, 2, sampled);
    PUT(s, 12, IO, IO_READ, 0, 4096);
    leave(s, 12);
    PUT(s, 20, UNTRACED, sampled, 0, 3);
    REPORT(report, s);

    struct figures figures = figures_of(&report, "untimed");
    assert_true(figures.calls == 1 && figures.calls_exact);
    assert_true(isnan(figures.self_s) && isnan(figures.total_s) && isnan(figures.self.mean_s));
    figures = figures_of(&report, "read");
    assert_true(figures.calls == 4 && figures.calls_exact && !figures.times_exact);
    assert_near(figures.time_coverage, 0.25);
    assert_true(report.io.count == 1 && !report.io.items[0].exact);
    assert_int_equal(report.io.items[0].read_bytes, 4096);
}

static void without_samples_a_limited_function_and_its_callers_have_bounds(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t top = define_function(s, "main"), hot = define_function(s, "hot");
    uint32_t caller = define_function(s, "caller"), back = define_function(s, "back");
    limit(s, (struct def_probe){1, hot, .limited = 250, .out_ticks = 750});
    begin_thread(s, 0, "");
    enter(s, 0, top);
    enter(s, 0, caller);
    enter(s, 10, hot);
    enter(s, 11, back);
    call(s, 12, 13, hot); // folded in the tree, yet a caller
    leave(s, 300);
    leave(s, 310);
    leave(s, 1000);
    leave(s, 1000);
    REPORT(report, s);

    assert_false(figures_of(&report, "hot").calls_exact);
    assert_near(figures_of(&report, "hot").coverage, 0.25);
    assert_true(figures_of(&report, "caller").calls_exact);
    assert_int_equal(figures_of(&report, "caller").self_verdict.accuracy, ACCURACY_AT_MOST);
    assert_int_equal(figures_of(&report, "back").self_verdict.accuracy, ACCURACY_AT_MOST);
    assert_int_equal(figures_of(&report, "hot").total_verdict.accuracy, ACCURACY_AT_LEAST);
    assert_int_equal(figures_of(&report, "hot").self_verdict.accuracy, ACCURACY_AT_LEAST);
    assert_true(figures_of(&report, "caller").total_exact);
    assert_false(figures_of(&report, "caller").times_exact);
    assert_true(report.probes.count == 1 && report.run.complete);
}

static void spread_is_over_the_threads_that_ran_it(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t work = define_function(s, "work"), leaf = define_function(s, "leaf");
    const uint64_t lengths[] = {10, 20, 90};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        begin_thread(s, 0, "");
        enter(s, 0, work);
        call(s, 0, 5, leaf);
        leave(s, lengths[i]);
        end_thread(s, 100);
    }
    begin_thread(s, 0, "bystander");
    REPORT(report, s);

    struct figures figures = figures_of(&report, "work");
    assert_int_equal(figures.threads, 3);
    assert_ns(figures.total.min_s, 10);
    assert_ns(figures.total.mean_s, 40);
    assert_ns(figures.self.max_s, 85);
    assert_int_equal(report.threads.count, 4);
    assert_ns(report.threads.items[1].functions.items[0].self_s, 15);
    assert_ns(report.time.outside_s, 280);
    assert_int_equal(report.paths.count, 2);
    assert_ns(report.paths.items[0].total_s, 120);
    assert_int_equal(report.paths.items[1].parent, report.paths.items[0].id);
}

static void exec_makes_no_new_process(void **state)
{
    (void)state;
    STREAM(s);
    s->defs.processes.items[1].ending = ENDING_REPLACED;
    const struct def_process later[] = {
        {.pid = 100}, {.pid = 101, .ending = ENDING_EXITED}, {.pid = 101}}; // a pid used again
    begin_thread(s, 0, "");
    for (size_t i = 0; i < COUNT_OF(later); i++) {
        uint32_t thread = begin_thread(s, 0, "");
        s->defs.threads.items[thread].process = defs_add(&s->defs, DEFS_PROCESS, &later[i]);
    }
    REPORT(report, s);
    assert_int_equal(report.run.processes, 3);
    assert_int_equal(report.run.threads, 3);
    assert_int_equal(report.processes.count, 4);
}

static void any_loss_makes_a_run_incomplete(void **state)
{
    (void)state;
    for (int loss = 0; loss <= 4; loss++) {
        STREAM(s);
        struct def_run *run = defs_run(&s->defs);
        run->status = 3;
        run->finished = loss != 1;
        run->ending = loss == 2 ? ENDING_SIGNALED : ENDING_EXITED;
        run->events_until = loss == 3;
        defs_add(&s->defs, DEFS_NOTE,
                 &(struct def_note){loss == 4 ? NOTE_LOST : NOTE_MISSING, "x"});
        REPORT(report, s);
        assert_int_equal(report.run.complete, loss == 0);
        assert_int_equal(report.run.totals_complete, loss == 0 || loss == 3);
    }
}

static void values_leave_out_what_is_not_finite(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t name = defs_add(&s->defs, DEFS_TEXT, &(struct def_text){"residual"});
    const double values[] = {NAN, 4, -2, 1, INFINITY};
    begin_thread(s, 0, "");
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        uint64_t bits;
        memcpy(&bits, &values[i], sizeof bits);
        PUT(s, i, VALUE, name, bits);
    }
    REPORT(report, s);
    const struct value_row *row = report.values.items;
    assert_true(row->count == 3 && row->not_finite == 2);
    assert_true(row->min == -2 && row->mean == 1 && row->max == 4 && row->last == 1);
}

static void a_function_has_the_time_of_the_regions_in_its_code(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t body = define_function(s, "body"), leaf = define_function(s, "leaf");
    uint32_t loop = define_region(s, "loop", ROLE_LOOP, STATE_RUNNING);
    uint32_t barrier = define_region(s, "barrier", ROLE_BARRIER, STATE_SYNC);
    uint32_t step = define_region(s, "step", ROLE_ANNOTATION, STATE_RUNNING);
    begin_thread(s, 0, "");
    enter(s, 0, body);
    enter(s, 1, loop);
    enter(s, 11, step);
    enter(s, 111, leaf);
    enter(s, 113, loop); // the same nodes of the tree, in another function
    call(s, 116, 1116, step);
    leave(s, 1116);
    leave(s, 1116);
    leave(s, 1116);
    leave(s, 1116);
    call(s, 1116, 1146, barrier);
    leave(s, 1146);
    call(s, 1146, 1153, loop); // in no function
    REPORT(report, s);

    assert_ns(figures_of(&report, "body").self_s, 111);
    assert_ns(figures_of(&report, "body").self_shared_s, 110);
    assert_ns(figures_of(&report, "leaf").self_s, 1005);
    assert_ns(report.regions.items[0].figures.self_s, 1100);
    assert_ns(report.constructs.items[0].figures.self_s, 20);
    assert_ns(report.constructs.items[0].figures.self_shared_s, 13);
    const uint64_t flat[] = {1005, 111, 30, 7};
    assert_int_equal(report.profile.count, COUNT_OF(flat));
    for (size_t i = 0; i < COUNT_OF(flat); i++) {
        assert_ns(report.profile.items[i].figures.self_s, flat[i]);
        assert_ns(report.threads.items[0].functions.items[i].self_s, flat[i]);
    }
}

static void a_probe_limited_in_a_loop_marks_the_function_around_it(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t body = define_function(s, "body"), hot = define_function(s, "hot");
    uint32_t loop = define_region(s, "loop", ROLE_LOOP, STATE_RUNNING);
    limit(s, (struct def_probe){1, hot, .limited = 20, .out_ticks = 30});
    begin_thread(s, 0, "");
    enter(s, 0, body);
    enter(s, 0, loop);
    call(s, 10, 20, hot);
    end_thread(s, 100);
    REPORT(report, s);
    assert_int_equal(figures_of(&report, "body").self_verdict.accuracy, ACCURACY_AT_MOST);
}

static void what_runs_after_a_limit_may_hold_the_limited_function(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t early = define_function(s, "early"), late = define_function(s, "late");
    uint32_t hot = define_function(s, "hot"), below = define_function(s, "below");
    limit(s, (struct def_probe){1, hot, .limited = 20, .out_ticks = 30});
    begin_thread(s, 0, "");
    call(s, 0, 10, early);
    enter(s, 10, hot);
    call(s, 11, 12, below);
    leave(s, 20);
    enter(s, 30, late); // which calls hot, unseen
    call(s, 40, 41, below);
    leave(s, 100);
    REPORT(report, s);

    assert_true(figures_of(&report, "early").times_exact);
    assert_true(figures_of(&report, "late").total_exact);
    assert_false(figures_of(&report, "late").times_exact);
    assert_false(report.threads.items[0].functions.items[0].times_exact);
    const struct path_row *paths = report.paths.items;
    assert_string_equal(paths[1].name, "below");
    assert_true(!paths[0].exact && !paths[0].lacks_calls && !paths[0].has_strays);
    assert_true(!paths[1].exact && paths[1].has_strays);
    assert_non_null(strstr(report.notes.items[0].text, "of hot, and there are no samples"));
}

static void a_nameless_body_is_placed_under_the_function_of_its_construct(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t body = define_function(s, ".omp_task_entry."), other = define_function(s, "other");
    uint32_t task = define_region(s, "omp task", ROLE_TASK, STATE_RUNNING);
    s->defs.sites.items[s->defs.regions.items[task].site].function = "solve";
    begin_thread(s, 0, "");
    enter(s, 0, other);
    enter(s, 0, task);
    call(s, 0, 90, body);
    REPORT(report, s);
    assert_string_equal(report.functions.items[0].under, "solve");
}

static void calls_that_were_only_counted_mark_their_callers(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t top = define_function(s, "main"), pump = define_function(s, "pump");
    uint32_t step = define_region(s, "step", ROLE_ANNOTATION, STATE_RUNNING);
    uint32_t sampled = define_region(s, "read", ROLE_CALL, STATE_IO);
    begin_thread(s, 0, "");
    enter(s, 0, top);
    enter(s, 0, pump);
    enter(s, 0, step);
    call(s, 0, 10, sampled);
    PUT(s, 900, UNTRACED, sampled, 0, 80);
    PUT(s, 900, LOCK_BRIEF, 0, 0, 80, 700, sampled);
    end_thread(s, 1000);
    REPORT(report, s);
    assert_true(figures_of(&report, "main").times_exact);
    assert_true(figures_of(&report, "pump").total_exact);
    assert_false(figures_of(&report, "pump").times_exact);
    assert_int_equal(report.notes.items[0].rank, NOTE_MISSING);
    assert_non_null(strstr(report.notes.items[0].text, "calls of read"));
    assert_ns(figures_of(&report, "read").untraced_s, 700);
    assert_ns(report.io.items[0].total_s, 710);
}

static void a_few_counted_calls_leave_their_caller_an_estimate(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t quick = define_region(s, "lock", ROLE_CALL, STATE_RUNNING);
    uint32_t waiting = define_region(s, "lock", ROLE_CALL, STATE_SYNC);
    begin_thread(s, 0, "");
    enter(s, 0, define_function(s, "work"));
    call(s, 0, 10, quick);
    call(s, 10, 5010, waiting);
    PUT(s, 9000, UNTRACED, quick, 0, 20);
    REPORT(report, s);
    struct verdict verdict = figures_of(&report, "work").self_verdict;
    assert_int_equal(verdict.accuracy, ACCURACY_ESTIMATE);
    assert_ns(verdict.error_s, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(overloads_merge_and_namesakes_do_not),
        cmocka_unit_test(namesakes_keep_their_totals_when_files_come_late),
        cmocka_unit_test(code_without_a_symbol_is_placed_under_its_heaviest_named_caller),
        cmocka_unit_test(a_call_that_may_wait_is_one_function),
        cmocka_unit_test(calls_without_time_are_marked),
        cmocka_unit_test(without_samples_a_limited_function_and_its_callers_have_bounds),
        cmocka_unit_test(spread_is_over_the_threads_that_ran_it),
        cmocka_unit_test(exec_makes_no_new_process),
        cmocka_unit_test(any_loss_makes_a_run_incomplete),
        cmocka_unit_test(values_leave_out_what_is_not_finite),
        cmocka_unit_test(a_function_has_the_time_of_the_regions_in_its_code),
        cmocka_unit_test(a_probe_limited_in_a_loop_marks_the_function_around_it),
        cmocka_unit_test(what_runs_after_a_limit_may_hold_the_limited_function),
        cmocka_unit_test(a_nameless_body_is_placed_under_the_function_of_its_construct),
        cmocka_unit_test(calls_that_were_only_counted_mark_their_callers),
        cmocka_unit_test(a_few_counted_calls_leave_their_caller_an_estimate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
