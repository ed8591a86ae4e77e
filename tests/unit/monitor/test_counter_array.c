// The memory monitor's array of counters, and the granules of an access, against brute force.
#include "monitor/memory/counter_array.h"
#include "monitor/memory/granules.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define SUBJECTS 3
#define GRANULES 200

struct sums {
    uint64_t touches[SUBJECTS][GRANULES];
    uint64_t accesses[SUBJECTS], bytes, ticks;
};

struct spilled {
    struct sums sums;
    size_t count;
    struct access_counter last;
};

static unsigned seed = 1;

static unsigned below(unsigned limit)
{
    return (unsigned)rand_r(&seed) % limit;
}

static void add_to(struct sums *sums, const struct access_counter *counter)
{
    uint64_t subject = counter->subject[0] + counter->subject[1];
    for (uint64_t i = counter->first; i < counter->end && i < GRANULES; i++)
        sums->touches[subject][i] += counter->each;
    sums->accesses[subject] += counter->accesses;
    sums->bytes += counter->bytes;
    sums->ticks += counter->ticks;
}

static void take(void *state, const struct access_counter *counter)
{
    struct spilled *spilled = state;
    add_to(&spilled->sums, counter);
    spilled->count++;
    spilled->last = *counter;
}

static void touch(struct counter_array *array, uint64_t granule, uint64_t time)
{
    counter_array_add(array,
                      &(struct access_counter){{0}, granule, granule + 1, 1, 1, 8, 0, time, time});
}

static void no_count_is_lost_at_any_size(void **state)
{
    (void)state;
    for (unsigned round = 0; round < 400; round++) {
        struct spilled spilled = {0};
        struct sums truth = {0};
        struct counter_array *array =
            counter_array_new(1 + below(round % 2 ? 8 : 700), take, &spilled);
        unsigned reach = 1 + below(GRANULES - 8), longest = 1 + below(8), next = 0;
        for (uint64_t time = 0; time < 1500; time++) {
            unsigned subject = below(1 + round % SUBJECTS), length = below(longest + 1);
            next = (round % 5 < 2 ? below(reach) : next + below(2) * length) % reach;
            struct access_counter one = {{subject > 0, subject > 1},
                                         next,
                                         next + length,
                                         1,
                                         below(2),
                                         below(99),
                                         below(99),
                                         time,
                                         time};
            size_t before = spilled.count;
            counter_array_add(array, &one);
            assert_in_range(spilled.count, before, before + 1);
            add_to(&truth, &one);
            if (!below(600))
                counter_array_empty(array);
        }
        counter_array_empty(array);
        assert_memory_equal(&spilled.sums, &truth, sizeof truth);
        counter_array_free(array);
    }
}

static void the_least_recently_used_counter_is_spilled(void **state)
{
    (void)state;
    struct spilled spilled = {0};
    struct counter_array *array = counter_array_new(3, take, &spilled);
    const uint64_t order[] = {10, 20, 30, 20, 10, 30, 10};
    for (size_t i = 0; i < COUNT_OF(order); i++)
        touch(array, order[i], i);
    assert_int_equal(spilled.count, 0);
    touch(array, 40, 7);
    assert_int_equal(spilled.count, 1);
    assert_memory_equal(&spilled.last, (&(struct access_counter){{0}, 20, 21, 2, 2, 16, 0, 1, 3}),
                        sizeof spilled.last);
    counter_array_free(array);
}

static void a_sweep_in_either_direction_is_one_counter(void **state)
{
    (void)state;
    enum {
        LINES = 10000,
        WORDS = 8
    };
    for (int backwards = 0; backwards <= 1; backwards++) {
        struct spilled spilled = {0};
        struct counter_array *array = counter_array_new(2, take, &spilled);
        for (uint64_t i = 0; i < (uint64_t)LINES * WORDS; i++)
            touch(array, backwards ? LINES - 1 - i / WORDS : i / WORDS, i);
        counter_array_empty(array);
        assert_int_equal(spilled.count, 1);
        assert_true(spilled.last.first == 0 && spilled.last.end == LINES &&
                    spilled.last.each == WORDS);
        assert_true(spilled.last.since == 0 && spilled.last.until == LINES * WORDS - 1);
        counter_array_free(array);
    }
}

static void an_access_touches_each_of_its_granules_once(void **state)
{
    (void)state;
    enum {
        BYTES = 4096
    };
    struct granule_runs runs = {0};
    for (unsigned round = 0; round < 5000; round++) {
        bool truth[BYTES] = {false}, found[BYTES] = {false};
        unsigned shift = round % 2 ? WORD_SHIFT : LINE_SHIFT;
        struct byte_range range = {below(2) ? 0 : below(2000),
                                   BYTES - (below(2) ? 0 : below(2000))};
        runs.count = 0;
        for (unsigned left = 1 + below(4); left; left--) {
            struct stripe stripe = {below(BYTES), below(100), below(12), (int64_t)below(500) - 250};
            for (int64_t piece = 0; piece < (int64_t)stripe.count; piece++)
                for (int64_t i = 0; i < (int64_t)stripe.bytes; i++) {
                    int64_t at = stripe.offset + piece * stripe.stride + i;
                    if (at >= (int64_t)range.begin && at < (int64_t)range.end)
                        truth[at >> shift] = true;
                }
            assert_true(granules_add(&runs, stripe, range, shift));
        }
        granules_settle(&runs);
        VECTOR_EACH (run, &runs) {
            assert_true(run == runs.items || run->first > run[-1].end);
            memset(found + run->first, true, run->end - run->first);
        }
        assert_memory_equal(found, truth, sizeof truth);
    }
    struct byte_range all = {0, DATA_OFFSET_LIMIT};
    assert_false(granules_add(&runs, (struct stripe){0, 1, UINT64_MAX, 1000}, all, WORD_SHIFT));
    assert_true(granules_add(&runs, (struct stripe){0, 1, UINT64_MAX, INT64_MIN}, all, WORD_SHIFT));
    vector_fini(&runs);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_count_is_lost_at_any_size),
        cmocka_unit_test(the_least_recently_used_counter_is_spilled),
        cmocka_unit_test(a_sweep_in_either_direction_is_one_counter),
        cmocka_unit_test(an_access_touches_each_of_its_granules_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
