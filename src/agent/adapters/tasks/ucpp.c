// μC++. Its tasks and its coroutines are both tasks here, with their objects for handles. While a
// task runs a coroutine, it is that coroutine which blocks, is woken and is preempted.
//
// A timer's signal can switch tasks, and move one to another thread, between any two steps.
#include "agent/adapters/tasks/deadline.h"
#include "agent/system.h"
#include "agent/tasks.h"

RUNTIME(ucpp, .marker = "uInvokeStub");

static TASK_API(api_create, "uMachContext::startHere", TASK_LIFE);
static TASK_API(api_switch, "uSwitch", TASK_SWITCH);

// The layouts of release 7.0.0, with or without -debug and -multi.
struct u_coroutine {
    const uintptr_t *methods; // `main` is the first
    uintptr_t storage, limit, base, context;
};

struct u_task {
    struct u_coroutine own;
    uintptr_t others[30];
    uintptr_t coroutine; // that it runs: at first, its own
};

struct u_task_link {
    const struct u_task_link *next, *back;
    const struct u_task *task;
};

struct u_event {
    uintptr_t next, back;
    int64_t due_ns, period_ns;
    uintptr_t task;
};

enum {
    U_YES = 1,       // the constructor is that of the most derived class
    U_TERMINATE = 4, // a task's state
};

// Set once a new task has been seen to fit them. The first is made before any can block.
static bool has_known_layout;

#define LIFE(mangled, name, params) \
    SYMBOL_WRAPPER(GROUP_TASK_LIFE, ucpp, mangled, void, name, params)
#define SWITCH(mangled, type, name, params) \
    SYMBOL_WRAPPER(GROUP_TASK_SWITCH, ucpp, mangled, type, name, params)

static bool is_runtimes_own(const char *class_name)
{
    static const char *const names[] = {"uProcessorKernel", "uProcessorTask", "uSystemTask",
                                        "uBootTask"};
    for (size_t i = 0; class_name && i < sizeof names / sizeof *names; i++) {
        const char *rest = text_after(class_name, names[i]);
        if (rest && !*rest)
            return true;
    }
    return false;
}

// It lingers, since it can be preempted between its end and its last switch.
static void note_made(const struct u_coroutine *made, const char *class_name, uintptr_t site)
{
    if (made->context == made->base && made->limit < made->base)
        task_create(TASK_CALL(api_create),
                    &(struct task_plan){
                        (uintptr_t)made, made->limit, made->base, made->methods[0], site,
                        .traits = is_runtimes_own(class_name) ? TASK_SCHEDULER : TASK_LINGERS});
}

LIFE("_ZN9uBaseTask16uTaskConstructorC1*", make_task,
     (void *guard, int action, void *serial, const struct u_task *task, void *queue,
      const char *class_name, bool is_profiled))
{
    if (action == U_YES) {
        has_known_layout |= task->coroutine == (uintptr_t)task;
        note_made(&task->own, class_name, CALL_SITE());
    }
    real_make_task(guard, action, serial, task, queue, class_name, is_profiled);
}

LIFE("_ZN14uBaseCoroutine21uCoroutineConstructorC1*", make_coroutine,
     (void *guard, int action, void *serial, const struct u_coroutine *coroutine,
      const char *class_name))
{
    if (action == U_YES)
        note_made(coroutine, class_name, CALL_SITE());
    real_make_coroutine(guard, action, serial, coroutine, class_name);
}

SYMBOL_WRAPPER(GROUP_TASK_LIFE, ucpp, "_ZN14uBaseCoroutine7setNameEPKc", const char *, set_name,
               (uintptr_t coroutine, const char *name))
{
    if (name)
        task_name(TASK_STEP(api_create), coroutine, text_intern(name, strlen(name)));
    return real_set_name(coroutine, name);
}

SWITCH("uSwitch", void, swap, (uintptr_t * own, const uintptr_t *to))
{
    task_switch(TASK_CALL(api_switch), TASK_OP_SWITCH, *to, CALL_FRAME());
    real_swap(own, to);
}

static bool runs_on(const struct u_task *task)
{
    const struct u_coroutine *running = (const struct u_coroutine *)task->coroutine;
    return running->limit < CALL_FRAME() && CALL_FRAME() < running->base;
}

SWITCH("_ZN9uBaseTask8setStateENS_5StateE", void, set_state, (void *task, int state))
{
    has_known_layout |=
        agent_started_late() && ((const struct u_task *)task)->coroutine == (uintptr_t)task;
    if (agent_started_late() && has_known_layout && runs_on(task))
        task_introduce(TASK_STEP(api_switch), ((const struct u_task *)task)->coroutine);
    if (state == U_TERMINATE)
        task_step(TASK_STEP(api_switch), TASK_OP_END_HERE, CALL_FRAME());
    real_set_state(task, state);
}

SWITCH("_ZN14uBaseCoroutine9corFinishEv", void, finish, (void *coroutine))
{
    task_step(TASK_STEP(api_switch), TASK_OP_END_HERE, CALL_FRAME());
    real_finish(coroutine);
}

// It resumes a coroutine that has not finished, to unwind its stack.
SWITCH("_ZN14uBaseCoroutine20uCoroutineDestructorC1ERS_", void, destroy,
       (void *guard, uintptr_t coroutine))
{
    real_destroy(guard, coroutine);
    task_step(TASK_STEP(api_switch), TASK_OP_END, coroutine);
}

