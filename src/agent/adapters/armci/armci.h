// ARMCI, as ARMCI-MPI and Global Arrays' ComEx have it. The hooks are on the PARMCI_ names, which
// the weak ARMCI_ ones stand for or lead to.
#pragma once

#include "agent/adapters/segments.h"
#include "agent/communicator.h"

// Kept by a library that runs on ARMCI and leaves its traffic to it.
struct armci_client {
    struct caller caller;  // the program's call into it; ARMCI's calls below take its site
    uint64_t first_window; // made since it was last set to 0
};
extern AGENT_TLS struct armci_client armci_client;

// groups.c. A group is the address of an ARMCI_Group; NULL is the world.
extern struct communicator *armci_world; // NULL until ARMCI has started
bool armci_is_on_mpi(void);              // ARMCI-MPI, whose types differ from the others'
void armci_groups_start(uintptr_t site);
void armci_groups_stop(void);
struct communicator *armci_group(const void *group, uintptr_t site); // or NULL
struct communicator *armci_implied_group(uintptr_t site);            // of a call that names none
void armci_group_forget(const void *group);
// The rank that ARMCI_Put and the like know a member by.
int armci_group_process(const struct communicator *members, uint32_t rank);

static inline uint32_t armci_peer(int process)
{
    return armci_world ? communicator_peer(armci_world, process) : PEER_NONE;
}

// memory.c
void armci_memory_start(void);
void armci_memory_stop(struct exchange *x); // `x` is NULL if there is nothing to record
void armci_allocated(struct exchange *x, struct communicator *members, void *const *bases,
                     long bytes);
void armci_freed(struct exchange *x, struct communicator *members, const void *base);
struct place armci_place(int process, const void *address);

// transfers.c
struct armci_transfer {
    enum rma_operation operation;
    int process;
    enum rma_completion done;
    const void *handle; // of a non-blocking call; it may have none
};

void armci_contiguous(struct exchange *x, struct armci_transfer how, const void *remote, int bytes);
void armci_strided(struct exchange *x, struct armci_transfer how, const void *remote,
                   const int *strides, const int *counts, int levels);
void armci_vector(struct exchange *x, struct armci_transfer how, const void *vectors, int count);
void armci_modified(struct exchange *x, int operation, const void *remote, int process);
void armci_handle_done(struct exchange *x, const void *handle);
void armci_all_done(struct exchange *x, uint32_t peer, enum rma_completion done);
