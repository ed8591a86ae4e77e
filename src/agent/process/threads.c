// Follows threads: their creation, stacks, names and ends.
//
// No hook runs after a thread's last destructor, so the agent only says that a thread is ending.
// The monitor sees it go, and then hands its ring back.
#include "agent/process/threads.h"

#include "agent/adapter.h"
#include "agent/caller.h"
#include "agent/link.h"
#include "agent/process/exec.h"
#include "agent/process/modules.h"
#include "agent/ring.h"
#include "protocol/attach.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define MAX_THREADS SESSION_UNITS
#define MAX_FIRST_STACK ((uint64_t)64 << 30) // stands in for "unlimited"
#define BELL_ENDED_THREADS 16
#define NAME_BYTES 16
// What thrd_create passes to pthread_create in place of attributes.
#define C11_ATTRIBUTES ((const pthread_attr_t *)-1)

enum stage {
    STAGE_FREE,
    STAGE_IN_USE,
    STAGE_ENDING,
};

static struct agent_thread blank, lost;
static struct agent_thread *pool;
static _Atomic uint32_t pool_limit; // no place from here on was ever used

AGENT_TLS struct agent_thread *thread_self = &blank;
// Kept here, and not in the pool, because a forked child needs them too.
static AGENT_TLS uintptr_t stack_low, stack_high;

IMPORT(libc, int, pthread_attr_getstacksize, (const pthread_attr_t *, size_t *));

static bool make_pool(void)
{
    pool = system_allocate(MAX_THREADS * sizeof *pool);
    return pool && !SYSCALL(madvise, pool, MAX_THREADS * sizeof *pool, MADV_WIPEONFORK);
}

bool threads_init(uintptr_t stack_top)
{
    struct rlimit limit = {0};
    SYSCALL(getrlimit, RLIMIT_STACK, &limit);
    stack_high = stack_top;
    stack_low = stack_top - (limit.rlim_cur < MAX_FIRST_STACK ? limit.rlim_cur : MAX_FIRST_STACK);
    return make_pool();
}

bool threads_attach(struct door *door)
{
    door->blank_thread = (uintptr_t)&blank;
    door->lost_thread = (uintptr_t)&lost;
    door->stack_low_at = (int64_t)((uintptr_t)&stack_low - cpu_thread_handle());
    door->stack_high_at = (int64_t)((uintptr_t)&stack_high - cpu_thread_handle());
    if (!pool)
        return make_pool();
    long pid = SYSCALL(getpid);
    for (uint32_t i = 0; i < pool_limit; i++)
        if (pool[i].tid && pool[i].stage != STAGE_FREE)
            pool[i].stage = SYSCALL(tgkill, pid, pool[i].tid, 0) ? STAGE_FREE : STAGE_IN_USE;
    return true;
}

uintptr_t thread_stack_end(uintptr_t sp)
{
    return sp >= stack_low && sp < stack_high ? stack_high : 0;
}

static struct agent_thread *take_thread(void)
{
    unsigned ended = 0;
    for (uint32_t i = 0; i < MAX_THREADS; i++) {
        struct agent_thread *thread = &pool[i];
        uint32_t stage = thread->stage;
        if (stage == STAGE_IN_USE)
            continue;
        // Clearing `retired` is what claims an ended thread's place.
        if (stage == STAGE_ENDING &&
            !(thread->ring->retired && atomic_exchange(&thread->ring->retired, 0))) {
            ended++;
            continue;
        }
        if (stage == STAGE_ENDING)
            thread->stage = STAGE_IN_USE;
        else if (!atomic_compare_exchange_strong(&thread->stage, &stage, STAGE_IN_USE))
            continue;
        if (ended >= BELL_ENDED_THREADS)
            link_ring_bell();
        for (uint32_t limit = pool_limit; limit <= i;)
            atomic_compare_exchange_weak(&pool_limit, &limit, i + 1);
        thread->tid = 0;
        thread->start = NULL;
        thread->creation = 0;
        return thread;
    }
    return NULL;
}

static void emit_name(struct emit *e, uintptr_t handle, const char *name)
{
    uint64_t words[2] = {0};
    for (size_t i = 0; i < NAME_BYTES - 1 && name[i]; i++)
        ((char *)words)[i] = name[i];
    emit_raw(e, RAW_THREAD_NAME, 0, handle);
    emit_words(e, words[0], words[1]);
}

