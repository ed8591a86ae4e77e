// Messages, collectives and ranks in the reports of made-up jobs.
#include "analysis/ranks.h"

struct job {
    uint32_t send, receive, world, other;
};

static struct job define_job(struct stream *s)
{
    struct job job = {.send = define_call(s, "MPI_Send", MODEL_MPI, GROUP_MESSAGE, "main", 1)};
    job.receive = define_call(s, "MPI_Recv", MODEL_MPI, GROUP_MESSAGE, "main", 2);
    job.world = define_communicator(s, "world", 4);
    job.other = define_communicator(s, "other", 4);
    return job;
}

static void transfer(struct stream *s, struct job job, bool sends, bool traced,
                     uint32_t communicator, uint64_t peer, uint64_t tag, uint64_t bytes)
{
    if (!traced)
        put_sum(s,
                (struct record_TRAFFIC){sends ? job.send : job.receive,
                                        sends ? TRAFFIC_SENT : TRAFFIC_RECEIVED, communicator,
                                        .peer = peer, .count = 1},
                bytes);
    else if (sends)
        TRACED(s, job.send, SEND, communicator, peer, tag, bytes);
    else
        TRACED(s, job.receive, RECEIVE, communicator, peer, tag, bytes);
}

static void any_mix_of_traced_and_summed_messages_adds_up_and_matches(void **state)
{
    (void)state;
    enum {
        RANKS = 4
    };
    for (uint64_t seed = 1; seed <= 30; seed++) {
        STREAM(s);
        s->random = seed;
        struct job job = define_job(s);
        struct volume truth[RANKS][RANKS] = {0}, classes[SIZE_CLASS_LIMIT] = {0}, all = {0};
        for (uint64_t rank = 0; rank < RANKS; rank++)
            begin_rank(s, 1, rank, RANKS);
        uint64_t lost = seed % 3;
        for (uint64_t i = 0; i < 300; i++) {
            uint32_t from = stream_random(s, RANKS), to = stream_random(s, RANKS);
            uint32_t communicator = job.world + stream_random(s, 2);
            uint64_t tag = stream_random(s, 20), bytes = stream_random(s, 4)
                                                         << stream_random(s, 34);
            s->thread = from + 1;
            transfer(s, job, true, stream_random(s, 10) < seed % 11, communicator, to, tag, bytes);
            s->thread = to + 1;
            if (i >= lost)
                transfer(s, job, false, stream_random(s, 10) < seed % 11, communicator, from, tag,
                         bytes);
            volume_add(&truth[from][to], 1, bytes);
            volume_add(&classes[size_class(bytes)], 1, bytes);
            volume_add(&all, 1, bytes);
        }
        REPORT(report, s);
        const struct communication *c = &report.communication;
        assert_memory_equal(&c->messages.sent, &all, sizeof all);
        assert_int_equal(c->messages.unmatched, lost);
        assert_true(c->messages.exact && c->messages.unmatched_exact && report.run.complete);
        assert_int_equal(c->message_pairs.count, RANKS * RANKS);
        VECTOR_EACH (pair, &c->message_pairs)
            assert_memory_equal(&pair->volume, &truth[pair->from][pair->to], sizeof all);
        uint64_t in_sizes = 0;
        VECTOR_EACH (size, &c->sizes) {
            assert_memory_equal(&size->volume, &classes[size_class(size->min_bytes)], sizeof all);
            assert_int_equal(size_class(size->max_bytes) + 1, size_class(size->max_bytes + 1));
            in_sizes += size->volume.count;
        }
        assert_int_equal(in_sizes, all.count);
        assert_int_equal(c->ranks.items[2].sent.bytes, truth[2][0].bytes + truth[2][1].bytes +
                                                           truth[2][2].bytes + truth[2][3].bytes);
        assert_int_equal(figures_of(&report, "MPI_Send").calls, all.count);
        assert_ns(figures_of(&report, "MPI_Send").total_s, 10 * all.count);
    }
}

static void a_wrong_tag_or_communicator_is_unmatched_at_both_ends(void **state)
{
    (void)state;
    for (int wrong_tag = 0; wrong_tag <= 1; wrong_tag++) {
        STREAM(s);
        struct job job = define_job(s);
        begin_rank(s, 1, 0, 2);
        transfer(s, job, true, true, job.world, 1, 100, 8);
        begin_rank(s, 1, 1, 2);
        transfer(s, job, false, true, wrong_tag ? job.world : job.other, 0, wrong_tag ? 200 : 100,
                 8);
        REPORT(report, s);
        assert_int_equal(report.communication.messages.unmatched, 2);
        assert_int_equal(report.communication.unmatched.items[0].unreceived, 1);
        assert_true(has_note(&report, "from rank 0 to rank 1 on world"));
    }
}

