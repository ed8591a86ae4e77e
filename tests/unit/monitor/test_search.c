// The search's statistics and its logic, on made-up evidence.
#include "monitor/search/consultant.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define SLICE 1000
#define COUNT_PRICE 0.004

static unsigned short seed[3];

static double noise(void)
{
    return erand48(seed) + erand48(seed) + erand48(seed) - 1.5;
}

static struct reading reading_of(uint32_t slice, double share)
{
    return (struct reading){slice, share * SLICE, SLICE, .ticks = SLICE};
}

static void error_bars_hold_although_neighbouring_slices_are_alike(void **state)
{
    (void)state;
    int missed = 0;
    for (int trial = 0; trial < 400; trial++) {
        struct trend trend = {0};
        double drift = 0;
        for (uint32_t slice = 1; slice <= 700; slice++) {
            drift = 0.8 * drift + 0.1 * noise();
            trend_add(&trend, reading_of(slice, 0.4 + drift));
        }
        struct measure measure = trend_measure(&trend);
        missed += fabs(measure.share - 0.4) > measure.error;
        assert_true(measure.error < 0.05);
        assert_float_equal(measure.sum.total, 700 * SLICE, 0.5);
        trend_fini(&trend);
    }
    assert_in_range(missed, 5, 40);
}

static void looking_after_every_slice_seldom_takes_chance_for_a_verdict(void **state)
{
    (void)state;
    int wrong = 0, changes = 0;
    for (int trial = 0; trial < 400; trial++) {
        struct trend trend = {0};
        bool was_true = false, has_changed = false;
        for (uint32_t slice = 1; slice <= 100; slice++) {
            trend_add(&trend, reading_of(slice, 0.3 + 0.3 * noise()));
            was_true |= trend_measure(&trend).low >= 0.3;
            has_changed |= trend_find_change(&trend, 4, 12) != 0;
        }
        wrong += was_true;
        changes += has_changed;
        trend_fini(&trend);
    }
    assert_true(wrong <= 16);
    assert_true(changes <= 4);
}

static void a_lasting_change_is_dated_and_a_pause_is_none(void **state)
{
    (void)state;
    struct trend lasting = {0}, pause = {0};
    for (uint32_t slice = 1; slice <= 60; slice++) {
        trend_add(&lasting, reading_of(slice, (slice < 31 ? 0.8 : 0.3) + 0.05 * noise()));
        trend_add(&pause, reading_of(slice, slice / 5 == 6 ? 0 : 0.8));
        assert_int_equal(trend_find_change(&lasting, 4, 12), slice < 42 ? 0 : 31);
        assert_int_equal(trend_find_change(&pause, 4, 12), 0);
    }
    trend_fini(&lasting);
    trend_fini(&pause);
}

struct bench {
    struct consultant consultant;
    struct paths paths;
    struct tariff tariff;
    struct observations evidence;
    double call_ticks, waiting;
    VECTOR(struct experiment) ended; // as their phases left them
    struct phase phases[8];
};

static uint32_t line_of(void *context, uint32_t site)
{
    (void)context;
    return site / 10;
}

static double price_count(void *context, const struct experiment *experiment)
{
    (void)context, (void)experiment;
    return COUNT_PRICE;
}

static void end_phase(void *context)
{
    struct bench *bench = context;
    bench->phases[bench->consultant.phase.number % COUNT_OF(bench->phases)] =
        bench->consultant.phase;
    VECTOR_EACH (each, &bench->consultant.experiments)
        vector_push(&bench->ended, **each);
}

static int set_up(void **state)
{
    struct bench *bench = *state = NEW(struct bench);
    memset(seed, 0, sizeof seed);
    bench->consultant = (struct consultant){.paths = &bench->paths,
                                            .context = bench,
                                            .line_of = line_of,
                                            .price_count = price_count,
                                            .end_phase = end_phase,
                                            .small_call_ticks = 1,
                                            .hold = 10};
    bench->tariff =
        (struct tariff){.room = 0.01, .reading = 1e-5, .stacks = 0.002, .samples = 0.003};
    bench->call_ticks = 50;
    consultant_start(&bench->consultant, 0);
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    consultant_finish(&bench->consultant, bench->consultant.now);
    vector_fini(&bench->evidence);
    vector_fini(&bench->ended);
    vector_fini(&bench->paths.all);
    map_fini(&bench->paths.by_step);
    free(bench);
    return 0;
}

