// Random steps of tasks on several threads, as a confused runtime might take them. Whatever they
// are, each stream must nest, and a task must run on one thread at a time and be named once.
#include "monitor/names.h"
#include "monitor/state.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    THREADS = 3,
    STACKS = 6,
    STACK_BYTES = 0x10000,
    STEPS = 3000,
    SEEDS = 200,
};

struct seen {
    uint64_t time[THREADS + 1], running[THREADS + 1];
    long depth[THREADS + 1];
    struct map runner_of, names_of;
    uint64_t made, switches;
    uint64_t last_on_object; // the task that last left its thread to wait for one
    uint64_t last_in_flags;
};

static void check_record(struct seen *seen, const struct event_batch *batch,
                         const struct event *event)
{
    uint64_t task = batch->fields[event->id], *running = &seen->running[batch->thread];
    if (event->kind == EVENT_TASK_NEW) {
        assert_int_equal(task, ++seen->made);
    } else if (event->kind == EVENT_TASK_NAME) {
        assert_false(map_get(&seen->names_of, task));
        map_put(&seen->names_of, task, 1);
    } else if (event->kind == EVENT_TASK_OUT) {
        assert_int_equal(task, *running);
        assert_true(!task || map_get(&seen->names_of, task));
        map_remove(&seen->runner_of, task);
        if (EVENT_FIELDS(batch, event, TASK_OUT)->object)
            seen->last_on_object = task;
        *running = UINT64_MAX;
    } else if (event->kind == EVENT_TASK_IN) {
        const struct record_TASK_IN *in = EVENT_FIELDS(batch, event, TASK_IN);
        assert_int_equal(*running, UINT64_MAX);
        assert_false(task && map_get(&seen->runner_of, task));
        assert_true((long)in->depth <= seen->depth[batch->thread]);
        assert_true(in->blocked + in->ready <= event->time);
        map_put(&seen->runner_of, *running = task, batch->thread);
        seen->switches++;
        seen->last_in_flags = in->flags;
    }
}

static void check(struct stack *stack, const struct event_batch *batch)
{
    struct seen *seen = stack->owner;
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        assert_true(event->time >= seen->time[batch->thread]);
        seen->time[batch->thread] = event->time;
        if (event->kind < EVENT_CALL)
            seen->depth[batch->thread] += event->kind % 2 ? -1 : 1;
        assert_true(seen->depth[batch->thread] >= 0);
        if (event->kind >= EVENT_TASK_NEW)
            check_record(seen, batch, event);
    }
}

static uint64_t below(unsigned *seed, uint64_t limit)
{
    return (uint64_t)rand_r(seed) % limit;
}

// The first stacks are the threads' own.
static uint64_t any_place(unsigned *seed)
{
    return (1 + below(seed, THREADS + STACKS)) * STACK_BYTES + 512 * below(seed, 8) + 0x8000;
}

static void take_step(struct monitor *monitor, struct stream *stream, unsigned *seed)
{
    uint64_t sp = below(seed, 2) ? any_place(seed) : stream->stack.home_low,
             op = below(seed, TASK_OP_LIMIT + 4);
    uint64_t handle = below(seed, STACKS), low = any_place(seed) - 0x8000;
    union raw_slot following[3] = {{.words = {sp}}};
    if (op == TASK_OP_CREATE) {
        following[0] = (union raw_slot){.words = {low, low + below(seed, 3) * STACK_BYTES / 2}};
        following[2].words[1] = below(seed, 256);
        following[2].words[1] &= below(seed, 256);
        if (!below(seed, 3)) {
            bool is_order = below(seed, 2);
            following[0].words[1] = is_order ? low : following[0].words[1];
            following[1].words[1] = is_order ? 0 : below(seed, STACKS);
            following[2].words[1] = TASK_QUEUED | (is_order ? TASK_ORDERED : TASK_STARTED);
        }
    } else if (op == TASK_OP_BLOCK || op == TASK_OP_NOTIFY) {
        following[0].words[0] = raw_object(below(seed, 2) ? OBJECT_TASK : OBJECT_MUTEX, handle);
    } else if (op == TASK_OP_NAME) {
        following[0].words[0] = 0; // there is no table of texts
    }
    if (op < TASK_OP_LIMIT) {
        tasks_apply(monitor, stream, (uint32_t)op << TASK_OP_SHIFT,
                    op < TASK_OP_RUN ? any_place(seed) : handle, following);
    } else if (op == TASK_OP_LIMIT) {
        stream->process->tasks.epoch++;
        stream->process->gaps.groups[GROUP_TASK_SWITCH].out ^= true;
        if (!below(seed, 8))
            task_orders_forget(stream->process);
        tasks_sample(monitor, stream, sp, stream->stack.time, NULL, 0);
    } else if (op % 2) {
        uint32_t region = names_api(monitor, stream->process, 0, 0, 0);
        tasks_locate(monitor, stream, sp, region, true);
        stack_enter(&stream->stack, sp, region, false);
    } else {
        tasks_locate(monitor, stream, sp, 0, false);
        stack_leave(&stream->stack, sp);
    }
}

// A task leaves one thread before it comes to another.
static void flush_all(struct stream *streams, struct stream *last)
{
    for (size_t i = 0; i < THREADS; i++)
        if (&streams[i] != last)
            stack_flush(&streams[i].stack);
    stack_flush(&last->stack);
}

