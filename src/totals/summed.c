#include "totals/summed.h"

#include "totals/shape.h"
#include "totals/turns.h"

#include <math.h>

#define MAX_HOSTS (1u << 16) // of all call sites in one thread
#define HOSTS_A_RECORD 8     // that a polling loop's record may take the time to look at
#define ENOUGH_SAMPLES 8

struct host {
    struct place place;
    uint32_t node;       // of the call, under it
    uint64_t node_calls; // that node's, when they were last weighed
    double fresh;        // sightings since then that the node does not count
    double samples;      // those of them that were timer samples
    double weight;
    bool is_caller; // it is the function that the call site lies in
};

struct summed_call {
    uint32_t region, slot;
    bool inner, searched;
    uint64_t calls, ticks;
    uint64_t owed;    // the part of that time which no host has given yet
    uint64_t sampled; // the time that samples have found in it since its last record
    double sightings;
    size_t records; // since it last collected
    VECTOR(struct host) hosts;
    struct map host_of_place; // counted from 1
};

struct summed {
    VECTOR(struct summed_call) calls;
    struct map call_of_region; // counted from 1
    size_t hosts;
    VECTOR(double) weights; // by slot; zeroes except while a call collects
    bool sampled;           // any of them has such time
    VECTOR(double) doubts;  // by slot: how far the time that it gave may be off
};

void summed_free(struct summed *summed)
{
    if (!summed)
        return;
    VECTOR_EACH (call, &summed->calls) {
        vector_fini(&call->hosts);
        map_fini(&call->host_of_place);
    }
    vector_fini(&summed->calls);
    map_fini(&summed->call_of_region);
    vector_fini(&summed->doubts);
    vector_fini(&summed->weights);
    free(summed);
}

