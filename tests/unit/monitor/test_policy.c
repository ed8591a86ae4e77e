// The governor's parts that need no process: the allotment, the schedule, the estimate and the
// ruler.
#include "base/error.h"
#include "monitor/allot.h"
#include "monitor/estimate.h"
#include "monitor/ruler.h"
#include "monitor/turns.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

static struct claim function_at(uint32_t id, double rate)
{
    return (struct claim){
        {30 * rate, 2 * rate, 0}, id, CLAIM_FUNCTION, PROBE_TRACED, PROBE_TURNS, 0, 1};
}

static enum probe_state state_of(const struct claim *claims, uint32_t id)
{
    while (claims->id != id)
        claims++;
    return claims->state;
}

static void rare_functions_are_traced_and_only_the_hottest_take_turns(void **state)
{
    (void)state;
    struct claim claims[] = {function_at(0, 1000), function_at(1, 10), function_at(2, 0.1)};
    assert_float_equal(allot(claims, COUNT_OF(claims), 100), 23, 1e-9);
    assert_int_equal(state_of(claims, 0), PROBE_TURNS);
    assert_int_equal(state_of(claims, 1), PROBE_COUNTED);
    assert_int_equal(state_of(claims, 2), PROBE_TRACED);
}

static void named_functions_come_before_groups_and_those_before_the_rest(void **state)
{
    (void)state;
    struct claim claims[] = {function_at(0, 1),
                             function_at(1, 3),
                             {{6, 6, 0}, 2, CLAIM_GROUP, PROBE_TRACED, PROBE_TURNS, 0, 1}};
    claims[1].kind = CLAIM_NAMED;
    allot(claims, COUNT_OF(claims), 100);
    assert_int_equal(state_of(claims, 1), PROBE_TRACED);
    assert_int_equal(state_of(claims, 2), PROBE_TRACED);
    assert_int_equal(state_of(claims, 0), PROBE_COUNTED);
}

static void any_allotment_fits_and_never_favours_the_hotter(void **state)
{
    (void)state;
    unsigned short seed[3] = {1, 2, 3};
    for (int trial = 0; trial < 200; trial++) {
        struct claim claims[100];
        for (uint32_t i = 0; i < COUNT_OF(claims); i++)
            claims[i] = function_at(i, exp(12 * erand48(seed)));
        double limit = exp(18 * erand48(seed)), cost = 0;
        double said = allot(claims, COUNT_OF(claims), limit);
        for (size_t i = 0; i < COUNT_OF(claims); i++) {
            cost += claims[i].cost[claims[i].state];
            assert_true(!i || claims[i].state >= claims[i - 1].state);
        }
        assert_true(cost <= limit && fabs(cost - said) <= 1e-9 * limit);
    }
}

static void a_probe_that_cannot_go_does_not_evict_those_that_cost_nothing(void **state)
{
    (void)state;
    struct claim claims[] = {function_at(0, 1000), function_at(1, 0.001)};
    claims[0].worst = PROBE_COUNTED;
    allot(claims, COUNT_OF(claims), 100);
    assert_int_equal(state_of(claims, 0), PROBE_COUNTED);
    assert_int_equal(state_of(claims, 1), PROBE_TRACED);
}

static void sparse_rounds_are_among_the_dense_ones_and_keep_no_beat(void **state)
{
    (void)state;
    const uint64_t start = 1700000000000000000, gap = 10000000, rounds = 2000;
    for (unsigned level = 1; level <= 7; level++) {
        uint64_t at = start, early = 0;
        for (uint64_t round = 0; round < rounds; round++) {
            at = turns_schedule(at, level);
            assert_int_equal(turns_schedule(at - 1, level - 1), at);
            early += at % (gap << level) < (gap << level) / 2;
        }
        assert_in_range((at - start) / (gap << level), rounds - 2, rounds + 2);
        assert_in_range(early, rounds * 45 / 100, rounds * 55 / 100);
    }
}

enum {
    RUN_STEPS = 4000,
    GAP_STEPS = 40,
};