struct world {
    struct api api;
    struct monitor monitor;
    struct process process;
    struct stream streams[THREADS];
    struct seen seen;
};

static void world_init(struct world *world)
{
    *world = (struct world){
        .api = {"switch", ROLE_CALL, MODEL_TASKS, STATE_OVERHEAD, API_PLAIN, GROUP_NONE},
        .monitor.apis = {&world->api, 1, 1}};
    defs_init(&world->monitor.defs);
    for (uint32_t i = 0; i < THREADS; i++) {
        struct stream *stream = &world->streams[i];
        *stream = (struct stream){.process = &world->process, .tid = i + 1};
        stream->stack = (struct stack){.home_low = (i + 1) * STACK_BYTES,
                                       .home_high = (i + 2) * STACK_BYTES,
                                       .parking = &world->process.parking,
                                       .thread = i + 1,
                                       .deliver = check,
                                       .owner = &world->seen};
        stack_init(&stream->stack);
        vector_push(&world->process.streams, stream);
    }
}

static void world_fini(struct world *world)
{
    struct process *process = &world->process;
    for (size_t i = 0; i < THREADS; i++) {
        struct stream *stream = &world->streams[i];
        stack_advance(&stream->stack, STEPS + 1 + i);
        tasks_end_thread(&world->monitor, stream);
        stack_suspend_all(&stream->stack);
        stream->tid = 0;
        flush_all(world->streams, stream);
    }
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(world->seen.depth[i + 1], 0);
        assert_int_equal(world->seen.running[i + 1], 0);
        stack_fini(&world->streams[i].stack);
    }
    assert_true(process->tasks.spare.count <= process->tasks.all.count);
    tasks_fini(&process->tasks);
    parking_fini(&process->parking);
    vector_fini(&process->streams);
    map_fini(&process->objects);
    map_fini(&world->seen.runner_of);
    map_fini(&world->seen.names_of);
    map_fini(&world->monitor.api_regions);
    map_fini(&world->monitor.task_entries);
    vector_fini(&world->monitor.region_origins);
    defs_fini(&world->monitor.defs);
}

static void any_steps_give_sound_streams(void **state)
{
    (void)state;
    for (unsigned first = 1; first <= SEEDS; first++) {
        unsigned seed = first;
        struct world world;
        world_init(&world);
        for (uint64_t time = 1; time <= STEPS; time++) {
            struct stream *stream = &world.streams[below(&seed, THREADS)];
            stack_advance(&stream->stack, time);
            take_step(&world.monitor, stream, &seed);
            flush_all(world.streams, stream);
        }
        world_fini(&world);
        assert_true(world.seen.switches > STEPS / 20);
    }
}

static void step(struct world *world, enum task_op op, uint64_t word, uint64_t first,
                 uint64_t second)
{
    struct stream *stream = world->streams;
    stack_advance(&stream->stack, stream->stack.time + 1);
    tasks_apply(&world->monitor, stream, (uint32_t)op << TASK_OP_SHIFT, word,
                (union raw_slot[3]){{.words = {first, second}}});
    flush_all(world->streams, stream);
}

static void a_block_after_a_gap_is_that_of_the_task_which_runs_by_then(void **state)
{
    (void)state;
    const uint64_t own = STACK_BYTES + 64, one = 8 * STACK_BYTES, two = 9 * STACK_BYTES;
    struct world world;
    world_init(&world);
    step(&world, TASK_OP_CREATE, 1, one, one + STACK_BYTES);
    step(&world, TASK_OP_CREATE, 2, two, two + STACK_BYTES);
    step(&world, TASK_OP_SWITCH, one + 64, own, 0);
    world.process.tasks.epoch += 2; // the hooks went out and came back
    step(&world, TASK_OP_HERE, two + 64, 0, 0);
    step(&world, TASK_OP_BLOCK, 0, raw_object(OBJECT_TIMER, 0), 0);
    step(&world, TASK_OP_SWITCH, own, two + 64, 0);
    assert_int_equal(world.seen.last_on_object, 2);
    world_fini(&world);
}

static void only_a_switch_that_was_seen_tells_who_resumed_a_task(void **state)
{
    (void)state;
    const uint64_t own = STACK_BYTES + 64, one = 8 * STACK_BYTES, two = 9 * STACK_BYTES;
    struct world world;
    world_init(&world);
    step(&world, TASK_OP_CREATE, 1, one, one + STACK_BYTES);
    step(&world, TASK_OP_CREATE, 2, two, two + STACK_BYTES);
    step(&world, TASK_OP_SWITCH, one + 64, own, 0);
    step(&world, TASK_OP_SWITCH, two + 64, one + 64, 0);
    step(&world, TASK_OP_SWITCH, one + 64, two + 64, 0);
    assert_true(world.seen.last_in_flags & TASK_IN_WOKEN);
    world.process.tasks.epoch += 2;
    step(&world, TASK_OP_HERE, two + 64, 0, 0);
    assert_int_equal(world.seen.running[1], 2);
    assert_false(world.seen.last_in_flags & TASK_IN_WOKEN);
    world_fini(&world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_steps_give_sound_streams),
        cmocka_unit_test(only_a_switch_that_was_seen_tells_who_resumed_a_task),
        cmocka_unit_test(a_block_after_a_gap_is_that_of_the_task_which_runs_by_then)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
