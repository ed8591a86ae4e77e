// The little that the agent needs from the kernel, without the C library.
#pragma once

#include "agent/probe/cpu.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>

#define SYSTEM_PAGE_BYTES ((uintptr_t)4096)

#define SYSCALL_PADDED(number, a, b, c, d, e, f, ...) \
    cpu_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
// SYSCALL(close, fd) returns the result, or -errno.
#define SYSCALL(name, ...) SYSCALL_PADDED(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

static inline uintptr_t page_floor(uintptr_t address)
{
    return address & ~(SYSTEM_PAGE_BYTES - 1);
}

static inline uintptr_t page_ceiling(uintptr_t address)
{
    return page_floor(address + SYSTEM_PAGE_BYTES - 1);
}

// The address that a mapping call returned, or NULL if it failed.
static inline void *system_address(long result)
{
    return (unsigned long)result > -SYSTEM_PAGE_BYTES ? NULL : (void *)result;
}

void *system_allocate(size_t bytes); // zeroed pages, or NULL

bool system_can_read(uintptr_t address); // whether the word there is mapped

uint64_t signals_block(void); // returns the mask to restore
void signals_restore(uint64_t mask);
// Those two also pause the thread's counters, and these do not.
uint64_t signals_block_only(void);
void signals_restore_only(uint64_t mask);

// The word may be shared between processes. False if the time ran out.
bool futex_wait(_Atomic uint32_t *word, uint32_t seen, unsigned timeout_ms);
void futex_wake(_Atomic uint32_t *word);

// Zero is unlocked. Block signals before taking one: a handler's probe might want it too.
struct latch {
    _Atomic uint32_t state;
};

void latch_take(struct latch *lock);
bool latch_try(struct latch *lock);
bool latch_take_within(struct latch *lock, unsigned timeout_ms);
void latch_release(struct latch *lock);

// What follows `prefix` in `text`, or NULL if it does not start so.
const char *text_after(const char *text, const char *prefix);
