// Estimates of untraced calls and the removal of Weft's own cost, against planted truths.
#include "analysis/checks.h"

#define MS UINT64_C(1000000)

#define assert_within(value, expected, error)                                                     \
    do {                                                                                          \
        if (!(fabs((double)(value) - (double)(expected)) <= (error)))                             \
            fail_msg("%s is %.6g, not %.6g +- %.3g", #value, (double)(value), (double)(expected), \
                     (double)(error));                                                            \
    } while (0)

static void set_prices(struct stream *s, uint64_t inside, uint64_t outside, uint64_t counted,
                       uint64_t event, uint64_t sample)
{
    defs_add(&s->defs, DEFS_PRICE,
             &(struct def_price){1, 1000 * inside, 1000 * outside, 1000 * counted, 1000 * event,
                                 1000 * sample, 0});
}

// One a millisecond after `from`, in `function`, which an untraced `caller` may have called.
static void put_samples(struct stream *s, uint64_t from, uint64_t count, uint32_t function,
                        bool untraced, uint32_t caller)
{
    for (uint64_t i = 1; i <= count; i++) {
        if (caller)
            PUT(s, from + i * MS, SAMPLE_CALLER, caller, 1);
        PUT(s, from + i * MS, SAMPLE, function, 0, MS * 9 / 10, 0, MS, untraced);
    }
}

static const struct path_row *path_of(const struct report *report, const char *parent,
                                      const char *name)
{
    VECTOR_EACH (path, &report->paths)
        if (!strcmp(path->name, name) &&
            !strcmp(path->parent ? report->paths.items[path->parent - 1].name : "", parent))
            return path;
    fail_msg("no path leads from %s to %s", parent, name);
    return report->paths.items;
}

static void assert_sums_hold(const struct report *report, double slack_s)
{
    const struct time_row *time = &report->time;
    double flat_s = 0, paths_s = 0, threads_s = 0, states_s = 0;
    VECTOR_EACH (row, &report->profile)
        flat_s += isnan(row->figures.self_s) ? 0 : row->figures.self_s;
    VECTOR_EACH (path, &report->paths)
        paths_s += isnan(path->self_s) ? 0 : path->self_s;
    VECTOR_EACH (thread, &report->threads)
        VECTOR_EACH (row, &thread->functions)
            threads_s += isnan(row->self_s) ? 0 : row->self_s;
    for (size_t state = 0; state < STATE_LIMIT; state++)
        states_s += time->states_s[state];
    double in_regions_s = time->measured_s - time->outside_s - time->states_s[STATE_TOOL];
    assert_within(flat_s, in_regions_s - time->states_s[STATE_IDLE], slack_s);
    assert_within(threads_s, flat_s, slack_s);
    assert_within(paths_s, in_regions_s, slack_s);
    assert_within(states_s, time->measured_s, slack_s);
}

static void calls_add_up_the_traced_the_counted_and_the_unseen(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t counted = define_function(s, "counted"), turns = define_function(s, "turns");
    uint32_t out = define_function(s, "out"),
             lock = define_region(s, "lock", ROLE_CALL, STATE_SYNC);
    uint32_t child = defs_add(&s->defs, DEFS_PROCESS, &(struct def_process){.pid = 101});
    limit(s, (struct def_probe){1, counted, .counted_ticks = 900});
    limit(s, (struct def_probe){1, out, .out_ticks = 250});
    limit(s, (struct def_probe){1, lock, .turns_ticks = 500, .window_ticks = 100, .windows = 2,
                                .unseen_calls = 400, .scatter_calls = 10});
    for (uint32_t process = 1; process <= child; process++) {
        limit(s, (struct def_probe){process, turns, .turns_ticks = 900, .window_ticks = 100,
                                    .windows = 11, .unseen_calls = 8000,
                                    .scatter_calls = process == 1 ? 300 : 400, .doubt_calls = 50});
        uint32_t thread = begin_thread(s, 0, "");
        s->defs.threads.items[thread].process = process;
        call(s, 0, 1, turns);
        PUT(s, 900, UNTRACED, turns, 0, 1000);
    }
    s->thread = 1;
    call(s, 900, 901, counted);
    call(s, 901, 902, out);
    PUT(s, 1000, UNTRACED, counted, 0, 77);
    PUT(s, 1000, UNTRACED, lock, 0, 100);
    REPORT(report, s);

    struct figures figures = figures_of(&report, "counted");
    assert_true(figures.calls == 78 && figures.calls_exact && isnan(figures.calls_error));
    figures = figures_of(&report, "turns");
    assert_true(figures.calls == 18002 && figures.calls_accuracy == ACCURACY_ESTIMATE);
    assert_within(figures.calls_error, 2.228 * 500 + 100, 1); // t for 10 degrees of freedom
    assert_near(figures.coverage, 0.2);
    figures = figures_of(&report, "out");
    assert_true(figures.calls == 1 && figures.calls_accuracy == ACCURACY_AT_LEAST);
    assert_near(figures.coverage, 0.75);
    figures = figures_of(&report, "lock");
    assert_true(figures.calls == 500 && !figures.calls_exact);
    assert_within(figures.calls_error, 127.1, 0.1);
    assert_int_equal(report.probes.count, 5);
    assert_near(report.probes.items[0].turns_share, 0.9);
}

