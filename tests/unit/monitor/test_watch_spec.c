// The text of a --watch.
#include "base/bytes.h"
#include "format/data.h"
#include "monitor/memory/watch_spec.h"

#include <ctype.h>
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

static unsigned seed = 1;

static unsigned below(unsigned limit)
{
    return (unsigned)rand_r(&seed) % limit;
}

static void put_blanks(FILE *out)
{
    static const char *const blanks[] = {"", "", "", " ", "\t", " \r\n"};
    fputs(blanks[below(COUNT_OF(blanks))], out);
}

static void put_word(FILE *out, const char *word)
{
    put_blanks(out);
    for (bool shouts = !below(4); *word; word++)
        fputc(shouts ? toupper((unsigned char)*word) : *word, out);
    put_blanks(out);
}

static void put_number(FILE *out, uint64_t number, bool is_size)
{
    put_blanks(out);
    if (is_size && number % 1024 == 0 && below(2))
        fprintf(out, "%" PRIu64 "K", number / 1024);
    else
        fprintf(out, below(2) ? "%" PRIu64 : "0x%" PRIx64, number);
    put_blanks(out);
}

static void put_name(FILE *out, char *name)
{
    static const char *const names[] = {"a",       "grid.cells[3]", "ns::pair<int, long>::first",
                                        "solve_*", "window::count", "#12"};
    snprintf(name, WATCH_NAME_BYTES, "%s", names[below(COUNT_OF(names))]);
    put_blanks(out);
    fputs(name, out);
    put_blanks(out);
}

static void put_range(FILE *out, struct watch_spec *spec)
{
    spec->begin = (uint64_t)below(50) << below(12);
    spec->end = spec->begin + ((uint64_t)(1 + below(50)) << below(12));
    bool has_length = below(2);
    put_number(out, spec->begin, true);
    fputc(has_length ? '+' : '-', out);
    put_number(out, spec->end - (has_length ? spec->begin : 0), true);
}

static void put_set(FILE *out, struct number_set *set)
{
    for (unsigned count = 1 + below(WATCH_MOST_SPANS); set->count < count; set->count++) {
        uint64_t first = below(99), form = below(3);
        uint64_t last = form == 0 ? first : form == 1 ? first + below(9) : UINT64_MAX;
        set->spans[set->count].first = first;
        set->spans[set->count].last = last;
        fputs(set->count ? "+" : "", out);
        put_number(out, first, false);
        fputs(form ? "-" : "", out);
        if (form == 1)
            put_number(out, last, false);
    }
}

// In one case of three.
static bool put_key(FILE *out, const char *key)
{
    if (below(3))
        return false;
    fputc(',', out);
    put_word(out, key);
    fputc('=', out);
    return true;
}

static void put_watch(FILE *out, struct watch_spec *spec)
{
    static const char *const operations[] = {"get", "store", "atomic"};
    spec->kind = below(3);
    fputs(spec->kind == WATCH_WINDOW ? "Window: " : "", out);
    if (spec->kind != WATCH_ADDRESSES)
        put_name(out, spec->name);
    if (spec->kind == WATCH_ADDRESSES || (below(2) && fputc('@', out)))
        put_range(out, spec);
    if (put_key(out, "limit"))
        put_number(out, spec->limit = 1 + below(999), false);
    if (put_key(out, "op")) {
        unsigned first = below(3), second = below(3);
        put_word(out, operations[first]);
        fputc('+', out);
        put_word(out, operations[second]);
        spec->operations = 1u << first | 1u << second;
    }
    if (put_key(out, "stop"))
        put_name(out, spec->stop);
    if (put_key(out, "rank"))
        put_set(out, &spec->ranks);
    if (put_key(out, "in"))
        put_name(out, spec->inside);
    if (put_key(out, "thread"))
        put_set(out, &spec->threads);
    if (spec->kind != WATCH_ADDRESSES && put_key(out, "target"))
        put_set(out, &spec->targets);
    if (put_key(out, "start"))
        put_name(out, spec->start);
    if (put_key(out, "after"))
        put_number(out, spec->after = below(999), false);
}

static void assert_same_set(const struct number_set *a, const struct number_set *b)
{
    assert_int_equal(a->count, b->count);
    assert_memory_equal(a->spans, b->spans, sizeof a->spans);
}

static void any_watch_reads_back_however_it_is_typed(void **state)
{
    (void)state;
    for (int round = 0; round < 5000; round++) {
        struct watch_spec meant = {.end = DATA_OFFSET_LIMIT, .operations = 15, .limit = UINT64_MAX},
                          read;
        struct weft_error err;
        WEFT_SCOPED(memory_drop) char *text = NULL;
        size_t size;
        FILE *out = open_memstream(&text, &size);
        put_watch(out, &meant);
        fclose(out);
        if (!watch_parse(text, &read, &err))
            fail_msg("%s: %s", text, err.text);
        assert_true(read.kind == meant.kind && read.begin == meant.begin && read.end == meant.end);
        assert_true(read.operations == meant.operations && read.after == meant.after &&
                    read.limit == meant.limit);
        assert_string_equal(read.name, meant.name);
        assert_string_equal(read.inside, meant.inside);
        assert_string_equal(read.start, meant.start);
        assert_string_equal(read.stop, meant.stop);
        assert_same_set(&read.ranks, &meant.ranks);
        assert_same_set(&read.threads, &meant.threads);
        assert_same_set(&read.targets, &meant.targets);
    }
}

static void a_bad_watch_is_refused_with_the_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {" ", "a name is missing"},
        {"window:", "a name is missing"},
        {"op=read", "must come before 'op=read'"},
        {"0x4040", "not a range"},
        {"a@8-8", "range is empty"},
        {"a@8-", "a number is missing"},
        {"a@0-1T", "'1T' is not a number"},
        {"0-99999999999999999999", "more than 2^48"},
        {"0+999999G", "more than 2^48"},
        {"a,rank=1,2", "join the parts of a list with '+'"},
        {"a,rank=5-3", "runs backwards"},
        {"a,rank=-3", "a number is missing"},
        {"a,rank=1+2+3+4+5+6+7+8+9", "at most 8 parts"},
        {"a,op=read,op=write", "given twice"},
        {"a,op", "needs '='"},
        {"a,op=", "is not one of read"},
        {"a,colour=red", "'colour' is not one of op="},
        {"a,limit=0", "would count nothing"},
        {"a,after=1K", "'1K' is not a number"},
        {"0-8,target=1", "only a window"},
    };
    struct watch_spec spec;
    struct weft_error err;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (watch_parse(cases[i][0], &spec, &err) || !strstr(err.text, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], err.text);
    char name[WATCH_MOST_TEXT + 2] = "";
    assert_false(watch_parse(memset(name, 'a', WATCH_NAME_BYTES), &spec, &err));
    assert_false(watch_parse(memset(name, ',', WATCH_MOST_TEXT + 1), &spec, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_watch_reads_back_however_it_is_typed),
        cmocka_unit_test(a_bad_watch_is_refused_with_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
