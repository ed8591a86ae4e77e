// The running totals: each thread's strand, and which part of this layer takes each record.
#include "totals/state.h"

#include "totals/data.h"
#include "totals/heap.h"
#include "totals/owners.h"
#include "totals/summed.h"
#include "totals/turns.h"

#include <math.h>

#define MAX_SAMPLED_CALLERS 1024

static const struct place place_outside = {NODE_ROOT, SLOT_OUTSIDE, SLOT_OUTSIDE, STATE_RUNNING,
                                           SLOT_OUTSIDE};
static const struct place place_off = {NODE_VOID, SLOT_VOID, SLOT_VOID, STATE_OFF, SLOT_VOID};

struct totals *totals_new(const struct defs *defs)
{
    struct totals *totals = NEW(struct totals);
    totals->defs = defs;
    calls_init(totals);
    return totals;
}

struct heap_books *totals_heap(struct totals *totals)
{
    return totals->heap = totals->heap ? totals->heap : heap_books_new(totals->defs);
}

void totals_expect_cuts(struct totals *totals)
{
    totals->cut = true;
}

static void strand_free(struct strand *strand)
{
    if (!strand)
        return;
    vector_fini(&strand->frames);
    vector_fini(&strand->slots);
    vector_fini(&strand->spans);
    vector_fini(&strand->holds);
    vector_fini(&strand->sampled_frames);
    vector_fini(&strand->open_slots);
    vector_fini(&strand->sampled_slots);
    vector_fini(&strand->sampled_pairs);
    map_fini(&strand->pair_of_slots);
    vector_fini(&strand->samples);
    vector_fini(&strand->task_values);
    vector_fini(&strand->work_marks);
    map_fini(&strand->slot_of_region);
    map_fini(&strand->sample_of_object);
    turns_free(strand->turns);
    summed_free(strand->summed);
    free(strand);
}

void totals_free(struct totals *totals)
{
    if (!totals)
        return;
    VECTOR_EACH (strand, &totals->strands)
        strand_free(*strand);
    vector_fini(&totals->strands);
    calls_fini(totals);
    counting_free(totals->counting);
    heap_books_free(totals->heap);
    traffic_fini(&totals->traffic);
    tables_fini(&totals->tables);
    free(totals);
}

static struct strand *strand_of(struct totals *totals, uint32_t thread, uint64_t time)
{
    vector_extend(&totals->strands, (size_t)thread + 1);
    if (totals->strands.items[thread])
        return totals->strands.items[thread];
    struct strand *strand = totals->strands.items[thread] = NEW(struct strand);
    strand->thread = thread;
    strand->serial = ++totals->serials;
    strand->begin = strand->now = strand->costs_from = strand->costs_until = time;
    strand->has_company = totals->defs->threads.items[thread].number != 0;
    vector_extend(&strand->slots, SLOT_FIRST);
    vector_push(&strand->frames, (struct frame){.place = place_outside});
    return strand;
}

static void add_io(const struct tally *tally, const struct record_IO *record)
{
    const struct strand *strand = tally->strand;
    struct total_io *io = TABLE_ROW(tally->tables, io, strand->thread,
                                    strand_region(strand, strand->frames.count - 1));
    if (record->operation == IO_READ) {
        io->reads++;
        io->read_bytes += record->bytes;
    } else if (record->operation == IO_WRITE) {
        io->writes++;
        io->written_bytes += record->bytes;
    }
    turns_see(tally, current_group(tally),
              record->operation == IO_READ ? UNSEEN_READ_BYTES : UNSEEN_WRITTEN_BYTES, io->region,
              1, (double)record->bytes);
}

static void add_value(const struct tally *tally, const struct record_VALUE *record)
{
    double value;
    memcpy(&value, &record->bits, sizeof value);
    struct total_values row = {0,     record->name,          1, 0, value, value, value,
                               value, tally->strand->now + 1};
    if (!isfinite(value))
        row = (struct total_values){0, record->name, 0, 1, 0, INFINITY, -INFINITY, 0, 0};
    tables_add(tally->tables, TABLE_values, &row);
}

static void add_untraced(const struct tally *tally, const struct record_UNTRACED *record)
{
    if (record->region) {
        uint32_t slot = strand_slot(tally->strand, (uint32_t)record->region);
        tally->strand->slots.items[slot].untraced += record->calls;
    }
    if (record->object)
        waiting_add_untraced(tally, record);
    teams_add_untraced(tally, record);
}

static void add_brief(struct strand *strand, const struct record_LOCK_BRIEF *record)
{
    if (record->region) {
        uint32_t slot = strand_slot(strand, (uint32_t)record->region);
        strand->slots.items[slot].brief += record->ticks;
    }
}

