// Making, naming and freeing windows.
#include "agent/adapters/mpi/late.h"
#include "agent/adapters/mpi/rma.h"
#include "agent/system.h"

struct handles mpi_windows;

MPI_IMPORT(int, Win_get_group, (MPI_Win, MPI_Group *));
MPI_IMPORT(int, Win_get_attr, (MPI_Win, int, void *, int *));
MPI_IMPORT(int, Win_get_name, (MPI_Win, char *, int *));

static void ask_units(MPI_Win handle, struct window *window);

void mpi_window_met(struct exchange *x, struct window *window, enum collective_operation operation,
                    unsigned level)
{
    uint64_t sequence = ++window->collectives;
    bool is_first = operation == COLLECTIVE_CREATE || operation == COLLECTIVE_CREATE_AND_ALLOCATE;
    exchange_collective(
        x,
        &(struct collective){
            .communicator = window->members->key,
            .window = window->key,
            .operation = operation,
            .root = PEER_NONE,
            .sequence =
                !window->is_vague && (is_first || group_saw_all(GROUP_COLLECTIVE)) ? sequence : 0,
            .level = level,
        });
}

static bool owns_memory(enum rma_window_kind kind)
{
    return kind == RMA_WINDOW_ALLOCATED || kind == RMA_WINDOW_SHARED;
}

static void window_free(struct window *window)
{
    if (window)
        communicator_release(window->members);
    heap_give(window);
}

struct window_plan {
    enum rma_window_kind kind;
    const void *base;
    MPI_Aint bytes, unit;
    uintptr_t site;
    uint64_t began; // 0 if it was made before the recording
};

// After a late start, members may not all have seen which communicator it was made on, nor how many
// were made before it. The caller releases the result.
static struct communicator *recognise(MPI_Win handle, const struct window_plan *plan,
                                      struct window *window)
{
    MPI_Group group;
    if (!real_PMPI_Win_get_group || real_PMPI_Win_get_group(handle, &group) != MPI_SUCCESS)
        return NULL;
    struct communicator *members = mpi_communicator_of_group(group);
    uint64_t context = mpi_context_of_window(handle);
    window->is_vague = !context && !plan->began;
    if (window->is_vague)
        agent_note(true, "this MPI library does not show which window is which, so those made "
                         "before the recording count as one for each kind and set of members");
    if (members)
        window->key =
            window_recognise(members, plan->kind, context << 8 | plan->kind << 1 | window->is_vague,
                             plan->began, plan->site);
    return members;
}

// `members` is not needed after a late start.
static struct window *keep(MPI_Win handle, const struct window_plan *plan,
                           struct communicator *members)
{
    struct window made = {
        .bytes = (uint64_t)plan->bytes, .kind = plan->kind, .unit = (uint64_t)plan->unit};
    if (agent_started_late()) {
        members = recognise(handle, plan, &made);
    } else if (members) {
        made.key = window_new(members, plan->kind, 0, plan->site);
        communicator_hold(members);
    }
    size_t units = members && plan->kind == RMA_WINDOW_SHARED ? members->size : 0;
    struct window *window =
        members ? heap_take(sizeof *window + units * sizeof *window->units) : NULL;
    if (window) {
        *window = made;
        window->members = members;
    } else {
        communicator_release(members);
    }
    if (window && units)
        ask_units(handle, window);
    window_free(handles_put(&mpi_windows, MPI_KEY(handle), window));
    if (window && plan->base && plan->bytes && !owns_memory(plan->kind))
        window_name_after(window->key, plan->base);
    if (window)
        window_place(window->key, (uintptr_t)plan->base, (uint64_t)plan->bytes);
    return window;
}

static uint64_t unit_to_tell(const struct window *window)
{
    return window->knows_units || window->kind == RMA_WINDOW_DYNAMIC ? 0 : window->unit;
}

static void window_made(struct exchange *x, enum rma_window_kind kind, const void *base,
                        MPI_Aint bytes, MPI_Aint unit, MPI_Comm comm, MPI_Win handle)
{
    struct window *window =
        keep(handle, &(struct window_plan){kind, base, bytes, unit, x->site, x->began},
             mpi_communicator(comm));
    if (!window)
        return;
    EXCHANGE_RECORD(x, WINDOW_CREATE, window->key, window->bytes, unit_to_tell(window));
    mpi_window_met(x, window,
                   owns_memory(kind) ? COLLECTIVE_CREATE_AND_ALLOCATE : COLLECTIVE_CREATE,
                   SYNC_PROCESSES);
}

static const void *attribute_of(MPI_Win handle, int key)
{
    void *value = NULL;
    int is_set = 0;
    return real_PMPI_Win_get_attr(handle, key, &value, &is_set) == MPI_SUCCESS && is_set ? value
                                                                                         : NULL;
}

static struct window *describe(MPI_Win handle)
{
    const int *flavour = attribute_of(handle, MPI_WIN_CREATE_FLAVOR);
    const int *unit = attribute_of(handle, MPI_WIN_DISP_UNIT);
    const MPI_Aint *bytes = attribute_of(handle, MPI_WIN_SIZE);
    if (!flavour || !unit || !bytes)
        return NULL;
    struct window_plan plan = {RMA_WINDOW_ALLOCATED, attribute_of(handle, MPI_WIN_BASE), *bytes,
                               .unit = *unit};
    if (*flavour == MPI_WIN_FLAVOR_DYNAMIC)
        plan = (struct window_plan){RMA_WINDOW_DYNAMIC, .unit = 1};
    else if (*flavour == MPI_WIN_FLAVOR_SHARED)
        plan.kind = RMA_WINDOW_SHARED;
    else if (*flavour == MPI_WIN_FLAVOR_CREATE)
        plan.kind = RMA_WINDOW_EXPOSED;
    struct window *window = keep(handle, &plan, NULL);
    if (!window)
        return NULL;
    char name[MPI_MAX_OBJECT_NAME];
    int length = 0;
    // Open MPI's components make up names that end in the context.
    if (real_PMPI_Win_get_name && real_PMPI_Win_get_name(handle, name, &length) == MPI_SUCCESS &&
        length > 0 && !text_after(name, "rdma window ") && !text_after(name, "pt2pt window ") &&
        !text_after(name, "ucx window "))
        window_name(window->key, name, (size_t)length);
    struct emit e;
    emit_begin(&e);
    EMIT_RECORD(&e, WINDOW_CREATE, window->key, window->bytes, unit_to_tell(window));
    emit_commit(&e);
    return window;
}

