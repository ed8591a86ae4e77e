// Clocks with planted errors, and the times that the reader makes of them.
#include "format/traffic.h"
#include "job.h"
#include "trace/match/match.h"

#include <math.h>

#define LATENCY_NS 2000
#define FIRST_NS 5e6
#define RUN_NS 2e9

enum pattern {
    PING_PONG,
    RING, // no two hosts talk both ways
    ONE_WAY,
    BARRIERS,
};

struct verdict {
    size_t pairs, early;
    double tick_ns, worst_ns; // the largest error in a message's travel time
};

// Each message takes LATENCY_NS and as many more as it has bytes.
static void pass(struct made_job *job, struct bed *bed, uint32_t from, uint32_t to,
                 uint64_t sequence, double *now)
{
    uint64_t jitter = bed_random(bed, 3000);
    JOB_CALL(job, from, *now, *now + 100, SEND, 1, to, 0, jitter, sequence);
    JOB_CALL(job, to, *now + 50, *now + LATENCY_NS + (double)jitter, RECEIVE, 1, from, 0, jitter,
             sequence);
    *now += LATENCY_NS + (double)jitter + 100;
}

static void record(struct bed *bed, const struct site_of_rank *sites, uint32_t count,
                   enum pattern pattern, uint64_t rounds)
{
    struct made_job job;
    job_begin(&job, bed, sites, count);
    for (uint64_t round = 1; round <= rounds; round++) {
        double now = FIRST_NS + (double)(round - 1) * RUN_NS / (double)rounds;
        for (uint32_t rank = 0; rank < count; rank++) {
            if (pattern == BARRIERS)
                JOB_CALL(&job, rank, now - (double)bed_random(bed, 3000), now + LATENCY_NS,
                         COLLECTIVE, 1, 0, COLLECTIVE_BARRIER, PEER_NONE, 0, 0, round);
            else if (pattern == RING)
                pass(&job, bed, rank, (rank + 1) % count, round, &now);
            else if (rank)
                pass(&job, bed, 0, rank, round, &now);
            if (pattern == PING_PONG && rank)
                pass(&job, bed, rank, 0, round, &now);
        }
        if (round % (rounds / 8) == 0)
            job_flush(&job);
    }
    job_end(&job, FIRST_NS + RUN_NS);
}

static void judge(void *state, const struct match_message *message)
{
    struct verdict *verdict = state;
    assert_int_equal(message->verdict, MATCH_PAIRED);
    double ticks = (double)message->receive.call.time - (double)message->send.call.began;
    verdict->pairs++;
    verdict->early += ticks < 0;
    verdict->worst_ns = fmax(verdict->worst_ns, fabs(ticks * verdict->tick_ns - LATENCY_NS -
                                                     (double)message->send.bytes));
}

static struct verdict read_and_judge(struct bed *bed)
{
    struct weft_error err;
    bed_read(bed, WHOLE_RUN); // checks that each thread's times only go forward
    struct verdict verdict = {.tick_ns = 1e9 * defs_seconds_per_tick(trace_defs(bed->trace))};
    assert_true(
        match_replay(bed->trace, WHOLE_RUN, &(struct match_listener){judge, NULL, &verdict}, &err));
    return verdict;
}

static void expect_near(double value, double expected, double tolerance)
{
    if (!(fabs(value - expected) <= tolerance))
        fail_msg("%.9g is not within %.3g of %.9g", value, tolerance, expected);
}

static void offset_and_drift_are_found_in_any_pattern(void **state)
{
    struct bed *bed = *state;
    const struct site_of_rank sites[] = {
        {"a", .start_ns = 5e5},
        {"b", .start_ns = 1e5, .tick_ns = 1.6, .ahead_ns = 7e5, .drift = 80e-6},
        {"c", .tick_ns = 0.8, .ahead_ns = -3600e9, .drift = -25e-6}};
    const enum pattern patterns[] = {PING_PONG, RING, BARRIERS};
    for (size_t i = 0; i < COUNT_OF(patterns); i++) {
        record(bed, sites, 3, patterns[i], 2000);
        struct verdict verdict = read_and_judge(bed);
        assert_int_equal(verdict.early, 0);
        expect_near(verdict.worst_ns, 0, 2 * LATENCY_NS);
        for (size_t host = 1; host < 3; host++) {
            struct trace_clock clock = trace_clock(bed->trace, host);
            assert_int_equal(clock.basis, CLOCK_BY_MESSAGES);
            expect_near(clock.drift, sites[host].drift, fmin(clock.drift_error, 1e-6));
            expect_near(clock.offset_s, 1e-9 * sites[host].ahead_ns, clock.uncertainty_s);
            expect_near(clock.uncertainty_s, 0, 10e-6);
        }
        expect_near((double)defs_run(trace_defs(bed->trace))->end, FIRST_NS + RUN_NS, 10000);
    }
}

