// Counters from made-up readings, with the hardware events that no test machine need have.
#include "checks.h"
#include "totals/counters.h"

#define ALL_MODES (COUNTER_USER | COUNTER_KERNEL)

static void define_counter(struct stream *s, const char *name, uint64_t modes, uint64_t own_milli)
{
    struct def_counter row = {name, name, modes, .is_time = strstr(name, "-clock") != NULL,
                              .own_milli = own_milli};
    defs_add(&s->defs, DEFS_COUNTER, &row);
}

#define READ(s, time, ticks, ...) PUT(s, time, COUNTERS, ticks, 0, 0, ticks, 0, __VA_ARGS__)

// NULL when there is none.
static const struct metric_row *find_metric(const struct report *report, const char *place,
                                            const char *name)
{
    VECTOR_EACH (row, &report->counts)
        VECTOR_EACH (metric, &row->metrics)
            if (!strcmp(row->name ? row->name : row->kind, place) && !strcmp(metric->name, name))
                return metric;
    return NULL;
}

static struct metric_row metric_of(const struct report *report, const char *place, const char *name)
{
    const struct metric_row *metric = find_metric(report, place, name);
    if (!metric)
        fail_msg("%s has no %s", place, name);
    return metric ? *metric : (struct metric_row){0};
}

#define assert_measure(measure, expected, how)                   \
    do {                                                         \
        assert_near((measure).value, expected);                  \
        assert_int_equal((measure).accuracy_id, ACCURACY_##how); \
    } while (0)

static void ratios_follow_from_their_inputs(void **state)
{
    (void)state;
    static const char *const names[] = {"cycles",        "instructions",     "branches",
                                        "branch-misses", "cache-references", "cache-misses",
                                        "task-clock",    "page-faults"};
    STREAM(s);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        define_counter(s, names[i], ALL_MODES, 0);
    uint32_t outer = define_function(s, "outer"), inner = define_function(s, "inner");
    begin_thread(s, 0, "main");
    enter(s, 0, outer);
    READ(s, 1000, 1000, 4000, 2000, 100, 50, 0, 0, 250, 1);
    enter(s, 1000, inner);
    READ(s, 2000, 1000, 1000, 3000, 900, 9, 40, 10, 1000, 3);
    leave(s, 2000);
    leave(s, 2000);
    end_thread(s, 2000);
    REPORT(report, s);

    assert_measure(metric_of(&report, "outer", "IPC").self, 0.5, EXACT);
    assert_measure(metric_of(&report, "outer", "IPC").total, 1.0, EXACT);
    assert_measure(metric_of(&report, "inner", "IPC").self, 3.0, EXACT);
    assert_measure(metric_of(&report, "inner", "branch-miss-rate").self, 0.01, EXACT);
    assert_measure(metric_of(&report, "inner", "cache-miss-rate").self, 0.25, EXACT);
    assert_true(isnan(metric_of(&report, "outer", "cache-miss-rate").self.value));
    assert_measure(metric_of(&report, "outer", "CPU-utilisation").self, 0.25, EXACT);
    assert_measure(metric_of(&report, "run", "faults/s").total, 2e6, EXACT);
    assert_measure(metric_of(&report, "main", "task-clock").total, 1250e-9, EXACT);
    assert_null(find_metric(&report, "run", "switches/s"));
}

static void every_ratio_needs_inputs_of_the_same_modes(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"IPC", "instructions", "cycles"},
        {"frontend-stalls", "stalled-cycles-frontend", "cycles"},
        {"backend-stalls", "stalled-cycles-backend", "cycles"},
        {"L1d-miss-rate", "L1-dcache-load-misses", "L1-dcache-loads"},
        {"L1i-miss-rate", "L1-icache-load-misses", "L1-icache-loads"},
        {"LLC-miss-rate", "LLC-load-misses", "LLC-loads"},
        {"dTLB-miss-rate", "dTLB-load-misses", "dTLB-loads"},
        {"iTLB-miss-rate", "iTLB-load-misses", "iTLB-loads"},
    };
    struct ratio found[MAX_RATIOS];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct metric_input inputs[] = {
            {cases[i][2], ALL_MODES}, {cases[i][1], COUNTER_USER}, {cases[i][2], COUNTER_USER}};
        assert_int_equal(counters_find_ratios(inputs, 2, found), 0);
        assert_int_equal(counters_find_ratios(inputs, 3, found), 1);
        assert_string_equal(found[0].name, cases[i][0]);
        assert_true(found[0].above == 1 && found[0].below == 2);
    }
    const struct metric_input clocks[] = {
        {"cpu-clock", ALL_MODES}, {"task-clock", ALL_MODES}, {RATIO_ELAPSED, 0}};
    assert_int_equal(counters_find_ratios(clocks, 3, found), 1);
    assert_int_equal(found[0].above, 1);
}