static void unreceived_sends_are_traced_to_their_sites(void **state)
{
    (void)state;
    STREAM(s);
    struct job job = define_job(s), farewell = job;
    farewell.send = define_call(s, "MPI_Isend", MODEL_MPI, GROUP_MESSAGE, "finish", 9);
    begin_rank(s, 1, 0, 2);
    transfer(s, job, true, true, job.world, 1, 0, 8);
    transfer(s, job, true, true, job.world, 1, 0, 8); // like a recent one
    transfer(s, job, true, false, job.world, 1, 0, 8);
    PUT(s, thread_now(s) + 10, CALLS, job.send, 1, 1, false, 1);
    transfer(s, job, true, true, job.other, 1, 0, 8);
    transfer(s, farewell, true, true, job.world, 1, 0, 4);
    begin_rank(s, 1, 1, 2);
    for (int i = 0; i < 3; i++)
        transfer(s, job, false, true, job.world, 0, 0, 8);
    transfer(s, job, false, true, job.other, 0, 0, 8);
    REPORT(report, s);
    assert_true(has_note(&report, "1 message was never received, from rank 0 to rank 1"));
    assert_int_equal(report.communication.unmatched_sites.count, 2);
    const struct unmatched_site_row *last = report.communication.unmatched_sites.items;
    const struct unmatched_site_row *usual = last + 1;
    assert_string_equal(last->name, "MPI_Isend");
    assert_string_equal(last->at.function, "finish");
    assert_memory_equal(&last->volume, (&(struct volume){1, 4}), sizeof last->volume);
    assert_memory_equal(&usual->volume, (&(struct volume){3, 24}), sizeof last->volume);
    assert_true(last->last_exact && !usual->last_exact && last->last_s > usual->last_s);
}

enum excuse {
    EXCUSE_NONE,
    EXCUSE_MISSING,
    EXCUSE_TURNS,
    EXCUSE_UNFINISHED,
    EXCUSE_MEASURE_OFF,
    EXCUSE_ABANDONED,
    EXCUSE_LOST_THREADS,
    EXCUSE_LIMIT
};

static void a_receive_that_may_have_gone_unseen_raises_no_alarm(void **state)
{
    (void)state;
    for (enum excuse excuse = 0; excuse < EXCUSE_LIMIT; excuse++) {
        STREAM(s);
        struct job job = define_job(s);
        begin_rank(s, 1, 0, 2);
        transfer(s, job, true, true, job.world, 1, 0, 8);
        if (excuse != EXCUSE_MISSING)
            begin_rank(s, 1, 1, 2);
        if (excuse == EXCUSE_TURNS)
            PUT(s, 20, HOOKS_OUT, GROUP_MESSAGE, 0);
        if (excuse == EXCUSE_MEASURE_OFF)
            PUT(s, 20, MEASURE_OFF, 0);
        if (excuse == EXCUSE_ABANDONED)
            PUT(s, 20, REQUEST_END, 5, REQUEST_ABANDONED);
        if (excuse == EXCUSE_LOST_THREADS)
            defs_note(&s->defs, NOTE_LOST, "some threads were not measured");
        if (excuse == EXCUSE_UNFINISHED)
            vector_last(&s->defs.processes)->ending = ENDING_UNKNOWN;
        end_thread(s, 30);
        REPORT(report, s);
        const struct messages_row *messages = &report.communication.messages;
        assert_int_equal(messages->unmatched, excuse == EXCUSE_NONE);
        assert_int_equal(messages->unchecked, excuse != EXCUSE_NONE);
        assert_int_equal(messages->unmatched_exact, excuse == EXCUSE_NONE);
        assert_int_equal(messages->exact, excuse != EXCUSE_MISSING && excuse != EXCUSE_TURNS);
        assert_int_equal(has_note(&report, "lower bounds"), excuse == EXCUSE_TURNS);
    }
}

