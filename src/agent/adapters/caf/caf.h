// Fortran's coarrays, as gfortran 8 to 14 hand them to OpenCoarrays. Images count from 1 here, and
// 0 is the caller's own.
#pragma once

#include "agent/adapters/caf/sections.h"
#include "agent/communicator.h"

// teams.c
void caf_start(uintptr_t site); // does nothing the second time
void caf_forget_teams(void);
struct communicator *caf_team_over(const struct communicator *below);
struct communicator *caf_team(void); // the current one; NULL if its members are not known
uint32_t caf_image(int image);       // its world rank
uint64_t caf_shared_window(void);    // for synchronisation that concerns no one coarray
void caf_team_formed(struct exchange *x, const void *handle, int number);
void caf_team_entered(struct exchange *x, const void *handle);
void caf_team_left(struct exchange *x);
void caf_team_synced(struct exchange *x, const void *handle);
void caf_barrier(struct exchange *x);
void caf_meet(struct exchange *x, int count, const int *images);
void caf_broadcast(struct exchange *x, const struct descriptor *data, int source);
void caf_reduce(struct exchange *x, const struct descriptor *data, int result_image);

// coarrays.c
struct coarray {
    struct coarray *earlier, *later;
    struct communicator *team;
    uint64_t window;
    _Atomic uint64_t components; // the window of its allocatable components, once one is used
    uintptr_t site;
    const struct descriptor *descriptor; // if it is allocatable
    void *const *token_at;
    const void *token, *memory;
    bool lacks_name;
};

struct coarray *caf_coarray(const void *token); // or NULL
uint64_t caf_components(struct coarray *coarray);
void caf_registered(struct exchange *x, size_t size, int type, void *const *token,
                    const struct descriptor *descriptor);
void caf_deregistered(struct exchange *x, const void *token);
void caf_name_statics(void);           // once the constructors have run
void caf_free_all(struct exchange *x); // `x` is NULL if there is nothing to record
