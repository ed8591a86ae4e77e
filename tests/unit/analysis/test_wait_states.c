// The exact amount and cause of each pattern of waiting between ranks.
#include "analysis/plays.h"

#define LARGE (1 << 20)

static void late_sender(void **state)
{
    (void)state;
    STREAM(s);
    as_rank(s, 0, 2);
    work(s, "both", 10);
    work(s, "slow", 30);
    send_to(s, 1, 0, 8, 41);
    as_rank(s, 1, 2);
    work(s, "both", 10);
    enter(s, MS(10), function_named(s, "exchange"));
    receive_from(s, 0, 0, 8, 42);
    DIAGNOSE(report, s);
    assert_only_wait(&report, "late_sender", "", "slow", 30);
    const struct caused_wait_row *wait = report.diagnosis.waits.items;
    assert_string_equal(wait->is.function, "exchange");
    assert_int_equal(wait->cause_at.line, function_named(s, "slow"));
    assert_ms(wait->direct_s, 30);
    assert_string_equal(report.diagnosis.wait_paths.items->path, "main > exchange > MPI_Recv");
    assert_int_equal(report.diagnosis.wait_threads.items->id.of.rank, 1);
    assert_int_equal(report.diagnosis.causes.items->id.of.rank, 0);
    assert_ms(on_path_s(&report, "slow"), 30);
    assert_ms(on_path_s(&report, "MPI_Recv"), 2);
    assert_ms(on_path_s(&report, NULL), 42);
    assert_true(report.diagnosis.summary.exact);
}

static void a_wait_for_several_lasts_until_the_latest(void **state)
{
    (void)state;
    STREAM(s);
    as_rank(s, 0, 3);
    CALL(s, "MPI_Irecv", 0, RECEIVE_POST, WORLD, 1, 0, 7);
    CALL(s, "MPI_Irecv", 0, RECEIVE_POST, WORLD, 2, 0, 8);
    open_call(s, "MPI_Waitall");
    PUT(s, MS(26), RECEIVE, WORLD, 1, 0, 8, 1, 7);
    PUT(s, MS(26), RECEIVE, WORLD, 2, 0, 8, 1, 8);
    leave(s, MS(26));
    as_rank(s, 1, 3);
    work(s, "slowest", 25);
    send_to(s, 0, 0, 8, 25);
    as_rank(s, 2, 3);
    work(s, "slow", 20);
    send_to(s, 0, 0, 8, 20);
    DIAGNOSE(report, s);
    assert_only_wait(&report, "late_sender", "", "slowest", 25);
}

static void wrong_order(void **state)
{
    (void)state;
    for (uint64_t early = 1; early <= 2; early++) {
        STREAM(s);
        as_rank(s, 0, 3);
        receive_from(s, 1, 2, 8, 20);
        receive_from(s, early, 1, 8, 20);
        as_rank(s, 1, 3);
        if (early == 1)
            send_to(s, 0, 1, 8, 0);
        work(s, "slow", 20);
        send_to(s, 0, 2, 8, 20);
        as_rank(s, 2, 3);
        if (early == 2)
            send_to(s, 0, 1, 8, 0);
        DIAGNOSE(report, s);
        assert_only_wait(&report, "late_sender",
                         early == 1 ? "wrong_order_same_source" : "wrong_order_other_source",
                         "slow", 20);
    }
}

static void late_receiver_only_while_the_send_is_open(void **state)
{
    (void)state;
    for (int blocks = 0; blocks <= 1; blocks++) {
        STREAM(s);
        as_rank(s, 0, 2);
        send_to(s, 1, 0, LARGE, blocks ? 16 : 0);
        as_rank(s, 1, 2);
        work(s, "slow", 15);
        receive_from(s, 0, 0, LARGE, 17);
        DIAGNOSE(report, s);
        assert_only_wait(&report, "late_receiver", "", "slow", blocks ? 15 : 0);
    }
}

// The ranks arrive after 0, 10 and 30 ms, and each leaves at its time of `left`.
static void arrive_in_turn(struct stream *s, enum collective_operation operation, uint64_t root,
                           const double *left)
{
    static const double arrivals[] = {0, 10, 30};
    for (uint64_t rank = 0; rank < 3; rank++) {
        as_rank(s, rank, 3);
        work(s, rank == 1 ? "slow" : "slowest", arrivals[rank]);
        meet(s, operation, root, 1, left[rank]);
    }
}

