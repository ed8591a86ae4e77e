// The lines of the control file: what is written is read back, and nothing else passes.
#include "monitor/control_file.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static unsigned short seed[3] = {8, 9, 10};

static size_t below(size_t limit)
{
    return (size_t)nrand48(seed) % limit;
}

static struct control_request any_request(void)
{
    struct control_request request = {(uint64_t)jrand48(seed) << below(33),
                                      .verb = 1 + below(CONTROL_VERB_LIMIT - 1)};
    size_t length = 1 + (below(8) ? below(20) : sizeof request.pattern - 2 - below(2));
    if (request.verb == CONTROL_BUDGET)
        request.budget_ppm = CONTROL_LEAST_PPM + below(CONTROL_MOST_PPM - CONTROL_LEAST_PPM + 1);
    for (size_t i = 0;
         request.verb != CONTROL_BUDGET && request.verb != CONTROL_START && i < length; i++)
        do
            request.pattern[i] = (char)(1 + below(255));
        while (strchr("\r\n", request.pattern[i]));
    return request;
}

static void assert_reads_back(const struct control_request *request)
{
    char line[CONTROL_LINE_BYTES];
    size_t length = control_format(request, line);
    assert_ptr_equal(memchr(line, '\n', length), line + length - 1);
    struct control_request read;
    struct weft_error err;
    assert_true(control_parse(line, length - 1, &read, &err));
    assert_int_equal(read.serial, request->serial);
    assert_int_equal(read.verb, request->verb);
    assert_int_equal(read.budget_ppm, request->budget_ppm);
    assert_string_equal(read.pattern, request->pattern);
}

static void every_request_reads_back(void **state)
{
    (void)state;
    for (int i = 0; i < 2000; i++) {
        struct control_request request = any_request();
        assert_reads_back(&request);
    }
}

static void a_spoilt_line_is_refused_or_is_some_request(void **state)
{
    (void)state;
    size_t refused = 0;
    for (int i = 0; i < 2000; i++) {
        struct control_request request = any_request();
        char line[CONTROL_LINE_BYTES];
        size_t length = control_format(&request, line) - 1;
        line[below(length)] = (char)below(256);
        struct weft_error err = {0};
        if (control_parse(line, below(4) ? length : below(length), &request, &err))
            assert_reads_back(&request);
        else
            refused += request.verb == CONTROL_UNKNOWN && *err.text;
    }
    assert_in_range(refused, 1000, 1900);
}

static void limits_hold(void **state)
{
    (void)state;
    static const char *const bad[] = {
        "",       "start",       "1start",        "1 started",
        "1 on",   "1 on ",       "1 budget 99",   "1 budget 10000001",
        "1 stop", "1 start now", "1 budget 500x", "18446744073709551616 start"};
    struct control_request request;
    struct weft_error err;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(control_parse(bad[i], strlen(bad[i]), &request, &err));
    const char line[] = "7 budget 100\r";
    assert_true(control_parse(line, strlen(line), &request, &err));
    assert_int_equal(request.budget_ppm, 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_request_reads_back),
        cmocka_unit_test(a_spoilt_line_is_refused_or_is_some_request),
        cmocka_unit_test(limits_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
