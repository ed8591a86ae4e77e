// What the MPI adapter's files share. Those in this folder are compiled once for each ABI, against
// its own mpi.h; those in books/ know no ABI and are compiled once.
//
//     MPI_CALL(Put, SYNC, RMA, (const void *from, ...))
//     {
//         struct exchange x;
//         if (!MPI_ENTER(&x, Put))
//             return real_PMPI_Put(from, ...);
//         ...as agent/exchange.h says
//     }
//
// A question about a bad handle would run the program's error handler. So the functions here that
// take a handle may be given only one that the real call has just accepted.
#pragma once

#include "agent/adapters/mpi/books/requests.h"
#include "agent/handles.h"

#include <mpi.h>

#ifdef OPEN_MPI
#define MPI_ABI openmpi
// Its predefined handles are variables, which the agent must not name: it links to no library, and
// the program may have a copy of them. PMPI_Comm_f2c and its kin give the true addresses.
#undef OMPI_PREDEFINED_GLOBAL
#else
#define MPI_ABI mpich
#endif

#define MPI_PASTE(a, b) a##b
#define MPI_JOIN(a, b) MPI_PASTE(a, b)
#define MPI_QUOTE(words) #words
#define MPI_TEXT(words) MPI_QUOTE(words)
#define MPI_EXPAND(macro, ...) macro(__VA_ARGS__)

// Follows the declaration of anything that is not static, so that each ABI has its own.
#define PER_ABI(name) __asm__(MPI_TEXT(MPI_ABI) "_" #name) __attribute__((visibility("hidden")))

// MPI_IMPORT(int, Type_size, (MPI_Datatype, int *)) defines real_PMPI_Type_size.
#define MPI_IMPORT(type, name, params) MPI_EXPAND(IMPORT, MPI_ABI, type, PMPI_##name, params)