static void an_estimate_of_no_unseen_calls_is_a_lower_bound(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t burst = define_function(s, "burst");
    limit(s, (struct def_probe){1, burst, .turns_ticks = 900, .window_ticks = 1, .windows = 3});
    begin_thread(s, 0, "");
    PUT(s, 1000, UNTRACED, burst, 0, 500);
    REPORT(report, s);
    struct figures figures = figures_of(&report, "burst");
    assert_true(figures.calls == 500 && figures.calls_accuracy == ACCURACY_AT_LEAST);
}

static void threads_share_the_unseen_calls_as_they_do_the_windows(void **state)
{
    (void)state;
    for (uint64_t counted_ticks = 0; counted_ticks <= 100; counted_ticks += 100) {
        STREAM(s);
        uint32_t hot = define_function(s, "hot");
        // The windows saw 1,000 calls.
        limit(s, (struct def_probe){1, hot, .counted_ticks = counted_ticks, .turns_ticks = 900,
                                    .window_ticks = 100, .windows = 50, .unseen_calls = 8000});
        for (uint64_t calls = 250; calls <= 750; calls += 500) {
            begin_thread(s, 0, "");
            PUT(s, 1000, UNTRACED, hot, 0, counted_ticks ? 4 * calls : calls);
        }
        REPORT(report, s);
        const struct share_row *share = report.threads.items[0].functions.items;
        assert_int_equal(share->calls, counted_ticks ? 3000 : 2250);
        // With counted calls besides, this thread may have had all of the windows.
        assert_within(share->calls_error, counted_ticks ? 6000 : 0, 30);
    }
}

