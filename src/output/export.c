#include "output/export.h"

#include "output/words.h"

#include <inttypes.h>

void export_remark(struct export_job *job, uint64_t count, const char *what)
{
    if (count)
        vector_push(&job->remarks, memory_printf("%s: %s", what, word_count(count).text));
}

void export_remark_on_tracks(struct export_job *job, const struct tracks *tracks)
{
    uint64_t tasks = 0;
    size_t count = tracks->all.count - trace_defs(job->trace)->threads.count;
    VECTOR_EACH (track, &tracks->all)
        tasks += track->tasks;
    if (tasks)
        vector_push(&job->remarks, memory_printf("and of %" PRIu64 " task%s, on %zu track%s", tasks,
                                                 plural(tasks), count, plural(count)));
}

void export_remark_on_turns(struct export_job *job)
{
    uint64_t limited = 0;
    VECTOR_EACH (probe, &trace_defs(job->trace)->probes)
        limited += probe->turns_ticks || probe->out_ticks;
    export_remark(job, limited, "functions and calls that the budget left unseen for a while");
}

void export_remark_on_losses(struct export_job *job)
{
    const struct defs *defs = trace_defs(job->trace);
    if (defs_run(defs)->events_until)
        vector_push(&job->remarks, memory_printf("events were stored only for the first %.3f s",
                                                 defs_seconds_per_tick(defs) *
                                                     (double)defs_run(defs)->events_until));
    VECTOR_EACH (note, &defs->notes)
        if (note->level == NOTE_LOST)
            vector_push(&job->remarks, memory_text(note->text));
}

void export_refuse_empty(const struct track_choice *choice, struct weft_error *err)
{
    error_set(err, WEFT_ERR_USAGE, "%s",
              choice->begin || choice->end != UINT64_MAX || choice->threads
                  ? "the selection has no events"
                  : "the recording has no events that can be read; 'weft report' says why");
}

void export_count_untraced(const struct defs *defs, untraced_listener *listen, void *state)
{
    WEFT_SCOPED(memory_drop)
    uint64_t *counts = memory_zeroed(defs->processes.count, sizeof *counts);
    WEFT_SCOPED(memory_drop) bool *is_out = memory_zeroed(defs->probes.count, sizeof *is_out);
    VECTOR_EACH (change, &defs->switches) {
        const struct def_probe *probe = &defs->probes.items[change->probe];
        bool goes_out = change->state != PROBE_TRACED;
        if (goes_out == is_out[change->probe] ||
            defs->regions.items[probe->region].role != ROLE_FUNCTION)
            continue;
        is_out[change->probe] = goes_out;
        counts[probe->process] += goes_out ? 1 : UINT64_MAX;
        listen(state, (uint32_t)probe->process, change->time, counts[probe->process]);
    }
}

void export_job_fini(struct export_job *job)
{
    VECTOR_EACH (remark, &job->remarks)
        free(*remark);
    vector_fini(&job->remarks);
}
