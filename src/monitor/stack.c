#include "monitor/stack.h"

#define MAX_FLOATING 256
#define MAX_TAIL_CHAIN 16
#define MAX_PARKED_FRAMES (1u << 22)

void stack_init(struct stack *stack)
{
    if (stack->home_low >= stack->home_high) { // unknown
        stack->home_low = 0;
        stack->home_high = UINT64_MAX;
    }
    vector_push(&stack->open, (struct frame){.sp = stack->home_high | 1});
    stack->events = memory_resize(NULL, STACK_BATCH_EVENTS, sizeof *stack->events);
    stack->fields = memory_resize(NULL, STACK_BATCH_FIELDS, sizeof *stack->fields);
}

void stack_fini(struct stack *stack)
{
    vector_fini(&stack->open);
    vector_fini(&stack->lifted);
    free(stack->events);
    free(stack->fields);
    *stack = (struct stack){0};
}

static void free_parked(struct frames *parked)
{
    vector_fini(parked);
    free(parked);
}

void parking_fini(struct parking *parking)
{
    MAP_EACH (entry, &parking->by_page)
        free_parked((struct frames *)entry->value);
    map_fini(&parking->by_page);
    parking->frame_count = 0;
}

void stack_flush(struct stack *stack)
{
    if (stack->event_count)
        stack->deliver(stack, &(struct event_batch){stack->thread, stack->event_count,
                                                    stack->events, stack->fields});
    stack->event_count = stack->field_count = 0;
}

void stack_put_record(struct stack *stack, enum event_kind kind, const uint64_t *fields,
                      size_t count)
{
    uint64_t *out = stack_begin_record(stack, count);
    for (size_t i = 0; i < count; i++)
        out[i] = fields[i];
    stack_end_record(stack, kind, count);
}

static bool is_floating(const struct frame *frame)
{
    return frame->sp & 1;
}

static void push(struct stack *stack, struct frame frame, enum event_kind kind)
{
    if (stack->open.count > EVENT_MAX_DEPTH - 1) { // the last level is kept for a pause
        stack->floating -= is_floating(&frame);
        if (kind == EVENT_ENTER)
            stack_put(stack, EVENT_CALL, frame.region);
        return;
    }
    if (is_floating(&frame))
        frame.sp = (vector_last(&stack->open)->sp - 1) | 1;
    else if (!stack->foreign_from && !stack_is_home(stack, frame.sp))
        stack->foreign_from = stack->open.count;
    vector_push(&stack->open, frame);
    stack_put(stack, kind, frame.region);
}

// A floating region outlives the frame under it: it is lifted here, and put back by settle().
static void pop(struct stack *stack, enum event_kind kind)
{
    struct frame frame = stack->open.items[--stack->open.count];
    if (is_floating(&frame))
        vector_push(&stack->lifted, frame);
    if (stack->open.count == stack->foreign_from)
        stack->foreign_from = 0;
    stack_put(stack, is_floating(&frame) ? EVENT_SUSPEND : kind, 0);
}

static void settle(struct stack *stack)
{
    while (stack->lifted.count)
        push(stack, stack->lifted.items[--stack->lifted.count], EVENT_RESUME);
}

static struct frames *unpark(struct parking *parking, uint64_t page)
{
    struct frames *parked = (struct frames *)map_get(&parking->by_page, page);
    if (parked) {
        map_remove(&parking->by_page, page);
        parking->frame_count -= parked->count;
    }
    return parked;
}

// Closes the frames from index `first` on, and keeps them in case they return.
static void park_from(struct stack *stack, size_t first)
{
    struct frames kept = {0};
    for (size_t i = first; i < stack->open.count; i++)
        if (!is_floating(&stack->open.items[i]))
            vector_push(&kept, stack->open.items[i]);
    while (stack->open.count > first)
        pop(stack, EVENT_SUSPEND);
    if (!kept.count)
        return;

    struct parking *parking = stack->parking;
    if (parking->frame_count + kept.capacity > MAX_PARKED_FRAMES)
        parking_fini(parking);
    uint64_t page = vector_last(&kept)->sp >> STACK_PAGE_BITS;
    struct frames *parked = unpark(parking, page);
    if (parked)
        vector_fini(parked);
    else
        parked = NEW(struct frames);
    *parked = kept;
    map_put(&parking->by_page, page, (uintptr_t)parked);
    parking->frame_count += kept.count;
}

static bool holds_frame(const struct frames *frames, uint64_t sp)
{
    VECTOR_EACH (frame, frames)
        if (frame->sp == sp)
            return true;
    return false;
}