static void add_sampled_frame(struct totals *totals, struct strand *strand, uint32_t region,
                              bool untraced)
{
    uint32_t slot = region ? strand_slot(strand, region) : SLOT_VOID;
    uint32_t family = region ? strand_slot(strand, calls_family(totals, region)) : SLOT_VOID;
    vector_push(&strand->sampled_frames,
                (struct sampled_frame){region, slot, family, untraced && region});
}

// By whichever way is shorter: a recursion may be millions of frames deep.
static void list_open_slots(struct strand *strand)
{
    struct slot *slots = strand->slots.items;
    strand->open_slots.count = 0;
    if (strand->frames.count > strand->slots.count) {
        for (uint32_t slot = SLOT_FIRST; slot < strand->slots.count; slot++)
            if (slots[slot].open)
                vector_push(&strand->open_slots, slot);
        return;
    }
    for (size_t depth = 1; depth < strand->frames.count; depth++) {
        uint32_t slot = strand->frames.items[depth].place.slot;
        if (!slots[slot].listed)
            vector_push(&strand->open_slots, slot);
        slots[slot].listed = true;
    }
    VECTOR_EACH (slot, &strand->open_slots)
        slots[*slot].listed = false;
}

static void add_sample(struct totals *totals, const struct tally *tally,
                       const struct record_SAMPLE *sample)
{
    calls_prune_if_full(totals);
    add_sampled_frame(totals, tally->strand, (uint32_t)sample->function, sample->untraced);
    list_open_slots(tally->strand);
    samples_add(tally, sample);
    owners_add_sample(tally, &totals->tree, summed_place_sample(tally, &totals->tree, sample),
                      sample);
    tally->strand->sampled_frames.count = 0;
}

// Whether the thread itself wrote the event, at the price of an adapter's.
static bool is_priced(uint32_t kind)
{
    return kind == EVENT_CALL || kind == EVENT_THREAD_CREATE || kind == EVENT_THREAD_JOIN ||
           kind == EVENT_HEAP_ALLOC || kind == EVENT_HEAP_FREE ||
           (kind >= EVENT_LOCK_ASK && kind <= EVENT_TASK_END);
}

static void add_measured(struct totals *totals, const struct tally *tally,
                         const struct event_batch *batch, const struct event *event)
{
    struct strand *strand = tally->strand;
    if (is_priced(event->kind) && !tally->carried) {
        strand->slots.items[vector_last(&strand->frames)->place.slot].records++;
        strand->steps += STEP;
    }
    switch (event->kind) {
    case EVENT_ENTER:
    case EVENT_RESUME:
        calls_open(totals, strand, event->id, event->kind == EVENT_ENTER);
        break;
    case EVENT_LEAVE:
    case EVENT_SUSPEND:
        strand->steps += event->kind == EVENT_LEAVE ? STEP : 0;
        calls_close(tally);
        break;
    case EVENT_CALL: {
        struct place place = calls_find_place(totals, strand, event->id);
        strand->slots.items[place.slot].untimed++;
        totals->tree.nodes.items[place.node].untimed++;
        break;
    }
    case EVENT_MEASURE_OFF:
        calls_close_all(tally);
        strand->frames.items[0].place = place_off;
        break;
    case EVENT_THREAD_CREATE:
        if (!strand->has_company)
            strand->tool_alone = strand->states[STATE_TOOL];
        strand->has_company = true;
        break;
    case EVENT_UNTRACED:
        add_untraced(tally, EVENT_FIELDS(batch, event, UNTRACED));
        break;
    case EVENT_LOCK_BRIEF:
        add_brief(strand, EVENT_FIELDS(batch, event, LOCK_BRIEF));
        waiting_add_record(tally, batch, event);
        break;
    case EVENT_CALLS:
        summed_add_record(tally, &totals->tree, EVENT_FIELDS(batch, event, CALLS));
        break;
    case EVENT_COUNTERS:
        counters_take_out_time(
            strand, &totals->tree.nodes.items[vector_last(&strand->frames)->place.node].self,
            EVENT_FIELDS(batch, event, COUNTERS)->own);
        break;
    case EVENT_HEAP_ALLOC:
        counters_take_out_time(
            strand, &totals->tree.nodes.items[vector_last(&strand->frames)->place.node].self,
            EVENT_FIELDS(batch, event, HEAP_ALLOC)->own);
        break;
    case EVENT_IO:
        add_io(tally, EVENT_FIELDS(batch, event, IO));
        traffic_add_record(&totals->traffic, tally, batch, event);
        break;
    case EVENT_VALUE:
        add_value(tally, EVENT_FIELDS(batch, event, VALUE));
        tasks_add_record(tally, batch, event);
        break;
    case EVENT_TASK_NEW ... EVENT_TASK_LEFT_IN:
        tasks_add_record(tally, batch, event);
        break;
    case EVENT_SAMPLE_CALLER: {
        const struct record_SAMPLE_CALLER *caller = EVENT_FIELDS(batch, event, SAMPLE_CALLER);
        if (strand->sampled_frames.count < MAX_SAMPLED_CALLERS)
            add_sampled_frame(totals, strand, (uint32_t)caller->function, caller->untraced);
        break;
    }
    case EVENT_SAMPLE:
        add_sample(totals, tally, EVENT_FIELDS(batch, event, SAMPLE));
        break;
    case EVENT_MEMORY_COUNT ... EVENT_MEMORY_PAGE:
        data_add_record(tally->tables, batch, event);
        break;
    case EVENT_SEND ... EVENT_FILE_CLOSE:
    case EVENT_TRAFFIC:
        traffic_add_record(&totals->traffic, tally, batch, event);
        break;
    default:
        waiting_add_record(tally, batch, event);
        teams_add_record(tally, batch, event);
    }
}

