// What each of the program's communicator handles stands for.
#include "agent/adapters/mpi/late.h"
#include "agent/adapters/mpi/notes.h"

#define SALT_ADOPTED UINT64_MAX
#define SALT_PARENT (UINT64_MAX - 1)
#define SALT_GROUP (UINT64_MAX - 2)

struct handles mpi_mailboxes;
static struct handles unready; // after a late start: when MPI_Comm_idup began for each

MPI_IMPORT(int, Comm_get_name, (MPI_Comm, char *, int *));
MPI_IMPORT(int, Comm_test_inter, (MPI_Comm, int *));
MPI_IMPORT(int, Comm_group, (MPI_Comm, MPI_Group *));
MPI_IMPORT(int, Comm_remote_group, (MPI_Comm, MPI_Group *));
MPI_IMPORT(int, Group_rank, (MPI_Group, int *));
MPI_IMPORT(int, Group_size, (MPI_Group, int *));
MPI_IMPORT(int, Group_translate_ranks, (MPI_Group, int, const int *, MPI_Group, int *));
MPI_IMPORT(int, Group_free, (MPI_Group *));

#ifdef OPEN_MPI
MPI_IMPORT(MPI_Comm, Comm_f2c, (MPI_Fint));
#endif

MPI_Comm mpi_world_handle(void)
{
    return WORLD;
}

uint32_t *mpi_group_members(MPI_Group group, uint32_t *size)
{
    int count = 0;
    real_PMPI_Group_size(group, &count);
    *size = (uint32_t)count;
    uint32_t *members = heap_take(*size * sizeof *members);
    int *ranks = members && count ? heap_take(2 * sizeof *ranks * *size) : NULL;
    if (!ranks && count) {
        heap_give(members);
        return NULL;
    }
    for (int i = 0; i < count; i++) {
        ranks[i] = i;
        ranks[count + i] = MPI_UNDEFINED;
    }
    MPI_Group world;
    if (count && mpi_world_group(&world)) {
        real_PMPI_Group_translate_ranks(group, count, ranks, world, ranks + count);
        real_PMPI_Group_free(&world);
    }
    for (int i = 0; i < count; i++)
        members[i] = ranks[count + i] < 0 ? PEER_NONE : (uint32_t)ranks[count + i];
    heap_give(ranks);
    return members;
}

// Asks the library for the rest of the plan.
static struct communicator *describe(MPI_Comm comm, struct communicator_plan plan)
{
    MPI_Group group;
    int is_inter = 0, rank = 0, size = 0;
    uint32_t *members = NULL, *remote = NULL;
    real_PMPI_Comm_test_inter(comm, &is_inter);
    if (real_PMPI_Comm_group(comm, &group) != MPI_SUCCESS)
        return NULL;
    real_PMPI_Group_rank(group, &rank);
    real_PMPI_Group_size(group, &size);
    plan.rank = (uint32_t)rank;
    plan.size = (uint32_t)size;
    if (plan.kind != COMMUNICATOR_WORLD)
        plan.members = members = mpi_group_members(group, &plan.size);
    real_PMPI_Group_free(&group);
    if (is_inter && real_PMPI_Comm_remote_group(comm, &group) == MPI_SUCCESS) {
        plan.kind = COMMUNICATOR_INTER;
        plan.remote_members = remote = mpi_group_members(group, &plan.remote_size);
        real_PMPI_Group_free(&group);
    }
    bool is_whole = (members || plan.kind == COMMUNICATOR_WORLD) && (remote || !is_inter);
    struct communicator *communicator = is_whole ? communicator_new(&plan) : NULL;
    heap_give(members);
    heap_give(remote);
    return communicator;
}

static void release(struct mailbox *box)
{
    if (!box)
        return;
    books_open();
    mailbox_release(box);
    books_close();
}

static struct mailbox *keep(MPI_Comm comm, struct communicator *communicator, bool is_numbered)
{
    struct mailbox *box = mailbox_new(communicator, is_numbered);
    if (box)
        box->handle = MPI_KEY(comm);
    release(handles_put(&mpi_mailboxes, MPI_KEY(comm), box));
    return box;
}

