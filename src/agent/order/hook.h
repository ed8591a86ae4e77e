// Hooks that exist only while an order is kept. A function may also have an ordinary hook: both
// then share its patch, which the governor leaves in, and order_route() leads each call through
// the two, or past the ordinary one while its group is out.
#pragma once

#include "agent/adapter.h"
#include "agent/probe/order_front.h"

enum order_hook_flags {
    // The order's wrapper runs around the ordinary one, and calls that by order_call_next(). By
    // default it runs within, so that the ordinary one sees the outcomes that are replayed.
    ORDER_AROUND = 1,
    // Calls that a runtime makes for itself are passed over.
    ORDER_FROM_PROGRAM = 2,
    // `handler` is a `void (struct call *)` that runs at the entry. It is told of every call by a
    // thread that has a lane.
    ORDER_WATCHES = 4,
    // Even a call that is made inside another event's is routed.
    ORDER_NESTS = 8,
};

struct order_link {
    void *handler;
    void **real; // the original
    unsigned flags;
    // Of the function's ordinary hook, if it has one.
    void *wrapper;
    void (*watcher)(struct call *);
    uint32_t groups;
};

// `id` names link_ID and real_ID, so that one file can hook a symbol in two runtimes.
#define ORDER_HOOK(in, id, symbol, function, its_flags)                                    \
    static __attribute__((used)) struct order_link link_##id = {                           \
        .handler = (void *)(function), .real = (void **)&real_##id, .flags = (its_flags)}; \
    ORDER_FRONT(front_##id, link_##id)                                                     \
    static struct hook hook_order_##id CATALOG_ROW(hooks) = {                              \
        symbol, #in, (void *)front_##id, (void **)&link_##id, .kind = HOOK_ORDER}

// Heads a wrapper's definition, like WRAPPER. Its body starts with order_begin().
#define ORDER_WRAPPER_AS(in, id, symbol, flags, type, params) \
    static type(*real_##id) params;                           \
    static type wrap_##id params;                             \
    ORDER_HOOK(in, id, symbol, wrap_##id, flags);             \
    static type wrap_##id params
#define ORDER_WRAPPER(in, type, name, params) ORDER_WRAPPER_AS(in, name, #name, 0, type, params)

#define ORDER_WATCHER(in, id, symbol, handler) \
    static void *real_##id;                    \
    ORDER_HOOK(in, id, symbol, handler, ORDER_WATCHES)

// In a wrapper with ORDER_AROUND: makes the call as it would have been made without an order.
long order_call_next(const struct order_link *link, uintptr_t a, uintptr_t b, uintptr_t c);

// Leads `slot` to this hook. `other` is the function's ordinary one, bound already, or NULL.
void order_bind(const struct hook *hook, void *real, const struct hook *other, uintptr_t *slot);

// Starts keeping the order, if any such hook was bound. Signals must be blocked.
void order_start(void);

// What cpu_order_return stands for: where the program made the call that is being passed on.
uintptr_t order_true_return(void);
