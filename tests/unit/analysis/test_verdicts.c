// What the findings say of runs that were killed or cut, and of those that only look faulty.
#include "analysis/plays.h"

#define assert_says(text, part) assert_non_null(strstr(text, part))

// Every thread stays in its open calls until the process is killed.
static void kill_processes(struct stream *s, double ms)
{
    for (s->thread = 1; s->thread < s->scripts.count; s->thread++)
        end_thread(s, MS(ms));
    for (size_t process = 1; process < s->defs.processes.count; process++)
        s->defs.processes.items[process].ending = ENDING_SIGNALED;
    record(s, STORE_TOTALS);
}

static void kill_at(struct stream *s, double ms)
{
    defs_run(&s->defs)->ending = ENDING_SIGNALED;
    kill_processes(s, ms);
}

static void add_process(struct stream *s)
{
    struct def_process next = *vector_last(&s->defs.processes);
    next.pid++;
    defs_add(&s->defs, DEFS_PROCESS, &next);
}

static void wait_on(struct stream *s, uint32_t condition, double until_ms, bool fails)
{
    open_call(s, "pthread_cond_wait");
    PUT(s, thread_now(s), WAIT_BEGIN, condition);
    PUT(s, MS(until_ms), WAIT_END, condition, fails);
    leave(s, MS(until_ms));
}

static void do_io(struct stream *s, double until_ms)
{
    call(s, thread_now(s), MS(until_ms), region_named(s, "read", ROLE_CALL, MODEL_POSIX, STATE_IO));
}

static const struct finding_row *only_finding(const struct report *report, const char *kind)
{
    assert_int_equal(report->diagnosis.findings.count, 1);
    assert_string_equal(report->diagnosis.findings.items->kind, kind);
    return report->diagnosis.findings.items;
}

static void assert_healthy(const struct report *report)
{
    VECTOR_EACH (row, &report->diagnosis.findings)
        fail_msg("%s", row->text);
    assert_says(report->diagnosis.summary.verdict, "Healthy");
}

static void a_deadlock_is_a_hang_and_no_works_fault(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t locks[] = {define_object(s, OBJECT_MUTEX, "a"), define_object(s, OBJECT_MUTEX, "b")};
    as_thread(s, "main", 0);
    open_call(s, "pthread_join");
    for (uint32_t i = 0; i < 2; i++) {
        as_thread(s, i ? "backwards" : "forwards", 0);
        PUT(s, 0, LOCK_HOLD, locks[i]);
        work(s, "update", i ? 100 : 90);
        open_call(s, "pthread_mutex_lock");
        put_record(s, thread_now(s), EVENT_LOCK_ASK,
                   (const void *)&(struct record_LOCK_ASK){.object = locks[!i], .holder = 3 - i});
    }
    kill_at(s, 1000);
    DIAGNOSE_PART(report, (struct selection){0});
    const struct finding_row *hang = only_finding(&report, "hang");
    assert_ms(hang->seconds, 900);
    assert_string_equal(hang->function, "backwards");
    assert_says(hang->evidence, "for a lock held by thread 1");
    assert_ms(waited_s(&report, "lock", "", ""), 1810);
    assert_ms(waited_s(&report, "join", "", ""), 1000);
}

static void ranks_that_both_receive_hang(void **state)
{
    (void)state;
    STREAM(s);
    for (uint64_t rank = 0; rank < 2; rank++) {
        as_rank(s, rank, 2);
        work(s, "solve", 100);
        meet(s, COLLECTIVE_BARRIER, PEER_NONE, 1, 101);
        open_call(s, "MPI_Recv");
    }
    kill_at(s, 601);
    DIAGNOSE_PART(report, (struct selection){0});
    assert_ms(only_finding(&report, "hang")->seconds, 500);
    assert_near(report.diagnosis.summary.coverage, 1);
}

static void a_barrier_that_lacks_a_thread_hangs(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t barrier = define_object(s, OBJECT_BARRIER, "step");
    for (int i = 0; i < 2; i++) {
        as_thread(s, "worker", 0);
        work(s, "solve", 100);
        open_call(s, "pthread_barrier_wait");
        PUT(s, MS(100), WAIT_BEGIN, barrier);
    }
    kill_at(s, 1000);
    DIAGNOSE_PART(report, (struct selection){0});
    only_finding(&report, "hang");
    assert_ms(waited_s(&report, "barrier", NULL, NULL), 1800);
}

static void workers_that_a_program_ends_itself_have_not_hung(void **state)
{
    (void)state;
    STREAM(s);
    as_thread(s, "worker", 0);
    open_call(s, "pthread_cond_wait");
    PUT(s, 0, WAIT_BEGIN, define_object(s, OBJECT_CONDITION, "queue"));
    kill_processes(s, 2000);
    DIAGNOSE_PART(report, (struct selection){0});
    assert_healthy(&report);
}

