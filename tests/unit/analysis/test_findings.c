// Waits among threads, efficiency, and the findings that come of both.
#include "analysis/plays.h"

#define TEAM 1

static const struct finding_row *only_finding(const struct report *report, const char *kind,
                                              const char *function)
{
    VECTOR_EACH (row, &report->diagnosis.findings)
        if (report->diagnosis.findings.count != 1)
            print_message("%s\n", row->text);
    assert_int_equal(report->diagnosis.findings.count, 1);
    assert_string_equal(report->diagnosis.findings.items->kind, kind);
    assert_string_equal(report->diagnosis.findings.items->function, function);
    return report->diagnosis.findings.items;
}

static uint32_t construct(struct stream *s, const char *name, enum region_role role,
                          enum thread_state state)
{
    uint32_t id = region_named(s, name, role, MODEL_OPENMP, state);
    if (!s->defs.regions.items[id].site && role >= ROLE_PARALLEL)
        s->defs.regions.items[id].site = define_site(s, "relax", "app.c", 99);
    return id;
}

// One member's part in a team of two, which meets at `until_ms`.
static void be_member(struct stream *s, uint64_t index, double work_ms, double until_ms)
{
    uint64_t now = thread_now(s);
    enter(s, now, construct(s, "omp parallel", ROLE_PARALLEL, STATE_RUNNING));
    if (!index)
        PUT(s, now, TEAM_FORK, TEAM, 2);
    PUT(s, now, TEAM_BEGIN, TEAM, index, 2);
    enter(s, now + MS(work_ms), construct(s, "omp barrier", ROLE_BARRIER, STATE_SYNC));
    PUT(s, now + MS(work_ms), TEAM_BARRIER, TEAM, 0, 1);
    leave(s, MS(until_ms));
    if (!index)
        PUT(s, MS(until_ms), TEAM_JOIN, TEAM);
    leave(s, MS(until_ms));
}

static void as_idle_worker(struct stream *s, double until_ms)
{
    as_thread(s, "worker", 0);
    leave(s, 0);
    call(s, 0, MS(until_ms), construct(s, "omp idle", ROLE_PSEUDO, STATE_IDLE));
}

static void an_uneven_loop_delays_another_rank(void **state)
{
    (void)state;
    STREAM(s);
    for (uint64_t rank = 0; rank < 2; rank++) {
        as_rank(s, rank, 2);
        be_member(s, 0, 20, rank ? 20 : 100);
        if (rank)
            receive_from(s, 0, 0, 8, 100);
        else
            send_to(s, 1, 0, 8, 100);
        as_idle_worker(s, 0);
        be_member(s, 1, rank ? 20 : 100, rank ? 20 : 100);
    }
    DIAGNOSE(report, s);
    assert_ms(waited_s(&report, "barrier", "implicit", "relax"), 80);
    assert_ms(waited_s(&report, "late_sender", "", "relax"), 80);
    const struct finding_row *finding = only_finding(&report, "imbalance", "relax");
    assert_int_equal(finding->at.line, 99);
    assert_ms(finding->seconds, 60);

    const struct efficiency_row *efficiency = &report.diagnosis.efficiency;
    assert_near(efficiency->parallel, 0.4);
    assert_near(efficiency->process, 0.6);
    assert_near(efficiency->process_load_balance, 0.6);
    assert_near(efficiency->thread, 0.4 / 0.6);
    assert_near(efficiency->serial_region, 1);
    assert_near(efficiency->additive_parallel_region, 0.8);
}

