// The running totals. Between two events, a thread's time goes to its innermost frame's place:
// a node of the shared tree, a slot of the thread's own, and a state.
//
// A call finds its place with one look into a direct-mapped cache. Everything else, including
// every hash map, is off that path.
#include "totals/totals.h"

#include "totals/costs.h"
#include "totals/counters.h"
#include "totals/family.h"
#include "totals/owners.h"
#include "totals/shape.h"
#include "totals/strand.h"
#include "totals/summed.h"
#include "totals/traffic.h"
#include "totals/tree.h"
#include "totals/turns.h"

#include <math.h>

#define CACHE_MIN_BITS 11
#define CACHE_MAX_BITS 17
#define CACHE_SPARSENESS 8 // lines for each step of the tree, so that few of them collide
#define MAX_CALL_EDGES (1u << 20)
#define MAX_SAMPLED_CALLERS 1024
#define MAX_PROFILE_ROWS (1u << 17)
#define THREADS_NEVER_FOLDED 256 // the earliest threads tend to be the long-lived ones

struct cached_call {
    uint64_t key; // the caller's node and the region
    struct place place;
    uint32_t serial; // of the strand whose slots these are; 0 when empty
};

struct totals {
    const struct defs *defs;
    struct tables tables; // everything but the live threads and the tree
    struct tree tree;
    struct counting *counting;       // NULL without counters
    VECTOR(struct strand *) strands; // by thread; NULL unless live
    uint32_t serials;
    VECTOR(uint32_t) families; // by region: the first region seen of its family, or 0
    struct map family_of_name;
    struct map call_edges; // caller's and callee's region
    struct cached_call *cache;
    unsigned cache_bits;
    struct timeline timeline;
    struct traffic traffic;
    bool cut;
};

static const struct place place_outside = {NODE_ROOT, SLOT_OUTSIDE, SLOT_OUTSIDE, STATE_RUNNING,
                                           SLOT_OUTSIDE};
static const struct place place_off = {NODE_VOID, SLOT_VOID, SLOT_VOID, STATE_OFF, SLOT_VOID};

static void cache_reset(struct totals *totals, unsigned bits)
{
    free(totals->cache);
    totals->cache = memory_zeroed((size_t)1 << bits, sizeof *totals->cache);
    totals->cache_bits = bits;
}

struct totals *totals_new(const struct defs *defs)
{
    struct totals *totals = NEW(struct totals);
    totals->defs = defs;
    tree_init(&totals->tree);
    cache_reset(totals, CACHE_MIN_BITS);
    return totals;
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
    vector_fini(&totals->families);
    map_fini(&totals->family_of_name);
    map_fini(&totals->call_edges);
    tree_fini(&totals->tree);
    counting_free(totals->counting);
    traffic_fini(&totals->traffic);
    tables_fini(&totals->tables);
    free(totals->cache);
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

static uint32_t family_of(struct totals *totals, uint32_t region)
{
    vector_extend(&totals->families, (size_t)region + 1);
    uint32_t *family = &totals->families.items[region];
    if (!*family && region) {
        uint64_t key = family_key(totals->defs, region);
        if (!map_get(&totals->family_of_name, key))
            map_put(&totals->family_of_name, key, region);
        *family = (uint32_t)map_get(&totals->family_of_name, key);
    }
    return *family;
}

static void prune(struct totals *totals)
{
    VECTOR_EACH (strand, &totals->strands)
        if (*strand)
            VECTOR_EACH (frame, &(*strand)->frames)
                totals->tree.nodes.items[frame->place.node].open = true;
    uint32_t *moved = tree_prune(&totals->tree);
    VECTOR_EACH (strand, &totals->strands) {
        if (!*strand)
            continue;
        VECTOR_EACH (frame, &(*strand)->frames)
            frame->place.node = moved[frame->place.node];
        summed_move_nodes(*strand, &totals->tree, moved);
    }
    free(moved);
    cache_reset(totals, totals->cache_bits);
}

static inline uint64_t call_key(uint32_t node, uint32_t region)
{
    return (uint64_t)node << 32 | region;
}

static inline size_t cache_index(unsigned bits, uint64_t key, uint32_t serial)
{
    uint64_t salt = (uint64_t)serial << 20;
    return (key + salt) * 0x9e3779b97f4a7c15u >> (64 - bits);
}

// A running construct or an annotated region is a stretch of the function around it.
static bool is_inline(const struct def_region *region)
{
    return region->state == STATE_RUNNING && region->role != ROLE_FUNCTION &&
           region->role != ROLE_CALL;
}

// The slot of the innermost open function, or 0.
static uint32_t find_host(const struct totals *totals, const struct strand *strand)
{
    for (size_t depth = strand->frames.count - 1; depth; depth--) {
        const struct def_region *region =
            &totals->defs->regions.items[strand_region(strand, depth)];
        struct place place = strand->frames.items[depth].place;
        if (region->role == ROLE_FUNCTION)
            return place.slot;
        if (is_inline(region))
            return place.owner == place.slot ? 0 : place.owner;
    }
    return 0;
}

// Where a call of the region from the innermost frame leads.
static struct place find_place(struct totals *totals, struct strand *strand, uint32_t region)
{
    if (tree_is_full(&totals->tree))
        prune(totals);
    if (totals->tree.steps.count * CACHE_SPARSENESS >> totals->cache_bits &&
        totals->cache_bits < CACHE_MAX_BITS)
        cache_reset(totals, totals->cache_bits + 1);
    uint32_t from = vector_last(&strand->frames)->place.node;
    uint64_t key = call_key(from, region);
    struct cached_call *line = &totals->cache[cache_index(totals->cache_bits, key, strand->serial)];
    if (line->key == key && line->serial == strand->serial)
        return line->place;

