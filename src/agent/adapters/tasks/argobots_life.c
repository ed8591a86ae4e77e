// The making of Argobots' work units. Another execution stream can run one before its maker has the
// handle, so each is ordered by its function and argument, and started later.
//
// A scheduler calls a tasklet's function directly, with nothing near to hook. So the library is
// given a stand-in for that function. The hooks that do so stay in, and leave out their group's
// gaps by themselves, since a tasklet that is made in a gap may run in a window.
#include "agent/adapters/tasks/argobots.h"
#include "agent/adapters/tasks/stackless.h"
#include "agent/groups.h"

static TASK_API(api_create, "ABT_thread_create", TASK_LIFE);

#define LEAST_HANDLE 4096 // ABT_THREAD_NULL and the like are small numbers

static void note_order(uintptr_t function, uintptr_t argument, uintptr_t site)
{
    if (!group_is_out(GROUP_TASK_LIFE))
        task_create(TASK_STEP(api_create),
                    &(struct task_plan){.handle = task_key(function, argument),
                                        .entry = function,
                                        .site = site,
                                        .traits = TASK_ORDERED | TASK_QUEUED});
}

static int note_outcome(int error, uintptr_t function, uintptr_t argument)
{
    if (error)
        task_step(TASK_STEP(api_create), TASK_OP_WITHDRAW, task_key(function, argument));
    return error;
}

// Tasklets.