// The parked frames that a return at `sp` belongs to, or that a call there would nest in.
static struct frames *take_parked(struct parking *parking, uint64_t sp, bool returns)
{
    uint64_t own = sp >> STACK_PAGE_BITS;
    for (int step = 0; parking->by_page.count && step <= 2 * STACK_NEAR_PAGES; step++) {
        uint64_t page = step & 1 ? own + (step + 1) / 2 : own - step / 2; // nearest first
        const struct frames *parked = (struct frames *)map_get(&parking->by_page, page);
        if (parked && (returns ? holds_frame(parked, sp) : sp < parked->items[0].sp))
            return unpark(parking, page);
    }
    return NULL;
}

// Leaves the foreign stack that the thread is on, if any, for the one that `parked` was on.
static void switch_stack(struct stack *stack, uint64_t sp, struct frames *parked)
{
    if (stack->foreign_from)
        park_from(stack, stack->foreign_from);
    stack_put_record(stack, EVENT_STACK_SWITCH, &sp, 1);
    if (!parked)
        return;
    VECTOR_EACH (frame, parked)
        push(stack, *frame, EVENT_RESUME);
    free_parked(parked);
}

static bool is_on_current_stack(const struct stack *stack, uint64_t sp)
{
    if (!stack->foreign_from || stack_is_home(stack, sp))
        return !stack->foreign_from && stack_is_home(stack, sp);
    uint64_t outermost = stack->open.items[stack->foreign_from].sp;
    if (sp >= stack->signal_low && sp < stack->signal_high)
        return outermost >= stack->signal_low && outermost < stack->signal_high;
    return sp <= outermost && sp + STACK_NEAR_BYTES >= vector_last(&stack->open)->sp;
}

void stack_land(struct stack *stack, uint64_t sp, bool keep_level)
{
    if (!is_on_current_stack(stack, sp)) {
        bool is_fiber =
            !stack_is_home(stack, sp) && !(sp >= stack->signal_low && sp < stack->signal_high);
        switch_stack(stack, sp, is_fiber ? take_parked(stack->parking, sp, false) : NULL);
    }
    if (stack->foreign_from || stack_is_home(stack, sp)) {
        size_t floor = stack->foreign_from ? stack->foreign_from : 1;
        size_t first = stack->open.count;
        for (size_t i = first; i > floor && stack->open.items[i - 1].sp < sp + !keep_level; i--)
            if (!is_floating(&stack->open.items[i - 1]))
                first = i - 1;
        park_from(stack, first);
    }
    settle(stack);
}

// A tail call nests in its caller, as the source reads. A chain that comes back to a function, or
// grows long, is really a loop, so the new call replaces the old ones.
static void shorten_tail_chain(struct stack *stack, uint64_t sp, uint32_t region)
{
    size_t count = stack->open.count, first = count;
    for (size_t i = count - 1; i && stack->open.items[i].sp == sp; i--)
        if (stack->open.items[i].region == region || count - i == MAX_TAIL_CHAIN)
            first = stack->open.items[i].region == region ? i : count - 1;
    while (stack->open.count > first)
        pop(stack, EVENT_LEAVE);
}

void stack_enter(struct stack *stack, uint64_t sp, uint32_t region, bool by_tail_call)
{
    sp &= ~(uint64_t)1;
    stack_land(stack, sp, by_tail_call);
    if (by_tail_call)
        shorten_tail_chain(stack, sp, region);
    push(stack, (struct frame){sp, region, 0}, EVENT_ENTER);
}

// The index of the innermost frame that was entered at `sp`, or 0.
static size_t find_frame(const struct stack *stack, uint64_t sp)
{
    bool home = stack_is_home(stack, sp);
    if (!home && !stack->foreign_from)
        return 0;
    size_t floor = home ? 1 : stack->foreign_from;
    size_t i = home && stack->foreign_from ? stack->foreign_from : stack->open.count;
    while (i > floor && stack->open.items[i - 1].sp < sp)
        i--;
    return i > floor && stack->open.items[i - 1].sp == sp ? i - 1 : 0;
}

void stack_leave(struct stack *stack, uint64_t sp)
{
    sp &= ~(uint64_t)1;
    size_t index = find_frame(stack, sp);
    if (!index) {
        struct frames *parked = take_parked(stack->parking, sp, true);
        if (!parked)
            return;
        switch_stack(stack, sp, parked);
        index = find_frame(stack, sp);
    } else if (index < stack->foreign_from) {
        switch_stack(stack, sp, NULL);
    }
    if (index) {
        park_from(stack, index + 1);
        // The whole chain of tail calls returns, with any floating regions in between.
        size_t first = index;
        for (size_t i = index; i && (stack->open.items[i].sp + 1) / 2 == sp / 2; i--)
            first = stack->open.items[i].sp == sp ? i : first;
        while (stack->open.count > first)
            pop(stack, EVENT_LEAVE);
    }
    settle(stack);
}

