// Chunks and sections. A replay returns the recorded ones without asking the runtime, so its
// threads need not wait for each other. The runtime must know who has which chunk of an ordered
// loop, so there the requests are steps.
#include "agent/order/openmp/openmp.h"

#define GOMP_MAX_WORDS 10
// libomp numbers the ordered schedules from 65 and from 193, with modifiers in higher bits.
#define SCHEDULE_IS_ORDERED 64

enum chunk_value {
    CHUNK_FROM,
    CHUNK_TO,
    CHUNK_IS_LAST,
    CHUNK_STRIDE,
    CHUNK_VALUES,
};

enum loop_manner {
    LOOP_IS_FREE,
    LOOP_IS_ORDERED,
    LOOP_IS_STATIC,
};

static enum loop_manner manner_of(const char *name)
{
    const char *rest = text_after(name, "GOMP_loop_ull_");
    rest = rest ? rest : text_after(name, "GOMP_loop_");
    const char *schedule = text_after(rest, "ordered_");
    if (text_after(schedule ? schedule : rest, "static"))
        return LOOP_IS_STATIC;
    return schedule ? LOOP_IS_ORDERED : LOOP_IS_FREE;
}

// Logs the chunk, or checks that the runtime has given the recorded one.
static void check_chunk(struct order_call *call, bool got, const uint64_t *values, unsigned count)
{
    if (order_replays() && got != (call->value_count > 0))
        order_diverge(call, "number of chunks", !got, got);
    for (unsigned i = 0; got && i < count; i++)
        order_check(call, i, "chunk", values[i]);
}

// A thread waits here for its turn in an ordered loop.
static long entry_ordered(struct entry *entry)
{
    struct order_call call;
    return order_begin(&call, entry->link, POINT_OMP_ORDERED)
               ? entry_call_inside(&call, entry, LANE_BLOCKED)
               : entry_call(entry);
}

GCC_ENTRY(GOMP_ordered_start, entry_ordered)
OPENMP_ENTRY(omp, __kmpc_ordered, entry_ordered)

struct chunk_request {
    const struct order_link *link;
    enum loop_manner manner;
    bool starts;
    unsigned bounds_at;
    long words[GOMP_MAX_WORDS];
};

static bool ask_gomp(const struct chunk_request *request)
{
    bool (*real)(long, long, long, long, long, long, long, long, long, long) = *request->link->real;
    const long *w = request->words;
    return real(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9]);
}

static bool take_gomp_chunk(const struct chunk_request *request)
{
    uint64_t *from = (uint64_t *)request->words[request->bounds_at];
    uint64_t *to = (uint64_t *)request->words[request->bounds_at + 1];
    struct order_call call;
    if (!order_begin(&call, request->link, POINT_OMP_CHUNK) || !from ||
        request->manner == LOOP_IS_STATIC)
        return ask_gomp(request);
    bool got;
    if (request->manner == LOOP_IS_ORDERED) {
        if (!request->starts && real_gomp_GOMP_ordered_start) // the request would wait for this
            entry_call_inside(&call, &(struct entry){.link = &link_gomp_GOMP_ordered_start},
                              LANE_BLOCKED);
        step_begin(&call);
        got = ask_gomp(request);
        check_chunk(&call, got, (uint64_t[]){got ? *from : 0, got ? *to : 0}, 2);
        step_end(&call);
        return got;
    }
    order_approach(&call);
    if (order_replays())
        order_fetch(&call);
    call.thread->is_inside = true;
    got = (request->starts || !order_replays()) && ask_gomp(request);
    call.thread->is_inside = false;
    if (order_replays() && (got = call.value_count > CHUNK_TO)) {
        *from = call.values[CHUNK_FROM];
        *to = call.values[CHUNK_TO];
    } else if (got) {
        order_value(&call, *from);
        order_value(&call, *to);
    }
    order_end(&call);
    return got;
}

static void note_loop(bool is_ordered)
{
    openmp_order_of(order_self)->loops[openmp_level(ON_omp) % OPENMP_LEVELS] =
        (struct loop){order_self->site, is_ordered};
}

