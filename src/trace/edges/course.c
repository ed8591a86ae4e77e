#include "trace/edges/marks.h"

#include <math.h>

// Each thread has up to two blocks in memory.
static size_t block_words(size_t threads)
{
    return threads <= 256 ? 8192 : threads <= 2048 ? 2048 : 512;
}

bool course_begin(struct trace *trace, const struct course_plan *plan, struct course *out,
                  struct weft_error *err)
{
    const struct defs *defs = trace_defs(trace);
    size_t threads = defs->threads.count;
    *out = (struct course){.defs = defs};
    static const enum defs_table limited[] = {DEFS_THREAD, DEFS_REGION, DEFS_SITE,
                                              DEFS_OBJECT, DEFS_WINDOW, DEFS_COMMUNICATOR};
    for (size_t i = 0; i < COUNT_OF(limited); i++)
        if (defs_count(defs, limited[i]) >= RANK_LIMIT)
            return weft_fail(err, WEFT_ERR_UNSUPPORTED,
                             "it has %u or more threads, regions, sites, objects, windows or "
                             "communicators",
                             RANK_LIMIT);
    out->threads = memory_zeroed(threads, sizeof *out->threads);
    out->shelf = out->acts.shelf = shelf_new(block_words(threads), plan->memory_bytes);
    out->acts.growing = true;
    out->strands = NEW(struct strands);
    *out->strands = (struct strands){memory_zeroed(threads, sizeof(struct tape)),
                                     memory_zeroed(threads, sizeof(uint64_t))};
    for (size_t thread = 0; thread < threads; thread++)
        out->strands->tapes[thread].shelf = out->shelf;
    return strands_write(trace, plan, out, out->strands, err) && shelf_is_sound(out->shelf, err);
}

void course_fini(struct course *course)
{
    if (course->strands) {
        for (size_t thread = 0; thread < course->defs->threads.count; thread++)
            tape_fini(&course->strands->tapes[thread]);
        free(course->strands->tapes);
        free(course->strands->creations);
        free(course->strands);
    }
    tape_fini(&course->acts);
    shelf_free(course->shelf);
    vector_fini(&course->activities);
    vector_fini(&course->places);
    free(course->threads);
    *course = (struct course){0};
}

uint64_t course_ticks(const struct course *course, double seconds)
{
    return (uint64_t)fmin(round(seconds / defs_seconds_per_tick(course->defs)), 0x1p62);
}