// Function 1 calls function 2, which calls the others. Each is in module 1.
static struct observation *add(struct bench *bench, enum cause cause, uint32_t function,
                               double share)
{
    uint32_t outer = paths_step(&bench->paths, paths_step(&bench->paths, 0, 1), 2);
    vector_push(
        &bench->evidence,
        (struct observation){.at = {[AXIS_CAUSE] = cause,
                                    [AXIS_MODULE] = 1,
                                    [AXIS_FUNCTION] = function,
                                    [AXIS_PATH] = paths_step(&bench->paths, outer, function),
                                    [AXIS_PROCESS] = 1,
                                    [AXIS_THREAD] = 1},
                             .ticks = share * SLICE});
    return vector_last(&bench->evidence);
}

static void run(struct bench *bench, int slices)
{
    struct consultant *consultant = &bench->consultant;
    struct observations noisy = {0};
    while (slices--) {
        noisy.count = 0;
        VECTOR_EACH (seen, &bench->evidence) {
            vector_push(&noisy, *seen);
            vector_last(&noisy)->ticks *= 1 + 0.1 * noise();
        }
        VECTOR_EACH (each, &consultant->experiments)
            if ((*each)->axis == AXIS_CALLS)
                (*each)->count = (struct call_count){1, 0.5 / bench->call_ticks, bench->waiting};
        consultant_step(consultant, &noisy, &bench->tariff, consultant->now + SLICE);
        assert_true(consultant->cost <= 1.5 * bench->tariff.room);
    }
    vector_fini(&noisy);
}

static const struct experiment *find(const struct bench *bench, enum hypothesis hypothesis,
                                     enum axis axis, uint32_t place)
{
    VECTOR_EACH (each, &bench->consultant.experiments)
        if (experiment_claim(*each) == hypothesis && (*each)->axis == axis &&
            (*each)->focus[axis] == place)
            return *each;
    return NULL;
}

static int state_at(const struct bench *bench, enum hypothesis hypothesis, enum axis axis,
                    uint32_t place)
{
    const struct experiment *experiment = find(bench, hypothesis, axis, place);
    return experiment ? (int)experiment->state : -1;
}

static void plant_lock(struct bench *bench)
{
    struct observation *wait = add(bench, CAUSE_LOCK, 7, 0.5);
    wait->at[AXIS_OBJECT] = 4;
    wait->at[AXIS_LINE] = 421;
    add(bench, CAUSE_BARRIER, 8, 0.08);
    add(bench, CAUSE_SLEEP, 9, 0.42);
}

static void a_true_hypothesis_is_refined_down_to_its_line(void **state)
{
    struct bench *bench = *state;
    plant_lock(bench);
    run(bench, 60);
    for (enum hypothesis each = 0; each < HYPOTHESIS_LIMIT; each++)
        assert_int_equal(state_at(bench, each, AXIS_NONE, 0),
                         each == HYPOTHESIS_SYNC ? TRIAL_TRUE : TRIAL_FALSE);
    const struct experiment *line = find(bench, HYPOTHESIS_SYNC, AXIS_LINE, 42);
    assert_non_null(line);
    assert_int_equal(line->state, TRIAL_TRUE);
    assert_int_equal(line->focus[AXIS_CAUSE], CAUSE_LOCK);
    assert_int_equal(line->focus[AXIS_OBJECT], 4);
    assert_int_equal(line->focus[AXIS_FUNCTION], 7);
    assert_float_equal(line->measure.share, 0.5, 0.02);
    const struct experiment *barriers = find(bench, HYPOTHESIS_SYNC, AXIS_CAUSE, CAUSE_BARRIER);
    assert_non_null(barriers);
    assert_int_equal(barriers->state, TRIAL_FALSE);
    assert_false(barriers->is_running);
    assert_int_equal(bench->consultant.phase.number, 1);
}

