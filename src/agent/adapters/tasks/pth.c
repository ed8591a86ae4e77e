// GNU Pth's scheduling; ucontext.c sees its stacks and switches. Every wait goes through pth_wait,
// whose events the library's own functions take apart, so no structure's layout matters here.
#include "agent/adapters/tasks/deadline.h"
#include "agent/system.h"
#include "agent/tasks.h"

#include <sys/time.h>

RUNTIME(pth, .marker = "pth_spawn");

static TASK_API(api_spawn, "pth_spawn", TASK_LIFE);
static TASK_API(api_wait, "pth_wait", TASK_SWITCH);

enum { // as in pth.h
    PTH_CTRL_GETNAME = 1 << 3,
    PTH_WALK_NEXT = 1 << 1,
    PTH_EVENT_FD = 1 << 1,
    PTH_EVENT_SELECT = 1 << 2,
    PTH_EVENT_TIME = 1 << 4,
    PTH_EVENT_MSG = 1 << 5,
    PTH_EVENT_MUTEX = 1 << 6,
    PTH_EVENT_COND = 1 << 7,
    PTH_EVENT_TID = 1 << 8,
};

IMPORT(pth, uintptr_t, pth_self, (void));
IMPORT(pth, const char *, pth_ctrl, (unsigned long query, ...));
IMPORT(pth, unsigned long, pth_event_typeof, (void *event));
IMPORT(pth, int, pth_event_extract, (void *event, ...));
IMPORT(pth, void *, pth_event_walk, (void *event, unsigned direction));
static void *waiting_queue;
HOOK_ROW(pth, __pth_WQ, NULL, &waiting_queue, .kind = HOOK_IMPORT);

// It spawns the scheduler, and then a thread with no stack that stands for its caller.
GROUP_WRAPPER(GROUP_TASK_LIFE, pth, int, pth_init, (void))
{
    task_step(TASK_STEP(api_spawn), TASK_OP_EXPECT, TASK_SCHEDULER);
    int has_started = real_pth_init();
    task_step(TASK_STEP(api_spawn), TASK_OP_EXPECT, 0);
    if (has_started && real_pth_self)
        task_step(TASK_STEP(api_spawn), TASK_OP_BIND, real_pth_self());
    return has_started;
}

// Without attributes a thread's name is made up, and by default it is "unknown".
static uint32_t name_of(uintptr_t thread, const void *attributes)
{
    const char *name = attributes && real_pth_ctrl ? real_pth_ctrl(PTH_CTRL_GETNAME, thread) : NULL;
    const char *rest = name ? text_after(name, "unknown") : "";
    return rest && !*rest ? 0 : text_intern(name, strlen(name));
}

GROUP_WRAPPER(GROUP_TASK_LIFE, pth, uintptr_t, pth_spawn,
              (const void *attributes, uintptr_t entry, void *argument))
{
    uintptr_t thread = real_pth_spawn(attributes, entry, argument);
    if (thread)
        task_create(TASK_STEP(api_spawn),
                    &(struct task_plan){.handle = thread,
                                        .entry = entry,
                                        .site = CALL_SITE(),
                                        .name = name_of(thread, attributes),
                                        .traits = TASK_ADOPTED | TASK_QUEUED});
    return thread;
}

// The last step of an exit or a cancellation. The handlers that it runs may still block.
GROUP_WRAPPER(GROUP_TASK_SWITCH, pth, void, __pth_thread_cleanup, (uintptr_t thread))
{
    real___pth_thread_cleanup(thread);
    if (real_pth_self && real_pth_self() == thread)
        task_step(TASK_STEP(api_wait), TASK_OP_END_HERE, CALL_FRAME());
    else
        task_step(TASK_STEP(api_wait), TASK_OP_END, thread);
}

static uint64_t object_of(void *event, unsigned long type)
{
    static const struct {
        unsigned type;
        enum object_type object;
    } kinds[] = {{PTH_EVENT_MUTEX, OBJECT_MUTEX},
                 {PTH_EVENT_COND, OBJECT_CONDITION},
                 {PTH_EVENT_TID, OBJECT_TASK},
                 {PTH_EVENT_MSG, OBJECT_CHANNEL},
                 {PTH_EVENT_FD, OBJECT_DESCRIPTOR}};
    uintptr_t subject = 0; // a descriptor fills its lower half
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (type & kinds[i].type && real_pth_event_extract(event, &subject))
            return raw_object(kinds[i].object, subject);
    return raw_object(type & PTH_EVENT_SELECT ? OBJECT_DESCRIPTOR : OBJECT_OTHER, 0);
}

// The thread is blocked on the ring's first event that is not a time, until its earliest time.
static void note_wait(void *ring)
{
    uint64_t object = 0, most_ns = 0;
    void *event = ring;
    do {
        unsigned long type = real_pth_event_typeof(event);
        struct timeval due;
        if (!(type & PTH_EVENT_TIME)) {
            object = object ? object : object_of(event, type);
        } else if (real_pth_event_extract(event, &due) && (uint64_t)due.tv_sec <= UINT32_MAX) {
            uint64_t left_ns = deadline_left_ns(due.tv_sec * 1000000000 + due.tv_usec * 1000,
                                                deadline_now_ns(CLOCK_REALTIME));
            most_ns = left_ns && (!most_ns || left_ns < most_ns) ? left_ns : most_ns;
        }
        event = real_pth_event_walk(event, PTH_WALK_NEXT);
    } while (event != ring);
    task_block(TASK_STEP(api_wait), object ? object : raw_object(OBJECT_TIMER, 0), most_ns);
}

GROUP_WRAPPER(GROUP_TASK_SWITCH, pth, int, pth_wait, (void *ring))
{
    if (agent_started_late() && real_pth_self)
        task_introduce(TASK_STEP(api_wait), real_pth_self());
    if (ring && real_pth_event_typeof && real_pth_event_extract && real_pth_event_walk)
        note_wait(ring);
    return real_pth_wait(ring);
}

#define NOTIFY(name, type)                                                                 \
    GROUP_WRAPPER(GROUP_TASK_SWITCH, pth, int, name, (uintptr_t object, uintptr_t second)) \
    {                                                                                      \
        task_notify(TASK_STEP(api_wait), raw_object(type, object));                        \
        return real_##name(object, second);                                                \
    }
NOTIFY(pth_mutex_release, OBJECT_MUTEX)
NOTIFY(pth_cond_notify, OBJECT_CONDITION)
NOTIFY(pth_msgport_put, OBJECT_CHANNEL)

// The scheduler has found one of the thread's events.
GROUP_WRAPPER(GROUP_TASK_SWITCH, pth, void, __pth_pqueue_delete, (void *queue, uintptr_t thread))
{
    if (queue == waiting_queue)
        task_step(TASK_STEP(api_wait), TASK_OP_READY, thread);
    real___pth_pqueue_delete(queue, thread);
}

static void expect_earlier(void)
{
    task_expect_queued(&runtime_pth);
}
ON_ATTACH(expect_earlier);
