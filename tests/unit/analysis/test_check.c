// The built-in checks, against searches by brute force on random runs.
#include "analysis/check/spans.h"
#include "analysis/verdicts.h"

#define RANKS 3
#define STEPS 40
#define LOCKS 4
#define NESTS 5

static void count_span(void *state, struct span *span)
{
    *(uint64_t *)state += span->key + 1;
}

static void spans_find_all_that_overlap(void **state)
{
    (void)state;
    STREAM(s);
    static struct span spans[2000];
    static bool is_in[COUNT_OF(spans)];
    struct span *root = NULL;
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        uint64_t begin = stream_random(s, 200), found = 0, wanted = 0;
        spans[i] =
            (struct span){begin, begin + 1 + stream_random(s, i % 50 ? 3 : 90), .key = i % 2};
        struct span *old = spans_put(&root, &spans[i]);
        is_in[i] = true;
        if (old) {
            assert_true(is_in[old - spans] &&
                        !memcmp(old, &spans[i], offsetof(struct span, reach)));
            is_in[old - spans] = false;
        }
        begin = stream_random(s, 200);
        spans_visit(root, begin, begin + 4, count_span, &found);
        for (size_t k = 0; k <= i; k++)
            if (is_in[k] && spans[k].begin < begin + 4 && spans[k].end > begin)
                wanted += spans[k].key + 1;
        assert_int_equal(found, wanted);
    }
}

struct move {
    enum {
        MOVE_ACCESS,
        MOVE_FLUSH,
        MOVE_MESSAGE,
        MOVE_BARRIER
    } kind;
    uint32_t rank, peer;
    enum rma_operation operation;
    uint64_t offset, block, count, stride;
};

static uint64_t bytes_touched(const struct move *move)
{
    uint64_t bits = 0;
    for (uint64_t i = 0; i < move->count; i++)
        bits |= ((UINT64_C(1) << move->block) - 1) << (move->offset + i * move->stride);
    return bits;
}

// Whether the news that the first has been flushed reaches the second's rank in time.
static bool is_ordered(const struct move *first, const struct move *second)
{
    unsigned informed = 0;
    for (const struct move *move = first; move < second; move++)
        if (move->kind == MOVE_FLUSH && move->rank == first->rank && move->peer == first->peer)
            informed |= 1u << move->rank;
        else if (move->kind == MOVE_MESSAGE)
            informed |= (informed >> move->rank & 1) << move->peer;
        else if (move->kind == MOVE_BARRIER && informed)
            informed = ~0u;
    return informed >> second->rank & 1;
}

static bool conflict(const struct move *a, const struct move *b)
{
    return a->kind == MOVE_ACCESS && b->kind == MOVE_ACCESS && a->peer == b->peer &&
           (a->operation != b->operation || a->operation == RMA_PUT) &&
           bytes_touched(a) & bytes_touched(b) && !is_ordered(a, b);
}

static void begin_call(struct stream *s, uint32_t rank, uint64_t time, uint32_t region)
{
    s->thread = rank + 1;
    enter(s, time, region);
}

#define END_CALL(s, time, ...) (PUT(s, time, __VA_ARGS__), leave(s, time))

struct numbers {
    uint64_t messages[RANKS][RANKS], barriers, time;
};

static void play(struct stream *s, const struct move *move, uint32_t region,
                 struct numbers *numbers)
{
    uint64_t time = numbers->time += 100;
    begin_call(s, move->rank, time, region);
    if (move->kind == MOVE_ACCESS) {
        uint64_t first = move->count - move->count / 4; // four pieces come as two stripes
        if (move->count > 1)
            PUT(s, time + 10, RMA_STRIPE, 0, move->block, first, move->stride);
        if (first < move->count)
            PUT(s, time + 10, RMA_STRIPE, first * move->stride, move->block, 1, 0);
        END_CALL(s, time + 10, RMA_ACCESS, WINDOW, move->operation, move->peer, move->offset,
                 move->block * move->count, (move->count - 1) * move->stride + move->block);
    } else if (move->kind == MOVE_FLUSH) {
        END_CALL(s, time + 10, RMA_COMPLETE, WINDOW, move->peer, RMA_DONE_REMOTELY);
    } else if (move->kind == MOVE_MESSAGE) {
        uint64_t sequence = ++numbers->messages[move->rank][move->peer];
        END_CALL(s, time + 10, SEND, WORLD, move->peer, 0, 8, sequence);
        begin_call(s, move->peer, time + 20, region);
        END_CALL(s, time + 30, RECEIVE, WORLD, move->rank, 0, 8, sequence);
    } else {
        numbers->barriers++;
        for (uint32_t rank = 0; rank < RANKS; rank++) {
            s->thread = rank + 1;
            if (rank != move->rank)
                enter(s, time + rank, region);
            END_CALL(s, time + 10, COLLECTIVE, WORLD, 0, COLLECTIVE_BARRIER, PEER_NONE, 0, 0,
                     numbers->barriers);
        }
    }
}

