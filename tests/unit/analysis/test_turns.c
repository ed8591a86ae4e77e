// The figures of locks, I/O and parallel regions whose hooks took turns.
#include "analysis/checks.h"

#define NINE_MORE 9000000 // in parts per million

static uint32_t define_call(struct stream *s, const char *name, enum region_role role,
                            enum thread_state state, enum hook_group group)
{
    uint32_t region = define_region(s, name, role, state);
    s->defs.regions.items[region].group = group;
    return region;
}

static void take(struct stream *s, uint64_t time, uint32_t region, uint32_t lock)
{
    enter(s, time, region);
    PUT(s, time, LOCK_HOLD, lock, 0, 0);
    leave(s, time);
}

static const struct lock_row *lock_named(const struct report *report, const char *name)
{
    VECTOR_EACH (row, &report->locks)
        if (!strcmp(row->id.name, name))
            return row;
    fail_msg("no lock is named %s", name);
    return NULL;
}

static void a_hold_does_not_span_a_gap(void **state)
{
    (void)state;
    const enum hook_group hiding[] = {GROUP_MUTEX, GROUP_CONDITION};
    for (size_t i = 0; i < COUNT_OF(hiding); i++) {
        STREAM(s);
        uint32_t lock = define_call(s, "lock", ROLE_CALL, STATE_RUNNING, GROUP_MUTEX);
        uint32_t mutex = define_object(s, OBJECT_MUTEX, "m");
        uint32_t other = define_object(s, OBJECT_RWLOCK, "other");
        begin_thread(s, 0, "main");
        PUT(s, 0, LOCK_HOLD, other, 0, 0);
        take(s, 90, lock, mutex);
        PUT(s, 100, HOOKS_OUT, hiding[i], 0);
        take(s, 500, lock, mutex);
        PUT(s, 1000, HOOKS_IN, hiding[i]);
        PUT(s, 1500, LOCK_RELEASE, mutex);
        PUT(s, 1500, LOCK_RELEASE, other);
        end_thread(s, 2000);
        REPORT(report, s);

        const struct lock_row *row = lock_named(&report, "m");
        assert_ns(row->hold_max_s, 0);
        assert_int_equal(row->acquisitions, 2);
        assert_false(row->hold_exact || row->acquisitions_exact);
        assert_true(isnan(row->acquisitions_error)); // a lower bound
        assert_ns(lock_named(&report, "other")->hold_s, 1500);
        assert_true(lock_named(&report, "other")->hold_exact);
    }
}

static void windows_are_scaled_and_real_waits_are_not(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t lock = define_call(s, "lock", ROLE_CALL, STATE_RUNNING, GROUP_MUTEX);
    uint32_t slow = define_call(s, "lock", ROLE_CALL, STATE_SYNC, GROUP_MUTEX_WAIT);
    uint32_t mutex = define_object(s, OBJECT_MUTEX, "m");
    defs_add(&s->defs, DEFS_PROBE,
             &(struct def_probe){1, lock, PROBE_TURNS, .windows = 11, .unseen_calls = 1000,
                                 .scatter_calls = 200});
    begin_thread(s, 0, "main");
    PUT(s, 100, UNTRACED, lock, mutex, 7); // before the turns
    PUT(s, 100, HOOKS_OUT, GROUP_MUTEX, 0);
    PUT(s, 1000000, HOOKS_IN, GROUP_MUTEX);
    take(s, 1000000, lock, mutex);
    PUT(s, 1001000, LOCK_RELEASE, mutex);
    PUT(s, 1200000, UNTRACED, lock, mutex, 99);
    PUT(s, 1200000, UNTRACED, slow, mutex, 5);
    PUT(s, 1200000, LOCK_BRIEF, mutex, 0, 5, 300, slow);
    PUT(s, 1200000, HOOKS_OUT, GROUP_MUTEX, 4000000);
    PUT(s, 2000000, HOOKS_OUT, GROUP_MUTEX, 5000000);
    end_thread(s, 3000000);
    REPORT(report, s);

    const struct lock_row *row = report.locks.items;
    assert_int_equal(row->acquisitions, 7 + 5 + 100 * 10);
    assert_near(row->acquisitions_coverage, 112.0 / 1012);
    // Half a 95% interval, with Student's t for the 11 windows.
    double error = hypot(1.96 * sqrt(9 * 10 * 100), 2.228 * 180);
    assert_true(fabs(row->acquisitions_error - error) < 0.5);
    assert_true(row->waits_exact && !row->acquisitions_exact && !row->hold_exact);
    assert_int_equal(row->contended, 5);
    assert_ns(row->wait_s, 300);
    assert_ns(row->hold_s, 1000 + 1011 * (1000 - 40));
}

static void without_the_slow_path_waits_are_scaled(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t lock = define_call(s, "lock", ROLE_CALL, STATE_SYNC, GROUP_MUTEX);
    uint32_t mutex = define_object(s, OBJECT_MUTEX, "m");
    begin_thread(s, 0, "main");
    PUT(s, 0, HOOKS_OUT, GROUP_MUTEX, 0);
    PUT(s, 9000, HOOKS_IN, GROUP_MUTEX);
    PUT(s, 9900, LOCK_BRIEF, mutex, 0, 5, 300, lock);
    enter(s, 9950, lock); // this one outlasts the window
    PUT(s, 9950, LOCK_ASK, mutex, 0, 0, 0);
    PUT(s, 10000, HOOKS_OUT, GROUP_MUTEX, NINE_MORE);
    PUT(s, 14950, LOCK_HOLD, mutex, 0, 0);
    leave(s, 14950);
    PUT(s, 15000, HOOKS_OUT, GROUP_MUTEX, 1000000);
    end_thread(s, 15000);
    REPORT(report, s);

    const struct lock_row *row = report.locks.items;
    assert_int_equal(row->contended, 5 * 11 + 1);
    assert_ns(row->wait_s, 300 * 11 + 5000);
    assert_true(!row->waits_exact && row->unseen.error_s > 0);
    assert_ns(report.time.states_s[STATE_SYNC], 300 * 11 + 5000);
}