// Heads a wrapper that has no region. Its body calls real_PMPI_NAME.
#define MPI_WRAPPER(name, group, params)                                              \
    _Static_assert(__builtin_types_compatible_p(__typeof__(PMPI_##name), int params), \
                   "mpi.h gives MPI_" #name " other parameters");                     \
    MPI_EXPAND(GROUP_WRAPPER, GROUP_##group, MPI_ABI, int, PMPI_##name, params)

// The ABIs share their rows in the catalogue. The build has the one with the most calls define
// them.
#ifdef MPI_DEFINES_APIS
#define MPI_API(name, state, group) EXCHANGE_API(mpi_api_##name, "MPI_" #name, MPI, state, group)
#else
#define MPI_API(name, state, group) \
    extern struct api mpi_api_##name __attribute__((visibility("hidden")))
#endif

// Heads a wrapper that has one.
#define MPI_CALL(name, state, group, params) \
    MPI_API(name, state, group);             \
    MPI_WRAPPER(name, group, params)

#define MPI_ENTER(x, name) mpi_enter(x, &mpi_api_##name, CALLER(), false)
#define MPI_ENTER_POLL(x, name) mpi_enter(x, &mpi_api_##name, CALLER(), true)

// Return addresses that are known to be the program's.
#define MPI_KNOWN_SITES 512
extern _Atomic uintptr_t mpi_known_sites[MPI_KNOWN_SITES] PER_ABI(known_sites);

// Where the program made this call, itself or through a binding. 0 if it did not.
uintptr_t mpi_program_site(struct caller caller, const struct api *api) PER_ABI(program_site);

bool mpi_is_binding(uintptr_t address) PER_ABI(is_binding);
// From anywhere in a wrapper that a binding has called: where the program called that, or 0.
uintptr_t mpi_site_beyond_binding(void) PER_ABI(site_beyond_binding);

// How many known datatypes have been freed: by now, and when this thread's call began.
extern _Atomic uint64_t mpi_era PER_ABI(era);
extern AGENT_TLS uint64_t mpi_call_era PER_ABI(call_era);

// Before each call of a process that was joined in mid-run.
void mpi_late_call(const struct api *api, uintptr_t frame) PER_ABI(late_call);

static inline bool mpi_enter(struct exchange *x, const struct api *api, struct caller caller,
                             bool polls)
{
    if (UNLIKELY(mpi_known_sites[caller.return_address % MPI_KNOWN_SITES] !=
                 caller.return_address)) {
        caller.return_address = mpi_program_site(caller, api);
        if (!caller.return_address)
            return false;
    }
    if (UNLIKELY(agent_started_late()))
        mpi_late_call(api, caller.frame);
    if (!(polls ? exchange_enter_poll(x, api, caller) : exchange_enter(x, api, caller)))
        return false;
    mpi_call_era = atomic_load_explicit(&mpi_era, memory_order_relaxed);
    return true;
}

// Codes and statuses are read in place, by the layouts that each ABI fixes.

static inline int mpi_error_class(int code)
{
#ifdef OPEN_MPI
    return code;
#else
    return code & 0x7f;
#endif
}

// A receive into too small a buffer fails, but takes its message all the same.
static inline bool mpi_took_effect(int code)
{
    return code == MPI_SUCCESS || mpi_error_class(code) == MPI_ERR_TRUNCATE;
}

static inline uint64_t mpi_status_bytes(const MPI_Status *status)
{
#ifdef OPEN_MPI
    return status->_ucount;
#else
    return (uint64_t)((uint32_t)status->count_hi_and_cancelled >> 1) << 32 |
           (uint32_t)status->count_lo;
#endif
}

static inline bool mpi_status_is_cancelled(const MPI_Status *status)
{
#ifdef OPEN_MPI
    return status->_cancelled;
#else
    return status->count_hi_and_cancelled & 1;
#endif
}

// A handle as a key for agent/handles.h.
#define MPI_KEY(handle) ((uint64_t)(uintptr_t)(handle))

// Communicators and groups.

extern struct handles mpi_mailboxes PER_ABI(mailboxes);
COLD struct mailbox *mpi_mailbox_adopt(MPI_Comm comm) PER_ABI(mailbox_adopt);

// NULL if there is no memory.
static inline struct mailbox *mpi_mailbox(MPI_Comm comm)
{
    struct mailbox *box = handles_get(&mpi_mailboxes, MPI_KEY(comm));
    return UNLIKELY(!box) ? mpi_mailbox_adopt(comm) : box;
}

// Likewise. It lasts until the program frees the handle, unless it is held.
static inline struct communicator *mpi_communicator(MPI_Comm comm)
{
    struct mailbox *box = mpi_mailbox(comm);
    return box ? box->communicator : NULL;
}

// The world rank of each member, or PEER_NONE, for heap_give(). NULL if there is no memory.
uint32_t *mpi_group_members(MPI_Group group, uint32_t *size) PER_ABI(group_members);

// Datatypes.

struct datatype {
    uint64_t size;
    _Atomic uint64_t era;       // the one in which it was learnt, or that began when it was freed
    int64_t extent;             // from one element to the next
    int64_t first, true_extent; // where an element's data begins, and how far it reaches from there
    struct layout *layout;      // of one element; NULL if it is not known
    bool is_laid_out;
};

extern struct handles mpi_datatypes PER_ABI(datatypes);
COLD const struct datatype *mpi_datatype_find(MPI_Datatype type) PER_ABI(datatype_find);

// Never NULL. With a count of 0 a call may accept any handle, so do not ask then.
static inline const struct datatype *mpi_datatype(MPI_Datatype type)
{
    const struct datatype *known = handles_get(&mpi_datatypes, MPI_KEY(type));
    return UNLIKELY(!known || known->era > mpi_call_era) ? mpi_datatype_find(type) : known;
}

static inline uint64_t mpi_bytes(MPI_Count count, MPI_Datatype type)
{
    return count > 0 ? (uint64_t)count * mpi_datatype(type)->size : 0;
}

// Requests.

// Returns the number for the access's record, or 0 if the request cannot be followed. The call that
// completes it writes RMA_COMPLETE, with RMA_DONE_LOCALLY.
uint64_t mpi_request_of_access(MPI_Request handle, uint64_t window, uint32_t target)
    PER_ABI(request_of_access);