static void a_wrong_real_time_clock_is_caught_without_events(void **state)
{
    struct bed *bed = *state;
    record(bed, (struct site_of_rank[]){{.host = "a"}, {"b", 2e5, .ahead_ns = 86400e9}}, 2,
           PING_PONG, 8);
    bed_read(bed, NULL);
    struct trace_clock clock = trace_clock(bed->trace, 1);
    assert_int_equal(clock.basis, CLOCK_BY_START);
    expect_near(clock.offset_s, 86400, 1e-6);
    expect_near(clock.uncertainty_s, 1e-9 * (JOB_JOIN_NS - JOB_BEGIN_NS), 1e-6);
    expect_near((double)defs_run(trace_defs(bed->trace))->end, FIRST_NS + RUN_NS, 10);
}

static void parts_of_one_host_go_by_their_counter(void **state)
{
    struct bed *bed = *state;
    record(bed, (struct site_of_rank[]){{"a", .start_ns = 4e5}, {"a", .ahead_ns = 3e8}}, 2,
           PING_PONG, 8);
    expect_near(read_and_judge(bed).worst_ns, 0, 1);
    assert_int_equal(trace_clock_count(bed->trace), 1);
}

// There are more messages than one pass samples.
static void wander_is_followed(void **state)
{
    struct bed *bed = *state;
    record(bed, (struct site_of_rank[]){{.host = "a"}, {"b", .drift = 1e-5, .wander_ns = 20000}}, 2,
           PING_PONG, 16000);
    struct verdict verdict = read_and_judge(bed);
    assert_int_equal(verdict.pairs, 32000);
    assert_int_equal(verdict.early, 0);
    struct trace_clock clock = trace_clock(bed->trace, 1);
    expect_near(verdict.worst_ns, 0, fmin(1e9 * clock.uncertainty_s, 2 * LATENCY_NS));
    expect_near(clock.wander_s, 25e-6, 12e-6);
}

static void no_message_is_early_after_a_jump_or_on_a_one_way_path(void **state)
{
    struct bed *bed = *state;
    record(bed, (struct site_of_rank[]){{.host = "a"}, {"b", .jump_at_ns = 1e9, .jump_ns = 3e6}}, 2,
           PING_PONG, 16000);
    assert_int_equal(read_and_judge(bed).early, 0);
    record(bed, (struct site_of_rank[]){{.host = "a"}, {"b", .ahead_ns = -1e6, .drift = -3e-4}}, 2,
           ONE_WAY, 2000);
    assert_int_equal(read_and_judge(bed).early, 0);
    assert_true(isnan(trace_clock(bed->trace, 1).drift));
}

static void a_contradiction_is_noted_and_spoils_nothing_else(void **state)
{
    struct bed *bed = *state;
    struct made_job job;
    job_begin(&job, bed, (struct site_of_rank[]){{.host = "a"}, {"b", .ahead_ns = 1e6}}, 2);
    for (uint64_t round = 1; round <= 100; round++) {
        double now = FIRST_NS + 1e6 * (double)round;
        if (round == 40)
            JOB_CALL(&job, 1, now - 200, now - 100, RECEIVE, 1, 0, 5, 0, 1);
        if (round == 60)
            JOB_CALL(&job, 0, now - 200, now - 100, SEND, 1, 1, 5, 0, 1);
        pass(&job, bed, 0, 1, round, &now);
        pass(&job, bed, 1, 0, round, &now);
    }
    job_end(&job, 2e8);
    assert_int_equal(read_and_judge(bed).early, 1);
    assert_non_null(strstr(vector_last(&trace_defs(bed->trace)->notes)->text, ": 1 still seem"));
    expect_near(trace_clock(bed->trace, 1).offset_s, 1e-3, 2e-6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BED_TEST(offset_and_drift_are_found_in_any_pattern),
        BED_TEST(a_wrong_real_time_clock_is_caught_without_events),
        BED_TEST(parts_of_one_host_go_by_their_counter),
        BED_TEST(wander_is_followed),
        BED_TEST(no_message_is_early_after_a_jump_or_on_a_one_way_path),
        BED_TEST(a_contradiction_is_noted_and_spoils_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
