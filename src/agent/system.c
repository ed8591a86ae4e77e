#include "agent/system.h"

#include "agent/counters.h"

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

#define SIGNAL_BIT(signal) (UINT64_C(1) << ((signal)-1))
#define WAS_STEPPING SIGNAL_BIT(SIGKILL) // which no real mask holds
#define WAS_PAUSED SIGNAL_BIT(SIGSTOP)   // likewise

// A fault kills a thread that has its signal blocked. So a stack that overflows in here still
// reaches the program's handler, and a program that single-steps itself skips this part.
uint64_t signals_block_only(void)
{
    bool was_stepping = cpu_set_stepping(false);
    uint64_t most = ~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS)), before = 0;
    SYSCALL(rt_sigprocmask, SIG_BLOCK, &most, &before, sizeof most);
    return before | (was_stepping ? WAS_STEPPING : 0);
}

void signals_restore_only(uint64_t mask)
{
    SYSCALL(rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    if (mask & WAS_STEPPING)
        cpu_set_stepping(true);
}

uint64_t signals_block(void)
{
    uint64_t mask = signals_block_only();
    return counters_on && counters_pause() ? mask | WAS_PAUSED : mask;
}

void signals_restore(uint64_t mask)
{
    if (counters_on && !(mask & WAS_PAUSED))
        counters_resume();
    signals_restore_only(mask);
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

bool latch_take_within(struct latch *lock, unsigned timeout_ms)
{
    if (latch_try(lock))
        return true;
    while (atomic_exchange(&lock->state, WANTED) != UNLOCKED)
        if (!futex_wait(&lock->state, WANTED, timeout_ms))
            return false;
    return true;
}

void latch_take(struct latch *lock)
{
    while (!latch_take_within(lock, 1000))
        continue;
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

// The system call reads a word before it finds that its request is invalid.
bool system_can_read(uintptr_t address)
{
    return address && SYSCALL(rt_sigprocmask, -1, address, NULL, sizeof(uint64_t)) == -EINVAL;
}
