// Error bars in a comparison, on made-up reports.
#include "analysis/compare/compare.h"
#include "checks.h"

#define COMPARISON(name) WEFT_SCOPED(comparison_fini) struct comparison name = {0}

static struct report run_of(double wall_s, double cost)
{
    return (struct report){
        .path = "run",
        .run = {.wall_s = wall_s, .threads = 1, .complete = true, .totals_complete = true},
        .cost.observed = cost};
}

struct timing {
    double time_s, error_s;
    enum accuracy accuracy;
};

static struct function_row solve_taking(struct timing timing)
{
    struct verdict verdict = {timing.accuracy, timing.error_s, NAN};
    return (struct function_row){.name = "solve",
                                 .kind = "function",
                                 .figures = {.calls = 1,
                                             .self_s = timing.time_s,
                                             .total_s = timing.time_s,
                                             .self_verdict = verdict,
                                             .total_verdict = verdict}};
}

static void add_functions(struct comparison *comparison, struct function_row *rows, size_t count)
{
    struct report report = run_of(100, NAN);
    report.functions = (function_rows){rows, count, count};
    comparison_add(comparison, &report);
}

// The result of a threshold of 5%.
static const char *judge(struct comparison *comparison, enum threshold_subject subject, char *glob)
{
    struct weft_error err;
    comparison_conclude(comparison, false);
    assert_true(comparison_judge(comparison, &(struct threshold){subject, glob, 0.05}, 0, &err));
    assert_int_equal(comparison->rulings.count, 1);
    const char *result = comparison->rulings.items->result;
    assert_int_equal(comparison->passed,
                     strcmp(result, "exceeded") != 0 && strcmp(result, "incomplete") != 0);
    return result;
}

