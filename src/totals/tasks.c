// User-level threads. A stretch on a thread is added up at its end, by when its task has a name.
#include "format/tasks.h"
#include "totals/strand.h"

#include <math.h>

static uint64_t process_of(const struct tally *tally)
{
    return tally->defs->threads.items[tally->strand->thread].process;
}

// The thread's own waits, less Weft's pauses.
static uint64_t waited(const struct strand *strand)
{
    return strand->states[STATE_SYNC] + strand->states[STATE_IO] + strand->states[STATE_SLEEP];
}

static struct total_task_list *single_row(const struct tally *tally, uint64_t task, uint64_t entry)
{
    return TABLE_ROW_AT(tally->tables, task_list, (uint32_t)task, process_of(tally), entry);
}

static void add_absence(const struct tally *tally, const struct record_TASK_IN *in, bool finished)
{
    struct total_task_kinds *kind = TABLE_ROW(tally->tables, task_kinds, in->entry, 0);
    bool is_unsure = in->flags & TASK_IN_UNSURE;
    kind->ready += in->ready;
    kind->blocked += in->blocked;
    kind->unsure_ready += is_unsure ? in->ready : 0;
    kind->unsure_blocked += is_unsure ? in->blocked : 0;
    raise_to(&kind->ready_max, is_unsure ? 0 : in->ready);
    if (is_unsure || (!in->blocked && !in->object))
        return;
    bool woken = in->flags & TASK_IN_WOKEN;
    struct total_task_waits *wait = TABLE_ROW_AT(tally->tables, task_waits, in->object,
                                                 woken ? in->waker_entry : 0, woken, in->entry);
    wait->waits++;
    wait->unfinished += !finished;
    wait->blocked += in->blocked;
    raise_to(&wait->longest, in->blocked);
}

static void end_stretch(const struct tally *tally, const struct record_TASK_OUT *out)
{
    struct strand *strand = tally->strand;
    struct stretch_of_task *stretch = &strand->stretch;
    if (!stretch->task)
        return;
    struct record_TASK_IN *in = &stretch->arrival;
    uint64_t clock = strand_clock(strand), waits = waited(strand);
    uint64_t ticks = clock > stretch->began ? clock - stretch->began : 0;
    uint64_t held = waits > stretch->waited_before ? waits - stretch->waited_before : 0;
    bool is_seen = in->flags & TASK_IN_SEEN;
    in->entry = stretch->entry;
    add_absence(tally, in, true);

    struct total_task_kinds *kind = TABLE_ROW(tally->tables, task_kinds, stretch->entry, 0);
    kind->running += ticks;
    kind->held += held < ticks ? held : ticks;
    kind->unsure_running += stretch->is_unsure ? ticks : 0;
    kind->switches += is_seen;
    kind->inferred_switches += !is_seen;
    kind->migrations += (in->flags & TASK_IN_MIGRATED) != 0;
    kind->samples += strand->timer_samples - stretch->samples_before;
    kind->ended += out && out->state == TASK_ENDED;
    tables_add(tally->tables, TABLE_task_threads,
               &(struct total_task_threads){strand->thread, 0, ticks, held < ticks ? held : ticks,
                                            stretch->is_unsure ? ticks : 0, is_seen});
    if (!stretch->is_unsure)
        tables_add(tally->tables, TABLE_task_stretches,
                   &(struct total_task_stretches){out ? out->site : 0, stretch->entry, 1,
                                                  stretch->task, ticks});
    struct total_task_list *single = single_row(tally, stretch->task, stretch->entry);
    single->running += ticks;
    single->ready += in->ready;
    single->blocked += in->blocked;
    single->switches += is_seen;
    single->unsure += stretch->is_unsure || !is_seen || in->flags & TASK_IN_UNSURE;
    stretch->task = 0;
}

void tasks_cut_stretch(const struct tally *tally)
{
    end_stretch(tally, NULL);
}

