#include "monitor/prices_file.h"

#include "monitor/agent_file.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define NOW_S 1800000000
#define SEEDS 200

static const struct cache_key key = {{1, 2}};

static double random_ns(unsigned *random, double least_ns)
{
    return (1000 * least_ns + rand_r(random) % 90000) / 1000;
}

static struct dated_prices random_prices(unsigned random)
{
    struct dated_prices dated = {
        {.calibrated = true}, NOW_S - rand_r(&random) % 1000, 1 + rand_r(&random) % 9};
    struct prices *p = &dated.prices;
    p->samples_calibrated = rand_r(&random) % 2;
    double *const small[] = {&p->inside_ns,    &p->outside_ns, &p->counted_ns, &p->bypassed_ns,
                             &p->scattered_ns, &p->timed_ns,   &p->event_ns,   &p->monitor_ns};
    for (size_t i = 0; i < COUNT_OF(small); i++)
        *small[i] = random_ns(&random, 1);
    for (size_t group = 0; group < GROUP_LIMIT; group++)
        p->hooked_ns[group] = random_ns(&random, 1);
    p->sample_ns = random_ns(&random, 9000);
    p->switch_ns = random_ns(&random, 3000);
    return dated;
}

static bool is_accepted(const struct dated_prices *dated, struct cache_key wanted, uint64_t now_s)
{
    WEFT_SCOPED(buffer_fini) struct buffer file = {0};
    prices_encode(dated, key, &file);
    struct dated_prices read;
    return prices_decode(cursor_over(file.items, file.count), wanted, now_s, &read);
}

static void every_price_comes_back_as_it_was(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        struct dated_prices dated = random_prices(seed), read;
        WEFT_SCOPED(buffer_fini) struct buffer file = {0};
        prices_encode(&dated, key, &file);
        assert_true(prices_decode(cursor_over(file.items, file.count), key, NOW_S, &read));
        assert_true(read.prices.calibrated);
        assert_int_equal(read.prices.samples_calibrated, dated.prices.samples_calibrated);
        assert_int_equal(read.unix_s, dated.unix_s);
        assert_int_equal(read.trials, dated.trials);
        assert_memory_equal(&read.prices.inside_ns, &dated.prices.inside_ns,
                            sizeof(struct prices) - offsetof(struct prices, inside_ns));
    }
}

static void a_file_that_is_cut_lengthened_or_changed_is_refused(void **state)
{
    (void)state;
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        unsigned random = seed;
        struct dated_prices dated = random_prices(seed), read = {0};
        WEFT_SCOPED(buffer_fini) struct buffer file = {0};
        prices_encode(&dated, key, &file);
        size_t size = file.count;
        buffer_varint(&file, 0);
        assert_false(prices_decode(cursor_over(file.items, size + 1), key, NOW_S, &read));
        for (size_t at = 0; at < size; at++) {
            assert_false(prices_decode(cursor_over(file.items, at), key, NOW_S, &read));
            uint8_t change = 1 + rand_r(&random) % 255;
            file.items[at] ^= change;
            assert_false(prices_decode(cursor_over(file.items, size), key, NOW_S, &read));
            file.items[at] ^= change;
        }
        assert_false(read.prices.calibrated);
    }
}

static void stale_foreign_and_absurd_prices_are_refused(void **state)
{
    (void)state;
    struct dated_prices dated = random_prices(1);
    assert_true(is_accepted(&dated, key, dated.unix_s + PRICES_MAX_AGE_S));
    assert_false(is_accepted(&dated, key, dated.unix_s + PRICES_MAX_AGE_S + 1));
    assert_false(is_accepted(&dated, key, dated.unix_s - 1));
    assert_false(is_accepted(&dated, (struct cache_key){{1, 3}}, NOW_S));
    dated.prices.counted_ns = 0;
    assert_false(is_accepted(&dated, key, NOW_S));
    dated = random_prices(1);
    dated.prices.hooked_ns[GROUP_LIMIT - 1] = 1e9;
    assert_false(is_accepted(&dated, key, NOW_S));
    dated.prices.hooked_ns[GROUP_LIMIT - 1] = NAN;
    assert_false(prices_are_plausible(&dated.prices));
}

static void blending_gives_the_mean_of_the_trials(void **state)
{
    (void)state;
    struct prices mean = {0};
    double sum_ns = 0;
    for (unsigned trial = 1; trial <= 5; trial++) {
        struct prices found = random_prices(trial).prices;
        sum_ns += found.hooked_ns[GROUP_READ];
        prices_blend(&mean, &found, 1.0 / trial);
    }
    assert_true(fabs(mean.hooked_ns[GROUP_READ] - sum_ns / 5) < 1e-9);
}

static void without_an_agent_the_prices_are_marked_as_guesses(void **state)
{
    (void)state;
    struct pricing *pricing = pricing_start_afresh("/dev/null");
    const struct prices *prices = pricing_finish(pricing, false);
    assert_false(prices->calibrated);
    assert_false(prices->samples_calibrated);
    assert_true(prices_are_plausible(prices));
    pricing_free(pricing);
}

static void a_trial_ends_by_itself_and_a_forked_copy_does_not_wait_for_it(void **state)
{
    (void)state;
    WEFT_SCOPED(memory_drop) char *agent = NULL;
    struct weft_error err;
    assert_true(agent_locate(&agent, &err));
    setenv("XDG_CACHE_HOME", "/dev/null", 1);
    alarm(60);
    struct pricing *pricing = pricing_start(agent);
    int pid = fork(), status;
    if (!pid) {
        alarm(30);
        _exit(!prices_are_plausible(pricing_finish(pricing, true)));
    }
    while (!pricing_current(pricing)->calibrated)
        usleep(1000);
    pricing_free(pricing);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
    alarm(0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_price_comes_back_as_it_was),
        cmocka_unit_test(a_file_that_is_cut_lengthened_or_changed_is_refused),
        cmocka_unit_test(stale_foreign_and_absurd_prices_are_refused),
        cmocka_unit_test(blending_gives_the_mean_of_the_trials),
        cmocka_unit_test(without_an_agent_the_prices_are_marked_as_guesses),
        cmocka_unit_test(a_trial_ends_by_itself_and_a_forked_copy_does_not_wait_for_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
