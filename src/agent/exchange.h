// A call into a communication runtime, as every model's adapter records it. This part decides
// whether the call is traced; if not, its time and its traffic are added up instead. So an adapter
// says what happened, and never asks about the budget.
//
//     struct exchange x;
//     if (!exchange_enter(&x, &api_Put, CALLER()))   nested in its own model, or not measured
//         return real_Put(...);
//     int result = real_Put(...);
//     exchange_return(&x);                           or, for a poll: exchange_missed(&x)
//     if (result == 0)
//         exchange_access(&x, &(struct access){...});
//     exchange_leave(&x);
//
// Between exchange_enter() and exchange_leave(), calls of the same model go straight through, so
// the adapter may ask its runtime questions. So do the C library's, which are the runtime's own
// business. None of this is signal-safe, as the runtimes are not.
#pragma once

#include "agent/adapter.h"
#include "agent/caller.h"
#include "agent/groups.h"
#include "agent/heap.h"
#include "agent/late.h"
#include "protocol/exchange.h"

// EXCHANGE_API(api_Put, "MPI_Put", MPI, SYNC, RMA). The state is SYNC for a call that communicates
// or may wait, IO for one on a file, and OVERHEAD for any other. Calls of group NONE are all
// traced. Those of another group may be only added up, and if even that is too dear, their wrappers
// take turns (GROUP_WRAPPER), after which group_comebacks() is no longer 0.
#define EXCHANGE_API(id, name, model, state, group) \
    API(id, name, ROLE_CALL, MODEL_##model, STATE_##state, API_SITED, GROUP_##group)

struct exchange {
    const struct api *api;
    uintptr_t site, frame;
    uint64_t began;       // in cycles
    struct call_sum *sum; // NULL if the call is traced
    uint32_t outer_models, attachment;
    bool inner, polls, deferred;
    struct emit e; // the closing events, if it is traced
};

bool exchange_enter(struct exchange *x, const struct api *api, struct caller caller);
// For a call that may find nothing, as MPI_Test may.
bool exchange_enter_poll(struct exchange *x, const struct api *api, struct caller caller);
// For a call that the program makes from a handler, which a call of the same model may be running.
// Its time then lies in that call's, but what it gives exchange_handler_access() is its own.
bool exchange_enter_from_handler(struct exchange *x, const struct api *api, struct caller caller);

// Before exchange_return(), for a call whose records nothing adds up.
void exchange_trace_anyway(const struct exchange *x);

// Straight after the real call. One that began in an earlier recording leaves no records.
void exchange_return_untraced(struct exchange *x);
static inline void exchange_return(struct exchange *x)
{
    if (x->sum || __builtin_expect(x->attachment != agent_attachment(), 0))
        exchange_return_untraced(x);
    else
        emit_begin(&x->e);
}

// In place of exchange_return() and exchange_leave(), for a poll that found nothing. A run of these
// becomes one record.
void exchange_missed(struct exchange *x);
void exchange_leave(struct exchange *x);

// After exchange_return(): whether records will be kept. Only work that serves no other purpose may
// depend on it.
static inline bool exchange_is_traced(const struct exchange *x)
{
    return !x->sum;
}

// The fields of these three are those of SEND or RECEIVE, COLLECTIVE and RMA_ACCESS in
// format/records.def, with keys for communicators and windows (agent/communicator.h).
struct message {
    uint64_t communicator;
    uint32_t peer, tag;
    uint64_t bytes, sequence, request;
};

struct collective {
    uint64_t communicator, window;
    enum collective_operation operation;
    uint32_t root;
    uint64_t sent, received, sequence, request;
    unsigned level;
};

struct access;
struct stripes;

// How to list the pieces of an access that is not one piece (agent/stripes.h). That is done only
// for the memory monitor, or without a budget. An adapter's own description starts with this.
struct scatter {
    void (*list)(struct stripes *out, const struct access *access);
};

struct access {
    uint64_t window;
    enum rma_operation operation;
    uint32_t target;
    uint64_t offset, bytes;
    uint64_t extent; // 0 stands for `bytes`
    enum rma_completion done;
    uint64_t request, queue;
    struct scatter *scatter; // may be NULL
};

void exchange_send(struct exchange *x, const struct message *message);
void exchange_receive(struct exchange *x, const struct message *message);
void exchange_collective(struct exchange *x, const struct collective *collective);
void exchange_access(struct exchange *x, const struct access *access);
void exchange_handler_access(struct exchange *x, const struct access *access);
void exchange_record_stripes(struct exchange *x, const struct access *access);
void exchange_tell_touches(const struct exchange *x, const struct access *access);
// All that this thread has put on behalf of an outer model, which may not know its own sizes.
extern AGENT_TLS uint64_t exchange_inner_put_bytes;

// Any other record, which is dropped unless the call is traced. There may be any number of them.
#define EXCHANGE_RECORD(x, name, ...)                                                  \
    (exchange_is_traced(x)                                                             \
         ? exchange_record(x, EVENT_##name, (const uint64_t[]){__VA_ARGS__},           \
                           sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t)) \
         : (void)0)
// Writes the record even if the call is not traced.
void exchange_record(struct exchange *x, enum event_kind kind, const uint64_t *fields,
                     unsigned count);

// A number for a request, unique in the process and never 0.
uint64_t exchange_new_request(void);

// Around questions that an adapter asks its runtime outside any call. False, with nothing to end,
// if the thread is in a call of that model or is not measured.
bool exchange_begin_aside(struct exchange *x, enum region_model model, uintptr_t frame);
void exchange_end_aside(const struct exchange *x);

// For what an adapter keeps about its runtime, which holds for one recording. All zeroes is right
// for a recording from the program's start.
struct currency {
    _Atomic uint32_t attachment;
    spin_lock lock;
};

static inline bool currency_has_lapsed(const struct currency *currency)
{
    return __builtin_expect(
        atomic_load_explicit(&currency->attachment, memory_order_acquire) != agent_attachment(), 0);
}

// Has one thread run `renew` aside, while others wait. It may ask the runtime questions even if the
// program's call has floating-point arguments.
void currency_renew(struct currency *currency, enum region_model model, uintptr_t frame,
                    void (*renew)(void));
