// The rule language: its errors, and its verdicts against the definitions of the rules.
#include "analysis/verdicts.h"

#define EVENTS 9
#define LETTERS 3

static void expect_error(const char *text, size_t size, const char *wanted)
{
    WEFT_SCOPED(rules_fini) struct rules rules = {0};
    struct weft_error err = {0};
    if (rules_parse("f", text, size, &rules, &err) ||
        strncmp(err.text, wanted, strlen(wanted)) != 0)
        fail_msg("'%s' gives '%s', not '%s'", text, err.text, wanted);
}

static void an_error_has_its_line_and_column(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"# nothing\n", "f:1:1: the file has no rules"},
        {"nevr enter f", "f:1:1: expected an event"},
        {"never lock\nnevr enter f", "f:2:1: expected an event"},
        {"never enter\nnever lock", "f:1:12: expected a name, or * before the end of the line"},
        {"enter f\r\n\r\nnever lock", "f:1:8: expected 'always before' or"},
        {"never lock\r\rnever enter f g", "f:3:15: expected the end of the rule, not 'g'"},
        {"\xef\xbb\xbfnever enter \"\xc3\xa9\" x", "f:1:17: expected the end"},
        {"never enter \"a b\nnever lock\"", "f:1:13: this quote is not closed"},
        {"lock follows unlock within 5", "f:1:28: the time '5' needs a unit"},
        {"lock follows unlock within 5 weeks", "f:1:28: '5weeks' is not a time"},
        {"lock follows unlock within -1s", "f:1:28: '-1s' is not a time"},
        {"lock follows unlock within 1,5s", "f:1:28: '1,5s' is not a time"},
        {"lock follows lock within 1s within 2s", "f:1:29: this rule has a 'within' already"},
        {"never lock\n  within 1s", "f:2:3: 'within' goes with"},
        {"never send where tag 5", "f:1:22: expected =, !="},
        {"never send where tag = five", "f:1:24: expected a number, not 'five'"},
        {"never send where tag = 5K", "f:1:24: '5k' is not a number"},
        {"never send where size > 5", "f:1:18: expected thread, rank"},
        {"send follows enter f per tag", "f:1:26: 'enter' events have no tag"},
        {"never send between lock unlock enter f", "f:1:32: expected 'and', not 'enter'"},
        {"a: never lock\na: never unlock", "f:2:1: the rule on line 1 has this name already"},
        {"rule a never lock", "f:1:8: expected ':'"},
        {"never lock not where rank = 1", "f:1:16: expected 'in' or 'holding'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_error(cases[i][0], strlen(cases[i][0]), cases[i][1]);
    expect_error("never lock\nab\0c", 15, "f:2:3: this is not a text file");
}

static void limits_are_refused(void **state)
{
    (void)state;
    WEFT_SCOPED(buffer_fini) struct buffer text = {0};
    for (size_t i = 0; i <= RULES_MAX; i++)
        buffer_append(&text, "never lock\n", 11);
    vector_push(&text, 0);
    expect_error((char *)text.items, text.count - 1, "f:1001:1: a file may have 1000 rules");
    text.count = 10;
    for (size_t i = 0; i < RULE_MAX_PARTS; i++)
        buffer_append(&text, " or lock", 8);
    expect_error((char *)text.items, text.count, "f:1:263: an event may have 32 alternatives");
}