static void notifications_and_transfers_are_scaled(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t post = define_call(s, "post", ROLE_CALL, STATE_RUNNING, GROUP_SEMAPHORE);
    uint32_t read = define_call(s, "read", ROLE_CALL, STATE_IO, GROUP_READ);
    uint32_t write = define_call(s, "write", ROLE_CALL, STATE_IO, GROUP_WRITE);
    uint32_t semaphore = define_object(s, OBJECT_SEMAPHORE, "s");
    begin_thread(s, 0, "main");
    PUT(s, 0, HOOKS_OUT, GROUP_SEMAPHORE, 0);
    PUT(s, 0, HOOKS_OUT, GROUP_READ, 0);
    PUT(s, 9000, HOOKS_IN, GROUP_SEMAPHORE);
    PUT(s, 9000, HOOKS_IN, GROUP_READ);
    enter(s, 9000, read);
    PUT(s, 9100, IO, IO_READ, 0, 8);
    leave(s, 9100);
    PUT(s, 10000, UNTRACED, post, semaphore, 20);
    PUT(s, 10000, UNTRACED, read, 0, 4);
    PUT(s, 10000, LOCK_BRIEF, 0, 0, 4, 400, read, 32);
    PUT(s, 10000, UNTRACED, write, 0, 2);
    PUT(s, 10000, LOCK_BRIEF, 0, 0, 2, 70, write, 6);
    PUT(s, 10000, HOOKS_OUT, GROUP_SEMAPHORE, NINE_MORE);
    PUT(s, 10000, HOOKS_OUT, GROUP_READ, NINE_MORE);
    end_thread(s, 10000);
    REPORT(report, s);

    assert_int_equal(report.waits.items[0].notifies, 200);
    assert_true(!report.waits.items[0].notifies_exact && report.waits.items[0].notifies_error > 0);
    const struct io_row *reads = &report.io.items[0], *writes = &report.io.items[1];
    assert_int_equal(reads->read_bytes, 400);
    assert_ns(reads->total_s, 5000);
    assert_true(!reads->sums_exact && reads->read_bytes_error > 0);
    assert_int_equal(writes->written_bytes, 6);
    assert_true(writes->sums_exact && isnan(writes->written_bytes_error));
    assert_ns(report.time.states_s[STATE_IO], 5070);
    assert_int_equal(report.time.estimated_states, 1u << STATE_IO | 1u << STATE_RUNNING);
    assert_false(report.threads.items[0].time.states_exact);
}

static void parallel_regions_are_scaled(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t region =
        define_call(s, "omp parallel", ROLE_PARALLEL, STATE_RUNNING, GROUP_OMP_PARALLEL);
    begin_thread(s, 0, "main");
    PUT(s, 0, HOOKS_OUT, GROUP_OMP_PARALLEL, 0);
    PUT(s, 900000, HOOKS_IN, GROUP_OMP_PARALLEL);
    enter(s, 900000, region);
    PUT(s, 900000, TEAM_FORK, 1, 1);
    PUT(s, 902000, TEAM_JOIN, 1);
    leave(s, 902000);
    PUT(s, 1000000, UNTRACED, region, 0, 19);
    PUT(s, 1000000, HOOKS_OUT, GROUP_OMP_PARALLEL, NINE_MORE);
    end_thread(s, 1000000);
    REPORT(report, s);

    const struct parallel_row *row = report.parallel_regions.items;
    assert_int_equal(row->count, 200);
    assert_near(row->count_coverage, 0.1);
    assert_true(!row->count_exact && !row->times_exact && row->total_error_s > 0);
    assert_ns(row->total_traced_s, 2000);
    assert_ns(row->total_s, 2000 + 199 * (2000 - 300));
}

static void unseen_tasks_do_not_count_as_waiting(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t barrier = define_call(s, "barrier", ROLE_BARRIER, STATE_SYNC, GROUP_OMP_BARRIER);
    uint32_t task = define_call(s, "task", ROLE_TASK, STATE_RUNNING, GROUP_OMP_TASK);
    begin_thread(s, 0, "worker");
    enter(s, 0, barrier);
    PUT(s, 0, HOOKS_OUT, GROUP_OMP_TASK, 0);
    for (uint64_t time = 900; time < 10000; time += 1000) {
        PUT(s, time, HOOKS_IN, GROUP_OMP_TASK);
        call(s, time, time + 80, task);
        PUT(s, time + 100, HOOKS_OUT, GROUP_OMP_TASK, NINE_MORE);
    }
    leave(s, 10000);
    end_thread(s, 10000);
    REPORT(report, s);
    assert_ns(report.time.states_s[STATE_RUNNING], 8000);
    assert_int_equal(report.time.estimated_states, 1u << STATE_SYNC | 1u << STATE_RUNNING);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hold_does_not_span_a_gap),
        cmocka_unit_test(windows_are_scaled_and_real_waits_are_not),
        cmocka_unit_test(without_the_slow_path_waits_are_scaled),
        cmocka_unit_test(notifications_and_transfers_are_scaled),
        cmocka_unit_test(parallel_regions_are_scaled),
        cmocka_unit_test(unseen_tasks_do_not_count_as_waiting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