static void the_innermost_untraced_frame_owns_a_sample(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t top = define_function(s, "main"), middle = define_function(s, "middle");
    uint32_t leaf = define_function(s, "leaf"), copy = define_function(s, "memcpy");
    uint32_t plain = define_function(s, "plain");
    limit(s, (struct def_probe){1, middle, .counted_ticks = 1});
    limit(s, (struct def_probe){1, leaf, .counted_ticks = 1});
    begin_thread(s, 0, "");
    enter(s, 0, top);
    put_samples(s, 0, 500, leaf, true, middle);
    put_samples(s, 500 * MS, 200, copy, false, middle);
    put_samples(s, 700 * MS, 100, copy, false, 0);
    enter(s, 808 * MS, plain); // 1% more than the samples stand for
    for (uint64_t i = 1; i <= 192; i++) {
        PUT(s, (808 + i) * MS, SAMPLE_CALLER, middle, 0);
        PUT(s, (808 + i) * MS, SAMPLE, plain, 0, MS, 0, MS, 0);
    }
    PUT(s, 1000 * MS, UNTRACED, leaf, 0, 5000);
    PUT(s, 1000 * MS, UNTRACED, middle, 0, 5000);
    end_thread(s, 1000 * MS);
    REPORT(report, s);

    assert_string_equal(report.functions.items[0].name, "leaf");
    assert_null(find_figures(&report, "memcpy"));
    struct figures figures = figures_of(&report, "leaf");
    assert_ns(figures.self_s, 505 * MS);
    assert_true(figures.self_verdict.accuracy == ACCURACY_ESTIMATE && figures.calls_exact);
    assert_within(figures.self_verdict.error_s, 1.96 * 0.808 * sqrt(0.625 * 0.375 / 800), 1e-3);
    assert_ns(figures.user_s, 450 * MS);
    assert_ns(figures_of(&report, "main").user_s, 90 * MS);
    assert_true(figures.samples == 500 && figures.sample_coverage == 1);
    assert_ns(figures_of(&report, "middle").self_s, 202 * MS);
    assert_ns(figures_of(&report, "middle").total_s, (707 + 192) * MS);
    figures = figures_of(&report, "main");
    assert_ns(figures.self_s, 101 * MS);
    assert_ns(figures.total_s, 1000 * MS);
    assert_true(figures.total_exact && figures.self_verdict.accuracy == ACCURACY_ESTIMATE);
    assert_true(figures_of(&report, "plain").times_exact);

    assert_ns(path_of(&report, "middle", "leaf")->total_s, 505 * MS);
    assert_ns(path_of(&report, "main", "middle")->self_s, 202 * MS);
    assert_int_equal(path_of(&report, "middle", "leaf")->total_verdict.accuracy, ACCURACY_ESTIMATE);
    // What it spent in plain lies under main.
    assert_int_equal(path_of(&report, "main", "middle")->total_verdict.accuracy, ACCURACY_AT_LEAST);
    assert_int_equal(path_of(&report, "", "main")->total_verdict.accuracy, ACCURACY_EXACT);
    assert_false(report.threads.items[0].functions.items[0].times_exact);
    assert_sums_hold(&report, 1e-8);
}

static void blocked_time_does_not_go_to_hot_functions(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t top = define_function(s, "main"), hot = define_function(s, "hot");
    uint32_t lock = define_region(s, "lock", ROLE_CALL, STATE_SYNC);
    limit(s, (struct def_probe){1, hot, .counted_ticks = 1});
    begin_thread(s, 0, "");
    enter(s, 0, top);
    put_samples(s, 0, 300, hot, true, 0);
    enter(s, 900 * MS, lock); // which hot called, and which spins
    put_samples(s, 900 * MS, 100, 0, false, hot);
    leave(s, 1000 * MS);
    PUT(s, 1000 * MS, UNTRACED, hot, 0, 5000);
    REPORT(report, s);
    assert_ns(figures_of(&report, "hot").self_s, 300 * MS);
    assert_ns(figures_of(&report, "hot").total_s, 400 * MS);
    assert_int_equal(figures_of(&report, "hot").self_verdict.accuracy, ACCURACY_AT_LEAST);
    assert_near(figures_of(&report, "hot").sample_coverage, 1.0 / 3);
    assert_near(report.sampling.coverage, 1.0 / 3); // the spinning covers no running time
    assert_ns(figures_of(&report, "main").self_s, 600 * MS);
    assert_int_equal(figures_of(&report, "main").self_verdict.accuracy, ACCURACY_AT_MOST);
    assert_ns(figures_of(&report, "lock").self_s, 100 * MS);
}

static void a_traced_path_keeps_its_total_and_recursion_counts_once(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t eval = define_function(s, "eval"), hot = define_function(s, "hot");
    uint32_t hosts[] = {define_function(s, "a"), define_function(s, "b")};
    limit(s, (struct def_probe){1, hot, .counted_ticks = 1});
    limit(s, (struct def_probe){1, eval, .counted_ticks = 1});
    begin_thread(s, 0, "");
    enter(s, 0, eval);
    enter(s, 0, hosts[0]);
    put_samples(s, 0, 101, hot, true, eval);
    leave(s, 101 * MS);
    enter(s, 101 * MS, hosts[1]);
    put_samples(s, 101 * MS, 98, eval, true, hot);
    end_thread(s, 200 * MS);
    REPORT(report, s);
    assert_ns(figures_of(&report, "eval").total_s, 200 * MS);
    assert_ns(figures_of(&report, "eval").self_s, 99 * MS);
    assert_ns(figures_of(&report, "hot").total_s, 200 * MS);
    assert_ns(path_of(&report, "eval", "a")->total_s, 101 * MS);
    assert_ns(path_of(&report, "eval", "b")->total_s, 99 * MS);
    assert_ns(path_of(&report, "hot", "eval")->self_s, 99 * MS);
    assert_sums_hold(&report, 1e-8);
}