static bool is_of_switch(uint32_t kind)
{
    return (kind > EVENT_LEAVE && kind <= EVENT_CALL) ||
           (kind >= EVENT_TASK_NEW && kind <= EVENT_TASK_LEFT);
}

// Like calls_add_plain(), with the records of tasks.
static const struct event *add_switches(struct totals *totals, const struct tally *tally,
                                        const struct event_batch *batch, const struct event *event)
{
    const struct event *end = batch->events + batch->count;
    for (; event < end; event++) {
        bool is_record = event->kind >= EVENT_TASK_NEW && event->kind <= EVENT_TASK_LEFT;
        if (!is_record || event->time != tally->strand->now)
            event = calls_add_switches(totals, tally->strand, event, end);
        if (event == end || event->kind < EVENT_TASK_NEW || event->kind > EVENT_TASK_LEFT)
            break;
        tasks_add_record(tally, batch, event);
    }
    return event;
}

static void add_batch(struct totals *totals, const struct event_batch *batch, bool carried)
{
    if (!batch->count)
        return;
    struct tally tally = {totals->defs, &totals->tables, NULL, carried};
    const struct event *end = batch->events + batch->count;
    for (const struct event *event = batch->events; event < end; event++) {
        if (!tally.strand) {
            tally.strand = strand_of(totals, batch->thread, event->time);
            tasks_look_ahead(&tally, event, end);
        }
        struct strand *strand = tally.strand;
        event = calls_add_plain(totals, strand, event, end);
        if (event < end && is_of_switch(event->kind) &&
            strand->frames.items[0].place.state != STATE_OFF)
            event = add_switches(totals, &tally, batch, event);
        if (event < end && event->kind >= EVENT_SEND)
            event = calls_add_exchanges(totals, strand, event, end, batch->fields);
        if (event == end)
            break;
        if (totals->cut && (event->kind == EVENT_THREAD_END || event->kind == EVENT_MEASURE_OFF))
            summed_add_sampled(&tally, &totals->tree);
        if (event->kind == EVENT_THREAD_END) {
            calls_close_all(&tally);
            summed_settle(&tally, &totals->tree);
            snapshot_add_strand(totals->defs, strand, &totals->tables);
            strand_free(strand);
            tally.strand = totals->strands.items[batch->thread] = NULL;
        } else if (event->kind == EVENT_MEASURE_ON) {
            strand->frames.items[0].place = place_outside;
        } else if (event->kind == EVENT_COST || event->kind == EVENT_COST_PREDICTED) {
            costs_add_record(&tally, &totals->timeline, batch, event);
        } else if (event->kind == EVENT_HOOKS_OUT || event->kind == EVENT_HOOKS_IN) {
            turns_add_record(&tally, batch, event);
            tasks_add_record(&tally, batch, event);
        } else if (strand->frames.items[0].place.state != STATE_OFF) {
            add_measured(totals, &tally, batch, event);
        }
    }
}

void totals_add_events(struct totals *totals, const struct event_batch *batch)
{
    add_batch(totals, batch, false);
    if (!totals->counting && totals->defs->counters.count > 1)
        totals->counting = counting_new(totals->defs);
    if (totals->counting)
        counting_add_events(totals->counting, batch, &totals->tables);
}

void totals_add_carried(struct totals *totals, const struct event_batch *batch)
{
    add_batch(totals, batch, true);
    if (totals->counting && batch->count && batch->events->kind == EVENT_TASK_IN)
        counting_add_events(totals->counting, batch, &totals->tables);
}
