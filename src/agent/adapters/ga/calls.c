// Global Arrays. Its C, C++ and Fortran bindings all lead to the pnga_ functions, which are the
// regions. They record nothing themselves: the ARMCI calls under them carry the traffic.
#include "agent/adapters/armci/armci.h"

RUNTIME(ga, .marker = "pnga_initialize", .model = MODEL_GA);

IMPORT(ga, void, pnga_inquire_name, (long, const char **));

static AGENT_TLS struct caller binding; // the program's call of the one that the thread is in

static inline struct caller as_program(struct caller caller)
{
    if (caller.frame < binding.frame)
        caller.return_address = binding.return_address;
    return caller;
}

static inline bool enter(struct exchange *x, const struct api *api, struct caller caller)
{
    caller = as_program(caller);
    if (!exchange_enter(x, api, caller))
        return false;
    armci_client.caller = caller;
    return true;
}

static inline void leave(struct exchange *x)
{
    armci_client.caller.frame = 0;
    exchange_return(x);
    exchange_leave(x);
}

// No wrapper of the table looks at its arguments. It passes on six registers and as many words of
// the stack as the call has; floating-point values stay where they are.
#define STACK_WORDS(symbol, count)               \
    struct words_##symbol {                      \
        long words[(count) > 6 ? (count)-6 : 0]; \
    }
#define PARAMS(symbol) (long a, long b, long c, long d, long e, long f, struct words_##symbol rest)
#define ARGS (a, b, c, d, e, f, rest)

#define REGION(symbol, name, count, state, group)                  \
    STACK_WORDS(symbol, count);                                    \
    static EXCHANGE_API(api_##symbol, name, GA, state, group);     \
    GROUP_WRAPPER(GROUP_##group, ga, long, symbol, PARAMS(symbol)) \
    {                                                              \
        struct exchange x;                                         \
        if (!enter(&x, &api_##symbol, CALLER()))                   \
            return real_##symbol ARGS;                             \
        long result = real_##symbol ARGS;                          \
        leave(&x);                                                 \
        return result;                                             \
    }
#define CALL(function, name, count, group) REGION(pnga_##function, name, count, SYNC, group)
// Its own time is the program's work; its waits are in the ARMCI calls that it makes.
#define WORK(function, name, count, group) REGION(pnga_##function, name, count, RUNNING, group)

#define BINDING(symbol, count, group)                              \
    STACK_WORDS(symbol, count);                                    \
    GROUP_WRAPPER(GROUP_##group, ga, long, symbol, PARAMS(symbol)) \
    {                                                              \
        struct caller outer = binding;                             \
        binding = CALLER();                                        \
        long result = real_##symbol ARGS;                          \
        binding = outer;                                           \
        return result;                                             \
    }
#include "agent/adapters/ga/calls.def"

static EXCHANGE_API(api_test, "NGA_NbTest", GA, SYNC, RMA);
GROUP_WRAPPER(GROUP_RMA, ga, long, pnga_nbtest, (void *handle))
{
    struct exchange x;
    struct caller caller = as_program(CALLER());
    if (!exchange_enter_poll(&x, &api_test, caller))
        return real_pnga_nbtest(handle);
    armci_client.caller = caller;
    long is_done = real_pnga_nbtest(handle);
    armci_client.caller.frame = 0;
    if (is_done)
        leave(&x);
    else
        exchange_missed(&x);
    return is_done;
}

static void name_window(long array)
{
    const char *name = NULL;
    if (armci_client.first_window && real_pnga_inquire_name)
        real_pnga_inquire_name(array, &name);
    if (name && *name)
        window_name(armci_client.first_window, name, strlen(name));
}

// Every array gets its memory in one of these two, also within another call.
static EXCHANGE_API(api_allocate, "GA_Allocate", GA, SYNC, NONE);
WRAPPER(ga, long, pnga_allocate, (long array))
{
    struct exchange x;
    bool is_outermost = enter(&x, &api_allocate, CALLER());
    armci_client.first_window = 0;
    long is_made = real_pnga_allocate(array);
    if (is_made)
        name_window(array);
    if (is_outermost)
        leave(&x);
    return is_made;
}

static EXCHANGE_API(api_duplicate, "GA_Duplicate", GA, SYNC, NONE);
WRAPPER(ga, long, pnga_duplicate, (long model, long *array, char *name))
{
    struct exchange x;
    bool is_outermost = enter(&x, &api_duplicate, CALLER());
    armci_client.first_window = 0;
    long is_made = real_pnga_duplicate(model, array, name);
    if (is_made)
        name_window(*array);
    if (is_outermost)
        leave(&x);
    return is_made;
}
