// GASNet's active messages. The target makes no call for one, so it counts as a put of its
// payload: into the segment if it is a long one, and else into a window that stands for the
// handlers.
#include "agent/adapters/gasnet/gasnet.h"
#include "agent/heap.h"

#include <stdarg.h>

#define MAX_ARGUMENTS 16
#define FIRST_PROGRAM_HANDLER 128
#define ATOMIC_HANDLER 98
#define ATOMIC_ARGUMENTS 5
#define TOKEN_SOURCE 1u

struct token_facts { // gex_Token_Info_t
    uint32_t source;
    uint64_t others[3];
};

typedef unsigned token_query(void *token, struct token_facts *out, unsigned mask);
static token_query *ask_token, *ask_neighbours_token; // the smp conduit has only the second
HOOK_ROW(gasnet, gasnetc_Token_Info, NULL, (void **)&ask_token, .kind = HOOK_IMPORT);
HOOK_ROW(gasnet, gasnetc_nbrhd_Token_Info, NULL, (void **)&ask_neighbours_token,
         .kind = HOOK_IMPORT);

struct route {
    const struct team *team;
    uint32_t rank;
};

// The message that the thread is preparing. A handler's reply may come in between a request's
// steps.
struct preparation {
    struct route route;
    const void *local; // NULL if the payload is in a buffer of GASNet's
    unsigned unused_arguments;
};

// Few threads need the pair, and every thread's stack would pay for it.
static struct preparation *preparation_of(bool is_reply)
{
    static struct preparation without_memory[2];
    static AGENT_TLS struct preparation *pair;
    pair = pair ? pair : heap_take(sizeof without_memory);
    return (pair ? pair : without_memory) + is_reply;
}

static struct route route_back(void *token)
{
    struct token_facts facts;
    token_query *ask = ask_token ? ask_token : ask_neighbours_token;
    if (!gasnet_world || !ask)
        return (struct route){0};
    ask(token, &facts, TOKEN_SOURCE);
    return (struct route){gasnet_world, facts.source};
}

struct sending {
    struct exchange x;
    struct access access;
    const uintptr_t *local; // how the program wants to learn of local completion
    uintptr_t event;        // an atomic's, or 0 if it is implicit
    bool is_programs, is_atomic, is_measured;
};

// `to` is 0 unless it is a long message.
static void describe(struct sending *sending, struct route route, uint8_t handler, size_t bytes,
                     uintptr_t to, const void *local)
{
    struct access *access = &sending->access;
    *access = (struct access){.operation = RMA_PUT, .bytes = bytes};
    sending->local = local;
    sending->is_atomic = false;
    sending->is_programs = handler >= FIRST_PROGRAM_HANDLER && route.team &&
                           ((to && bytes && gasnet_locate(route.team, route.rank, to, access)) ||
                            gasnet_locate_handler(route.team, route.rank, access));
}

GASNET_API(api_atomic, "gex_AD_Op", SYNC);

static uintptr_t address_in(const uint64_t *halves)
{
    return halves[0] << 32 | (uint32_t)halves[1];
}

// An atomic with a constant operation is inlined as far as this message. Its arguments are the
// operation and type, the address, and that of a note for the reply, whose second word is the
// event.
static void describe_atomic(struct sending *sending, struct route route, const uint64_t *words)
{
    uint32_t control = (uint32_t)words[0];
    sending->access = (struct access){0};
    gasnet_describe_atomic(control % 32, (unsigned)__builtin_ctz(control >> 8), &sending->access);
    sending->event = ((const uintptr_t *)address_in(words + 3))[1];
    sending->is_atomic = true;
    sending->is_programs =
        gasnet_locate(route.team, route.rank, address_in(words + 1), &sending->access);
}

static void send_begin(struct sending *sending, const struct api *api, bool is_reply,
                       struct caller caller)
{
    api = sending->is_atomic ? &api_atomic : api;
    sending->is_measured = !sending->is_programs
                               ? gasnet_enter(&sending->x, &gasnet_api_progress, caller)
                           : is_reply ? exchange_enter_from_handler(&sending->x, api, caller)
                                      : exchange_enter(&sending->x, api, caller);
}

static void send_end(struct sending *sending, bool is_reply, bool was_sent)
{
    if (!sending->is_measured)
        return;
    struct exchange *x = &sending->x;
    exchange_return(x);
    if (sending->is_programs && was_sent && sending->is_atomic) {
        gasnet_access(x, &sending->access, sending->event ? BY_EVENT : BY_CATEGORY, sending->event);
    } else if (sending->is_programs && was_sent) {
        gasnet_await_payload(x, &sending->access, sending->local);
        (is_reply ? exchange_handler_access : exchange_access)(x, &sending->access);
    }
    exchange_leave(x);
}

// Integer arguments each take a register or a word of the stack, and spare ones do no harm.
#define TAKE_WORDS(words, last, wanted)                \
    uint64_t words[MAX_ARGUMENTS + 4] = {0};           \
    va_list list;                                      \
    va_start(list, last);                              \
    for (unsigned i = 0, end = (wanted); i < end; i++) \
        (words)[i] = va_arg(list, uint64_t);           \
    va_end(list)