static void serial_code_leaves_threads_idle(void **state)
{
    (void)state;
    STREAM(s);
    as_thread(s, "main", 0);
    work(s, "read_input", 60);
    be_member(s, 0, 40, 100);
    as_idle_worker(s, 60);
    be_member(s, 1, 40, 100);
    DIAGNOSE(report, s);
    assert_only_wait(&report, "idle", "", "read_input", 60);
    assert_ms(only_finding(&report, "serial", "read_input")->seconds, 30);
    assert_near(report.diagnosis.efficiency.parallel, 0.7);
    assert_near(report.diagnosis.efficiency.parallel_region, 1);
    assert_near(report.diagnosis.efficiency.serial_region, 0.7);
    assert_near(report.diagnosis.efficiency.additive_serial_region, 0.7);
    assert_ms(gain_s(CHANGE_FASTER, "relax", 25), 10);
    assert_ms(gain_s(CHANGE_FASTER, "main", 50), 50); // the worker's part too
}

static void hold(struct stream *s, uint32_t mutex, double from_ms, double ms)
{
    if (from_ms > NOW(s)) {
        open_call(s, "pthread_mutex_lock");
        PUT(s, thread_now(s), LOCK_ASK, mutex);
        PUT(s, MS(from_ms), LOCK_HOLD, mutex);
        leave(s, MS(from_ms));
    } else {
        PUT(s, MS(from_ms), LOCK_HOLD, mutex);
    }
    work(s, "update", ms);
    PUT(s, MS(from_ms + ms), LOCK_RELEASE, mutex);
}

static void join(struct stream *s, uint32_t thread, double until_ms)
{
    CALL(s, "pthread_join", until_ms, THREAD_JOIN, thread);
}

static void a_lock_is_blamed_on_what_its_holder_does(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t mutex = define_object(s, OBJECT_MUTEX, "table_lock");
    as_thread(s, "main", 0);
    join(s, 2, 50);
    join(s, 3, 90);
    for (int second = 0; second <= 1; second++) {
        as_thread(s, "worker", 0);
        work(s, "prepare", 10);
        hold(s, mutex, second ? 50 : 10, 40);
    }
    DIAGNOSE(report, s);
    assert_ms(waited_s(&report, "lock", "", "update"), 40);
    assert_ms(waited_s(&report, "join", "", "update"), 80);
    assert_ms(on_path_s(&report, "update"), 80);
    const struct finding_row *finding = only_finding(&report, "lock", "update");
    assert_ms(finding->seconds, 40);
    assert_non_null(strstr(finding->text, "table_lock"));
    assert_ms(finding->begin_s, 10);
    assert_ms(gain_s(CHANGE_FREE_LOCK, "table_*", 0), 40);
    assert_ms(gain_s(CHANGE_FASTER, "update", 50), 40);
}

static void a_consumer_waits_for_its_producer(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t condition = define_object(s, OBJECT_CONDITION, "filled");
    as_thread(s, "main", 0);
    work(s, "produce", 80);
    PUT(s, MS(80), NOTIFY, condition);
    join(s, 2, 100);
    as_thread(s, "consumer", 0);
    open_call(s, "pthread_cond_wait");
    PUT(s, 0, WAIT_BEGIN, condition);
    PUT(s, MS(81), WAIT_END, condition);
    leave(s, MS(81));
    work(s, "consume", 19);
    DIAGNOSE(report, s);
    assert_ms(waited_s(&report, "condition", "", "produce"), 80);
    assert_ms(on_path_s(&report, "pthread_cond_wait"), 1);
    assert_string_equal(report.diagnosis.findings.items->function, "produce");
    assert_ms(report.diagnosis.findings.items->seconds, 40);
}

static void workers_whose_waits_go_unseen_are_not_taken_for_busy(void **state)
{
    (void)state;
    for (int is_unseen = 0; is_unseen <= 1; is_unseen++) {
        STREAM(s);
        as_thread(s, "main", 0);
        work(s, "serve", 100);
        for (int worker = 0; worker < 2; worker++) {
            as_thread(s, "worker", 0);
            uint32_t wait =
                region_named(s, "pthread_cond_wait", ROLE_CALL, MODEL_PTHREAD, STATE_SYNC);
            s->defs.regions.items[wait].group = GROUP_CONDITION;
            call(s, 0, 1, wait);
            if (is_unseen)
                PUT(s, 1, HOOKS_OUT, GROUP_CONDITION);
            leave(s, MS(60));
        }
        DIAGNOSE(report, s);
        assert_int_equal(report.diagnosis.findings.count, !is_unseen);
        assert_int_equal(report.diagnosis.efficiency.present, !is_unseen);
        assert_true(!is_unseen || strstr(report.diagnosis.summary.verdict, "unseen"));
        assert_int_equal(report.time.states_exact, !is_unseen);
        assert_int_equal(has_note(&report, "counts as running"), is_unseen);
    }
}

