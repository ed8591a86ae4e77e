// tests/fixtures/v1 was written once and must read the same for ever. `--write FOLDER` makes the
// same recording with today's writer, for the fixture of a later version.
#include "bed.h"
#include "format/traffic.h"
#include "rules.h"
#include "totals/tables.h"
#include "totals/totals.h"

#define FIXTURE TESTS_DIR "/fixtures/v1"

// Kinds and enums are spelled as numbers here, so that renumbering one fails the test.
// A tick is a microsecond. Regions: 1 main, 2 step, 3 pthread_mutex_lock, 4 a parallel region,
// 5 its barrier, 6 a task, 7 write, 8 pthread_cond_wait.
// clang-format off
static struct plain_event main_opening[] = {
    {0, 8, 0, {0}},                       // THREAD_BEGIN
    {100, 0, 1, {0}},                     // ENTER main
    {200, 10, 0, {77, 1}},                // THREAD_CREATE
    {300, 17, 0, {1, 0, 1}},              // LOCK_HOLD
    {900, 19, 0, {1}},                    // LOCK_RELEASE
    {1500, 22, 0, {2, 1}},                // NOTIFY
    {2000, 0, 4, {0}},                    // ENTER the parallel region
    {2010, 25, 0, {5, 2}},                // TEAM_FORK
    {2020, 26, 0, {5, 0, 2}},             // TEAM_BEGIN
    {2030, 30, 0, {0, 50}},               // WORK_CHUNK
    {2100, 31, 0, {9, 0, 2}},             // TASK_CREATE
    {2110, 32, 0, {9, 0x7ffc0000beef, 1}}, // TASK_DEPEND
    {3000, 0, 5, {0}},                    // ENTER the barrier
    {3000, 29, 0, {5, 0, 1}},             // TEAM_BARRIER
    {3500, 1, 0, {0}},                    // LEAVE
    {3510, 27, 0, {5}},                   // TEAM_END
    {3520, 28, 0, {5}},                   // TEAM_JOIN
    {3600, 1, 0, {0}},
};
static struct plain_event main_closing[] = {
    {20000, 11, 0, {2}},                  // THREAD_JOIN
    {20100, 0, 7, {0}},
    {20190, 23, 0, {1, 1, 4096}},         // IO
    {20200, 1, 0, {0}},
    {20300, 24, 0, {1, 0x3ff8000000000000}}, // VALUE 1.5
    {20400, 4, 2, {0}},                   // CALL step
    {20500, 15, 0, {2, 0, 1000000}},      // UNTRACED
    {20510, 35, 0, {1, 2, 4, 70, 3, 0}},  // LOCK_BRIEF
    {20520, 37, 0, {2, 1}},               // SAMPLE_CALLER
    {20520, 36, 0, {7, 2, 1000, 1, 1100, 0}}, // SAMPLE
    {20530, 38, 0, {0, 60}},              // COST
    {20530, 39, 0, {63}},                 // COST_PREDICTED
    {20540, 40, 0, {1, 0}},               // HOOKS_OUT
    {20550, 41, 0, {1}},                  // HOOKS_IN
    {20600, 3, 0, {0}},                   // SUSPEND
    {20600, 12, 0, {0}},                  // MEASURE_OFF
    {25000, 13, 0, {0}},                  // MEASURE_ON
    {25000, 14, 0, {0x7ffc00001000}},     // STACK_SWITCH
    {25000, 2, 1, {0}},                   // RESUME main
    {29000, 1, 0, {0}},
    {30000, 9, 0, {0}},                   // THREAD_END
};
static struct plain_event worker_events[] = {
    {250, 8, 0, {77}},
    {400, 0, 3, {0}},
    {400, 16, 0, {1, 0, 2, 1}},           // LOCK_ASK
    {500, 18, 0, {1}},                    // LOCK_FAIL
    {500, 1, 0, {0}},
    {1000, 0, 8, {0}},
    {1000, 20, 0, {2, 2}},                // WAIT_BEGIN
    {1600, 21, 0, {2, 0}},                // WAIT_END
    {1600, 1, 0, {0}},
    {2050, 0, 4, {0}},
    {2050, 26, 0, {5, 1, 2}},
    {2200, 0, 6, {0}},
    {2200, 33, 0, {9}},                   // TASK_BEGIN
    {3300, 34, 0, {9}},                   // TASK_END
    {3300, 1, 0, {0}},
    {3400, 0, 5, {0}},
    {3400, 29, 0, {5, 0, 1}},
    {3500, 1, 0, {0}},
    {3500, 1, 0, {0}},
    {3600, 64, 0, {1}},                   // TASK_NEW
    {3610, 66, 0, {0, 2, 0, 0}},          // TASK_OUT
    {3610, 67, 0, {1, 0, 0, 0, 10, 0, 0, 0, 1}}, // TASK_IN
    {3620, 65, 0, {1, 1, 2, 0, 0, 0, 2, 1, 0}}, // TASK_NAME
    {3700, 66, 0, {1, 2, 2, 2}},
    {3700, 67, 0, {0, 0, 0, 90, 0, 0, 1, 1, 5}},
    {3800, 68, 0, {1, 1, 2, 100, 0, 2, 0}}, // TASK_LEFT
    {3800, 69, 0, {1, 1, 100, 0}},        // TASK_LEFT_IN
    {3810, 75, 0, {4, 0}},                // HEAP_STATE
    {3820, 72, 0, {1, 640, 4, 2, 2, 0, 640, 48, 0, 3}}, // HEAP_ALLOC
    {3830, 73, 0, {1, 640, 4, 2, 2, 0, 0, 48}}, // HEAP_FREE
    {3840, 74, 0, {5, 20, 1}},            // HEAP_UNRECORDED
    {3850, 76, 0, {10, 90, 40000}},              // HEAP_TURN
    {3860, 96, 0, {1, 0, 1, 1, 6, 4, 1, 3, 3, 24, 300, 200, 10}}, // MEMORY_COUNT
    {3860, 97, 0, {1, 1, 1, 4, 0, 2}},    // MEMORY_CONTACT
    {3860, 98, 0, {1, 4, 1, 3, 300, 200, 100}}, // MEMORY_VIGIL
    {3860, 99, 0, {1, 0, 1, 1, 1}},       // MEMORY_PAGE
    {3870, 118, 0, {0x4040}},             // LOCK_RENEW
    {3900, 42, 0, {3650, 50, 0, 900000, 0, 17}}, // COUNTERS
    {3900, 43, 0, {0}},                   // COUNTERS_END
    {4000, 9, 0, {0}},
};
static struct plain_event rank_events[] = { // region 9 is a call into MPI, and 10 a poll
    {0, 8, 0, {0}},
    {100, 0, 9, {0}},
    {200, 50, 0, {1}},                                // COMMUNICATOR_CREATE
    {200, 52, 0, {1, 4096, 8}},                       // WINDOW_CREATE
    {200, 44, 0, {1, 0, 7, 800, 1, 5, 0}},            // SEND
    {200, 48, 0, {5, 0}},                             // REQUEST_END
    {200, 46, 0, {1, 0xffffffff, 0xffffffff, 6}},     // RECEIVE_POST
    {200, 45, 0, {1, 0, 7, 800, 0, 6, 0}},            // RECEIVE
    {200, 47, 0, {6, 1}},                             // RECEIVE_NUMBER
    {200, 49, 0, {1, 0, 11, 0xfffffffe, 8, 8, 1, 0, 1, 0}}, // COLLECTIVE
    {200, 58, 0, {1, 0, 0, 0, 1}},                    // RMA_LOCK
    {200, 120, 0, {0, 8, 2, 32}},                     // RMA_STRIPE
    {200, 54, 0, {1, 0, 0, 64, 16, 40, 0, 0, 0, 0}},  // RMA_ACCESS
    {200, 119, 0, {0}},                               // RMA_ORDER
    {200, 80, 0, {1, 0, 7, 50}},                      // RECEIVE_NONE
    {200, 81, 0, {2}},                                // REQUEST_EARLIER
    {200, 55, 0, {1, 0, 2, 0, 0}},                    // RMA_COMPLETE
    {200, 56, 0, {1, 0, 2, 3}},                       // RMA_SYNC
    {200, 57, 0, {1, 1, 0}},                          // RMA_GROUP_SYNC
    {200, 59, 0, {1, 64}},                            // RMA_WAIT_CHANGE
    {200, 60, 0, {0x100000000, 1, 1, 1, 1}},          // FILE_OPEN
    {200, 61, 0, {0x100000000}},                      // FILE_CLOSE
    {200, 53, 0, {1}},                                // WINDOW_FREE
    {200, 51, 0, {1}},                                // COMMUNICATOR_FREE
    {200, 1, 0, {0}},
    {900, 62, 0, {10, 40, 300, 0, 500, 20}},          // CALLS
    {900, 63, 0, {9, 3, 1, 1, 1, 0, 4, 50, 400, 0, 0, 1024, 0}}, // TRAFFIC
    {1000, 9, 0, {0}},
};

