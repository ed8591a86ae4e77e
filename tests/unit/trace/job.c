#include "job.h"

#include "format/traffic.h"

#include <math.h>
#include <stdio.h>

static uint64_t ticks_at(const struct site_of_rank *site, double ns)
{
    double own_ns = (ns - site->start_ns) * (1 + site->drift) +
                    site->wander_ns * sin(2 * M_PI * 1e-9 * (ns - site->start_ns)) +
                    (ns >= site->jump_at_ns ? site->jump_ns : 0);
    return (uint64_t)(own_ns / site->tick_ns);
}

static void put(struct rank_part *part, const struct event *events, size_t count,
                const uint64_t *fields)
{
    struct event_batch batch = {1, count, events, fields};
    writer_add_events(part->writer, &batch);
    totals_add_events(part->totals, &batch);
    defs_run(&part->defs)->events += count;
}

static void define(struct rank_part *part, uint32_t rank, size_t ranks)
{
    const struct site_of_rank *site = &part->site;
    struct defs *defs = &part->defs;
    struct def_run *run = defs_run(defs);
    run->host = defs_string(defs, site->host);
    run->boot_id = defs_string(defs, "one boot");
    run->started_unix_ns = JOB_UNIX_NS + (uint64_t)(int64_t)(site->start_ns + site->ahead_ns);
    run->start_cycles = 1000 + 4 * (uint64_t)(site->start_ns / site->tick_ns);
    run->recording = site->recording ? site->recording : 1;
    run->for_ranks = 1;
    defs_add(defs, DEFS_ANCHOR, &(struct def_anchor){0, 5});
    defs_add(defs, DEFS_ANCHOR, &(struct def_anchor){1000000, 5 + (uint64_t)(1e6 * site->tick_ns)});
    defs_add(defs, DEFS_PROCESS,
             &(struct def_process){.pid = 100,
                                   .name = "app",
                                   .job = 7,
                                   .rank = rank,
                                   .ranks = ranks,
                                   .begin = ticks_at(site, JOB_BEGIN_NS),
                                   .joined = ticks_at(site, JOB_JOIN_NS)});
    defs_add(defs, DEFS_THREAD, &(struct def_thread){1, 100, 0, "app", .entry = 0});
    defs_add(defs, DEFS_MODULE, &(struct def_module){site->host, "app", .build_id = "ab12"});
    for (uint32_t i = 0; i < rank % 3; i++) {
        defs_add(defs, DEFS_SITE, &(struct def_site){1, i, .function = "other"});
        defs_add(defs, DEFS_REGION, &(struct def_region){.name = i ? "second" : "first"});
        defs_add(defs, DEFS_COMMUNICATOR, &(struct def_communicator){.key = 50 + i});
    }
    // Rank 0 knows neither the line nor the members.
    uint32_t place = defs_add(defs, DEFS_SITE,
                              &(struct def_site){1, 64, "main", rank ? "app.c" : "", rank ? 9 : 0});
    part->call =
        defs_add(defs, DEFS_REGION,
                 &(struct def_region){"call", place, ROLE_CALL, MODEL_MPI, .state = STATE_SYNC});
    char members[32];
    snprintf(members, sizeof members, "0-%zu", ranks - 1);
    part->world =
        defs_add(defs, DEFS_COMMUNICATOR,
                 &(struct def_communicator){3, 7, MODEL_MPI, COMMUNICATOR_WORLD, .size = ranks,
                                            .members = rank ? members : ""});
}

void job_begin(struct made_job *job, struct bed *bed, const struct site_of_rank *sites,
               size_t count)
{
    struct weft_error err;
    assert_true(recording_remove(bed->folder, &err));
    *job = (struct made_job){0};
    vector_extend(&job->ranks, count);
    for (uint32_t rank = 0; rank < count; rank++) {
        struct rank_part *part = &job->ranks.items[rank];
        part->site = sites[rank];
        part->site.tick_ns = part->site.tick_ns > 0 ? part->site.tick_ns : 1;
        defs_init(&part->defs);
        assert_true(writer_open_part(bed->folder, rank, NO_CAP, &part->defs, &part->writer, &err));
        define(part, rank, count);
        part->totals = totals_new(&part->defs);
        put(part, &(struct event){ticks_at(&part->site, JOB_BEGIN_NS), EVENT_THREAD_BEGIN, 0}, 1,
            &(uint64_t){0});
    }
}

void job_call(struct made_job *job, uint32_t rank, double began_ns, double ended_ns, uint32_t kind,
              const uint64_t *fields)
{
    struct rank_part *part = &job->ranks.items[rank];
    uint64_t own[RECORD_MAX_FIELDS], end = ticks_at(&part->site, ended_ns);
    memcpy(own, fields, sizeof own);
    if (own[0] && record_layout(kind)->fields[0].type == FIELD_COMMUNICATOR)
        own[0] = part->world;
    const struct event events[] = {{ticks_at(&part->site, began_ns), EVENT_ENTER, part->call},
                                   {end, kind, 0},
                                   {end, EVENT_LEAVE, 0}};
    put(part, events, COUNT_OF(events), own);
}

void job_flush(struct made_job *job)
{
    VECTOR_EACH (part, &job->ranks)
        writer_flush(part->writer);
}

void job_end(struct made_job *job, double end_ns)
{
    VECTOR_EACH (part, &job->ranks) {
        struct def_run *run = defs_run(&part->defs);
        run->end = ticks_at(&part->site, end_ns);
        run->finished = 1;
        run->ending = run->ending ? run->ending : ENDING_EXITED;
        put(part, &(struct event){run->end, EVENT_THREAD_END, 0}, 1, &(uint64_t){0});
        WEFT_SCOPED(buffer_fini) struct buffer totals = {0};
        totals_encode(part->totals, run->end, &totals);
        struct weft_error err;
        assert_true(writer_close(part->writer, &totals, &err));
        totals_free(part->totals);
        defs_fini(&part->defs);
    }
    vector_fini(&job->ranks);
}
