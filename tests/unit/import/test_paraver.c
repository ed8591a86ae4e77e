// The Paraver importer on seeded runs, which are written here as Extrae would write them.
#include "figures.h"
#include "paraver_files.h"

#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <zlib.h>

#include <cmocka.h>

#define MOST_RANKS 5
#define UNKNOWN_TYPE "12345"

struct line {
    uint64_t time, order;
    char *text;
};

struct run {
    unsigned short random[3];
    VECTOR(struct line) lines;
    unsigned ranks;
    uint64_t now[MOST_RANKS], running[MOST_RANKS], instructions[MOST_RANKS];
    uint64_t end, messages, collectives, unknown;
};

static uint64_t dice(struct run *run, uint64_t limit)
{
    return (uint64_t)nrand48(run->random) % limit;
}

static void add_line(struct run *run, uint64_t time, char *text)
{
    vector_push(&run->lines, (struct line){time, run->lines.count, text});
}

static void add_events(struct run *run, unsigned rank, const char *pairs, uint64_t instructions)
{
    add_line(run, run->now[rank],
             memory_printf("2:0:1:%u:1:%" PRIu64 ":%s:42000050:%" PRIu64, rank + 1, run->now[rank],
                           pairs, instructions));
}

static void add_state(struct run *run, unsigned rank, uint64_t until, unsigned state)
{
    add_line(run, run->now[rank],
             memory_printf("1:0:1:%u:1:%" PRIu64 ":%" PRIu64 ":%u", rank + 1, run->now[rank], until,
                           state));
    run->running[rank] += state == 1 ? until - run->now[rank] : 0;
    run->now[rank] = until;
}

// Runs for a while, up to these events.
static void compute(struct run *run, unsigned rank, const char *pairs)
{
    uint64_t instructions = dice(run, 5000);
    add_state(run, rank, run->now[rank] + 1 + dice(run, 2000), 1);
    add_events(run, rank, pairs, instructions);
    run->instructions[rank] += instructions;
}

// Stays in a state until a little after that time.
static void stay(struct run *run, unsigned rank, unsigned state, uint64_t time, const char *pairs)
{
    add_state(run, rank, (time > run->now[rank] ? time : run->now[rank]) + 1 + dice(run, 300),
              state);
    add_events(run, rank, pairs, dice(run, 5000));
}

static void add_message(struct run *run, unsigned from, unsigned to, bool is_immediate)
{
    compute(run, to, is_immediate ? "50000001:4" : "50000001:2");
    if (is_immediate)
        stay(run, to, 11, 0, "50000001:0");
    uint64_t asked = run->now[to];
    if (is_immediate)
        compute(run, to, "50000001:5");
    compute(run, from, "50000001:1");
    uint64_t began = run->now[from];
    stay(run, from, 4, 0, "50000001:0");
    stay(run, to, is_immediate ? 8 : 3, run->now[from], "50000001:0");
    add_line(run, began,
             memory_printf("3:0:1:%u:1:%" PRIu64 ":%" PRIu64 ":0:1:%u:1:%" PRIu64 ":%" PRIu64
                           ":%" PRIu64 ":%" PRIu64,
                           from + 1, began, run->now[from], to + 1, asked, run->now[to],
                           dice(run, 100000), dice(run, 3)));
    run->messages++;
}

static void add_collective(struct run *run)
{
    uint64_t last = 0, root = dice(run, 2 * run->ranks); // of a broadcast, if it is a rank
    for (unsigned rank = 0; rank < run->ranks; rank++) {
        compute(run, rank,
                root >= run->ranks ? "50000002:10:50100004:1"
                : root == rank     ? "50000002:7:50100004:1:50100003:1"
                                   : "50000002:7:50100004:1");
        last = run->now[rank] > last ? run->now[rank] : last;
    }
    for (unsigned rank = 0; rank < run->ranks; rank++)
        stay(run, rank, 13, last, "50000002:0");
    run->collectives++;
}

