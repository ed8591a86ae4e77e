// The rule that turns contacts into verdicts on sharing.
#include "analysis/memory/verdicts.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define AT(operation, word) ((struct party){0, 1, 8 * (word), 8, operation, 0})
#define READS(word) AT(TOUCH_READ, word)
#define WRITES(word) AT(TOUCH_WRITE, word)
#define LOCKS(word) AT(TOUCH_ATOMIC, word)

// Threads 1 and 2, so many times each way.
static void meet(struct dossier *dossier, uint64_t line, enum contact_kind kind, uint64_t count,
                 struct party first, struct party second)
{
    first.thread = 1;
    second.thread = 2;
    vector_push(&dossier->meetings, (struct meeting){line, kind, count, first, second, 0});
    vector_push(&dossier->meetings, (struct meeting){line, kind, count, second, first, 0});
}

static void stay(struct dossier *dossier, uint64_t line, uint32_t thread, uint64_t samples,
                 uint64_t concurrent)
{
    vector_push(&dossier->stays, (struct stay){line, thread, 1, 1, samples, 10 * samples,
                                               10 * concurrent, 5 * concurrent});
}

static struct ruling judge(struct dossier *dossier, uint32_t object)
{
    vector_extend(&dossier->rulings, 3);
    dossier_judge(dossier);
    struct ruling ruling = dossier->rulings.items[object];
    dossier_fini(dossier);
    return ruling;
}