SWITCH("_ZN9uBaseTask17uYieldInvoluntaryEv", void, preempt, (void *task))
{
    task_step(TASK_STEP(api_switch), TASK_OP_YIELD, 0);
    real_preempt(task);
}

static void note_wake(const struct u_task *task)
{
    task_step(TASK_STEP(api_switch), TASK_OP_WAKE,
              has_known_layout ? task->coroutine : (uintptr_t)task);
}

SWITCH("_ZN8uCluster13makeTaskReadyER9uBaseTask", void, wake,
       (void *cluster, const struct u_task *task))
{
    note_wake(task);
    real_wake(cluster, task);
}

// The list is a ring.
SWITCH("_ZN8uCluster13makeTaskReadyER9uSequenceI11uBaseTaskDLEj", void, wake_all,
       (void *cluster, const struct u_task_link *const *list, unsigned count))
{
    for (const struct u_task_link *link = has_known_layout ? *list : NULL; link;
         link = link->next == *list ? NULL : link->next)
        note_wake(link->task);
    real_wake_all(cluster, list, count);
}

// Every wait ends in one of these, which release the object's lock or wake a task once they have
// switched. A task yields by waking itself.
#define SCHEDULE(parameters) "_ZN3UPP16uProcessorKernel8scheduleE" parameters

SWITCH(SCHEDULE("P9uSpinLock"), void, block, (uintptr_t lock))
{
    task_block_at(TASK_STEP(api_switch), CALL_SITE(), raw_object(OBJECT_MUTEX, lock), 0);
    real_block(lock);
}

SWITCH(SCHEDULE("P9uBaseTask"), void, hand_over, (const struct u_task *task))
{
    note_wake(task);
    real_hand_over(task);
}

SWITCH(SCHEDULE("P9uSpinLockP9uBaseTask"), void, block_and_hand_over,
       (uintptr_t lock, const struct u_task *task))
{
    task_block_at(TASK_STEP(api_switch), CALL_SITE(), raw_object(OBJECT_MUTEX, lock), 0);
    note_wake(task);
    real_block_and_hand_over(lock, task);
}

// A sleep, or the timeout of the wait that follows.
SWITCH("_ZN10uEventList8addEventER10uEventNodeb", void, add_event,
       (void *list, const struct u_event *event, bool sleeps))
{
    if (event->task)
        task_block_at(TASK_STEP(api_switch), CALL_SITE(), sleeps ? raw_object(OBJECT_TIMER, 0) : 0,
                      deadline_left_ns(event->due_ns, deadline_now_ns(CLOCK_REALTIME)));
    real_add_event(list, event, sleeps);
}

// The waits that `schedule` cannot tell by its caller's name, as after a tail call.
#define WAIT(mangled, name, type, object)                                                       \
    SWITCH(mangled, long, name, (uintptr_t first, long second, long c, long d, long e, long f)) \
    {                                                                                           \
        uintptr_t address = object;                                                             \
        task_block_at(TASK_STEP(api_switch), CALL_SITE(), raw_object(type, address), 0);        \
        long result = real_##name(first, second, c, d, e, f);                                   \
        task_step(TASK_STEP(api_switch), TASK_OP_CARRY_ON, address);                            \
        return result;                                                                          \
    }
WAIT("_ZN10uCondition4waitEv", wait, OBJECT_CONDITION, first)
WAIT("_ZN10uCondition11signalBlockEv", signal_and_wait, OBJECT_CONDITION, first)
WAIT("_ZN9uCondLock4waitER10uMutexLock", unlock_and_wait, OBJECT_CONDITION, first)
WAIT("_ZN9uCondLock4waitER10uMutexLockm", unlock_and_wait_marked, OBJECT_CONDITION, first)
WAIT("_ZN3UPP10uSemaphore1PEv", take, OBJECT_SEMAPHORE, first)
WAIT("_ZN3UPP10uSemaphore1PEm", take_marked, OBJECT_SEMAPHORE, first)
WAIT("_ZN3UPP10uSemaphore1PERS0_", give_and_take, OBJECT_SEMAPHORE, first)
WAIT("_ZN3UPP10uSemaphore1PERS0_m", give_and_take_marked, OBJECT_SEMAPHORE, first)
// A uIOClosure has a pointer to the descriptor, after that to its methods.
WAIT("_ZN3UPP5uNBIO6selectER10uIOClosureRiP7timeval", await_descriptor, OBJECT_DESCRIPTOR,
     (unsigned)*((const int *const *)second)[1])
WAIT("_ZN3UPP5uNBIO6selectEiP6fd_setS2_S2_P7timeval", await_descriptors, OBJECT_DESCRIPTOR, 0)
WAIT("_ZN3UPP17uSerialDestructorC1*", join, OBJECT_TASK, 0)

// A destructor that the task has accepted then waits again, for the rest of that task's `main`.
SWITCH("_ZN3UPP7uSerial15enterDestructor*", void, enter_destructor,
       (void *serial, void *recursion, void *queue, int position))
{
    real_enter_destructor(serial, recursion, queue, position);
    task_block(TASK_STEP(api_switch), raw_object(OBJECT_TASK, 0), 0);
}
