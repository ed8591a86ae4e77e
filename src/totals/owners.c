#include "totals/owners.h"

#include "totals/shape.h"

#include <math.h>

#define MAX_PAIRS (1u << 18) // of one thread; past it, the time stays with the host
#define CLOCK_SLACK 0.02     // how far `elapsed` may fall short of a thread's time on the wall

static void add_to(struct sampled_sum *sum, uint64_t elapsed)
{
    sum->count++;
    sum->elapsed += elapsed;
}

static struct sampled_pair *pair_of(struct strand *strand, uint32_t host, uint32_t slot)
{
    uint64_t key = (uint64_t)host << 32 | slot;
    size_t number = map_get(&strand->pair_of_slots, key);
    if (number)
        return &strand->sampled_pairs.items[number - 1];
    if (strand->sampled_pairs.count >= MAX_PAIRS)
        return NULL;
    vector_push(&strand->sampled_pairs, (struct sampled_pair){.host = host, .slot = slot});
    map_put(&strand->pair_of_slots, key, strand->sampled_pairs.count);
    return vector_last(&strand->sampled_pairs);
}

// A call into a runtime keeps its time, since an untraced function on the stack is its caller. A
// worker seems idle while it runs a team that is not traced.
static bool may_lend(const struct def_region *host)
{
    return host->role != ROLE_CALL && (host->state == STATE_RUNNING || host->state == STATE_IDLE);
}

// From the outermost untraced frame to the innermost.
static uint32_t owner_node(const struct strand *strand, struct tree *tree, uint32_t host)
{
    uint32_t node = host;
    const struct sampled_frame *own = vector_last(&strand->sampled_frames);
    for (const struct sampled_frame *frame = own; frame-- > strand->sampled_frames.items;)
        if (frame->untraced)
            node = tree_step_down(tree, node, frame->region);
    return own->untraced ? tree_step_down(tree, node, own->region) : node;
}

static const struct sampled_frame *find_owner(const struct strand *strand)
{
    if (vector_last(&strand->sampled_frames)->untraced)
        return vector_last(&strand->sampled_frames);
    VECTOR_EACH (frame, &strand->sampled_frames)
        if (frame->untraced)
            return frame;
    return NULL;
}

// Overloads count once, and not at all when the events have their time already.
static void add_stack(struct strand *strand, uint32_t host, uint64_t elapsed)
{
    VECTOR_EACH (frame, &strand->sampled_frames) {
        struct sampled_slot *family = &strand->sampled_slots.items[frame->family];
        if (!frame->region || family_is_open(&strand->slots.items[frame->family]) ||
            family->stacked_in == strand->timer_samples)
            continue;
        family->stacked_in = strand->timer_samples;
        struct sampled_pair *pair = pair_of(strand, host, frame->slot);
        if (pair)
            add_to(frame->untraced ? &pair->stacked : &pair->above, elapsed);
    }
}

void owners_add_sample(const struct tally *tally, struct tree *tree, struct place place,
                       const struct record_SAMPLE *sample)
{
    struct strand *strand = tally->strand;
    const struct def_region *regions = tally->defs->regions.items;
    if (place.state == STATE_TOOL)
        return;
    uint64_t elapsed = sample->elapsed > sample->ticks ? sample->elapsed : sample->ticks;
    strand->timer_samples++;
    vector_extend(&strand->sampled_slots, strand->slots.count);
    struct sampled_slot *host = &strand->sampled_slots.items[place.slot];
    add_to(&host->all, elapsed);
    tree->nodes.items[place.node].sampled += elapsed;

    bool in_tool = regions[sample->function].model == MODEL_TOOL;
    const struct sampled_frame *owner = in_tool ? NULL : find_owner(strand);
    // A rank that waits for another loses nothing by what Weft runs meanwhile.
    bool in_exchange = model_communicates(regions[strand->slots.items[place.slot].region].model);
    bool hot = (owner || in_tool) && !in_exchange;
    if (in_tool)
        host->tool += hot ? elapsed : 0;
    else
        add_stack(strand, place.slot, elapsed);
    struct sampled_pair *pair = NULL;
    if (owner && owner->slot != place.slot &&
        may_lend(&regions[strand->slots.items[place.slot].region]))
        pair = pair_of(strand, place.slot, owner->slot);
    if (!in_tool)
        strand->sampled_slots.items[pair ? pair->slot : place.slot].user += sample->ticks;
    if (pair) {
        add_to(&pair->owned, elapsed);
        uint32_t node = owner_node(strand, tree, place.node);
        tree->nodes.items[place.node].lent += elapsed;
        tree->nodes.items[node].borrowed += elapsed;
    }
    VECTOR_EACH (slot, &strand->open_slots) {
        strand->sampled_slots.items[*slot].inner++;
        strand->sampled_slots.items[*slot].inner_hot += hot;
    }
    host->hot += hot;
}

