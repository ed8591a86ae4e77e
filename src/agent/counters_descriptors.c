// The descriptors lie far above the program's, and where it can be done, above its soft limit too.
// dup2() and close_range() step around them. A program can still take one away, by close() or a raw
// system call, so a number is never trusted: before each use it must give the event's id.
//
// Rejected: a mapping keeps an event alive with no descriptor, but shows no current value of a
// software event. An io_uring can hold files too, but containers tend to forbid it.
#include "agent/counters_descriptors.h"

#include "agent/adapter.h"
#include "agent/link.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <sys/mman.h>
#include <sys/resource.h>

// The kernel's table is an array, which each fork copies.
#define USUAL_TOP 32768
#define NUMBER_LIMIT (4 * USUAL_TOP)

struct held {
    uint64_t id; // 0 if the number is not ours
    struct descriptor_set *set;
};

// By number. A forked child keeps these, to know what it has inherited.
static struct held *held;
static unsigned lowest = NUMBER_LIMIT, highest;

static struct unshared { // a fork wipes it
    struct latch lock;   // over the table; taken before a set's
    uint32_t pid;
} * own;

bool descriptors_init(void)
{
    held = held ? held : system_allocate((size_t)NUMBER_LIMIT * sizeof *held);
    own = own ? own : system_allocate(sizeof *own);
    return held && own && !SYSCALL(madvise, own, sizeof *own, MADV_WIPEONFORK);
}

static uint64_t event_id(long fd)
{
    uint64_t id = 0;
    return SYSCALL(ioctl, fd, PERF_EVENT_IOC_ID, &id) ? 0 : id;
}

static bool is_ours(unsigned fd)
{
    return fd < NUMBER_LIMIT && held[fd].id && event_id(fd) == held[fd].id;
}

static void release(long fd, uint64_t id)
{
    if (event_id(fd) == id)
        SYSCALL(close, fd);
    if (fd < NUMBER_LIMIT && held[fd].id == id)
        held[fd].id = 0;
}

// Returns the limit to restore.
static struct rlimit limit_raise(void)
{
    struct rlimit limit = {0};
    SYSCALL(getrlimit, RLIMIT_NOFILE, &limit);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    if (limit.rlim_cur < limit.rlim_max)
        SYSCALL(prlimit64, 0, RLIMIT_NOFILE, &raised, &limit);
    return limit;
}

static void limit_restore(struct rlimit limit)
{
    struct rlimit found;
    if (limit.rlim_cur < limit.rlim_max && !SYSCALL(prlimit64, 0, RLIMIT_NOFILE, &limit, &found) &&
        found.rlim_cur != found.rlim_max)
        SYSCALL(setrlimit, RLIMIT_NOFILE, &found); // another thread has just set it
}

// Makes a copy of the event the set's member `index`, and returns 0 or -errno. The lower half of
// the table is left to the program.
static long hold_high(long fd, uint64_t id, struct descriptor_set *set, unsigned index,
                      uint64_t limit)
{
    uint64_t top = limit < USUAL_TOP ? limit : USUAL_TOP;
    long copy = -EMFILE;
    uint64_t from = top - 1; // downwards, so that the program's numbers have no gap
    while (from > top / 2 && held[from].id)
        from--;
    for (uint64_t step = 1; copy == -EMFILE && from >= top / 2 && from < top; step *= 2) {
        copy = SYSCALL(fcntl, fd, F_DUPFD_CLOEXEC, from);
        from -= step;
    }
    if (copy < 0)
        return copy;
    if (copy >= NUMBER_LIMIT || event_id(copy) != id) {
        SYSCALL(close, copy);
        return -EMFILE;
    }
    held[copy] = (struct held){id, set};
    lowest = copy < lowest ? copy : lowest;
    highest = copy > highest ? copy : highest;
    set->fds[index] = (int)copy;
    set->ids[index] = id;
    return 0;
}

static long add_member(struct descriptor_set *set, const struct perf_event_attr *event,
                       uint64_t limit)
{
    long fd =
        SYSCALL(perf_event_open, event, 0, -1, set->count ? set->fds[0] : -1, PERF_FLAG_FD_CLOEXEC);
    uint64_t id = fd < 0 ? 0 : event_id(fd);
    if (!id)
        return fd < 0 ? fd : -EBADF;
    long error = hold_high(fd, id, set, set->count, limit);
    release(fd, id);
    set->count += !error;
    return error;
}