    size_t steps = totals->tree.steps.count;
    uint64_t state = totals->defs->regions.items[region].state;
    uint32_t family = family_of(totals, region), slot = strand_slot(strand, region);
    struct place place = {
        .node = state == STATE_TOOL ? NODE_VOID : tree_step(&totals->tree, from, region),
        .slot = slot,
        .family = family == region ? slot : strand_slot(strand, family),
        .state = state < STATE_LIMIT ? (uint32_t)state : STATE_RUNNING,
        .owner = slot,
    };
    uint32_t caller = strand_region(strand, strand->frames.count - 1);
    bool node_tells_owner = true; // which it may not, once recursion has been folded
    if (is_inline(&totals->defs->regions.items[region])) {
        uint32_t host = find_host(totals, strand);
        node_tells_owner = !caller || totals->defs->regions.items[caller].role == ROLE_FUNCTION;
        if (host) {
            place.owner = host;
            tables_row(&totals->tables, TABLE_callers, strand->slots.items[host].region, region);
        }
    }
    if (model_communicates(totals->defs->regions.items[region].model))
        summed_see_host(&(struct tally){totals->defs, &totals->tables, strand, false},
                        &totals->tree, region, vector_last(&strand->frames)->place, place.node);
    // A folded node stands for many callers, and each of them has to come by here.
    bool folded = totals->tree.nodes.items[from].region != caller;
    bool is_new =
        folded || steps != totals->tree.steps.count || !totals->tree.nodes.items[place.node].region;
    if (is_new && caller && totals->call_edges.count < MAX_CALL_EDGES)
        map_put(&totals->call_edges, call_key(caller, region), 1);
    if (!folded && node_tells_owner)
        *line = (struct cached_call){key, place, strand->serial};
    return place;
}

static void open_frame(struct totals *totals, struct strand *strand, uint32_t region, bool called)
{
    struct frame frame = {find_place(totals, strand, region), strand_clock(strand),
                          strand->steps += called * STEP};
    strand->slots.items[vector_last(&strand->frames)->place.slot].callees += called;
    vector_push(&strand->frames, frame);
    strand->slots.items[frame.place.family].relatives_open +=
        frame.place.family != frame.place.slot;
    strand->slots.items[frame.place.slot].open++;
    strand->slots.items[frame.place.slot].calls += called;
    strand->slots.items[frame.place.slot].resumed += !called;
    totals->tree.nodes.items[frame.place.node].calls += called;
}

static void end_spans(const struct tally *tally, size_t from_depth)
{
    struct strand *strand = tally->strand;
    while (strand->spans.count && vector_last(&strand->spans)->depth >= from_depth) {
        struct span *span = vector_last(&strand->spans);
        if (span->kind == SPAN_TEAM)
            teams_end_span(tally, span);
        else
            waiting_cut_span(tally, span);
        span_remove(strand, span);
    }
}

static inline void count_return(struct slot *slots, const struct frame *frame, uint64_t clock,
                                uint64_t now, uint64_t steps)
{
    struct slot *slot = &slots[frame->place.slot];
    uint64_t ticks = clock - frame->entered;
    slot->last_open = now;
    uint64_t outermost = -(uint64_t)(--slot->open == 0);
    slot->total += ticks & outermost;
    slot->steps += (steps - frame->steps) & outermost;
    if (__builtin_expect(frame->place.family != frame->place.slot || slot->relatives_open, 0)) {
        struct slot *first = &slots[frame->place.family];
        first->relatives_open -= first != slot;
        slot->overlap += family_is_open(first) ? ticks & outermost : 0;
    }
}

static inline void give_to_owner(struct slot *slots, struct place place, uint64_t ticks)
{
    slots[place.slot].given += ticks;
    slots[place.owner].gained += ticks;
}

static void close_frame(const struct tally *tally)
{
    struct strand *strand = tally->strand;
    if (strand->frames.count == 1)
        return;
    end_spans(tally, strand->frames.count - 1);
    count_return(strand->slots.items, vector_last(&strand->frames), strand_clock(strand),
                 strand->now, strand->steps);
    strand->frames.count--;
}

// Writes to the strand itself and to its slots, but to none of its other arrays.
static void close_all(const struct tally *tally)
{
    while (tally->strand->frames.count > 1)
        close_frame(tally);
    end_spans(tally, 0);
    tasks_cut_stretch(tally);
    waiting_cut_holds(tally);
    tally->strand->holds.count = 0;
}

static void store_strand(const struct defs *defs, struct strand *strand, struct tables *tables)
{
    bool folded = strand->thread > THREADS_NEVER_FOLDED &&
                  (TABLE_COUNT(tables, profile) + strand->slots.count > MAX_PROFILE_ROWS ||
                   TABLE_COUNT(tables, threads) >= table_layouts[TABLE_threads].limit);
    summed_store(defs, strand, folded ? 0 : strand->thread, strand->states, tables);
    struct total_threads thread = {.thread = strand->thread,
                                   .count = 1,
                                   .begin = strand->begin,
                                   .end = strand->now,
                                   .folded = folded,
                                   .off = strand->states[STATE_OFF],
                                   .outside = strand->slots.items[SLOT_OUTSIDE].self,
                                   .longest_span = strand->longest_span,
                                   STATES_FROM(strand->states),
                                   .tool_alone = strand->has_company ? strand->tool_alone
                                                                     : strand->states[STATE_TOOL]};
    tables_add(tables, TABLE_threads, &thread);
    for (size_t i = SLOT_FIRST; i < strand->slots.count; i++) {
        const struct slot *slot = &strand->slots.items[i];
        struct total_profile row = {folded ? 0 : strand->thread,
                                    slot->region,
                                    slot->calls,
                                    slot->untimed,
                                    slot->untraced,
                                    slot->resumed,
                                    slot->self,
                                    slot->total,
                                    slot->overlap,
                                    slot->gained,
                                    slot->given,
                                    slot->last_open,
                                    .brief = slot->brief};
        if (row.calls || row.untimed || row.untraced || row.resumed || row.brief || row.total)
            tables_add(tables, TABLE_profile, &row);
    }
    VECTOR_EACH (slot, &strand->slots)
        if (slot->callees || slot->records || slot->steps / STEP > slot->calls)
            tables_add(tables, TABLE_probing,
                       &(struct total_probing){folded ? 0 : strand->thread, slot->region,
                                               slot->callees, slot->records, slot->steps / STEP});
    owners_store(strand, folded ? 0 : strand->thread, tables);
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
    uint32_t family = region ? strand_slot(strand, family_of(totals, region)) : SLOT_VOID;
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
    if (tree_is_full(&totals->tree))
        prune(totals);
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
        open_frame(totals, strand, event->id, event->kind == EVENT_ENTER);
        break;
    case EVENT_LEAVE:
    case EVENT_SUSPEND:
        strand->steps += event->kind == EVENT_LEAVE ? STEP : 0;
        close_frame(tally);
        break;
    case EVENT_CALL: {
        struct place place = find_place(totals, strand, event->id);
        strand->slots.items[place.slot].untimed++;
        totals->tree.nodes.items[place.node].untimed++;
        break;
    }
    case EVENT_MEASURE_OFF:
        close_all(tally);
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
    case EVENT_IO:
        add_io(tally, EVENT_FIELDS(batch, event, IO));
        traffic_add_record(&totals->traffic, tally, batch, event);
        break;
    case EVENT_VALUE:
        add_value(tally, EVENT_FIELDS(batch, event, VALUE));
        tasks_add_record(tally, batch, event);
        break;
    case EVENT_TASK_NEW ... EVENT_TASK_LEFT:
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
    case EVENT_SEND ... EVENT_FILE_CLOSE:
    case EVENT_TRAFFIC:
        traffic_add_record(&totals->traffic, tally, batch, event);
        break;
    default:
        waiting_add_record(tally, batch, event);
        teams_add_record(tally, batch, event);
    }
}

