// Numbers, names and tables as they are printed.
#include "analysis/ranks.h"
#include "base/text.h"
#include "output/csv.h"
#include "output/json.h"
#include "output/schema.h"
#include "output/sections.h"

#include <jansson.h>

static void numbers_keep_three_digits(void **state)
{
    (void)state;
    assert_string_equal(word_seconds(0).text, "0");
    assert_string_equal(word_seconds(42e-9).text, "42 ns");
    assert_string_equal(word_seconds(0.0009996).text, "1.00 ms");
    assert_string_equal(word_seconds(0.09996).text, "100 ms");
    assert_string_equal(word_seconds(12.34).text, "12.3 s");
    assert_string_equal(word_seconds(86400).text, "86400 s");
    assert_string_equal(word_seconds(NAN).text, "");
    assert_string_equal(word_bytes(1500000).text, "1.50 MB");
    assert_string_equal(word_count(999).text, "999");
    assert_string_equal(word_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

static void assert_shortened(const char *text, size_t width, const char *expected)
{
    WEFT_SCOPED(memory_drop) char *copy = memory_text(text);
    text_shorten(copy, width);
    assert_string_equal(copy, expected);
}

static void template_arguments_go_first(void **state)
{
    (void)state;
    const char *name = "std::vector<std::pair<int, long>>::push_back";
    assert_shortened(name, 44, name);
    assert_shortened(name, 40, "std::vector<std::pair<>>::push_back");
    assert_shortened(name, 30, "std::vector<>::push_back");
    assert_shortened(name, 18, "std::...:push_back");
    assert_shortened("some_namespace::operator<<", 18, "some_...operator<<");
    assert_shortened("outer::inner::Grid::exchange", 24, "...inner::Grid::exchange");
    assert_shortened("outer::inner::Grid::exchange", 23, "...Grid::exchange");
    assert_shortened("#2 from outer::Grid::split", 21, "#2 fro...:Grid::split");
}

static void shortened_text_fits_and_stays_whole(void **state)
{
    (void)state;
    static const char *const pieces[] = {"a", "<", ">", "::", "\u00e9", "\u65e5", "e\u0301"};
    STREAM(s);
    assert_int_equal(text_width("\u65e5e\u0301"), 3);
    for (size_t trial = 0; trial < 5000; trial++) {
        char text[256] = "", *end = text;
        for (size_t left = stream_random(s, 60); left; left--)
            end = stpcpy(end, pieces[stream_random(s, COUNT_OF(pieces))]);
        size_t width = 4 + stream_random(s, 40);
        (trial % 2 ? text_shorten : text_cut)(text, width);
        assert_true(text_width(text) <= width);
        WEFT_SCOPED(memory_drop) char *printable = text_printable(text);
        assert_string_equal(printable, text);
    }
}

#define CAPTURE(text, statement)                    \
    WEFT_SCOPED(memory_drop) char *text = NULL;     \
    do {                                            \
        size_t size;                                \
        FILE *out = open_memstream(&(text), &size); \
        statement;                                  \
        assert_int_equal(fclose(out), 0);           \
    } while (0)

// Everything that a report can hold, under one name, with large figures.
static void fill_with_name(struct stream *s, const char *name)
{
    const uint64_t step = 123456789012;
    uint32_t mutex = define_object(s, OBJECT_MUTEX, name), site = define_site(s, name, name, 1);
    uint32_t condition = define_object(s, OBJECT_CONDITION, name);
    uint32_t text = defs_add(&s->defs, DEFS_TEXT, &(struct def_text){name});
    defs_add(&s->defs, DEFS_SKIPPED, &(struct def_skipped){1, 1, name, name});
    defs_add(&s->defs, DEFS_NOTE, &(struct def_note){NOTE_MISSING, name});
    defs_run(&s->defs)->command = name;
    for (int thread = 0; thread < 2; thread++) {
        uint64_t time = 0;
        begin_thread(s, time, name);
        for (uint32_t i = 0; i < 60; i++) {
            uint32_t region = define_region(s, name, i % (ROLE_LOOP + 1), i % STATE_LIMIT);
            s->defs.sites.items[s->defs.sites.count - 1].file =
                defs_string(&s->defs, word_count(i).text);
            enter(s, time += step, region);
            PUT(s, time, TEAM_FORK, i, 1);
            PUT(s, time, TEAM_BEGIN, i, 0, 1);
            PUT(s, time, UNTRACED, region, mutex, 1000000);
        }
        PUT(s, time, LOCK_ASK, mutex, 0, site, 1);
        PUT(s, time += step, LOCK_HOLD, mutex, 0, site);
        PUT(s, time, WAIT_BEGIN, condition, site);
        PUT(s, time, VALUE, text, 0);
        end_thread(s, time + step);
    }
}

static void no_name_breaks_the_page(void **state)
{
    (void)state;
    char long_name[3000] = "";
    memset(long_name, 'x', sizeof long_name - 1);
    const char *names[] = {long_name, "\033[2J\r\n\xff\u65e5\u672c %s%n", ""};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        STREAM(s);
        fill_with_name(s, names[i]);
        REPORT(report, s);
        CAPTURE(text,
                text_print_report(&report, &(struct text_options){TEXT_ALL_SECTIONS, 99}, out));
        assert_non_null(strstr(text, "Contention on"));
        for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
            WEFT_SCOPED(memory_drop) char *printable = text_printable(line);
            assert_string_equal(printable, line);
            if (text_width(line) > PAGE_MAX_WIDTH)
                fail_msg("too wide: %s", line);
        }
        CAPTURE(screen, text_print_report(&report, &(struct text_options){1, 99}, out));
        size_t lines = 0;
        for (const char *at = screen; *at && strncmp(at, "Note:", 5) != 0; at++)
            lines += *at == '\n';
        assert_in_range(lines, 15, 25);
    }
}

