// Between two events, a thread's time goes to its innermost frame's place: a node of the shared
// tree, a slot of the thread's own, and a state.
//
// A call finds its place with one look into a direct-mapped cache. Everything else, including
// every hash map, is off that path.
#include "base/hash.h"
#include "totals/family.h"
#include "totals/shape.h"
#include "totals/state.h"
#include "totals/summed.h"

#define CACHE_MIN_BITS 11
#define CACHE_MAX_BITS 17
#define CACHE_SPARSENESS 8 // lines for each step of the tree, so that few of them collide
#define MAX_CALL_EDGES (1u << 20)

struct cached_call {
    uint64_t key; // the caller's node and the region
    struct place place;
    uint32_t serial; // of the strand whose slots these are; 0 when empty
};

static void cache_reset(struct totals *totals, unsigned bits)
{
    free(totals->cache);
    totals->cache = memory_zeroed((size_t)1 << bits, sizeof *totals->cache);
    totals->cache_bits = bits;
    totals->cache_refills = 0;
}

void calls_init(struct totals *totals)
{
    tree_init(&totals->tree);
    cache_reset(totals, CACHE_MIN_BITS);
}

void calls_fini(struct totals *totals)
{
    vector_fini(&totals->families);
    map_fini(&totals->family_of_name);
    map_fini(&totals->call_edges);
    tree_fini(&totals->tree);
    free(totals->cache);
}

static inline uint64_t call_key(uint32_t node, uint32_t region)
{
    return (uint64_t)node << 32 | region;
}

uint32_t calls_family(struct totals *totals, uint32_t region)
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

void calls_prune_if_full(struct totals *totals)
{
    if (!tree_is_full(&totals->tree))
        return;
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

static inline size_t cache_index(unsigned bits, uint64_t key, uint32_t serial)
{
    uint64_t salt = (uint64_t)serial << 20;
    return hash_bits(key + salt, bits);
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

struct place calls_find_place(struct totals *totals, struct strand *strand, uint32_t region)
{
    calls_prune_if_full(totals);
    // A program's start-up has thousands of paths that it takes once, and would pay for fresh
    // pages.
    if (totals->tree.steps.count * CACHE_SPARSENESS >> totals->cache_bits &&
        totals->cache_refills >> totals->cache_bits && totals->cache_bits < CACHE_MAX_BITS)
        cache_reset(totals, totals->cache_bits + 1);
    uint32_t from = vector_last(&strand->frames)->place.node;
    uint64_t key = call_key(from, region);
    struct cached_call *line = &totals->cache[cache_index(totals->cache_bits, key, strand->serial)];
    if (line->key == key && line->serial == strand->serial)
        return line->place;

    size_t steps = totals->tree.steps.count;
    uint64_t state = totals->defs->regions.items[region].state;
    uint32_t family = calls_family(totals, region), slot = strand_slot(strand, region);
    struct place place = {
        .node = state == STATE_TOOL ? NODE_VOID : tree_step(&totals->tree, from, region),
        .slot = slot,
        .family = family == region ? slot : strand_slot(strand, family),
        .state = state < STATE_LIMIT ? (uint32_t)state : STATE_RUNNING,
        .owner = slot,
    };
    totals->cache_refills += steps == totals->tree.steps.count;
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

void calls_open(struct totals *totals, struct strand *strand, uint32_t region, bool called)
{
    struct frame frame = {calls_find_place(totals, strand, region), strand_clock(strand),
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

void calls_close(const struct tally *tally)
{
    struct strand *strand = tally->strand;
    if (strand->frames.count == 1)
        return;
    end_spans(tally, strand->frames.count - 1);
    count_return(strand->slots.items, vector_last(&strand->frames), strand_clock(strand),
                 strand->now, strand->steps);
    strand->frames.count--;
}

void calls_close_all(const struct tally *tally)
{
    while (tally->strand->frames.count > 1)
        calls_close(tally);
    end_spans(tally, 0);
    tasks_cut_stretch(tally);
    waiting_cut_holds(tally);
    tally->strand->holds.count = 0;
}

// Each caller gets a loop of its own, with only the cases that it asks for.
static inline __attribute__((always_inline)) const struct event *
add_plain(struct totals *totals, struct strand *strand, const struct event *event,
          const struct event *end, const uint64_t *fields, bool switches)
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
        } else if (switches && event->kind == EVENT_SUSPEND && top != floor) {
            step_bias -= STEP;
            count_return(slots, top--, clock, now, step_bias + (uintptr_t)event);
        } else if (switches && (event->kind == EVENT_RESUME || event->kind == EVENT_CALL)) {
            uint64_t key = call_key(top->place.node, event->id);
            const struct cached_call *line = &cache[cache_index(cache_bits, key, serial)];
            if (line->key != key || line->serial != serial || top == ceiling ||
                top->place.state == STATE_OFF)
                break;
            if (event->kind == EVENT_CALL) {
                slot->records++;
                slots[line->place.slot].untimed++;
                nodes[line->place.node].untimed++;
                continue;
            }
            step_bias -= STEP;
            *++top = (struct frame){line->place, clock, step_bias + (uintptr_t)event};
            slots[line->place.family].relatives_open += line->place.family != line->place.slot;
            slots[line->place.slot].open++;
            slots[line->place.slot].resumed++;
        } else {
            break;
        }
    }
    strand->now = now;
    strand->steps = step_bias + (uintptr_t)event - STEP;
    strand->frames.count = (size_t)(top - strand->frames.items) + 1;
    return event;
}

const struct event *calls_add_plain(struct totals *totals, struct strand *strand,
                                    const struct event *event, const struct event *end)
{
    return add_plain(totals, strand, event, end, NULL, false);
}

const struct event *calls_add_exchanges(struct totals *totals, struct strand *strand,
                                        const struct event *event, const struct event *end,
                                        const uint64_t *fields)
{
    return add_plain(totals, strand, event, end, fields, false);
}

const struct event *calls_add_switches(struct totals *totals, struct strand *strand,
                                       const struct event *event, const struct event *end)
{
    return add_plain(totals, strand, event, end, NULL, true);
}