// Takes the plain calls and returns from `event` on, and returns the first event that needs more.
// The time up to that event is counted too. Given `fields`, it takes the usual records of
// communication too.
static inline __attribute__((always_inline)) const struct event *
add_plain(struct totals *totals, struct strand *strand, const struct event *event,
          const struct event *end, const uint64_t *fields)
{
    struct node *nodes = totals->tree.nodes.items;
    struct slot *slots = strand->slots.items;
    struct frame *top = vector_last(&strand->frames);
    const struct frame *ceiling = strand->frames.items + strand->frames.capacity - 1;
    const struct frame *floor =
        strand->frames.items + (strand->spans.count ? vector_last(&strand->spans)->depth : 0);
    const struct cached_call *cache = totals->cache;
    const unsigned cache_bits = totals->cache_bits;
    const uint32_t serial = strand->serial;
    const uint64_t process = fields ? totals->defs->threads.items[strand->thread].process : 0;
    uint64_t step_bias = strand->steps + STEP - (uintptr_t)event;
    uint64_t now = strand->now;

    for (; event < end; event++) {
        uint64_t ticks = event->time - now;
        now = event->time;
        nodes[top->place.node].self += ticks;
        struct slot *slot = &slots[top->place.slot];
        slot->self += ticks;
        if (__builtin_expect(top->place.owner != top->place.slot, 0))
            give_to_owner(slots, top->place, ticks);
        strand->states[top->place.state] += ticks;
        uint64_t clock = now - strand->states[STATE_TOOL];

        if (event->kind == EVENT_ENTER) {
            uint64_t key = call_key(top->place.node, event->id);
            const struct cached_call *line = &cache[cache_index(cache_bits, key, serial)];
            if (line->key != key || line->serial != serial || top == ceiling)
                break;
            slot->callees++;
            *++top = (struct frame){line->place, clock, step_bias + (uintptr_t)event};
            if (__builtin_expect(line->place.family != line->place.slot, 0))
                slots[line->place.family].relatives_open++;
            slots[line->place.slot].open++;
            slots[line->place.slot].calls++;
            nodes[line->place.node].calls++;
        } else if (event->kind == EVENT_LEAVE && top != floor) {
            count_return(slots, top--, clock, now, step_bias + (uintptr_t)event);
        } else if (fields && event->kind >= EVENT_SEND && top->place.state != STATE_OFF &&
                   traffic_add_quickly(&totals->traffic, &totals->tables, process, slot->region,
                                       event->kind, fields + event->id)) {
            step_bias -= STEP;
        } else {
            break;
        }
    }
    strand->now = now;
    strand->steps = step_bias + (uintptr_t)event - STEP;
    strand->frames.count = (size_t)(top - strand->frames.items) + 1;
    return event;
}

