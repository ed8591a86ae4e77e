#include "monitor/plain_events.h"

#include "monitor/names.h"

#define KNOWN_SITE_BITS 4
#define COPIED_SLOTS 5 // the longest plain record's
_Static_assert(sizeof(struct record_RMA_ACCESS) <= COPIED_SLOTS * sizeof(union raw_slot),
               "it fits");

size_t plain_read_calls(const struct monitor *monitor, struct stream *stream,
                        const union raw_slot *slots, size_t count, uint64_t now_cycles)
{
    struct stack *stack = &stream->stack;
    size_t room = STACK_BATCH_EVENTS - stack->event_count;
    count = count < room ? count : room;
    if (stack->open.count + count >= EVENT_MAX_DEPTH)
        return 0;
    vector_reserve(&stack->open, stack->open.count + count);

    const uint32_t *regions = monitor->function_regions.items;
    const size_t function_count = monitor->function_regions.count;
    const struct clock clock = monitor->clock;
    const uint64_t horizon = clock_ticks_at(clock, now_cycles), home_low = stack->home_low;
    struct frame *top = vector_last(&stack->open);
    struct event *out = stack->events + stack->event_count;
    uint64_t time = stack->time;
    size_t done = 0;
    for (; done < count; done++) {
        union raw_slot slot = slots[done];
        uint64_t sp = slot.word & (RAW_WORD_MASK - 1);
        uint64_t ticks = clock_ticks_of(clock, now_cycles, slot);
        if (ticks >= horizon)
            break;
        uint64_t later = ticks > time ? ticks : time;
        if (slot.tag == RAW_LEAVE << RAW_KIND_SHIFT) {
            if (sp != top->sp || top[-1].sp <= sp)
                break;
            top--;
            *out++ = (struct event){later, EVENT_LEAVE, 0};
        } else {
            uint32_t region = slot.tag < function_count ? regions[slot.tag] : 0;
            if (!region || sp >= top->sp || sp < home_low)
                break;
            *++top = (struct frame){sp, region, 0};
            *out++ = (struct event){later, EVENT_ENTER, region};
        }
        time = later;
    }
    stack->open.count = top - stack->open.items + 1;
    stack->event_count += done;
    stream->work.function_events += done;
    stack->time = time;
    if (stack->event_count == STACK_BATCH_EVENTS)
        stack_flush(stack);
    return done;
}

static uint32_t sited_region(struct monitor *monitor, struct process *process, uint32_t api,
                             uint64_t site)
{
    uint64_t key = call_key_of(api, false, site);
    uint32_t region = (uint32_t)map_get(&process->sited_regions, key);
    if (!region && (region = names_api(monitor, process, api, site, 0)))
        map_put(&process->sited_regions, key, region);
    return region;
}

// These have a communicator or a window as their first field, and plain numbers after it.
static bool is_plain_record(uint32_t kind, bool *has_window)
{
    *has_window = kind == EVENT_RMA_ACCESS || kind == EVENT_RMA_COMPLETE || kind == EVENT_RMA_LOCK;
    return *has_window || (kind >= EVENT_SEND && kind <= EVENT_RECEIVE_POST);
}

// Copies the record's fields, and returns how many they are, or 0 if it is no plain one.
static inline size_t take_record(struct monitor *monitor, struct stream *stream,
                                 union raw_slot slot, const union raw_slot *following, size_t count,
                                 uint64_t *out)
{
    uint32_t kind = slot.tag & RAW_ID_MASK;
    size_t fields = slot.word & RAW_WORD_MASK, slots = (fields + 1) / 2;
    bool has_window;
    if (!is_plain_record(kind, &has_window) || fields != record_field_counts[kind] || slots > count)
        return 0;
    if (count >= COPIED_SLOTS) // a fixed size needs no loop
        memcpy(out, following, COPIED_SLOTS * sizeof *following);
    else
        memcpy(out, following, slots * sizeof *following);
    uint64_t key = *out;
    struct known_key *known = &stream->exchanges.latest[has_window];
    if (known->key != key)
        *known = (struct known_key){
            key, (has_window ? ranks_window : ranks_communicator)(monitor, stream->process, key)};
    *out = known->id;
    return fields;
}

// What was looked up for a call site, earlier in the same run of slots.
struct known_site {
    uint64_t key;
    uint32_t region;
    uint8_t group, turn_events;
};

static __attribute__((noinline)) struct known_site
look_up_site(struct monitor *monitor, struct process *process, uint32_t api, uint64_t site)
{
    uint32_t region = sited_region(monitor, process, api, site);
    enum hook_group group = monitor->defs.regions.items[region].group;
    return (struct known_site){call_key_of(api, false, site), region, (uint8_t)group,
                               2 * probes_group_takes_turns(&process->probes, group)};
}

