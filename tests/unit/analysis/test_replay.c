// Random programs, run by a small simulator that knows their true waits and can run them again
// with a change made.
#include "analysis/garbled.h"
#include "base/tape.h"

#define MOST_RANKS 6
#define FUNCTIONS 3

struct machine {
    uint64_t factors[FUNCTIONS]; // of each function's time
    uint64_t latency;
};

struct simulation {
    struct stream *s; // or NULL
    uint64_t clocks[MOST_RANKS], sequences[MOST_RANKS][MOST_RANKS], meetings, waited;
};

static void simulate_call(struct simulation *run, uint64_t rank, uint64_t needed, uint64_t latency,
                          uint32_t kind, const uint64_t *fields)
{
    uint64_t *clock = &run->clocks[rank], until = needed > *clock ? needed : *clock;
    run->waited += until - *clock;
    *clock = until + latency;
    if (!run->s)
        return;
    run->s->thread = (uint32_t)rank + 1;
    open_call(run->s, kind == EVENT_SEND      ? "MPI_Send"
                      : kind == EVENT_RECEIVE ? "MPI_Recv"
                                              : "MPI_Allreduce");
    put_record(run->s, *clock, kind, fields);
    leave(run->s, *clock);
}

static uint64_t latest_of(const struct simulation *run)
{
    uint64_t latest = 0;
    for (size_t rank = 0; rank < MOST_RANKS; rank++)
        latest = run->clocks[rank] > latest ? run->clocks[rank] : latest;
    return latest;
}

static struct simulation simulate(struct stream *s, uint64_t seed, size_t steps,
                                  struct machine machine)
{
    static const char *const names[FUNCTIONS] = {"f0", "f1", "f2"};
    struct stream dice = {.random = seed};
    struct simulation run = {.s = s};
    uint64_t ranks = 2 + seed % (MOST_RANKS - 1);
    for (uint64_t rank = 0; s && rank < ranks; rank++)
        as_rank(s, rank, ranks);
    while (steps--) {
        uint64_t choice = stream_random(&dice, 20), from = stream_random(&dice, ranks);
        uint64_t to = (from + 1 + stream_random(&dice, ranks - 1)) % ranks, sent = run.clocks[from];
        if (choice < 12) {
            run.clocks[from] +=
                (1 + stream_random(&dice, 200000)) * machine.factors[choice % FUNCTIONS];
            if (s) {
                s->thread = (uint32_t)from + 1;
                call(s, sent, run.clocks[from], function_named(s, names[choice % FUNCTIONS]));
            }
        } else if (choice < 19) {
            uint64_t sequence = ++run.sequences[from][to];
            simulate_call(&run, from, 0, machine.latency / 4, EVENT_SEND,
                          (uint64_t[RECORD_MAX_FIELDS]){WORLD, to, 0, 8, sequence});
            simulate_call(&run, to, sent, machine.latency, EVENT_RECEIVE,
                          (uint64_t[RECORD_MAX_FIELDS]){WORLD, from, 0, 8, sequence});
        } else {
            uint64_t latest = latest_of(&run), sequence = ++run.meetings;
            for (uint64_t rank = 0; rank < ranks; rank++)
                simulate_call(&run, rank, latest, machine.latency, EVENT_COLLECTIVE,
                              (uint64_t[RECORD_MAX_FIELDS]){WORLD, 0, COLLECTIVE_ALLREDUCE,
                                                            PEER_NONE, 8, 8, sequence});
        }
    }
    return run;
}

static void expect_true_predictions(uint64_t seed, size_t steps, size_t memory_bytes)
{
    static const struct change changes[] = {{CHANGE_FASTER, "f1", 75},
                                            {CHANGE_IDEAL_NETWORK, NULL, 0}};
    static const struct machine changed[] = {{{4, 1, 4}, 4000}, {{4, 4, 4}, 0}};
    STREAM(s);
    struct simulation run = simulate(s, seed, steps, (struct machine){{4, 4, 4}, 4000});
    finish(s);
    WEFT_SCOPED(report_fini)
    struct report report = diagnose_with(
        (struct selection){0}, (struct diagnosis_options){.changes = changes,
                                                          .change_count = COUNT_OF(changes),
                                                          .memory_bytes = memory_bytes});
    assert_ns(report.diagnosis.summary.waiting_s, run.waited);
    assert_ns(waited_s(&report, NULL, NULL, NULL), run.waited);
    assert_ns(waited_s(&report, NULL, NULL, ""), 0);
    assert_ns(on_path_s(&report, NULL), latest_of(&run));
    for (size_t i = 0; i < COUNT_OF(changes); i++) {
        struct simulation again = simulate(NULL, seed, steps, changed[i]);
        assert_ns(report.diagnosis.predictions.items[i].predicted_s, latest_of(&again));
    }
}

static void predictions_are_what_a_changed_run_takes(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 40; seed++)
        expect_true_predictions(seed, 400, 0);
}

static void and_so_they_are_through_a_file(void **state)
{
    (void)state;
    expect_true_predictions(4, 40000, 1);
}

static void a_folder_that_cannot_be_written_is_named(void **state)
{
    (void)state;
    STREAM(s);
    simulate(s, 5, 20000, (struct machine){{4, 4, 4}, 4000});
    finish(s);
    OPEN(report, (struct selection){0});
    struct weft_error err;
    const char *before = getenv("TMPDIR");
    setenv("TMPDIR", "no-such-folder", 1);
    assert_false(report_diagnose(&report, &(struct diagnosis_options){.memory_bytes = 1}, &err));
    assert_non_null(strstr(err.text, "no-such-folder"));
    assert_int_equal(before ? setenv("TMPDIR", before, 1) : unsetenv("TMPDIR"), 0);
}

static void a_tape_reads_the_same_from_both_ends(void **state)
{
    (void)state;
    struct stream dice = {.random = 1};
    for (uint64_t length = 0; length < 300; length++) {
        struct tape tape = {.shelf = shelf_new(32, stream_random(&dice, 4) * 256)};
        uint64_t patched = stream_random(&dice, length);
        for (uint64_t i = 0; i < length; i++)
            tape_put(&tape, i == patched ? 0 : i + 1);
        if (length)
            tape_patch(&tape, patched, patched + 1);
        struct tape_reader forwards = tape_read(&tape), backwards = tape_read(&tape);
        for (uint64_t i = 0; i <= length; i++) {
            assert_int_equal(tape_next(&forwards), i < length ? i + 1 : 0);
            assert_int_equal(tape_previous(&backwards), length - i);
        }
        tape_reader_fini(&forwards);
        tape_reader_fini(&backwards);
        tape_fini(&tape);
        shelf_free(tape.shelf);
    }
}

static void any_records_give_a_diagnosis(void **state)
{
    (void)state;
    struct stream dice = {.random = 1};
    for (int round = 0; round < 150; round++) {
        uint8_t bytes[4000];
        for (size_t i = 0; i < sizeof bytes; i++)
            bytes[i] = (uint8_t)stream_random(&dice, 256);
        diagnose_garbled(bytes, sizeof bytes);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(predictions_are_what_a_changed_run_takes),
        cmocka_unit_test(and_so_they_are_through_a_file),
        cmocka_unit_test(a_folder_that_cannot_be_written_is_named),
        cmocka_unit_test(a_tape_reads_the_same_from_both_ends),
        cmocka_unit_test(any_records_give_a_diagnosis),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
