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
        *running = UINT64_MAX;
    } else if (event->kind == EVENT_TASK_IN) {
        const struct record_TASK_IN *in = EVENT_FIELDS(batch, event, TASK_IN);
        assert_int_equal(*running, UINT64_MAX);
        assert_false(task && map_get(&seen->runner_of, task));
        assert_true((long)in->depth <= seen->depth[batch->thread]);
        assert_true(in->blocked + in->ready <= event->time);
        map_put(&seen->runner_of, *running = task, batch->thread);
        seen->switches++;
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

static void flush_all(struct stream *streams, const struct stream *last)
{
    for (size_t i = 0; i < THREADS; i++)
        if (&streams[i] != last)
            stack_flush(&streams[i].stack);
}

static uint64_t run_seed(unsigned seed)
{
    struct api api = {"switch", ROLE_CALL, MODEL_TASKS, STATE_OVERHEAD, API_PLAIN, GROUP_NONE};
    struct monitor monitor = {.apis = {&api, 1, 1}};
    struct process process = {0};
    struct stream streams[THREADS];
    struct seen seen = {0};
    defs_init(&monitor.defs);
    for (uint32_t i = 0; i < THREADS; i++) {
        streams[i] = (struct stream){.process = &process, .tid = i + 1};
        streams[i].stack = (struct stack){.home_low = (i + 1) * STACK_BYTES,
                                          .home_high = (i + 2) * STACK_BYTES,
                                          .parking = &process.parking,
                                          .thread = i + 1,
                                          .deliver = check,
                                          .owner = &seen};
        stack_init(&streams[i].stack);
        vector_push(&process.streams, &streams[i]);
    }
    for (uint64_t time = 1; time <= STEPS + THREADS; time++) {
        struct stream *stream = &streams[time > STEPS ? time - STEPS - 1 : below(&seed, THREADS)];
        stack_advance(&stream->stack, time);
        if (time <= STEPS) {
            take_step(&monitor, stream, &seed);
        } else {
            tasks_end_thread(&monitor, stream);
            stack_suspend_all(&stream->stack);
            stream->tid = 0;
        }
        flush_all(streams, stream); // a task leaves one thread before it comes to another
        stack_flush(&stream->stack);
    }
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(seen.depth[i + 1], 0);
        assert_int_equal(seen.running[i + 1], 0);
        stack_fini(&streams[i].stack);
    }
    assert_true(process.tasks.spare.count <= process.tasks.all.count);
    tasks_fini(&process.tasks);
    parking_fini(&process.parking);
    vector_fini(&process.streams);
    map_fini(&process.objects);
    map_fini(&seen.runner_of);
    map_fini(&seen.names_of);
    map_fini(&monitor.api_regions);
    map_fini(&monitor.task_entries);
    vector_fini(&monitor.region_origins);
    defs_fini(&monitor.defs);
    return seen.switches;
}

static void any_steps_give_sound_streams(void **state)
{
    (void)state;
    for (unsigned seed = 1; seed <= SEEDS; seed++)
        assert_true(run_seed(seed) > STEPS / 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_steps_give_sound_streams)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
