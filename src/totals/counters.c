// A reading's counts belong to the innermost region of the time that it covers. As a rule that is
// one region. Boundaries without a reading wait for the next one, whose counts are then shared out
// by time, and are in doubt.
#include "totals/counters.h"

#include "totals/family.h"

#define MAX_WAITING 4096
#define ROUNDING_TICKS 2
#define OWN_SPREAD 4         // a reading takes at most this many times its price in CPU time
#define SUMS QUANTITY_DOUBTS // the quantities that run along with time

struct slot { // one region on one thread
    uint32_t region, family, open, family_open;
    // While the region is open, its total lacks the lane's sums. `family_total` is the part of the
    // total that was inside no namesake.
    uint64_t self[QUANTITY_LIMIT], total[QUANTITY_LIMIT], family_total[QUANTITY_LIMIT];
};

struct frame {
    uint32_t slot;
    uint32_t host; // the slot of the innermost function, or 0
};

struct change {
    uint64_t time;
    uint32_t region; // that opens; 0 closes one
    enum change_kind {
        CHANGE_REGION,
        CHANGE_TASK, // `region` is 1 + the entry of the task that runs next, or 0 for none
        CHANGE_NAME, // the same for the one that runs, once its entry is known
    } kind;
};

struct entry_sums {
    uint64_t entry;
    uint64_t of[QUANTITY_LIMIT];
};

struct lane {         // one live thread
    uint64_t settled; // the time before this has been given out
    uint64_t latest;  // event's time
    uint64_t sums[QUANTITY_LIMIT];
    bool off;
    bool unbroken;       // its latest reading was seen, so the next one goes on from `settled`
    size_t sealed_depth; // so many frames expect no more readings
    VECTOR(bool) bounds; // for every open region: whether it has readings, and so a frame
    VECTOR(struct change) waiting;
    VECTOR(struct frame) frames; // the first, and slot 0, stand for "outside any region"
    VECTOR(struct slot) slots;
    struct map slot_of_region, slot_of_family;
    uint64_t task;                    // of the latest TASK_IN
    uint32_t entry;                   // as in CHANGE_TASK
    uint64_t in_task[QUANTITY_LIMIT]; // the running task's stretch, less the lane's sums
    VECTOR(struct entry_sums) entries;
    struct map row_of_entry; // counted from 1
};

struct counting {
    const struct defs *defs;
    VECTOR(struct lane *) lanes; // by thread; NULL unless live
};

static const uint64_t no_doubts[COUNTERS_MAX];

struct counting *counting_new(const struct defs *defs)
{
    struct counting *counting = NEW(struct counting);
    counting->defs = defs;
    return counting;
}

static void lane_free(struct lane *lane)
{
    if (!lane)
        return;
    vector_fini(&lane->bounds);
    vector_fini(&lane->waiting);
    vector_fini(&lane->frames);
    vector_fini(&lane->slots);
    map_fini(&lane->slot_of_region);
    map_fini(&lane->slot_of_family);
    vector_fini(&lane->entries);
    map_fini(&lane->row_of_entry);
    free(lane);
}

void counting_free(struct counting *counting)
{
    if (!counting)
        return;
    VECTOR_EACH (lane, &counting->lanes)
        lane_free(*lane);
    vector_fini(&counting->lanes);
    free(counting);
}

static struct lane *lane_new(uint64_t time)
{
    struct lane *lane = NEW(struct lane);
    lane->settled = lane->latest = time;
    vector_extend(&lane->frames, 1);
    vector_extend(&lane->slots, 1);
    return lane;
}

static uint32_t slot_of(const struct defs *defs, struct lane *lane, uint32_t region)
{
    uint32_t slot = (uint32_t)map_get(&lane->slot_of_region, region);
    if (slot)
        return slot;
    slot = (uint32_t)lane->slots.count;
    uint64_t key = family_key(defs, region);
    if (!map_get(&lane->slot_of_family, key))
        map_put(&lane->slot_of_family, key, slot);
    map_put(&lane->slot_of_region, region, slot);
    vector_push(&lane->slots,
                (struct slot){region, .family = (uint32_t)map_get(&lane->slot_of_family, key)});
    return slot;
}

static void pass_boundary(uint64_t *total, const struct lane *lane, bool opens,
                          const uint64_t *doubts)
{
    for (size_t i = 0; i < SUMS; i++)
        total[i] += opens ? -lane->sums[i] : lane->sums[i];
    for (size_t i = 0; i < COUNTERS_MAX; i++)
        total[QUANTITY_DOUBTS + i] += doubts[i];
}