static void only_a_change_past_the_error_bars_counts(void **state)
{
    (void)state;
    const struct timing exact = {10, NAN, ACCURACY_EXACT}, rough = {10, 1, ACCURACY_ESTIMATE};
    const struct {
        struct timing before, after;
        enum trend trend;
        const char *result;
    } cases[] = {
        {exact, {11, NAN, ACCURACY_EXACT}, TREND_MORE, "exceeded"},
        {exact, {10.5, NAN, ACCURACY_EXACT}, TREND_MORE, "passed"},
        {rough, {11.9, 1, ACCURACY_ESTIMATE}, TREND_WITHIN_ERROR, "within_error"},
        {rough, {12.1, 1, ACCURACY_ESTIMATE}, TREND_MORE, "exceeded"},
        {rough, {8.1, 1, ACCURACY_ESTIMATE}, TREND_WITHIN_ERROR, "passed"},
        {rough, {7.9, 1, ACCURACY_ESTIMATE}, TREND_LESS, "passed"},
        {exact, {20, NAN, ACCURACY_ESTIMATE}, TREND_WITHIN_ERROR, "within_error"},
        {exact, {20, NAN, ACCURACY_AT_LEAST}, TREND_MORE, "exceeded"},
        {exact, {1, NAN, ACCURACY_AT_LEAST}, TREND_WITHIN_ERROR, "passed"},
        {exact, {20, NAN, ACCURACY_AT_MOST}, TREND_WITHIN_ERROR, "within_error"},
        {exact, {1, NAN, ACCURACY_AT_MOST}, TREND_LESS, "passed"},
        {{1, NAN, ACCURACY_AT_LEAST}, exact, TREND_WITHIN_ERROR, "within_error"},
        {exact, {20, NAN, ACCURACY_UNBOUNDED}, TREND_WITHIN_ERROR, "within_error"},
        {exact, {NAN, NAN, ACCURACY_AT_LEAST}, TREND_NONE, "unmeasured"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        COMPARISON(comparison);
        struct function_row rows[] = {solve_taking(cases[i].before), solve_taking(cases[i].after)};
        add_functions(&comparison, &rows[0], 1);
        add_functions(&comparison, &rows[1], 1);
        assert_string_equal(judge(&comparison, THRESHOLD_FUNCTION, "solve"), cases[i].result);
        assert_int_equal(comparison.tables[COMPARED_FUNCTIONS].rows.items->focus.time.trend,
                         cases[i].trend);
    }
}

static void namesakes_add_up_with_their_errors(void **state)
{
    (void)state;
    COMPARISON(comparison);
    struct function_row rows[] = {solve_taking((struct timing){3, NAN, ACCURACY_EXACT}),
                                  solve_taking((struct timing){4, 0.5, ACCURACY_ESTIMATE})};
    add_functions(&comparison, rows, 1);
    add_functions(&comparison, rows, 2);
    comparison_conclude(&comparison, false);
    assert_int_equal(comparison.tables[COMPARED_FUNCTIONS].rows.count, 1);
    const struct compared_cell *cell = &comparison.tables[COMPARED_FUNCTIONS].rows.items->focus;
    assert_int_equal(cell->calls, 2);
    assert_int_equal(cell->time.accuracy, ACCURACY_ESTIMATE);
    assert_near(cell->time.change_s, 4);
    assert_near(cell->time.low_s, 6.5);
}

static void wefts_cost_neither_fakes_nor_hides_a_slowdown(void **state)
{
    (void)state;
    const struct {
        struct report before, after;
        const char *result;
    } cases[] = {
        {run_of(10.1, 0.01), run_of(12, 0.2), "passed"},
        {run_of(12, 0.2), run_of(11.11, 0.01), "exceeded"},
        {run_of(20, 1), run_of(22, 1), "within_error"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        COMPARISON(comparison);
        comparison_add(&comparison, &cases[i].before);
        comparison_add(&comparison, &cases[i].after);
        assert_string_equal(judge(&comparison, THRESHOLD_RUN_TIME, NULL), cases[i].result);
    }
}

struct waits {
    double lock_s, estimated_s, by_weft_s, coverage;
    bool lacks_events;
};

static void add_waits(struct comparison *comparison, struct waits waits)
{
    struct report report = run_of(100, NAN);
    struct caused_wait_row rows[] = {
        {.is = {.kind = "lock", .seconds = waits.lock_s, .estimated_s = waits.estimated_s}},
        {.is = {.kind = "lock", .seconds = waits.by_weft_s}, .cause = "(Weft)"}};
    struct cause_row cause = {.function = "(Weft)", .is_weft = true, .seconds = waits.by_weft_s};
    report.run.complete = !waits.lacks_events;
    report.diagnosis =
        (struct diagnosis_tables){.present = true,
                                  .summary = {.waiting_s = waits.lock_s + waits.by_weft_s,
                                              .weft_s = waits.by_weft_s,
                                              .coverage = waits.coverage},
                                  .waits = {rows, 2, 2},
                                  .causes = {&cause, 1, 1}};
    comparison_add(comparison, &report);
}

static void waits_count_as_far_as_they_were_seen(void **state)
{
    (void)state;
    const struct waits seen = {.lock_s = 10, .coverage = 1};
    const struct {
        struct waits before, after;
        const char *result;
    } cases[] = {
        {seen, {.lock_s = 12, .estimated_s = 1, .coverage = 1}, "exceeded"},
        {seen, {.lock_s = 12, .estimated_s = 3, .coverage = 1}, "within_error"},
        {seen, {.lock_s = 10, .by_weft_s = 5, .coverage = 1}, "passed"},
        {{.lock_s = 6, .coverage = 0.5}, seen, "within_error"},
        {{.lock_s = 6, .coverage = 0.9}, seen, "exceeded"},
        {seen, {.lock_s = 1, .coverage = 1, .lacks_events = true}, "incomplete"},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        COMPARISON(comparison);
        add_waits(&comparison, cases[i / 2].before);
        add_waits(&comparison, cases[i / 2].after);
        assert_string_equal(judge(&comparison, THRESHOLD_WAIT, i % 2 ? "lock" : NULL),
                            cases[i / 2].result);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_change_past_the_error_bars_counts),
        cmocka_unit_test(namesakes_add_up_with_their_errors),
        cmocka_unit_test(wefts_cost_neither_fakes_nor_hides_a_slowdown),
        cmocka_unit_test(waits_count_as_far_as_they_were_seen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