static const struct {
    unsigned table;
    union def_row row;
} rows[] = {
    {2, {.anchors = {0, 7000000000}}},
    {2, {.anchors = {30000, 7030000000}}},
    {3, {.processes = {4100, 0, "app", "./app --size 50", 0, 30000, 1, 3, 0, 0, 0, "", 0, 0, 0, 0, 0}}},
    {3, {.processes = {4200, 1, "app", "./app", 0, 1000, 1, 0, 0x10b, 0, 1, "node2", 1, 42, 1, 90, 0}}},
    {4, {.threads = {1, 4100, 0, "app", 0, ""}}},
    {4, {.threads = {1, 4101, 1, "w\xf6rker", 2, ""}}},
    {4, {.threads = {2, 4200, 0, "app", 0, ""}}},
    {5, {.modules = {"./app", "app", "0123abcd", 40, 4, 3}}},
    {6, {.mappings = {1, 1, 0x555555554000, 0, 0}}},
    {7, {.sites = {1, 0x1130, "main", "app.c", 31}}},
    {7, {.sites = {1, 0x1200, "step", "app.c", 12}}},
    {8, {.regions = {"main", 1, 0, 0, 0, 0, 0, 0}}},
    {8, {.regions = {"step", 2, 0, 0, 0, 0x5eed, 0, 0}}},
    {8, {.regions = {"pthread_mutex_lock", 0, 1, 3, 1, 0, 1, 0}}},
    {8, {.regions = {"omp parallel", 1, 4, 4, 0, 0, 0, 0}}},
    {8, {.regions = {"omp barrier", 1, 9, 4, 1, 0, 0, 0}}},
    {8, {.regions = {"omp task", 2, 12, 4, 0, 0, 0, 0}}},
    {8, {.regions = {"write", 0, 1, 2, 2, 0, 0, 0}}},
    {8, {.regions = {"pthread_cond_wait", 0, 1, 3, 1, 0, 0, 0}}},
    {8, {.regions = {"MPI_Send", 2, 1, 5, 1, 0, 23, 0}}},
    {8, {.regions = {"MPI_Test", 2, 1, 5, 1, 0, 23, 0}}},
    {9, {.objects = {1, 1, 0x4040, "queue_lock"}}},
    {9, {.objects = {1, 4, 0x4080, "queue_ready"}}},
    {10, {.texts = {"residual"}}},
    {11, {.skipped = {1, 0x1300, "tiny", "too short"}}},
    {13, {.notes = {0, "a made-up run with every record kind"}}},
    {12, {.probes = {1, 2, 2, 20500, 2, 500, 9000, 0, 900, 3, 8000000, 90000, 40000}}},
    {14, {.switches = {1, 20500, 1}}},
    {14, {.switches = {1, 21000, 2}}},
    {15, {.prices = {1, 500, 700, 50, 600, 9000, 300}}},
    {16, {.costs = {0, 60, 60}}},
    {17, {.counters = {"page-faults:u", "page-faults", 1, 0, 0, 0, 900}}},
    {18, {.communicators = {0xc0ffee, 0x10b, 5, 1, 0, 1, "MPI_COMM_WORLD", 1, 0, "0"}}},
    {19, {.windows = {0xfacade, 5, 1, 1, 2, "halo"}}},
    {20, {.frames = {0, 1, ""}}},
    {20, {.frames = {1, 2, "malloc"}}},
    {21, {.data = {1, 1, 0x4100, 128, "counts", 1, 0, 0, 0, 8}}},
    {22, {.spots = {1, 8, 8, 1, 2, "counts[1]", 1}}},
    {23, {.watches = {"", 6, 256, 0, 0, 3, 0, 0, ""}}},
    {24, {.stances = {2, 0, 2, 0, 0, 3900, "pthread_mutex_lock", 3, 1, 0}}},
    {25, {.ties = {1, 0, 1, 1, 1, 0, 0, 0, 0, 0}}},
    {26, {.controls = {12, 9000, 1, 50000, "", 1, ""}}},
    {27, {.watched = {"main\nstep\nunused\n"}}},
    {28, {.experiments = {0, 0, 0, 1, "", "", "", "", "", "", 0, "", 1, 0, 0, 100, 9000, 8000, 900000,
                          20000, 300000, 0, 1000, 0, 0, 0}}},
};

