// Tasks on libgomp.
//
// A task's body gets only its own copy of a data block, so we put a header in front of that block.
// libgomp uses the first words of whatever block it is given, so the header starts with stand-ins
// for them. A task with no copy function must not get one: it would then run even when cancelled,
// and a task loop would hold all its blocks on the stack at once.
#include "agent/adapters/openmp/gomp/gomp.h"

#include <alloca.h>

#define FLAG_DEPEND (1u << 3)
#define FLAG_REDUCTION (1u << 12)
#define FLAG_DETACH (1u << 13)

// The kinds in a depend object.
#define KIND_IN 1
#define KIND_MUTEXINOUTSET 4
#define KIND_INOUTSET 5

typedef void gomp_copy(void *to, void *from);

struct header {
    // A detached task's event; or a task loop's bounds, and then its reductions.
    uint64_t words[3];
    gomp_body *body;
    uintptr_t site;
    uint64_t task; // in a task loop, the parent
    uint32_t data_offset;
    bool detached;
};

// What a copy function is called on.
struct source {
    struct header header;
    gomp_copy *copy;
    void *data;
};

// The arguments that describe a task's data.
struct block {
    void *data;
    gomp_copy *copy;
    long bytes, alignment;
};

static void *header_data(struct header *header)
{
    return (char *)header + header->data_offset;
}

static void source_copy(void *to, void *from)
{
    struct source *source = from;
    struct header *header = to;
    *header = source->header;
    if (header->detached)
        __builtin_memcpy(source->data, header->words, sizeof header->words[0]);
    header->detached = false;
    source->copy(header_data(header), source->data);
}

static long block_alignment(const struct block *block)
{
    return block->alignment > (long)_Alignof(struct header) ? block->alignment
                                                            : (long)_Alignof(struct header);
}

static long block_data_offset(const struct block *block)
{
    return ((long)sizeof(struct header) + block_alignment(block) - 1) & -block_alignment(block);
}

// Without a copy function the data are scalars, which the caller already has on its stack.
static size_t block_scratch_bytes(const struct block *block)
{
    return block->copy ? sizeof(struct source)
                       : (size_t)(block_data_offset(block) + block->bytes + block_alignment(block));
}

// Turns the block into one that starts with a header, and returns that header to be filled in.
static struct header *block_extend(struct block *block, void *scratch)
{
    long alignment = block_alignment(block), offset = block_data_offset(block);
    struct header *header;
    if (block->copy) {
        struct source *source = scratch;
        source->copy = block->copy;
        source->data = block->data;
        header = &source->header;
    } else {
        header = (struct header *)(((uintptr_t)scratch + alignment - 1) & -(uintptr_t)alignment);
        if (block->bytes)
            __builtin_memcpy((char *)header + offset, block->data, block->bytes);
    }
    *block =
        (struct block){header, block->copy ? source_copy : NULL, offset + block->bytes, alignment};
    header->data_offset = (uint32_t)offset;
    header->detached = false;
    return header;
}

static struct place header_place(const struct header *header)
{
    return (struct place){header->site, (uintptr_t)header->body};
}

static void header_run(struct header *header, uint64_t task)
{
    struct task_run run;
    task_begin(&run, task, header_place(header), false);
    header->body(header_data(header));
    task_end(&run, true);
}

static void task_run(void *argument)
{
    struct header *header = argument;
    if (header->detached)
        __builtin_memcpy(header_data(header), header->words, sizeof header->words[0]);
    header_run(header, header->task);
}

// libgomp makes a loop's tasks out of sight, so each is announced as it starts.
static void taskloop_run(void *argument)
{
    struct header *header = argument;
    __builtin_memcpy(header_data(header), header->words, 2 * sizeof header->words[0]);
    uint64_t task = task_admit(header_place(header));
    if (task)
        task_announce(task, header->task, header_place(header));
    header_run(header, task);
}

// Tasks in one inoutset need not wait for each other, but do for everything else.
static enum depend_mode depend_object_mode(uintptr_t kind)
{
    if (kind == KIND_IN)
        return DEPEND_IN;
    return kind == KIND_MUTEXINOUTSET || kind == KIND_INOUTSET ? DEPEND_MUTEX : DEPEND_OUT;
}

// The list is {total, outs, addresses...} or {0, total, outs, mutexes, ins, addresses...}. The
// addresses come in that order, and any left over point to depend objects: {address, kind}.
static void dependences_record(uint64_t task, const uintptr_t *list)
{
    bool brief = list[0];
    uintptr_t total = brief ? list[0] : list[1];
    if (!total)
        return;
    uintptr_t outs_end = brief ? list[1] : list[2];
    uintptr_t mutexes_end = brief ? outs_end : outs_end + list[3];
    uintptr_t ins_end = brief ? total : mutexes_end + list[4];
    const uintptr_t *addresses = list + (brief ? 2 : 5);
    for (uintptr_t i = 0; i < total; i++) {
        const uintptr_t *object = (const uintptr_t *)addresses[i];
        if (i >= ins_end)
            task_depend(task, object[0], depend_object_mode(object[1]));
        else if (i >= mutexes_end)
            task_depend(task, addresses[i], DEPEND_IN);
        else
            task_depend(task, addresses[i], i < outs_end ? DEPEND_OUT : DEPEND_MUTEX);
    }
}

