// Recordings of several parts, whole and damaged.
#include "analysis/whole.h"
#include "format/traffic.h"
#include "job.h"
#include "trace/match/match.h"

#include <sys/resource.h>

#define ROUNDS 20
#define CALL_NS 4000

static const struct site_of_rank three[] = {
    {"a", .start_ns = 4e5}, {"b", .tick_ns = 2}, {"c", .start_ns = 8e5, .tick_ns = 0.5}};

static void record(struct bed *bed, const struct site_of_rank *sites, uint32_t count)
{
    struct made_job job;
    job_begin(&job, bed, sites, count);
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        double now = 4e6 + 1e5 * (double)round;
        for (uint32_t rank = 0; rank < count; rank++)
            JOB_CALL(&job, rank, now, now + CALL_NS, COLLECTIVE, 1, 0, COLLECTIVE_BARRIER,
                     PEER_NONE, 0, 0, round);
        if (round % 10 == 0)
            job_flush(&job);
    }
    for (uint32_t rank = 0; rank < count; rank++) { // rank N is delayed by N + 1 tenths of a ms
        struct rank_part *part = &job.ranks.items[rank];
        uint64_t delay = (uint64_t)(1e5 * (rank + 1) / part->site.tick_ns);
        defs_add(&part->defs, DEFS_COST, &(struct def_cost){COST_ADAPTERS, delay, delay});
        defs_run(&part->defs)->cost_ppm =
            (uint64_t)(1e11 * (rank + 1) / (1e7 - part->site.start_ns - 1e5 * (rank + 1)));
        defs_run(&part->defs)->status = rank == 1 ? 3 : 0;
        defs_note(&part->defs, NOTE_INFO, "%s", rank == 2 ? "only here" : "common");
        defs_note(&part->defs, NOTE_INFO, "common");
    }
    job_end(&job, 1e7);
}

static struct match_marks survey(struct bed *bed)
{
    struct match_marks marks;
    struct weft_error err;
    bed_read(bed, WHOLE_RUN);
    assert_true(match_survey(bed->trace, WHOLE_RUN, &marks, &err));
    match_marks_fini(&marks);
    return marks;
}

static void definitions_become_one_set(void **state)
{
    struct bed *bed = *state;
    record(bed, three, 3);
    bed_read(bed, NULL);
    const struct defs *defs = trace_defs(bed->trace);
    assert_int_equal(defs->modules.count, 1 + 1);
    assert_int_equal(defs->regions.count, 1 + 3);
    assert_int_equal(defs->sites.items[defs->regions.items[1].site].line, 9);
    assert_int_equal(defs->communicators.count, 1 + 3);
    assert_string_equal(defs->communicators.items[1].members, "0-2");
    for (size_t rank = 0; rank < 3; rank++) {
        const struct def_process *row =
            &defs->processes.items[defs->threads.items[rank + 1].process];
        assert_string_equal(row->host, three[rank].host);
        assert_in_range(row->begin, JOB_BEGIN_NS - 2, JOB_BEGIN_NS + 2);
    }
    assert_int_equal(defs->notes.count, 1 + 2);
    assert_string_equal(defs->notes.items[1].text, "common");
    assert_string_equal(defs->notes.items[2].text, "part 2 on c: only here");

    const struct def_run *run = defs_run(defs);
    assert_int_equal(run->status, 3);
    assert_int_equal(run->events, 3 * (3 * ROUNDS + 2));
    assert_in_range(run->started_unix_ns, JOB_UNIX_NS - 2, JOB_UNIX_NS + 2);
    assert_in_range(defs->costs.items[1].ticks, 600000 - 3, 600000 + 3);
    assert_in_range(defs->costs.items[1].delay_ticks, 300000 - 1, 300000 + 1);
    assert_in_range(run->cost_ppm, 30926, 30930); // 0.3 ms on 9.7
}

// Part 1 runs after the two others.
static void delays_add_up_only_one_after_another(void **state)
{
    struct bed *bed = *state;
    struct made_job job;
    job_begin(&job, bed,
              (struct site_of_rank[]){{.host = "a"}, {"b", .ahead_ns = 2e7}, {.host = "c"}}, 3);
    for (uint64_t i = 0; i < 3; i++) {
        struct defs *defs = &job.ranks.items[i].defs;
        defs->processes.items[1].ranks = 0;
        defs_add(defs, DEFS_COST, &(struct def_cost){COST_TRACING, 1, 1000u << i});
        defs_add(defs, DEFS_COUNTER, &(struct def_counter){.name = i == 1 ? "other" : "cycles"});
        JOB_CALL(&job, (uint32_t)i, 4e6, 5e6, COUNTERS_END, 0);
    }
    job_end(&job, 1e7);
    bed_read(bed, WHOLE_RUN);
    const struct defs *defs = trace_defs(bed->trace);
    assert_int_equal(defs->costs.items[1].delay_ticks, 4000 + 2000);
    assert_int_equal(defs_run(defs)->end, 30000000);
    assert_non_null(strstr(vector_last(&defs->notes)->text, "the counters of 1 of the 3 parts"));
    assert_int_equal(bed->threads.items[2].heard.count + 1, bed->threads.items[3].heard.count);
}