static void open_frame(const struct defs *defs, struct lane *lane, uint32_t region,
                       const uint64_t *doubts)
{
    struct frame frame = {slot_of(defs, lane, region), vector_last(&lane->frames)->host};
    if (defs->regions.items[region].role == ROLE_FUNCTION)
        frame.host = frame.slot;
    vector_push(&lane->frames, frame);
    struct slot *slot = &lane->slots.items[frame.slot];
    if (!slot->open++)
        pass_boundary(slot->total, lane, true, doubts);
    if (!lane->slots.items[slot->family].family_open++)
        pass_boundary(slot->family_total, lane, true, doubts);
}

static void close_frame(struct lane *lane, const uint64_t *doubts)
{
    struct slot *slot = &lane->slots.items[lane->frames.items[--lane->frames.count].slot];
    if (!--slot->open)
        pass_boundary(slot->total, lane, false, doubts);
    if (!--lane->slots.items[slot->family].family_open)
        pass_boundary(slot->family_total, lane, false, doubts);
    if (lane->sealed_depth > lane->frames.count)
        lane->sealed_depth = lane->frames.count;
}

static void add_quantities(uint64_t *to, const uint64_t *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        to[i] += from[i];
}

static uint64_t *sums_of_entry(struct lane *lane, uint64_t entry)
{
    if (!map_get(&lane->row_of_entry, entry)) {
        vector_push(&lane->entries, (struct entry_sums){.entry = entry});
        map_put(&lane->row_of_entry, entry, lane->entries.count);
    }
    return lane->entries.items[map_get(&lane->row_of_entry, entry) - 1].of;
}

static void switch_task(struct lane *lane, uint32_t entry, const uint64_t *doubts)
{
    if (lane->entry) {
        pass_boundary(lane->in_task, lane, false, doubts);
        add_quantities(sums_of_entry(lane, lane->entry - 1), lane->in_task, QUANTITY_LIMIT);
    }
    memset(lane->in_task, 0, sizeof lane->in_task);
    pass_boundary(lane->in_task, lane, true, doubts);
    lane->entry = entry;
}

static void apply_change(const struct defs *defs, struct lane *lane, struct change change,
                         const uint64_t *doubts)
{
    if (change.kind == CHANGE_TASK)
        switch_task(lane, change.region, doubts);
    else if (change.kind == CHANGE_NAME)
        lane->entry = lane->entry ? change.region : 0;
    else if (change.region)
        open_frame(defs, lane, change.region, doubts);
    else
        close_frame(lane, doubts);
}

// As with time, a running construct or an annotated region is a stretch of the function around it.
static void give(const struct defs *defs, struct lane *lane, const uint64_t *piece)
{
    struct frame top = *vector_last(&lane->frames);
    struct slot *slots = lane->slots.items;
    add_quantities(lane->sums, piece, SUMS);
    add_quantities(slots[top.slot].self, piece, QUANTITY_LIMIT);
    if (top.host && top.host != top.slot &&
        defs->regions.items[slots[top.slot].region].state == STATE_RUNNING)
        add_quantities(slots[top.host].self, piece, QUANTITY_LIMIT);
}

// Gives out the time up to `until` as unread, with the changes in it.
static void settle_unread(const struct defs *defs, struct lane *lane, uint64_t until)
{
    size_t done = 0;
    for (;; done++) {
        bool changes = done < lane->waiting.count && lane->waiting.items[done].time <= until;
        uint64_t end = changes ? lane->waiting.items[done].time : until;
        if (end > lane->settled && lane->frames.count > lane->sealed_depth && !lane->off)
            give(defs, lane, (uint64_t[QUANTITY_LIMIT]){[QUANTITY_UNREAD] = end - lane->settled});
        lane->settled = end > lane->settled ? end : lane->settled;
        if (!changes)
            break;
        apply_change(defs, lane, lane->waiting.items[done], no_doubts);
    }
    lane->waiting.count -= done;
    if (lane->waiting.count)
        memmove(lane->waiting.items, lane->waiting.items + done,
                lane->waiting.count * sizeof *lane->waiting.items);
    lane->unbroken = false;
}

struct stretch { // what one reading covers
    uint64_t end, length;
    uint64_t whole[SUMS];
};

// The part of a quantity that comes after `time`.
static uint64_t part_after(const struct stretch *stretch, size_t quantity, uint64_t time)
{
    uint64_t left = stretch->end - time, whole = stretch->whole[quantity];
    if (left >= stretch->length)
        return whole;
    return (uint64_t)((unsigned __int128)whole * left / stretch->length);
}

// The counts of a reading that has `time` strictly inside it may lie on either side.
static const uint64_t *doubts_at(const struct stretch *stretch, uint64_t time)
{
    bool is_inside = time < stretch->end && stretch->end - time < stretch->length;
    return is_inside ? stretch->whole + QUANTITY_COUNTS : no_doubts;
}