static void barrier_and_its_completion(void **state)
{
    (void)state;
    STREAM(s);
    arrive_in_turn(s, COLLECTIVE_BARRIER, PEER_NONE, (double[]){31, 33, 36});
    DIAGNOSE(report, s);
    assert_only_wait(&report, "barrier", "", "slowest", 30 + 20);
    assert_ms(waited_s(&report, "barrier_completion", NULL, ""), 2 + 5);
}

static void all_to_all_and_its_completion(void **state)
{
    (void)state;
    STREAM(s);
    arrive_in_turn(s, COLLECTIVE_ALLREDUCE, PEER_NONE, (double[]){32, 31, 31});
    DIAGNOSE(report, s);
    assert_only_wait(&report, "all_to_all", "", "slowest", 30 + 20);
    assert_ms(waited_s(&report, "all_to_all_completion", NULL, ""), 1);
}

static void late_broadcast(void **state)
{
    (void)state;
    STREAM(s);
    arrive_in_turn(s, COLLECTIVE_BROADCAST, 1, (double[]){11, 11, 31});
    DIAGNOSE(report, s);
    assert_only_wait(&report, "late_broadcast", "", "slow", 10);
}

static void early_reduce(void **state)
{
    (void)state;
    STREAM(s);
    arrive_in_turn(s, COLLECTIVE_REDUCE, 1, (double[]){1, 31, 31});
    DIAGNOSE(report, s);
    assert_only_wait(&report, "early_reduce", "", "slowest", 20);
}

static void early_scan_waits_only_for_lower_ranks(void **state)
{
    (void)state;
    static const double arrivals[] = {12, 2, 30}, left[] = {13, 13, 31};
    STREAM(s);
    for (uint64_t rank = 0; rank < 3; rank++) {
        as_rank(s, rank, 3);
        work(s, rank ? "other" : "slow", arrivals[rank]);
        meet(s, COLLECTIVE_SCAN, PEER_NONE, 1, left[rank]);
    }
    DIAGNOSE(report, s);
    assert_only_wait(&report, "early_scan", "", "slow", 10);
}

static void a_collective_that_does_not_block_waits_where_it_ends(void **state)
{
    (void)state;
    STREAM(s);
    for (uint64_t rank = 0; rank < 2; rank++) {
        as_rank(s, rank, 2);
        work(s, "slow", rank ? 30 : 0);
        CALL(s, "MPI_Iallreduce", NOW(s), COLLECTIVE, WORLD, 0, COLLECTIVE_ALLREDUCE, PEER_NONE, 8,
             8, 1, 5);
        work(s, "overlapped", 10);
        CALL(s, "MPI_Wait", rank ? 40 : 31, REQUEST_END, 5, REQUEST_DONE);
    }
    DIAGNOSE(report, s);
    assert_only_wait(&report, "all_to_all", "", "slow", 20);
    assert_string_equal(report.diagnosis.waits.items->is.call, "MPI_Wait");
}

static void create_free_and_finalize(void **state)
{
    (void)state;
    STREAM(s);
    for (uint64_t rank = 0; rank < 2; rank++) {
        as_rank(s, rank, 2);
        work(s, "prepare", rank ? 5 : 0);
        CALL(s, "MPI_Win_create", 5, COLLECTIVE, WORLD, WINDOW, COLLECTIVE_CREATE, PEER_NONE, 0, 0,
             1);
        work(s, "use", rank ? 0 : 7);
        CALL(s, "MPI_Win_free", 12, COLLECTIVE, WORLD, WINDOW, COLLECTIVE_DESTROY, PEER_NONE, 0, 0,
             2);
        work(s, "save", rank ? 9 : 0);
        CALL(s, "MPI_Finalize", 22, COLLECTIVE, WORLD, 0, COLLECTIVE_DESTROY, PEER_NONE, 0, 0, 1);
    }
    DIAGNOSE(report, s);
    assert_ms(waited_s(&report, "create", "", "prepare"), 5);
    assert_ms(waited_s(&report, "free", "", "use"), 7);
    assert_ms(waited_s(&report, "finalize", "", "save"), 9);
    assert_ms(report.diagnosis.summary.waiting_s, 21);
}

static void put_into(struct stream *s, uint64_t target, double until_ms)
{
    CALL(s, "MPI_Put", until_ms, RMA_ACCESS, WINDOW, RMA_PUT, target, 0, 8, 8);
}