// Two ranks, whose steps take these times in turn and end in an allreduce of 1 ms.
static void iterate(struct stream *s, const double times[2][2])
{
    for (uint64_t rank = 0; rank < 2; rank++) {
        as_rank(s, rank, 2);
        for (uint64_t step = 0; step < 10; step++) {
            double end = NOW(s) + 5 + fmax(times[0][step % 2], times[1][step % 2]) + 1;
            work(s, "even", 5);
            enter(s, thread_now(s), function_named(s, "solve"));
            work(s, "force", times[rank][step % 2]);
            leave(s, thread_now(s));
            meet(s, COLLECTIVE_ALLREDUCE, PEER_NONE, step + 1, end);
        }
    }
}

static void imbalance_names_both_ranks_and_the_gain(void **state)
{
    (void)state;
    STREAM(s);
    iterate(s, (double[2][2]){{34, 34}, {14, 14}});
    DIAGNOSE(report, s);
    const struct finding_row *finding = only_finding(&report, "imbalance", "force");
    assert_string_equal(finding->text,
                        "Rank 1 waits 200 ms for rank 0, because force takes 340 ms there and "
                        "140 ms here. Balanced, the run would be 100 ms shorter (25%).");
    assert_non_null(strstr(finding->evidence, "called from solve"));
    assert_ms(report.diagnosis.critical_path.items->imbalance_s, 100);
    const struct efficiency_row *efficiency = &report.diagnosis.efficiency;
    assert_near(efficiency->parallel, 290. / 400);
    assert_near(efficiency->load_balance, 290. / 390);
    assert_near(efficiency->communication, 390. / 400);
    assert_near(efficiency->serialization, 1);
    assert_near(efficiency->transfer, 390. / 400);
    assert_ms(gain_s(CHANGE_BALANCE, "solve", 0), 100);
    assert_ms(gain_s(CHANGE_BALANCE, "even", 0), 0);
    assert_ms(gain_s(CHANGE_IDEAL_NETWORK, NULL, 0), 10);
    assert_ms(gain_s(CHANGE_FASTER, "MPI_*", 50), 5);

    struct selection inside = {0}, one = {0};
    vector_push(&inside.regions, "solve");
    DIAGNOSE_PART(region, inside);
    assert_near(region.diagnosis.efficiency.load_balance, 240. / 340);
    assert_near(region.diagnosis.efficiency.communication, 1);
    assert_ms(on_path_s(&region, NULL), 340);
    DIAGNOSE_PART(interval, between(MS(40), MS(120)));
    assert_ms(interval.diagnosis.efficiency.runtime_s, 80);
    assert_near(interval.diagnosis.efficiency.load_balance, 29. / 39);
    vector_push(&one.ranks, "0");
    DIAGNOSE_PART(rank, one);
    assert_ms(rank.diagnosis.summary.waiting_s, 0);
}

static void imbalance_that_moves(void **state)
{
    (void)state;
    STREAM(s);
    iterate(s, (double[2][2]){{34, 14}, {14, 34}});
    DIAGNOSE(report, s);
    assert_ms(only_finding(&report, "moving_imbalance", "force")->seconds, 100);
    assert_near(report.diagnosis.efficiency.load_balance, 1);
    assert_near(report.diagnosis.efficiency.serialization, 290. / 390);
}

static void jitter_is_no_problem(void **state)
{
    (void)state;
    STREAM(s);
    iterate(s, (double[2][2]){{36, 30}, {29, 33}});
    DIAGNOSE(report, s);
    assert_int_equal(report.diagnosis.findings.count, 0);
    assert_non_null(strstr(report.diagnosis.summary.verdict, "Healthy"));
}