// As in plain_read_calls(), the state is kept in locals, which no store can alias.
size_t plain_read_exchanges(struct monitor *monitor, struct stream *stream,
                            const union raw_slot *slots, size_t count, uint64_t now_cycles)
{
    struct stack *stack = &stream->stack;
    if (stack->open.count + STACK_BATCH_EVENTS >= EVENT_MAX_DEPTH || stream->read_ahead.count)
        return 0;
    vector_reserve(&stack->open, stack->open.count + STACK_BATCH_EVENTS);
    const struct clock clock = monitor->clock;
    const uint64_t horizon = clock_ticks_at(clock, now_cycles), home_low = stack->home_low;
    struct known_site sites[1 << KNOWN_SITE_BITS] = {0};
    struct frame *top = vector_last(&stack->open), *const first_top = top;
    struct event *event = stack->events + stack->event_count;
    const struct event *const full = stack->events + STACK_BATCH_EVENTS;
    const union raw_slot *at = slots, *const end = slots + count;
    uint64_t time = stack->time;
    size_t field_count = stack->field_count, calls = 0, turn_events = 0;

    for (; at < end && event < full; event++) {
        union raw_slot slot = *at;
        uint64_t sp = slot.word & (RAW_WORD_MASK - 1);
        uint64_t ticks = clock_ticks_of(clock, now_cycles, slot);
        unsigned kind = slot.tag >> RAW_KIND_SHIFT;
        uint32_t id = slot.tag & RAW_ID_MASK;
        __builtin_prefetch(at + PLAIN_PREFETCH_SLOTS);
        if (ticks >= horizon)
            break;
        ticks = ticks > time ? ticks : time;
        if (kind == RAW_RECORD && field_count + 2 * COPIED_SLOTS <= STACK_BATCH_FIELDS) {
            size_t fields = take_record(monitor, stream, slot, at + 1, (size_t)(end - at - 1),
                                        stack->fields + field_count);
            if (!fields)
                break;
            *event = (struct event){ticks, id, (uint32_t)field_count};
            field_count += fields;
            at += 1 + (fields + 1) / 2;
        } else if (kind == RAW_SITED_ENTER && at + 1 < end && sp < top->sp && sp >= home_low) {
            uint64_t address = at[1].words[0], key = call_key_of(id, false, address);
            struct known_site *site = &sites[(address ^ address >> 4) % COUNT_OF(sites)];
            if (site->key != key)
                *site = look_up_site(monitor, stream->process, id, address);
            if (!site->region)
                break;
            *++top = (struct frame){sp, site->region, 0};
            *event = (struct event){ticks, EVENT_ENTER, site->region};
            stream->work.group = site->group;
            turn_events += site->turn_events;
            calls++;
            at += 2;
        } else if (kind == RAW_LEAVE && sp == top->sp && top[-1].sp > sp &&
                   model_communicates(monitor->defs.regions.items[top->region].model)) {
            top--;
            *event = (struct event){ticks, EVENT_LEAVE, 0};
            at++;
        } else {
            break;
        }
        time = ticks;
    }
    stream->work.adapter_events += 2 * calls - (size_t)(top - first_top);
    stream->work.turn_events += turn_events;
    stack->open.count = (size_t)(top - stack->open.items) + 1;
    stack->event_count = (size_t)(event - stack->events);
    stack->field_count = field_count;
    stack->time = time;
    if (event == full)
        stack_flush(stack);
    return (size_t)(at - slots);
}

size_t plain_read_steps(struct monitor *monitor, struct stream *stream, const union raw_slot *slots,
                        size_t count, struct stream_bounds bounds)
{
    const struct clock clock = monitor->clock;
    uint64_t horizon = clock_ticks_at(clock, bounds.now_cycles);
    horizon = bounds.turn_end < horizon ? bounds.turn_end : horizon;
    const union raw_slot *at = slots, *const end = slots + count;
    while (at + 1 < end) {
        union raw_slot slot = at[0], following = at[1];
        uint32_t id = slot.tag & RAW_ID_MASK;
        unsigned extra = task_op_slots(id >> TASK_OP_SHIFT);
        uint64_t time = clock_ticks_of(clock, bounds.now_cycles, slot);
        if (slot.tag >> RAW_KIND_SHIFT != RAW_TASK || extra > 1 || time >= horizon)
            break;
        __builtin_prefetch(at + PLAIN_PREFETCH_SLOTS);
        at += 1 + extra;
        stack_advance(&stream->stack, time);
        tasks_apply(monitor, stream, id, slot.word & RAW_WORD_MASK, &following);
    }
    return (size_t)(at - slots);
}