static void give_until(const struct defs *defs, struct lane *lane, const struct stretch *stretch,
                       uint64_t time)
{
    uint64_t piece[QUANTITY_LIMIT];
    for (size_t i = 0; i < SUMS; i++)
        piece[i] = part_after(stretch, i, lane->settled) - part_after(stretch, i, time);
    const uint64_t *doubts = doubts_at(stretch, time);
    memcpy(piece + QUANTITY_DOUBTS,
           doubts == no_doubts ? doubts_at(stretch, lane->settled) : doubts, sizeof no_doubts);
    give(defs, lane, piece);
    lane->settled = time;
}

// Measuring, or a selection, began inside the stretch, and with it all that is open.
static void doubt_the_start(struct lane *lane, const uint64_t *doubts)
{
    add_quantities(lane->sums + QUANTITY_DOUBTS, doubts, COUNTERS_MAX);
    VECTOR_EACH (slot, &lane->slots)
        if (slot->open) {
            add_quantities(slot->total + QUANTITY_DOUBTS, doubts, COUNTERS_MAX);
            add_quantities(slot->family_total + QUANTITY_DOUBTS, doubts, COUNTERS_MAX);
        }
}

static uint64_t own_limit_ticks(const struct defs *defs)
{
    double price_s = (double)defs->counters.items[1].reading_ps * 1e-12;
    double ticks = OWN_SPREAD * price_s / defs_seconds_per_tick(defs);
    return ticks >= 1 && ticks < 0x1p63 ? (uint64_t)ticks : UINT64_MAX;
}

static void add_reading(const struct defs *defs, struct lane *lane, uint64_t time,
                        const struct counters_reading *reading)
{
    uint64_t own_limit = own_limit_ticks(defs);
    // What a reading took beyond the limit, it spent waiting for a CPU, and no clock ran.
    uint64_t own = reading->own < own_limit ? reading->own : own_limit;
    uint64_t paused = reading->paused + reading->own - own;
    uint64_t covered = reading->ticks > paused ? reading->ticks - paused : 0;
    struct stretch stretch = {
        time, reading->ticks, {1, covered, own, 0, reading->enabled_ns, reading->missed_ns}};
    memcpy(stretch.whole + QUANTITY_COUNTS, reading->counts, sizeof reading->counts);
    lane->sealed_depth = 0;
    uint64_t waited = time - lane->settled;
    // An event's time may have been moved on, to keep its thread's in order.
    bool fits = lane->unbroken ? reading->ticks > 0
                               : waited - reading->ticks + ROUNDING_TICKS <= 2 * ROUNDING_TICKS;
    if (fits)
        stretch.length = waited;
    else if (waited > reading->ticks)
        settle_unread(defs, lane, time - reading->ticks);
    else if (waited)
        doubt_the_start(lane, doubts_at(&stretch, lane->settled));

    if (!stretch.length) {
        uint64_t piece[QUANTITY_LIMIT] = {0};
        memcpy(piece, stretch.whole, sizeof stretch.whole);
        give(defs, lane, piece);
    }
    VECTOR_EACH (change, &lane->waiting) {
        if (change->time > lane->settled)
            give_until(defs, lane, &stretch, change->time);
        apply_change(defs, lane, *change, doubts_at(&stretch, change->time));
    }
    if (time > lane->settled)
        give_until(defs, lane, &stretch, time);
    lane->waiting.count = 0;
    lane->unbroken = true;
}

static void add_change(const struct defs *defs, struct lane *lane, struct change change)
{
    if (change.time <= lane->settled) {
        apply_change(defs, lane, change, no_doubts);
        return;
    }
    vector_push(&lane->waiting, change);
    if (lane->waiting.count == MAX_WAITING)
        settle_unread(defs, lane, change.time);
}

static void close_all(const struct defs *defs, struct lane *lane, uint64_t time)
{
    settle_unread(defs, lane, time);
    while (lane->frames.count > 1)
        close_frame(lane, no_doubts);
    lane->bounds.count = 0;
    switch_task(lane, 0, no_doubts);
}

static void store_row(struct tables *tables, enum table_id id, uint64_t thread, uint64_t region,
                      const uint64_t *quantities)
{
    static const uint64_t nothing[QUANTITY_LIMIT];
    struct counted_row row = {thread, region, {0}};
    memcpy(row.of, quantities, sizeof row.of);
    if (memcmp(row.of, nothing, sizeof nothing) != 0)
        tables_add(tables, id, &row);
}

