#include "monitor/attach/refusal.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void each_cause_is_named_with_its_remedy(void **state)
{
    (void)state;
    static const struct {
        struct ptrace_facts facts;
        const char *cause, *remedy;
    } cases[] = {
        {{1, false, true, true, 0}, "ptrace_scope is 1", "ptrace_scope=0"},
        {{2, false, true, true, 0}, "ptrace_scope is 2", "sudo"},
        {{3, true, true, true, 0}, "until the next boot", "weft run"},
        {{1, false, false, true, 0}, "(user root)", "as that user"},
        {{1, false, true, false, 0}, "not dumpable", "sudo"},
        {{1, true, true, true, 0}, "Permission denied", "SYS_PTRACE"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct weft_error err;
        refusal_explain(&cases[i].facts, EACCES, &err);
        assert_non_null(strstr(err.text, cases[i].cause));
        assert_non_null(strstr(err.text, cases[i].remedy));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_cause_is_named_with_its_remedy)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
