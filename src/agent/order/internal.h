// What the files of the order's core share.
#pragma once

#include "agent/link.h"
#include "agent/order/order.h"

#define HOLDER_BITS 18
#define LIFE_CHECK_MS 100
#define SIZE_CLASSES 12

// It lives in memory that a fork wipes.
struct order_process {
    struct latch heap_lock, step_lock;
    void *free_blocks[SIZE_CLASSES];
    char *heap_at, *heap_end;
    _Atomic uint32_t thread_count;
    _Atomic(struct order_thread *) threads[ORDER_MAX_LANES]; // one for each lane that it has used
};

#pragma GCC visibility push(hidden)
extern bool order_is_bound;
extern bool order_has_kin; // it has forked, or is a fork
extern struct order_process *order_process;
extern order_object *order_holders;
#pragma GCC visibility pop

bool order_ask(struct order_request *request);
uint64_t order_site_of(struct order_thread *thread, uintptr_t return_address);

// Sleeps a little, unless the word has changed. Without the monitor a replay cannot go on, so this
// then ends the process.
void order_doze(_Atomic uint32_t *word, uint32_t seen);
// Until the lane has done so many events.
void order_await(struct order_call *call, uint32_t lane, uint64_t count);
// Tells the monitor what the thread is doing.
static inline void order_show(const struct order_call *call, enum lane_state state)
{
    struct order_lane *lane = call->thread->lane;
    atomic_store_explicit(&lane->head, order_head(call->point, 0, 0, call->site),
                          memory_order_relaxed);
    atomic_store_explicit(&lane->state, state, memory_order_release);
}

// Says that the thread's next event has been replayed.
void order_publish(struct order_thread *thread);

// Keeps a signal handler's calls out of the log. Returns what to put back.
static inline bool order_set_busy(struct order_thread *thread, bool busy)
{
    bool was = thread->is_busy;
    atomic_signal_fence(memory_order_seq_cst);
    thread->is_busy = busy;
    atomic_signal_fence(memory_order_seq_cst);
    return was;
}

static inline void order_raise(int signal)
{
    long pid = SYSCALL(getpid), tid = SYSCALL(gettid);
    SYSCALL(tgkill, pid, tid, signal);
}

// Until a process starts a thread or a child, its own objects decide nothing. Their calls are then
// no events, so a replay may start up in another way, with a cache that has been filled since.
static inline bool order_is_alone(void)
{
    return order_self->children == 0 && order_process->thread_count == 1;
}
