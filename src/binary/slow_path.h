// Finds the function in which glibc's pthread_mutex_lock waits. It has no dynamic symbol.
#pragma once

#include "binary/binary.h"
#include "protocol/catalog.h"

#define MUTEX_WAIT_SYMBOL "__lll_lock_wait"

// Its address, or 0 if the library is not laid out as expected. `caller` is pthread_mutex_lock.
uint64_t slow_path_of_mutex(struct binary *binary, struct hook_caller *caller);