static void json_keeps_names_and_leaves_out_what_was_not_measured(void **state)
{
    (void)state;
    STREAM(s);
    begin_thread(s, 0, "");
    put(s, 1, EVENT_CALL, define_function(s, "a\"\\\n\u202e"));
    call(s, 1, 3, define_function(s, "bad\xff"));
    REPORT(report, s);
    CAPTURE(text, json_print_report(&report, out));
    assert_null(strstr(text, "\u202e"));

    json_t *root = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    json_t *timed = json_array_get(json_object_get(root, "functions"), 0);
    json_t *untimed = json_array_get(json_object_get(root, "functions"), 1);
    assert_string_equal(json_string_value(json_object_get(timed, "name")), "bad\\xff");
    assert_ns(json_real_value(json_object_get(timed, "self_s")), 2);
    assert_string_equal(json_string_value(json_object_get(untimed, "name")), "a\"\\\n\u202e");
    assert_null(json_object_get(untimed, "self_s"));
    assert_null(json_object_get(json_object_get(root, "cost"), "budget"));
    assert_null(json_object_get(root, "selection"));
    json_decref(root);
}

static void csv_quotes_and_disarms_names(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"plain", "\r\nplain,"},
        {"a,b", "\r\n\"a,b\","},
        {"say \"x\"", "\r\n\"say \"\"x\"\"\","},
        {"=1+1", "\r\n'=1+1,"},
        {" @x", "\r\n' @x,"},
        {"-2,3", "\r\n\"'-2,3\","},
        {"\t=x\n", "\r\n\\x09=x\\x0a,"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        STREAM(s);
        begin_thread(s, 0, "");
        call(s, 0, 1, define_function(s, cases[i][0]));
        REPORT(report, s);
        CAPTURE(text, csv_print_table(&report, "functions", out));
        if (!strstr(text, cases[i][1]))
            fail_msg("%s", text);
    }
}

