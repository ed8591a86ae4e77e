// Lists of events. Naming one needs no hardware, so hardware events are among them.
#include "monitor/counters_list.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static const struct {
    const char *typed, *name;
    uint32_t type;
    uint64_t config;
} known[] = {
    {"cpu-cycles", "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES},
    {"instructions:u", "instructions:u", PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS},
    {"branch-instructions:uk", "branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    {"cache-misses:k", "cache-misses:k", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES},
    {"llc-load-misses", "LLC-load-misses", PERF_TYPE_HW_CACHE,
     PERF_COUNT_HW_CACHE_LL | PERF_COUNT_HW_CACHE_RESULT_MISS << 16},
    {"faults", "page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
    {"cs", "context-switches", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CONTEXT_SWITCHES},
    {"task-clock", "task-clock", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK},
};

static void case_spaces_and_repeats_change_nothing(void **state)
{
    (void)state;
    static const char *const separators[] = {",", ", ", " ,\t", ",,", " "};
    for (unsigned seed = 1; seed <= 50; seed++) {
        unsigned random = seed;
        char text[1024], *end = text;
        for (size_t i = 0; i < 2 * COUNT_OF(known); i++) {
            for (const char *at = known[i % COUNT_OF(known)].typed; *at; at++)
                *end++ = (char)(rand_r(&random) % 2 ? toupper(*at) : *at);
            end = stpcpy(end, separators[(size_t)rand_r(&random) % COUNT_OF(separators)]);
        }
        struct counter_list list = {0};
        struct weft_error err;
        if (!counters_add(&list, text, &err))
            fail_msg("%s: %s", text, err.text);
        assert_int_equal(list.count, COUNT_OF(known));
        for (size_t i = 0; i < COUNT_OF(known); i++) {
            assert_string_equal(list.items[i].name, known[i].name);
            assert_int_equal(list.items[i].event.type, known[i].type);
            assert_int_equal(list.items[i].event.config, known[i].config);
            assert_int_equal(list.items[i].modes_given, strchr(known[i].typed, ':') != NULL);
        }
    }
}

static void the_first_event_from_perf_leads_the_group(void **state)
{
    (void)state;
    struct counter_list list = {0};
    struct counters_plan plan;
    struct weft_error err;
    assert_true(counters_add(&list, "cs,r01c2,task-clock", &err));
    list.items[0].source = COUNTER_FROM_RUSAGE;
    counters_make_plan(&list, &plan);
    assert_int_equal(plan.events[1].type, PERF_TYPE_RAW);
    assert_int_equal(plan.events[1].config, 0x1c2);
    assert_true(plan.events[1].disabled && !plan.events[2].disabled);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(case_spaces_and_repeats_change_nothing),
        cmocka_unit_test(the_first_event_from_perf_leads_the_group),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