static void a_busy_run_that_is_killed_or_cut_is_healthy(void **state)
{
    (void)state;
    STREAM(s);
    as_thread(s, "main", 0);
    open_call(s, "pthread_join");
    for (int i = 0; i < 2; i++) {
        as_thread(s, "worker", 0);
        enter(s, 0, function_named(s, "solve"));
    }
    kill_at(s, 500);
    DIAGNOSE_PART(report, (struct selection){0});
    assert_healthy(&report);
    assert_ms(on_path_s(&report, "solve"), 500);
    DIAGNOSE_PART(part, between(MS(100), MS(300)));
    assert_healthy(&part);
    assert_ms(on_path_s(&part, "solve"), 200);
}

static void an_idle_server_has_not_hung(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t queue = define_object(s, OBJECT_CONDITION, "queue");
    as_thread(s, "main", 0);
    do_io(s, 2000);
    as_thread(s, "worker", 0);
    open_call(s, "pthread_cond_wait");
    PUT(s, 0, WAIT_BEGIN, queue);
    kill_at(s, 2000);
    DIAGNOSE_PART(report, (struct selection){0});
    only_finding(&report, "io");
}

static void a_wait_that_times_out_is_no_overhead(void **state)
{
    (void)state;
    STREAM(s);
    as_thread(s, "main", 0);
    wait_on(s, define_object(s, OBJECT_CONDITION, "stop"), 100, true);
    work(s, "solve", 100);
    DIAGNOSE(report, s);
    assert_healthy(&report);
    assert_only_wait(&report, "condition", "", "", 100);
}

static void a_wait_that_began_before_the_selection_keeps_its_cause(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t filled = define_object(s, OBJECT_CONDITION, "filled");
    as_thread(s, "main", 0);
    wait_on(s, filled, 200, false);
    work(s, "consume", 100);
    as_thread(s, "producer", 0);
    work(s, "produce", 200);
    PUT(s, MS(200), NOTIFY, filled);
    finish(s);
    DIAGNOSE_PART(part, between(MS(100), MS(250)));
    assert_only_wait(&part, "condition", "", "produce", 100);
    assert_ms(on_path_s(&part, "produce"), 100);
}

// Two threads compress. A third, with their start routine, waits all along.
static void run_pool(struct stream *s, bool shares_queue)
{
    uint32_t jobs = define_object(s, OBJECT_CONDITION, "jobs");
    uint32_t other = shares_queue ? jobs : define_object(s, OBJECT_CONDITION, "writes");
    as_thread(s, "main", 0);
    CALL(s, "pthread_join", 101, THREAD_JOIN, 2);
    for (int i = 0; i < 3; i++) {
        as_thread(s, "pool_thread", 0);
        wait_on(s, i < 2 ? jobs : other, i < 2 ? 1 : 100, true);
        work(s, i < 2 ? "compress" : "tidy", i < 2 ? 100 : 0.1);
    }
}

static void another_pools_threads_are_no_peers(void **state)
{
    (void)state;
    STREAM(s);
    run_pool(s, false);
    DIAGNOSE(report, s);
    assert_healthy(&report);
}

static void an_idle_thread_of_the_same_pool_is_one(void **state)
{
    (void)state;
    STREAM(s);
    run_pool(s, true);
    DIAGNOSE(report, s);
    only_finding(&report, "imbalance");
}

static void threads_of_another_time_are_no_imbalance(void **state)
{
    (void)state;
    STREAM(s);
    as_thread(s, "main", 0);
    for (uint32_t batch = 0; batch < 3; batch++)
        CALL(s, "pthread_join", 102 * batch + 101, THREAD_JOIN, 2 + batch);
    for (int batch = 0; batch < 3; batch++) {
        as_thread(s, "worker", 102 * batch);
        work(s, "solve", 100);
    }
    DIAGNOSE(report, s);
    assert_healthy(&report);
    assert_ms(report.diagnosis.critical_path.items->seconds, 300);
    assert_ms(report.diagnosis.critical_path.items->imbalance_s, 0);
}

static void a_rank_that_waits_is_not_healthy_by_itself(void **state)
{
    (void)state;
    STREAM(s);
    for (uint64_t rank = 0; rank < 2; rank++) {
        as_rank(s, rank, 2);
        work(s, "solve", rank ? 20 : 100);
        meet(s, COLLECTIVE_BARRIER, PEER_NONE, 1, 100);
    }
    finish(s);
    struct selection one = {0};
    vector_push(&one.ranks, "1");
    DIAGNOSE_PART(report, one);
    assert_says(report.diagnosis.summary.verdict, "wait 80.0 ms for solve");
}

static void a_slow_start_is_no_taking_of_turns(void **state)
{
    (void)state;
    STREAM(s);
    for (uint64_t rank = 0; rank < 2; rank++) {
        as_rank(s, rank, 2);
        CALL(s, "MPI_Init", rank ? 150 : 100, COMMUNICATOR_CREATE, WORLD);
        work(s, "solve", 100);
        meet(s, COLLECTIVE_BARRIER, PEER_NONE, 1, 250);
    }
    DIAGNOSE(report, s);
    assert_int_equal(report.diagnosis.findings.count, 0);
}

