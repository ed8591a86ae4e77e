#include "monitor/plain_events.h"

#include "monitor/names.h"

#define PREFETCH_SLOTS 48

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

// Returns the slots that it took, or 0.
static inline size_t put_record(struct monitor *monitor, struct stream *stream, union raw_slot slot,
                                const union raw_slot *slots, size_t count)
{
    struct stack *stack = &stream->stack;
    uint32_t kind = slot.tag & RAW_ID_MASK;
    size_t fields = slot.word & RAW_WORD_MASK, taken = 1 + (fields + 1) / 2;
    bool has_window;
    if (!is_plain_record(kind, &has_window) || fields != record_field_counts[kind] ||
        taken > count || stack->field_count + RECORD_MAX_FIELDS > STACK_BATCH_FIELDS)
        return 0;
    uint64_t *out = stack->fields + stack->field_count;
    for (size_t i = 1; i < taken; i++)
        memcpy(out + 2 * (i - 1), slots + i, sizeof *slots);
    struct known_key *known = &stream->exchanges.latest[has_window];
    if (known->key != *out)
        *known = (struct known_key){
            *out, (has_window ? ranks_window : ranks_communicator)(monitor, stream->process, *out)};
    *out = known->id;
    stack->events[stack->event_count++] =
        (struct event){stack->time, kind, (uint32_t)stack->field_count};
    stack->field_count += fields;
    return taken;
}

size_t plain_read_exchanges(struct monitor *monitor, struct stream *stream,
                            const union raw_slot *slots, size_t count, uint64_t now_cycles)
{
    struct stack *stack = &stream->stack;
    if (stack->open.count + STACK_BATCH_EVENTS >= EVENT_MAX_DEPTH || stream->read_ahead.count)
        return 0;
    vector_reserve(&stack->open, stack->open.count + STACK_BATCH_EVENTS);
    const struct clock clock = monitor->clock;
    const uint64_t horizon = clock_ticks_at(clock, now_cycles);
    size_t done = 0;
    for (size_t taken = 1; taken && done < count && stack->event_count < STACK_BATCH_EVENTS;
         done += taken) {
        union raw_slot slot = slots[done];
        uint64_t sp = slot.word & (RAW_WORD_MASK - 1),
                 ticks = clock_ticks_of(clock, now_cycles, slot);
        unsigned kind = slot.tag >> RAW_KIND_SHIFT;
        struct frame *top = vector_last(&stack->open);
        uint32_t region;
        __builtin_prefetch(slots + done + PREFETCH_SLOTS); // another core wrote them
        if (ticks >= horizon)
            break;
        if (kind == RAW_RECORD) {
            stack_advance(stack, ticks);
            taken = put_record(monitor, stream, slot, slots + done, count - done);
        } else if (kind == RAW_SITED_ENTER && done + 1 < count && sp < top->sp &&
                   sp >= stack->home_low &&
                   (region = sited_region(monitor, stream->process, slot.tag & RAW_ID_MASK,
                                          slots[done + 1].words[0]))) {
            stack_advance(stack, ticks);
            stack->open.items[stack->open.count++] = (struct frame){sp, region, 0};
            stack->events[stack->event_count++] = (struct event){stack->time, EVENT_ENTER, region};
            stream->work.group = monitor->defs.regions.items[region].group;
            stream->work.adapter_events++;
            stream->work.turn_events +=
                2 * probes_group_takes_turns(&stream->process->probes, stream->work.group);
            taken = 2;
        } else if (kind == RAW_LEAVE && sp == top->sp && top[-1].sp > sp &&
                   monitor->defs.regions.items[top->region].model >= MODEL_MPI) {
            stack_advance(stack, ticks);
            stack->open.count--;
            stack->events[stack->event_count++] = (struct event){stack->time, EVENT_LEAVE, 0};
            stream->work.adapter_events++;
            taken = 1;
        } else {
            break;
        }
    }
    if (stack->event_count == STACK_BATCH_EVENTS)
        stack_flush(stack);
    return done;
}
