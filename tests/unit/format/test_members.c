#include "format/members.h"
#include "format/traffic.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static uint32_t draw(uint64_t *seed, uint32_t limit)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*seed >> 33) % limit;
}

static void random_runs_come_back_or_are_refused(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 2000; round++) {
        WEFT_SCOPED(buffer_fini) struct buffer text = {0};
        struct id_list wanted = {0}, got = {0};
        while (wanted.count < 20) {
            const uint32_t firsts[] = {draw(&seed, 50), RANK_LIMIT - draw(&seed, 50), PEER_NONE};
            struct member_run run = {firsts[draw(&seed, 3)], draw(&seed, 9),
                                     (int32_t)draw(&seed, 15) - 7};
            bool strangers = run.first == PEER_NONE;
            bool valid = run.count && (strangers || run.stride || run.count == 1);
            for (uint32_t i = 0; !strangers && i < run.count; i++)
                valid &= run.first + i * (uint32_t)run.stride < RANK_LIMIT;
            assert_int_equal(members_append(&text, run), valid);
            for (uint32_t i = 0; valid && i < run.count; i++)
                vector_push(&wanted, strangers ? PEER_NONE : run.first + i * (uint32_t)run.stride);
        }
        assert_false(members_parse((char *)text.items, wanted.count - 1, &got));
        assert_false(members_parse((char *)text.items, wanted.count + 1, &got));
        assert_true(members_parse((char *)text.items, wanted.count, &got));
        assert_memory_equal(got.items, wanted.items, wanted.count * sizeof *got.items);
        vector_fini(&wanted);
        vector_fini(&got);
    }
}

static void malformed_texts_are_refused(void **state)
{
    (void)state;
    const char *const texts[] = {",0,1", "0,1,",   "0,,1", "0-",         "0-1/0", "0-3/2",
                                 "0 1",  "?0,0-1", "-1,0", "0,16777216", "?",     "0,99999999999"};
    struct id_list got = {0};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_false(members_parse(texts[i], 2, &got));
        assert_int_equal(got.count, 0);
    }
    vector_fini(&got);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_runs_come_back_or_are_refused),
        cmocka_unit_test(malformed_texts_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
