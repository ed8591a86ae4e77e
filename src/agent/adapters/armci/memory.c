// ARMCI's allocations as windows. A rank learns where each member's part starts, but not its size,
// so an address belongs to the nearest start below it.
#include "agent/adapters/armci/armci.h"

enum {
    SEQUENCE_MALLOC = 1,
    SEQUENCE_FREE
};

struct allocation {
    struct allocation *next;
    struct communicator *members;
    uint64_t window;
    const void *bases[]; // NULL where a member asked for no bytes
};

IMPORT(armci, void *, gmr_lookup, (const void *, int));

static struct segments *spaces; // one for each of ARMCI's ranks
static uint32_t space_count;
static struct allocation *allocations; // the latest first
static spin_lock allocations_lock;
static _Atomic uint64_t other_memory;

void armci_memory_start(void)
{
    if (!armci_world || armci_world->size <= space_count)
        return;
    spaces = heap_take(armci_world->size * sizeof *spaces);
    space_count = spaces ? armci_world->size : 0;
}

static struct segments *space_of(int process)
{
    return (uint32_t)process < space_count ? &spaces[process] : NULL;
}

struct place armci_place(int process, const void *address)
{
    struct segments *space = space_of(process);
    struct place place = space ? segments_find_below(space, (uintptr_t)address) : (struct place){0};
    if (place.window || !armci_world)
        return place;
    if (!other_memory)
        other_memory = window_new(armci_world, RMA_WINDOW_STATIC, 1, 0);
    return (struct place){other_memory, (uintptr_t)address};
}

static void note_collective(struct exchange *x, struct communicator *members, uint64_t window,
                            enum collective_operation operation, uint64_t sequence)
{
    exchange_collective(x, &(struct collective){members->key, window, operation, PEER_NONE,
                                                .sequence = sequence, .level = SYNC_PROCESSES});
}

void armci_allocated(struct exchange *x, struct communicator *members, void *const *bases,
                     long bytes)
{
    bool is_empty = true;
    for (uint32_t i = 0; members && i < members->size; i++)
        is_empty &= !bases[i];
    if (is_empty)
        return;
    uint64_t window = window_new(members, RMA_WINDOW_ALLOCATED, 0, x->site);
    if (!armci_client.first_window)
        armci_client.first_window = window;
    EXCHANGE_RECORD(x, WINDOW_CREATE, window, (uint64_t)bytes, 0);
    note_collective(x, members, window, COLLECTIVE_CREATE_AND_ALLOCATE, SEQUENCE_MALLOC);

    struct allocation *made = heap_take(sizeof *made + members->size * sizeof *made->bases);
    if (!made)
        return;
    for (uint32_t i = 0; i < members->size; i++) {
        struct segments *space = space_of(armci_group_process(members, i));
        made->bases[i] = bases[i];
        if (space && bases[i])
            segments_add(space, (uintptr_t)bases[i], 1, window);
    }
    made->members = members;
    made->window = window;
    spin_take(&allocations_lock);
    made->next = allocations;
    allocations = made;
    spin_release(&allocations_lock);
}

static void forget(struct exchange *x, struct allocation *gone)
{
    for (uint32_t i = 0; i < gone->members->size; i++) {
        struct segments *space = space_of(armci_group_process(gone->members, i));
        if (space && gone->bases[i])
            segments_remove(space, (uintptr_t)gone->bases[i]);
    }
    EXCHANGE_RECORD(x, WINDOW_FREE, gone->window);
    heap_give(gone);
}

static bool may_be_gone(const struct allocation *allocation)
{
    uint32_t other = 0;
    while (!allocation->bases[other])
        other++;
    return !real_gmr_lookup || !real_gmr_lookup(allocation->bases[other],
                                                armci_group_process(allocation->members, other));
}

// A member that has no part frees NULL. Only ARMCI-MPI can tell which allocation that was.
static struct allocation *take_freed(const struct communicator *members, const void *base)
{
    struct allocation **found = NULL;
    for (struct allocation **at = &allocations; *at && !(found && base); at = &(*at)->next) {
        if ((*at)->members != members || (*at)->bases[members->rank] != base ||
            (!base && !may_be_gone(*at)))
            continue;
        if (found)
            return NULL;
        found = at;
    }
    struct allocation *gone = found ? *found : NULL;
    if (gone)
        *found = gone->next;
    return gone;
}

void armci_freed(struct exchange *x, struct communicator *members, const void *base)
{
    spin_take(&allocations_lock);
    struct allocation *gone = take_freed(members, base);
    spin_release(&allocations_lock);
    if (gone) {
        uint64_t window = gone->window;
        forget(x, gone);
        note_collective(x, members, window, COLLECTIVE_DESTROY_AND_DEALLOCATE, SEQUENCE_FREE);
    } else if (!real_gmr_lookup) {
        agent_note(true, "a rank with no part in an ARMCI allocation could not tell which one was "
                         "freed; its later accesses may be put down to that window");
    }
}

void armci_memory_stop(struct exchange *x)
{
    while (allocations) {
        struct allocation *gone = allocations;
        allocations = gone->next;
        forget(x, gone);
    }
    other_memory = 0;
}