#define FOUR(words, at) (words)[at], (words)[(at) + 1], (words)[(at) + 2], (words)[(at) + 3]
#define SIXTEEN(words) FOUR(words, 0), FOUR(words, 4), FOUR(words, 8), FOUR(words, 12)
#define UNWRAP(...) __VA_ARGS__

#define MESSAGE(kind, is_reply, its_route, parameters, arguments, bytes, to, local)     \
    GASNET_API(api_##kind, "gex_AM_" #kind, SYNC);                                      \
    GASNET_WRAPPER(int, gasnetc_AM##kind##M, (UNWRAP parameters, unsigned count, ...))  \
    {                                                                                   \
        TAKE_WORDS(words, count, count < MAX_ARGUMENTS ? count : MAX_ARGUMENTS);        \
        struct sending sending;                                                         \
        if (!(is_reply) && handler == ATOMIC_HANDLER && count == ATOMIC_ARGUMENTS)      \
            describe_atomic(&sending, its_route, words);                                \
        else                                                                            \
            describe(&sending, its_route, handler, bytes, to, local);                   \
        send_begin(&sending, &api_##kind, is_reply, CALLER());                          \
        int result = real_gasnetc_AM##kind##M(UNWRAP arguments, count, SIXTEEN(words)); \
        send_end(&sending, is_reply, result == GASNET_OK);                              \
        return result;                                                                  \
    }
#define REQUEST(size, parameters, arguments, ...)                                    \
    MESSAGE(Request##size, false, ((struct route){team, rank}),                      \
            (struct team * team, uint32_t rank, uint8_t handler, UNWRAP parameters), \
            (team, rank, handler, UNWRAP arguments), __VA_ARGS__)
#define REPLY(size, parameters, arguments, ...)                                                    \
    MESSAGE(Reply##size, true, route_back(token),                                                  \
            (void *token, uint8_t handler, UNWRAP parameters), (token, handler, UNWRAP arguments), \
            __VA_ARGS__)
#define BOTH(...) REQUEST(__VA_ARGS__) REPLY(__VA_ARGS__)

BOTH(Short, (uint32_t flags), (flags), 0, 0, LOCAL_NOW)
BOTH(Medium, (void *from, size_t bytes, void *local, uint32_t flags), (from, bytes, local, flags),
     bytes, 0, local)
BOTH(Long, (void *from, size_t bytes, uintptr_t to, void *local, uint32_t flags),
     (from, bytes, to, local, flags), bytes, to, local)

// A negotiated message names its target and counts its arguments when it is prepared. That step has
// no region, and its hook never goes out, since the next one must pass on all the arguments.
#define PREPARE(kind, prepared, its_route, parameters, arguments)                             \
    WRAPPER(gasnet, void *, gasnetc_AM_Prepare##kind, (UNWRAP parameters, unsigned count))    \
    {                                                                                         \
        void *descriptor = real_gasnetc_AM_Prepare##kind(UNWRAP arguments, count);            \
        (prepared) = (struct preparation){its_route, from ? local : NULL,                     \
                                          count < MAX_ARGUMENTS ? MAX_ARGUMENTS - count : 0}; \
        return descriptor;                                                                    \
    }

// Which fixed parameters follow the bytes depends on the release and the conduit. They are at most
// four, and a long message's address is the first.
#define COMMIT(kind, prepared, is_reply, is_long)                                             \
    GASNET_API(api_Commit##kind, "gex_AM_Commit" #kind, SYNC);                                \
    GASNET_WRAPPER(int, gasnetc_AM_Commit##kind##M, (uint8_t handler, size_t bytes, ...))     \
    {                                                                                         \
        TAKE_WORDS(words, bytes, 4 + MAX_ARGUMENTS - (prepared).unused_arguments);            \
        struct sending sending;                                                               \
        describe(&sending, (prepared).route, handler, bytes, (is_long) ? words[0] : 0,        \
                 (prepared).local);                                                           \
        send_begin(&sending, &api_Commit##kind, is_reply, CALLER());                          \
        int result =                                                                          \
            real_gasnetc_AM_Commit##kind##M(handler, bytes, SIXTEEN(words), FOUR(words, 16)); \
        send_end(&sending, is_reply, !gasnet_commit_may_fail || result == GASNET_OK);         \
        return result;                                                                        \
    }

#define NEGOTIATED(size, is_long, parameters, arguments)                         \
    PREPARE(Request##size, *preparation_of(false), ((struct route){team, rank}), \
            (struct team * team, uint32_t rank, UNWRAP parameters),              \
            (team, rank, UNWRAP arguments))                                      \
    PREPARE(Reply##size, *preparation_of(true), route_back(token),               \
            (void *token, UNWRAP parameters), (token, UNWRAP arguments))         \
    COMMIT(Request##size, *preparation_of(false), false, is_long)                \
    COMMIT(Reply##size, *preparation_of(true), true, is_long)

NEGOTIATED(Medium, false, (void *from, size_t least, size_t most, void *local, uint32_t flags),
           (from, least, most, local, flags))
NEGOTIATED(Long, true,
           (void *from, size_t least, size_t most, void *to, void *local, uint32_t flags),
           (from, least, most, to, local, flags))
