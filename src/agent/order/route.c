// Leads a hooked call through its ordinary hook and the order's, and works out where it came from.
#include "agent/caller.h"
#include "agent/groups.h"
#include "agent/order/internal.h"
#include "agent/process/modules.h"
#include "base/hash.h"

#define SITE_CACHE_BITS 7
#define CALLER_BITS 2

_Static_assert(ORDER_SITE_CACHE == 1 << SITE_CACHE_BITS, "the cache is indexed by a hash");

bool order_is_bound;

void order_bind(const struct hook *hook, void *real, const struct hook *other, uintptr_t *slot)
{
    struct order_link *link = (struct order_link *)hook->real;
    *link->real = real;
    link->wrapper = NULL;
    link->watcher = NULL;
    order_is_bound = true;
    if (other && other->kind == HOOK_WATCHER) {
        link->watcher = other->handler;
    } else if (other && *slot == (uintptr_t)other->handler) {
        link->wrapper = other->handler;
        link->groups = other->group == GROUP_NONE ? 0 : 1u << other->group;
        if (!(link->flags & (ORDER_AROUND | ORDER_WATCHES)))
            *other->real = link->handler;
    }
    *slot = (uintptr_t)hook->handler;
}

// A body that ends in a call jumps to it, and leaves only the return address of what called back.
// That varies with what is measured, so it is no site.
static uint64_t describe(uintptr_t address)
{
    const struct module_origin *module = modules_find_origin(address);
    if (!module || (module->caller == CALLS_OPENMP && !cpu_call_is_direct(address)))
        return CALLS_ORDERED;
    if (module->caller != CALLS_ORDERED)
        return module->caller;
    return order_site(module->key, address - module->bias) << CALLER_BITS | CALLS_ORDERED;
}

static uint64_t look_up(struct order_thread *thread, uintptr_t address)
{
    if (thread->module_steps != link_state.module_steps) {
        thread->module_steps = link_state.module_steps;
        memset(thread->sites, 0, sizeof thread->sites);
    }
    struct known_site *known = &thread->sites[hash_bits(address, SITE_CACHE_BITS)];
    if (known->address != address)
        *known = (struct known_site){address, describe(address)};
    return known->site_and_caller;
}

uint64_t order_site_of(struct order_thread *thread, uintptr_t address)
{
    return look_up(thread, address) >> CALLER_BITS;
}

static bool admit(struct order_thread *thread, const struct call *call,
                  const struct order_link *link)
{
    uintptr_t address = thread->relayed_from;
    thread->relayed_from = 0;
    if (!thread->lane || thread->is_busy || (thread->is_inside && !(link->flags & ORDER_NESTS)))
        return false;
    address = address ? address : thunk_true_return(call->return_address);
    uint64_t found = look_up(thread, address);
    enum order_caller caller = found & ((1 << CALLER_BITS) - 1);
    if (caller == CALLS_ORDERED && (uintptr_t)&call->return_address < exchange_frame)
        caller = CALLS_UNORDERED;
    if (link->flags & ORDER_FROM_PROGRAM && caller != CALLS_ORDERED)
        return false;
    thread->caller = caller;
    thread->site = found >> CALLER_BITS;
    thread->return_address = address;
    return true;
}

static void *ordinary_wrapper(const struct order_link *link)
{
    return link->wrapper && groups_are_in(link->groups) ? link->wrapper : NULL;
}

// Called by cpu_order_front, which jumps to the result.
void *order_route(struct call *call, const struct order_link *link);
void *order_route(struct call *call, const struct order_link *link)
{
    if (link->watcher && !link_is_closed())
        link->watcher(call);
    void *ordinary = ordinary_wrapper(link);
    struct order_thread *thread = order_self;
    if (!thread || !admit(thread, call, link)) {
        if (thread && thread->routed == link)
            thread->routed = NULL;
        return ordinary ? ordinary : *link->real;
    }
    if (link->flags & ORDER_WATCHES) {
        ((void (*)(struct call *))link->handler)(call);
        return ordinary ? ordinary : *link->real;
    }
    thread->routed = link;
    return ordinary && !(link->flags & ORDER_AROUND) ? ordinary : link->handler;
}

long order_call_next(const struct order_link *link, uintptr_t a, uintptr_t b, uintptr_t c)
{
    void *ordinary = ordinary_wrapper(link);
    return cpu_order_call(a, b, c, ordinary ? ordinary : *link->real);
}

uintptr_t order_true_return(void)
{
    return order_self ? order_self->return_address : 0;
}