static void a_loop_and_an_idle_worker_lend_their_time(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t body = define_function(s, "body"), hot = define_function(s, "hot");
    uint32_t loop = define_region(s, "loop", ROLE_LOOP, STATE_RUNNING);
    limit(s, (struct def_probe){1, hot, .counted_ticks = 1});
    begin_thread(s, 0, "");
    enter(s, 0, body);
    enter(s, 0, loop);
    put_samples(s, 0, 75, hot, true, 0);
    put_samples(s, 75 * MS, 25, body, false, 0);
    begin_thread(s, 0, "");
    enter(s, 0, define_region(s, "idle", ROLE_PSEUDO, STATE_IDLE));
    put_samples(s, 0, 40, hot, true, 0);
    REPORT(report, s);
    assert_ns(figures_of(&report, "hot").self_s, 115 * MS);
    assert_ns(figures_of(&report, "body").self_s, 25 * MS);
    assert_int_equal(figures_of(&report, "body").self_verdict.accuracy, ACCURACY_ESTIMATE);
    assert_ns(report.constructs.items[0].figures.self_s, 25 * MS);
    assert_ns(report.threads.items[1].time.states_s[STATE_IDLE], 60 * MS);
    assert_sums_hold(&report, 1e-8);
}

// Three hosts of very different weights call two hot functions, and samples fall at random.
static void error_bars_hold_nine_times_in_ten(void **state)
{
    (void)state;
    const double shares[3][2] = {{0.6, 0.05}, {0.02, 0.9}, {0.3, 0.3}};
    const uint64_t lengths[] = {300, 40, 4};
    unsigned held = 0, tried = 0;
    double widest_s = 0;
    for (uint64_t seed = 1; seed <= 200; seed++) {
        STREAM(s);
        s->random = seed * 7919;
        uint32_t hot[] = {define_function(s, "x"), define_function(s, "y")};
        const char *const names[] = {"x", "y", "a", "b", "c"};
        double truths_s[5] = {0};
        begin_thread(s, 0, "");
        uint64_t time = 0;
        for (size_t i = 0; i < 2; i++) {
            limit(s, (struct def_probe){1, hot[i], .counted_ticks = 1});
            PUT(s, 0, UNTRACED, hot[i], 0, 1000);
        }
        for (size_t host = 0; host < 3; host++) {
            uint32_t region = define_function(s, names[2 + host]);
            enter(s, time, region);
            for (uint64_t i = 0; i < lengths[host]; i++, time += MS) {
                double draw = (double)stream_random(s, 10000) / 10000;
                bool untraced = draw < shares[host][0] + shares[host][1];
                put_samples(s, time, 1, untraced ? hot[draw >= shares[host][0]] : region, untraced,
                            0);
                truths_s[0] += shares[host][0] * 1e-3;
                truths_s[1] += shares[host][1] * 1e-3;
                truths_s[2 + host] += (1 - shares[host][0] - shares[host][1]) * 1e-3;
            }
            leave(s, time);
        }
        REPORT(report, s);
        for (size_t i = 0; i < COUNT_OF(names); i++, tried++) {
            struct figures figures = figures_of(&report, names[i]);
            held += fabs(figures.self_s - truths_s[i]) <= figures.self_verdict.error_s;
            widest_s = fmax(widest_s, figures.self_verdict.error_s);
        }
    }
    assert_true(held >= tried * 9 / 10);
    assert_true(widest_s < 0.02);
}