static void emit_own_name(struct emit *e)
{
    char name[NAME_BYTES] = "";
    SYSCALL(prctl, PR_GET_NAME, name);
    emit_name(e, cpu_thread_handle(), name);
}

// The monitor opens the thread's perf events as it reads its first event.
static void greet_monitor(void)
{
    uint64_t began = cpu_cycles();
    struct channel *channel = link_begin();
    if (channel) {
        link_ask(channel, REQUEST_THREAD);
        link_end();
    }
    ring_note_pause(began);
}

static bool begin_thread(struct agent_thread *thread, uint64_t cycles)
{
    uint32_t unit;
    if (thread && (!thread->ring || thread->attachment != link_state.attachment)) {
        struct ring *ring = link_take_unit(UNIT_RING, link_state.own->unit, thread->ring, &unit);
        thread->attachment = ring ? link_state.attachment : thread->attachment;
        thread->ring = ring ? ring : thread->ring;
        thread = ring ? thread : NULL;
    }
    if (!thread) {
        atomic_fetch_add(&link_channel()->threads_lost, 1);
        thread_self = &lost;
        return false;
    }
    thread->tid = SYSCALL(gettid);
    ring_start(thread);
    thread_self = thread;

    struct emit e;
    emit_begin_at(&e, cycles);
    emit_raw(&e, RAW_THREAD_BEGIN, 0, thread->tid);
    emit_words(&e, stack_low, stack_high);
    emit_words(&e, cpu_thread_handle(), thread->creation);
    emit_words(&e, (uintptr_t)thread->start, 0);
    emit_own_name(&e);
    ring_append(thread, e.slots, e.count);
    if (link_state.session->greets_threads)
        greet_monitor();
    if (counters_on)
        counters_begin_thread(cycles);
    return true;
}

bool thread_join(uint64_t cycles)
{
    if (door_is_found_frame(exchange_frame))
        exchange_frame = 0;
    // A vfork child would take the place of its parent's thread, which has yet to join.
    if (!link_join(0) || (link_state.attachment && link_state.own->pid != SYSCALL(getpid)))
        return false;
    return begin_thread(thread_self->ring ? thread_self : take_thread(), cycles);
}

bool thread_is_lost(void)
{
    return thread_self == &lost;
}

struct ring *thread_ring(void)
{
    if (!thread_has_joined() && agent_measuring() && !thread_is_lost()) {
        uint64_t mask = signals_block();
        if (!thread_has_joined())
            thread_join(cpu_cycles());
        signals_restore(mask);
    }
    return thread_has_joined() ? thread_self->ring : NULL;
}

static __attribute__((noinline)) void adopt(struct agent_thread *thread)
{
    if (link_is_closed()) {
        thread->stage = STAGE_FREE;
        return;
    }
    uint64_t began = cpu_cycles(), mask = signals_block();
    // glibc puts a thread's descriptor at the top of its stack.
    stack_high = cpu_thread_handle();
    stack_low = stack_high - thread->stack_bytes;
    if (thread_self == &blank)
        begin_thread(thread, cpu_cycles());
    else // a signal handler's probe came first
        thread->stage = STAGE_FREE;
    if (counters_on && atomic_exchange(&thread->starting, 0))
        futex_wake(&thread->starting);
    signals_restore(mask);
    ring_add_chore(began);
}

static void *start_thread(void *argument)
{
    struct agent_thread *thread = argument;
    void *(*start)(void *) = thread->start;
    argument = thread->argument;
    adopt(thread);
    return start(argument); // a tail call, so the program's stack shows no trace of this
}

extern struct runtime runtime_gomp, runtime_omp, runtime_kmp, runtime_cxx, runtime_heap;

static bool runtime_holds(const struct runtime *runtime, uintptr_t address)
{
    return address >= runtime->start && address < runtime->end;
}

// A communication runtime's helpers sleep in poll for the whole run, and would head every table, so
// they are not measured. But a callback or BLAS may start threads of the program's in such a call:
// an OpenMP team, a std::thread, or one that runs the executable's code. Under --heap they are all
// measured, since an unseen free would pass for a leak.
static bool makes_helper(struct caller caller, uintptr_t start)
{
    return !runtime_heap.end && caller_is_in_exchange(caller) &&
           !runtime_holds(&runtime_gomp, start) && !runtime_holds(&runtime_omp, start) &&
           !runtime_holds(&runtime_kmp, start) && !runtime_holds(&runtime_cxx, start) &&
           !modules_hold_only_program(start);
}

