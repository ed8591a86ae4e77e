// Under a budget, a mutex's waits are recorded by a hook on glibc's slow path, which stays in while
// the wrappers of the hot calls are out. A wrapper that is in leaves the wait to that hook, so each
// wait is recorded once, and under one group.
#pragma once

#include "agent/adapters/pthread/lock.h"

// From a wrapper that is making the real call. The hook clears `lock` once its wait is over.
struct slow_path_note {
    void *lock;
    struct caller caller; // zero if the wrapper records the wait itself
};

extern AGENT_TLS struct slow_path_note slow_path_note __attribute__((visibility("hidden")));

// Whether this function's wait for this lock goes by the slow path, and that is hooked.
bool slow_path_takes(const struct lock_function *function, const void *lock);