// A recursive function is away once.
static void add_away(const struct tally *tally, const struct record_TASK_IN *in)
{
    struct strand *strand = tally->strand;
    size_t count = strand->frames.count, first = in->depth < count ? count - in->depth : 1;
    uint64_t ticks = in->blocked + in->ready;
    for (size_t depth = first; ticks && depth < count; depth++) {
        struct slot *slot = &strand->slots.items[strand->frames.items[depth].place.slot];
        if (!slot->listed && slot->region) {
            struct total_task_away *row = TABLE_ROW(tally->tables, task_away, 0, slot->region);
            row->away += ticks;
            row->unsure += in->flags & TASK_IN_UNSURE || !(in->flags & TASK_IN_SEEN) ? ticks : 0;
        }
        slot->listed = true;
    }
    for (size_t depth = first; depth < count; depth++)
        strand->slots.items[strand->frames.items[depth].place.slot].listed = false;
}

static void begin_stretch(const struct tally *tally, const struct record_TASK_IN *in)
{
    struct strand *strand = tally->strand;
    struct stretch_of_task *stretch = &strand->stretch;
    end_stretch(tally, NULL);
    add_away(tally, in);
    *stretch = (struct stretch_of_task){.task = in->task,
                                        .entry = (uint32_t)in->entry,
                                        .is_unsure = stretch->hooks_are_out,
                                        .hooks_are_out = stretch->hooks_are_out,
                                        .arrival = *in,
                                        .began = strand_clock(strand),
                                        .waited_before = waited(strand),
                                        .samples_before = strand->timer_samples};
}

static void add_name(const struct tally *tally, const struct record_TASK_NAME *name)
{
    if (name->task == tally->strand->stretch.task)
        tally->strand->stretch.entry = (uint32_t)name->entry;
    struct total_task_kinds *kind = TABLE_ROW(tally->tables, task_kinds, name->entry, 0);
    kind->count++;
    kind->inferred += name->origin == TASK_INFERRED;
    TABLE_ROW_AT(tally->tables, task_origins, name->site, name->parent_entry, name->function,
                 name->entry)
        ->count++;
    if (name->name)
        TABLE_ROW_AT(tally->tables, task_names, (uint32_t)name->task, process_of(tally), name->name)
            ->count++;
}

static void add_left(const struct tally *tally, const struct record_TASK_LEFT *left)
{
    add_absence(tally,
                &(struct record_TASK_IN){.entry = left->entry,
                                         .blocked = left->blocked,
                                         .ready = left->ready,
                                         .object = left->object,
                                         .flags = left->flags & TASK_IN_UNSURE},
                false);
    struct total_task_kinds *kind = TABLE_ROW(tally->tables, task_kinds, left->entry, 0);
    kind->ended += left->state == TASK_ENDED;
    kind->unsure_ends += (left->flags & TASK_IN_UNSURE) != 0;
    struct total_task_list *single = single_row(tally, left->task, left->entry);
    single->ready += left->ready;
    single->blocked += left->blocked;
    single->unsure += (left->flags & TASK_IN_UNSURE) != 0;
}

static void add_value(const struct tally *tally, const struct record_VALUE *record)
{
    double value;
    memcpy(&value, &record->bits, sizeof value);
    if (tally->strand->stretch.task && isfinite(value))
        tables_add(tally->tables, TABLE_task_values,
                   &(struct total_task_values){tally->strand->stretch.entry, record->name, 1, value,
                                               value, value});
}

void tasks_add_record(const struct tally *tally, const struct event_batch *batch,
                      const struct event *event)
{
    struct stretch_of_task *stretch = &tally->strand->stretch;
    switch (event->kind) {
    case EVENT_TASK_NAME:
        add_name(tally, EVENT_FIELDS(batch, event, TASK_NAME));
        break;
    case EVENT_TASK_OUT:
        end_stretch(tally, EVENT_FIELDS(batch, event, TASK_OUT));
        break;
    case EVENT_TASK_IN:
        begin_stretch(tally, EVENT_FIELDS(batch, event, TASK_IN));
        break;
    case EVENT_TASK_LEFT:
        add_left(tally, EVENT_FIELDS(batch, event, TASK_LEFT));
        break;
    case EVENT_VALUE:
        add_value(tally, EVENT_FIELDS(batch, event, VALUE));
        break;
    case EVENT_HOOKS_OUT:
    case EVENT_HOOKS_IN:
        if (batch->fields[event->id] == GROUP_TASK_SWITCH) {
            stretch->hooks_are_out = event->kind == EVENT_HOOKS_OUT;
            stretch->is_unsure = true;
        }
        break;
    default:
        break;
    }
}