// The stream has the prices planted in it: 20 inside a call, 30 around it, and 25 a record.
static void the_probes_cost_comes_out_of_every_time(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t top = define_function(s, "main"), middle = define_function(s, "middle");
    uint32_t leaf = define_function(s, "leaf"), slow = define_function(s, "slow");
    uint32_t name = defs_add(&s->defs, DEFS_TEXT, &(struct def_text){"value"});
    set_prices(s, 20, 30, 2, 25, 0);
    begin_thread(s, 0, "");
    uint64_t time = 30;
    enter(s, time, top);
    for (int i = 0; i < 100; i++) {
        enter(s, time += 30, middle);
        for (int j = 0; j < 10; j++, time += 30 + 20 + 5)
            call(s, time + 30, time + 30 + 20 + 5, leaf);
        leave(s, time += 20 + 100);
    }
    enter(s, time += 30, slow);
    PUT(s, time += 25, VALUE, name, 0);
    leave(s, time += 20 + 50000);
    leave(s, time += 20 + 7);
    REPORT(report, s);

    struct figures figures = figures_of(&report, "leaf");
    assert_ns(figures.self_s, 5000);
    assert_ns(figures.self_verdict.removed_s, 20000);
    assert_ns(figures.self_verdict.error_s, 5000);
    assert_true(figures.total_verdict.accuracy == ACCURACY_ESTIMATE && figures.calls_exact);
    assert_ns(figures_of(&report, "middle").self_s, 10000);
    assert_ns(figures_of(&report, "middle").total_s, 15000);
    assert_ns(figures_of(&report, "main").self_s, 7);
    assert_ns(figures_of(&report, "main").total_s, 65007);
    figures = figures_of(&report, "slow");
    assert_ns(figures.total_s, 50000);
    assert_ns(figures.total_verdict.removed_s, 45);
    assert_true(figures.times_exact && isnan(figures.total_verdict.error_s));
    assert_ns(path_of(&report, "main", "middle")->total_s, 15000);
    assert_ns(report.time.states_s[STATE_RUNNING], 65007);
    assert_ns(report.time.removed_s, time - 65007);
    assert_false(report.time.states_exact);
    assert_sums_hold(&report, 1e-9);
}

static void a_parallel_region_is_compensated_too(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t parallel = define_region(s, "omp parallel", ROLE_PARALLEL, STATE_RUNNING);
    uint32_t leaf = define_function(s, "leaf");
    set_prices(s, 20, 30, 0, 0, 0);
    begin_thread(s, 0, "");
    enter(s, 0, parallel);
    PUT(s, 0, TEAM_FORK, 1, 1);
    PUT(s, 0, TEAM_BEGIN, 1, 0, 1);
    for (uint64_t time = 0; time < 10000; time += 100)
        call(s, time + 50, time + 100, leaf);
    leave(s, 10000);
    REPORT(report, s);
    const struct parallel_row *row = report.parallel_regions.items;
    assert_within(row->total_s, 5000e-9, 100e-9);
    assert_within(row->states_s[STATE_TOOL], 5000e-9, 100e-9);
    assert_within(row->total_error_s, 1250e-9, 25e-9);
    assert_false(row->times_exact);
}

static void recursion_is_compensated_once_and_nothing_goes_below_zero(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t walk = define_function(s, "walk"), quick = define_function(s, "quick");
    set_prices(s, 20, 30, 0, 0, 0);
    begin_thread(s, 0, "");
    for (uint64_t depth = 0; depth < 10; depth++)
        enter(s, 100 * depth, walk);
    for (uint64_t depth = 0; depth < 10; depth++)
        leave(s, 1000 + 100 * depth);
    call(s, 2000, 2005, quick);
    REPORT(report, s);
    assert_ns(figures_of(&report, "walk").total_s, 1900 - 10 * 20 - 9 * 30);
    assert_ns(figures_of(&report, "walk").self_s, 1900 - 10 * 20 - 9 * 30);
    assert_true(figures_of(&report, "quick").self_s == 0);
    assert_true(figures_of(&report, "quick").total_s == 0);
    assert_sums_hold(&report, 1e-9);
}