static void add_step(struct run *run)
{
    unsigned rank = (unsigned)dice(run, run->ranks), kind = (unsigned)dice(run, 6);
    if (kind < 2) {
        add_message(run, rank, (rank + 1 + (unsigned)dice(run, run->ranks - 1)) % run->ranks, kind);
    } else if (kind == 2) {
        add_collective(run);
    } else if (kind == 3) { // a state that no event explains
        compute(run, rank, UNKNOWN_TYPE ":1");
        stay(run, rank, 3 + (unsigned)dice(run, 11), 0, UNKNOWN_TYPE ":0");
        run->unknown += 2;
    } else if (kind == 4) { // a call that the trace takes for work
        compute(run, rank, "50000003:19");
        compute(run, rank, "50000003:0");
    } else {
        compute(run, rank, "60000019:1");
        add_collective(run);
        compute(run, rank, "60000019:0");
    }
}

static int compare_lines(const void *left, const void *right)
{
    const struct line *a = left, *b = right;
    return a->time != b->time ? (a->time > b->time) - (a->time < b->time)
                              : (a->order > b->order) - (a->order < b->order);
}

static struct run make_run(unsigned short seed, size_t steps)
{
    struct run run = {.random = {seed, seed, 1}, .ranks = 2 + seed % (MOST_RANKS - 1)};
    for (unsigned rank = 0; rank < run.ranks; rank++) {
        add_state(&run, rank, dice(&run, 1000), 2);
        add_events(&run, rank, "40000001:1", 0);
    }
    while (steps--)
        add_step(&run);
    for (unsigned rank = 0; rank < run.ranks; rank++) {
        compute(&run, rank, "40000001:0");
        run.end = run.now[rank] > run.end ? run.now[rank] : run.end;
    }
    vector_sort(&run.lines, compare_lines);
    return run;
}

static void run_fini(struct run *run)
{
    VECTOR_EACH (line, &run->lines)
        free(line->text);
    vector_fini(&run->lines);
}

// The caller frees it. An untidy one is as a person might have left it in an editor.
static char *text_of(struct run *run, bool is_untidy)
{
    static const char *const ends[] = {"\n", "\r\n", " \t\r\n", "\n\n", "\r\n# a remark\r\n  "};
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fprintf(out, "%s#Paraver (01/02/2024 at 10:00):%" PRIu64 "_ns:1(8):1:%u",
            is_untidy ? "\xef\xbb\xbf# mine\r\n\r\n" : "", run->end, run->ranks);
    for (unsigned rank = 0; rank < run->ranks; rank++)
        fputs(rank ? ",1:1" : "(1:1", out);
    fprintf(out, "),1%sc:1:1:%u", ends[is_untidy], run->ranks);
    for (unsigned rank = 0; rank < run->ranks; rank++)
        fprintf(out, ":%u", rank + 1);
    VECTOR_EACH (line, &run->lines)
        fprintf(out, "%s%s", ends[is_untidy ? dice(run, COUNT_OF(ends)) : 0], line->text);
    fputs(is_untidy ? "" : "\n", out);
    fclose(out);
    return text;
}

static bool import_text(const char *text, size_t size, struct trace **out, struct weft_error *err)
{
    paraver_clear();
    paraver_save(".prv", text, size);
    return import_open(paraver_path(".prv"), out, err);
}

static bool import_compressed(const char *text, struct trace **out, struct weft_error *err)
{
    paraver_clear();
    gzFile file = gzopen(paraver_path(".prv.gz"), "wb1");
    assert_true(file && gzputs(file, text) > 0 && gzclose(file) == Z_OK);
    return import_open(paraver_path(".prv.gz"), out, err);
}