static uint32_t call_on_line(struct stream *s, uint64_t line)
{
    return define_call(s, "MPI_Call", MODEL_MPI, GROUP_RMA, "main", line);
}

static void begin_job(struct stream *s)
{
    s->defs.processes.items[1].ending = ENDING_EXITED;
    for (uint64_t rank = 0; rank < RANKS; rank++)
        as_rank(s, rank, RANKS);
}

static struct move random_move(struct stream *s)
{
    static const int kinds[] = {MOVE_ACCESS, MOVE_ACCESS, MOVE_ACCESS,  MOVE_FLUSH,   MOVE_FLUSH,
                                MOVE_FLUSH,  MOVE_FLUSH,  MOVE_MESSAGE, MOVE_MESSAGE, MOVE_BARRIER};
    struct move move = {.kind = kinds[stream_random(s, COUNT_OF(kinds))]};
    move.rank = (uint32_t)stream_random(s, RANKS);
    move.peer = (uint32_t)stream_random(s, move.kind == MOVE_MESSAGE ? RANKS : 2);
    move.operation = (enum rma_operation)stream_random(s, RMA_ACCUMULATE + 1);
    move.offset = stream_random(s, 24);
    move.block = 1 + stream_random(s, 2);
    move.count = 1 + stream_random(s, 4);
    move.stride = 4 + 2 * stream_random(s, 2);
    return move;
}

static void conflicts_are_those_that_no_chain_of_calls_orders(void **state)
{
    (void)state;
    size_t failed = 0, passed = 0;
    for (uint64_t seed = 1; seed <= 150; seed++) {
        STREAM(s);
        s->random = seed;
        begin_job(s);
        struct move moves[STEPS];
        struct numbers numbers = {0};
        uint64_t wanted = 0, told = 0; // a bit for each move that conflicts with an earlier one
        for (size_t i = 0; i < STEPS; i++) {
            moves[i] = random_move(s);
            play(s, &moves[i], call_on_line(s, 100 + i), &numbers);
            for (size_t k = 0; k < i; k++)
                wanted |= (uint64_t)conflict(&moves[k], &moves[i]) << i;
        }
        finish(s);
        VERDICTS(found, NULL);
        VECTOR_EACH (fault, &found.checks.faults) {
            assert_true(fault->check_id == CHECK_RMA && fault->certain);
            uint64_t first = fault->steps.items[0].at.line - 100, second = fault->at.line - 100;
            assert_true(conflict(&moves[first], &moves[second]));
            told |= UINT64_C(1) << second;
        }
        assert_int_equal(told, wanted);
        assert_int_equal(found.checks.outcome, wanted ? OUTCOME_FAILED : OUTCOME_PASSED);
        failed += wanted != 0;
        passed += !wanted;
    }
    assert_true(failed > 20 && passed > 5);
}

static void an_old_access_outlasts_the_forgetting_of_finished_ones(void **state)
{
    (void)state;
    STREAM(s);
    begin_job(s);
    struct numbers numbers = {0};
    uint32_t often = call_on_line(s, 1);
    play(s, &(struct move){MOVE_ACCESS, 2, 1, RMA_PUT, 0, 8, 1, 0}, call_on_line(s, 2), &numbers);
    for (uint64_t i = 0; i < 40000; i++) {
        play(s, &(struct move){MOVE_ACCESS, i / 1000 % 2, 0, RMA_PUT, 8 * (i % 30000), 8, 1, 0},
             often, &numbers);
        if (i % 1000 == 999) {
            play(s, &(struct move){.kind = MOVE_FLUSH, .rank = i / 1000 % 2}, often, &numbers);
            play(s, &(struct move){.kind = MOVE_BARRIER}, often, &numbers);
        }
    }
    play(s, &(struct move){MOVE_ACCESS, 0, 1, RMA_GET, 4, 8, 1, 0}, call_on_line(s, 3), &numbers);
    finish(s);
    VERDICTS(found, NULL);
    assert_int_equal(found.checks.faults.count, 1);
    assert_int_equal(found.checks.faults.items->steps.items[0].at.line, 2);
}