// After a late start, members may not all have seen it made, so they go by the library's own number
// for it. Without that, they can agree only on those that they all saw made.
static struct mailbox *recognise(MPI_Comm comm, const struct mailbox *parent, uint64_t began,
                                 uintptr_t site)
{
    uint64_t context = mpi_context_of(comm);
    struct communicator_plan plan = {MODEL_MPI, COMMUNICATOR_INTRA, .salt = context, .site = site,
                                     .began = began};
    if (!context && parent)
        plan.parent = parent->communicator->key;
    else if (!context)
        plan.began = 0;
    bool is_numbered = context || (parent && parent->is_numbered && !books.is_threaded);
    if (!is_numbered)
        agent_note(true, "this MPI library does not show which communicator is which, so those "
                         "made before the recording are told apart only by their members, and "
                         "their messages are not paired");
    struct mailbox *box = keep(comm, describe(comm, plan), is_numbered);
    char name[MPI_MAX_OBJECT_NAME];
    int length = 0;
    if (box && !began && real_PMPI_Comm_get_name &&
        real_PMPI_Comm_get_name(comm, name, &length) == MPI_SUCCESS && length > 0)
        communicator_name(box->communicator, name, (size_t)length);
    return box;
}

// For one that was not seen to be made: it is predefined, or a callback made it inside another
// call. Members may first use several of the latter in different orders, and so mix up their keys.
static struct mailbox *adopt(MPI_Comm comm, uint64_t salt)
{
    static spin_lock adopting;
    spin_take(&adopting);
    mpi_world_start();
    struct mailbox *box = handles_get(&mpi_mailboxes, MPI_KEY(comm));
    if (!box && agent_started_late() && comm != WORLD && comm != SELF) {
        box = recognise(comm, NULL, (uintptr_t)handles_put(&unready, MPI_KEY(comm), NULL), 0);
    } else if (!box) {
        enum communicator_kind kind = comm == WORLD  ? COMMUNICATOR_WORLD
                                      : comm == SELF ? COMMUNICATOR_SELF
                                                     : COMMUNICATOR_INTRA;
        salt = kind == COMMUNICATOR_INTRA ? salt : 0;
        box = keep(comm, describe(comm, (struct communicator_plan){MODEL_MPI, kind, .salt = salt}),
                   salt != SALT_ADOPTED);
        const char *name = kind == COMMUNICATOR_WORLD ? "MPI_COMM_WORLD" : "MPI_COMM_SELF";
        if (box && kind != COMMUNICATOR_INTRA)
            communicator_name(box->communicator, name, strlen(name));
    }
    spin_release(&adopting);
    return box;
}

struct mailbox *mpi_mailbox_adopt(MPI_Comm comm)
{
    // After the program's error handler has returned, MPICH 4.3 says that the call succeeded.
    return comm && comm != NO_COMMUNICATOR ? adopt(comm, SALT_ADOPTED) : NULL;
}

void mpi_parent_found(MPI_Comm parent)
{
    if (parent != NO_COMMUNICATOR)
        adopt(parent, SALT_PARENT);
}

static struct communicator *describe_birth(const struct birth *birth,
                                           const struct communicator *parent, uintptr_t site)
{
    struct communicator_plan plan = {MODEL_MPI, COMMUNICATOR_INTRA, parent ? parent->key : 0,
                                     birth->salt, .site = site};
    if (birth->descent != DESCENT_COPY)
        return describe(birth->made, plan);
    if (!parent || parent->kind == COMMUNICATOR_INTER)
        return describe(birth->parent, plan);
    plan.members = parent->peers;
    plan.rank = parent->rank;
    plan.size = parent->size;
    return communicator_new(&plan);
}

void mpi_communicator_made(struct exchange *x, const struct birth *birth)
{
    mpi_world_start();
    struct mailbox *parent = birth->descent == DESCENT_NONE ? NULL : mpi_mailbox(birth->parent);
    struct mailbox *made = NULL;
    bool has_made = birth->made != NO_COMMUNICATOR;
    if (has_made && agent_started_late() && birth->request) {
        release(handles_put(&mpi_mailboxes, MPI_KEY(birth->made), NULL));
        handles_put(&unready, MPI_KEY(birth->made), (void *)x->began);
    } else if (has_made && agent_started_late())
        made = recognise(birth->made, parent, x->began, x->site);
    else if (has_made)
        made = keep(
            birth->made, describe_birth(birth, parent ? parent->communicator : NULL, x->site),
            parent ? parent->is_numbered : birth->descent == DESCENT_NONE && !birth->has_rival);
    if (made)
        EXCHANGE_RECORD(x, COMMUNICATOR_CREATE, made->communicator->key);
    bool is_parents = birth->descent == DESCENT_COPY || birth->descent == DESCENT_DERIVED;
    struct mailbox *met = is_parents ? parent : made;
    if (met)
        mpi_gathering(x, met, COLLECTIVE_CREATE, birth->request);
}