static const struct def_run run = {
    "./app --size 50", ".", "node1", "boot", "a CPU", "0.1.0", 1700000000000000000, 50000, 30000,
    1, 3, 1, 1279, 0, 60, 2000, 0, 2100, 29000, 450000, 123456789, 0x7ec, 1, "",
};
// clang-format on

// Between its two lists the main thread calls `step` 600 times, which makes compressed columns.
static void make_story(uint32_t thread, struct story *out)
{
    for (size_t i = 0; thread == 2 && i < COUNT_OF(worker_events); i++)
        vector_push(out, worker_events[i]);
    for (size_t i = 0; thread == 3 && i < COUNT_OF(rank_events); i++)
        vector_push(out, rank_events[i]);
    if (thread != 1)
        return;
    for (size_t i = 0; i < COUNT_OF(main_opening); i++)
        vector_push(out, main_opening[i]);
    for (uint64_t i = 0; i < 600; i++) {
        vector_push(out, (struct plain_event){5000 + 20 * i, 0, 2, {0}});
        vector_push(out, (struct plain_event){5000 + 20 * i + 1 + i * i % 13, 1, 0, {0}});
    }
    for (size_t i = 0; i < COUNT_OF(main_closing); i++)
        vector_push(out, main_closing[i]);
}

static void make_defs(struct defs *defs)
{
    defs_init(defs);
    *defs_run(defs) = run;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        defs_add(defs, rows[i].table, &rows[i].row);
}