#define STAND_INS 64
#define EIGHT(each, n) \
    each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) each(n##5) each(n##6) each(n##7)
// clang-format off
#define EACH_STAND_IN(each) /* numbered in octal */                 \
    EIGHT(each, 00) EIGHT(each, 01) EIGHT(each, 02) EIGHT(each, 03) \
    EIGHT(each, 04) EIGHT(each, 05) EIGHT(each, 06) EIGHT(each, 07)
// clang-format on

static _Atomic uintptr_t stood_for[STAND_INS];

static __attribute__((noinline)) void run_tasklet(uintptr_t argument, uintptr_t function)
{
    if (group_is_out(GROUP_TASK_LIFE))
        ((void (*)(uintptr_t))function)(argument);
    else
        stackless_run(&api_create, function, task_key(function, argument),
                      (void (*)(uintptr_t))function, argument);
}

#define DEFINE(number)                                \
    static void stand_in_##number(uintptr_t argument) \
    {                                                 \
        run_tasklet(argument, stood_for[number]);     \
    }
EACH_STAND_IN(DEFINE)
#define LIST(number) stand_in_##number,
static void (*const stand_ins[STAND_INS])(uintptr_t) = {EACH_STAND_IN(LIST)};

// Returns what the library is to call.
static uintptr_t order_tasklet(uintptr_t function, uintptr_t argument, uintptr_t site)
{
    for (size_t i = 0; function && i < STAND_INS; i++) {
        uintptr_t known = stood_for[i];
        if ((!known && atomic_compare_exchange_strong(&stood_for[i], &known, function)) ||
            known == function) {
            note_order(function, argument, site);
            return (uintptr_t)stand_ins[i];
        }
    }
    static _Atomic bool has_told;
    if (function && !has_told && !atomic_exchange(&has_told, true))
        agent_note(
            true,
            "Argobots' tasklets had more than 64 functions; those of later ones are not tasks");
    return function;
}

static uintptr_t true_function(uintptr_t function)
{
    for (size_t i = 0; i < STAND_INS && stood_for[i]; i++)
        if (function == (uintptr_t)stand_ins[i])
            return stood_for[i];
    return function;
}

#define CREATE_TASKLET(name)                                                                  \
    WRAPPER(argobots, int, name,                                                              \
            (void *where, uintptr_t function, uintptr_t argument, void *handle))              \
    {                                                                                         \
        uintptr_t given = order_tasklet(function, argument, CALL_SITE());                     \
        return note_outcome(real_##name(where, given, argument, handle), function, argument); \
    }
CREATE_TASKLET(ABT_task_create)
CREATE_TASKLET(ABT_task_create_on_xstream)

WRAPPER(argobots, int, ABT_thread_get_thread_func, (void *unit, uintptr_t *function))
{
    int error = real_ABT_thread_get_thread_func(unit, function);
    if (!error)
        *function = true_function(*function);
    return error;
}

WRAPPER(argobots, int, ABT_self_get_thread_func, (uintptr_t * function))
{
    int error = real_ABT_self_get_thread_func(function);
    if (!error)
        *function = true_function(*function);
    return error;
}

// ULTs.

void abt_note_start(const struct abt_unit *unit)
{
    bool is_scheduler = abt_is_scheduler(unit),
         has_stack = unit->type & ABT_UNIT_YIELDS && unit->context.top;
    uintptr_t function = true_function(unit->function), top = has_stack ? unit->context.top : 0;
    task_create(is_scheduler ? TASK_STEP(api_create) : TASK_CALL(api_create),
                &(struct task_plan){(uintptr_t)unit, has_stack ? top - unit->context.bytes : 0, top,
                                    function, task_key(function, unit->argument),
                                    .traits = TASK_STARTED | TASK_QUEUED |
                                              (is_scheduler ? TASK_SCHEDULER : 0)});
}

#define LIFE(type, name, params) GROUP_WRAPPER(GROUP_TASK_LIFE, argobots, type, name, params)

// It is the first function on the new stack. The hook on the switch there speaks earlier, if it is
// in.
LIFE(void, ABTD_ythread_func_wrapper, (const struct abt_context *context))
{
    if (group_is_out(GROUP_TASK_SWITCH))
        abt_note_start(abt_unit_of(context));
    real_ABTD_ythread_func_wrapper(context);
}

#define CREATE(name)                                                                              \
    LIFE(int, name,                                                                               \
         (void *where, uintptr_t function, uintptr_t argument, void *attributes, void *handle))   \
    {                                                                                             \
        note_order(function, argument, CALL_SITE());                                              \
        return note_outcome(real_##name(where, function, argument, attributes, handle), function, \
                            argument);                                                            \
    }
CREATE(ABT_thread_create)
CREATE(ABT_thread_create_to)
CREATE(ABT_thread_create_on_xstream)
CREATE(ABT_thread_revive_to) // it has one argument less

LIFE(int, ABT_thread_create_many,
     (int count, void *pools, const uintptr_t *functions, const uintptr_t *arguments,
      void *attributes, void *handles))
{
    for (int i = 0; i < count; i++)
        note_order(functions[i], arguments ? arguments[i] : 0, CALL_SITE());
    int error =
        real_ABT_thread_create_many(count, pools, functions, arguments, attributes, handles);
    for (int i = 0; error && i < count; i++)
        note_outcome(error, functions[i], arguments ? arguments[i] : 0);
    return error;
}

// Either kind.

WRAPPER(argobots, int, ABT_thread_revive,
        (void *pool, uintptr_t function, uintptr_t argument, const struct abt_unit *const *unit))
{
    uintptr_t given = function;
    if (unit && (uintptr_t)*unit >= LEAST_HANDLE && !((*unit)->type & ABT_UNIT_YIELDS))
        given = order_tasklet(function, argument, CALL_SITE());
    else
        note_order(function, argument, CALL_SITE());
    return note_outcome(real_ABT_thread_revive(pool, given, argument, unit), function, argument);
}

// The argument is part of the key.
LIFE(int, ABT_thread_set_arg, (const struct abt_unit *unit, uintptr_t argument))
{
    if ((uintptr_t)unit >= LEAST_HANDLE && !unit->last_stream) {
        uintptr_t function = true_function(unit->function);
        task_step(TASK_STEP(api_create), TASK_OP_WITHDRAW, task_key(function, unit->argument));
        if (unit->type & ABT_UNIT_YIELDS || function != unit->function)
            note_order(function, argument, CALL_SITE());
    }
    return real_ABT_thread_set_arg(unit, argument);
}

LIFE(void, ABTI_thread_handle_request_cancel,
     (void *global, void *stream, const struct abt_unit *unit))
{
    if (!unit->last_stream)
        abt_note_start(unit);
    task_step(TASK_STEP(api_create), TASK_OP_END, (uintptr_t)unit);
    real_ABTI_thread_handle_request_cancel(global, stream, unit);
}