static void multiplexed_counts_are_scaled_and_marked(void **state)
{
    (void)state;
    STREAM(s);
    define_counter(s, "cycles", ALL_MODES, 0);
    define_counter(s, "instructions", ALL_MODES, 0);
    defs_add(&s->defs, DEFS_COUNTER,
             &(struct def_counter){"context-switches", .source = COUNTER_FROM_RUSAGE});
    uint32_t part = define_function(s, "part"), never = define_function(s, "never");
    uint32_t whole = define_function(s, "whole");
    begin_thread(s, 0, "main");
    const uint32_t regions[] = {part, part, never, whole};
    const uint64_t missed[] = {500, 1000, 1000, 0};
    for (uint64_t i = 0; i < COUNT_OF(regions); i++) {
        enter(s, 1000 * i, regions[i]);
        PUT(s, 1000 * (i + 1), COUNTERS, 1000, 0, 0, 1000, missed[i], 1000 - missed[i],
            2 * (1000 - missed[i]), 1);
        leave(s, 1000 * (i + 1));
    }
    end_thread(s, 4000);
    REPORT(report, s);

    assert_measure(metric_of(&report, "part", "cycles").self, 2000, ESTIMATE);
    assert_measure(metric_of(&report, "part", "IPC").self, 2, ESTIMATE);
    assert_measure(metric_of(&report, "part", "context-switches").self, 2, EXACT);
    assert_true(isnan(metric_of(&report, "never", "cycles").self.value));
    assert_measure(metric_of(&report, "whole", "cycles").self, 1000, EXACT);
    assert_measure(metric_of(&report, "run", "instructions").total, 8000, ESTIMATE);
    assert_near(report.counts.items->running, 1500.0 / 4000);
}

static void the_readings_own_part_is_taken_out(void **state)
{
    (void)state;
    STREAM(s);
    define_counter(s, "instructions", ALL_MODES, 300000);
    define_counter(s, "task-clock", ALL_MODES, 0);
    begin_thread(s, 0, "main");
    enter(s, 0, define_function(s, "work"));
    PUT(s, 1000, COUNTERS, 1000, 100, 400, 900, 0, 1000, 900);
    leave(s, 1000);
    end_thread(s, 1000);
    REPORT(report, s);

    assert_measure(metric_of(&report, "work", "instructions").self, 700, ESTIMATE);
    assert_measure(metric_of(&report, "work", "task-clock").self, 500e-9, ESTIMATE);
    assert_measure(metric_of(&report, "work", "elapsed").self, 500e-9, ESTIMATE);
    assert_ns(figures_of(&report, "work").self_s, 600);
    assert_ns(figures_of(&report, "work").total_s, 600);
    assert_ns(report.time.states_s[STATE_TOOL], 400);
}

static void no_thread_is_said_to_use_more_than_one_cpu(void **state)
{
    (void)state;
    for (uint64_t clock_ns = 920; clock_ns <= 1920; clock_ns += 1000) {
        STREAM(s);
        define_counter(s, "task-clock", ALL_MODES, 0);
        begin_thread(s, 0, "main");
        enter(s, 0, define_function(s, "work"));
        PUT(s, 1000, COUNTERS, 1000, 100, 400, 900, 0, clock_ns);
        leave(s, 1000);
        end_thread(s, 1000);
        REPORT(report, s);
        if (clock_ns == 920)
            assert_measure(metric_of(&report, "work", "CPU-utilisation").self, 1, ESTIMATE);
        else
            assert_true(isnan(metric_of(&report, "work", "CPU-utilisation").self.value));
    }
}

static void a_boundary_without_a_reading_leaves_estimates(void **state)
{
    (void)state;
    STREAM(s);
    define_counter(s, "cycles", ALL_MODES, 0);
    begin_thread(s, 0, "main");
    enter(s, 0, define_function(s, "outer"));
    call(s, 10, 20, define_region(s, "read", ROLE_CALL, STATE_IO));
    enter(s, 250, define_region(s, "barrier", ROLE_BARRIER, STATE_SYNC));
    READ(s, 1000, 1000, 4000);
    leave(s, 1000);
    leave(s, 1000);
    end_thread(s, 1000);
    REPORT(report, s);

    assert_measure(metric_of(&report, "outer", "cycles").self, 1000, ESTIMATE);
    assert_measure(metric_of(&report, "outer", "cycles").total, 4000, EXACT);
    assert_measure(metric_of(&report, "barrier", "cycles").total, 3000, ESTIMATE);
    assert_near(metric_of(&report, "barrier", "cycles").total.error, 4000);
    assert_null(find_metric(&report, "read", "cycles"));
}

