// The order of GASPI's atomics and notifications, and which of its calls time out: see
// agent/order/remote.h. A replay does not wait for a time-out to pass.
#include "agent/adapters/gaspi/gaspi.h"
#include "agent/order/remote.h"

#define AT_ONCE 0 // GASPI_TEST

#define GASPI_ORDERED(name, params) \
    ORDER_WRAPPER_AS(gaspi, name, "pgaspi_" #name, ORDER_FROM_PROGRAM, int, params)
#define ORDERS(call, name, point) order_begin(call, &link_##name, POINT_##point)

#define ATOMIC(name, params, args)                                                    \
    GASPI_ORDERED(name, (uint8_t segment, uint64_t offset, uint16_t rank, ALL params, \
                         uint64_t * old, uint64_t timeout))                           \
    {                                                                                 \
        struct order_call call;                                                       \
        if (!ORDERS(&call, name, ATOMIC))                                             \
            return real_##name(segment, offset, rank, ALL args, old, timeout);        \
        uint64_t key = offset << 24 | (uint64_t)segment << 16 | rank;                 \
        remote_turn_begin(&call, key);                                                \
        int result = real_##name(segment, offset, rank, ALL args, old, timeout);      \
        remote_turn_end(&call, key, result == SUCCESS ? old : NULL, sizeof *old);     \
        return result;                                                                \
    }
#define ALL(...) __VA_ARGS__
ATOMIC(atomic_fetch_add, (uint64_t value), (value))
ATOMIC(atomic_compare_swap, (uint64_t expected, uint64_t value), (expected, value))

// False if the call is to time out. Otherwise the real call follows, and then wait_end().
static bool wait_begin(struct order_call *call, uint64_t *timeout, bool *is_over)
{
    *is_over = *timeout == BLOCK && order_is_over(call);
    if (!*is_over && remote_poll_misses(call))
        return false;
    *timeout = order_replays() ? BLOCK : *timeout;
    remote_block(call);
    return true;
}

static int wait_end(struct order_call *call, bool is_over, int result, const char *what,
                    uint64_t outcome)
{
    order_resume(call);
    if (is_over)
        order_hold(call);
    if (what && result != TIMED_OUT)
        order_check(call, 0, what, outcome);
    remote_poll_end(call, result != TIMED_OUT);
    return result;
}

GASPI_ORDERED(notify_waitsome,
              (uint8_t segment, uint32_t first, uint32_t count, void *found, uint64_t timeout))
{
    struct order_call call;
    bool is_over;
    if (!ORDERS(&call, notify_waitsome, NOTICE) || !count)
        return real_notify_waitsome(segment, first, count, found, timeout);
    if (!wait_begin(&call, &timeout, &is_over))
        return TIMED_OUT;
    bool is_known = order_replays() && !is_over && call.values[0] - first < count;
    int result = real_notify_waitsome(segment, is_known ? (uint32_t)call.values[0] : first,
                                      is_known ? 1 : count, found, timeout);
    uint64_t id = result     ? UINT64_MAX
                  : is_known ? call.values[0]
                             : gaspi_found_id(first, count, found);
    return wait_end(&call, is_over, result, "notification", id);
}

// It is a poll, which finds nothing if the value was 0.
GASPI_ORDERED(notify_reset, (uint8_t segment, uint32_t id, uint32_t *value))
{
    struct order_call call;
    if (!ORDERS(&call, notify_reset, TEST) || !value)
        return real_notify_reset(segment, id, value);
    *value = 0;
    if (remote_poll_misses(&call))
        return SUCCESS;
    int result;
    do
        result = real_notify_reset(segment, id, value);
    while (remote_poll_insists(&call, result || *value));
    remote_poll_end(&call, result || *value);
    return result;
}

GASPI_ORDERED(wait, (uint8_t queue, uint64_t timeout))
{
    struct order_call call;
    bool is_over;
    if (!ORDERS(&call, wait, TEST) || timeout == BLOCK)
        return real_wait(queue, timeout);
    return wait_begin(&call, &timeout, &is_over)
               ? wait_end(&call, is_over, real_wait(queue, timeout), NULL, 0)
               : TIMED_OUT;
}

// It cannot be told whose message to take, so a replay only checks that.
GASPI_ORDERED(passive_receive,
              (uint8_t segment, uint64_t offset, uint16_t *rank, uint64_t bytes, uint64_t timeout))
{
    struct order_call call;
    bool is_over;
    if (!ORDERS(&call, passive_receive, RECEIVE))
        return real_passive_receive(segment, offset, rank, bytes, timeout);
    if (!wait_begin(&call, &timeout, &is_over))
        return TIMED_OUT;
    int result = real_passive_receive(segment, offset, rank, bytes, timeout);
    return wait_end(&call, is_over, result, "source", result == SUCCESS ? *rank : UINT64_MAX);
}

// An operation that times out has begun, and the others may need that. So a replay makes the real
// call too, and if that succeeds too early, keeps the success for later.
#define RESUMED(name, params, args, place)                                        \
    GASPI_ORDERED(name, (ALL params, uint64_t timeout))                           \
    {                                                                             \
        static bool have_ended[ID_LIMIT];                                         \
        bool *has_ended = &have_ended[(place) % ID_LIMIT], is_over;               \
        struct order_call call;                                                   \
        if (!ORDERS(&call, name, TEST))                                           \
            return real_##name(ALL args, timeout);                                \
        bool blocks = timeout == BLOCK; /* then it has no outcome */              \
        if (blocks) {                                                             \
            remote_block(&call);                                                  \
        } else if (!wait_begin(&call, &timeout, &is_over)) {                      \
            *has_ended = *has_ended || real_##name(ALL args, AT_ONCE) == SUCCESS; \
            return TIMED_OUT;                                                     \
        }                                                                         \
        int result = *has_ended ? SUCCESS : real_##name(ALL args, timeout);       \
        *has_ended = false;                                                       \
        order_resume(&call);                                                      \
        return blocks ? result : wait_end(&call, false, result, NULL, 0);         \
    }
RESUMED(barrier, (uint8_t group), (group), group)
RESUMED(allreduce, (void *from, void *to, uint32_t count, int operation, int type, uint8_t group),
        (from, to, count, operation, type, group), group)
RESUMED(allreduce_user,
        (void *from, void *to, uint32_t count, uint64_t bytes, void *function, void *state,
         uint8_t group),
        (from, to, count, bytes, function, state, group), group)