static void *start_helper(void *argument)
{
    struct agent_thread *thread = argument;
    void *(*start)(void *) = thread->start;
    argument = thread->argument;
    thread->stage = STAGE_FREE;
    if (thread_self == &blank) { // or a signal handler's probe came first
        thread_self = &lost;
        exchange_frame = UINTPTR_MAX;
    }
    return start(argument);
}

static size_t stack_bytes_for(const pthread_attr_t *attributes)
{
    static const pthread_attr_t defaults;
    size_t bytes = 0;
    bool given = attributes && attributes != C11_ATTRIBUTES;
    if (real_pthread_attr_getstacksize)
        real_pthread_attr_getstacksize(given ? attributes : &defaults, &bytes);
    return bytes;
}

static API(api_create, "pthread_create", ROLE_CALL, MODEL_PTHREAD, STATE_OVERHEAD, API_PLAIN);

WRAPPER(libc, int, pthread_create,
        (pthread_t * handle, const pthread_attr_t *attributes, void *(*start)(void *),
         void *argument))
{
    static _Atomic uint64_t creations;
    bool is_helper = makes_helper(CALLER(), (uintptr_t)start);
    struct agent_thread *child =
        agent_measuring() && (is_helper || thread_ring()) ? take_thread() : NULL;
    if (!child)
        return real_pthread_create(handle, attributes, start, argument);
    child->start = start;
    child->argument = argument;
    if (is_helper) {
        int result = real_pthread_create(handle, attributes, start_helper, child);
        if (result)
            child->stage = STAGE_FREE;
        return result;
    }
    child->stack_bytes = stack_bytes_for(attributes);
    child->creation = atomic_fetch_add(&creations, 1) + 1;
    atomic_init(&child->starting, counters_on);

    struct emit e;
    emit_begin(&e);
    emit_enter(&e, &api_create, CALL_FRAME());
    EMIT_RECORD(&e, THREAD_CREATE, child->creation, CALL_SITE());
    emit_commit(&e);
    int result = real_pthread_create(handle, attributes, start_thread, child);
    if (result)
        child->stage = STAGE_FREE;
    else if (counters_on)
        counters_await_thread(&child->starting);
    emit_begin(&e);
    emit_leave(&e, CALL_FRAME());
    emit_commit(&e);
    return result;
}

// glibc runs a thread's destructors however it ends, and from exit(). The exception is a main
// thread that calls pthread_exit.
static void watch_ending(struct call *call)
{
    (void)call;
    if (!thread_is_recorded() || link_is_closed())
        return;
    struct agent_thread *thread = thread_self;
    exec_forget_thread();
    struct emit e;
    emit_begin(&e);
    emit_own_name(&e);
    emit_raw(&e, RAW_THREAD_ENDING, 0, 0);
    emit_commit(&e);
    thread->stage = STAGE_ENDING;
}
WATCHER(libc, __call_tls_dtors, watch_ending);
WATCHER(libc, pthread_exit, watch_ending);

static void record_name(uintptr_t handle, const char *name)
{
    struct emit e;
    emit_begin(&e);
    emit_name(&e, handle, name);
    emit_commit(&e);
}

WRAPPER(libc, int, pthread_setname_np, (pthread_t handle, const char *name))
{
    int result = real_pthread_setname_np(handle, name);
    if (!result)
        record_name(handle, name);
    return result;
}

WRAPPER_WITH(libc, int, prctl, (int option, long a, long b, long c, long d), .in_launchers = true)
{
    if (option == PR_SET_SECCOMP)
        agent_before_seccomp();
    int result = real_prctl(option, a, b, c, d);
    if (!result && option == PR_SET_NAME)
        record_name(cpu_thread_handle(), (const char *)a);
    return result;
}

WRAPPER(libc, int, sigaltstack, (const stack_t *stack, stack_t *old))
{
    int result = real_sigaltstack(stack, old);
    if (!result && stack) {
        uintptr_t low = (uintptr_t)stack->ss_sp;
        struct emit e;
        emit_begin(&e);
        emit_raw(&e, RAW_SIGNAL_STACK, 0, 0);
        emit_words(&e, low, stack->ss_flags & SS_DISABLE ? low : low + stack->ss_size);
        emit_commit(&e);
    }
    return result;
}