static __attribute__((noinline)) const struct event *add_calls(struct totals *totals,
                                                               struct strand *strand,
                                                               const struct event *event,
                                                               const struct event *end)
{
    return add_plain(totals, strand, event, end, NULL);
}

static __attribute__((noinline, nonnull)) const struct event *
add_exchanges(struct totals *totals, struct strand *strand, const struct event *event,
              const struct event *end, const uint64_t *fields)
{
    return add_plain(totals, strand, event, end, fields);
}

static void add_batch(struct totals *totals, const struct event_batch *batch, bool carried)
{
    if (!batch->count)
        return;
    struct tally tally = {totals->defs, &totals->tables, NULL, carried};
    const struct event *end = batch->events + batch->count;
    for (const struct event *event = batch->events; event < end; event++) {
        if (!tally.strand)
            tally.strand = strand_of(totals, batch->thread, event->time);
        struct strand *strand = tally.strand;
        event = add_calls(totals, strand, event, end);
        if (event < end && event->kind >= EVENT_SEND)
            event = add_exchanges(totals, strand, event, end, batch->fields);
        if (event == end)
            break;
        if (totals->cut && (event->kind == EVENT_THREAD_END || event->kind == EVENT_MEASURE_OFF))
            summed_add_sampled(&tally, &totals->tree);
        if (event->kind == EVENT_THREAD_END) {
            close_all(&tally);
            summed_settle(&tally, &totals->tree);
            store_strand(totals->defs, strand, &totals->tables);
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
}

static void store_live_strand(const struct totals *totals, const struct strand *live, uint64_t now,
                              struct tables *out)
{
    struct strand copy = *live;
    size_t size = live->slots.count * sizeof(struct slot);
    copy.slots.items = memcpy(memory_resize(NULL, size, 1), live->slots.items, size);

    uint64_t ticks = now > copy.now ? now - copy.now : 0;
    struct place place = vector_last(&copy.frames)->place;
    copy.now += ticks;
    copy.states[place.state] += ticks;
    copy.slots.items[place.slot].self += ticks;
    if (place.owner != place.slot)
        give_to_owner(copy.slots.items, place, ticks);
    if (place.node >= NODE_FIRST)
        TABLE_ROWS(out, paths)[place.node - NODE_FIRST].self += ticks;

    close_all(&(struct tally){totals->defs, out, &copy, false});
    store_strand(totals->defs, &copy, out);
    free(copy.slots.items);
}

static void store_callers(const struct totals *totals, struct tables *out)
{
    const struct defs *defs = totals->defs;
    struct map limited = {0};
    VECTOR_EACH (row, &defs->probes)
        if (row->region && defs->regions.items[row->region].role == ROLE_FUNCTION)
            map_put(&limited, row->region, 1);
    if (limited.count)
        MAP_EACH (edge, &totals->call_edges)
            if (map_get(&limited, (uint32_t)edge->key))
                tables_row(out, TABLE_callers, edge->key >> 32, (uint32_t)edge->key);
    map_fini(&limited);
}

void totals_snapshot(const struct totals *totals, uint64_t now, struct tables *out)
{
    tables_copy(out, &totals->tables);
    tree_store(&totals->tree, out);
    if (totals->counting)
        counting_snapshot(totals->counting, now, out);
    store_callers(totals, out);
    costs_store(&totals->timeline, out);
    offsets_store(&totals->traffic.offsets, out);
    VECTOR_EACH (strand, &totals->strands)
        if (*strand)
            store_live_strand(totals, *strand, now, out);
}

void totals_encode(const struct totals *totals, uint64_t now, struct buffer *out)
{
    struct tables tables;
    totals_snapshot(totals, now, &tables);
    tables_encode(&tables, out);
    tables_fini(&tables);
}