static void counted_calls_and_samples_are_compensated(void **state)
{
    (void)state;
    // Whether samples find the counting in Weft's code, put it in the function, or are missing.
    for (int found = 0; found < 3; found++) {
        STREAM(s);
        uint32_t top = define_function(s, "main"), hot = define_function(s, "hot");
        uint32_t tool = define_region(s, "weft", ROLE_PSEUDO, STATE_TOOL);
        s->defs.regions.items[tool].model = MODEL_TOOL;
        set_prices(s, 0, 0, 2, 0, 10000);
        limit(s, (struct def_probe){1, hot, .counted_ticks = 1});
        begin_thread(s, 0, "");
        enter(s, 0, top);
        if (found < 2) {
            put_samples(s, 0, 900, hot, true, 0);
            put_samples(s, 900 * MS, 100, found ? hot : tool, found, 0);
        }
        PUT(s, 1000 * MS, UNTRACED, hot, 0, 50000000);
        end_thread(s, 1000 * MS);
        REPORT(report, s);
        double truth_s = found < 2 ? 0.89 : 0.9;
        assert_within(figures_of(&report, found < 2 ? "hot" : "main").self_s, truth_s, 0.0011);
        assert_within(figures_of(&report, "main").total_s, truth_s, 0.0011);
        assert_within(report.time.states_s[STATE_TOOL], 1 - truth_s, 0.0011);
        assert_sums_hold(&report, 1e-8);
    }
}

// With a tree that overflows, samples at random places, and prices above some of the times.
static void sums_hold_whatever_the_stream(void **state)
{
    (void)state;
    for (uint32_t functions = 3; functions <= 300; functions *= 10) {
        STREAM(s);
        set_prices(s, 9, 7, 1, 5, 3);
        stream_fill_at_random(s, functions, functions < 300 ? 3000 : 80000);
        for (s->thread = 1; s->thread < s->scripts.count; s->thread++) {
            struct script *script = &s->scripts.items[s->thread];
            __typeof__(script->events) events = script->events;
            script->events = (__typeof__(events)){0};
            VECTOR_EACH (event, &events) {
                uint64_t choice = stream_random(s, 40), callee = 1 + stream_random(s, functions);
                if (choice < 2 && event > events.items)
                    PUT(s, event->time, SAMPLE_CALLER, callee % functions + 1, 1);
                if (choice < 5 && event > events.items)
                    PUT(s, event->time, SAMPLE, callee, 0, 80, 0, 90, choice % 2);
                put(s, event->time, event->kind, event->id);
            }
            vector_fini(&events);
        }
        REPORT(report, s);
        assert_true(report.time.removed_s > 0.2 * report.time.measured_s);
        assert_sums_hold(&report, 1e-3 * report.time.measured_s);
        VECTOR_EACH (row, &report.functions)
            assert_true(row->figures.self_s >= 0 && row->figures.total_s >= row->figures.self_s);
    }
}

static void cost_is_given_by_source_thread_and_time(void **state)
{
    (void)state;
    const uint64_t step = 100000 * MS, steps = 6000; // a week
    STREAM(s);
    struct def_run *run = defs_run(&s->defs);
    run->cost_ppm = 40000;
    run->predicted_ppm = 30000;
    defs_add(&s->defs, DEFS_COST, &(struct def_cost){COST_START_UP, 10, 10});
    defs_add(&s->defs, DEFS_COST, &(struct def_cost){COST_TRACING, 60, 30});
    begin_thread(s, 0, "");
    PUT(s, 0, MEASURE_OFF, 0);
    for (uint64_t i = 1; i <= steps; i++) {
        PUT(s, i * step, COST, i <= steps / 2 ? COST_SAMPLES : COST_TRACING,
            i <= steps / 2 ? step / 101 : step / 11);
        PUT(s, i * step, COST_PREDICTED, step / 22);
    }
    REPORT(report, s);
    assert_near(report.cost.predicted, 0.03);
    assert_string_equal(report.cost.sources.items[0].source, "tracing");
    assert_near(report.cost.sources.items[0].slowdown, 0.03);
    assert_near(report.cost.fixed, 0.01);
    const struct thread_cost_row *thread = report.thread_costs.items;
    assert_within(thread->sources_s[COST_TRACING], 300000.0 / 11, 1e-3);
    assert_within(thread->predicted_s, 600000.0 / 22, 1e-3);
    assert_in_range(report.cost_over_time.count, 64, 128);
    assert_within(report.cost_over_time.items[0].observed, 0.01, 1e-6);
    assert_within(vector_last(&report.cost_over_time)->observed, 0.1, 1e-6);
    assert_within(vector_last(&report.cost_over_time)->predicted, 0.05, 1e-6);
    double sum_s = 0;
    VECTOR_EACH (row, &report.cost_over_time)
        sum_s += row->observed_s;
    assert_within(sum_s, thread->observed_s, 1e-3);
}