static void a_pipeline_is_as_slow_as_its_busiest_stage(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t writer = as_thread(s, "main", 0);
    s->defs.threads.items[writer].name = "gzip";
    work(s, "deflate", 200);
    add_process(s);
    as_thread(s, "count", 0);
    do_io(s, 201);
    DIAGNOSE(report, s);
    assert_int_equal(report.diagnosis.findings.count, 0);
    assert_says(report.diagnosis.summary.verdict, "(gzip), which computes for 200 ms");
}

// As under an interpreter's lock. The first thread waits longer than either, but only for their
// end.
static void threads_that_take_turns_are_told_where(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t turn = define_object(s, OBJECT_CONDITION, "turn");
    uint32_t done = define_object(s, OBJECT_SEMAPHORE, "done");
    as_thread(s, "main", 0);
    work(s, "start", 10);
    wait_on(s, done, 411, false);
    for (int second = 0; second <= 1; second++) {
        as_thread(s, "interpret", 10);
        for (int step = 0; step < 4; step++) {
            if (step % 2 == second)
                work(s, "evaluate", 100);
            else if (step < 3)
                wait_on(s, turn, NOW(s) + 100, true);
        }
    }
    PUT(s, MS(410), NOTIFY, done);
    DIAGNOSE(report, s);
    const struct finding_row *finding = report.diagnosis.findings.items;
    assert_int_not_equal(report.diagnosis.findings.count, 0);
    assert_string_equal(finding->kind, "serialization");
    assert_string_equal(finding->function, "interpret");
    assert_says(finding->evidence, "They wait 300 ms");
}

static void a_scripts_commands_are_not_to_be_balanced(void **state)
{
    (void)state;
    STREAM(s);
    const double from_ms[] = {0, 301, 301}, length_ms[] = {300, 200, 100};
    for (size_t i = 0; i < COUNT_OF(from_ms); i++) {
        if (i)
            add_process(s);
        as_thread(s, "main", from_ms[i]);
        work(s, "convert", length_ms[i]);
    }
    DIAGNOSE(report, s);
    assert_healthy(&report);
}

static void an_event_loop_that_waits_is_not_to_be_shared_out(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t jobs = define_object(s, OBJECT_CONDITION, "jobs");
    as_thread(s, "main", 0);
    call(s, 0, MS(200), region_named(s, "ppoll", ROLE_CALL, MODEL_POSIX, STATE_IO));
    PUT(s, MS(200), NOTIFY, jobs);
    CALL(s, "pthread_join", 211, THREAD_JOIN, 2);
    as_thread(s, "worker", 0);
    wait_on(s, jobs, 200, false);
    work(s, "serve", 10);
    DIAGNOSE(report, s);
    assert_says(only_finding(&report, "io")->remedy, "other end");
}

static void threads_with_different_jobs_are_not_to_be_balanced(void **state)
{
    (void)state;
    STREAM(s);
    const char *const names[] = {"parse", "plan", "draw", "send"};
    as_thread(s, "main", 0);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        work(s, names[i], 50);
    as_thread(s, "logger", 0);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        work(s, names[i], 0.1);
    work(s, "log", 20);
    wait_on(s, define_object(s, OBJECT_CONDITION, "lines"), 199, true);
    DIAGNOSE(report, s);
    assert_int_equal(report.diagnosis.findings.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_deadlock_is_a_hang_and_no_works_fault),
        cmocka_unit_test(ranks_that_both_receive_hang),
        cmocka_unit_test(a_barrier_that_lacks_a_thread_hangs),
        cmocka_unit_test(workers_that_a_program_ends_itself_have_not_hung),
        cmocka_unit_test(a_busy_run_that_is_killed_or_cut_is_healthy),
        cmocka_unit_test(an_idle_server_has_not_hung),
        cmocka_unit_test(a_wait_that_times_out_is_no_overhead),
        cmocka_unit_test(a_wait_that_began_before_the_selection_keeps_its_cause),
        cmocka_unit_test(another_pools_threads_are_no_peers),
        cmocka_unit_test(an_idle_thread_of_the_same_pool_is_one),
        cmocka_unit_test(threads_of_another_time_are_no_imbalance),
        cmocka_unit_test(a_rank_that_waits_is_not_healthy_by_itself),
        cmocka_unit_test(a_slow_start_is_no_taking_of_turns),
        cmocka_unit_test(a_pipeline_is_as_slow_as_its_busiest_stage),
        cmocka_unit_test(threads_that_take_turns_are_told_where),
        cmocka_unit_test(a_scripts_commands_are_not_to_be_balanced),
        cmocka_unit_test(an_event_loop_that_waits_is_not_to_be_shared_out),
        cmocka_unit_test(threads_with_different_jobs_are_not_to_be_balanced),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