static void gaps_make_neither_a_conflict_nor_a_pass(void **state)
{
    (void)state;
    for (int gap = 0; gap < 4; gap++) {
        STREAM(s);
        begin_job(s);
        struct numbers numbers = {0};
        uint32_t region = call_on_line(s, 1);
        play(s, &(struct move){MOVE_ACCESS, 0, 1, RMA_PUT, 0, 8, 1, 0}, region, &numbers);
        defs_run(&s->defs)->budget_ppm = gap == 1 ? 50000 : 0;
        if (gap <= 1) // without a budget, these are polls
            PUT(s, 150, CALLS, region, 3, 30);
        s->defs.processes.items[2].attached = gap == 2;
        if (gap == 3)
            s->defs.windows.items[WINDOW].kind = RMA_WINDOW_OPAQUE;
        play(s, &(struct move){MOVE_ACCESS, 2, 1, RMA_PUT, 0, 8, 1, 0}, region, &numbers);
        finish(s);
        VERDICTS(found, NULL);
        assert_int_equal(outcome_of(&found, CHECK_RMA), gap ? OUTCOME_UNKNOWN : OUTCOME_FAILED);
    }
}

struct nest { // a thread of its own takes these in turn; a gate of 0 is none
    uint32_t gate, outer, inner;
};

// Whether threads that hold the locks of `held` can wait in a chain from `last` back to `first`.
static bool can_close(const struct nest *nests, const struct nest *first, const struct nest *last,
                      unsigned held)
{
    if (last->inner == first->outer)
        return true;
    for (const struct nest *next = nests; next < nests + NESTS; next++) {
        unsigned own = (1u << next->gate | 1u << next->outer) & ~1u;
        if (next->outer == last->inner && !(own & held) &&
            can_close(nests, first, next, held | own))
            return true;
    }
    return false;
}

static void inversions_are_the_cycles_that_threads_could_be_in_at_once(void **state)
{
    (void)state;
    size_t seen[OUTCOME_FAILED + 1] = {0};
    for (uint64_t seed = 1; seed <= 200; seed++) {
        STREAM(s);
        s->random = seed;
        s->defs.processes.items[1].ending = ENDING_EXITED;
        for (int i = 0; i <= LOCKS + 1; i++)
            define_object(s, OBJECT_MUTEX, "lock");
        struct nest nests[NESTS];
        for (struct nest *nest = nests; nest < nests + NESTS; nest++) {
            nest->gate = stream_random(s, 4) ? LOCKS + 1 + !stream_random(s, 4) : 0;
            nest->outer = 1 + (uint32_t)stream_random(s, LOCKS);
            nest->inner = 1 + (nest->outer + (uint32_t)stream_random(s, LOCKS - 1)) % LOCKS;
            const uint32_t order[] = {nest->gate, nest->outer, nest->inner};
            as_thread(s, "worker", (double)(nest - nests));
            for (size_t i = !nest->gate; i < 3; i++)
                PUT(s, thread_now(s) + 1, LOCK_HOLD, order[i], 0,
                    define_site(s, "worker", "app.c", 1));
            for (size_t i = !nest->gate; i < 3; i++)
                PUT(s, thread_now(s) + 1, LOCK_RELEASE, order[i]);
        }
        finish(s);
        bool wanted = false;
        for (const struct nest *nest = nests; nest < nests + NESTS; nest++)
            wanted |= can_close(nests, nest, nest, (1u << nest->gate | 1u << nest->outer) & ~1u);
        VERDICTS(found, NULL);
        enum outcome outcome = outcome_of(&found, CHECK_LOCK_ORDER);
        assert_int_equal(outcome, wanted ? OUTCOME_FAILED : OUTCOME_PASSED);
        seen[outcome]++;
    }
    assert_true(seen[OUTCOME_PASSED] > 40 && seen[OUTCOME_FAILED] > 40);
}

static void one_thread_alone_makes_only_a_remark(void **state)
{
    (void)state;
    STREAM(s);
    s->defs.processes.items[1].ending = ENDING_EXITED;
    const uint32_t locks[] = {define_object(s, OBJECT_MUTEX, "a"),
                              define_object(s, OBJECT_MUTEX, "b")};
    as_thread(s, "main", 0);
    for (size_t i = 0; i < 8; i++)
        if (i % 4 < 2)
            PUT(s, i + 1, LOCK_HOLD, locks[(i + i / 4) % 2], 0,
                define_site(s, "main", "app.c", i + 1));
        else
            PUT(s, i + 1, LOCK_RELEASE, locks[i % 2]);
    finish(s);
    VERDICTS(found, NULL);
    assert_int_equal(found.checks.outcome, OUTCOME_PASSED);
    assert_true(found.checks.faults.count == 1 && found.checks.faults.items->harmless);
}

