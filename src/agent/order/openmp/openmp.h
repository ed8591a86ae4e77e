// The order of OpenMP, on libgomp and on libomp with either compiler's entry points.
//
// Neither runtime can be told which thread to give a chunk or a task to. So a recording leaves the
// choice to the runtime, and a replay goes around it: it hands out the recorded chunks itself, and
// keeps each task until the thread that ran it comes to the same place, where the runtime is made
// to run it at once.
#pragma once

#include "agent/order/internal.h"

#define OPENMP_LEVELS 8 // deeper regions share their places

// libomp's description of a construct.
struct ident {
    int32_t reserved, flags;
    uint64_t rest[2];
};

typedef void outlined_body(void *data);

// What libgomp gets in place of a region's data.
struct region {
    void *reductions; // first: GOMP_parallel_reductions reads it there
    outlined_body *body;
    void *data;
    uint64_t site;
    const struct order_thread *forker;
};

struct openmp_order {
    struct loop {
        uint64_t site;
        bool is_ordered;
    } loops[OPENMP_LEVELS];              // on libomp
    struct region splits[OPENMP_LEVELS]; // that GOMP_parallel_end is to end
    struct ident ident;                  // libomp keeps a pointer to it
    uint64_t tasks_entered;
    unsigned task_reductions; // of GCC's, that the thread is in
};

_Static_assert(sizeof(struct openmp_order) <= sizeof((struct order_thread *)0)->openmp, "it fits");

static inline struct openmp_order *openmp_order_of(struct order_thread *thread)
{
    return (struct openmp_order *)thread->openmp;
}

enum openmp_runtime {
    ON_gomp,
    ON_omp,
};

// The nesting of parallel regions around the calling thread.
unsigned openmp_level(enum openmp_runtime runtime);

bool openmp_may_cancel(enum openmp_runtime runtime);

// Most entry points take a few words and return one, so that one function can serve many.
struct entry {
    const struct order_link *link;
    enum openmp_runtime runtime;
    long words[CPU_ORDER_WORDS];
};

// Hooks `name` with `long how(struct entry *, ...)`.
#define OPENMP_ENTRY(in, name, how, ...)                                              \
    ORDER_WRAPPER_AS(in, in##_##name, #name, 0, long,                                 \
                     (long a, long b, long c, long d, long e, long f))                \
    {                                                                                 \
        return how(&(struct entry){&link_##in##_##name, ON_##in, {a, b, c, d, e, f}}, \
                   ##__VA_ARGS__);                                                    \
    }
#define GCC_ENTRY(name, ...) \
    OPENMP_ENTRY(gomp, name, __VA_ARGS__) OPENMP_ENTRY(omp, name, __VA_ARGS__)

// Like IMPORT, for a real_ID that has been declared.
#define IMPORT_AS(in, id, symbol)                                                              \
    static struct hook hook_##id CATALOG_ROW(hooks) = {symbol, #in, NULL, (void **)&real_##id, \
                                                       .kind = HOOK_IMPORT}

// A tail call would write back arguments that the caller may never have passed.
#define NO_TAIL_CALL() __asm__ volatile("")

// libomp takes its caller from its return address, and this one stands for the program's.
static inline long entry_call(const struct entry *entry)
{
    return cpu_order_call_with(entry->words, *entry->link->real);
}

// The same, with the calls that it makes kept out of the log.
long entry_call_inside(struct order_call *call, const struct entry *entry, enum lane_state state);

// A call that does not block, and whose result follows from the order of all such calls. A
// recording makes them one at a time, between these two.
void step_begin(struct order_call *call);
void step_end(struct order_call *call);

// A barrier, in which tasks may run.
long entry_barrier(struct entry *entry);
long barrier_pass(struct order_call *call, const struct entry *entry);

struct task {
    struct task *next; // while a replay keeps it
    uint64_t made;     // the stamp of that event
    uint64_t site;
    enum openmp_runtime runtime;
    bool depends;
    bool may_be_discarded, is_discarded; // by a cancellation; a replay then skips its body
    void (*run_now)(struct task *task);
};

// Logs or fetches the task's making. True if it is to be given to the runtime, as a replay's is
// not. Either way task_made() follows.
bool task_make(struct order_call *call, struct task *task);
void task_made(struct order_call *call);

// Around a task's body.
struct task_frame {
    struct order_call call;
    bool was_inside;
    uint32_t state;
    uint64_t head;
};

void task_enter(struct task_frame *frame, const struct task *task);
void task_leave(struct task_frame *frame);

// In a replay, runs the tasks that the thread's log has next.
void tasks_run_due(struct order_thread *thread);
// The same at the end of a region, where those of other levels must wait.
void tasks_run_last(struct order_thread *thread, unsigned level);
// A call that waits for tasks.
long entry_task_wait(struct entry *entry);
long task_wait_pass(struct order_call *call, const struct entry *entry);
// An event that tasks which depend on others, and waits for tasks, come after.
void tasks_log_completion(struct order_call *call);

// How a task loop's iterations are shared out: the first `longer` tasks get one more than `each`.
struct task_split {
    uint64_t tasks, each, longer;
};

struct task_split task_split(uint64_t iterations, uint64_t number, bool is_grain, bool is_strict);
