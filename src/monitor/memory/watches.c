// Static mode: the filters and triggers of each --watch. Triggers act on each thread by itself, so
// that what is counted does not depend on how the threads happened to interleave.
#include "monitor/memory/books.h"
#include "monitor/memory/threads.h"

#include <fnmatch.h>
#include <stdio.h>

static struct def_watch *row_of(struct monitor *monitor, size_t index)
{
    monitor->memory->has_news = true;
    return &monitor->defs.watches.items[index + 1];
}

void watches_start(struct monitor *monitor)
{
    const struct memory_options *options = &monitor->options->memory;
    struct run_memory *run = monitor->memory;
    struct def_watch row = {.shift = options->shift, .counters = options->counters};
    VECTOR_EACH (text, &options->watches) {
        struct watch_spec *spec = &run->specs[run->watch_count++];
        struct weft_error checked_already;
        watch_parse(*text, spec, &checked_already);
        run->has_triggers |= *spec->inside || *spec->start || *spec->stop;
        row.text = *text;
        defs_add(&monitor->defs, DEFS_WATCH, &row);
    }
    if (!run->watch_count)
        defs_add(&monitor->defs, DEFS_WATCH, &row);
}

static bool misses_a_trigger(const struct run_memory *run, uint32_t index)
{
    const struct watch_spec *spec = &run->specs[index];
    return (*spec->inside && !(run->met.inside >> index & 1)) ||
           (*spec->start && !(run->met.start >> index & 1)) ||
           (*spec->stop && !(run->met.stop >> index & 1));
}

// A symmetric variable that is too large for watchpoints still has all its one-sided accesses.
void watches_publish(struct monitor *monitor)
{
    struct run_memory *run = monitor->memory;
    for (uint32_t i = 0; run->has_news && i < run->watch_count; i++) {
        struct def_watch *row = row_of(monitor, i);
        const char *of_loads =
            row->rma > row->samples && !row->hits ? NULL : run->doubts[i].of_loads;
        const char *why = run->doubts[i].of_all ? run->doubts[i].of_all : of_loads;
        if (!why && row->found && misses_a_trigger(run, i))
            why = "its trigger was never seen: not called, inlined or not probed";
        row->doubt = why ? why : "";
        defs_touch(&monitor->defs, DEFS_WATCH, i + 1);
    }
    run->has_news = false;
}

const struct watch_spec *intake_watch(struct monitor *monitor, size_t index)
{
    return &monitor->memory->specs[index];
}

void intake_watch_found(struct monitor *monitor, size_t index)
{
    row_of(monitor, index)->found = 1;
}

static void doubt(struct monitor *monitor, const char **first, const char *why)
{
    *first = *first ? *first : defs_string(&monitor->defs, why);
    monitor->memory->has_news = true;
}

void intake_watch_doubt(struct monitor *monitor, size_t index, const char *why)
{
    doubt(monitor, &monitor->memory->doubts[index].of_loads, why);
}

void watch_doubt_all(struct monitor *monitor, size_t index, const char *why)
{
    doubt(monitor, &monitor->memory->doubts[index].of_all, why);
}

static bool matches(const char *glob, const char *name)
{
    return *glob && *name && (!strcmp(glob, name) || !fnmatch(glob, name, 0));
}

static bool names_window(const struct defs *defs, const struct watch_spec *spec, uint32_t window)
{
    const struct def_window *def = &defs->windows.items[window];
    if (spec->kind != WATCH_WINDOW)
        return spec->kind == WATCH_VARIABLE && !strcmp(spec->name, def->name);
    char number[16];
    snprintf(number, sizeof number, "#%u", window);
    return matches(spec->name, def->name) || matches(spec->name, number) ||
           matches(spec->name, defs->sites.items[def->site].function);
}

uint32_t watches_of_window(struct monitor *monitor, uint32_t window)
{
    struct run_memory *run = monitor->memory;
    vector_extend(&run->windows, (size_t)window + 1);
    struct known_window *known = &run->windows.items[window];
    const char *name = monitor->defs.windows.items[window].name;
    if (known->named == name)
        return known->watches;
    known->named = name;
    for (size_t i = 0; i < run->watch_count; i++) {
        if (names_window(&monitor->defs, &run->specs[i], window)) {
            known->watches |= 1u << i;
            intake_watch_found(monitor, i);
        }
    }
    return known->watches;
}

// A construct goes by the name of its function too, so that a team's workers are inside that.
static bool names_region(const struct defs *defs, const char *glob, uint32_t id)
{
    const struct def_region *region = &defs->regions.items[id];
    return matches(glob, region->name) || (region->role >= ROLE_PARALLEL &&
                                           matches(glob, defs->sites.items[region->site].function));
}