// Whether the 95% error bar holds the truth. `rates` has the calls in each step of time.
static bool bar_holds(const double *rates, unsigned short seed[3], double *error_share)
{
    struct estimate estimate = {0};
    double truth = 0;
    estimate_begin(&estimate, 0, rates[0], 2);
    for (int step = 0; step < RUN_STEPS; step++)
        truth += rates[step];
    for (int gap = 0; gap < RUN_STEPS; gap += GAP_STEPS) {
        int at = gap + (int)(erand48(seed) * GAP_STEPS);
        estimate_add(&estimate, (struct window){at, at + 1, rates[at], 0, 0});
    }
    assert_true(estimate_end(&estimate, RUN_STEPS));
    *error_share = (estimate.calls - truth) / truth;
    return fabs(estimate.calls - truth) <= 1.96 * estimate_scatter(&estimate);
}

static void estimates_are_unbiased_and_their_bars_hold_for_any_length_of_phase(void **state)
{
    (void)state;
    unsigned short seed[3] = {4, 5, 6};
    for (int length = 1; length <= 1000; length *= 10) {
        int held = 0, trials = 300;
        double bias = 0;
        for (int trial = 0; trial < trials; trial++) {
            static double rates[RUN_STEPS];
            double rate = 100, error_share;
            for (int step = 0; step < RUN_STEPS; step++) {
                rates[step] = rate;
                if (erand48(seed) * length < 1)
                    rate = erand48(seed) < 0.6 ? 0 : 200 * erand48(seed);
            }
            held += bar_holds(rates, seed, &error_share);
            bias += error_share / trials;
        }
        assert_true(held >= trials * 9 / 10);
        assert_true(fabs(bias) < 0.03);
    }
}

static void a_burst_is_not_stretched_beyond_its_own_length(void **state)
{
    (void)state;
    struct estimate estimate = {0};
    estimate_begin(&estimate, 0, 1000, 2);
    estimate_add(&estimate, (struct window){100, 101, 0, 0, 0});
    assert_true(estimate_end(&estimate, 500));
    assert_float_equal(estimate.calls, 2000, 1e-6);
    assert_true(estimate_scatter(&estimate) > 50000);
}

static void with_nothing_to_go_by_there_is_no_estimate(void **state)
{
    (void)state;
    struct estimate estimate = {0};
    estimate_begin(&estimate, 0, 0, -1);
    assert_false(estimate_end(&estimate, 500));
}

// Prices say that a tenth of each window is lost. `burstiness` is the spread of the log of a
// window's calls.
static struct correction measure(double true_speed, double burstiness, unsigned short seed[3])
{
    struct ruler ruler = {0};
    for (int round = 0; round < 30; round++) {
        double before = 1000 * exp(burstiness * (2 * erand48(seed) - 1));
        double during = 1000 * exp(burstiness * (2 * erand48(seed) - 1));
        ruler_add(&ruler,
                  (struct ruler_reading){before, true_speed * during, before / 10, before / 10});
    }
    return ruler_correction(&ruler);
}

static void a_steady_ruler_overrules_a_wrong_price(void **state)
{
    (void)state;
    unsigned short seed[3] = {7, 8, 9};
    assert_float_equal(measure(0.3, 0.1, seed).factor, 0.9 / 0.3, 0.1);
    assert_float_equal(measure(1, 0.05, seed).factor, 0.9, 0.02);
}

static void a_bursty_ruler_seldom_overrules_a_right_one(void **state)
{
    (void)state;
    unsigned short seed[3] = {10, 11, 12};
    int wrong = 0;
    for (int trial = 0; trial < 1000; trial++)
        wrong += fabs(measure(0.9, 5, seed).factor - 1) > 0.2;
    assert_true(wrong < 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rare_functions_are_traced_and_only_the_hottest_take_turns),
        cmocka_unit_test(named_functions_come_before_groups_and_those_before_the_rest),
        cmocka_unit_test(any_allotment_fits_and_never_favours_the_hotter),
        cmocka_unit_test(a_probe_that_cannot_go_does_not_evict_those_that_cost_nothing),
        cmocka_unit_test(sparse_rounds_are_among_the_dense_ones_and_keep_no_beat),
        cmocka_unit_test(estimates_are_unbiased_and_their_bars_hold_for_any_length_of_phase),
        cmocka_unit_test(a_burst_is_not_stretched_beyond_its_own_length),
        cmocka_unit_test(with_nothing_to_go_by_there_is_no_estimate),
        cmocka_unit_test(a_steady_ruler_overrules_a_wrong_price),
        cmocka_unit_test(a_bursty_ruler_seldom_overrules_a_right_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
