// The parts of `weft view` that bound a page's size, and its server's parser.
#include "output/view/arrows.h"
#include "output/view/line.h"
#include "output/view/request.h"
#include "totals/stream.h"

#define TOKEN "secret"
#define LOCAL " HTTP/1.1\r\nHost: localhost:80\r\n\r\n"
#define LABELS 20

struct sums {
    uint64_t spans, ticks, of_label[LABELS];
};

// Also checks that the spans are in order, and that a summary holds no more time than it lasts.
static struct sums add_up(const struct line *line)
{
    struct sums sums = {0};
    struct span span = {0};
    for (struct cursor in = cursor_over(line->bytes.items, line->bytes.count); cursor_left(&in);) {
        span_decode(&in, &span);
        uint64_t ticks = span.rest;
        for (unsigned i = 0; i < span.part_count; i++) {
            sums.of_label[span.parts[i].label] += span.parts[i].ticks;
            ticks += span.parts[i].ticks;
        }
        assert_true(ticks <= span.end - span.begin);
        assert_true(span.count == 1 || span.end - span.begin < 2 * line->grain);
        sums.spans += span.count;
        sums.ticks += ticks;
    }
    return sums;
}

static void lines_keep_their_budget_and_all_their_time(void **state)
{
    (void)state;
    STREAM(s);
    for (size_t trial = 0; trial < 40; trial++) {
        struct lines lines = {.budget_bytes = 2000 + stream_random(s, 30000)};
        // The first has room for each of its labels, and the last is sparse.
        const unsigned labels[] = {SPAN_MAX_PARTS, LABELS, 1}, rounds[] = {1, 1, 2000};
        struct line *all[] = {line_new(&lines, 2, SPAN_MAX_PARTS), line_new(&lines, 1, 3),
                              line_new(&lines, 1, 3)};
        struct sums truth[COUNT_OF(all)] = {0};
        uint64_t times[COUNT_OF(all)] = {0};
        for (size_t round = 0; round < 20000; round++) {
            for (size_t i = 0; i < COUNT_OF(all); i++) {
                if (round % rounds[i])
                    continue;
                uint64_t begin = times[i] + stream_random(s, 50);
                uint64_t ticks = stream_random(s, UINT64_C(2) << stream_random(s, 1 + trial % 20));
                uint64_t label = stream_random(s, labels[i]);
                line_add(all[i], begin, times[i] = begin + ticks, label, 0, false);
                truth[i].spans++;
                truth[i].ticks += ticks;
                truth[i].of_label[label] += ticks;
            }
        }
        lines_finish(&lines);
        assert_true(all[0]->bytes.count + all[1]->bytes.count + all[2]->bytes.count <=
                    lines.budget_bytes);
        assert_true(all[0]->grain && !all[2]->grain);
        for (size_t i = 0; i < COUNT_OF(all); i++) {
            struct sums sums = add_up(all[i]);
            assert_int_equal(sums.spans, truth[i].spans);
            assert_int_equal(sums.ticks, truth[i].ticks);
            for (size_t label = 0; label < LABELS; label++)
                assert_true(i == 1 ? sums.of_label[label] <= truth[i].of_label[label]
                                   : sums.of_label[label] == truth[i].of_label[label]);
        }
        lines_fini(&lines);
    }
}

static void a_long_call_among_short_ones_stays_exact(void **state)
{
    (void)state;
    struct lines lines = {.budget_bytes = 1000};
    struct line *line = line_new(&lines, 1, 3);
    for (uint64_t time = 0; time < 1000000; time += time == 400000 ? 100000 : 10)
        line_add(line, time, time + (time == 400000 ? 99999 : 7), time == 400000, 0, false);
    lines_finish(&lines);
    struct span span = {0};
    struct cursor in = cursor_over(line->bytes.items, line->bytes.count);
    while (cursor_left(&in) && span.end <= 400000)
        span_decode(&in, &span);
    assert_true(span.count == 1 && span.begin == 400000 && span.end == 499999);
    lines_fini(&lines);
}

static void a_burst_of_arrows_crowds_out_only_its_own_shortest(void **state)
{
    (void)state;
    STREAM(s);
    struct arrows arrows = {0, 1 << 30, .most = 1000};
    for (uint64_t i = 0; i < 50000; i++) {
        uint64_t time = i % 500 ? stream_random(s, 1000) : (1 + i / 500) << 23;
        uint64_t ticks = i == 777 ? 5000 : i % 500 ? 10 + stream_random(s, 1000) : 1;
        arrows_add(&arrows, &(struct view_link){.from_time = time, .to_time = time + ticks});
    }
    arrows_finish(&arrows);
    size_t lone = 0, longest = 0;
    VECTOR_EACH (arrow, &arrows.kept) {
        lone += arrow->link.to_time - arrow->link.from_time == 1;
        longest += arrow->link.to_time - arrow->link.from_time == 5000;
    }
    assert_true(arrows.seen == 50000 && arrows.kept.count == 1000 && lone == 100 && longest == 1);
    arrows_fini(&arrows);
}

