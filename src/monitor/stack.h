// One thread's open regions, worked out from the stack pointers in its raw events.
//
// The agent keeps no shadow stack, so it never says that a frame was unwound. That shows here as a
// stack pointer that does not fit the open frames. Those that no longer apply are closed with
// SUSPEND and parked. If one of them returns after all, as where a runtime copies stacks, they are
// opened again with RESUME.
//
// The home stack is that of the running task (monitor/tasks.h). Frames on any other that is no
// task's, such as a signal stack, are foreign, and nest inside those at home.
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "format/event.h"

#include <stdbool.h>

#define STACK_PAGE_BITS 12
// A call this far below the innermost frame of a stack whose bounds are not known is taken to be on
// another one. Stacks are rarely smaller than 16 KiB.
#define STACK_NEAR_PAGES 3
#define STACK_NEAR_BYTES ((uint64_t)STACK_NEAR_PAGES << STACK_PAGE_BITS)

struct frame {
    uint64_t sp; // odd for a floating region, which no return closes
    uint32_t region;
    uint32_t api; // of a floating region
};

struct frames {
    struct frame *items;
    size_t count, capacity;
};

// A process's parked frames, by the page of their innermost one.
struct parking {
    struct map by_page;
    size_t frame_count;
};

#define STACK_BATCH_EVENTS 512
#define STACK_BATCH_FIELDS 2048

struct stack {
    struct frames open;   // the first is a sentinel above the thread's own stack
    struct frames lifted; // floating regions on their way to a new parent
    size_t foreign_from;  // the first frame on a foreign stack, or 0
    size_t floating, floating_refused;
    uint64_t home_low, home_high, signal_low, signal_high;
    struct parking *parking;

    uint64_t time; // of the event being made
    uint32_t thread;
    size_t event_count, field_count;
    struct event *events;
    uint64_t *fields;
    void (*deliver)(struct stack *stack, const struct event_batch *batch);
    void *owner;
};

// The caller fills in the bounds, the parking, the thread and the delivery first.
void stack_init(struct stack *stack);
void stack_fini(struct stack *stack);
void parking_fini(struct parking *parking);

void stack_flush(struct stack *stack);

static inline void stack_put(struct stack *stack, enum event_kind kind, uint32_t id)
{
    stack->events[stack->event_count++] = (struct event){stack->time, kind, id};
    if (stack->event_count == STACK_BATCH_EVENTS)
        stack_flush(stack);
}

static inline void stack_advance(struct stack *stack, uint64_t time)
{
    stack->time = time > stack->time ? time : stack->time;
}

// Room for the fields of a record, which stack_end_record() then adds.
static inline uint64_t *stack_begin_record(struct stack *stack, size_t count)
{
    if (stack->field_count + count > STACK_BATCH_FIELDS)
        stack_flush(stack);
    return stack->fields + stack->field_count;
}

static inline void stack_end_record(struct stack *stack, enum event_kind kind, size_t count)
{
    stack->field_count += count;
    stack_put(stack, kind, (uint32_t)(stack->field_count - count));
}

void stack_put_record(struct stack *stack, enum event_kind kind, const uint64_t *fields,
                      size_t count);

static inline bool stack_is_home(const struct stack *stack, uint64_t sp)
{
    return sp >= stack->home_low && sp < stack->home_high &&
           !(sp >= stack->signal_low && sp < stack->signal_high);
}

void stack_enter(struct stack *stack, uint64_t sp, uint32_t region, bool by_tail_call);
void stack_leave(struct stack *stack, uint64_t sp);
// The thread is about to make calls at `sp`; closes whatever cannot be open any more. With
// `keep_level`, frames that were entered at that very address stay.
void stack_land(struct stack *stack, uint64_t sp, bool keep_level);

void stack_open_floating(struct stack *stack, uint32_t api, uint32_t region);
// The same for one that began before the recording. The open frames below `sp` belong inside it,
// and are suspended until stack_put_back(), so that its own records can come first.
void stack_resume_floating(struct stack *stack, uint32_t api, uint32_t region, uint64_t sp);
void stack_put_back(struct stack *stack);
// Closes the innermost floating region of this API; if `region` is not 0, of that region.
void stack_close_floating(struct stack *stack, uint32_t api, uint32_t region);

// The regions of a stack that no thread is on.
struct idle_stack {
    struct frames open; // empty, or with its sentinel
    size_t floating, floating_refused;
    size_t kept; // so many of the outermost are still open in the thread's events
};

// Takes the thread off its stack, whose regions go to `out` and are closed with SUSPEND, but for
// the `kept` outermost. The one from `low` to `high` becomes its home. Returns how many regions of
// `in` it resumed.
size_t stack_change(struct stack *stack, size_t kept, struct idle_stack *out, struct idle_stack *in,
                    uint64_t low, uint64_t high);
// Whether a call at `sp` is on the home stack, the signal stack or the current foreign one.
bool stack_holds(const struct stack *stack, uint64_t sp);

// Emit SUSPEND or RESUME for every open region, and leave the frames as they are.
void stack_suspend_all(struct stack *stack);
void stack_resume_all(struct stack *stack);
// Opens the frames that another stack had, such as the parent's at a fork.
void stack_inherit(struct stack *stack, const struct frames *frames);
