// Criticals, locks, reductions, single and barriers. Ordered sections need no event, since they go
// by the order of their iterations.
#include "agent/order/openmp/openmp.h"

#define IDENT_ALLOWS_ATOMICS 0x10 // in a reduction
#define REDUCES_UNDER_LOCK 1      // from __kmp_get_reduce_method
#define NO_OBJECT (-1)

static int (*real_gomp_level)(void), (*real_omp_level)(void);
IMPORT_AS(gomp, gomp_level, "omp_get_level");
IMPORT_AS(omp, omp_level, "omp_get_level");
IMPORT(omp, int, __kmp_get_reduce_method, (void));
IMPORT(omp, void, __kmpc_end_reduce_nowait, (const struct ident *, int, void *));

unsigned openmp_level(enum openmp_runtime runtime)
{
    int (*level)(void) = runtime == ON_gomp ? real_gomp_level : real_omp_level;
    return level ? (unsigned)level() : 0;
}

long entry_call_inside(struct order_call *call, const struct entry *entry, enum lane_state state)
{
    if (state == LANE_RUNNING)
        call->thread->is_inside = true;
    else
        order_block(call, state);
    long result = entry_call(entry);
    if (state == LANE_RUNNING)
        call->thread->is_inside = false;
    else
        order_resume(call);
    return result;
}

// `lock_at` says which argument is the lock. Without one, the entry point has its own.
static order_object *object_of(const struct entry *entry, int lock_at)
{
    return order_object_at(lock_at == NO_OBJECT ? (const void *)entry->link
                                                : (const void *)entry->words[lock_at]);
}

static long entry_lock(struct entry *entry, enum order_point point, int lock_at)
{
    struct order_call call;
    if (!order_begin(&call, entry->link, point))
        return entry_call(entry);
    order_approach(&call);
    bool is_over = order_is_over(&call);
    if (order_replays() && !is_over)
        order_fetch(&call);
    long result = entry_call_inside(&call, entry, LANE_BLOCKED);
    if (is_over)
        order_hold(&call);
    order_take(&call, object_of(entry, lock_at));
    order_end(&call);
    return result;
}

GCC_ENTRY(GOMP_critical_start, entry_lock, POINT_OMP_CRITICAL, NO_OBJECT)
GCC_ENTRY(GOMP_critical_name_start, entry_lock, POINT_OMP_CRITICAL, 0)
GCC_ENTRY(GOMP_atomic_start, entry_lock, POINT_OMP_ATOMIC, NO_OBJECT)
GCC_ENTRY(omp_set_lock, entry_lock, POINT_OMP_LOCK, 0)
GCC_ENTRY(omp_set_nest_lock, entry_lock, POINT_OMP_LOCK, 0)
OPENMP_ENTRY(omp, __kmpc_critical, entry_lock, POINT_OMP_CRITICAL, 2)
OPENMP_ENTRY(omp, __kmpc_critical_with_hint, entry_lock, POINT_OMP_CRITICAL, 2)
OPENMP_ENTRY(omp, __kmpc_atomic_start, entry_lock, POINT_OMP_ATOMIC, NO_OBJECT)
OPENMP_ENTRY(omp, __kmpc_set_lock, entry_lock, POINT_OMP_LOCK, 2)
OPENMP_ENTRY(omp, __kmpc_set_nest_lock, entry_lock, POINT_OMP_LOCK, 2)

struct test {
    struct order_call call;
    const struct entry *entry;
    int result;
};

static bool test_succeeds(void *context)
{
    struct test *test = context;
    test->result = (int)entry_call_inside(&test->call, test->entry, LANE_RUNNING);
    return test->result;
}

static long entry_test(struct entry *entry, int lock_at)
{
    struct test test;
    struct order_call *call = &test.call;
    if (!order_begin(call, entry->link, POINT_OMP_TEST))
        return entry_call(entry);
    test.entry = entry;
    test.result = 0;
    order_approach(call);
    if (order_replays()) {
        order_fetch(call);
        if (call->values[0])
            order_wait(call, test_succeeds, &test);
    } else if (test_succeeds(&test)) {
        order_take(call, object_of(entry, lock_at));
    } else {
        order_follow(call, object_of(entry, lock_at));
    }
    order_check(call, 0, "result", (uint64_t)test.result);
    order_end(call);
    return test.result;
}

GCC_ENTRY(omp_test_lock, entry_test, 0)
GCC_ENTRY(omp_test_nest_lock, entry_test, 0)
OPENMP_ENTRY(omp, __kmpc_test_lock, entry_test, 2)
OPENMP_ENTRY(omp, __kmpc_test_nest_lock, entry_test, 2)

typedef int reduce_function(const struct ident *, int, int, size_t, void *, void *, void *);

// A small team would combine its parts with inline atomics, in an order that nothing can see. So it
// is made to use the lock. A large one uses a tree, which is the same every time.
static int reduce(const struct order_link *link, const struct ident *ident, int thread, int count,
                  size_t bytes, void *data, void *combine, void *lock)
{
    reduce_function *real = *link->real;
    struct order_call call;
    if (!order_begin(&call, link, POINT_OMP_ATOMIC) || !ident || !real___kmp_get_reduce_method)
        return real(ident, thread, count, bytes, data, combine, lock);
    struct ident *changed = &openmp_order_of(call.thread)->ident;
    order_approach(&call);
    if (order_replays()) {
        tasks_run_due(call.thread);
        order_fetch(&call);
    }
    *changed = *ident;
    changed->flags &= ~IDENT_ALLOWS_ATOMICS;
    order_block(&call, LANE_BLOCKED);
    int result = real(changed, thread, count, bytes, data, combine, lock);
    order_resume(&call);
    if (real___kmp_get_reduce_method() == REDUCES_UNDER_LOCK)
        order_take(&call, order_object_at(lock));
    order_end(&call);
    return result;
}