static void release_all(struct descriptor_set *set)
{
    for (; set->count; set->count--)
        release(set->fds[set->count - 1], set->ids[set->count - 1]);
}

static void close_inherited(void)
{
    for (unsigned fd = lowest; fd <= highest; fd++)
        if (held[fd].id)
            release(fd, held[fd].id);
    own->pid = SYSCALL(getpid);
}

long descriptors_open(struct descriptor_set *set, const struct counters_plan *plan)
{
    latch_take(&own->lock);
    if (!own->pid)
        close_inherited();
    struct rlimit limit = limit_raise();
    long error = 0;
    for (unsigned i = 0; i < plan->count && !error; i++)
        if (plan->sources[i] == COUNTER_FROM_PERF)
            error = add_member(set, &plan->events[i], limit.rlim_max);
    limit_restore(limit);
    if (!error && set->count)
        error = SYSCALL(ioctl, set->fds[0], PERF_EVENT_IOC_ENABLE, 0);
    if (error)
        release_all(set);
    latch_release(&own->lock);
    return error;
}

void descriptors_close(struct descriptor_set *set)
{
    latch_take(&own->lock);
    release_all(set);
    latch_release(&own->lock);
}

bool descriptors_read(const struct descriptor_set *set, struct counters_group_values *out)
{
    return !set->count ||
           (event_id(set->fds[0]) == set->ids[0] &&
            SYSCALL(read, set->fds[0], out, sizeof *out) > 0 && out->count == set->count);
}

// If there is no other place for it, its thread finds it gone.
static void move_away(unsigned fd)
{
    struct held event = held[fd];
    struct descriptor_set *set = event.set;
    if (!latch_take_within(&set->lock, COUNTERS_PATIENCE_MS))
        return;
    struct rlimit limit = limit_raise();
    for (unsigned i = 0; i < set->count; i++)
        if (set->ids[i] == event.id)
            hold_high(fd, event.id, set, i, limit.rlim_max);
    limit_restore(limit);
    release(fd, event.id);
    latch_release(&set->lock);
}

// The calls below are no cancellation points, and with signals blocked nothing jumps out of them.
// A vfork child has a table of its own, and leaves ours alone.
static bool guard_begin(uint64_t *mask)
{
    if (!counters_on || link_is_closed() || own->pid != SYSCALL(getpid))
        return false;
    *mask = signals_block_only();
    latch_take(&own->lock);
    return true;
}

static int guard_end(uint64_t mask, int result)
{
    latch_release(&own->lock);
    signals_restore_only(mask);
    return result;
}

WRAPPER_WITH(libc, int, dup2, (int from, int to), .for_counters = true)
{
    uint64_t mask;
    if (!guard_begin(&mask))
        return real_dup2(from, to);
    if (is_ours(to))
        move_away(to);
    return guard_end(mask, real_dup2(from, to));
}

WRAPPER_WITH(libc, int, dup3, (int from, int to, int flags), .for_counters = true)
{
    uint64_t mask;
    if (!guard_begin(&mask))
        return real_dup3(from, to, flags);
    if (is_ours(to))
        move_away(to);
    return guard_end(mask, real_dup3(from, to, flags));
}

// closefrom() comes through here too.
WRAPPER_WITH(libc, int, close_range, (unsigned first, unsigned last, int flags),
             .for_counters = true)
{
    uint64_t mask;
    if (flags & ~CLOSE_RANGE_UNSHARE || first > last || !guard_begin(&mask))
        return real_close_range(first, last, flags);
    // An empty range still unshares, or fails as the whole would.
    int result = real_close_range(~0u, ~0u, flags);
    for (unsigned fd = first > lowest ? first : lowest; fd <= last && fd <= highest && !result;
         fd++) {
        if (!is_ours(fd))
            continue;
        if (first < fd)
            result = real_close_range(first, fd - 1, flags);
        first = fd + 1;
    }
    if (!result && first <= last)
        result = real_close_range(first, last, flags);
    return guard_end(mask, result);
}
