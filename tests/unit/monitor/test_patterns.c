#include "monitor/choice.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>

#include <cmocka.h>

#define PICK(random, list) (list)[rand_r(random) % COUNT_OF(list)]

static void a_file_reads_the_same_however_it_was_typed(void **state)
{
    (void)state;
    static const char *const globs[] = {"solve", "Grid::*", "main::{lambda()#1}::operator()",
                                        "operator new", "*@libz.so*"};
    static const char *const blanks[] = {"", " ", "\t", "  "};
    static const char *const comments[] = {"", " # hot", "\t#"};
    static const char *const endings[] = {"\n", "\r\n", "\r", "\n\n", "\r\n# note\r\n"};
    for (unsigned seed = 0; seed < 500; seed++) {
        unsigned random = seed;
        char text[1024], *end = stpcpy(text, seed % 2 ? "\xef\xbb\xbf" : "");
        for (size_t i = 0; i < COUNT_OF(globs); i++) {
            end = stpcpy(stpcpy(end, PICK(&random, blanks)), globs[i]);
            end = stpcpy(stpcpy(end, PICK(&random, blanks)), PICK(&random, comments));
            end = stpcpy(end, i + 1 < COUNT_OF(globs) || seed % 3 ? PICK(&random, endings) : "");
        }
        struct choice choice = {0};
        patterns_add_lines(&choice.include, text);
        assert_int_equal(choice.include.count, COUNT_OF(globs));
        for (size_t i = 0; i < COUNT_OF(globs); i++)
            assert_string_equal(choice.include.items[i].text, globs[i]);
        assert_string_equal(vector_last(&choice.include)->function, "*");
        assert_string_equal(vector_last(&choice.include)->module, "libz.so*");
        choice_fini(&choice);
    }
}

static void a_file_that_is_not_text_is_refused_with_the_cause(void **state)
{
    (void)state;
    struct choice choice = {0};
    struct weft_error err;
    assert_false(patterns_add(&choice.include, "@/dev/zero", &err));
    assert_non_null(strstr(err.text, "16 MiB"));
    assert_false(patterns_add(&choice.include, "@/proc/self/cmdline", &err));
    assert_non_null(strstr(err.text, "UTF-16"));
    assert_false(patterns_add(&choice.include, "@/", &err));
    assert_non_null(strstr(err.text, "directory"));
    assert_int_equal(choice.include.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_reads_the_same_however_it_was_typed),
        cmocka_unit_test(a_file_that_is_not_text_is_refused_with_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
