#include "agent/communicator.h"

#include "agent/handles.h"
#include "agent/heap.h"
#include "agent/late.h"
#include "agent/lineage.h"
#include "agent/link.h"

static struct handles made; // how many communicators each parent and membership has had
static spin_lock making;
struct lower_layer lower_layer;
static AGENT_TLS struct communicator *latest;

static void define(enum definition what, const uint64_t words[2 * DEFINITION_SLOTS])
{
    union raw_slot slots[1 + DEFINITION_SLOTS] = {raw_event(cpu_cycles(), RAW_DEFINE, what, 0)};
    memcpy(slots + 1, words, DEFINITION_SLOTS * sizeof *slots);
    cpu_ring_put(slots, 1 + DEFINITION_SLOTS);
}
#define DEFINE(what, ...) define(DEFINE_##what, (const uint64_t[2 * DEFINITION_SLOTS]){__VA_ARGS__})

void rank_define(uint32_t rank, uint32_t ranks)
{
    DEFINE(RANK, rank, ranks);
}

void rank_aborts(int code)
{
    DEFINE(ABORT, (uint32_t)code);
}

void rank_hides(enum hidden_accesses accesses)
{
    DEFINE(HIDDEN, accesses);
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return hash ^ hash >> 29;
}

struct side {
    const uint32_t *ranks;
    uint32_t size;
};

static uint32_t member_at(struct side side, uint32_t index)
{
    return side.ranks ? side.ranks[index] : index;
}

// How many members from `index` on are evenly spaced.
static uint32_t run_at(struct side side, uint32_t index, int32_t *stride)
{
    uint32_t first = member_at(side, index), count = 1;
    bool strangers = first == PEER_NONE;
    *stride =
        index + 1 < side.size && !strangers ? (int32_t)(member_at(side, index + 1) - first) : 0;
    if (!side.ranks)
        return side.size - index;
    while (index + count < side.size && (side.ranks[index + count] == PEER_NONE) == strangers &&
           side.ranks[index + count] == first + count * (uint32_t)*stride)
        count++;
    return count;
}

static uint64_t mix_side(uint64_t hash, struct side side)
{
    int32_t stride;
    for (uint32_t at = 0, count; at < side.size; at += count) {
        count = run_at(side, at, &stride);
        hash = mix(mix(hash, (uint64_t)member_at(side, at) << 32 | count),
                   count > 1 ? (uint32_t)stride : 0);
    }
    return mix(hash, side.size);
}

static void define_side(uint64_t key, uint32_t before, struct side side)
{
    int32_t stride;
    for (uint32_t at = 0, count; at < side.size; at += count) {
        count = run_at(side, at, &stride);
        DEFINE(MEMBERS, key, before + at, member_at(side, at), count, (uint32_t)stride);
    }
}

static bool keep_peers(struct communicator *communicator, struct side side)
{
    int32_t stride;
    communicator->peer_count = side.size;
    if (!side.size || (!member_at(side, 0) && run_at(side, 0, &stride) == side.size &&
                       (stride == 1 || side.size == 1)))
        return true;
    communicator->peers = heap_take(side.size * sizeof *side.ranks);
    return communicator->peers &&
           memcpy(communicator->peers, side.ranks, side.size * sizeof *side.ranks);
}

// How many of this key the process has made before, in this recording.
static uint32_t count_made(uint64_t key)
{
    spin_take(&making);
    uint64_t word = (uintptr_t)handles_get(&made, key), attachment = agent_attachment();
    uint32_t count = word >> 32 == attachment ? (uint32_t)word : 0;
    handles_put(&made, key, (void *)(attachment << 32 | (count + 1)));
    spin_release(&making);
    return count;
}

struct communicator *communicator_new(const struct communicator_plan *plan)
{
    struct side own = {plan->members, plan->size};
    struct side other = {plan->remote_members, plan->remote_size};
    struct communicator *communicator = heap_take(sizeof *communicator);
    if (!communicator || !keep_peers(communicator, other.size ? other : own)) {
        heap_give(communicator);
        return NULL;
    }
    // Both groups must list the members in one order.
    bool swapped = other.size && member_at(other, 0) < member_at(own, 0);
    struct side first = swapped ? other : own, second = swapped ? own : other;
    uint64_t key = mix(mix(mix(plan->model << 8 | plan->kind, plan->parent), plan->salt), 0);
    key = mix_side(mix_side(key, first), second);
    bool is_one = plan->kind == COMMUNICATOR_GROUP || plan->kind == COMMUNICATOR_WORLD;
    uint64_t count =
        is_one || !agent_started_late() ? count_made(key) : lineage_generation(key, plan->began);

    communicator->key = key = mix(key, is_one ? 0 : count) | 1;
    communicator->model = plan->model;
    communicator->kind = plan->kind;
    communicator->rank = plan->rank;
    communicator->size = plan->size;
    communicator->users = 1;
    if (plan->model == MODEL_MPI && plan->kind == COMMUNICATOR_INTRA) {
        communicator_release(latest);
        communicator_hold(latest = communicator);
    }
    if (is_one && count)
        return communicator;
    DEFINE(COMMUNICATOR, key, plan->parent, plan->site, plan->model << 8 | plan->kind,
           own.size + other.size, other.size ? first.size : 0);
    define_side(key, 0, first);
    define_side(key, first.size, second);
    return communicator;
}

struct communicator *communicator_take_latest(void)
{
    struct communicator *taken = latest;
    latest = NULL;
    return taken;
}

void communicator_hold(struct communicator *communicator)
{
    communicator->users++;
}

void communicator_release(struct communicator *communicator)
{
    if (!communicator || --communicator->users)
        return;
    heap_give(communicator->adapter);
    heap_give(communicator->peers);
    heap_give(communicator);
}

void communicator_name(const struct communicator *communicator, const char *name, size_t length)
{
    DEFINE(COMMUNICATOR_NAME, communicator->key, text_intern(name, length));
}

uint64_t window_new(struct communicator *communicator, enum rma_window_kind kind, uint64_t id,
                    uintptr_t site)
{
    uint64_t key = mix(mix(communicator->key, id), id ? 0 : ++communicator->windows) | 1;
    DEFINE(WINDOW, key, communicator->key, site, communicator->model << 8 | kind);
    return key;
}

uint64_t window_recognise(struct communicator *communicator, enum rma_window_kind kind, uint64_t id,
                          uint64_t began, uintptr_t site)
{
    uint64_t name = mix(communicator->key, id);
    return window_new(communicator, kind, mix(name, lineage_generation(name, began)) | 1, site);
}

void window_name(uint64_t window, const char *name, size_t length)
{
    DEFINE(WINDOW_NAME, window, text_intern(name, length));
}

void window_place(uint64_t window, uintptr_t base, uint64_t bytes)
{
    if (link_state.session->names_blocks && base && bytes)
        DEFINE(WINDOW_PART, window, base, bytes);
}

void window_name_after(uint64_t window, const void *variable)
{
    DEFINE(WINDOW_NAME, window, 0, (uintptr_t)variable);
}