static void time_that_is_spread_over_many_locks_is_found_by_its_function(void **state)
{
    struct bench *bench = *state;
    for (uint32_t lock = 1; lock <= 50; lock++)
        add(bench, CAUSE_LOCK, 7, 0.02)->at[AXIS_OBJECT] = lock;
    run(bench, 40);
    const struct experiment *function = find(bench, HYPOTHESIS_SYNC, AXIS_FUNCTION, 7);
    assert_non_null(function);
    assert_int_equal(function->state, TRIAL_TRUE);
    assert_int_equal(function->focus[AXIS_OBJECT], 0);
}

static void a_flat_profile_is_found_by_its_longest_common_path(void **state)
{
    struct bench *bench = *state;
    for (uint32_t function = 10; function < 60; function++)
        add(bench, CAUSE_RUNNING, function, 0.02);
    run(bench, 40);
    uint32_t outer = paths_step(&bench->paths, paths_step(&bench->paths, 0, 1), 2);
    assert_int_equal(state_at(bench, HYPOTHESIS_CPU, AXIS_PATH, outer), TRIAL_TRUE);
    assert_int_equal(bench->consultant.experiments.count, HYPOTHESIS_LIMIT + 2);
}

static void one_rank_of_many_is_found_under_a_false_hypothesis(void **state)
{
    struct bench *bench = *state;
    for (uint32_t rank = 1; rank <= 16; rank++) {
        struct observation *seen = add(bench, rank == 5 ? CAUSE_WRITE : CAUSE_COLLECTIVE, rank, 1);
        seen->at[AXIS_PROCESS] = seen->at[AXIS_THREAD] = rank;
    }
    run(bench, 60);
    assert_int_equal(state_at(bench, HYPOTHESIS_IO, AXIS_NONE, 0), TRIAL_FALSE);
    assert_int_equal(state_at(bench, HYPOTHESIS_IO, AXIS_PROCESS, 5), TRIAL_TRUE);
    assert_int_equal(state_at(bench, HYPOTHESIS_IO, AXIS_FUNCTION, 5), TRIAL_TRUE);
    assert_int_equal(state_at(bench, HYPOTHESIS_COMM, AXIS_PROCESS, 4), -1);
}

static void an_experiment_that_does_not_fit_waits_for_room(void **state)
{
    struct bench *bench = *state;
    plant_lock(bench);
    bench->tariff.room = 0.001;
    run(bench, 30);
    const struct experiment *locks = find(bench, HYPOTHESIS_SYNC, AXIS_CAUSE, CAUSE_LOCK);
    assert_non_null(locks);
    assert_int_equal(locks->state, TRIAL_NO_ROOM);
    assert_float_equal(locks->cost, 0.00201, 1e-7);
    assert_false(bench->consultant.wants_stacks);

    bench->tariff.room = 0.01;
    bench->tariff.is_in_debt = true;
    run(bench, 10);
    assert_int_equal(locks->state, TRIAL_NO_ROOM);
    bench->tariff.is_in_debt = false;
    run(bench, 7);
    assert_int_equal(locks->state, TRIAL_TRUE);
    assert_true(bench->consultant.wants_stacks);

    bench->tariff.room = 0.001;
    run(bench, 1);
    assert_false(bench->consultant.wants_stacks);
    assert_int_equal(locks->state, TRIAL_TRUE);
    assert_int_equal(state_at(bench, HYPOTHESIS_SYNC, AXIS_OBJECT, 4), TRIAL_NO_ROOM);
}

static void refinement_goes_on_after_the_room_was_gone_for_a_while(void **state)
{
    struct bench *bench = *state;
    plant_lock(bench);
    while (state_at(bench, HYPOTHESIS_SYNC, AXIS_FUNCTION, 7) != TRIAL_TRUE &&
           bench->consultant.slice < 60)
        run(bench, 1);
    bench->tariff.room = 0.001;
    run(bench, 5);
    assert_false(find(bench, HYPOTHESIS_SYNC, AXIS_FUNCTION, 7)->is_running);
    assert_null(find(bench, HYPOTHESIS_SYNC, AXIS_LINE, 42));
    bench->tariff.room = 0.01;
    run(bench, 30);
    assert_int_equal(state_at(bench, HYPOTHESIS_SYNC, AXIS_LINE, 42), TRIAL_TRUE);
}

