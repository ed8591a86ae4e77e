// Which waits make a deadlock, from made-up stances.
#include "analysis/report.h"
#include "format/defs.h"
#include "format/schema.h"
#include "totals/tables.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define WORLD 1

struct job {
    struct defs defs;
    struct report report;
};

static void job_fini(struct job *job)
{
    report_fini(&job->report);
    defs_fini(&job->defs);
}

// Rank N has the process, the thread and the stance N + 1, and has waited for some seconds.
static void job_init(struct job *job, uint32_t ranks)
{
    *job = (struct job){0};
    struct defs *defs = &job->defs;
    defs_init(defs);
    defs_run(defs)->end = UINT64_C(1) << 32;
    WEFT_SCOPED(memory_drop) char *members = memory_printf("0-%u", ranks - 1);
    defs_add(defs, DEFS_COMMUNICATOR,
             &(struct def_communicator){1, 1, MODEL_MPI, COMMUNICATOR_WORLD, .size = ranks,
                                        .members = members});
    for (uint32_t rank = 0; rank < ranks; rank++) {
        defs_add(defs, DEFS_PROCESS,
                 &(struct def_process){100 + rank, .job = 1, .rank = rank, .ranks = ranks});
        defs_add(defs, DEFS_THREAD, &(struct def_thread){rank + 1, .tid = 100 + rank});
        defs_add(defs, DEFS_STANCE,
                 &(struct def_stance){STANCE_WAITING, STANCE_COMMUNICATES, rank + 1,
                                      .call = "MPI_Wait"});
    }
}

#define JOB(ranks)                        \
    WEFT_SCOPED(job_fini) struct job job; \
    job_init(&job, ranks)

static void waits(struct job *job, uint32_t rank, enum tie_kind kind, uint32_t peer, uint32_t tag)
{
    defs_add(&job->defs, DEFS_TIE,
             &(struct def_tie){kind, 0, rank + 1, .communicator = WORLD, .peer = peer, .tag = tag});
}

static enum deadlock verdict(struct job *job)
{
    static const struct tables none;
    report_fini(&job->report);
    report_from_totals(&job->defs, &none, &job->report);
    return job->report.standstill.deadlock_id;
}

static void a_long_transfer_is_no_wait_but_another_tag_is(void **state)
{
    (void)state;
    JOB(2);
    waits(&job, 0, TIE_RECEIVE, 1, 5);
    waits(&job, 1, TIE_SEND, 0, 5);
    assert_int_equal(verdict(&job), DEADLOCK_NONE);
    vector_last(&job.defs.ties)->tag = 6;
    assert_int_equal(verdict(&job), DEADLOCK_CERTAIN);
    job.defs.stances.items[1].flags |= STANCE_HAS_REQUESTS; // one of which may be receiving it
    assert_int_equal(verdict(&job), DEADLOCK_POSSIBLE);
    job.defs.stances.items[2].since = defs_run(&job.defs)->end - 1000;
    assert_int_equal(verdict(&job), DEADLOCK_NONE);
}

static void a_wildcard_is_stuck_only_if_every_sender_is(void **state)
{
    (void)state;
    JOB(3);
    waits(&job, 0, TIE_RECEIVE, PEER_ALL, TAG_ANY);
    waits(&job, 1, TIE_RECEIVE, 0, 1);
    waits(&job, 2, TIE_RECEIVE, 1, 1);
    assert_int_equal(verdict(&job), DEADLOCK_CERTAIN);
    job.defs.stances.items[3].state = STANCE_RUNNING;
    assert_int_equal(verdict(&job), DEADLOCK_NONE);
}

static void a_collective_waits_for_those_in_another(void **state)
{
    (void)state;
    JOB(1000);
    for (uint32_t rank = 0; rank < 1000; rank++)
        waits(&job, rank, TIE_COLLECTIVE, PEER_NONE, COLLECTIVE_ALLREDUCE);
    assert_int_equal(verdict(&job), DEADLOCK_NONE);
    vector_last(&job.defs.ties)->tag = COLLECTIVE_BARRIER;
    assert_int_equal(verdict(&job), DEADLOCK_CERTAIN);
    const struct standstill *found = &job.report.standstill;
    assert_int_equal(found->stuck, 1000);
    assert_int_equal(found->cycles.count, 1);
    assert_int_equal(found->cycles.items->length, 2);
    assert_string_equal(found->stances.items->waits_for, "rank 999 to join in (on world)");
}

static void a_ring_is_one_cycle_in_its_order(void **state)
{
    (void)state;
    JOB(50);
    for (uint32_t rank = 0; rank < 50; rank++)
        waits(&job, rank, TIE_SEND, (rank + 1) % 50, 0);
    assert_int_equal(verdict(&job), DEADLOCK_CERTAIN);
    const struct cycle_row *cycle = job.report.standstill.cycles.items;
    assert_true(cycle->certain);
    assert_int_equal(cycle->length, 50);
    for (size_t i = 0; i < 50; i++)
        assert_int_equal(job.report.standstill.stances.items[cycle->members.items[i]].id.of.rank,
                         i);
}

static void unknown_peers_make_it_only_possible(void **state)
{
    (void)state;
    JOB(2);
    assert_int_equal(verdict(&job), DEADLOCK_POSSIBLE);
    assert_false(job.report.standstill.cycles.items->certain);
}

// A recording's rows are untrusted. Whatever they say, a cycle's members are stuck, and one that
// runs is not.
static void any_rows_give_a_sound_result(void **state)
{
    (void)state;
    unsigned short seed[3] = {1, 2, 3};
    size_t cycles = 0;
    for (int round = 0; round < 1000; round++) {
        JOB(4);
        for (uint64_t id = 1; id <= 4; id++) {
            struct def_stance *row = &job.defs.stances.items[id];
            row->state =
                nrand48(seed) % 4 ? STANCE_WAITING : (uint64_t)nrand48(seed) % STANCE_STATE_LIMIT;
            row->flags = (uint64_t)(nrand48(seed) & jrand48(seed)) % 128;
            row->thread = nrand48(seed) % 4 ? id : (uint64_t)nrand48(seed) % 5;
            row->task = nrand48(seed) % 4 == 0;
        }
        for (int i = 0; i < 6; i++) {
            static const uint64_t limits[] = {TIE_KIND_LIMIT, 32, 5, 1, 5, 2, 2, 1, 6, 3};
            struct def_tie tie;
            for (size_t column = 0; column < COUNT_OF(limits); column++)
                *column_number(&schema_of(DEFS_TIE)->columns[column], &tie) =
                    (uint64_t)nrand48(seed) % limits[column];
            tie.peer = tie.peer == 5 ? PEER_ALL : tie.peer;
            defs_add(&job.defs, DEFS_TIE, &tie);
        }
        verdict(&job);
        VECTOR_EACH (row, &job.report.standstill.stances) {
            assert_true(!row->cycle || row->stuck);
            assert_false(row->stuck && (row->state_id == STANCE_RUNNING || row->timed));
        }
        cycles += job.report.standstill.cycles.count;
    }
    assert_true(cycles > 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_long_transfer_is_no_wait_but_another_tag_is),
        cmocka_unit_test(a_wildcard_is_stuck_only_if_every_sender_is),
        cmocka_unit_test(a_collective_waits_for_those_in_another),
        cmocka_unit_test(a_ring_is_one_cycle_in_its_order),
        cmocka_unit_test(unknown_peers_make_it_only_possible),
        cmocka_unit_test(any_rows_give_a_sound_result),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
