// The rows of locks, other waits and parallel regions.
#include "analysis/checks.h"

static void hold(struct stream *s, uint64_t begin, uint64_t end, uint32_t lock)
{
    PUT(s, begin, LOCK_HOLD, lock, 0, 0);
    PUT(s, end, LOCK_RELEASE, lock);
}

static void a_lock_names_who_waited_where_and_for_whom(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t mutex = define_object(s, OBJECT_MUTEX, "queue_lock");
    uint32_t pause = define_region(s, "pause", ROLE_PSEUDO, STATE_TOOL);
    uint32_t push = define_site(s, "push", "q.c", 10), pop = define_site(s, "pop", "q.c", 20);
    uint32_t holder = begin_thread(s, 0, "producer");
    PUT(s, 0, LOCK_HOLD, mutex, 0, push);
    PUT(s, 100, LOCK_RELEASE, mutex);
    begin_thread(s, 0, "consumer");
    PUT(s, 5, LOCK_FAIL, mutex);
    PUT(s, 10, LOCK_ASK, mutex, 0, pop, holder);
    PUT(s, 30, LOCK_FAIL, mutex);
    PUT(s, 40, LOCK_ASK, mutex, 0, pop, holder);
    PUT(s, 100, LOCK_HOLD, mutex, 0, pop);
    call(s, 101, 151, pause);
    PUT(s, 157, LOCK_RELEASE, mutex);
    REPORT(report, s);

    const struct lock_row *lock = report.locks.items;
    assert_string_equal(lock->id.name, "queue_lock");
    assert_true(lock->acquisitions == 2 && lock->contended == 1 && lock->failed == 2);
    assert_ns(lock->wait_s, 80);
    assert_ns(lock->wait_max_s, 60);
    assert_ns(lock->hold_s, 107);
    assert_ns(lock->hold_max_s, 100);
    assert_true(lock->hold_exact && isnan(lock->hold_coverage));
    assert_string_equal(lock->sites.items[0].at.label, "pop (q.c:20)");
    assert_ns(lock->sites.items[0].wait_s, 80);
    assert_ns(lock->sites.items[1].hold_s, 100);
    assert_int_equal(lock->holders.count, 1);
    assert_string_equal(lock->holders.items[0].id.name, "producer");
}

static void brief_waits_count_as_waiting(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t critical = define_object(s, OBJECT_CRITICAL, "ledger");
    uint32_t site = define_site(s, "post", "l.c", 10);
    begin_thread(s, 0, "worker");
    PUT(s, 100, LOCK_BRIEF, critical, site, 7, 30);
    PUT(s, 100, UNTRACED, 0, critical, 9);
    end_thread(s, 100);
    REPORT(report, s);

    const struct lock_row *lock = report.locks.items;
    assert_true(lock->acquisitions == 9 && lock->contended == 7);
    assert_ns(lock->wait_s, 30);
    assert_int_equal(lock->sites.items[0].waits, 7);
    assert_ns(report.time.states_s[STATE_SYNC], 30);
    assert_ns(report.time.states_s[STATE_RUNNING], 70);
}

static void waits_that_never_end_count(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t mutex = define_object(s, OBJECT_MUTEX, "m");
    uint32_t condition = define_object(s, OBJECT_CONDITION, "c");
    uint32_t waiting = define_region(s, "wait", ROLE_CALL, STATE_SYNC);
    begin_thread(s, 0, "deadlocked");
    PUT(s, 100, LOCK_ASK, mutex, 0, 0, 0);
    begin_thread(s, 0, "cancelled");
    enter(s, 10, waiting);
    PUT(s, 10, WAIT_BEGIN, condition, 0);
    put(s, 50, EVENT_SUSPEND, 0);
    PUT(s, 60, NOTIFY, condition, 0);
    PUT(s, 70, UNTRACED, 0, condition, 4);
    end_thread(s, 1000);
    REPORT(report, s);

    assert_ns(report.locks.items[0].wait_s, 900);
    assert_true(report.locks.items[0].unfinished == 1 && !report.locks.items[0].acquisitions);
    assert_ns(report.waits.items[0].wait_s, 40);
    assert_true(report.waits.items[0].unfinished == 1 && report.waits.items[0].notifies == 5);
}

static void untraced_holds_are_estimated_from_their_own_phase(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t mutex = define_object(s, OBJECT_MUTEX, "m");
    begin_thread(s, 0, "");
    hold(s, 0, 10, mutex);
    hold(s, 100, 130, mutex);
    PUT(s, 200, LOCK_ASK, mutex, 0, 0, 0); // contended, and so no sample
    hold(s, 300, 800, mutex);
    PUT(s, 10000, UNTRACED, 0, mutex, 96);
    hold(s, 20000, 70000, mutex); // a quiet phase, traced in full
    end_thread(s, 10000000);
    REPORT(report, s);

    const struct lock_row *lock = report.locks.items;
    assert_true(lock->acquisitions == 100 && lock->acquisitions_exact && !lock->hold_exact);
    assert_near(lock->hold_coverage, 0.04);
    assert_ns(lock->hold_traced_s, 50540);
    assert_ns(lock->hold_s, 50540 + 96 * 10); // samples of 20 ns may be all tracing
    assert_ns(lock->hold_error_s, 1.96 * sqrt(200.0 * 96 * (1 + 96 / 2.0)) + 96 * 10);
}