static uint64_t lesser(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint32_t state_of(const struct defs *defs, uint32_t region)
{
    uint64_t state = defs->regions.items[region].state;
    return state < STATE_TOOL ? (uint32_t)state : STATE_SYNC;
}

static struct summed_call *call_of(struct strand *strand, uint32_t region)
{
    if (!strand->summed)
        strand->summed = NEW(struct summed);
    struct summed *summed = strand->summed;
    size_t number = map_get(&summed->call_of_region, region);
    if (!number) {
        uint32_t slot = strand_slot(strand, region);
        vector_push(&summed->calls, (struct summed_call){.region = region, .slot = slot});
        map_put(&summed->call_of_region, region, number = summed->calls.count);
    }
    return &summed->calls.items[number - 1];
}

static bool holds_site(const struct tally *tally, uint32_t slot, uint32_t call_region)
{
    const struct def_region *regions = tally->defs->regions.items;
    const struct def_region *region = &regions[tally->strand->slots.items[slot].region];
    const struct def_site *sites = tally->defs->sites.items;
    const struct def_site *site = &sites[regions[call_region].site];
    return region->role == ROLE_FUNCTION && region->name && site->function && *site->function &&
           sites[region->site].module == site->module && !strcmp(region->name, site->function);
}

static uint64_t place_key(struct place place)
{
    return (uint64_t)place.node << 32 | place.slot;
}

// NULL if the place cannot be one, or there are too many.
static struct host *host_of(const struct tally *tally, const struct tree *tree,
                            struct summed_call *call, struct place place, uint32_t node)
{
    size_t number = map_get(&call->host_of_place, place_key(place));
    if (number)
        return &call->hosts.items[number - 1];
    struct summed *summed = tally->strand->summed;
    if (place.state >= STATE_TOOL || place.slot == call->slot || summed->hosts >= MAX_HOSTS)
        return NULL;
    summed->hosts++;
    map_put(&call->host_of_place, place_key(place), call->hosts.count + 1);
    vector_push(&call->hosts, (struct host){place, node, tree->nodes.items[node].calls, 0, 0, 0,
                                            holds_site(tally, place.owner, call->region)});
    return vector_last(&call->hosts);
}

void summed_see_host(const struct tally *tally, const struct tree *tree, uint32_t region,
                     struct place host, uint32_t node)
{
    host_of(tally, tree, call_of(tally->strand, region), host, node);
}

// Returns the call's node under that place.
static uint32_t sight(const struct tally *tally, struct tree *tree, struct summed_call *call,
                      struct place place, bool is_sample)
{
    uint32_t node = tree_step(tree, place.node, call->region);
    struct host *host = host_of(tally, tree, call, place, node);
    if (host) {
        host->fresh++;
        host->samples += is_sample;
    }
    return node;
}

// For a site with no traced call: the busiest path of the function that it lies in.
static void search_for_caller(const struct tally *tally, struct tree *tree,
                              struct summed_call *call)
{
    const struct strand *strand = tally->strand;
    uint32_t slot = SLOT_FIRST, best = NODE_ROOT;
    call->searched = true;
    while (slot < strand->slots.count &&
           !(strand->slots.items[slot].self && holds_site(tally, slot, call->region)))
        slot++;
    for (uint32_t node = NODE_FIRST; slot < strand->slots.count && node < tree->nodes.count; node++)
        if (tree->nodes.items[node].region == strand->slots.items[slot].region &&
            (!best || tree->nodes.items[node].self > tree->nodes.items[best].self))
            best = node;
    if (best)
        sight(tally, tree, call, (struct place){best, slot, slot, STATE_RUNNING, slot}, false);
}

// A polling loop's host is the innermost region that was open throughout, or was called by that.
static void guess_from_loop(const struct tally *tally, struct tree *tree, struct summed_call *call,
                            const struct record_CALLS *record)
{
    const struct strand *strand = tally->strand;
    const struct frame *frame = vector_last(&strand->frames);
    while (frame > strand->frames.items &&
           strand->now - frame->entered - strand->states[STATE_TOOL] <
               record->ago + record->span / 2)
        frame--;
    sight(tally, tree, call, frame->place, false);
}

// Samples show the very time that is shared out, so they count alone if there are enough. Otherwise
// old sightings fade as new ones come, since a function stops being a host once it is untraced.
static double weigh_hosts(const struct tree *tree, struct summed_call *call)
{
    double fresh = 0, samples = 0, all = 0;
    VECTOR_EACH (host, &call->hosts) {
        uint64_t calls = tree->nodes.items[host->node].calls;
        host->fresh += calls > host->node_calls ? (double)(calls - host->node_calls) : 0;
        host->node_calls = calls;
        fresh += host->fresh;
        samples += host->samples;
    }
    call->sightings += fresh;
    VECTOR_EACH (host, &call->hosts) {
        if (samples >= ENOUGH_SAMPLES)
            host->weight = host->samples;
        else if (fresh > 0)
            host->weight = host->weight / 2 + host->fresh;
        host->fresh = host->samples = 0;
        all += host->weight;
    }
    return all;
}

// What is more than the thread has had since it joined its team is from before that.
static void move_state(struct strand *strand, size_t from, size_t to, uint64_t ticks)
{
    ticks = lesser(ticks - strand_move_time(strand, from, to, ticks), strand->states[from]);
    VECTOR_EACH (span, &strand->spans) {
        uint64_t earlier = span->kind == SPAN_TEAM ? lesser(ticks, span->states[from]) : 0;
        span->states[from] -= earlier;
        span->states[to] += earlier;
    }
    strand->states[from] -= ticks;
    strand->states[to] += ticks;
}

static uint64_t take_from(const struct tally *tally, struct tree *tree, struct summed_call *call,
                          const struct host *host, uint64_t ticks)
{
    struct slot *slot = &tally->strand->slots.items[host->place.slot];
    struct slot *owner = &tally->strand->slots.items[host->place.owner];
    uint64_t *sums[] = {&tree->nodes.items[host->place.node].self, &slot->self, &slot->given,
                        &owner->gained};
    size_t count = COUNT_OF(sums) - (owner == slot ? 2 : 0);
    for (size_t i = 0; i < count; i++)
        ticks = lesser(ticks, *sums[i]);
    for (size_t i = 0; i < count; i++)
        *sums[i] -= ticks;
    tree->nodes.items[host->node].self += ticks;
    move_state(tally->strand, host->place.state, state_of(tally->defs, call->region), ticks);
    call->owed -= ticks;
    return ticks;
}

// A host's part of half a 95% interval for the share of the call's time that `weight` stands for:
// that of its path, or that of its region over all paths.
static double share_error(const struct summed_call *call, const struct host *of, double weight,
                          double all, bool is_alone)
{
    if (is_alone && of->is_caller)
        return 0;
    double share = weight / all, spread = 2 * sqrt(fmax(share * (1 - share), 0) / all);
    return fmin(spread + 1 / (call->sightings + 1), 1) * of->weight / weight;
}

static uint64_t whole_ticks(double ticks)
{
    return (uint64_t)fmin(ceil(ticks), 0x1p63);
}

static void add_doubt(struct strand *strand, struct tree *tree, const struct host *host,
                      double of_region, double of_path)
{
    vector_extend(&strand->summed->doubts, (size_t)host->place.slot + 1);
    strand->summed->doubts.items[host->place.slot] += of_region;
    tree->nodes.items[host->place.node].doubt += whole_ticks(of_path);
    tree->nodes.items[host->node].doubt += whole_ticks(of_path);
}

// A host may not have the time yet: sums are read ahead of the events, and a layer's may come
// before those of the one above it. The rest is then owed until the next record.
static void collect(const struct tally *tally, struct tree *tree, struct summed_call *call)
{
    double all = weigh_hosts(tree, call), due = (double)call->owed;
    struct summed *summed = tally->strand->summed;
    vector_extend(&summed->weights, tally->strand->slots.count);
    bool one_region = true;
    VECTOR_EACH (host, &call->hosts) {
        summed->weights.items[host->place.slot] += host->weight;
        one_region &= host->place.slot == call->hosts.items[0].place.slot;
    }
    VECTOR_EACH (host, &call->hosts) {
        if (!(host->weight > 0))
            continue;
        double part = due * host->weight / all;
        uint64_t taken = take_from(tally, tree, call, host, lesser(whole_ticks(part), call->owed));
        double paid = taken ? due * fmin((double)taken / part, 1) : 0;
        add_doubt(tally->strand, tree, host,
                  paid * share_error(call, host, summed->weights.items[host->place.slot], all,
                                     one_region),
                  paid * share_error(call, host, host->weight, all, call->hosts.count == 1));
    }
    VECTOR_EACH (host, &call->hosts)
        summed->weights.items[host->place.slot] = 0;
    call->records = 0;
}

static void add_time(struct strand *strand, struct summed_call *call, uint64_t ticks)
{
    strand->slots.items[call->slot].self += ticks;
    strand->slots.items[call->slot].total += ticks;
    call->ticks += ticks;
    call->owed += ticks;
    call->sampled = 0;
}

void summed_add_record(const struct tally *tally, struct tree *tree,
                       const struct record_CALLS *record)
{
    if (!record->region)
        return;
    struct summed_call *call = call_of(tally->strand, (uint32_t)record->region);
    call->inner = record->inner;
    if (tally->carried) {
        add_time(tally->strand, call, lesser(call->sampled, record->ticks));
        collect(tally, tree, call);
        return;
    }
    tally->strand->slots.items[call->slot].untraced += record->calls;
    call->calls += record->calls;
    add_time(tally->strand, call, record->ticks);
    if (record->span)
        tables_add(tally->tables, TABLE_polling,
                   &(struct total_polling){0, record->region, 1, record->span, record->span});
    if (!call->hosts.count && !call->searched && !call->inner)
        search_for_caller(tally, tree, call);
    if (!call->hosts.count && record->span)
        guess_from_loop(tally, tree, call, record);
    if (!record->span || ++call->records * HOSTS_A_RECORD >= call->hosts.count)
        collect(tally, tree, call);
}

void summed_add_sampled(const struct tally *tally, struct tree *tree)
{
    struct summed *summed = tally->strand->summed;
    if (!summed || !summed->sampled)
        return;
    summed->sampled = false;
    VECTOR_EACH (call, &summed->calls)
        add_time(tally->strand, call, call->sampled);
    VECTOR_EACH (call, &summed->calls)
        if (call->owed)
            collect(tally, tree, call);
}

// While its hooks are out a call is in no sum, and only samples time it, as they do a function.
static bool is_summed(const struct tally *tally, const struct sampled_frame *frame)
{
    const struct def_region *region = &tally->defs->regions.items[frame->region];
    return frame->untraced && model_communicates(region->model) &&
           turns_are_in_since(tally->strand, region->group, UINT64_MAX);
}

struct place summed_place_sample(const struct tally *tally, struct tree *tree,
                                 const struct record_SAMPLE *sample)
{
    struct strand *strand = tally->strand;
    struct place place = vector_last(&strand->frames)->place;
    struct sampled_frame *frames = strand->sampled_frames.items;
    size_t count = strand->sampled_frames.count;
    bool in_tool = tally->defs->regions.items[frames[count - 1].region].model == MODEL_TOOL;
    bool inside = false;
    // From the outermost caller in, and last the sample's own function.
    for (size_t i = 0; i < count; i++) {
        struct sampled_frame *frame = &frames[i + 1 < count ? count - 2 - i : i];
        if (!is_summed(tally, frame))
            continue;
        if (!in_tool && place.state < STATE_TOOL && frame->slot != place.slot) {
            struct summed_call *call = call_of(strand, frame->region);
            call->sampled += sample->elapsed > sample->ticks ? sample->elapsed : sample->ticks;
            strand->summed->sampled = true;
            uint32_t node = sight(tally, tree, call, place, true);
            place = (struct place){node, frame->slot, frame->family,
                                   state_of(tally->defs, frame->region), frame->slot};
            inside = true;
        }
        *frame = (struct sampled_frame){0, SLOT_VOID, SLOT_VOID, false};
    }
    for (size_t i = 0; inside && i < count; i++)
        frames[i].untraced = false;
    return place;
}

// Hosts whose paths were folded together become one.
void summed_move_nodes(struct strand *strand, const struct tree *tree, const uint32_t *moved)
{
    if (!strand->summed)
        return;
    VECTOR_EACH (call, &strand->summed->calls) {
        size_t count = 0;
        map_fini(&call->host_of_place);
        VECTOR_EACH (host, &call->hosts) {
            host->place.node = moved[host->place.node];
            host->node = moved[host->node];
            host->node_calls = tree->nodes.items[host->node].calls;
            host->fresh += !(host->weight > 0); // for the calls that the node no longer shows
            size_t number = map_get(&call->host_of_place, place_key(host->place));
            if (number) {
                call->hosts.items[number - 1].weight += host->weight;
                call->hosts.items[number - 1].fresh += host->fresh;
                call->hosts.items[number - 1].samples += host->samples;
            } else {
                call->hosts.items[count++] = *host;
                map_put(&call->host_of_place, place_key(host->place), count);
            }
        }
        strand->summed->hosts -= call->hosts.count - count;
        call->hosts.count = count;
    }
}

void summed_settle(const struct tally *tally, struct tree *tree)
{
    struct strand *strand = tally->strand;
    // The outer layers first, since the inner ones take their time from those.
    for (int inner = 0; strand->summed && inner <= 1; inner++) {
        VECTOR_EACH (call, &strand->summed->calls) {
            if (!call->owed || call->inner != inner)
                continue;
            if (!call->hosts.count && !inner)
                search_for_caller(tally, tree, call);
            if (!call->hosts.count && !inner)
                sight(tally, tree, call, strand->frames.items[0].place, false);
            collect(tally, tree, call);
            VECTOR_EACH (host, &call->hosts) {
                double taken = (double)take_from(tally, tree, call, host, call->owed);
                add_doubt(strand, tree, host, taken, taken);
            }
        }
    }
}

void summed_store(const struct defs *defs, const struct strand *strand, uint32_t thread,
                  uint64_t *states, struct tables *tables)
{
    const struct summed *summed = strand->summed;
    if (!summed)
        return;
    double owed[2] = {0}; // by whether it is an inner layer's
    VECTOR_EACH (call, &summed->calls) {
        if (call->calls || call->ticks)
            tables_add(tables, TABLE_profile,
                       &(struct total_profile){thread, call->region, .summed_calls = call->calls,
                                               .summed = call->ticks});
        owed[call->inner] += (double)call->owed;
        uint64_t ticks = call->inner ? 0 : lesser(call->owed, states[STATE_RUNNING]);
        states[STATE_RUNNING] -= ticks;
        states[state_of(defs, call->region)] += ticks;
    }
    // What is still owed is in some region's self time too, and each is suspected by its size.
    double room[2] = {0};
    VECTOR_EACH (slot, &strand->slots)
        room[model_communicates(defs->regions.items[slot->region].model)] += (double)slot->self;
    for (size_t i = SLOT_FIRST; i < strand->slots.count; i++) {
        const struct slot *slot = &strand->slots.items[i];
        bool is_call = model_communicates(defs->regions.items[slot->region].model);
        double doubt = i < summed->doubts.count ? summed->doubts.items[i] : 0;
        doubt += slot->self ? fmin(owed[is_call] / room[is_call], 1) * (double)slot->self : 0;
        if (doubt >= 1)
            tables_add(
                tables, TABLE_profile,
                &(struct total_profile){thread, slot->region, .self_doubt = whole_ticks(doubt)});
    }
}