static void time_without_readings_leaves_lower_bounds(void **state)
{
    (void)state;
    STREAM(s);
    define_counter(s, "cycles", ALL_MODES, 0);
    const char *const names[] = {"cut", "robbed", "ended", "resumed"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        uint32_t function = define_function(s, names[i]);
        begin_thread(s, 0, "thread");
        if (i == 3) {
            PUT(s, 0, MEASURE_OFF, 0);
            PUT(s, 75, MEASURE_ON, 0);
        }
        put(s, i == 3 ? 75 : 0, EVENT_RESUME, function);
        READ(s, 100, 100, 400);
        if (i == 1) {
            READ(s, 300, 0, 0);
            READ(s, 400, 100, 50);
        }
        if (i == 2)
            READ(s, 300, 10, 0); // its time was moved on
        if (i >= 2)
            PUT(s, i == 2 ? 300 : 100, COUNTERS_END, 0);
        put(s, 400, EVENT_SUSPEND, 0);
        end_thread(s, 400);
    }
    REPORT(report, s);

    assert_measure(metric_of(&report, "cut", "cycles").total, 400, AT_LEAST);
    assert_measure(metric_of(&report, "robbed", "cycles").total, 450, AT_LEAST);
    assert_measure(metric_of(&report, "ended", "cycles").total, 400, EXACT);
    assert_measure(metric_of(&report, "resumed", "cycles").total, 100, ESTIMATE);
    assert_measure(metric_of(&report, "resumed", "cycles").self, 100, ESTIMATE);
}

static void a_limited_function_marks_those_that_ran_later(void **state)
{
    (void)state;
    STREAM(s);
    define_counter(s, "cycles", ALL_MODES, 0);
    uint32_t early = define_function(s, "early"), hot = define_function(s, "hot");
    uint32_t late = define_function(s, "late");
    defs_add(&s->defs, DEFS_PROBE, &(struct def_probe){1, hot, PROBE_TURNS, .limited = 250});
    begin_thread(s, 0, "main");
    const uint32_t regions[] = {early, hot, late};
    for (uint64_t i = 0; i < COUNT_OF(regions); i++) {
        enter(s, 100 * i, regions[i]);
        READ(s, 100 * (i + 1), 100, 7);
        leave(s, 100 * (i + 1));
    }
    end_thread(s, 300);
    REPORT(report, s);

    assert_measure(metric_of(&report, "early", "cycles").self, 7, EXACT);
    assert_measure(metric_of(&report, "hot", "cycles").total, 7, AT_LEAST);
    assert_measure(metric_of(&report, "late", "cycles").self, 7, AT_MOST);
    assert_measure(metric_of(&report, "late", "cycles").total, 7, EXACT);
    assert_measure(metric_of(&report, "run", "cycles").total, 21, EXACT);
}

// A counter that counts the ticks must give the times that the totals find on their own, however
// many boundaries lack a reading.
static void a_counter_of_ticks_agrees_with_the_times(void **state)
{
    (void)state;
    enum {
        REGIONS = 6
    };
    for (uint64_t seed = 1; seed <= 30; seed++) {
        STREAM(s);
        s->random = seed;
        define_counter(s, "cycles", ALL_MODES, 0);
        const char *const names[REGIONS] = {"a", "a", "b", "c", "note", "other note"};
        for (size_t i = 0; i < REGIONS; i++)
            define_region(s, names[i], i < 4 ? ROLE_FUNCTION : ROLE_ANNOTATION, STATE_RUNNING);
        uint64_t time = 0, read_at = 0, depth = 0;
        begin_thread(s, 0, "main");
        for (int step = 0; step < 500 || depth; step++) {
            time += 1 + stream_random(s, 50);
            if (stream_random(s, 10) >= seed % 10 || step >= 499) {
                READ(s, time, time - read_at, time - read_at);
                read_at = time;
            }
            bool enters = step < 500 && (!depth || stream_random(s, 2));
            put(s, time, enters ? EVENT_ENTER : EVENT_LEAVE,
                enters ? 1 + (uint32_t)stream_random(s, REGIONS) : 0);
            depth += enters ? 1 : UINT64_MAX;
        }
        if (seed % 2)
            end_thread(s, time);
        TOTALS(totals, s);
        assert_int_equal(TABLE_FIND(&totals, counted_threads, 1, PART_WHOLE)->count1, time);
        for (uint32_t region = 1; region <= REGIONS; region++) {
            const struct total_profile *times = TABLE_FIND(&totals, profile, 1, region);
            const struct total_counted_overlap *overlap =
                TABLE_FIND(&totals, counted_overlap, 1, region);
            assert_int_equal(TABLE_FIND(&totals, counted_self, 1, region)->count1,
                             times->self + times->gained);
            assert_int_equal(TABLE_FIND(&totals, counted_total, 1, region)->count1, times->total);
            assert_int_equal(overlap ? overlap->count1 : 0, times->overlap);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ratios_follow_from_their_inputs),
        cmocka_unit_test(every_ratio_needs_inputs_of_the_same_modes),
        cmocka_unit_test(multiplexed_counts_are_scaled_and_marked),
        cmocka_unit_test(the_readings_own_part_is_taken_out),
        cmocka_unit_test(no_thread_is_said_to_use_more_than_one_cpu),
        cmocka_unit_test(a_boundary_without_a_reading_leaves_estimates),
        cmocka_unit_test(time_without_readings_leaves_lower_bounds),
        cmocka_unit_test(a_limited_function_marks_those_that_ran_later),
        cmocka_unit_test(a_counter_of_ticks_agrees_with_the_times),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