static void assert_documented(const char *manual, const struct sheet *sheet)
{
    for (const struct column *column = sheet->columns; column->name; column++) {
        WEFT_SCOPED(memory_drop) char *quoted = memory_printf("`%s`", column->name);
        if (!strstr(manual, quoted))
            fail_msg("docs/json.md lacks %s of %s", quoted, sheet->name);
        if (column->children)
            assert_documented(manual, column->children);
    }
}

static void every_field_is_documented(void **state)
{
    (void)state;
    FILE *file = fopen(TESTS_DIR "/../docs/json.md", "r");
    assert_non_null(file);
    WEFT_SCOPED(memory_drop) char *manual = NULL;
    size_t size = 0;
    assert_true(getdelim(&manual, &size, '\0', file) > 0);
    fclose(file);
    for (const struct sheet *sheet = report_sheets; sheet->name; sheet++)
        assert_documented(manual, sheet);
}

static void a_share_has_the_mark_of_its_time(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t caller = define_function(s, "caller"), hot = define_function(s, "hot");
    limit(s, (struct def_probe){1, hot, .limited = 20, .out_ticks = 30});
    begin_thread(s, 0, "");
    enter(s, 0, caller);
    call(s, 10, 20, hot);
    leave(s, 100);
    REPORT(report, s);
    CAPTURE(text, text_print_report(&report, &(struct text_options){TEXT_ALL_SECTIONS, 9}, out));
    assert_non_null(strstr(text, "<=90.0%"));
    assert_null(strstr(text, " 90.0%"));
    assert_null(strstr(text, " 10.0%"));
}

static void a_cost_over_the_budget_says_why(void **state)
{
    (void)state;
    for (uint64_t start_up = 20; start_up <= 80; start_up += 60) {
        STREAM(s);
        struct def_run *run = defs_run(&s->defs);
        run->budget_ppm = 50000;
        run->cost_ppm = 110000;
        run->predicted_ppm = 90000;
        defs_add(&s->defs, DEFS_COST, &(struct def_cost){COST_START_UP, start_up, start_up});
        defs_add(&s->defs, DEFS_COST, &(struct def_cost){COST_TRACING, 1, 100 - start_up});
        REPORT(report, s);
        CAPTURE(text, text_print_report(&report, &(struct text_options){1, 9}, out));
        assert_non_null(strstr(text, "11.0% (predicted 9.0%, budget 5%)"));
        assert_int_equal(strstr(text, "they took 80 ns, and the rest cost 2.2%") != NULL,
                         start_up == 80);
        assert_int_equal(strstr(text, "traced calls 8.8%, start-up and finishing 2.2%") != NULL,
                         start_up == 20);
    }
}

// Each rank sends to its right neighbour, and writes its own stretch of rank 0's window.
static void fill_with_ring(struct stream *s, const char *name, uint64_t ranks)
{
    const uint64_t many = 1234567890;
    uint32_t world = define_communicator(s, name, ranks), window = define_window(s, name, world);
    uint32_t send = define_call(s, name, MODEL_MPI, GROUP_MESSAGE, name, 1);
    uint32_t put = define_call(s, name, MODEL_SHMEM, GROUP_RMA, name, 2);
    uint32_t file = defs_add(&s->defs, DEFS_TEXT, &(struct def_text){name});
    for (uint64_t rank = 0; rank < ranks; rank++) {
        uint32_t process = begin_rank(s, 1, rank, ranks);
        s->defs.processes.items[process].host = defs_string(&s->defs, name);
        put_sum(s,
                (struct record_TRAFFIC){send, TRAFFIC_SENT, world, .peer = (rank + 1) % ranks,
                                        .count = many},
                8);
        TRACED(s, put, RMA_ACCESS, window, RMA_PUT, 0, rank * many, many, many);
        TRACED(s, send, COLLECTIVE, world, 0, COLLECTIVE_DESTROY_AND_DEALLOCATE, 0, many, many);
        TRACED(s, send, FILE_OPEN, FILE_FIRST_SHARED, file, world);
        TRACED(s, send, IO, IO_WRITE, FILE_FIRST_SHARED, many);
        PUT(s, thread_now(s) + 1000 * (rank + 1), CALLS, send, 1, 1, false, 1);
    }
}