static void a_larger_budget_buys_the_cheapest_steps_first(void **state)
{
    (void)state;
    STREAM(s);
    struct def_run *run = defs_run(&s->defs);
    run->budget_ppm = 50000;
    run->base_ticks = 1000 * MS;
    run->probe_share_ppm = 500000;
    set_prices(s, 20, 30, 2, 0, 0);
    uint32_t warm = define_function(s, "warm"), hot = define_function(s, "hot");
    limit(s, (struct def_probe){1, warm, .counted_ticks = 1});
    limit(s, (struct def_probe){1, hot, .turns_ticks = 9, .windows = 9, .unseen_calls = 19000000});
    begin_thread(s, 0, "");
    PUT(s, 1000, UNTRACED, warm, 0, 500000);
    PUT(s, 1000, UNTRACED, hot, 0, 1000000);
    REPORT(report, s);
    assert_near(figures_of(&report, "hot").trace_cost, 1);
    assert_near(report.cost.trace_all, 1.025);
    assert_near(report.cost.budget_to_count, 0.05 + 2 * 0.038);
    assert_near(report.cost.budget_to_trace, 0.05 + 2 * (0.024 + 0.998));
    const uint64_t expected[][2] = {{0, 1}, {1, 1}, {1, 1}, {1, 2}};
    assert_int_equal(report.larger_budgets.count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_int_equal(report.larger_budgets.items[i].more_counted, expected[i][0]);
        assert_int_equal(report.larger_budgets.items[i].more_traced, expected[i][1]);
    }
}

static void the_budget_that_counts_all_does_so_in_the_table_too(void **state)
{
    (void)state;
    STREAM(s);
    struct def_run *run = defs_run(&s->defs);
    run->budget_ppm = 50000;
    run->base_ticks = 1000 * MS;
    run->probe_share_ppm = 500000;
    set_prices(s, 20, 30, 2, 0, 0);
    uint32_t warm = define_function(s, "warm"), hot = define_function(s, "hot");
    limit(s, (struct def_probe){1, warm, .counted_ticks = 1});
    limit(s, (struct def_probe){1, hot, .turns_ticks = 9, .windows = 9, .unseen_calls = 10000000});
    begin_thread(s, 0, "");
    PUT(s, 1000, UNTRACED, warm, 0, 300000); // cheaper to trace than `hot` is to count
    PUT(s, 1000, UNTRACED, hot, 0, 1000000);
    REPORT(report, s);
    assert_near(report.cost.budget_to_count, 0.09);
    assert_near(report.larger_budgets.items[0].budget, 0.1);
    assert_int_equal(report.larger_budgets.items[0].more_counted, 1);
    assert_int_equal(report.larger_budgets.items[0].more_traced, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_add_up_the_traced_the_counted_and_the_unseen),
        cmocka_unit_test(an_estimate_of_no_unseen_calls_is_a_lower_bound),
        cmocka_unit_test(threads_share_the_unseen_calls_as_they_do_the_windows),
        cmocka_unit_test(the_innermost_untraced_frame_owns_a_sample),
        cmocka_unit_test(blocked_time_does_not_go_to_hot_functions),
        cmocka_unit_test(a_traced_path_keeps_its_total_and_recursion_counts_once),
        cmocka_unit_test(a_loop_and_an_idle_worker_lend_their_time),
        cmocka_unit_test(error_bars_hold_nine_times_in_ten),
        cmocka_unit_test(the_probes_cost_comes_out_of_every_time),
        cmocka_unit_test(a_parallel_region_is_compensated_too),
        cmocka_unit_test(recursion_is_compensated_once_and_nothing_goes_below_zero),
        cmocka_unit_test(counted_calls_and_samples_are_compensated),
        cmocka_unit_test(sums_hold_whatever_the_stream),
        cmocka_unit_test(cost_is_given_by_source_thread_and_time),
        cmocka_unit_test(a_larger_budget_buys_the_cheapest_steps_first),
        cmocka_unit_test(the_budget_that_counts_all_does_so_in_the_table_too),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