static void every_way_to_take_a_lock_is_estimated_less_the_tracing(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t mutex = define_object(s, OBJECT_MUTEX, "m");
    begin_thread(s, 0, "");
    hold(s, 0, 1000, mutex);
    hold(s, 2000, 3000, mutex);
    PUT(s, 500000, UNTRACED, 0, mutex, 60);
    PUT(s, 500000, UNTRACED, 0, mutex, 40);
    end_thread(s, 500000);
    REPORT(report, s);

    assert_ns(report.locks.items[0].hold_s, 2000 + 100 * 960);
    assert_ns(report.locks.items[0].hold_error_s, 100 * 40);
}

static void an_estimate_fits_into_the_time_there_was(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t mutex = define_object(s, OBJECT_MUTEX, "m"),
             other = define_object(s, OBJECT_MUTEX, "o");
    begin_thread(s, 0, "");
    hold(s, 0, 900, mutex);
    PUT(s, 1000, UNTRACED, 0, mutex, 50);
    PUT(s, 1000, UNTRACED, 0, other, 50);
    end_thread(s, 1000000);
    REPORT(report, s);
    assert_ns(report.locks.items[0].hold_s, 950);     // 100 ns are left, and may be all tracing
    assert_true(isnan(report.locks.items[1].hold_s)); // never sampled
}

static void a_join_lasts_as_long_as_its_call(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t join = define_region(s, "pthread_join", ROLE_CALL, STATE_SYNC);
    uint32_t worker = begin_thread(s, 0, ""), entry = define_site(s, "work", NULL, 0);
    s->defs.threads.items[worker].entry = entry;
    begin_thread(s, 0, "");
    enter(s, 20, join);
    PUT(s, 90, THREAD_JOIN, worker);
    leave(s, 90);
    REPORT(report, s);
    assert_string_equal(report.waits.items[0].id.type, "join");
    assert_string_equal(report.waits.items[0].id.name, "work");
    assert_ns(report.waits.items[0].wait_s, 70);
}

static void teams_give_wall_time_and_balance(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t outer = define_region(s, "outer", ROLE_PARALLEL, STATE_RUNNING);
    uint32_t inner = define_region(s, "inner", ROLE_PARALLEL, STATE_RUNNING);
    uint32_t barrier = define_region(s, "barrier", ROLE_BARRIER, STATE_SYNC);
    uint32_t loop = define_region(s, "loop", ROLE_LOOP, STATE_RUNNING);
    begin_thread(s, 0, "");
    enter(s, 0, outer);
    PUT(s, 0, TEAM_FORK, 1, 2);
    PUT(s, 10, TEAM_BEGIN, 1, 0, 2);
    enter(s, 20, inner);
    PUT(s, 20, TEAM_FORK, 2, 1);
    PUT(s, 20, TEAM_BEGIN, 2, 0, 1);
    leave(s, 50);
    PUT(s, 110, TEAM_END, 1);
    PUT(s, 115, TEAM_JOIN, 1);
    leave(s, 115);
    // Alone this time, which is no imbalance.
    enter(s, 200, outer);
    PUT(s, 200, TEAM_FORK, 3, 1);
    PUT(s, 200, TEAM_BEGIN, 3, 0, 1);
    leave(s, 300);
    begin_thread(s, 0, "");
    enter(s, 10, outer);
    PUT(s, 10, TEAM_BEGIN, 1, 1, 2);
    enter(s, 10, loop);
    PUT(s, 10, WORK_CHUNK, 0, 8);
    PUT(s, 20, WORK_CHUNK, 8, 11);
    leave(s, 30);
    call(s, 30, 110, barrier);
    leave(s, 110);
    REPORT(report, s);

    const struct parallel_row *row = report.parallel_regions.items;
    assert_true(row->count == 2 && row->team_min == 1 && row->team_max == 2);
    assert_ns(row->total_s, 215);
    assert_ns(row->max_s, 115);
    assert_near(row->load_balance, (60.0 + 100) / (100 + 100));
    assert_int_equal(row->members.count, 3);
    assert_ns(row->members.items[2].states_s[STATE_SYNC], 80);
    assert_ns(row[1].total_s, 30);
    assert_int_equal(row[1].nested_count, 1);
    assert_string_equal(row[1].nested_in, row->label);
    assert_true(report.constructs.items[1].chunks == 2 &&
                report.constructs.items[1].iterations == 11);
    assert_int_equal(report.functions.count, 0);
}