static void an_untraced_init_may_excuse_a_cycle_of_nameless_locks(void **state)
{
    (void)state;
    static const struct {
        const char *untraced, *lock;
        enum outcome outcome;
    } cases[] = {{"pthread_mutex_init", "", OUTCOME_UNKNOWN},
                 {"pthread_mutex_init", "global", OUTCOME_FAILED},
                 {"pthread_mutex_unlock", "", OUTCOME_FAILED}};
    for (size_t number = 0; number < COUNT_OF(cases); number++) {
        STREAM(s);
        s->defs.processes.items[1].ending = ENDING_EXITED;
        const uint32_t locks[] = {define_object(s, OBJECT_MUTEX, cases[number].lock),
                                  define_object(s, OBJECT_MUTEX, cases[number].lock)};
        uint32_t call = define_call(s, cases[number].untraced, MODEL_PTHREAD, GROUP_MUTEX, "f", 9);
        for (size_t thread = 0; thread < 2; thread++) {
            as_thread(s, "worker", (double)thread);
            for (size_t i = 0; i < 2; i++)
                PUT(s, thread_now(s) + 1, LOCK_HOLD, locks[thread ^ i], 0,
                    define_site(s, "worker", "app.c", 1 + 2 * thread + i));
            PUT(s, thread_now(s) + 1, UNTRACED, call, 0, 1);
            for (size_t i = 0; i < 2; i++)
                PUT(s, thread_now(s) + 1, LOCK_RELEASE, locks[i]);
        }
        finish(s);
        VERDICTS(found, NULL);
        assert_int_equal(found.checks.faults.count, 1);
        assert_int_equal(outcome_of(&found, CHECK_LOCK_ORDER), cases[number].outcome);
    }
}

static void calls_that_were_added_up_are_still_counted(void **state)
{
    (void)state;
    for (uint64_t missing = 0; missing < 2; missing++) {
        STREAM(s);
        defs_run(&s->defs)->budget_ppm = 50000;
        for (uint64_t rank = 0; rank < 2; rank++) {
            as_rank(s, rank, 2);
            uint32_t meets = define_call(s, "MPI_Bcast", MODEL_MPI, GROUP_COLLECTIVE, "main", 4);
            uint32_t passes =
                define_call(s, "MPI_Pass", MODEL_MPI, GROUP_MESSAGE, "main", 5 + rank);
            put_sum(s,
                    (struct record_TRAFFIC){meets, TRAFFIC_COLLECTIVE, WORLD, 0,
                                            COLLECTIVE_BROADCAST, .count = 50 - rank * missing},
                    8);
            put_sum(s,
                    (struct record_TRAFFIC){passes, rank ? TRAFFIC_RECEIVED : TRAFFIC_SENT, WORLD,
                                            .peer = !rank, .count = 70 - rank * missing},
                    8);
        }
        finish(s);
        VERDICTS(found, NULL);
        // Equal counts leave no message over, but say nothing of the collectives' order.
        assert_int_equal(outcome_of(&found, CHECK_MESSAGES),
                         missing ? OUTCOME_FAILED : OUTCOME_PASSED);
        assert_int_equal(outcome_of(&found, CHECK_COLLECTIVES),
                         missing ? OUTCOME_FAILED : OUTCOME_UNKNOWN);
        assert_int_equal(outcome_of(&found, CHECK_REQUESTS), OUTCOME_UNKNOWN);
        if (missing)
            assert_int_equal(found.checks.faults.items->at.line, 5);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_find_all_that_overlap),
        cmocka_unit_test(conflicts_are_those_that_no_chain_of_calls_orders),
        cmocka_unit_test(an_old_access_outlasts_the_forgetting_of_finished_ones),
        cmocka_unit_test(gaps_make_neither_a_conflict_nor_a_pass),
        cmocka_unit_test(inversions_are_the_cycles_that_threads_could_be_in_at_once),
        cmocka_unit_test(one_thread_alone_makes_only_a_remark),
        cmocka_unit_test(an_untraced_init_may_excuse_a_cycle_of_nameless_locks),
        cmocka_unit_test(calls_that_were_added_up_are_still_counted),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