struct window *mpi_window_adopt(MPI_Win handle)
{
    static spin_lock adopting;
    if (!agent_started_late() || !real_PMPI_Win_get_attr)
        return NULL;
    spin_take(&adopting);
    struct window *window = handles_get(&mpi_windows, MPI_KEY(handle));
    window = window ? window : describe(handle);
    spin_release(&adopting);
    return window;
}

static void free_value(void *window)
{
    window_free(window);
}

void mpi_windows_forget(void)
{
    handles_clear(&mpi_windows, free_value);
}

static void note_direct_access(const struct exchange *x)
{
    static _Atomic bool noted;
    if (!x->inner && !noted && !link_state.session->names_blocks) {
        noted = true;
        agent_note(true,
                   "loads and stores through pointers from MPI_Win_shared_query are not counted");
    }
}

#define ALLOCATES(name, kind, UNIT)                                                                \
    RMA_CALL(name, SYNC, NONE,                                                                     \
             (MPI_Aint bytes, UNIT unit, MPI_Info info, MPI_Comm comm, void *base, MPI_Win *made), \
             (bytes, unit, info, comm, base, made),                                                \
             window_made(&x, kind, *(void **)base, bytes, unit, comm, *made))

#define CALLS_WITH_UNITS(suffix, UNIT)                                                             \
    RMA_CALL(Win_create##suffix, SYNC, NONE,                                                       \
             (void *base, MPI_Aint bytes, UNIT unit, MPI_Info info, MPI_Comm comm, MPI_Win *made), \
             (base, bytes, unit, info, comm, made),                                                \
             window_made(&x, RMA_WINDOW_EXPOSED, base, bytes, unit, comm, *made))                  \
    ALLOCATES(Win_allocate##suffix, RMA_WINDOW_ALLOCATED, UNIT)                                    \
    ALLOCATES(Win_allocate_shared##suffix, RMA_WINDOW_SHARED, UNIT)                                \
    RMA_CALL(Win_shared_query##suffix, OVERHEAD, QUERY,                                            \
             (MPI_Win handle, int rank, MPI_Aint *bytes, UNIT *unit, void *base),                  \
             (handle, rank, bytes, unit, base), note_direct_access(&x))

CALLS_WITH_UNITS(, int)
#if MPI_VERSION >= 4
CALLS_WITH_UNITS(_c, MPI_Aint)
#endif

// A static link may lack the question. Then the window's units are no better known than another's.
static void ask_units(MPI_Win handle, struct window *window)
{
    for (uint32_t rank = 0; rank < window->members->size; rank++) {
        MPI_Aint bytes;
        void *base;
        int unit = 0;
        if (!real_PMPI_Win_shared_query ||
            real_PMPI_Win_shared_query(handle, (int)rank, &bytes, &unit, &base) != MPI_SUCCESS)
            return;
        window->units[rank] = (uint64_t)unit;
    }
    window->knows_units = true;
}

RMA_CALL(Win_create_dynamic, SYNC, NONE, (MPI_Info info, MPI_Comm comm, MPI_Win *made),
         (info, comm, made), window_made(&x, RMA_WINDOW_DYNAMIC, NULL, 0, 1, comm, *made))
RMA_CALL(Win_attach, OVERHEAD, RMA, (MPI_Win handle, void *base, MPI_Aint bytes),
         (handle, base, bytes), (void)0)
RMA_CALL(Win_detach, OVERHEAD, RMA, (MPI_Win handle, const void *base), (handle, base), (void)0)

static void window_named(MPI_Win handle, const char *name)
{
    const struct window *window = mpi_window(handle);
    if (window)
        window_name(window->key, name, strlen(name));
}

RMA_CALL(Win_set_name, OVERHEAD, NONE, (MPI_Win handle, const char *name), (handle, name),
         window_named(handle, name))

// The handle is forgotten first, since another thread may be given it before the call returns. That
// goes for a call from a callback too, which has no region.
MPI_CALL(Win_free, SYNC, NONE, (MPI_Win * handle))
{
    struct exchange x;
    bool has_region = MPI_ENTER(&x, Win_free);
    uint64_t key = handle ? MPI_KEY(*handle) : 0;
    struct window *window = handles_put(&mpi_windows, key, NULL);
    if (has_region)
        mpi_intend_window(&x, window, COLLECTIVE_DESTROY);
    int result = real_PMPI_Win_free(handle);
    if (has_region) {
        exchange_return(&x);
        if (window && result == MPI_SUCCESS) {
            EXCHANGE_RECORD(&x, WINDOW_FREE, window->key);
            mpi_window_met(&x, window,
                           owns_memory(window->kind) ? COLLECTIVE_DESTROY_AND_DEALLOCATE
                                                     : COLLECTIVE_DESTROY,
                           SYNC_PROCESSES);
        }
        exchange_leave(&x);
    }
    if (result == MPI_SUCCESS)
        window_free(window);
    else
        handles_put(&mpi_windows, key, window);
    return result;
}