static void fork_from(struct stream *s, uint64_t time, uint32_t function, uint32_t parallel)
{
    enter(s, time, function);
    enter(s, time, parallel);
    PUT(s, time, TEAM_FORK, time, 2);
    leave(s, time + 10);
    leave(s, time + 10);
}

static void a_team_with_a_missing_member_has_no_balance(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t parallel = define_region(s, "omp parallel", ROLE_PARALLEL, STATE_RUNNING);
    begin_thread(s, 0, "");
    enter(s, 0, parallel);
    PUT(s, 0, TEAM_FORK, 1, 2);
    PUT(s, 0, TEAM_BEGIN, 1, 0, 2);
    leave(s, 50);
    PUT(s, 60, UNTRACED, parallel, 0, 9);
    REPORT(report, s);
    const struct parallel_row *row = report.parallel_regions.items;
    assert_true(isnan(row->load_balance));
    assert_true(row->count == 10 && row->count_exact && !row->times_exact);
}

static void a_pause_that_others_may_have_waited_for_is_noted(void **state)
{
    (void)state;
    for (int late = 0; late <= 1; late++) {
        STREAM(s);
        uint32_t pause = define_region(s, "pause", ROLE_PSEUDO, STATE_TOOL);
        uint32_t barrier = define_region(s, "barrier", ROLE_BARRIER, STATE_SYNC);
        begin_thread(s, 0, "");
        call(s, 0, 100, pause);
        PUT(s, 100, THREAD_CREATE, 1, 0);
        call(s, 100, late ? 400 : 101, pause);
        begin_thread(s, 100, "");
        call(s, 100, 500, barrier);
        s->defs.anchors.items[2].ticks = 1000; // a tick is 1 ms
        REPORT(report, s);
        assert_int_equal(report.notes.count, late);
        if (late)
            assert_non_null(
                strstr(report.notes.items[0].text, "up to 0.300 s of the run's 0.400 s"));
    }
}

static void workers_join_the_only_path_that_forked_them(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t once = define_region(s, "once", ROLE_PARALLEL, STATE_RUNNING);
    uint32_t twice = define_region(s, "twice", ROLE_PARALLEL, STATE_RUNNING);
    uint32_t nested = define_region(s, "nested", ROLE_PARALLEL, STATE_RUNNING);
    uint32_t a = define_function(s, "a"), b = define_function(s, "b"), c = define_function(s, "c");
    begin_thread(s, 0, "");
    fork_from(s, 0, a, once);
    fork_from(s, 100, b, twice);
    fork_from(s, 200, c, twice);
    begin_thread(s, 0, "");
    enter(s, 0, once);
    fork_from(s, 1, c, nested);
    leave(s, 50);
    call(s, 100, 130, twice);
    begin_thread(s, 0, "");
    call(s, 1, 8, nested);
    REPORT(report, s);

    const char *const names[] = {"a", "once", "c", "nested", "twice", "b", "twice", "c", "twice"};
    const uint64_t totals[] = {67, 67, 17, 17, 30, 10, 10, 10, 10};
    assert_int_equal(report.paths.count, COUNT_OF(names));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        assert_string_equal(report.paths.items[i].name, names[i]);
        assert_ns(report.paths.items[i].total_s, totals[i]);
    }
    assert_ns(report.paths.items[0].workers_s, 57);
    assert_int_equal(report.paths.items[4].depth, 0);
}

static void time_before_a_lock_is_first_taken_is_no_room_for_holds(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t mutex = define_object(s, OBJECT_MUTEX, "m");
    begin_thread(s, 0, "");
    hold(s, 50000, 50100, mutex);
    PUT(s, 51000, UNTRACED, 0, mutex, 500);
    end_thread(s, 51000);
    REPORT(report, s);
    assert_ns(report.locks.items[0].hold_s, 100 + 900 / 2.0); // half may be tracing
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lock_names_who_waited_where_and_for_whom),
        cmocka_unit_test(brief_waits_count_as_waiting),
        cmocka_unit_test(waits_that_never_end_count),
        cmocka_unit_test(untraced_holds_are_estimated_from_their_own_phase),
        cmocka_unit_test(every_way_to_take_a_lock_is_estimated_less_the_tracing),
        cmocka_unit_test(an_estimate_fits_into_the_time_there_was),
        cmocka_unit_test(a_join_lasts_as_long_as_its_call),
        cmocka_unit_test(teams_give_wall_time_and_balance),
        cmocka_unit_test(a_team_with_a_missing_member_has_no_balance),
        cmocka_unit_test(a_pause_that_others_may_have_waited_for_is_noted),
        cmocka_unit_test(workers_join_the_only_path_that_forked_them),
        cmocka_unit_test(time_before_a_lock_is_first_taken_is_no_room_for_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