// The two groups share nothing that names the call, so they go by the order of such calls. Where
// two overlap, each member may see them end in another order.
MPI_CALL(Intercomm_create, SYNC, NONE,
         (MPI_Comm comm, int leader, MPI_Comm bridge, int remote_leader, int tag, MPI_Comm *made))
{
    static _Atomic uint64_t begun, ended;
    static AGENT_TLS bool was_left; // by a jump from an error handler
    struct exchange x;
    if (!MPI_ENTER(&x, Intercomm_create))
        return real_PMPI_Intercomm_create(comm, leader, bridge, remote_leader, tag, made);
    ended += was_left;
    was_left = true;
    uint64_t ended_before = ended;
    begun++;
    int result = real_PMPI_Intercomm_create(comm, leader, bridge, remote_leader, tag, made);
    exchange_return(&x);
    bool has_rival = begun != ended_before + 1;
    if (result == MPI_SUCCESS)
        mpi_communicator_made(&x,
                              &(struct birth){DESCENT_NONE, .made = *made, .has_rival = has_rival});
    if (has_rival)
        agent_note(true, "threads made inter-communicators at the same time; their messages are "
                         "not paired, and may be listed under each other's communicator");
    ended++;
    was_left = false;
    exchange_leave(&x);
    return result;
}

void mpi_communicator_named(MPI_Comm comm, const char *name)
{
    struct communicator *communicator = mpi_communicator(comm);
    if (communicator)
        communicator_name(communicator, name, strlen(name));
}

// The handle is forgotten first, since another thread may be given it before the call returns. That
// goes for a call from a callback too, which has no `x`.
static int free_with(int (*real)(MPI_Comm *), MPI_Comm *comm, struct exchange *x)
{
    uint64_t key = comm ? MPI_KEY(*comm) : 0;
    if (x && agent_started_late())
        spin_take(&mpi_surveying);
    struct mailbox *box = handles_put(&mpi_mailboxes, key, NULL);
    if (x && agent_started_late())
        spin_release(&mpi_surveying);
    handles_put(&unready, key, NULL);
    int result = real(comm);
    if (x)
        exchange_return(x);
    if (result != MPI_SUCCESS) {
        handles_put(&mpi_mailboxes, key, box);
    } else if (box) {
        if (x) {
            mpi_gathering(x, box, COLLECTIVE_DESTROY, NULL);
            EXCHANGE_RECORD(x, COMMUNICATOR_FREE, box->communicator->key);
        }
        release(box);
    }
    if (x)
        exchange_leave(x);
    return result;
}

MPI_CALL(Comm_free, SYNC, NONE, (MPI_Comm * comm))
{
    struct exchange x;
    return free_with(real_PMPI_Comm_free, comm, MPI_ENTER(&x, Comm_free) ? &x : NULL);
}

MPI_CALL(Comm_disconnect, SYNC, NONE, (MPI_Comm * comm))
{
    struct exchange x;
    return free_with(real_PMPI_Comm_disconnect, comm, MPI_ENTER(&x, Comm_disconnect) ? &x : NULL);
}

struct communicator *mpi_communicator_of_group(MPI_Group group)
{
    struct communicator_plan plan = {MODEL_MPI, COMMUNICATOR_INTRA, .salt = SALT_GROUP};
    struct communicator *communicator = books.world_size ? mpi_communicator(WORLD) : NULL;
    int rank = 0;
    real_PMPI_Group_rank(group, &rank);
    uint32_t *members = mpi_group_members(group, &plan.size);
    real_PMPI_Group_free(&group);
    bool is_world = members && communicator && plan.size == communicator->size;
    for (uint32_t i = 0; is_world && i < plan.size; i++)
        is_world = members[i] == i;
    plan.members = members;
    plan.rank = (uint32_t)rank;
    if (is_world)
        communicator_hold(communicator);
    else
        communicator = members ? communicator_new(&plan) : NULL;
    heap_give(members);
    return communicator;
}

static void release_value(void *box)
{
    release(box);
}

void mpi_communicators_forget(void)
{
    handles_clear(&mpi_mailboxes, release_value);
    handles_clear(&unready, NULL);
}
