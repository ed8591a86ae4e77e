// What a recording lacks, so that no verdict rests on an event's absence without right.
#include "analysis/check/inspection.h"

#include "base/words.h"

static const char *first_note(const struct defs *defs, enum note_level level)
{
    VECTOR_EACH (note, &defs->notes)
        if (note->level == level)
            return note->text;
    return NULL;
}

static const char *find_holes(struct inspection *inspection)
{
    const struct defs *defs = inspection->defs;
    if (defs_run(defs)->totals_only)
        return "the recording has no events; record without --profile-only";
    VECTOR_EACH (process, &defs->processes)
        if (process->attached)
            return "the recording began while the program was running";
    VECTOR_EACH (job, &inspection->analysis.roster.jobs)
        if (job->count < job->size)
            return "some ranks are not in the recording";
    if (defs->threads.count < 2)
        return "no process was measured";
    // One that was only cut short has a note too.
    bool is_cut = !defs_run(defs)->finished || defs_run(defs)->events_until;
    size_t losses = 0;
    VECTOR_EACH (note, &defs->notes)
        losses += note->level == NOTE_LOST;
    return losses > is_cut ? first_note(defs, NOTE_LOST) : NULL;
}

static const char *find_ending(struct inspection *inspection)
{
    const struct def_run *run = defs_run(inspection->defs);
    if (run->events_until)
        return inspection_printf(
            inspection, "events were stored only for the first %s; record with a larger --max-size",
            word_seconds(seconds(&inspection->analysis, run->events_until)).text);
    if (!run->finished)
        return "the recording is still being written, or was cut short";
    if (*run->tool)
        return inspection_printf(inspection, "%s wrote the trace, and may have left events out",
                                 run->tool);
    return first_note(inspection->defs, NOTE_MISSING);
}

static void lose_region(struct inspection *inspection, uint64_t region)
{
    inspection->lacks.regions[region] = true;
    inspection->lacks.groups |= 1u << inspection->defs->regions.items[region].group;
}

void omissions_init(struct inspection *inspection)
{
    const struct defs *defs = inspection->defs;
    inspection->lacks = (struct omissions){
        .holes = find_holes(inspection),
        .ending = find_ending(inspection),
        .regions = memory_zeroed(defs->regions.count, sizeof(bool)),
        .entered = memory_zeroed(defs->regions.count, sizeof(bool)),
        .returns = memory_zeroed(defs->regions.count, sizeof(bool)),
    };
    VECTOR_EACH (probe, &defs->probes)
        lose_region(inspection, probe->region);
}

// Each hold that has no events is counted where it is taken. So a release that was only counted,
// as the inner ones of a recursive mutex always are, hides nothing about any lock.
static void lose_untraced(struct inspection *inspection, uint64_t id)
{
    const struct def_region *region = &inspection->defs->regions.items[id];
    if (GROUPS_OF_LOCKS >> region->group & 1 && strstr(region->name, "_unlock"))
        inspection->lacks.regions[id] = true;
    else
        lose_region(inspection, id);
}

void omissions_take(struct inspection *inspection, const struct event_batch *batch,
                    const struct event *event)
{
    struct omissions *lacks = &inspection->lacks;
    const uint64_t *fields = batch->fields + event->id;
    switch (event->kind) {
    case EVENT_CALLS: // without a budget, these are polls that found nothing
        lacks->regions[fields[0]] = true;
        if (defs_run(inspection->defs)->budget_ppm)
            lose_region(inspection, fields[0]);
        break;
    case EVENT_UNTRACED:
        lose_untraced(inspection, fields[0]);
        break;
    case EVENT_TRAFFIC:
        lose_region(inspection, fields[0]);
        break;
    case EVENT_LOCK_BRIEF:
        lose_region(inspection, EVENT_FIELDS(batch, event, LOCK_BRIEF)->region);
        break;
    case EVENT_HOOKS_OUT:
        lacks->groups_out |= fields[0] < GROUP_LIMIT ? 1u << fields[0] : 0;
        lacks->groups |= lacks->groups_out;
        break;
    case EVENT_MEASURE_OFF:
        lacks->holes = lacks->holes ? lacks->holes : "measuring was off for a part of the run";
        break;
    default:
        break;
    }
}

void omissions_fini(struct omissions *lacks)
{
    free(lacks->regions);
    free(lacks->entered);
    free(lacks->returns);
}

const char *omissions_within(struct inspection *inspection, uint32_t groups, const char *calls)
{
    if (inspection->lacks.holes || !(inspection->lacks.groups & groups))
        return inspection->lacks.holes;
    return inspection_printf(inspection,
                             "the budget left some %s untraced; record with --budget off", calls);
}

const char *omissions_of(struct inspection *inspection, uint32_t groups, const char *calls)
{
    const char *why = omissions_within(inspection, groups, calls);
    return why ? why : inspection->lacks.ending;
}

const char *omissions_of_end(struct inspection *inspection, uint64_t process)
{
    const struct def_process *row = &inspection->defs->processes.items[process];
    if (defs_run(inspection->defs)->events_until)
        return inspection->lacks.ending;
    if (row->aborted)
        return "the job was aborted";
    if (row->ending == ENDING_SIGNALED)
        return "the program was killed";
    return row->ending == ENDING_EXITED || row->ending == ENDING_REPLACED
               ? NULL
               : "the recording ends before the program does";
}