static void add_to_totals(void *totals, const struct event_batch *batch)
{
    totals_add_events(totals, batch);
}

static int write_fixture(char *folder)
{
    struct bed bed = {.folder = folder};
    struct weft_error err;
    make_defs(&bed.defs);
    vector_extend(&bed.threads, 4);
    RULE(writer_open(folder, NO_CAP, &bed.defs, &bed.writer, &err));
    for (uint32_t thread = 1; thread <= 3; thread++) {
        struct story story = {0};
        make_story(thread, &story);
        bed_tell(&bed, thread, story.items, 12);
        bed_flush(&bed);
        bed_tell(&bed, thread, story.items + 12, story.count - 12);
        vector_fini(&story);
    }
    bed_flush(&bed);
    bed_read(&bed, NULL);
    struct totals *totals = totals_new(&bed.defs);
    RULE(trace_replay(bed.trace, WHOLE_RUN, add_to_totals, totals, &err));
    totals_encode(totals, run.end, &bed.totals);
    RULE(writer_close(bed.writer, &bed.totals, &err));
    return 0;
}

static void open_fixture(struct bed *bed)
{
    struct weft_error err;
    if (!trace_open(FIXTURE, &bed->trace, &err))
        fail_msg("%s", err.text);
}

static void the_events_have_their_known_values(void **state)
{
    struct bed *bed = *state;
    bool seen[EVENT_KIND_LIMIT] = {false};
    open_fixture(bed);
    bed_replay(bed, WHOLE_RUN);
    assert_int_equal(bed->threads.count, 4);
    for (uint32_t thread = 1; thread <= 3; thread++) {
        make_story(thread, &bed->threads.items[thread].told);
        VECTOR_EACH (event, &bed->threads.items[thread].heard)
            seen[event->kind] = true;
    }
    bed_expect_all_heard(bed);
    assert_null(bed_loss(bed, ""));
    for (uint32_t kind = 0; kind <= 120; kind++)
        assert_int_equal(seen[kind], kind <= 4 || record_layout(kind));
}

