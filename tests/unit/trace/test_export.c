// Exporters on made-up recordings. OTF2 is read back by otf2-print.
#include "bed.h"

#include "format/schema.h"
#include "format/traffic.h"
#include "import/import.h"
#include "output/sorter.h"
#include "perfetto_rules.h"

#include <stdio.h>
#include <unistd.h>

#define TELL(bed, thread, time, name, ...) \
    bed_tell(bed, thread, &(struct plain_event){time, EVENT_##name, 0, {__VA_ARGS__}}, 1)

enum { // rows that begin_job() makes
    CALL = 3,
    POLL,
    PARALLEL,
    BARRIER,
    TASK,
    WORLD = 1,
    REVERSED,
    INTER,
    WINDOW = 1,
    OTHER_WINDOW,
};

static uint32_t add_thread(struct bed *bed, uint32_t process)
{
    uint32_t thread = bed_add_thread(bed);
    bed->defs.threads.items[thread].process = process;
    defs_touch(&bed->defs, DEFS_THREAD, thread);
    return thread;
}

// Thread N is the first of process N + 1, which is rank N - 1 of three.
static void begin_job(struct bed *bed, uint64_t seed, uint32_t present)
{
    static const struct def_region regions[] = {
        {"MPI_Call", 1, ROLE_CALL, MODEL_MPI, STATE_SYNC, 0, .group = GROUP_NONE},
        {"MPI_Poll", 1, ROLE_CALL, MODEL_MPI, STATE_SYNC, 0, .group = GROUP_NONE},
        {"omp parallel", 1, ROLE_PARALLEL, MODEL_OPENMP, STATE_RUNNING, 0, .group = GROUP_NONE},
        {"omp barrier", 1, ROLE_BARRIER, MODEL_OPENMP, STATE_SYNC, 0, .group = GROUP_NONE},
        {"omp task", 1, ROLE_TASK, MODEL_OPENMP, STATE_RUNNING, 0, .group = GROUP_NONE}};
    static const struct def_communicator communicators[] = {
        {1, 7, MODEL_MPI, COMMUNICATOR_WORLD, .size = 3, .members = "0-2"},
        {2, 7, MODEL_MPI, COMMUNICATOR_INTRA, WORLD, .size = 3, .members = "2-0"},
        {3, 7, MODEL_MPI, COMMUNICATOR_INTER, .size = 3, .split = 1, .members = "0-2"}};
    bed_begin(bed, seed, NO_CAP);
    for (size_t i = 0; i < COUNT_OF(regions); i++)
        defs_add(&bed->defs, DEFS_REGION, &regions[i]);
    for (size_t i = 0; i < COUNT_OF(communicators); i++)
        defs_add(&bed->defs, DEFS_COMMUNICATOR, &communicators[i]);
    defs_add(&bed->defs, DEFS_WINDOW, &(struct def_window){1, MODEL_MPI, .communicator = REVERSED});
    defs_add(&bed->defs, DEFS_WINDOW, &(struct def_window){2, MODEL_MPI, .communicator = WORLD});
    for (uint32_t rank = 0; rank < present; rank++)
        add_thread(bed, defs_add(&bed->defs, DEFS_PROCESS,
                                 &(struct def_process){200 + rank, .name = "app", .job = 7,
                                                       .rank = rank, .ranks = 3}));
}

static void enter(struct bed *bed, uint32_t thread, uint64_t time, uint32_t region)
{
    bed_tell(bed, thread, &(struct plain_event){time, EVENT_ENTER, region, {0}}, 1);
}

// A call from `time` to 5 ticks later, with one record.
#define CALL_WITH(bed, thread, time, ...)                                        \
    (enter(bed, thread, time, CALL), TELL(bed, thread, (time) + 5, __VA_ARGS__), \
     TELL(bed, thread, (time) + 5, LEAVE, 0))

// Numbers are mostly small, so that records find partners.
static void tell_random_records(struct bed *bed, uint32_t thread, size_t records)
{
    for (size_t i = 0; i < records; i++) {
        struct plain_event event = {bed->now += bed_random(bed, 2),
                                    EVENT_STACK_SWITCH +
                                        bed_random(bed, EVENT_KIND_LIMIT - EVENT_STACK_SWITCH),
                                    0,
                                    {0}};
        event.kind = record_layout((uint32_t)event.kind) ? event.kind : EVENT_VALUE;
        const struct record_layout *layout = record_layout((uint32_t)event.kind);
        for (size_t field = 0; field < layout->field_count; field++) {
            enum defs_table table = schema_field_table(layout->fields[field].type);
            event.fields[field] = table ? bed_random(bed, defs_count(&bed->defs, table))
                                  : bed_random(bed, 16) ? bed_random(bed, 3)
                                                        : PEER_ALL;
        }
        bed_tell(bed, thread, &event, 1);
    }
}

static struct track_choice tell_random_job(struct bed *bed, uint64_t seed)
{
    begin_job(bed, seed, 2 + seed % 2);
    defs_run(&bed->defs)->budget_ppm = seed % 3;
    add_thread(bed, 2);
    for (size_t round = 0; round < 500; round++) {
        uint32_t thread = 1 + (uint32_t)bed_random(bed, bed->threads.count - 1);
        bed_tell_random(bed, thread, bed_random(bed, 4));
        if (!bed->threads.items[thread].off)
            tell_random_records(bed, thread, bed_random(bed, 40));
    }
    struct track_choice choice = {seed % 4 ? 0 : bed->now / 3, seed % 4 ? UINT64_MAX : bed->now / 2,
                                  seed % 3, seed % 5 * 2, NULL};
    return choice;
}

static void any_stream_gives_a_valid_perfetto_trace(void **state)
{
    struct bed *bed = *state;
    for (uint64_t seed = 1; seed <= 12; seed++) {
        struct track_choice choice = tell_random_job(bed, seed);
        bed_close(bed);
        bed_read(bed, WHOLE_RUN);
        WEFT_SCOPED(memory_drop) char *path = bed_path(bed, "out");
        assert_true(perfetto_export(bed->trace, path, &choice).slices > 0);
    }
}

static void a_receive_that_is_numbered_later_has_its_arrow(void **state)
{
    struct bed *bed = *state;
    begin_job(bed, 1, 2);
    TELL(bed, 2, 5, RECEIVE_NUMBER, 82, 2);
    for (uint64_t request = 81; request <= 83; request++) // the last one never gets a number
        CALL_WITH(bed, 2, 10 * request, RECEIVE, WORLD, 0, 9, 8, 0, request);
    TELL(bed, 2, 900, RECEIVE_NUMBER, 81, 1);
    bed_close(bed);
    bed_read(bed, WHOLE_RUN);
    WEFT_SCOPED(memory_drop) char *path = bed_path(bed, "out");
    struct perfetto_tally tally = perfetto_export(bed->trace, path, NULL);
    assert_int_equal(tally.flows_in, 2);
    assert_int_equal(tally.slices, 3);
}

#ifdef WEFT_OTF2
// Only on an inter-communicator can the reader not place a peer: it looks for the thread among the
// members, which are first threads.
static void expect_all_resolved(const char *text)
{
    for (const char *at = text; (at = strstr(at, "INVALID")); at++) {
        const char *line = memrchr(text, '\n', (size_t)(at - text));
        char copy[256];
        snprintf(copy, sizeof copy, "%.*s", (int)strcspn(line + 1, "\n"), line + 1);
        bool is_first = !(strtoull(copy + strcspn(copy, " "), NULL, 10) >> 32);
        if (is_first || !strstr(copy, "\"MPI communicator 2\""))
            fail_msg("%s", copy);
    }
}

// Returns what otf2-print says, with each run of spaces as one.
static char *export_and_print(struct bed *bed, const struct track_choice *choice)
{
    if (system("command -v otf2-print >/dev/null") != 0)
        skip();
    bed_close(bed);
    struct weft_error err;
    WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
    WEFT_SCOPED(memory_drop) char *path = bed_path(bed, "out");
    assert_true(trace_open(bed->folder, &trace, &err));
    WEFT_SCOPED(export_job_fini)
    struct export_job job = {trace, path, .overwrite = true, .choice = choice};
    if (!export_otf2(&job, &err))
        fail_msg("%s", err.text);

    assert_int_equal(setenv("ARCHIVE", path, 1), 0);
    FILE *reader = popen("otf2-print -Werror -A \"$ARCHIVE/traces.otf2\" 2>&1", "r");
    assert_non_null(reader);
    struct buffer text = {0};
    for (int c, last = 0; (c = getc(reader)) != EOF; last = c)
        if (c != ' ' || last != ' ')
            vector_push(&text, (uint8_t)c);
    vector_push(&text, 0);
    assert_int_equal(pclose(reader), 0);
    expect_all_resolved((char *)text.items);
    return (char *)text.items;
}

#define PRINTED(text, bed) WEFT_SCOPED(memory_drop) char *text = export_and_print(bed, NULL)

static size_t count(const char *text, const char *part)
{
    size_t found = 0;
    for (const char *at = text; (at = strstr(at, part)); at++)
        found++;
    return found;
}

static void expect(const char *text, const char *part)
{
    if (count(text, part) != 1)
        fail_msg("\"%s\" is not there once:\n%s", part, strstr(text, "=== Events"));
}

static void only_whole_messages_are_written(void **state)
{
    struct bed *bed = *state;
    begin_job(bed, 1, 3);
    defs_run(&bed->defs)->budget_ppm = 50000;
    uint32_t helper = add_thread(bed, 3);
    CALL_WITH(bed, 1, 10, SEND, REVERSED, 1, 9, 101, 1);     // its receive is not traced
    CALL_WITH(bed, 1, 20, SEND, REVERSED, 1, 9, 102, 2, 71); // nor is the end of this request
    CALL_WITH(bed, 1, 30, SEND, REVERSED, 1, 9, 103, 3); // nor the posting of this one's receive
    CALL_WITH(bed, 1, 40, SEND, REVERSED, 1, 9, 105, 5, 72);
    CALL_WITH(bed, 1, 50, REQUEST_END, 72, REQUEST_DONE);
    CALL_WITH(bed, helper, 70, RECEIVE, REVERSED, 0, 9, 105, 5, 82);
    CALL_WITH(bed, 2, 20, RECEIVE, REVERSED, 0, 9, 102, 2);
    CALL_WITH(bed, 2, 30, RECEIVE, REVERSED, 0, 9, 103, 3, 81);
    CALL_WITH(bed, 2, 40, RECEIVE, REVERSED, 0, 9, 104, 4);
    CALL_WITH(bed, 2, 50, RECEIVE_POST, REVERSED, PEER_ALL, 9, 82);
    CALL_WITH(bed, 2, 60, RECEIVE_POST, REVERSED, 0, 9, 83);
    PRINTED(text, bed);
    assert_int_equal(count(text, "\nMPI_"), 6);
    expect(text, "MPI_SEND 0 20 Receiver: 1 ");
    expect(text, "MPI_RECV 1 25 Sender: 2 ");
    expect(text, "MPI_ISEND 0 40 Receiver: 1 ");
    expect(text, "MPI_ISEND_COMPLETE 0 55 Request: 72");
    expect(text, "MPI_IRECV_REQUEST 1 50 Request: 82");
    expect(text, "MPI_IRECV 4294967297 75 Sender: 2 ");
    expect(text, "LEFT_OUT_SENDS\nProperty value 2\n");
    expect(text, "LEFT_OUT_RECEIVES\nProperty value 2\n");
    expect(text, "LEFT_OUT_SEND_REQUESTS\nProperty value 1\n");
}

// With as many sends as receives, only the sums of their numbers tell the two cases apart.
static void a_whole_trace_has_only_its_pairs(void **state)
{
    struct bed *bed = *state;
    for (uint64_t last = 2; last <= 3; last++) {
        begin_job(bed, 1, 3);
        defs_run(&bed->defs)->budget_ppm = 0;
        CALL_WITH(bed, 1, 10, SEND, WORLD, 1, 9, 101, 1);
        CALL_WITH(bed, 1, 20, SEND, WORLD, 1, 9, 102, 2);
        CALL_WITH(bed, 2, 30, RECEIVE, WORLD, 0, 9, 101, 1);
        CALL_WITH(bed, 2, 40, RECEIVE, WORLD, 0, 9, 102, last);
        PRINTED(text, bed);
        assert_int_equal(count(text, "\nMPI_"), last == 2 ? 4 : 2);
        assert_int_equal(count(text, "LEFT_OUT_"), last == 2 ? 0 : 2);
    }
}

// More are open at once than wait for their ends without a sort.
static void thousands_of_open_requests_find_their_ends(void **state)
{
    struct bed *bed = *state;
    const uint64_t open = 2500;
    begin_job(bed, 1, 3);
    for (uint64_t i = 1; i <= open; i++) {
        CALL_WITH(bed, 1, 10 * i, SEND, WORLD, 1, 9, 8, i, i);
        CALL_WITH(bed, 2, 10 * i, RECEIVE_POST, WORLD, 0, 9, i);
    }
    for (uint64_t i = 1; i <= open; i++) {
        CALL_WITH(bed, 1, 10 * (open + i), REQUEST_END, i, REQUEST_DONE);
        CALL_WITH(bed, 2, 10 * (open + i), RECEIVE, WORLD, 0, 9, 8, i, i);
    }
    PRINTED(text, bed);
    const char *kinds[] = {"\nMPI_ISEND 0 ", "\nMPI_ISEND_COMPLETE 0 ", "\nMPI_IRECV_REQUEST 1 ",
                           "\nMPI_IRECV 1 "};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        assert_int_equal(count(text, kinds[i]), open);
    assert_int_equal(count(text, "LEFT_OUT_"), 0);
}

static void a_collective_needs_every_member_and_every_end(void **state)
{
    struct bed *bed = *state;
    begin_job(bed, 1, 3);
    for (uint32_t thread = 1; thread <= 3; thread++) {
        CALL_WITH(bed, thread, 10, COLLECTIVE, INTER, 0, COLLECTIVE_BROADCAST,
                  thread == 2 ? PEER_NONE : 2, 0, 0, 1);
        if (thread != 2)
            CALL_WITH(bed, thread, 20, COLLECTIVE, WORLD, 0, COLLECTIVE_BARRIER, PEER_NONE, 0, 0,
                      1);
        CALL_WITH(bed, thread, 30, COLLECTIVE, WORLD, 0, COLLECTIVE_SCAN, PEER_NONE, 0, 0, 2, 5);
        CALL_WITH(bed, thread, 40, COLLECTIVE, REVERSED, 0, COLLECTIVE_REDUCE, 2, 8, 0, 1,
                  thread == 1 ? 0 : 6); // the first is done at once
        if (thread != 1)
            CALL_WITH(bed, thread, 50, REQUEST_END, 6, REQUEST_DONE);
        if (thread != 3)
            CALL_WITH(bed, thread, 60, REQUEST_END, 5, REQUEST_DONE);
    }
    PRINTED(text, bed);
    assert_int_equal(count(text, "\nMPI_COLLECTIVE_END"), 3);
    expect(text, "Root: 1 ");
    expect(text, "Root: SELF");
    expect(text, "Root: THIS_GROUP");
    assert_int_equal(count(text, "\nNON_BLOCKING_COLLECTIVE_"), 6);
    assert_int_equal(count(text, " 55 Operation: REDUCE,"), 2);
    expect(text, "NON_BLOCKING_COLLECTIVE_COMPLETE 0 45 Operation: REDUCE,");
    assert_int_equal(count(text, "Root: 0 "), 3);
    expect(text, "LEFT_OUT_COLLECTIVES\nProperty value 5\n");
}

static void collectives_that_end_in_one_call_do_not_overlap(void **state)
{
    struct bed *bed = *state;
    begin_job(bed, 1, 3);
    for (uint32_t thread = 1; thread <= 3; thread++) {
        for (uint64_t i = 1; i <= 2; i++)
            CALL_WITH(bed, thread, 10 * i, COLLECTIVE, WORLD, OTHER_WINDOW, COLLECTIVE_BARRIER,
                      PEER_NONE, 0, 0, i, i);
        enter(bed, thread, 30, CALL);
        TELL(bed, thread, 35, REQUEST_END, 1, REQUEST_DONE);
        TELL(bed, thread, 35, REQUEST_END, 2, REQUEST_DONE);
        TELL(bed, thread, 35, LEAVE, 0);
    }
    PRINTED(text, bed);
    expect(text, "RMA_COLLECTIVE_BEGIN 1 30");
    expect(text, "RMA_COLLECTIVE_BEGIN 1 35");
    assert_int_equal(count(text, "RMA_COLLECTIVE_END 1 35"), 2);
}

static void a_team_and_its_barriers_need_every_member(void **state)
{
    struct bed *bed = *state;
    begin_job(bed, 1, 1);
    uint32_t worker = add_thread(bed, 2);
    for (uint64_t team = 1; team <= 2; team++) {
        for (uint32_t index = 0; index < 3 - team; index++) { // the second lacks its worker
            uint32_t thread = index ? worker : 1;
            enter(bed, thread, 100 * team, PARALLEL);
            if (!index)
                TELL(bed, thread, 100 * team, TEAM_FORK, team, 2);
            TELL(bed, thread, 100 * team + 5, TEAM_BEGIN, team, index, 2);
            for (uint64_t barrier = index; barrier < 2; barrier++) { // and the worker a barrier
                enter(bed, thread, 100 * team + 10 + barrier, BARRIER);
                TELL(bed, thread, 100 * team + 10 + barrier, TEAM_BARRIER, team, barrier);
                TELL(bed, thread, 100 * team + 11 + barrier, LEAVE, 0);
            }
            TELL(bed, thread, 100 * team + 20, LEAVE, 0);
        }
    }
    PRINTED(text, bed);
    assert_int_equal(count(text, "THREAD_FORK "), 1);
    expect(text, "ENTER 0 105 Region: \"!$omp parallel @");
    expect(text, "ENTER 0 110 Region: \"omp barrier @");
    expect(text, "ENTER 0 111 Region: \"!$omp barrier @");
    expect(text, "ENTER 0 200 Region: \"omp parallel @");
    expect(text, "ENTER 0 211 Region: \"omp barrier @");
    expect(text, "LEFT_OUT_TEAMS\nProperty value 1\n");
    expect(text, "LEFT_OUT_BARRIERS\nProperty value 3\n");
}

static void a_completion_covers_only_its_own_scope(void **state)
{
    struct bed *bed = *state;
    begin_job(bed, 1, 3);
    uint32_t helper = add_thread(bed, 2);
    CALL_WITH(bed, 1, 10, RMA_ACCESS, WINDOW, RMA_PUT, 2, 0, 8, 8, RMA_ISSUED);
    CALL_WITH(bed, 1, 20, RMA_ACCESS, WINDOW, RMA_PUT, 1, 0, 8, 8, RMA_DONE_LOCALLY);
    CALL_WITH(bed, 1, 30, RMA_ACCESS, OTHER_WINDOW, RMA_GET, 2, 0, 8, 8, RMA_ISSUED);
    CALL_WITH(bed, 1, 40, RMA_ACCESS, WINDOW, RMA_SWAP, 2, 0, 8, 8, RMA_ISSUED, 0, 4);
    CALL_WITH(bed, 1, 50, RMA_COMPLETE, WINDOW, 2, RMA_DONE_LOCALLY, 0, 0);
    CALL_WITH(bed, helper, 60, RMA_COMPLETE, 0, PEER_ALL, RMA_DONE_LOCALLY, 0, 0);
    CALL_WITH(bed, 1, 70, RMA_COMPLETE, WINDOW, PEER_ALL, RMA_DONE_REMOTELY, 0, QUEUE_ALL);
    CALL_WITH(bed, 1, 80, RMA_ACCESS, WINDOW, RMA_PUT, 2, 0, 8, 8, RMA_ISSUED);
    CALL_WITH(bed, 2, 80, RMA_SYNC, 0, PEER_ALL, RMA_SYNC_MEMORY);
    CALL_WITH(bed, 2, 90, RMA_COMPLETE, 0, PEER_ALL, RMA_DONE_REMOTELY, 0, QUEUE_ALL);
    PRINTED(text, bed);
    static const char *const expected[] = {"RMA_PUT 0 10 ",
                                           "RMA_OP_COMPLETE_NON_BLOCKING 0 55 ",
                                           "RMA_PUT 0 20 ",
                                           "RMA_OP_COMPLETE_BLOCKING 0 25 ",
                                           "RMA_GET 0 30 ",
                                           "RMA_OP_COMPLETE_NON_BLOCKING 4294967296 65 ",
                                           "RMA_OP_COMPLETE_REMOTE 4294967296 65 ",
                                           "RMA_ATOMIC 0 40 ",
                                           "RMA_SYNC 1 85 Window: \"MPI_COMM_WORLD\"",
                                           "RMA_OP_COMPLETE_NON_BLOCKING 0 75 ",
                                           "LEFT_OUT_ACCESSES\nProperty value 1\n"};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        expect(text, expected[i]);
    assert_int_equal(count(text, "RMA_OP_COMPLETE_REMOTE 0 75 "), 3);
    assert_int_equal(count(text, "Remote: 0 "), 2); // world rank 2, in the reversed window
}

static void failed_polls_are_tests_of_the_only_open_request(void **state)
{
    struct bed *bed = *state;
    begin_job(bed, 1, 3);
    CALL_WITH(bed, 1, 10, RMA_ACCESS, WINDOW, RMA_GET, 2, 0, 8, 8, RMA_ISSUED, 5);
    TELL(bed, 1, 40, CALLS, CALL, 100, 9, 0, 15, 3);
    CALL_WITH(bed, 1, 40, RMA_COMPLETE, WINDOW, 2, RMA_DONE_LOCALLY, 5);
    CALL_WITH(bed, 1, 50, RECEIVE_POST, WORLD, 1, 0, 6);
    CALL_WITH(bed, 1, 60, RECEIVE_POST, WORLD, 1, 0, 7);
    TELL(bed, 1, 80, CALLS, CALL, 10, 5, 0, 8, 1); // for either of the two
    CALL_WITH(bed, 1, 80, REQUEST_END, 6, REQUEST_CANCELLED);
    TELL(bed, 1, 100, CALLS, CALL, 1, 5, 0, 8, 2);
    CALL_WITH(bed, 1, 100, REQUEST_END, 7, REQUEST_CANCELLED);
    PRINTED(text, bed);
    expect(text, "RMA_OP_TEST 0 37 ");
    expect(text, "MPI_REQUEST_TEST");
    expect(text, "MPI_REQUEST_TEST 0 98 Request: 7");
    expect(text, "LEFT_OUT_CALLS\nProperty value 111\n");
}

static void a_missing_rank_keeps_its_place(void **state)
{
    struct bed *bed = *state;
    begin_job(bed, 1, 2);
    CALL_WITH(bed, 1, 10, SEND, WORLD, 2, 0, 8, 1);
    CALL_WITH(bed, 1, 20, RMA_ACCESS, OTHER_WINDOW, RMA_GET, 2, 0, 8, 8, RMA_DONE_LOCALLY);
    // A script that rank 0 starts has its rank too.
    add_thread(bed, defs_add(&bed->defs, DEFS_PROCESS,
                             &(struct def_process){300, 2, "child", .job = 7, .ranks = 3}));
    PRINTED(text, bed);
    expect(text, "LOCATION_GROUP 2 Name: \"Rank 2\"");
    expect(text, "LOCATION_GROUP 3 Name: \"child (300)\"");
    expect(text, "Remote: 2 (\"(not recorded)\"");
    expect(text, "LEFT_OUT_RANKS\nProperty value 1\n");
    assert_int_equal(count(text, "\nMPI_"), 0);
}

static void a_world_too_large_is_refused(void **state)
{
    struct bed *bed = *state;
    begin_job(bed, 1, 1);
    bed->defs.processes.items[2].ranks = RANK_LIMIT;
    defs_touch(&bed->defs, DEFS_PROCESS, 2);
    bed_close(bed);
    bed_read(bed, WHOLE_RUN);
    struct weft_error err;
    WEFT_SCOPED(memory_drop) char *path = bed_path(bed, "out");
    assert_false(export_otf2(&(struct export_job){bed->trace, .path = path}, &err));
    assert_int_equal(err.code, WEFT_ERR_UNSUPPORTED);
    assert_int_equal(access(path, F_OK), -1);
}

static void any_stream_gives_a_valid_archive(void **state)
{
    struct bed *bed = *state;
    size_t messages = 0, accesses = 0;
    for (uint64_t seed = 1; seed <= 12; seed++) {
        struct track_choice choice = tell_random_job(bed, seed);
        WEFT_SCOPED(memory_drop) char *text = export_and_print(bed, &choice);
        assert_int_equal(count(text, "\nENTER "), count(text, "\nLEAVE "));
        assert_int_equal(count(text, "\nTHREAD_TEAM_BEGIN "), count(text, "\nTHREAD_TEAM_END "));
        assert_int_equal(count(text, "\nTHREAD_ACQUIRE_LOCK "),
                         count(text, "\nTHREAD_RELEASE_LOCK "));
        assert_int_equal(count(text, "_COLLECTIVE_BEGIN "), count(text, "_COLLECTIVE_END "));
        size_t issued =
            count(text, "\nRMA_PUT ") + count(text, "\nRMA_GET ") + count(text, "\nRMA_ATOMIC ");
        assert_int_equal(issued, count(text, "_BLOCKING "));
        accesses += issued;
        messages += count(text, "\nMPI_");
    }
    assert_true(messages && accesses);
}

// It is read, or refused with the place of the damage.
static void import_damaged(struct bed *bed, const char *name, const char *anchor)
{
    WEFT_SCOPED(buffer_fini) struct buffer whole = {0};
    WEFT_SCOPED(buffer_fini) struct buffer damaged = {0};
    bed_load(bed, name, &whole);
    buffer_append(&damaged, whole.items, whole.count);
    bool is_cut = !bed_random(bed, 4);
    damaged.count = is_cut ? bed_random(bed, whole.count - 2) : whole.count;
    for (int i = 0; !is_cut && i < 3; i++)
        damaged.items[bed_random(bed, damaged.count)] = (uint8_t)bed_random(bed, 256);
    bed_save(bed, name, damaged.items, damaged.count);
    WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
    struct weft_error err;
    if (import_open(anchor, &trace, &err))
        assert_true(!is_cut && rules_replay(trace, WHOLE_RUN, NULL, NULL, &err));
    else if (!strstr(err.text, is_cut ? "the file is cut short" : "/out/traces"))
        fail_msg("%s", err.text);
    bed_save(bed, name, whole.items, whole.count);
}

static void any_archive_reads_back_and_any_damage_is_survived(void **state)
{
    struct bed *bed = *state;
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct track_choice choice = tell_random_job(bed, seed);
        free(export_and_print(bed, &choice));
        WEFT_SCOPED(memory_drop) char *anchor = bed_path(bed, "out/traces.otf2");
        WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
        struct weft_error err;
        if (!import_open(anchor, &trace, &err) || !rules_replay(trace, WHOLE_RUN, NULL, NULL, &err))
            fail_msg("%s", err.text);
        for (int i = 0; i < 8; i++)
            import_damaged(bed, i % 2 ? "out/traces.def" : "out/traces/1.evt", anchor);
    }
}

#endif

static void the_sorter_merges_what_it_spilled(void **state)
{
    struct bed *bed = *state;
    static const size_t totals[] = {0, 1, 100, 101, 20000, 20001, 20002};
    for (size_t i = 0; i < COUNT_OF(totals); i++) {
        struct weft_error err = {0};
        uint64_t item[3], last[2] = {0}, sum = 0;
        struct sorter sorter = {sizeof item, 2, 100 * sizeof item, bed->folder, .err = &err};
        for (size_t added = 0; added < totals[i]; added++) {
            // In no order, nearly in order, and nearly in reverse.
            item[0] = i < 5 ? bed_random(bed, 50) << 58
                            : (i == 5 ? added : totals[i] - added) + bed_random(bed, 30);
            item[1] = bed_random(bed, UINT64_MAX);
            sum += item[2] = item[0] ^ item[1];
            sorter_add(&sorter, item);
        }
        sorter_peek(&sorter);
        assert_int_equal(sorter.has_file, totals[i] > 100);
        size_t taken = 0;
        for (const uint64_t *next; (next = sorter_peek(&sorter)); sorter_pop(&sorter), taken++) {
            assert_true(next[0] > last[0] || (next[0] == last[0] && next[1] >= last[1]));
            assert_int_equal(next[2], next[0] ^ next[1]);
            memcpy(last, next, sizeof last);
            sum -= next[2];
        }
        assert_true(taken == totals[i] && !sum && !err.code);
        sorter_fini(&sorter);
    }
}

static void the_sorter_reports_a_failed_spill(void **state)
{
    (void)state;
    struct weft_error err = {0};
    struct sorter sorter = {sizeof(uint64_t), 1, 64, "/no/such/folder", .err = &err};
    for (uint64_t item = 0; item < 100; item++)
        sorter_add(&sorter, &item);
    assert_null(sorter_peek(&sorter));
    assert_int_equal(err.code, WEFT_ERR_SYSTEM);
    sorter_fini(&sorter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
#ifdef WEFT_OTF2
        BED_TEST(only_whole_messages_are_written),
        BED_TEST(a_whole_trace_has_only_its_pairs),
        BED_TEST(thousands_of_open_requests_find_their_ends),
        BED_TEST(a_collective_needs_every_member_and_every_end),
        BED_TEST(collectives_that_end_in_one_call_do_not_overlap),
        BED_TEST(a_team_and_its_barriers_need_every_member),
        BED_TEST(a_completion_covers_only_its_own_scope),
        BED_TEST(failed_polls_are_tests_of_the_only_open_request),
        BED_TEST(a_missing_rank_keeps_its_place),
        BED_TEST(a_world_too_large_is_refused),
        BED_TEST(any_stream_gives_a_valid_archive),
        BED_TEST(any_archive_reads_back_and_any_damage_is_survived),
#endif
        BED_TEST(any_stream_gives_a_valid_perfetto_trace),
        BED_TEST(a_receive_that_is_numbered_later_has_its_arrow),
        BED_TEST(the_sorter_merges_what_it_spilled),
        cmocka_unit_test(the_sorter_reports_a_failed_spill),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
