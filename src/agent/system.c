#include "agent/system.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>

void *system_allocate(size_t bytes)
{
    return system_address(SYSCALL(mmap, 0, bytes, PROT_READ | PROT_WRITE,
                                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
}

uint64_t signals_block(void)
{
    uint64_t all = UINT64_MAX, before = 0;
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &all, &before, sizeof all);
    return before;
}

void signals_restore(uint64_t mask)
{
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
}

bool futex_wait(_Atomic uint32_t *word, uint32_t seen, unsigned timeout_ms)
{
    struct timespec timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    return SYSCALL(futex, word, FUTEX_WAIT, seen, &timeout) != -ETIMEDOUT;
}

void futex_wake(_Atomic uint32_t *word)
{
    SYSCALL(futex, word, FUTEX_WAKE, INT_MAX);
}

enum {
    UNLOCKED,
    LOCKED,
    WANTED,
};

bool latch_try(struct latch *lock)
{
    uint32_t expected = UNLOCKED;
    return atomic_compare_exchange_strong(&lock->state, &expected, LOCKED);
}

void latch_take(struct latch *lock)
{
    if (latch_try(lock))
        return;
    while (atomic_exchange(&lock->state, WANTED) != UNLOCKED)
        futex_wait(&lock->state, WANTED, 1000);
}

void latch_release(struct latch *lock)
{
    if (atomic_exchange(&lock->state, UNLOCKED) == WANTED)
        futex_wake(&lock->state);
}

const char *text_after(const char *text, const char *prefix)
{
    for (; *prefix; prefix++, text++)
        if (*text != *prefix)
            return NULL;
    return text;
}