static void add_floating(struct stack *stack, uint32_t api, uint32_t region, enum event_kind kind)
{
    if (stack->floating == MAX_FLOATING) {
        stack->floating_refused++;
        stack_put(stack, EVENT_CALL, region);
        return;
    }
    stack->floating++;
    push(stack, (struct frame){1, region, api}, kind);
}

void stack_open_floating(struct stack *stack, uint32_t api, uint32_t region)
{
    add_floating(stack, api, region, EVENT_ENTER);
}

void stack_resume_floating(struct stack *stack, uint32_t api, uint32_t region, uint64_t sp)
{
    while (!stack->foreign_from && stack->open.count > 1 && vector_last(&stack->open)->sp < sp) {
        vector_push(&stack->lifted, stack->open.items[--stack->open.count]);
        stack_put(stack, EVENT_SUSPEND, 0);
    }
    add_floating(stack, api, region, EVENT_RESUME);
}

void stack_put_back(struct stack *stack)
{
    settle(stack);
}

void stack_close_floating(struct stack *stack, uint32_t api, uint32_t region)
{
    if (stack->floating_refused) {
        stack->floating_refused--;
        return;
    }
    struct frame *open = stack->open.items;
    size_t index = stack->floating ? stack->open.count - 1 : 0;
    while (index && !(is_floating(&open[index]) && open[index].api == api &&
                      (!region || open[index].region == region)))
        index--;
    if (!index)
        return;

    // What was entered inside the region goes on outside it.
    size_t above = --stack->open.count - index;
    for (size_t i = 0; i < above; i++)
        stack_put(stack, EVENT_SUSPEND, 0);
    stack_put(stack, EVENT_LEAVE, 0);
    for (size_t i = index; i < stack->open.count; i++) {
        open[i] = open[i + 1];
        stack_put(stack, EVENT_RESUME, open[i].region);
    }
    stack->foreign_from -= stack->foreign_from > index;
    stack->floating--;
}

bool stack_holds(const struct stack *stack, uint64_t sp)
{
    return stack_is_home(stack, sp) || (sp >= stack->signal_low && sp < stack->signal_high) ||
           is_on_current_stack(stack, sp);
}

// The same as stack_put() for each frame, with the count in a register.
static inline void put_frames(struct stack *stack, enum event_kind kind, const struct frame *frame,
                              const struct frame *end)
{
    struct event *out = stack->events + stack->event_count;
    const struct event *full = stack->events + STACK_BATCH_EVENTS;
    for (uint64_t time = stack->time; frame < end; frame++) {
        *out++ = (struct event){time, kind, kind == EVENT_RESUME ? frame->region : 0};
        if (out == full) {
            stack->event_count = STACK_BATCH_EVENTS;
            stack_flush(stack);
            out = stack->events;
        }
    }
    stack->event_count = (size_t)(out - stack->events);
}

size_t stack_change(struct stack *stack, size_t kept, struct idle_stack *out, struct idle_stack *in,
                    uint64_t low, uint64_t high)
{
    if (stack->foreign_from) {
        park_from(stack, stack->foreign_from);
        settle(stack);
    }
    kept = kept < stack->open.count ? kept : stack->open.count - 1;
    put_frames(stack, EVENT_SUSPEND, stack->open.items + kept + 1,
               stack->open.items + stack->open.count);
    *out = (struct idle_stack){stack->open, stack->floating, stack->floating_refused, kept};

    if (!in->open.count)
        vector_push(&in->open, (struct frame){0});
    struct frame *frames = in->open.items;
    size_t count = in->open.count, first = in->kept + 1;
    frames->sp = high | 1;
    stack->open = in->open;
    stack->floating = in->floating;
    stack->floating_refused = in->floating_refused;
    stack->home_low = low;
    stack->home_high = high;
    *in = (struct idle_stack){0};
    put_frames(stack, EVENT_RESUME, frames + first, frames + count);
    return count - first;
}

void stack_suspend_all(struct stack *stack)
{
    for (size_t i = 1; i < stack->open.count; i++)
        stack_put(stack, EVENT_SUSPEND, 0);
}

void stack_resume_all(struct stack *stack)
{
    for (size_t i = 1; i < stack->open.count; i++)
        stack_put(stack, EVENT_RESUME, stack->open.items[i].region);
}

void stack_inherit(struct stack *stack, const struct frames *frames)
{
    for (size_t i = 1; i < frames->count; i++) {
        stack->floating += is_floating(&frames->items[i]);
        push(stack, frames->items[i], EVENT_RESUME);
    }
}
