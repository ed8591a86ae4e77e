// The lives of ordered threads and processes, and the lanes that they take.
#include "agent/caller.h"
#include "agent/order/explore.h"
#include "agent/order/internal.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define GONE_NAP_NS 20000

struct origin {
    uint64_t identity, parent;
    bool forked;
};

struct birth {
    struct origin origin;
    void *(*start)(void *);
    void *argument;
    bool joins_team; // its parent waits for it at once, so neither is worth delaying
};

AGENT_TLS struct order_thread *order_self;
struct order_process *order_process;
bool order_has_kin;

static uint64_t program;
static void *commons;

void *order_commons(void)
{
    return commons;
}

bool order_ask(struct order_request *request)
{
    uint64_t mask = signals_block_only();
    struct channel *channel = link_begin();
    bool answered = false;
    if (channel) {
        memcpy(channel->data, request, sizeof *request);
        answered = link_ask(channel, REQUEST_ORDER);
        memcpy(request, channel->data, sizeof *request);
        link_end();
    }
    signals_restore_only(mask);
    return answered;
}

static void *allocate_wiped(size_t bytes)
{
    void *memory = system_allocate(bytes);
    return memory && !SYSCALL(madvise, memory, bytes, MADV_WIPEONFORK) ? memory : NULL;
}

static struct order_thread *add_thread(uint32_t index, uint64_t *ring)
{
    struct order_thread *thread = ring ? allocate_wiped(sizeof *thread) : NULL;
    if (!thread)
        return NULL;
    thread->index = index;
    thread->ring = ring;
    order_process->threads[atomic_fetch_add(&order_process->thread_count, 1) % ORDER_MAX_LANES] =
        thread;
    return thread;
}

#define EACH_OWN_THREAD(thread)                                   \
    for (uint32_t i_ = 0; i_ < order_process->thread_count; i_++) \
        for (struct order_thread *thread = order_process->threads[i_]; thread; thread = NULL)

// No hook runs after a thread's last destructor, so only the kernel can say.
static bool is_gone(uint32_t tid)
{
    return SYSCALL(tgkill, link_state.own->pid, tid, 0) == -ESRCH;
}

static struct order_thread *take_ended_lane(uint32_t own_tid)
{
    EACH_OWN_THREAD(thread)
    {
        struct order_lane *lane = &order_hub->lanes[thread->index];
        uint32_t tid = lane->tid;
        if (lane->is_ending && is_gone(tid) &&
            atomic_compare_exchange_strong(&lane->tid, &tid, own_tid))
            return thread;
    }
    return NULL;
}

// A lane passes from one process to another only when there is no fresh one, since that ties the
// two to one monitor in a replay.
static struct order_thread *take_new_lane(void)
{
    uint32_t index = order_hub->lane_limit, unit = 0;
    while (index < ORDER_MAX_LANES &&
           !atomic_compare_exchange_weak(&order_hub->lane_limit, &index, index + 1))
        continue;
    if (index < ORDER_MAX_LANES) {
        uint64_t *ring = link_take_unit(UNIT_OF_ORDER, 0, NULL, &unit);
        order_hub->lanes[index].unit = ring ? unit : 0;
        return add_thread(index, ring);
    }
    for (index = 0; index < ORDER_MAX_LANES; index++) {
        struct order_lane *lane = &order_hub->lanes[index];
        uint32_t state = LANE_FREE;
        if (lane->state == state &&
            atomic_compare_exchange_strong(&lane->state, &state, LANE_UNUSED))
            return add_thread(index, link_map_unit(lane->unit));
    }
    return NULL;
}

// The lane's last thread had gone before this one began.
static struct order_thread *take_recorded_lane(const struct order_request *found)
{
    struct order_lane *lane = &order_hub->lanes[found->lane];
    order_await(NULL, found->lane, found->base);
    EACH_OWN_THREAD(thread)
    if (thread->index == found->lane) {
        while (!is_gone(lane->tid) && link_monitor_lives())
            SYSCALL(nanosleep, (&(struct timespec){0, GONE_NAP_NS}));
        return thread;
    }
    return add_thread(found->lane, link_map_unit(lane->unit));
}

