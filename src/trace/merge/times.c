// Puts the times in a part's definitions and events on the recording's axis.
#include "trace/merge/merge.h"

// For a column in which 0 means "never".
static uint64_t time_if_any(const struct part *part, uint64_t ticks)
{
    uint64_t time = ticks ? part_time(part, ticks) : 0;
    return ticks && !time ? 1 : time;
}

static void move_probes(struct defs *defs, const struct part *part)
{
    for (size_t id = 1; id < part->defs.probes.count; id++) {
        const struct def_probe *own = &part->defs.probes.items[id];
        struct def_probe *row = &defs->probes.items[part->ids[DEFS_PROBE][id]];
        row->limited = part_time(part, own->limited);
        row->counted_ticks = clock_span(part->clock, own->counted_ticks);
        row->turns_ticks = clock_span(part->clock, own->turns_ticks);
        row->out_ticks = clock_span(part->clock, own->out_ticks);
        row->window_ticks = clock_span(part->clock, own->window_ticks);
    }
    for (size_t id = 1; id < part->defs.switches.count; id++)
        defs->switches.items[part->ids[DEFS_SWITCH][id]].time =
            part_time(part, part->defs.switches.items[id].time);
}

static void move_processes(struct defs *defs, const struct part *part)
{
    for (size_t id = 1; id < part->defs.processes.count; id++) {
        const struct def_process *own = &part->defs.processes.items[id];
        struct def_process *row = &defs->processes.items[part->ids[DEFS_PROCESS][id]];
        row->begin = part_time(part, own->begin);
        row->end = time_if_any(part, own->end);
        row->joined = time_if_any(part, own->joined);
    }
    for (size_t id = 1; id < part->defs.mappings.count; id++) {
        const struct def_mapping *own = &part->defs.mappings.items[id];
        struct def_mapping *row = &defs->mappings.items[part->ids[DEFS_MAPPING][id]];
        row->begin = part_time(part, own->begin);
        row->end = time_if_any(part, own->end);
    }
}

static void move_stances(struct defs *defs, const struct part *part)
{
    for (size_t id = 1; id < part->defs.stances.count; id++)
        defs->stances.items[part->ids[DEFS_STANCE][id]].since =
            part_time(part, part->defs.stances.items[id].since);
    for (size_t id = 1; id < part->defs.controls.count; id++)
        defs->controls.items[part->ids[DEFS_CONTROL][id]].time =
            part_time(part, part->defs.controls.items[id].time);
}

static void move_experiments(struct defs *defs, const struct part *part)
{
    for (size_t id = 1; id < part->defs.experiments.count; id++) {
        const struct def_experiment *own = &part->defs.experiments.items[id];
        struct def_experiment *row = &defs->experiments.items[part->ids[DEFS_EXPERIMENT][id]];
        row->phase_begin = part_time(part, own->phase_begin);
        row->phase_end = time_if_any(part, own->phase_end);
        row->proposed = part_time(part, own->proposed);
        row->decided = part_time(part, own->decided);
        row->observed = clock_span(part->clock, own->observed);
    }
}

void merge_times(struct trace *trace)
{
    VECTOR_EACH (part, &trace->parts) {
        move_processes(trace->defs, *part);
        move_probes(trace->defs, *part);
        move_stances(trace->defs, *part);
        move_experiments(trace->defs, *part);
    }
}

static void move_fields(const struct part *part, const struct record_layout *layout,
                        uint64_t *fields)
{
    for (size_t i = 0; i < layout->field_count; i++) {
        enum field_type type = layout->fields[i].type;
        if (type == FIELD_DURATION)
            fields[i] = clock_span(part->clock, fields[i]);
        else if (type != FIELD_NUMBER)
            fields[i] = part->ids[schema_field_table(type)][fields[i]];
    }
}

size_t merge_events(const struct part *part, struct event *events, size_t count, uint64_t *fields)
{
    const uint32_t *regions = part->ids[DEFS_REGION];
    size_t kept = 0, knot = 0;
    for (size_t i = 0; i < count; i++) {
        struct event event = events[i];
        if (part->other_counters &&
            (event.kind == EVENT_COUNTERS || event.kind == EVENT_COUNTERS_END))
            continue;
        event.time =
            warp_from(&part->clock->warp, &knot, clock_base(part->clock, part->start, event.time));
        if (event.kind < EVENT_FIRST_RECORD)
            event.id = regions[event.id];
        else
            move_fields(part, record_layout(event.kind), fields + event.id);
        events[kept++] = event;
    }
    return kept;
}
