// ARMCI's allocations as windows. A rank learns where each member's part starts, but not its size,
// so an address belongs to the nearest start below it.
#include "agent/adapters/armci/armci.h"
#include "agent/system.h"
#include "base/hash.h"

#define RECORD_WORDS 16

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

static struct allocation *keep(struct communicator *members, uint64_t window)
{
    struct allocation *made = heap_take(sizeof *made + members->size * sizeof *made->bases);
    if (!made)
        return NULL;
    made->members = members;
    made->window = window;
    spin_take(&allocations_lock);
    made->next = allocations;
    allocations = made;
    spin_release(&allocations_lock);
    return made;
}

// ARMCI-MPI's record of an allocation starts with a window and a group. Further on is a list of
// every rank's part, and then its length.
struct part {
    const char *base;
    long bytes;
};

static const struct part *parts_of(const uintptr_t *record, int process, const char *address)
{
    for (unsigned i = 2; i < RECORD_WORDS; i++) {
        const struct part *parts = (const struct part *)record[i];
        if ((uint32_t)record[i + 1] == armci_world->size && system_can_read((uintptr_t)parts) &&
            system_can_read((uintptr_t)&parts[armci_world->size - 1].bytes) &&
            (uintptr_t)(address - parts[process].base) < (uintptr_t)parts[process].bytes)
            return parts;
    }
    return NULL;
}

// After a late start, an allocation is known by its addresses. Its ends must be known too, since
// others that have not been seen may follow it. Returns its window, or 0.
static uint64_t recognise(int process, const void *address, uint64_t began, uintptr_t site)
{
    const uintptr_t *record =
        real_gmr_lookup && space_of(process) ? real_gmr_lookup(address, process) : NULL;
    const struct part *parts = record ? parts_of(record, process, address) : NULL;
    struct communicator *members = parts ? armci_group(record + 1, site) : NULL;
    if (!members)
        return 0;
    uint64_t id = 0;
    for (uint32_t i = 0; i < armci_world->size; i++)
        id = hash_bits(id + (uintptr_t)parts[i].base + (uint64_t)parts[i].bytes, 64);
    struct allocation *made =
        keep(members, window_recognise(members, RMA_WINDOW_ALLOCATED, id | 2, began, site));
    for (uint32_t i = 0; made && i < members->size; i++) {
        int member = armci_group_process(members, i);
        made->bases[i] = parts[member].base;
        segments_add(space_of(member), (uintptr_t)parts[member].base, (uint64_t)parts[member].bytes,
                     made->window);
    }
    if (made && !began) {
        struct emit e;
        emit_begin(&e);
        EMIT_RECORD(&e, WINDOW_CREATE, made->window, (uint64_t)parts[armci_world->rank].bytes, 0);
        emit_commit(&e);
    }
    return made ? made->window : 0;
}

static struct place find_late(struct segments *space, int process, const void *address)
{
    static spin_lock adopting;
    struct place place = segments_find(space, (uintptr_t)address);
    if (place.window || !armci_world)
        return place;
    spin_take(&adopting);
    if (!segments_find(space, (uintptr_t)address).window && !recognise(process, address, 0, 0))
        agent_note(true, "after an attach, this ARMCI's allocations cannot be told apart; all "
                         "accesses are put down to one window, with addresses for offsets");
    spin_release(&adopting);
    return segments_find(space, (uintptr_t)address);
}

struct place armci_place(int process, const void *address)
{
    struct segments *space = space_of(process);
    struct place place = !space                 ? (struct place){0}
                         : agent_started_late() ? find_late(space, process, address)
                                                : segments_find_below(space, (uintptr_t)address);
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
    uint32_t first = 0;
    while (members && first < members->size && !bases[first])
        first++;
    if (!members || first == members->size)
        return;
    uint64_t window = agent_started_late() ? recognise(armci_group_process(members, first),
                                                       bases[first], x->began, x->site)
                                           : window_new(members, RMA_WINDOW_ALLOCATED, 0, x->site);
    if (!window)
        return;
    if (!armci_client.first_window)
        armci_client.first_window = window;
    EXCHANGE_RECORD(x, WINDOW_CREATE, window, (uint64_t)bytes, 0);
    window_place(window, (uintptr_t)bases[members->rank], (uint64_t)bytes);
    note_collective(x, members, window, COLLECTIVE_CREATE_AND_ALLOCATE, SEQUENCE_MALLOC);

    struct allocation *made = agent_started_late() ? NULL : keep(members, window);
    for (uint32_t i = 0; made && i < members->size; i++) {
        struct segments *space = space_of(armci_group_process(members, i));
        made->bases[i] = bases[i];
        if (space && bases[i])
            segments_add(space, (uintptr_t)bases[i], 1, window);
    }
}

static void forget(struct exchange *x, struct allocation *gone)
{
    for (uint32_t i = 0; i < gone->members->size; i++) {
        struct segments *space = space_of(armci_group_process(gone->members, i));
        if (space && gone->bases[i])
            segments_remove(space, (uintptr_t)gone->bases[i]);
    }
    if (x)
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
    } else if (!real_gmr_lookup && !agent_started_late()) {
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