static void different_work_of_equal_length_is_no_problem(void **state)
{
    (void)state;
    STREAM(s);
    for (uint64_t rank = 0; rank < 2; rank++) {
        as_rank(s, rank, 2);
        work(s, rank ? "ocean" : "air", rank ? 100 : 99);
        meet(s, COLLECTIVE_BARRIER, PEER_NONE, 1, 100);
    }
    DIAGNOSE(report, s);
    assert_int_equal(report.diagnosis.findings.count, 0);
}

static void ranks_that_take_turns(void **state)
{
    (void)state;
    STREAM(s);
    as_rank(s, 0, 2);
    work(s, "sweep", 50);
    send_to(s, 1, 0, 8, 50);
    meet(s, COLLECTIVE_BARRIER, PEER_NONE, 1, 100);
    as_rank(s, 1, 2);
    receive_from(s, 0, 0, 8, 50);
    work(s, "sweep", 50);
    meet(s, COLLECTIVE_BARRIER, PEER_NONE, 1, 100);
    DIAGNOSE(report, s);
    assert_ms(only_finding(&report, "serialization", "sweep")->seconds, 50);
}

static void slow_transfers_and_slow_files(void **state)
{
    (void)state;
    STREAM(s);
    for (uint64_t rank = 0; rank < 2; rank++) {
        as_rank(s, rank, 2);
        enter(s, 0, function_named(s, "load"));
        call(s, 0, MS(30), region_named(s, "read", ROLE_CALL, MODEL_POSIX, STATE_IO));
        leave(s, MS(30));
        work(s, "even", 20);
        meet(s, COLLECTIVE_ALLTOALL, PEER_NONE, 1, 100);
    }
    DIAGNOSE(report, s);
    const struct finding_row *findings = report.diagnosis.findings.items;
    assert_int_equal(report.diagnosis.findings.count, 2);
    assert_string_equal(findings[0].kind, "communication");
    assert_ms(findings[0].seconds, 50);
    assert_string_equal(findings[1].kind, "io");
    assert_string_equal(findings[1].function, "load");
    assert_ms(findings[1].seconds, 30);
}

static void start_up_is_left_out_of_efficiency(void **state)
{
    (void)state;
    STREAM(s);
    for (uint64_t rank = 0; rank < 2; rank++) {
        as_rank(s, rank, 2);
        work(s, "load", rank ? 90 : 0);
        CALL(s, "MPI_Init", 300, COMMUNICATOR_CREATE, WORLD);
        work(s, "even", 100);
        CALL(s, "MPI_Finalize", 450, COLLECTIVE, WORLD, 0, COLLECTIVE_DESTROY, PEER_NONE, 0, 0, 1);
    }
    DIAGNOSE(report, s);
    assert_only_wait(&report, "init", "", "load", 90);
    assert_ms(report.diagnosis.efficiency.runtime_s, 100);
    assert_near(report.diagnosis.efficiency.parallel, 1);
    assert_int_equal(report.diagnosis.findings.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_uneven_loop_delays_another_rank),
        cmocka_unit_test(serial_code_leaves_threads_idle),
        cmocka_unit_test(a_lock_is_blamed_on_what_its_holder_does),
        cmocka_unit_test(a_consumer_waits_for_its_producer),
        cmocka_unit_test(imbalance_names_both_ranks_and_the_gain),
        cmocka_unit_test(workers_whose_waits_go_unseen_are_not_taken_for_busy),
        cmocka_unit_test(imbalance_that_moves),
        cmocka_unit_test(jitter_is_no_problem),
        cmocka_unit_test(different_work_of_equal_length_is_no_problem),
        cmocka_unit_test(ranks_that_take_turns),
        cmocka_unit_test(slow_transfers_and_slow_files),
        cmocka_unit_test(start_up_is_left_out_of_efficiency),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