// All of the self time, unless chance cannot explain why the samples fall short of it. Then the
// thread was blocked or not sampled, and they stand only for themselves.
static uint64_t shared_ticks(const struct slot *slot, struct sampled_sum all)
{
    if (!all.count)
        return 0;
    double stretches = (double)slot->calls + (double)slot->resumed + (double)slot->callees + 1;
    double chance = 2 * sqrt(fmin((double)all.count + 1, stretches)) / (double)all.count;
    bool explained = (double)slot->self <= (double)all.elapsed * (1 + CLOCK_SLACK + chance);
    return explained ? slot->self : all.elapsed;
}

static uint64_t part_of(uint64_t shared, struct sampled_sum all, uint64_t elapsed)
{
    unsigned __int128 product = (unsigned __int128)shared * elapsed;
    return all.elapsed ? (uint64_t)(product / all.elapsed) : 0;
}

// Binomial, with a made-up sample on the other side so that it is not 0 for all of few samples.
static double variance_of(const struct total_owners *host, uint64_t count)
{
    double all = (double)host->samples, each = (double)host->shared / all;
    return each * each * (double)count * (all - (double)count + 1) / (all + 2);
}

void owners_store(const struct strand *strand, uint32_t thread, struct tables *tables)
{
    size_t count = strand->sampled_slots.count;
    struct total_owners *rows = memory_zeroed(count, sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        const struct sampled_slot *slot = &strand->sampled_slots.items[i];
        uint64_t shared = shared_ticks(&strand->slots.items[i], slot->all);
        rows[i] = (struct total_owners){.thread = thread,
                                        .region = strand->slots.items[i].region,
                                        .samples = slot->all.count,
                                        .elapsed = slot->all.elapsed,
                                        .shared = shared,
                                        .tool = part_of(shared, slot->all, slot->tool),
                                        .hot = slot->hot,
                                        .inner = slot->inner,
                                        .inner_hot = slot->inner_hot,
                                        .user = slot->user};
    }
    VECTOR_EACH (pair, &strand->sampled_pairs) {
        struct total_owners *host = &rows[pair->host], *row = &rows[pair->slot];
        struct sampled_sum all = strand->sampled_slots.items[pair->host].all;
        uint64_t owned = part_of(host->shared, all, pair->owned.elapsed);
        host->lent += owned;
        host->lent_samples += pair->owned.count;
        row->borrowed += owned;
        row->borrowed_samples += pair->owned.count;
        row->borrowed_variance += variance_of(host, pair->owned.count);
        row->stacked += part_of(host->shared, all, pair->stacked.elapsed);
        row->above += part_of(host->shared, all, pair->above.elapsed);
        row->stacked_variance += variance_of(host, pair->stacked.count + pair->above.count);
    }
    for (struct total_owners *row = rows; row < rows + count; row++) {
        row->lent_variance = row->samples ? variance_of(row, row->lent_samples) : 0;
        if (row->samples || row->inner || row->borrowed_samples || row->stacked || row->above)
            tables_add(tables, TABLE_owners, row);
    }
    free(rows);
}