static void begin_thread(struct origin origin)
{
    order_self = NULL;
    uint32_t tid = SYSCALL(gettid);
    struct order_request found = {.identity = origin.identity};
    if (order_replays() && !(order_ask(&found) && found.is_known)) {
        // The recorded process ended before this thread could start.
        for (_Atomic uint32_t never = 0; origin.parent && !origin.forked;)
            order_doze(&never, 0);
        return;
    }
    struct order_thread *thread =
        order_replays() ? take_recorded_lane(&found) : take_ended_lane(tid);
    thread = thread || order_replays() ? thread : take_new_lane();
    if (!thread) {
        order_hub->threads_lost++;
        return;
    }
    struct order_lane *lane = &order_hub->lanes[thread->index];
    memset(&thread->lane, 0, sizeof *thread - offsetof(struct order_thread, lane));
    thread->lane = lane;
    thread->identity = origin.identity;
    thread->first_lane = found.first_lane;
    thread->limit = found.limit;
    thread->at = order_replays() ? lane->emptied : lane->filled;
    thread->count = lane->done + (!order_replays() && lane->misses);
    lane->is_ending = false;
    lane->tid = tid;
    lane->serial = link_state.serial;
    lane->state = LANE_RUNNING;

    struct order_call call;
    order_begin_at(&call, thread, POINT_THREAD, 0);
    if (order_replays())
        order_fetch(&call);
    order_value(&call, origin.identity);
    order_value(&call, program);
    order_value(&call, origin.parent);
    order_value(&call, origin.forked);
    order_end(&call);
    order_self = thread;
    explore_start(thread, origin.parent);
}

static void approach_start(void)
{
    struct order_call call;
    order_begin_at(&call, order_self, POINT_THREAD, 0);
    if (call.thread)
        order_approach(&call);
}