static void a_cancelled_send_is_no_message(void **state)
{
    (void)state;
    STREAM(s);
    struct job job = define_job(s);
    begin_rank(s, 1, 0, 1);
    TRACED(s, job.send, SEND, job.world, 0, 3, 64, 1, 9);
    TRACED(s, job.receive, REQUEST_END, 8, REQUEST_CANCELLED); // a receive's
    TRACED(s, job.receive, REQUEST_END, 9, REQUEST_CANCELLED);
    REPORT(report, s);
    const struct communication *c = &report.communication;
    assert_int_equal(c->messages.cancelled, 1);
    assert_int_equal(c->messages.sent.count + c->messages.sent.bytes + c->messages.unmatched, 0);
    assert_int_equal(c->message_pairs.count + c->sizes.count, 0);
}

static void an_inner_layer_is_matched_but_counted_apart(void **state)
{
    (void)state;
    STREAM(s);
    struct job job = define_job(s);
    uint32_t outer = define_call(s, "sync_images", MODEL_CAF, GROUP_RMA, "main", 3);
    begin_rank(s, 1, 0, 2);
    enter(s, 0, outer);
    TRACED(s, job.send, SEND, job.world, 1, 0, 4, 0, 0, true);
    TRACED(s, job.send, SEND, job.world, 1, 0, 4, 0, 0, true);
    leave(s, 50);
    begin_rank(s, 1, 1, 2);
    transfer(s, job, false, true, job.world, 0, 0, 4);
    REPORT(report, s);
    const struct communication *c = &report.communication;
    assert_int_equal(c->messages.sent.count, 0);
    assert_int_equal(c->messages.inner.bytes, 8);
    assert_int_equal(c->messages.unmatched, 1);
    const struct rank_row *rank = c->ranks.items;
    assert_ns(rank->communication_s, 50);
    assert_string_equal(rank->models.items[1].model, "caf");
    assert_ns(rank->models.items[1].self_s, 30);
    assert_true(!c->call_sites.items[0].inner && c->call_sites.items[1].inner);
}

static void a_runtime_may_leave_its_own_messages_unread(void **state)
{
    (void)state;
    STREAM(s);
    struct job job = define_job(s);
    begin_rank(s, 1, 0, 1);
    TRACED(s, job.send, SEND, job.world, 0, 0, 4, 0, 0, true);
    TRACED(s, job.receive, RECEIVE, job.other, 0, 0, 4, 0, 0, true);
    REPORT(report, s);
    assert_int_equal(report.communication.messages.inner_unmatched, 1);
    assert_int_equal(report.communication.messages.unmatched, 1);
    assert_true(has_note(&report, "on other"));
}

static void jobs_are_kept_apart_and_their_bad_ends_named(void **state)
{
    (void)state;
    STREAM(s);
    struct job job = define_job(s);
    begin_rank(s, 7, 1, 2);
    transfer(s, job, true, true, job.world, 0, 0, 8);
    uint32_t script = begin_rank(s, 7, 0, 2), program = begin_rank(s, 7, 0, 2);
    transfer(s, job, false, true, job.world, 1, 0, 8);
    uint32_t aborts = begin_rank(s, 9, 1, 8), dies = begin_rank(s, 9, 4, 8);
    struct def_process *processes = s->defs.processes.items;
    processes[script].status = 1;
    processes[program].host = defs_string(&s->defs, "far");
    processes[aborts].aborted = 1;
    processes[aborts].abort_code = (uint32_t)-3;
    processes[dies].ending = ENDING_SIGNALED;
    processes[dies].status = 11;
    REPORT(report, s);
    const struct communication *c = &report.communication;
    assert_false(report.run.complete);
    assert_int_equal(c->ranks.count, 4);
    assert_int_equal(c->ranks.items[0].pid, processes[program].pid);
    assert_string_equal(c->ranks.items[0].host, "far");
    assert_int_equal(c->ranks.items[2].abort_code, -3);
    assert_null(c->jobs.items[0].missing);
    assert_string_equal(c->jobs.items[1].missing, "0,2-3,5-7");
    assert_true(has_note(&report, "rank 1 of job 2 aborted the job with code -3"));
    assert_true(has_note(&report, "rank 4 of job 2 was killed by SIGSEGV"));
    assert_true(has_note(&report, "ranks 0,2-3,5-7 of job 2 are missing"));
    assert_int_equal(c->messages.unmatched + c->messages.unchecked, 0);
    assert_int_equal(report.threads.items[0].id.of.rank, 0);
    assert_int_equal(vector_last(&report.threads)->id.of.job, 2);
}