static void a_job_of_any_size_fits_the_page(void **state)
{
    (void)state;
    char long_name[300] = "\033[2J\xff";
    memset(long_name + 5, 'x', sizeof long_name - 6);
    const uint64_t sizes[] = {1, 2, 8, 9, 33, 1000};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        STREAM(s);
        fill_with_ring(s, i % 2 ? "name" : long_name, sizes[i]);
        REPORT(report, s);
        assert_int_equal(report.communication.message_pairs.count, sizes[i]);
        assert_int_equal(report.communication.files.items[0].writes, sizes[i]);
        for (size_t rows = 0; rows <= 10; rows += 10) {
            CAPTURE(text, text_print_report(&report,
                                            &(struct text_options){TEXT_ALL_SECTIONS, rows}, out));
            assert_int_equal(strstr(text, "A cell is 32 by 32 ranks") != NULL,
                             sizes[i] == 1000 && rows);
            size_t lines = 0;
            for (char *rest = text, *line; (line = strsep(&rest, "\n")); lines++) {
                WEFT_SCOPED(memory_drop) char *printable = text_printable(line);
                assert_string_equal(printable, line);
                if (text_width(line) > PAGE_MAX_WIDTH)
                    fail_msg("too wide: %s", line);
            }
            assert_in_range(lines, 50, 300);
        }
    }
}

static void a_lone_send_of_a_stripped_program_may_be_a_farewell(void **state)
{
    (void)state;
    for (uint32_t line = 0; line <= 1; line++) {
        STREAM(s);
        uint32_t world = define_communicator(s, "world", 2);
        uint32_t send = define_call(s, "MPI_Send", MODEL_MPI, GROUP_MESSAGE, "stop", line);
        begin_rank(s, 1, 0, 2);
        TRACED(s, send, SEND, world, 1, 0, 4, 1);
        begin_rank(s, 1, 1, 2);
        REPORT(report, s);
        assert_int_equal(report.communication.unmatched_sites.count, 1);
        CAPTURE(text,
                text_print_report(&report, &(struct text_options){TEXT_ALL_SECTIONS, 9}, out));
        assert_int_equal(strstr(text, "farewell") != NULL, !line);
    }
}

static void no_trifle_takes_a_heavy_call_s_place_on_the_first_screen(void **state)
{
    (void)state;
    static const char *const names[] = {"MPI_Send", "MPI_Recv", "MPI_Wait"};
    for (uint64_t calls = 2; calls <= COUNT_OF(names); calls++) {
        STREAM(s);
        begin_rank(s, 1, 0, 1);
        uint64_t now = thread_now(s);
        call(s, now, now + 1, define_function(s, "trifle"));
        for (uint64_t i = 0; i < calls; i++, now += 100000)
            call(s, now + 1, now + 100000,
                 define_call(s, names[i], MODEL_MPI, GROUP_MESSAGE, "main", 1));
        REPORT(report, s);
        CAPTURE(text, text_print_report(&report, &(struct text_options){1, 9}, out));
        assert_int_equal(strstr(text, "trifle") != NULL, calls == 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_keep_three_digits),
        cmocka_unit_test(template_arguments_go_first),
        cmocka_unit_test(shortened_text_fits_and_stays_whole),
        cmocka_unit_test(no_name_breaks_the_page),
        cmocka_unit_test(json_keeps_names_and_leaves_out_what_was_not_measured),
        cmocka_unit_test(csv_quotes_and_disarms_names),
        cmocka_unit_test(every_field_is_documented),
        cmocka_unit_test(a_share_has_the_mark_of_its_time),
        cmocka_unit_test(a_cost_over_the_budget_says_why),
        cmocka_unit_test(a_job_of_any_size_fits_the_page),
        cmocka_unit_test(a_lone_send_of_a_stripped_program_may_be_a_farewell),
        cmocka_unit_test(no_trifle_takes_a_heavy_call_s_place_on_the_first_screen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