void order_start(void)
{
    struct order_request answer = {0};
    if (!order_is_bound || !link_state.measured || !order_ask(&answer) || answer.mode == ORDER_OFF)
        return;
    order_hub = link_map_unit(answer.hub_unit);
    commons = order_hub ? link_map_unit(order_hub->commons_unit) : NULL;
    order_process = allocate_wiped(sizeof *order_process);
    order_holders = system_allocate(sizeof *order_holders << HOLDER_BITS);
    if (!commons || !order_process || !order_holders) {
        agent_note(true, "a process had no memory for its order, which was not kept");
        return;
    }
    if (order_hub->expects_debugger)
        SYSCALL(prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    order_mode = answer.mode;
    program = answer.identity;
    begin_thread((struct origin){program, 0, false});
}

static void log_plainly(struct order_call *call)
{
    if (order_replays())
        order_fetch(call);
    order_end(call);
}

// The mixing is splitmix64's, so that no two paths through the tree of threads are likely to meet.
static struct origin next_child(struct order_thread *parent, bool forked)
{
    uint64_t mixed = parent->identity + ++parent->children * UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    if (parent->explorer)
        explore_expect_child();
    return (struct origin){(mixed ^ mixed >> 31) | 1, parent->identity, forked};
}

static void *start_ordered(void *argument)
{
    struct birth birth = *(struct birth *)argument;
    order_free(argument);
    begin_thread(birth.origin);
    if (!birth.joins_team)
        approach_start();
    return birth.start(birth.argument); // a tail call
}

ORDER_WRAPPER_AS(libc, pthread_create, "pthread_create", ORDER_NESTS, int,
                 (pthread_t * handle, const pthread_attr_t *attributes, void *(*start)(void *),
                  void *argument))
{
    struct order_call call;
    if (!order_begin(&call, &link_pthread_create, POINT_CREATE) ||
        call.thread->caller == CALLS_UNORDERED)
        return real_pthread_create(handle, attributes, start, argument);
    log_plainly(&call);
    struct birth *birth = order_allocate(sizeof *birth);
    bool joins_team = call.thread->caller == CALLS_OPENMP;
    *birth = (struct birth){next_child(call.thread, false), start, argument, joins_team};
    int result = real_pthread_create(handle, attributes, start_ordered, birth);
    if (result)
        order_free(birth);
    else if (!joins_team)
        order_approach(&call);
    return result;
}

// The ordinary wrapper makes the child join the run.
ORDER_WRAPPER_AS(libc, _Fork, "_Fork", ORDER_AROUND, pid_t, (void))
{
    struct order_call call;
    if (!order_begin(&call, &link__Fork, POINT_FORK) || exchange_frame > CALL_FRAME())
        return (pid_t)order_call_next(&link__Fork, 0, 0, 0);
    log_plainly(&call);
    order_has_kin = true;
    struct origin origin = next_child(call.thread, true);
    pid_t pid = (pid_t)order_call_next(&link__Fork, 0, 0, 0);
    if (!pid && !link_is_closed()) {
        if (order_hub->expects_debugger)
            SYSCALL(prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        begin_thread(origin);
        approach_start();
    }
    return pid;
}

// A vfork child runs on its parent's memory.
static bool is_own_thread(const struct order_thread *thread)
{
    return !link_is_closed() && SYSCALL(gettid) == thread->lane->tid;
}

static void watch_ending(struct call *unused)
{
    (void)unused;
    struct order_thread *thread = order_self;
    if (thread->lane->is_ending || !is_own_thread(thread))
        return;
    struct order_call call;
    order_begin_at(&call, thread, POINT_THREAD_END, 0);
    log_plainly(&call);
    thread->lane->is_ending = true;
    explore_end(thread);
}
ORDER_WATCHER(libc, __call_tls_dtors, "__call_tls_dtors", watch_ending);
ORDER_WATCHER(libc, pthread_exit, "pthread_exit", watch_ending);

// After pthread_exit in the main thread, the C library has whichever thread ends last call exit.
// All the others are past their last hook then, so this one can take the recorded one's place.
static void stand_in_for_last_thread(struct order_thread *thread)
{
    if (!thread->lane->is_ending || thread->caller == CALLS_ORDERED ||
        order_peek(thread) != POINT_NONE)
        return;
    EACH_OWN_THREAD(other)
    if (other->lane && other->lane->is_ending && order_peek(other) == POINT_EXIT) {
        thread->lane->tid = atomic_exchange(&other->lane->tid, thread->lane->tid);
        other->site = thread->site;
        order_self = other;
        return;
    }
}

// An exit comes after all that the process's other threads had done by then.
static void watch_exit(struct call *unused)
{
    (void)unused;
    if (!is_own_thread(order_self))
        return;
    if (order_replays())
        stand_in_for_last_thread(order_self);
    struct order_thread *thread = order_self;
    struct order_call call;
    order_begin_at(&call, thread, POINT_EXIT, thread->site);
    order_approach(&call);
    explore_end(thread);
    if (order_replays()) {
        do
            log_plainly(&call);
        while (call.values[0]);
        return;
    }
    EACH_OWN_THREAD(other)
    {
        if (call.edge_count == ORDER_MAX_EDGES) {
            order_value(&call, true);
            order_end(&call);
            order_begin_at(&call, thread, POINT_EXIT, call.site);
        }
        uint64_t done = order_hub->lanes[other->index].done;
        order_follow_stamp(&call, done ? order_stamp(other->index, done) : 0);
    }
    order_end(&call);
}
ORDER_WATCHER(libc, exit, "exit", watch_exit);
ORDER_WATCHER(libc, _exit, "_exit", watch_exit);
