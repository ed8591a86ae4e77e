// Writes a trace in Perfetto's own format.
#include "output/perfetto/reel.h"
#include "output/staging.h"

#include <unistd.h>

static void reel_fini(struct reel *reel)
{
    for (size_t id = 0; reel->strips && id < reel->tracks.all.count; id++) {
        vector_fini(&reel->strips[id].open);
        vector_fini(&reel->strips[id].callers);
    }
    void *arrays[] = {reel->strips, reel->looks, reel->gauges.items, reel->stack.items,
                      reel->scratch.items};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    struct map *maps[] = {&reel->interned, &reel->known, &reel->system_ids, &reel->gauge_numbers,
                          &reel->numbers};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_fini(maps[i]);
    tracks_fini(&reel->tracks);
}

static void write_packets(struct reel *reel, int fd)
{
    reel->strips = memory_zeroed(reel->tracks.all.count, sizeof *reel->strips);
    reel->looks = memory_zeroed(reel->defs->regions.count, sizeof *reel->looks);
    reel->last_uuid = reel->tracks.all.count;
    reel_begin(reel, fd);
    reel_define_root(reel);
    reel_add_tracks(reel);
    reel_add_parked(reel);
    reel_add_switches(reel);
    reel_end(reel);
}

static void add_remarks(const struct reel *reel)
{
    struct export_job *job = reel->job;
    export_remark_on_tracks(job, &reel->tracks);
    export_remark(job, reel->tracks.trackless,
                  "user-level threads that have no track, and show only on their kernel threads");
    export_remark(job, reel->summed_calls, "calls that were only counted, and have no slices");
    export_remark_on_turns(job);
    export_remark(job, reel->too_deep, "calls nested too deeply for Perfetto, and left out");
    export_remark(job, reel->unwritten_values, "values that Perfetto cannot show, such as NaN");
    export_remark_on_losses(job);
}

bool export_perfetto(struct export_job *job, struct weft_error *err)
{
    *err = (struct weft_error){0};
    WEFT_SCOPED(staging_fini) struct staging staging = {0};
    if (!trace_align(job->trace, err) ||
        !staging_begin_file(&staging, job->path, job->overwrite, err))
        return false;
    WEFT_SCOPED(reel_fini)
    struct reel reel = {
        .job = job,
        .defs = trace_defs(job->trace),
        .tracks = {job->trace, job->choice ? *job->choice : TRACK_CHOICE_DEFAULT, staging.folder,
                   job->cancel, .err = err},
        .ns_per_tick = defs_seconds_per_tick(trace_defs(job->trace)) * 1e9,
    };
    int fd = tracks_make(&reel.tracks) ? staging_create(&staging, 0, err) : -1;
    if (fd < 0)
        return false;
    write_packets(&reel, fd);
    if (close(fd) && !err->code)
        error_set_errno(err, "cannot write the file");
    if (!tracks_failed(&reel.tracks) && !job->threads)
        export_refuse_empty(&reel.tracks.choice, err);
    if (err->code)
        return false;
    add_remarks(&reel);
    return staging_publish(&staging, err);
}
