// Stack pointers in, nested events out. Events are spelled +a (enter), - (leave), >a (resume),
// < (suspend), .a (untimed call) and | (stack switch).
#include "monitor/stack.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    HOME_LOW = 0x100000,
    HOME = 0x1ff008, // where the outermost call is entered
    HOME_HIGH = 0x200000,
    FIBER = 0x50f008,
    OTHER_FIBER = 0x51f008,
    API = 7,
};

struct thread {
    struct stack stack;
    char spelled[256];
    long depth;
};

static struct parking parking;

static void spell(struct stack *stack, const struct event_batch *batch)
{
    struct thread *thread = stack->owner;
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        thread->depth += event->kind == EVENT_ENTER || event->kind == EVENT_RESUME;
        thread->depth -= event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND;
        assert_true(thread->depth >= 0);
        size_t at = strlen(thread->spelled);
        if (at + 3 > sizeof thread->spelled)
            continue;
        thread->spelled[at] = (char)(event->kind <= EVENT_CALL ? "+-><."[event->kind] : '|');
        thread->spelled[at + 1] = (char)(event->kind <= EVENT_CALL ? event->id : 0);
    }
}

static struct stack *begin(struct thread *thread)
{
    *thread = (struct thread){.stack = {.home_low = HOME_LOW,
                                        .home_high = HOME_HIGH,
                                        .parking = &parking,
                                        .deliver = spell,
                                        .owner = thread}};
    stack_init(&thread->stack);
    return &thread->stack;
}

static void expect(struct thread *thread, const char *spelled)
{
    stack_flush(&thread->stack);
    assert_string_equal(thread->spelled, spelled);
    stack_fini(&thread->stack);
}

static int forget_parked(void **state)
{
    (void)state;
    parking_fini(&parking);
    return 0;
}

static void a_return_closes_the_frames_that_were_unwound(void **state)
{
    (void)state;
    struct thread thread;
    struct stack *stack = begin(&thread);
    stack_enter(stack, HOME, 'a', false);
    stack_enter(stack, HOME - 32, 'b', false);
    stack_enter(stack, HOME - 64, 'c', false);
    stack_leave(stack, HOME);
    expect(&thread, "+a+b+c<<-");
}

static void a_landing_keeps_the_frame_that_caught(void **state)
{
    (void)state;
    struct thread thread;
    struct stack *stack = begin(&thread);
    stack_enter(stack, HOME, 'a', false);
    stack_enter(stack, HOME - 32, 'b', false);
    stack_land(stack, HOME - 32, false);
    stack_enter(stack, HOME - 96, 'c', false);
    expect(&thread, "+a+b<+c");
}

static void tail_calls_nest_until_they_loop(void **state)
{
    (void)state;
    struct thread thread;
    struct stack *stack = begin(&thread);
    stack_enter(stack, HOME, 'a', false);
    stack_enter(stack, HOME, 'b', true);
    stack_enter(stack, HOME, 'c', true);
    stack_enter(stack, HOME, 'b', true);
    stack_leave(stack, HOME);
    expect(&thread, "+a+b+c--+b--");
}

static void a_fiber_resumes_on_another_thread(void **state)
{
    (void)state;
    struct thread first, second;
    struct stack *stack = begin(&first);
    stack_enter(stack, HOME, 'r', false);
    stack_enter(stack, FIBER, 'f', false);
    stack_enter(stack, FIBER - 64, 'y', false);
    stack_leave(stack, HOME);
    expect(&first, "+r|+f+y<<|-");

    stack = begin(&second);
    stack_enter(stack, HOME, 'r', false);
    stack_leave(stack, FIBER - 64);
    stack_leave(stack, FIBER);
    expect(&second, "+r|>f>y--");
}

static void neighbouring_fibers_stay_apart(void **state)
{
    (void)state;
    struct thread thread;
    struct stack *stack = begin(&thread);
    stack_enter(stack, OTHER_FIBER, 'g', false);
    stack_enter(stack, FIBER, 'f', false);
    stack_enter(stack, OTHER_FIBER - 64, 'w', false);
    expect(&thread, "|+g<|+f<|>g+w");
}

static void a_signal_stack_above_the_open_frames_unwinds_nothing(void **state)
{
    (void)state;
    struct thread thread;
    struct stack *stack = begin(&thread);
    stack->signal_low = HOME - 0x4000;
    stack->signal_high = HOME - 0x100;
    stack_enter(stack, HOME - 0x5000, 'a', false);
    stack_enter(stack, HOME - 0x1000, 'h', false);
    stack_leave(stack, HOME - 0x1000);
    stack_leave(stack, HOME - 0x5000);
    expect(&thread, "+a|+h--");
}

static void a_region_may_begin_and_end_in_different_functions(void **state)
{
    (void)state;
    struct thread thread;
    struct stack *stack = begin(&thread);
    stack_enter(stack, HOME, 's', false);
    stack_open_floating(stack, API, 'R');
    stack_leave(stack, HOME);
    stack_enter(stack, HOME, 'e', false);
    stack_close_floating(stack, API, 'Q');
    stack_close_floating(stack, API, 'R');
    stack_leave(stack, HOME);
    expect(&thread, "+s+R<->R+e<->e-");
}

static void any_input_nests(void **state)
{
    (void)state;
    static const uint64_t stacks[] = {HOME, HOME, FIBER, FIBER - 0x2000, OTHER_FIBER};
    for (unsigned seed = 0; seed < 200; seed++) {
        unsigned random = seed;
        struct thread threads[2];
        begin(&threads[0]);
        begin(&threads[1]);
        for (int step = 0; step < 2000; step++) {
            struct thread *thread = &threads[rand_r(&random) % 2];
            struct stack *stack = &thread->stack;
            uint64_t sp = stacks[rand_r(&random) % 5] - 16 * (uint64_t)(rand_r(&random) % 8);
            uint32_t region = 'a' + rand_r(&random) % 4;
            int choice = rand_r(&random) % 10;
            if (choice < 4)
                stack_enter(stack, sp, region, choice == 0);
            else if (choice < 7)
                stack_leave(stack, sp);
            else if (choice == 7)
                stack_land(stack, sp, false);
            else if (choice == 8)
                stack_open_floating(stack, API, region);
            else
                stack_close_floating(stack, API, seed % 2 ? region : 0);
            stack_flush(stack);
            assert_int_equal(thread->depth, stack->open.count - 1);
            assert_true(stack->foreign_from < stack->open.count);
        }
        stack_fini(&threads[0].stack);
        stack_fini(&threads[1].stack);
    }
}

#define TEST(name) cmocka_unit_test_teardown(name, forget_parked)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_return_closes_the_frames_that_were_unwound),
        TEST(a_landing_keeps_the_frame_that_caught),
        TEST(tail_calls_nest_until_they_loop),
        TEST(a_fiber_resumes_on_another_thread),
        TEST(neighbouring_fibers_stay_apart),
        TEST(a_signal_stack_above_the_open_frames_unwinds_nothing),
        TEST(a_region_may_begin_and_end_in_different_functions),
        TEST(any_input_nests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