static void count_link(void *state, const struct view_link *link)
{
    assert_int_equal(link->amount, link->from_time ^ link->to_time);
    ++*(size_t *)state;
}

static void links_come_back_from_their_file(void **state)
{
    (void)state;
    STREAM(s);
    struct weft_error err = {0};
    struct links links = {.folder = P_tmpdir, .err = &err};
    size_t inside = 0, visited = 0;
    for (uint64_t i = 0; i < 100000; i++) {
        uint64_t from = i * 100 + stream_random(s, 9000), to = i * 100 + stream_random(s, 9000);
        links_add(&links,
                  &(struct view_link){.from_time = from, .to_time = to, .amount = from ^ to});
        inside += (from < 7000000 || to < 7000000) && (from >= 3000000 || to >= 3000000);
    }
    links_visit(&links, 3000000, 7000000, count_link, &visited);
    assert_true(links.blocks.count > 2 && !err.code);
    assert_int_equal(visited, inside);
    links_fini(&links);
}

static void requests_get_their_verdicts(void **state)
{
    (void)state;
    static const struct {
        const char *text;
        enum request_verdict verdict;
    } cases[] = {
        {"GET /secret/" LOCAL, ASKED_PAGE},
        {"GET /secret/ HTTP/1.0\r\nCookie: a\r\nHOST:[::1]\r\n\r\n", ASKED_PAGE},
        {"GET /secret/scene/1-2/0-0" LOCAL, ASKED_SCENE},
        {"GET /" LOCAL, ASKED_FORBIDDEN},
        {"GET /secre/" LOCAL, ASKED_FORBIDDEN},
        {"GET /SECRET/" LOCAL, ASKED_FORBIDDEN},
        {"GET /secrets/" LOCAL, ASKED_FORBIDDEN},
        {"GET /secret/ HTTP/1.1\r\n\r\n", ASKED_FORBIDDEN},
        {"GET /secret/ HTTP/1.1\r\nHost: localhost.example\r\n\r\n", ASKED_FORBIDDEN},
        {"GET /secret/ HTTP/1.1\r\nHost: example\r\nHost: localhost\r\n\r\n", ASKED_FORBIDDEN},
        {"POST /secret/" LOCAL, ASKED_NOT_GET},
        {"GET /secret/../events" LOCAL, ASKED_NOT_FOUND},
        {"GET /secret/scene/2-2/0-0" LOCAL, ASKED_MALFORMED},
        {"GET /secret/scene/1-2/3-1" LOCAL, ASKED_MALFORMED},
        {"GET /secret/scene/1-2/0-0," LOCAL, ASKED_MALFORMED},
        {"GET /secret/scene/1-18446744073709551618/0-0" LOCAL, ASKED_MALFORMED},
        {"GET secret/" LOCAL, ASKED_MALFORMED},
        {"\r\n\r\n", ASKED_MALFORMED},
    };
    struct request request;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        size_t size = strlen(cases[i].text);
        if (request_parse(cases[i].text, size, TOKEN, &request) != cases[i].verdict)
            fail_msg("%s", cases[i].text);
        while (size--)
            assert_int_equal(request_parse(cases[i].text, size, TOKEN, &request), ASKED_INCOMPLETE);
    }
    WEFT_SCOPED(memory_drop) char *endless = memory_zeroed(REQUEST_MAX_BYTES, 1);
    assert_int_equal(request_parse(endless, REQUEST_MAX_BYTES, TOKEN, &request), ASKED_MALFORMED);
}

static void a_scene_has_up_to_the_most_runs(void **state)
{
    (void)state;
    char text[REQUEST_MAX_BYTES];
    struct request request;
    char *end = stpcpy(text, "GET /secret/scene/5-70/");
    for (unsigned runs = 1; runs <= REQUEST_MAX_RUNS + 1; runs++) {
        end += sprintf(end, "%s%u-%u", runs > 1 ? "," : "", runs, 2 * runs);
        size_t size = (size_t)(stpcpy(end, LOCAL) - text);
        assert_int_equal(request_parse(text, size, TOKEN, &request),
                         runs <= REQUEST_MAX_RUNS ? ASKED_SCENE : ASKED_MALFORMED);
        assert_true(runs > REQUEST_MAX_RUNS ||
                    (request.begin == 5 && request.end == 70 && request.run_count == runs &&
                     request.runs[runs - 1].last == UINT64_C(2) * runs));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lines_keep_their_budget_and_all_their_time),
        cmocka_unit_test(a_long_call_among_short_ones_stays_exact),
        cmocka_unit_test(a_burst_of_arrows_crowds_out_only_its_own_shortest),
        cmocka_unit_test(links_come_back_from_their_file),
        cmocka_unit_test(requests_get_their_verdicts),
        cmocka_unit_test(a_scene_has_up_to_the_most_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