static void room_for_two_refinements_is_enough_to_reach_a_line(void **state)
{
    struct bench *bench = *state;
    plant_lock(bench);
    bench->tariff.room = bench->tariff.stacks + (HYPOTHESIS_LIMIT + 2.5) * bench->tariff.reading;
    run(bench, 150);
    assert_int_equal(state_at(bench, HYPOTHESIS_SYNC, AXIS_LINE, 42), TRIAL_TRUE);
}

static void a_sample_for_each_slice_does_not_make_calls_seem_long(void **state)
{
    struct bench *bench = *state;
    bench->call_ticks = 0.5; // which makes one call for each tick
    for (int slice = 0; slice < 900; slice++) {
        bench->evidence.count = 0;
        add(bench, CAUSE_RUNNING, slice % 3 ? 10 + slice % 50 : 7, 1)->grain = SLICE;
        run(bench, 1);
    }
    const struct experiment *calls = find(bench, HYPOTHESIS_SMALL, AXIS_CALLS, 1);
    assert_non_null(calls);
    assert_int_equal(calls->state, TRIAL_TRUE);
    assert_float_equal(calls->smallness.share, 3, 0.5);
}

static void a_false_count_gives_its_room_to_the_next(void **state)
{
    struct bench *bench = *state;
    add(bench, CAUSE_RUNNING, 7, 0.5);
    add(bench, CAUSE_RUNNING, 8, 0.5);
    bench->tariff.room = 1.5 * COUNT_PRICE;
    size_t most_running = 0, deferred = 0, refuted = 0;
    for (int slice = 0; slice < 50; slice++) {
        run(bench, 1);
        size_t running = refuted = 0;
        VECTOR_EACH (each, &bench->consultant.experiments) {
            running += (*each)->axis == AXIS_CALLS && (*each)->is_running;
            refuted += (*each)->axis == AXIS_CALLS && (*each)->state == TRIAL_FALSE;
            deferred += (*each)->state == TRIAL_NO_ROOM;
        }
        most_running = running > most_running ? running : most_running;
    }
    assert_int_equal(most_running, 1);
    assert_true(deferred > 0);
    assert_int_equal(refuted, 2);
    assert_true(bench->consultant.cost < 0.001);
}

static void waits_for_a_cpu_do_not_make_calls_long(void **state)
{
    struct bench *bench = *state;
    add(bench, CAUSE_RUNNING, 7, 0.5);
    add(bench, CAUSE_SLEEP, 8, 0.5);
    bench->call_ticks = 2;
    bench->waiting = 0.9;
    run(bench, 40);
    assert_int_equal(state_at(bench, HYPOTHESIS_SMALL, AXIS_CALLS, 1), TRIAL_TRUE);
}

static void short_calls_are_many_small_operations(void **state)
{
    struct bench *bench = *state;
    add(bench, CAUSE_RUNNING, 7, 0.5);
    add(bench, CAUSE_SLEEP, 8, 0.5);
    bench->call_ticks = 0.2;
    run(bench, 40);
    assert_int_equal(state_at(bench, HYPOTHESIS_SMALL, AXIS_CALLS, 1), TRIAL_TRUE);
    assert_float_equal(find(bench, HYPOTHESIS_SMALL, AXIS_CALLS, 1)->smallness.share, 5, 0.3);
}

static void
time_between_spells_of_samples_neither_dilutes_a_function_nor_makes_it_sure(void **state)
{
    struct bench *bench = *state;
    for (int spell = 0; spell < 120; spell++) {
        bench->evidence.count = 0;
        *add(bench, CAUSE_RUNNING, 0, 1) = (struct observation){
            .at[AXIS_CAUSE] = CAUSE_RUNNING, .sighting = SIGHTING_UNPLACED, .ticks = SLICE};
        run(bench, 3);
        for (int sample = 0; sample < 2; sample++) {
            struct observation *seen = add(bench, CAUSE_RUNNING, erand48(seed) < 0.6 ? 7 : 8, 2);
            seen->sighting = SIGHTING_PLACED;
            seen->grain = seen->ticks;
        }
        run(bench, 1);
    }
    const struct experiment *function = find(bench, HYPOTHESIS_CPU, AXIS_FUNCTION, 7);
    assert_non_null(function);
    assert_int_equal(function->state, TRIAL_TRUE);
    assert_float_equal(function->measure.share, 0.6, 0.1);
    assert_true(function->measure.error > 0.03);
    assert_float_equal(find(bench, HYPOTHESIS_CPU, AXIS_NONE, 0)->measure.share, 1, 1e-6);
}