static void one_kind_of_contact_gives_its_verdict(void **state)
{
    (void)state;
    const struct {
        uint64_t count;
        struct party first, second;
        enum contact_kind kind;
        enum sharing sharing;
        enum strength strength;
        bool migratory;
    } cases[] = {
        {40, WRITES(0), WRITES(1), CONTACT_WATCHED, SHARING_FALSE, STRENGTH_STRONG, false},
        {5, WRITES(0), READS(7), CONTACT_WATCHED, SHARING_FALSE, STRENGTH_MODERATE, false},
        {40, WRITES(0), READS(0), CONTACT_WATCHED, SHARING_TRUE, STRENGTH_STRONG, false},
        {40, READS(0), READS(1), CONTACT_WATCHED, SHARING_READ, STRENGTH_STRONG, false},
        {1, WRITES(0), WRITES(1), CONTACT_WATCHED, SHARING_NONE, STRENGTH_WEAK, false},
        {500, WRITES(0), WRITES(1), CONTACT_CROWDED, SHARING_FALSE, STRENGTH_MODERATE, false},
        {500, WRITES(0), WRITES(1), CONTACT_PREEMPTED, SHARING_FALSE, STRENGTH_WEAK, false},
        {500, LOCKS(0), LOCKS(0), CONTACT_PREEMPTED, SHARING_TRUE, STRENGTH_WEAK, false},
        {500, WRITES(0), WRITES(0), CONTACT_PREEMPTED, SHARING_NONE, STRENGTH_WEAK, true},
        {500, WRITES(0), WRITES(1), CONTACT_HANDED, SHARING_NONE, STRENGTH_WEAK, true},
        {500, WRITES(0), WRITES(1), CONTACT_VAGUE, SHARING_NONE, STRENGTH_WEAK, false},
        {500, READS(0), READS(0), CONTACT_HANDED, SHARING_READ, STRENGTH_WEAK, false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct dossier dossier = {0};
        meet(&dossier, 1, cases[i].kind, cases[i].count, cases[i].first, cases[i].second);
        struct ruling ruling = judge(&dossier, 1);
        if (ruling.kind != cases[i].sharing || ruling.strength != cases[i].strength ||
            ruling.migratory != cases[i].migratory)
            fail_msg("case %zu: %d, %d, %d", i, ruling.kind, ruling.strength, ruling.migratory);
    }
}

static void preempted_handovers_of_several_fields_raise_no_alarm(void **state)
{
    (void)state;
    struct dossier dossier = {0};
    for (int a = 0; a < 8; a++)
        for (int b = 0; b < 8; b++)
            meet(&dossier, 1, CONTACT_PREEMPTED, 5, WRITES(a), WRITES(b));
    assert_true(judge(&dossier, 1).migratory);

    // A thread that wakes the next one loses its CPU to it, and that one then blocks.
    meet(&dossier, 1, CONTACT_PREEMPTED, 100, WRITES(0), WRITES(1));
    dossier.meetings.items[1].kind = CONTACT_HANDED;
    assert_true(judge(&dossier, 1).migratory);
}

static void a_lock_and_its_data_are_truly_shared_but_a_bystander_is_not(void **state)
{
    (void)state;
    for (int has_bystander = 0; has_bystander < 2; has_bystander++) {
        struct dossier dossier = {0};
        meet(&dossier, 1, CONTACT_WATCHED, 20, LOCKS(0), LOCKS(0));
        meet(&dossier, 1, CONTACT_WATCHED, 10, WRITES(1), WRITES(1));
        meet(&dossier, 1, CONTACT_WATCHED, 100, LOCKS(0), has_bystander ? READS(5) : WRITES(1));
        assert_int_equal(judge(&dossier, 1).kind, has_bystander ? SHARING_FALSE : SHARING_TRUE);
    }
}

static void a_rare_write_leaves_a_line_read_only(void **state)
{
    (void)state;
    struct dossier dossier = {0};
    meet(&dossier, 1, CONTACT_WATCHED, 1000, READS(0), READS(0));
    meet(&dossier, 1, CONTACT_WATCHED, 10, WRITES(0), READS(0));
    assert_int_equal(judge(&dossier, 1).kind, SHARING_READ);
}

static void written_data_is_not_read_only_because_only_its_loads_met(void **state)
{
    (void)state;
    struct dossier dossier = {0};
    vector_extend(&dossier.rulings, 2);
    dossier.rulings.items[1] = (struct ruling){.sampled_ticks = 100, .written_ticks = 10};
    meet(&dossier, 1, CONTACT_HANDED, 10, READS(0), READS(0));
    assert_true(judge(&dossier, 1).migratory);
}

static void both_objects_of_a_line_get_its_verdict(void **state)
{
    (void)state;
    struct dossier dossier = {0};
    struct party neighbour = READS(1);
    neighbour.object = 2;
    meet(&dossier, 1, CONTACT_WATCHED, 40, WRITES(0), neighbour);
    assert_int_equal(judge(&dossier, 2).kind, SHARING_FALSE);
}

static void only_concurrent_time_in_contended_lines_is_lost(void **state)
{
    (void)state;
    struct dossier dossier = {0};
    meet(&dossier, 1, CONTACT_WATCHED, 40, WRITES(0), WRITES(1));
    stay(&dossier, 1, 1, 100, 60);
    stay(&dossier, 1, 2, 100, 20);
    stay(&dossier, 2, 1, 900, 900);
    meet(&dossier, 3, CONTACT_WATCHED, 400, LOCKS(0), LOCKS(0)); // it has more turns, and less time
    stay(&dossier, 3, 1, 10, 10);
    struct ruling ruling = judge(&dossier, 1);
    assert_int_equal(ruling.kind, SHARING_FALSE);
    assert_int_equal(ruling.threads, 2);
    assert_float_equal(ruling.contended_ticks, 800, 1e-3);
    assert_float_equal(ruling.gain_ticks, 600, 1e-3);
}

static void the_cold_lines_that_were_watched_stand_for_the_rest(void **state)
{
    (void)state;
    struct dossier dossier = {0};
    vector_extend(&dossier.rulings, 2);
    dossier.rulings.items[1].sampled_ticks = 10000;
    for (uint64_t line = 1; line <= 8; line++) {
        stay(&dossier, line, 1, 1, 1);
        if (line % 2)
            meet(&dossier, line, CONTACT_WATCHED, 10, WRITES(0), WRITES(1));
    }
    assert_float_equal(judge(&dossier, 1).contended_ticks, 5000, 1e-2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_kind_of_contact_gives_its_verdict),
        cmocka_unit_test(preempted_handovers_of_several_fields_raise_no_alarm),
        cmocka_unit_test(a_lock_and_its_data_are_truly_shared_but_a_bystander_is_not),
        cmocka_unit_test(a_rare_write_leaves_a_line_read_only),
        cmocka_unit_test(written_data_is_not_read_only_because_only_its_loads_met),
        cmocka_unit_test(both_objects_of_a_line_get_its_verdict),
        cmocka_unit_test(only_concurrent_time_in_contended_lines_is_lost),
        cmocka_unit_test(the_cold_lines_that_were_watched_stand_for_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