static void expect_figures(struct trace *trace, const struct run *run)
{
    struct figures figures = figures_of(trace);
    assert_int_equal(defs_run(figures.defs)->end, run->end);
    assert_int_equal(figures.defs->threads.count, 1 + run->ranks);
    for (unsigned rank = 0; rank < run->ranks; rank++) {
        assert_int_equal(figures.threads[1 + rank].running, run->running[rank]);
        assert_int_equal(figures.threads[1 + rank].useful_counts[0], run->instructions[rank]);
    }

    struct match_marks marks;
    struct weft_error err;
    assert_true(match_survey(trace, &(struct trace_window){0, UINT64_MAX, NULL}, &marks, &err));
    assert_int_equal(marks.pairs, run->messages);
    assert_int_equal(marks.whole_collectives, run->collectives);
    assert_int_equal(marks.lone_sends + marks.lone_receives + marks.partial_collectives, 0);
    match_marks_fini(&marks);

    char skipped[64];
    snprintf(skipped, sizeof skipped, "event " UNKNOWN_TYPE " (%" PRIu64 ")", run->unknown);
    size_t told = 0;
    VECTOR_EACH (note, &figures.defs->notes)
        told += strstr(note->text, skipped) != NULL;
    assert_int_equal(told, run->unknown > 0);
}

static void a_run_keeps_its_figures_however_it_is_saved(void **state)
{
    (void)state;
    for (unsigned short seed = 0; seed < 40; seed++) {
        WEFT_SCOPED(run_fini) struct run run = make_run(seed, seed ? 3 * seed : 3000);
        WEFT_SCOPED(memory_drop) char *text = text_of(&run, seed % 2 == 0);
        WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
        struct weft_error err;
        if (!(seed % 3 ? import_text(text, strlen(text), &trace, &err)
                       : import_compressed(text, &trace, &err)))
            fail_msg("seed %u: %s", seed, err.text);
        expect_figures(trace, &run);
    }
}

static void a_cut_anywhere_is_refused_with_its_line(void **state)
{
    (void)state;
    WEFT_SCOPED(run_fini) struct run run = make_run(1, 6);
    WEFT_SCOPED(memory_drop) char *text = text_of(&run, false);
    // Before the first program begins, and inside the last line, a cut leaves no sure sign.
    size_t first = (size_t)(strstr(text, "40000001:1") - text) + strlen("40000001:1");
    size_t last = strlen(text) - strlen(vector_last(&run.lines)->text) - 1;
    for (size_t size = first; size <= last; size += 1 + dice(&run, 6)) {
        WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
        struct weft_error err;
        size_t line = 1;
        for (size_t i = 0; i + 1 < size; i++)
            line += text[i] == '\n';
        char place[32];
        snprintf(place, sizeof place, "line %zu: ", line);
        assert_false(import_text(text, size, &trace, &err));
        if (!strstr(err.text, place) ||
            !(strstr(err.text, "truncated") || strstr(err.text, "ends inside")))
            fail_msg("cut in %s%s", place, err.text);
    }
}

static void a_changed_byte_is_refused_or_gives_a_sound_recording(void **state)
{
    (void)state;
    static const char bytes[] = "0123456789012345678901234567890123456789::\n-#x(\0\xff";
    WEFT_SCOPED(run_fini) struct run run = make_run(2, 12);
    size_t read = 0, refused = 0;
    for (size_t round = 0; round < 300; round++) {
        WEFT_SCOPED(memory_drop) char *text = text_of(&run, false);
        WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
        struct weft_error err;
        size_t size = strlen(text);
        text[dice(&run, size)] = bytes[dice(&run, sizeof bytes - 1)];
        if (import_text(text, size, &trace, &err))
            read += figures_of(trace).kinds[EVENT_THREAD_END] > 0;
        else
            refused += err.code == WEFT_ERR_CORRUPT && strstr(err.text, ": line ");
    }
    assert_true(read > 50 && refused > 50);
    assert_int_equal(read + refused, 300);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_run_keeps_its_figures_however_it_is_saved),
        cmocka_unit_test(a_cut_anywhere_is_refused_with_its_line),
        cmocka_unit_test(a_changed_byte_is_refused_or_gives_a_sound_recording),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