#define REDUCE(name)                                                                           \
    ORDER_WRAPPER(omp, int, name,                                                              \
                  (const struct ident *ident, int thread, int count, size_t bytes, void *data, \
                   void *combine, void *lock))                                                 \
    {                                                                                          \
        return reduce(&link_##name, ident, thread, count, bytes, data, combine, lock);         \
    }

REDUCE(__kmpc_reduce)
REDUCE(__kmpc_reduce_nowait)

void step_begin(struct order_call *call)
{
    order_approach(call);
    if (order_replays())
        order_fetch(call);
    else
        latch_take(&order_process->step_lock);
    call->thread->is_inside = true;
}

void step_end(struct order_call *call)
{
    call->thread->is_inside = false;
    order_take(call, order_object_at(&order_process->step_lock));
    if (!order_replays())
        latch_release(&order_process->step_lock);
    order_end(call);
}

static bool take_single(struct order_call *call, const struct entry *entry)
{
    step_begin(call);
    bool chosen = (uint8_t)entry_call(entry);
    order_check(call, 0, "choice", chosen);
    step_end(call);
    return chosen;
}

static long entry_single(struct entry *entry)
{
    struct order_call call;
    return order_begin(&call, entry->link, POINT_OMP_SINGLE) ? take_single(&call, entry)
                                                             : entry_call(entry);
}

GCC_ENTRY(GOMP_single_start, entry_single)
OPENMP_ENTRY(omp, __kmpc_single, entry_single)

// The event is fetched afterwards, since the others may need this thread even if its log has ended.
long barrier_pass(struct order_call *call, const struct entry *entry)
{
    order_approach(call);
    if (order_replays()) {
        tasks_run_due(call->thread);
        if (order_peek(call->thread) != POINT_NONE && !order_is_next(call))
            order_fetch(call); // which reports the difference
    }
    long result = entry_call_inside(call, entry, LANE_BLOCKED);
    if (order_replays())
        order_fetch(call);
    order_end(call);
    return result;
}

long entry_barrier(struct entry *entry)
{
    struct order_call call;
    return order_begin(&call, entry->link, POINT_OMP_BARRIER) ? barrier_pass(&call, entry)
                                                              : entry_call(entry);
}

GCC_ENTRY(GOMP_barrier, entry_barrier)
GCC_ENTRY(GOMP_barrier_cancel, entry_barrier)
GCC_ENTRY(GOMP_loop_end, entry_barrier)
GCC_ENTRY(GOMP_loop_end_cancel, entry_barrier)
GCC_ENTRY(GOMP_sections_end, entry_barrier)
GCC_ENTRY(GOMP_sections_end_cancel, entry_barrier)
GCC_ENTRY(GOMP_single_copy_end, entry_barrier)
GCC_ENTRY(GOMP_workshare_task_reduction_unregister, entry_barrier)
OPENMP_ENTRY(omp, __kmpc_barrier, entry_barrier)
OPENMP_ENTRY(omp, __kmpc_cancel_barrier, entry_barrier)
OPENMP_ENTRY(omp, __kmpc_barrier_master, entry_barrier)
OPENMP_ENTRY(omp, __kmpc_barrier_master_nowait, entry_barrier)
OPENMP_ENTRY(omp, __kmpc_copyprivate, entry_barrier)

// This gives the lock up and then waits for the team. A replay's tasks must run in between.
static long entry_end_reduce(struct entry *entry)
{
    struct order_call call;
    if (!order_begin(&call, entry->link, POINT_OMP_BARRIER))
        return entry_call(entry);
    if (order_replays() && real___kmp_get_reduce_method &&
        real___kmp_get_reduce_method() == REDUCES_UNDER_LOCK) {
        cpu_order_call_with(entry->words, real___kmpc_end_reduce_nowait);
        entry->link = &link_omp___kmpc_barrier;
    }
    return barrier_pass(&call, entry);
}

OPENMP_ENTRY(omp, __kmpc_end_reduce, entry_end_reduce)

// This call both chooses a thread and holds the others up, so it can be no step. A plain single
// chooses instead, and a barrier lets that thread get there first.
static long entry_single_copy(struct entry *entry)
{
    bool on_gomp = entry->runtime == ON_gomp;
    struct entry single = *entry, barrier = *entry;
    single.link = on_gomp ? &link_gomp_GOMP_single_start : &link_omp_GOMP_single_start;
    barrier.link = on_gomp ? &link_gomp_GOMP_barrier : &link_omp_GOMP_barrier;
    struct order_call call;
    if (!order_begin(&call, entry->link, POINT_OMP_SINGLE) || !*single.link->real ||
        !*barrier.link->real)
        return entry_call(entry);
    bool chosen = take_single(&call, &single);
    long values = chosen ? entry_call_inside(&call, entry, LANE_RUNNING) : 0;
    order_begin_at(&call, call.thread, POINT_OMP_BARRIER, call.site);
    barrier_pass(&call, &barrier);
    order_begin_at(&call, call.thread, POINT_OMP_BARRIER, call.site);
    return chosen ? values : barrier_pass(&call, entry);
}

GCC_ENTRY(GOMP_single_copy_start, entry_single_copy)