static void expect_totals(struct bed *bed, bool from_stored)
{
    struct report report = {0};
    WEFT_SCOPED(tables_fini) struct tables totals = {0};
    struct weft_error err;
    bool stored;
    assert_true(trace_open(bed->folder, &report.trace, &err));
    assert_true(whole_load(&report, &totals, &stored, &err));
    assert_int_equal(stored, from_stored);
    assert_int_equal(trace_clock(report.trace, 1).basis,
                     stored ? CLOCK_BY_REAL_TIME : CLOCK_BY_MESSAGES);
    for (uint64_t thread = 1; thread <= 3; thread++) {
        const struct total_profile *row = TABLE_FIND(&totals, profile, thread, 1);
        assert_int_equal(row->calls, ROUNDS);
        assert_in_range(row->self, ROUNDS * (CALL_NS - 2), ROUNDS * (CALL_NS + 2));
        assert_in_range(TABLE_FIND(&totals, threads, thread, 0)->end, 1e7 - 10, 1e7 + 10);
    }
    assert_int_equal(TABLE_FIND(&totals, paths, 0, 1)->calls, 3 * ROUNDS);
    assert_int_equal(TABLE_COUNT(&totals, collectives), 3);
    TABLE_EACH (row, &totals, collectives)
        assert_true(row->communicator == 1 && row->region == 1 && row->count == ROUNDS);
    report_fini(&report);
}

static void totals_merge_and_events_stand_in_for_missing_ones(void **state)
{
    struct bed *bed = *state;
    record(bed, three, 3);
    expect_totals(bed, true);
    bed_remove(bed, "1.totals");
    expect_totals(bed, false);
}

static void a_window_has_the_times_of_the_whole(void **state)
{
    struct bed *bed = *state;
    record(bed, three, 3);
    bed_read(bed, WHOLE_RUN);
    struct plain_event inside = bed->threads.items[3].heard.items[1 + 3 * 12 + 1];
    bed_read(bed, &(struct trace_window){inside.time, inside.time + 1, (bool[]){0, 0, 0, 1}});
    const struct story *heard = &bed->threads.items[3].heard;
    assert_int_equal(heard->count, 5);
    assert_true(heard->items[1].kind == EVENT_RESUME && heard->items[1].region == 1);
    assert_memory_equal(&heard->items[2], &inside, sizeof inside);
}

static void bad_parts_are_named_and_the_rest_reads(void **state)
{
    struct bed *bed = *state;
    struct site_of_rank sites[6] = {three[0], three[1], three[2], three[0], three[0], three[0]};
    sites[3].recording = 99;
    record(bed, sites, 6);
    WEFT_SCOPED(buffer_fini) struct buffer file = {0};
    bed_remove(bed, "1.events");
    bed_remove(bed, "1.totals");
    bed_remove(bed, "4.totals");
    bed_save(bed, "4.events", (const uint8_t *)"junk", 4);
    bed_load(bed, "0.totals", &file);
    bed_save(bed, "40.totals", file.items, file.count);
    bed_remove(bed, "5.totals");
    bed_load(bed, "5.events", &file);
    bed_save(bed, "5.events", file.items, find_chunk(&file, CHUNK_EVENTS, 1));
    struct match_marks marks = survey(bed);
    assert_int_equal(trace_part_count(bed->trace), 3);
    assert_int_equal(marks.partial_collectives, ROUNDS);
    assert_false(defs_run(trace_defs(bed->trace))->finished);
    assert_non_null(bed_loss(bed, "part 1 of the recording is missing"));
    assert_non_null(bed_loss(bed, "part 3 is left out: it belongs to another recording"));
    assert_non_null(bed_loss(bed, "part 4 is left out: not a recording"));
    assert_non_null(bed_loss(bed, "part 40 is left out: it is a copy of part 0"));
    assert_non_null(bed_loss(bed, "part 5 on a: the recording is unfinished"));
}

static void damage_to_a_part_costs_at_most_one_chunk(void **state)
{
    struct bed *bed = *state;
    record(bed, three, 3);
    WEFT_SCOPED(buffer_fini) struct buffer file = {0};
    bed_load(bed, "1.events", &file);
    size_t losses = 0;
    for (size_t at = 0; at < file.count; at += 3) {
        file.items[at] ^= 0x10;
        bed_save(bed, "1.events", file.items, file.count);
        file.items[at] ^= 0x10;
        struct match_marks marks = survey(bed);
        assert_in_range(marks.whole_collectives, ROUNDS / 2, ROUNDS);
        assert_int_equal(marks.whole_collectives + marks.partial_collectives, ROUNDS);
        if (marks.partial_collectives)
            assert_non_null(bed_loss(bed, "part 1 on b: "));
        losses += marks.partial_collectives > 0;
    }
    assert_true(losses > 0);
}

static void many_parts_need_few_descriptors(void **state)
{
    struct bed *bed = *state;
    struct site_of_rank sites[100];
    char names[COUNT_OF(sites)][2] = {0};
    for (size_t i = 0; i < COUNT_OF(sites); i++) {
        names[i][0] = (char)('!' + i / 2);
        sites[i] = (struct site_of_rank){names[i], .ahead_ns = 1e9 * (double)(i >> 1)};
    }
    record(bed, sites, COUNT_OF(sites));
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){40, before.rlim_max}), 0);
    struct match_marks marks = survey(bed);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &before), 0);
    assert_int_equal(marks.whole_collectives, ROUNDS);
    assert_int_equal(trace_clock_count(bed->trace), 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BED_TEST(definitions_become_one_set),
        BED_TEST(delays_add_up_only_one_after_another),
        BED_TEST(totals_merge_and_events_stand_in_for_missing_ones),
        BED_TEST(a_window_has_the_times_of_the_whole),
        BED_TEST(bad_parts_are_named_and_the_rest_reads),
        BED_TEST(damage_to_a_part_costs_at_most_one_chunk),
        BED_TEST(many_parts_need_few_descriptors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