static void layout_and_letter_case_change_nothing(void **state)
{
    (void)state;
    // A word in capitals is a name, and a line may break only before a `/`.
    static const char *const words[] = {
        "N:",       "/never", "/send",    "W",    "/where", "tag",    ">=",  "2",      "/and",
        "bytes",    "<",      "4k",       "/not", "in",     "A::B*",  "/or", "/enter", "SEND",
        "/between", "/lock",  "/holding", "L",    "/and",   "/value", "V",   "/per",   "thread"};
    static const char *const blanks[] = {" ", "\t ", "\xc2\xa0", "\r\n", " # a \"remark\n\n"};
    STREAM(s);
    for (int round = 0; round < 300; round++) {
        WEFT_SCOPED(buffer_fini) struct buffer text = {0};
        for (size_t i = 0; i < COUNT_OF(words); i++) {
            bool may_break = *words[i] == '/';
            const char *blank = blanks[stream_random(s, may_break ? COUNT_OF(blanks) : 3)];
            buffer_append(&text, blank, strlen(blank));
            for (const char *at = words[i] + may_break; *at; at++)
                vector_push(&text, (uint8_t)(*at >= 'a' && stream_random(s, 2) ? *at - 32 : *at));
        }
        WEFT_SCOPED(rules_fini) struct rules rules = {0};
        struct weft_error err;
        if (!rules_parse("f", text.items, text.count, &rules, &err))
            fail_msg("%s", err.text);
        assert_int_equal(rules.all.count, 1);
        const struct rule *rule = rules.all.items;
        assert_int_equal(strcasecmp(rule->text,
                                    "never send W where tag >= 2 and bytes < 4k not in A::B* "
                                    "or enter SEND between lock holding L and value V per thread"),
                         0);
        assert_int_equal(rule->form, FORM_BETWEEN);
        assert_int_equal(rule->per, 1 << TRAIT_THREAD);
        const struct pattern *send = rule->sides[SIDE_SUBJECT].patterns.items;
        assert_int_equal(send->conditions.count, 3);
        assert_true(send->conditions.items[1].number == 4096 && send->conditions.items[2].negated);
        assert_string_equal(send->conditions.items[2].glob, "A::B*");
        assert_string_equal(send[1].glob, "SEND");
        assert_null(rule->sides[SIDE_OTHER].patterns.items->glob);
        assert_int_equal(rule->sides[SIDE_CLOSER].patterns.items->verb, VERB_VALUE);
    }
}

struct word_run { // event i is a call of one letter's function, at i + 1 ms
    int letters[EVENTS];
    uint32_t threads[EVENTS];
};

struct word_rule {
    enum rule_form form;
    int subject, other, closer, within_ms;
    bool per_thread;
};

static bool excuses(const struct word_run *run, const struct word_rule *rule, int subject)
{
    int step = rule->form == FORM_FOLLOWS ? 1 : -1;
    if (rule->form == FORM_NEVER)
        return false;
    if (rule->form == FORM_BETWEEN && rule->closer == rule->subject)
        return true;
    for (int i = subject + step; i >= 0 && i < EVENTS; i += step) {
        if (rule->per_thread && run->threads[i] != run->threads[subject])
            continue;
        if (run->letters[i] == rule->other)
            return rule->form != FORM_BETWEEN && abs(i - subject) <= rule->within_ms;
        if (rule->form == FORM_BETWEEN && run->letters[i] == rule->closer)
            return true;
    }
    return rule->form == FORM_BETWEEN;
}

static bool holds(const struct word_run *run, const struct word_rule *rule)
{
    for (int i = 0; i < EVENTS; i++)
        if (run->letters[i] == rule->subject && !excuses(run, rule, i))
            return false;
    return true;
}

static void print_rule(FILE *out, const struct word_rule *rule)
{
    int subject = 'a' + rule->subject, other = 'a' + rule->other;
    if (rule->form == FORM_NEVER)
        fprintf(out, "never enter %c", subject);
    else if (rule->form == FORM_BETWEEN)
        fprintf(out, "never enter %c between enter %c and enter %c", subject, other,
                'a' + rule->closer);
    else
        fprintf(out, "enter %c %s enter %c", other,
                rule->form == FORM_BEFORE ? "always before" : "eventually follows", subject);
    if (rule->form >= FORM_BEFORE && rule->within_ms < EVENTS)
        fprintf(out, " within %d.5ms", rule->within_ms);
    fputs(rule->per_thread ? " per thread\n" : "\n", out);
}

