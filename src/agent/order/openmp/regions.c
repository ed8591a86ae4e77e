// Parallel regions. Their closing barrier is a place where tasks run, and no call marks it, so each
// thread's body is wrapped.
#include "agent/order/openmp/openmp.h"

static bool member_begin(struct order_call *call, uint64_t site)
{
    struct order_thread *thread = order_self;
    if (!thread || !thread->lane || thread->is_inside || thread->is_busy)
        return false;
    order_begin_at(call, thread, POINT_OMP_REGION, site);
    order_resume(call);
    order_approach(call);
    if (order_replays())
        order_fetch(call);
    order_end(call);
    return true;
}

// A worker is blocked from here until its next region.
static void member_end(struct order_call *call, enum openmp_runtime runtime, bool is_worker)
{
    if (order_self != call->thread) // the body has forked
        return;
    if (order_replays())
        tasks_run_last(call->thread, openmp_level(runtime));
    if (!is_worker)
        return;
    call->point = POINT_OMP_REGION_END;
    order_block(call, LANE_BLOCKED);
    call->thread->is_inside = false;
}

static void run_member(void *argument)
{
    const struct region *region = argument;
    struct order_call call;
    bool is_ordered = member_begin(&call, region->site), is_worker = region->forker != order_self;
    region->body(region->data);
    if (is_ordered)
        member_end(&call, ON_gomp, is_worker);
}

typedef long parallel_function(outlined_body *, void *, long, long, long, long, long, long);

static long fork_region(const struct order_link *link, outlined_body *body, void *data,
                        const long words[6], bool is_split, bool has_reductions)
{
    struct order_call call;
    struct region own, *region = &own;
    if (order_begin(&call, link, POINT_OMP_REGION)) {
        if (is_split)
            region = &openmp_order_of(call.thread)->splits[openmp_level(ON_gomp) % OPENMP_LEVELS];
        *region = (struct region){has_reductions ? *(void **)data : NULL, body, data, call.site,
                                  call.thread};
        body = run_member;
        data = region;
    }
    long result = ((parallel_function *)*link->real)(body, data, words[0], words[1], words[2],
                                                     words[3], words[4], words[5]);
    NO_TAIL_CALL();
    return result;
}

#define PARALLEL(name, is_split, has_reductions)                                            \
    ORDER_WRAPPER(                                                                          \
        gomp, long, name,                                                                   \
        (outlined_body * body, void *data, long a, long b, long c, long d, long e, long f)) \
    {                                                                                       \
        return fork_region(&link_##name, body, data, (long[]){a, b, c, d, e, f}, is_split,  \
                           has_reductions);                                                 \
    }

PARALLEL(GOMP_parallel, false, false)
PARALLEL(GOMP_parallel_reductions, false, true)
PARALLEL(GOMP_parallel_start, true, false)

#define LOOP(name, shape, region)
#define COMBINED(name, shape, region) PARALLEL(name, false, false)
#define SPLIT(name, shape, region) PARALLEL(name, true, false)
#include "agent/adapters/openmp/gomp_calls.def"

// Both runtimes come here at the end of every region of GCC's.
static long entry_region_end(struct entry *entry)
{
    struct order_call call;
    return order_begin(&call, entry->link, POINT_OMP_REGION_END) ? barrier_pass(&call, entry)
                                                                 : entry_call(entry);
}

GCC_ENTRY(GOMP_parallel_end, entry_region_end)

// Its arguments are the body, the thread's number in the process, and its number in the team.
static long entry_microtask(struct entry *entry)
{
    struct order_call call;
    if (!order_begin(&call, entry->link, POINT_OMP_REGION) ||
        !member_begin(&call, order_site_of(call.thread, (uintptr_t)entry->words[0] + 1)))
        return entry_call(entry);
    long result = entry_call(entry);
    member_end(&call, ON_omp, (int)entry->words[2] != 0);
    return result;
}

OPENMP_ENTRY(omp, __kmp_invoke_microtask, entry_microtask)