static void store_lane(const struct lane *lane, uint32_t thread, struct tables *tables)
{
    store_row(tables, TABLE_counted_threads, thread, PART_WHOLE, lane->sums);
    store_row(tables, TABLE_counted_threads, thread, PART_OUTSIDE, lane->slots.items[0].self);
    VECTOR_EACH (sums, &lane->entries)
        store_row(tables, TABLE_counted_tasks, sums->entry, 0, sums->of);
    for (const struct slot *slot = lane->slots.items + 1; slot <= vector_last(&lane->slots);
         slot++) {
        uint64_t overlap[QUANTITY_LIMIT] = {0};
        for (size_t i = 0; i < SUMS; i++)
            overlap[i] = slot->total[i] - slot->family_total[i];
        store_row(tables, TABLE_counted_self, thread, slot->region, slot->self);
        store_row(tables, TABLE_counted_total, thread, slot->region, slot->total);
        store_row(tables, TABLE_counted_overlap, thread, slot->region, overlap);
    }
}

static void add_event(const struct defs *defs, struct lane *lane, const struct event_batch *batch,
                      const struct event *event)
{
    uint64_t time = lane->latest;
    if (event->kind == EVENT_MEASURE_ON && lane->off) {
        lane->settled = time;
        lane->sealed_depth = 0;
        lane->off = false;
    } else if (lane->off) {
        return;
    } else if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME) {
        const struct def_region *region = &defs->regions.items[event->id];
        bool bounds = event->id && counters_bound_role(region->role) && region->state != STATE_TOOL;
        vector_push(&lane->bounds, bounds);
        if (bounds)
            add_change(defs, lane, (struct change){time, event->id, CHANGE_REGION});
    } else if (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND) {
        if (lane->bounds.count && lane->bounds.items[--lane->bounds.count])
            add_change(defs, lane, (struct change){time, 0, CHANGE_REGION});
    } else if (event->kind == EVENT_TASK_IN) {
        const struct record_TASK_IN *in = EVENT_FIELDS(batch, event, TASK_IN);
        lane->task = in->task;
        add_change(defs, lane,
                   (struct change){time, in->task ? (uint32_t)in->entry + 1 : 0, CHANGE_TASK});
    } else if (event->kind == EVENT_TASK_NAME) {
        const struct record_TASK_NAME *name = EVENT_FIELDS(batch, event, TASK_NAME);
        if (name->task == lane->task)
            add_change(defs, lane, (struct change){time, (uint32_t)name->entry + 1, CHANGE_NAME});
    } else if (event->kind == EVENT_COUNTERS) {
        add_reading(defs, lane, time,
                    (const struct counters_reading *)EVENT_FIELDS(batch, event, COUNTERS));
    } else if (event->kind == EVENT_COUNTERS_END) {
        lane->sealed_depth = lane->frames.count;
    } else if (event->kind == EVENT_MEASURE_OFF) {
        close_all(defs, lane, time);
        lane->off = true;
    }
}

void counting_add_events(struct counting *counting, const struct event_batch *batch,
                         struct tables *ended)
{
    vector_extend(&counting->lanes, (size_t)batch->thread + 1);
    struct lane **lane = &counting->lanes.items[batch->thread];
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        if (!*lane)
            *lane = lane_new(event->time);
        if (event->time > (*lane)->latest)
            (*lane)->latest = event->time;
        if (event->kind != EVENT_THREAD_END) {
            add_event(counting->defs, *lane, batch, event);
            continue;
        }
        close_all(counting->defs, *lane, (*lane)->latest);
        store_lane(*lane, batch->thread, ended);
        lane_free(*lane);
        *lane = NULL;
    }
}

void counting_snapshot(const struct counting *counting, uint64_t now, struct tables *out)
{
    for (uint32_t thread = 0; thread < counting->lanes.count; thread++) {
        const struct lane *live = counting->lanes.items[thread];
        if (!live)
            continue;
        struct lane *copy = NEW(struct lane);
        *copy = (struct lane){live->settled, .off = live->off, .sealed_depth = live->sealed_depth};
        memcpy(copy->sums, live->sums, sizeof live->sums);
        memcpy(copy->in_task, live->in_task, sizeof live->in_task);
        copy->entry = live->entry;
        VECTOR_EACH (sums, &live->entries)
            memcpy(sums_of_entry(copy, sums->entry), sums->of, sizeof sums->of);
        VECTOR_EACH (change, &live->waiting)
            vector_push(&copy->waiting, *change);
        VECTOR_EACH (frame, &live->frames)
            vector_push(&copy->frames, *frame);
        vector_reserve(&copy->slots, live->slots.count);
        copy->slots.count = live->slots.count;
        memcpy(copy->slots.items, live->slots.items, live->slots.count * sizeof(struct slot));
        MAP_EACH (entry, &live->slot_of_region)
            map_put(&copy->slot_of_region, entry->key, entry->value);
        MAP_EACH (entry, &live->slot_of_family)
            map_put(&copy->slot_of_family, entry->key, entry->value);
        close_all(counting->defs, copy, now > live->latest ? now : live->latest);
        store_lane(copy, thread, out);
        lane_free(copy);
    }
}