static void a_share_at_its_threshold_gets_no_verdict(void **state)
{
    struct bench *bench = *state;
    add(bench, CAUSE_READ, 7, 0.2)->doubt = 0.02 * SLICE;
    add(bench, CAUSE_SLEEP, 8, 0.8);
    run(bench, 80);
    assert_int_equal(state_at(bench, HYPOTHESIS_IO, AXIS_NONE, 0), TRIAL_TOO_CLOSE);
    assert_int_equal(state_at(bench, HYPOTHESIS_IO, AXIS_CAUSE, CAUSE_READ), TRIAL_TRUE);
}

static void a_new_phase_leaves_the_old_verdicts_as_they_were(void **state)
{
    struct bench *bench = *state;
    add(bench, CAUSE_RUNNING, 7, 1);
    run(bench, 30);
    vector_last(&bench->evidence)->at[AXIS_FUNCTION] = 8;
    run(bench, 40);
    assert_int_equal(bench->consultant.phase.number, 2);
    assert_int_equal(bench->phases[1].end, 30 * SLICE);
    assert_int_equal(state_at(bench, HYPOTHESIS_CPU, AXIS_FUNCTION, 8), TRIAL_TRUE);
    assert_int_equal(state_at(bench, HYPOTHESIS_CPU, AXIS_FUNCTION, 7), -1);
    size_t functions = 0;
    VECTOR_EACH (old, &bench->ended) {
        if (old->axis != AXIS_FUNCTION || old->is_withdrawn)
            continue;
        functions++;
        assert_int_equal(old->focus[AXIS_FUNCTION], 7);
        assert_int_equal(old->state, TRIAL_TRUE);
        assert_float_equal(old->measure.share, 1, 1e-6);
    }
    assert_int_equal(functions, 1);
}

static void the_steps_of_a_slow_loop_soon_stop_being_phases(void **state)
{
    struct bench *bench = *state;
    struct observation *seen = add(bench, CAUSE_RUNNING, 7, 1);
    for (int step = 0; step < 60; step++) {
        seen->at[AXIS_CAUSE] = step % 2 ? CAUSE_WRITE : CAUSE_RUNNING;
        run(bench, 14);
    }
    assert_in_range(bench->consultant.phase.number, 1, 5);
    assert_int_equal(state_at(bench, HYPOTHESIS_CPU, AXIS_NONE, 0), TRIAL_TRUE);
    assert_int_equal(state_at(bench, HYPOTHESIS_IO, AXIS_NONE, 0), TRIAL_TRUE);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(error_bars_hold_although_neighbouring_slices_are_alike),
        TEST(looking_after_every_slice_seldom_takes_chance_for_a_verdict),
        TEST(a_lasting_change_is_dated_and_a_pause_is_none),
        TEST(a_true_hypothesis_is_refined_down_to_its_line),
        TEST(time_that_is_spread_over_many_locks_is_found_by_its_function),
        TEST(a_flat_profile_is_found_by_its_longest_common_path),
        TEST(one_rank_of_many_is_found_under_a_false_hypothesis),
        TEST(an_experiment_that_does_not_fit_waits_for_room),
        TEST(refinement_goes_on_after_the_room_was_gone_for_a_while),
        TEST(room_for_two_refinements_is_enough_to_reach_a_line),
        TEST(a_sample_for_each_slice_does_not_make_calls_seem_long),
        TEST(a_false_count_gives_its_room_to_the_next),
        TEST(waits_for_a_cpu_do_not_make_calls_long),
        TEST(short_calls_are_many_small_operations),
        TEST(time_between_spells_of_samples_neither_dilutes_a_function_nor_makes_it_sure),
        TEST(a_share_at_its_threshold_gets_no_verdict),
        TEST(a_new_phase_leaves_the_old_verdicts_as_they_were),
        TEST(the_steps_of_a_slow_loop_soon_stop_being_phases),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