// Older compilers pass fewer arguments, and the flags say which of the last three mean anything.
GROUP_WRAPPER(GROUP_OMP_TASK, gomp, void, GOMP_task,
              (gomp_body * body, void *data, gomp_copy *copy, long bytes, long alignment,
               bool deferrable, unsigned flags, void *dependences, int priority, void *event))
{
    struct place place = place_of_body(CALL_SITE(), (uintptr_t)body);
    uint64_t task = task_admit(place);
    WAIT_NESTS();
    task_create_begin(task, place);
    if (task && flags & FLAG_DEPEND)
        dependences_record(task, dependences);
    if (!deferrable && flags & FLAG_DEPEND) {
        wait_end();
        wait_begin(&api_omp_taskwait, place);
    }

    struct block block = {data, copy, bytes, alignment};
    struct header *header = block_extend(&block, alloca(block_scratch_bytes(&block)));
    header->body = body;
    header->site = place.site;
    header->task = task;
    header->detached = flags & FLAG_DETACH && data;
    real_GOMP_task(task_run, block.data, block.copy, block.bytes, block.alignment, deferrable,
                   flags, dependences, priority, event);
    wait_end();
}

#define TASKLOOP_PARAMS                                                                         \
    (gomp_body * body, void *data, gomp_copy *copy, long bytes, long alignment, unsigned flags, \
     unsigned long tasks, int priority, uint64_t start, uint64_t end, uint64_t step)

static struct header *taskloop_extend(struct block *block, void *scratch, unsigned flags)
{
    const uint64_t *words = block->data;
    struct header *header = block_extend(block, scratch);
    if (flags & FLAG_REDUCTION)
        header->words[2] = words[2];
    header->task = openmp_self.context.task;
    return header;
}

#define WRAP_TASKLOOP(name)                                                                    \
    GROUP_WRAPPER(GROUP_OMP_TASK, gomp, void, name, TASKLOOP_PARAMS)                           \
    {                                                                                          \
        struct place place = place_of_body(CALL_SITE(), (uintptr_t)body);                      \
        struct block block = {data, copy, bytes, alignment};                                   \
        void *scratch = alloca(block_scratch_bytes(&block));                                   \
        struct header *header = taskloop_extend(&block, scratch, flags);                       \
        header->body = body;                                                                   \
        header->site = place.site;                                                             \
        WAIT_NESTS();                                                                          \
        wait_begin(&api_omp_taskloop, place);                                                  \
        real_##name(taskloop_run, block.data, block.copy, block.bytes, block.alignment, flags, \
                    tasks, priority, start, end, step);                                        \
        wait_end();                                                                            \
    }

WRAP_TASKLOOP(GOMP_taskloop)
WRAP_TASKLOOP(GOMP_taskloop_ull)

GROUP_WRAPPER(GROUP_OMP_TASK, gomp, void, GOMP_taskgroup_end, (void))
{
    const struct wait *outer = &openmp_self.context.wait;
    uintptr_t site = CALL_SITE();
    bool from_runtime = outer->mode != WAIT_NONE && call_is_gomps(site);
    if (from_runtime && outer->api->role == ROLE_BARRIER) {
        real_GOMP_taskgroup_end(); // part of the barrier that ends a task reduction
        return;
    }
    // A task loop that has made its tasks comes here to wait for them.
    struct place place = place_of_call(site);
    if (outer->mode != WAIT_NONE && outer->api == &api_omp_taskloop) {
        place = outer->place;
        wait_end();
    }
    WAIT_NESTS();
    wait_begin(&api_omp_taskgroup, place);
    real_GOMP_taskgroup_end();
    wait_end();
}

#define WRAP_WAIT(name, region, params, arguments)          \
    GROUP_WRAPPER(GROUP_OMP_TASK, gomp, void, name, params) \
    {                                                       \
        WAIT_NESTS();                                       \
        wait_begin(&api_omp_##region, CALL_PLACE());        \
        real_##name arguments;                              \
        wait_end();                                         \
    }

WRAP_WAIT(GOMP_taskwait, taskwait, (void), ())
WRAP_WAIT(GOMP_taskwait_depend, taskwait, (void *dependences), (dependences))
WRAP_WAIT(GOMP_taskyield, taskyield, (void), ())