static struct region_triggers triggers_of(struct monitor *monitor, uint32_t region)
{
    struct run_memory *run = monitor->memory;
    vector_extend(&run->regions, (size_t)region + 1);
    struct region_triggers *known = &run->regions.items[region];
    for (size_t i = 0; !known->is_known && i < run->watch_count; i++) {
        known->inside |= names_region(&monitor->defs, run->specs[i].inside, region) << i;
        known->start |= names_region(&monitor->defs, run->specs[i].start, region) << i;
        known->stop |= names_region(&monitor->defs, run->specs[i].stop, region) << i;
    }
    if (!known->is_known && (known->inside | known->start | known->stop)) {
        run->met.inside |= known->inside;
        run->met.start |= known->start;
        run->met.stop |= known->stop;
        run->has_news = true;
    }
    known->is_known = true;
    return *known;
}

static bool is_between_triggers(const struct watch_spec *spec, const struct thread_watch *state)
{
    return (state->has_started || !*spec->start) && !state->has_stopped;
}

static void see_call(struct monitor *monitor, struct thread_memory *own, const struct event *event)
{
    struct region_triggers triggers = triggers_of(monitor, event->id);
    own->depth += event->kind != EVENT_CALL;
    for (size_t i = 0; (triggers.inside | triggers.start | triggers.stop) >> i; i++) {
        struct thread_watch *state = &own->watches[i];
        bool is_new = event->kind != EVENT_RESUME;
        bool counts = is_between_triggers(intake_watch(monitor, i), state);
        if (triggers.inside >> i & 1 && event->kind == EVENT_CALL) {
            watch_doubt_all(monitor, i, "the returns of its trigger could not be caught");
        } else if (triggers.inside >> i & 1 && !state->inside_from) {
            state->inside_from = own->depth;
            row_of(monitor, i)->starts++;
        }
        if (is_new && counts && triggers.stop >> i & 1) {
            state->has_stopped = true;
        } else if (!counts && triggers.start >> i & 1 && (is_new || !state->has_started)) {
            state->has_started = true;
            state->has_stopped = false;
            row_of(monitor, i)->starts++;
        }
    }
}

static void see_untraced(struct monitor *monitor, uint32_t region)
{
    struct region_triggers triggers = triggers_of(monitor, region);
    for (size_t i = 0; i < monitor->memory->watch_count; i++)
        if ((triggers.inside | triggers.start | triggers.stop) >> i & 1)
            watch_doubt_all(monitor, i, "the budget left calls of its trigger untraced");
}

static void see_events(struct monitor *monitor, struct thread_memory *own,
                       const struct event_batch *batch)
{
    for (; own->events_seen < batch->count; own->events_seen++) {
        const struct event *event = &batch->events[own->events_seen];
        if (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND) {
            for (size_t i = 0; i < monitor->memory->watch_count; i++)
                if (own->watches[i].inside_from == own->depth)
                    own->watches[i].inside_from = 0;
            own->depth--;
        } else if (event->kind < EVENT_FIRST_RECORD) {
            see_call(monitor, own, event);
        } else if (event->kind == EVENT_UNTRACED || event->kind == EVENT_CALLS) {
            see_untraced(monitor, (uint32_t)batch->fields[event->id]);
        }
    }
}

void memory_see_events(struct monitor *monitor, struct stream *stream,
                       const struct event_batch *batch)
{
    if (!monitor->memory || !monitor->memory->has_triggers)
        return;
    struct thread_memory *own = memory_of_thread(monitor, stream);
    see_events(monitor, own, batch);
    own->events_seen = 0;
}

bool watch_admits(const struct monitor *monitor, size_t index, const struct stream *stream,
                  const struct touch *touch)
{
    const struct watch_spec *spec = &monitor->memory->specs[index];
    const struct defs *defs = &monitor->defs;
    return spec->operations >> touch->operation & 1 &&
           number_set_has(&spec->ranks, defs->processes.items[stream->process->def].rank) &&
           number_set_has(&spec->threads, defs->threads.items[stream->stack.thread].number) &&
           (!spec->targets.count ||
            (touch->owner && number_set_has(&spec->targets, touch->owner - 1)));
}

bool watch_count(struct monitor *monitor, size_t index, struct stream *stream,
                 enum touch_source source)
{
    const struct watch_spec *spec = intake_watch(monitor, index);
    struct thread_memory *own = memory_of_thread(monitor, stream);
    const struct stack *stack = &stream->stack;
    if (monitor->memory->has_triggers)
        see_events(
            monitor, own,
            &(struct event_batch){stack->thread, stack->event_count, stack->events, stack->fields});
    struct thread_watch *state = &own->watches[index];
    uint64_t *seen = &state->seen[source == SOURCE_SAMPLE];
    if ((*spec->inside && !state->inside_from) || !is_between_triggers(spec, state) ||
        ++*seen <= spec->after || *seen - spec->after > spec->limit)
        return false;
    struct def_watch *row = row_of(monitor, index);
    ++*(source_is_rma(source) ? &row->rma : source == SOURCE_SAMPLE ? &row->samples : &row->hits);
    return true;
}
