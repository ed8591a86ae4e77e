// MPI in a process that was joined in mid-run. What the program made earlier is learnt when it is
// first used, and all that an earlier recording knew is forgotten.
#pragma once

#include "agent/adapters/mpi/abi.h"
#include "agent/adapters/mpi/books/requests.h"

#ifdef OPEN_MPI
#define MPI_PREDEFINED(name, index) real_PMPI_Comm_f2c(index)
#else
#define MPI_PREDEFINED(name, index) MPI_COMM_##name
#endif
#define WORLD MPI_PREDEFINED(WORLD, 0)
#define SELF MPI_PREDEFINED(SELF, 1)
#define NO_COMMUNICATOR MPI_PREDEFINED(NULL, 2)

void mpi_world_renew(void) PER_ABI(world_renew);
void mpi_communicators_forget(void) PER_ABI(communicators_forget);
void mpi_datatypes_forget(void) PER_ABI(datatypes_forget);
void mpi_files_forget(void) PER_ABI(files_forget);
void mpi_groups_forget(void) PER_ABI(groups_forget);
void mpi_windows_forget(void) PER_ABI(windows_forget);

// communicators.c: one that stands for the group, whichever communicator a window or a file was
// made on. The caller releases it, and this frees the group.
struct communicator *mpi_communicator_of_group(MPI_Group group) PER_ABI(communicator_of_group);

// survey.c: now and then, records which ranks have no message waiting here.
void mpi_survey_if_due(uintptr_t frame) PER_ABI(survey_if_due);
// Held by a survey, and by whoever takes a communicator out of mpi_mailboxes to free it.
extern spin_lock mpi_surveying PER_ABI(surveying);

// internals.c: what MPI has no call for. Each fails if the library's objects are not as expected.

// These two give a number on which the members agree, and that none of them has for another
// communicator or window; or 0.
uint64_t mpi_context_of(MPI_Comm comm) PER_ABI(context_of);
uint64_t mpi_context_of_window(MPI_Win handle) PER_ABI(context_of_window);
// A text id, or 0.
uint32_t mpi_name_of_file(MPI_File file) PER_ABI(name_of_file);

struct persistent {
    enum request_work work; // WORK_COLLECTIVE for all but a send or a receive
    MPI_Comm comm;
    int rank, tag;
    uint64_t bytes;
};
bool mpi_describe_persistent(MPI_Request handle, struct persistent *out)
    PER_ABI(describe_persistent);