static void fence_early_fence_and_unneeded_syncs(void **state)
{
    (void)state;
    STREAM(s);
    as_rank(s, 0, 2);
    fence(s, 1, 0);
    fence(s, 2, 30);
    as_rank(s, 1, 2);
    fence(s, 1, 0);
    work(s, "slow", 12);
    put_into(s, 0, 12);
    work(s, "slow", 18);
    fence(s, 2, 30);
    DIAGNOSE(report, s);
    assert_only_wait(&report, "fence", NULL, "slow", 30);
    assert_ms(waited_s(&report, "fence", "early_fence", NULL), 12);
    assert_int_equal(report.diagnosis.summary.pairwise_syncs, 2);
    assert_int_equal(report.diagnosis.summary.unneeded_syncs, 1);
}

static void late_post_early_wait_and_late_complete(void **state)
{
    (void)state;
    STREAM(s);
    as_rank(s, 0, 2);
    uint32_t origin = define_members(s, COMMUNICATOR_GROUP, 1, "0");
    uint32_t target = define_members(s, COMMUNICATOR_GROUP, 1, "1");
    CALL(s, "MPI_Win_start", 10, RMA_GROUP_SYNC, WINDOW, target, RMA_GROUP_START);
    work(s, "fill", 6);
    put_into(s, 1, 16);
    work(s, "fill", 14);
    CALL(s, "MPI_Win_complete", 30, RMA_GROUP_SYNC, WINDOW, target, RMA_GROUP_COMPLETE);
    as_rank(s, 1, 2);
    work(s, "expose", 10);
    CALL(s, "MPI_Win_post", 10, RMA_GROUP_SYNC, WINDOW, origin, RMA_GROUP_POST);
    CALL(s, "MPI_Win_wait", 31, RMA_GROUP_SYNC, WINDOW, origin, RMA_GROUP_WAIT);
    DIAGNOSE(report, s);
    assert_ms(waited_s(&report, "late_post", "", "expose"), 10);
    assert_ms(waited_s(&report, "early_wait", NULL, "fill"), 20);
    assert_ms(waited_s(&report, "early_wait", "late_complete", NULL), 14);
    assert_ms(report.diagnosis.summary.waiting_s, 30);
}

static void remote_lock(void **state)
{
    (void)state;
    STREAM(s);
    for (uint64_t rank = 0; rank < 2; rank++) {
        as_rank(s, rank, 2);
        work(s, "before", rank ? 5 : 1);
        CALL(s, "MPI_Win_lock", rank ? 21 : 1, RMA_LOCK, WINDOW, 1, 0, RMA_LOCK_ACQUIRE);
        work(s, "hold", 20);
        CALL(s, "MPI_Win_unlock", NOW(s), RMA_LOCK, WINDOW, 1, 0, RMA_LOCK_RELEASE);
    }
    DIAGNOSE(report, s);
    assert_only_wait(&report, "lock", "", "hold", 16);
    assert_ms(gain_s(CHANGE_FREE_LOCK, "grid", 0), 16);
}

static void progress(void **state)
{
    (void)state;
    STREAM(s);
    as_rank(s, 0, 2);
    work(s, "before", 1);
    put_into(s, 1, 1);
    CALL(s, "MPI_Win_flush", 26, RMA_COMPLETE, WINDOW, 1, RMA_DONE_REMOTELY);
    meet(s, COLLECTIVE_BARRIER, PEER_NONE, 1, 26);
    as_rank(s, 1, 2);
    work(s, "deaf", 25);
    meet(s, COLLECTIVE_BARRIER, PEER_NONE, 1, 26);
    DIAGNOSE(report, s);
    assert_ms(waited_s(&report, "progress", "", "deaf"), 24);
}

static void notification_and_change(void **state)
{
    (void)state;
    STREAM(s);
    as_rank(s, 0, 2);
    CALL(s, "MPI_Event_wait", 8, RMA_SYNC, WINDOW, PEER_ALL, RMA_SYNC_NOTIFY_IN, 3);
    CALL(s, "MPI_Wait_until", 20, RMA_WAIT_CHANGE, WINDOW, 4);
    as_rank(s, 1, 2);
    work(s, "first", 8);
    CALL(s, "MPI_Event_post", 8, RMA_SYNC, WINDOW, 0, RMA_SYNC_NOTIFY_OUT, 3);
    work(s, "second", 11);
    put_into(s, 0, 19);
    DIAGNOSE(report, s);
    assert_ms(waited_s(&report, "notification", "", "first"), 8);
    assert_ms(waited_s(&report, "change", "", "second"), 11);
}

