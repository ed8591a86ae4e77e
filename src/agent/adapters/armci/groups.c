// ARMCI's groups as communicators. A program copies its groups by value and makes them in several
// ways, so each is looked at when it is first used. Groups of the same members share one
// communicator, which makes its key the same on all of them whichever call came first.
#include "agent/adapters/armci/armci.h"

#include "agent/handles.h"

// Has room for the ARMCI_Group of any implementation.
struct group_copy {
    uint64_t words[16];
};

struct known {
    struct known *next;
    struct communicator *members; // its `adapter` is the list of ARMCI's ranks
};

IMPORT(armci, void, ARMCII_Group_init_from_comm, (void *));
IMPORT(armci, void, ARMCI_Group_get_world, (struct group_copy *));
IMPORT(armci, void, ARMCI_Group_get_default, (struct group_copy *));
IMPORT(armci, int, ARMCI_Group_rank, (const void *, int *));
IMPORT(armci, void, ARMCI_Group_size, (const void *, int *));
IMPORT(armci, int, ARMCI_Absolute_id, (const void *, int));

struct communicator *armci_world;
static struct handles by_handle;
static struct known *all_known;
static spin_lock known_lock;

bool armci_is_on_mpi(void)
{
    return real_ARMCII_Group_init_from_comm;
}

// ARMCI-MPI's group starts with an MPI_Comm, and ComEx's is an int.
static uint64_t handle_of(const void *group)
{
    return armci_is_on_mpi() ? *(const uint64_t *)group : *(const uint32_t *)group;
}

static bool measure(const void *group, struct communicator_plan *plan)
{
    int rank = -1, size = 0;
    real_ARMCI_Group_rank(group, &rank);
    real_ARMCI_Group_size(group, &size);
    plan->rank = (uint32_t)rank;
    plan->size = (uint32_t)size;
    return rank >= 0 && rank < size;
}

void armci_groups_start(uintptr_t site)
{
    // ARMCI may have been given only a part of MPI's world, and has then just copied that.
    struct communicator *below = communicator_take_latest();
    struct communicator_plan plan = {MODEL_ARMCI, COMMUNICATOR_INTRA, .site = site};
    struct group_copy world;
    bool can_ask = real_ARMCI_Group_get_world && real_ARMCI_Group_rank && real_ARMCI_Group_size &&
                   real_ARMCI_Absolute_id;
    if (can_ask)
        real_ARMCI_Group_get_world(&world);
    if (can_ask && agent_started_late()) {
        communicator_release(below);
        below =
            armci_is_on_mpi() && lower_layer.communicator ? lower_layer.communicator(&world) : NULL;
        if (below)
            communicator_hold(below);
    }
    if (can_ask && measure(&world, &plan)) {
        if (below && below->size == plan.size)
            plan.members = below->peers;
        else
            rank_define(plan.rank, plan.size);
        armci_world = communicator_new(&plan);
        if (armci_world)
            communicator_name(armci_world, "ARMCI world", sizeof "ARMCI world" - 1);
    }
    communicator_release(below);
}

void armci_groups_stop(void)
{
    // ARMCI may start again, with other ranks and handles.
    for (size_t i = 0; i < 1 << HANDLES_BITS; i++)
        for (struct handle_entry *entry = by_handle.chains[i]; entry; entry = entry->next)
            entry->value = NULL;
    while (all_known) {
        struct known *known = all_known;
        all_known = known->next;
        communicator_release(known->members);
        heap_give(known);
    }
    communicator_release(armci_world);
    armci_world = NULL;
}

static struct communicator *find_known(const int *processes, uint32_t size)
{
    bool is_world = size == armci_world->size;
    for (uint32_t i = 0; is_world && i < size; i++)
        is_world = processes[i] == (int)i;
    if (is_world)
        return armci_world;
    for (struct known *known = all_known; known; known = known->next)
        if (known->members->size == size &&
            !memcmp(known->members->adapter, processes, size * sizeof *processes))
            return known->members;
    return NULL;
}

static struct communicator *add_known(struct communicator_plan plan, int *processes)
{
    uint32_t *peers = heap_take(plan.size * sizeof *peers);
    struct known *known = heap_take(sizeof *known);
    for (uint32_t i = 0; peers && i < plan.size; i++)
        peers[i] = armci_peer(processes[i]);
    plan.members = peers;
    struct communicator *members = peers && known ? communicator_new(&plan) : NULL;
    heap_give(peers);
    if (!members) {
        heap_give(known);
        return NULL;
    }
    members->adapter = processes;
    *known = (struct known){all_known, members};
    all_known = known;
    return members;
}

struct communicator *armci_group(const void *group, uintptr_t site)
{
    if (!group || !armci_world)
        return armci_world;
    struct communicator *members = handles_get(&by_handle, handle_of(group));
    struct communicator_plan plan = {MODEL_ARMCI, COMMUNICATOR_INTRA, armci_world->key,
                                     .site = site};
    if (members || !measure(group, &plan))
        return members;
    int *processes = heap_take(plan.size * sizeof *processes);
    if (!processes)
        return NULL;
    for (uint32_t i = 0; i < plan.size; i++)
        processes[i] = real_ARMCI_Absolute_id(group, (int)i);
    spin_take(&known_lock);
    members = find_known(processes, plan.size);
    members = members ? members : add_known(plan, processes);
    spin_release(&known_lock);
    if (!members || members->adapter != processes)
        heap_give(processes);
    handles_put(&by_handle, handle_of(group), members);
    return members;
}

struct communicator *armci_implied_group(uintptr_t site)
{
    if (armci_is_on_mpi() || !real_ARMCI_Group_get_default)
        return armci_world;
    struct group_copy group;
    real_ARMCI_Group_get_default(&group);
    return armci_group(&group, site);
}

void armci_group_forget(const void *group)
{
    handles_put(&by_handle, handle_of(group), NULL);
}

int armci_group_process(const struct communicator *members, uint32_t rank)
{
    return members->adapter ? ((const int *)members->adapter)[rank] : (int)rank;
}