// On libomp these come to __kmpc_dispatch_next, which only needs to be told of the loop.
#define START(name, its_bounds_at)                                                                 \
    ORDER_WRAPPER(                                                                                 \
        gomp, bool, name,                                                                          \
        (long a, long b, long c, long d, long e, long f, long g, long h, long i, long j))          \
    {                                                                                              \
        bool got = take_gomp_chunk(&(struct chunk_request){                                        \
            &link_##name, manner_of(#name), true, its_bounds_at, {a, b, c, d, e, f, g, h, i, j}}); \
        NO_TAIL_CALL();                                                                            \
        return got;                                                                                \
    }                                                                                              \
    static void watch_##name(struct call *call)                                                    \
    {                                                                                              \
        (void)call;                                                                                \
        if (order_self->caller == CALLS_ORDERED)                                                   \
            note_loop(manner_of(#name) != LOOP_IS_FREE);                                           \
    }                                                                                              \
    ORDER_WATCHER(omp, omp_##name, #name, watch_##name);

#define LONG_CHUNKED_BOUNDS_AT 4
#define LONG_RUNTIME_BOUNDS_AT 3
#define LONG_DOACROSS_BOUNDS_AT 3
#define LONG_DOACROSS_RUNTIME_BOUNDS_AT 2
#define ULL_CHUNKED_BOUNDS_AT 5
#define ULL_RUNTIME_BOUNDS_AT 4
#define ULL_DOACROSS_BOUNDS_AT 3
#define ULL_DOACROSS_RUNTIME_BOUNDS_AT 2

#define LOOP(name, shape, region) START(name, shape##_BOUNDS_AT)
#define COMBINED(name, shape, region)
#define SPLIT(name, shape, region)
#include "agent/adapters/openmp/gomp_calls.def"

START(GOMP_loop_start, 5)
START(GOMP_loop_ordered_start, 5)
START(GOMP_loop_ull_start, 6)
START(GOMP_loop_ull_ordered_start, 6)
START(GOMP_loop_doacross_start, 4)
START(GOMP_loop_ull_doacross_start, 4)

#define NEXT(name, manner)                                                       \
    ORDER_WRAPPER(gomp, bool, name, (long from, long to))                        \
    {                                                                            \
        return take_gomp_chunk(                                                  \
            &(struct chunk_request){&link_##name, manner, .words = {from, to}}); \
    }
#define NEXTS(kind, manner) \
    NEXT(GOMP_loop_##kind##_next, manner) NEXT(GOMP_loop_ull_##kind##_next, manner)

NEXTS(dynamic, LOOP_IS_FREE)
NEXTS(guided, LOOP_IS_FREE)
NEXTS(runtime, LOOP_IS_FREE)
NEXTS(nonmonotonic_dynamic, LOOP_IS_FREE)
NEXTS(nonmonotonic_guided, LOOP_IS_FREE)
NEXTS(nonmonotonic_runtime, LOOP_IS_FREE)
NEXTS(maybe_nonmonotonic_runtime, LOOP_IS_FREE)
NEXTS(ordered_dynamic, LOOP_IS_ORDERED)
NEXTS(ordered_guided, LOOP_IS_ORDERED)
NEXTS(ordered_runtime, LOOP_IS_ORDERED)

static long entry_section(struct entry *entry, bool starts)
{
    struct order_call call;
    if (!order_begin(&call, entry->link, POINT_OMP_SECTION))
        return entry_call(entry);
    order_approach(&call);
    if (order_replays())
        order_fetch(&call);
    if (starts || !order_replays())
        order_value(&call, (unsigned)entry_call_inside(&call, entry, LANE_RUNNING));
    order_end(&call);
    return (long)call.values[0];
}

OPENMP_ENTRY(gomp, GOMP_sections_start, entry_section, true)
OPENMP_ENTRY(gomp, GOMP_sections2_start, entry_section, true)
OPENMP_ENTRY(gomp, GOMP_sections_next, entry_section, false)

static void watch_dispatch_init(struct call *call)
{
    if (order_self->caller == CALLS_ORDERED)
        note_loop(call_argument(call, 2) & SCHEDULE_IS_ORDERED);
}

// The arguments of __kmpc_dispatch_next, from the third on. Two of them may be NULL.
static const unsigned argument_of[CHUNK_VALUES] = {
    [CHUNK_IS_LAST] = 2, [CHUNK_FROM] = 3, [CHUNK_TO] = 4, [CHUNK_STRIDE] = 5};

static bool ask_libomp(const struct entry *entry, bool is_wide, uint64_t values[CHUNK_VALUES])
{
    bool got = (int)entry_call(entry);
    for (unsigned i = 0; got && i < CHUNK_VALUES; i++) {
        const void *at = (const void *)entry->words[argument_of[i]];
        values[i] = !at                             ? 0
                    : is_wide && i != CHUNK_IS_LAST ? *(const uint64_t *)at
                                                    : (uint64_t) * (const int32_t *)at;
    }
    return got;
}

static void give_chunk(const struct entry *entry, bool is_wide, const uint64_t *values)
{
    for (unsigned i = 0; i < CHUNK_VALUES; i++) {
        void *at = (void *)entry->words[argument_of[i]];
        if (at && is_wide && i != CHUNK_IS_LAST)
            *(uint64_t *)at = values[i];
        else if (at)
            *(uint32_t *)at = (uint32_t)values[i];
    }
}

// A loop ends for libomp only when each thread has been refused a chunk.
static void use_up_loop(struct order_call *call, struct entry entry)
{
    uint64_t unwanted[CHUNK_VALUES];
    for (unsigned i = 0; i < CHUNK_VALUES; i++)
        entry.words[argument_of[i]] = (long)&unwanted[i];
    while ((int)entry_call_inside(call, &entry, LANE_RUNNING))
        continue;
}

static long entry_dispatch(struct entry *entry, bool is_wide)
{
    struct order_call call;
    if (!order_begin(&call, entry->link, POINT_OMP_CHUNK))
        return entry_call(entry);
    struct loop *loop = &openmp_order_of(call.thread)->loops[openmp_level(ON_omp) % OPENMP_LEVELS];
    call.site = call.site ? call.site : loop->site;
    uint64_t values[CHUNK_VALUES];
    bool got;
    if (loop->is_ordered) {
        step_begin(&call);
        got = ask_libomp(entry, is_wide, values);
        check_chunk(&call, got, values, CHUNK_TO + 1);
        step_end(&call);
    } else if (order_replays()) {
        order_fetch(&call);
        if ((got = call.value_count == CHUNK_VALUES))
            give_chunk(entry, is_wide, call.values);
        else
            use_up_loop(&call, *entry);
        order_end(&call);
    } else {
        order_approach(&call);
        got = ask_libomp(entry, is_wide, values);
        check_chunk(&call, got, values, CHUNK_VALUES);
        order_end(&call);
    }
    if (!got)
        *loop = (struct loop){0};
    return got;
}

#define DISPATCH(suffix, is_wide)                                                            \
    ORDER_WATCHER(omp, init_##suffix, "__kmpc_dispatch_init_" #suffix, watch_dispatch_init); \
    OPENMP_ENTRY(omp, __kmpc_dispatch_next_##suffix, entry_dispatch, is_wide)

DISPATCH(4, false)
DISPATCH(4u, false)
DISPATCH(8, true)
DISPATCH(8u, true)