static void a_chain_leads_to_its_root(void **state)
{
    (void)state;
    STREAM(s);
    as_rank(s, 0, 3);
    work(s, "root", 30);
    send_to(s, 1, 0, 8, 30);
    as_rank(s, 1, 3);
    receive_from(s, 0, 0, 8, 30);
    work(s, "relay", 10);
    send_to(s, 2, 0, 8, 40);
    as_rank(s, 2, 3);
    receive_from(s, 1, 0, 8, 40);
    DIAGNOSE(report, s);
    assert_ms(waited_s(&report, "late_sender", "", "root"), 30 + 30);
    assert_ms(waited_s(&report, "late_sender", "", "relay"), 10);
    assert_string_equal(report.diagnosis.causes.items->function, "root");
    assert_ms(report.diagnosis.causes.items->direct_s, 30);
}

// The delay comes first, and thousands of equal steps bury it.
static void an_old_delay_is_still_found(void **state)
{
    (void)state;
    STREAM(s);
    for (uint64_t rank = 0; rank < 2; rank++) {
        as_rank(s, rank, 2);
        work(s, "earlier", rank ? 50 : 10);
        meet(s, COLLECTIVE_BARRIER, PEER_NONE, 1, 50);
        work(s, "slow", rank ? 0 : 20);
        for (int step = 0; step < 3000; step++)
            work(s, step % 2 ? "odd" : "even", 0.25);
        meet(s, COLLECTIVE_ALLREDUCE, PEER_NONE, 2, 820);
    }
    DIAGNOSE(report, s);
    assert_ms(waited_s(&report, "all_to_all", "", "slow"), 20);
}

static void wefts_pause_is_not_the_programs_fault(void **state)
{
    (void)state;
    STREAM(s);
    for (uint64_t rank = 0; rank < 2; rank++) {
        as_rank(s, rank, 2);
        work(s, "even", 50);
        if (rank)
            call(s, MS(50), MS(90), region_named(s, "pause", ROLE_PSEUDO, MODEL_TOOL, STATE_TOOL));
        meet(s, COLLECTIVE_BARRIER, PEER_NONE, 1, 90);
    }
    DIAGNOSE(report, s);
    assert_only_wait(&report, "barrier", "", "(Weft)", 40);
    assert_ms(report.diagnosis.summary.weft_s, 40);
    assert_near(report.diagnosis.efficiency.parallel, 1);
    assert_int_equal(report.diagnosis.findings.count, 0);
}

static void a_wait_for_an_untraced_send_is_an_estimate(void **state)
{
    (void)state;
    STREAM(s);
    as_rank(s, 0, 2);
    meet(s, COLLECTIVE_BARRIER, PEER_NONE, 1, 0);
    work(s, "slow", 30);
    put_sum(s,
            (struct record_TRAFFIC){
                .region = region_named(s, "MPI_Send", ROLE_CALL, MODEL_MPI, STATE_SYNC),
                .communicator = WORLD,
                .peer = 1,
                .count = 1},
            8);
    as_rank(s, 1, 2);
    meet(s, COLLECTIVE_BARRIER, PEER_NONE, 1, 0);
    receive_from(s, 0, 0, 8, 30);
    DIAGNOSE(report, s);
    assert_only_wait(&report, "late_sender", "", "slow", 30);
    assert_ms(report.diagnosis.waits.items->is.estimated_s, 30);
    assert_false(report.diagnosis.summary.exact);
    assert_near(report.diagnosis.summary.coverage, 0);
    assert_non_null(report.diagnosis.summary.caveat);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(late_sender),
        cmocka_unit_test(a_wait_for_several_lasts_until_the_latest),
        cmocka_unit_test(wrong_order),
        cmocka_unit_test(late_receiver_only_while_the_send_is_open),
        cmocka_unit_test(barrier_and_its_completion),
        cmocka_unit_test(all_to_all_and_its_completion),
        cmocka_unit_test(late_broadcast),
        cmocka_unit_test(early_reduce),
        cmocka_unit_test(early_scan_waits_only_for_lower_ranks),
        cmocka_unit_test(a_collective_that_does_not_block_waits_where_it_ends),
        cmocka_unit_test(create_free_and_finalize),
        cmocka_unit_test(fence_early_fence_and_unneeded_syncs),
        cmocka_unit_test(late_post_early_wait_and_late_complete),
        cmocka_unit_test(remote_lock),
        cmocka_unit_test(progress),
        cmocka_unit_test(notification_and_change),
        cmocka_unit_test(a_chain_leads_to_its_root),
        cmocka_unit_test(an_old_delay_is_still_found),
        cmocka_unit_test(wefts_pause_is_not_the_programs_fault),
        cmocka_unit_test(a_wait_for_an_untraced_send_is_an_estimate),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