// Half of the calls of `hidden` are only counted. Nothing from `cut` on is stored.
static void store_words(struct stream *chance, const struct word_run *run, int hidden, int cut)
{
    STREAM(s);
    defs_add(&s->defs, DEFS_WATCHED, &(struct def_watched){"a\nb\nc\n"});
    s->defs.processes.items[1].ending = cut < EVENTS ? ENDING_DETACHED : ENDING_EXITED;
    s->defs.processes.items[1].end = MS(cut + 0.25);
    defs_run(&s->defs)->events_until = cut < EVENTS ? MS(cut + 0.25) : 0;
    as_thread(s, "main", 0);
    as_thread(s, "worker", 0);
    for (int i = 0; i < cut; i++) {
        uint32_t function = function_named(s, (char[]){(char)('a' + run->letters[i]), 0});
        s->thread = run->threads[i];
        if (run->letters[i] == hidden && stream_random(chance, 2))
            PUT(s, MS(i + 1), UNTRACED, function, 0, 1);
        else
            call(s, MS(i + 1), MS(i + 1) + 10, function);
    }
    finish(s);
}

static void verdicts_follow_the_definitions_and_gaps_never_turn_one(void **state)
{
    (void)state;
    STREAM(s);
    size_t seen[2][OUTCOME_FAILED + 1] = {0};
    for (int round = 0; round < 90; round++) {
        struct word_run run;
        struct word_rule rules[40];
        for (int i = 0; i < EVENTS; i++) {
            run.letters[i] = (int)stream_random(s, LETTERS - (round % 5 == 0));
            run.threads[i] = 1 + (uint32_t)stream_random(s, 2);
        }
        WEFT_SCOPED(memory_drop) char *text = NULL;
        size_t size;
        FILE *out = open_memstream(&text, &size);
        for (struct word_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
            rule->form = (enum rule_form)stream_random(s, FORM_FOLLOWS + 1);
            rule->subject = (int)stream_random(s, LETTERS);
            rule->other = (int)stream_random(s, LETTERS);
            rule->closer = (int)stream_random(s, LETTERS);
            rule->within_ms = (int)stream_random(s, EVENTS + 6);
            rule->per_thread = stream_random(s, 2);
            print_rule(out, rule);
        }
        assert_int_equal(fclose(out), 0);
        bool has_gaps = round % 3;
        store_words(s, &run, round % 3 == 1 ? round % 2 : -1, round % 3 == 2 ? EVENTS - 3 : EVENTS);
        VERDICTS(found, text);
        for (size_t i = 0; i < COUNT_OF(rules); i++) {
            const struct check_row *row = &found.checks.rows.items[CHECK_FIRST_RULE + i];
            seen[has_gaps][row->outcome]++;
            if (row->outcome != (holds(&run, &rules[i]) ? OUTCOME_PASSED : OUTCOME_FAILED) &&
                (!has_gaps || row->outcome != OUTCOME_UNKNOWN))
                fail_msg("round %d: '%s' is %s", round, row->rule, row->result);
        }
    }
    assert_true(seen[0][OUTCOME_PASSED] > 200 && seen[0][OUTCOME_FAILED] > 200);
    assert_true(seen[1][OUTCOME_PASSED] > 50 && seen[1][OUTCOME_UNKNOWN] > 200 &&
                seen[1][OUTCOME_FAILED] > 200);
}

static void events_are_paired_by_what_they_have_in_common(void **state)
{
    (void)state;
    STREAM(s);
    as_rank(s, 0, 2);
    send_to(s, 1, 5, 100, 1);
    send_to(s, 1, 6, 5000, 2);
    as_rank(s, 1, 2);
    receive_from(s, 0, 5, 100, 3);
    receive_from(s, 0, 6, 5000, 9);
    finish(s);
    VERDICTS(found, "receive follows send within 4ms per run\n"
                    "receive follows send within 4ms per run, tag\n"
                    "receive follows send\n"
                    "never send where bytes > 4KiB and tag != 6\n"
                    "never receive where bytes > 4KiB and rank = 1 and peer = 0\n");
    static const enum outcome wanted[] = {OUTCOME_PASSED, OUTCOME_FAILED, OUTCOME_FAILED,
                                          OUTCOME_PASSED, OUTCOME_FAILED};
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        assert_int_equal(outcome_of(&found, CHECK_FIRST_RULE + i), wanted[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_has_its_line_and_column),
        cmocka_unit_test(limits_are_refused),
        cmocka_unit_test(layout_and_letter_case_change_nothing),
        cmocka_unit_test(verdicts_follow_the_definitions_and_gaps_never_turn_one),
        cmocka_unit_test(events_are_paired_by_what_they_have_in_common),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