static void the_definitions_have_their_known_values(void **state)
{
    struct bed *bed = *state;
    open_fixture(bed);
    make_defs(&bed->defs);
    const struct defs *defs = trace_defs(bed->trace);
    expect_same_defs(defs, &bed->defs);
    for (enum defs_table table = 1; table <= 28; table++)
        assert_true(defs_count(defs, table) > 1);
    assert_int_equal(defs_run(defs)->ending, ENDING_EXITED);
    assert_int_equal(defs->regions.items[6].role, ROLE_TASK);
    assert_int_equal(defs->regions.items[6].model, MODEL_OPENMP);
    assert_int_equal(defs->regions.items[9].model, MODEL_MPI);
    assert_int_equal(defs->regions.items[9].group, GROUP_MESSAGE);
    assert_int_equal(defs->communicators.items[1].kind, COMMUNICATOR_WORLD);
    assert_int_equal(defs->windows.items[1].kind, RMA_WINDOW_ALLOCATED);
    assert_int_equal(defs->regions.items[7].state, STATE_IO);
    assert_int_equal(defs->objects.items[2].type, OBJECT_CONDITION);
}

static void the_totals_have_their_known_values(void **state)
{
    struct bed *bed = *state;
    WEFT_SCOPED(tables_fini) struct tables tables = {0};
    struct cursor bytes;
    struct weft_error err;
    open_fixture(bed);
    assert_true(trace_totals(bed->trace, &bytes));
    assert_true(tables_decode(bytes, trace_defs(bed->trace), &tables, &err));
    assert_int_equal(TABLE_ROW(&tables, threads, 1, 0)->off, 25000 - 20600);
    assert_int_equal(TABLE_ROW(&tables, threads, 2, 0)->sync, 100 + 600 + 100);
    assert_int_equal(TABLE_ROW(&tables, profile, 1, 2)->untraced, 1000000);
    assert_int_equal(TABLE_ROW(&tables, profile, 2, 6)->total, 3300 - 2200);
    assert_int_equal(TABLE_ROW(&tables, locks, 1, OBJECT_MUTEX)->hold, 900 - 300);
    assert_int_equal(TABLE_ROW(&tables, profile, 1, 1)->gained, 1000 + 100);
    assert_int_equal(TABLE_ROW(&tables, profile, 1, 4)->given, 1000 + 100);
    assert_int_equal(TABLE_ROW(&tables, profile, 1, 1)->last_open, 29000);
    assert_int_equal(TABLE_ROW(&tables, profile, 1, 3)->brief, 70);
    assert_int_equal(TABLE_ROW(&tables, io, 1, 7)->written_bytes, 4096);
    assert_int_equal(TABLE_ROW(&tables, task_kinds, 1, 0)->running, 3700 - 3610);
    assert_int_equal(TABLE_ROW(&tables, task_kinds, 1, 0)->blocked, 100);
    uint64_t messages = 0, accessed_bytes = 0;
    TABLE_EACH (row, &tables, channels)
        messages += row->count;
    TABLE_EACH (row, &tables, accesses)
        accessed_bytes += row->bytes;
    assert_int_equal(messages, 2);
    assert_int_equal(accessed_bytes, 16 + 400);
    assert_int_equal(TABLE_ROW(&tables, polling, 0, 10)->span, 500);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "--write") == 0)
        return write_fixture(argv[2]);
    const struct CMUnitTest tests[] = {
        BED_TEST(the_events_have_their_known_values),
        BED_TEST(the_definitions_have_their_known_values),
        BED_TEST(the_totals_have_their_known_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