static void collectives_share_a_site_s_summed_time_by_their_calls(void **state)
{
    (void)state;
    STREAM(s);
    struct job job = define_job(s);
    uint32_t reduce = define_call(s, "MPI_Allreduce", MODEL_MPI, GROUP_COLLECTIVE, "main", 5);
    uint32_t barrier = define_call(s, "MPI_Barrier", MODEL_MPI, GROUP_COLLECTIVE, "main", 6);
    begin_rank(s, 1, 0, 1);
    TRACED(s, reduce, COLLECTIVE, job.world, 0, COLLECTIVE_ALLREDUCE, PEER_NONE, 8, 16);
    for (uint32_t id = job.world; id <= job.other; id++)
        put_sum(s,
                (struct record_TRAFFIC){reduce, TRAFFIC_COLLECTIVE, id, 0, COLLECTIVE_ALLREDUCE,
                                        .count = id == job.world ? 9 : 3, .received = 100},
                8);
    put_sum(s, (struct record_TRAFFIC){barrier, TRAFFIC_COLLECTIVE, job.world, .count = 2}, 0);
    REPORT(report, s);
    const struct collective_row *rows = report.communication.collectives.items;
    assert_int_equal(report.communication.collectives.count, 3);
    assert_string_equal(rows[0].label, "world");
    assert_int_equal(rows[0].calls, 10);
    assert_int_equal(rows[0].sent_bytes, 80);
    assert_int_equal(rows[0].received_bytes, 116);
    assert_ns(rows[0].total_s, 100);
    assert_int_equal(rows[0].accuracy, ACCURACY_ESTIMATE);
    assert_string_equal(rows[2].operation, "barrier");
    assert_ns(rows[2].total_s, 20);
    assert_int_equal(rows[2].accuracy, ACCURACY_EXACT);
}

static void idle_helpers_are_in_no_share(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t work = define_function(s, "work"),
             poll = define_region(s, "poll", ROLE_CALL, STATE_IO);
    s->defs.regions.items[poll].model = MODEL_POSIX;
    uint32_t process = begin_rank(s, 1, 0, 1);
    call(s, 0, 900, work);
    call(s, 900, 1000, poll);
    for (int is_own = 0; is_own <= 1; is_own++) {
        uint32_t thread = begin_thread(s, 0, "");
        s->defs.threads.items[thread].process = process;
        if (is_own)
            call(s, 0, 0, work);
        call(s, 0, 1000, poll);
    }
    REPORT(report, s);
    assert_int_equal(report.run.helper_threads, 1);
    assert_true(report.threads.items[1].helper);
    assert_ns(report.threads.items[1].time.states_s[STATE_IO], 1000);
    assert_ns(report.time.measured_s, 2000);
    assert_ns(figures_of(&report, "poll").self_s, 1100);
    assert_ns(report.paths.items[0].self_s, 1100);
    assert_int_equal(report.io.items[0].calls, 2);
}

static void a_full_table_keeps_its_sums_and_its_bound(void **state)
{
    (void)state;
    STREAM(s);
    struct job job = define_job(s);
    uint32_t process = begin_rank(s, 1, 0, 1);
    size_t limit = table_layouts[TABLE_channels].limit;
    WEFT_SCOPED(tables_fini) struct tables tables = {0};
    for (uint64_t peer = 1; peer <= 2 * limit; peer++)
        TABLE_ROW_AT(&tables, channels, job.world, peer, process, 0)->count++;
    assert_int_equal(TABLE_COUNT(&tables, channels), limit + limit / 4 + 1);
    assert_int_equal(TABLE_FIND_AT(&tables, channels, 0, 0, process, 0)->count, limit - limit / 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_mix_of_traced_and_summed_messages_adds_up_and_matches),
        cmocka_unit_test(a_wrong_tag_or_communicator_is_unmatched_at_both_ends),
        cmocka_unit_test(a_receive_that_may_have_gone_unseen_raises_no_alarm),
        cmocka_unit_test(a_cancelled_send_is_no_message),
        cmocka_unit_test(an_inner_layer_is_matched_but_counted_apart),
        cmocka_unit_test(a_runtime_may_leave_its_own_messages_unread),
        cmocka_unit_test(jobs_are_kept_apart_and_their_bad_ends_named),
        cmocka_unit_test(collectives_share_a_site_s_summed_time_by_their_calls),
        cmocka_unit_test(unreceived_sends_are_traced_to_their_sites),
        cmocka_unit_test(idle_helpers_are_in_no_share),
        cmocka_unit_test(a_full_table_keeps_its_sums_and_its_bound),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
