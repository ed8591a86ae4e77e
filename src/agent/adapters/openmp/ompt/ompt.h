// LLVM's libomp, and Intel's runtime, report through OMPT. What its callbacks leave out comes from
// hooks on the runtime's entry points (hooks.c), which leave hints for the callback that follows.
#pragma once

#include "agent/adapters/openmp/constructs.h"
#include "agent/adapters/openmp/ompt/interface.h"

struct hint {
    const struct api *api; // the construct that the program is entering
    struct place place;
    const struct api *work; // the loop or sections of a combined construct
    uint64_t origin;        // the first value of a loop's variable
};

struct ompt_thread {
    struct hint hint;
    uintptr_t critical; // the variable that names the critical being entered or left
    uintptr_t critical_site;
    struct fork *forks; // the regions that it has forked and not joined, innermost first
    struct stint *stints, *spare_stints;
    bool testing;    // inside omp_test_lock, which libomp reports as if it waited
    bool submitting; // inside a call that takes a task in
};

extern AGENT_TLS struct ompt_thread ompt_self __attribute__((visibility("hidden")));
// Whether the runtime took us as its tool.
extern bool ompt_active __attribute__((visibility("hidden")));

static inline uintptr_t ompt_site(const void *code)
{
    return code ? thunk_true_return((uintptr_t)code) : 0;
}

// The pending hint if it is for this role, and else one with no API and the place of `code`.
struct hint hint_take(enum region_role role, const void *code);

void ompt_teams_register(ompt_setter *set);
void ompt_locks_register(ompt_setter *set);
void ompt_tasks_register(ompt_setter *set);

// Ends the stints of untied tasks that another thread saw finish, now that `task` runs again.
void ompt_tasks_settle(const union ompt_word *task);
void ompt_tasks_thread_end(void);
