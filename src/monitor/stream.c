// The program can write anything into a ring, so every index read from one is checked.
#include "monitor/stream.h"

#include "format/writer.h"
#include "monitor/briefs.h"
#include "monitor/memory/loads.h"
#include "monitor/memory/threads.h"
#include "monitor/names.h"
#include "monitor/plain_events.h"
#include "monitor/sample_events.h"
#include "monitor/search/search.h"
#include "totals/totals.h"

#include <stddef.h>

#define OLD_HANDOVER_CYCLES (UINT64_C(1) << 27) // a twentieth of a second or so
#define ACCESS_SLACK_TICKS 256
#define MAX_FORK_POINTS 64
#define STUCK_TICKS (2 * (uint64_t)BRIEF_MAX_CYCLES >> CYCLES_PER_TICK_BITS)
#define SAMPLE_PATIENCE_CYCLES (2 * (uint64_t)BRIEF_MAX_CYCLES)
#define MAX_FOLLOWING_SLOTS ((RECORD_MAX_FIELDS + 1) / 2)

static struct stream *stream_of(struct stack *stack)
{
    return (struct stream *)((char *)stack - offsetof(struct stream, stack));
}

static void deliver(struct stack *stack, const struct event_batch *batch)
{
    struct monitor *monitor = stack->owner;
    struct stream *stream = stream_of(stack);
    charge_batch(monitor, stream, batch);
    stances_see_batch(monitor, stream, batch);
    memory_see_events(monitor, stream, batch);
    if (stream->process->silent)
        return;
    defs_run(&monitor->defs)->events += batch->count;
    totals_add_events(monitor->totals, batch);
    search_take_events(monitor, stream, batch);
    writer_add_events(monitor->writer, batch);
}

struct stream *stream_new(struct process *process, struct ring *ring, uint32_t unit)
{
    struct stream *stream = NEW(struct stream);
    *stream = (struct stream){.process = process, .ring = ring, .unit = unit};
    return stream;
}

// Delivers a thread's first or last event even while measuring is off.
static void put_boundary(struct stream *stream, enum event_kind kind, uint64_t creation)
{
    struct stack *stack = &stream->stack;
    bool silent = stream->process->silent, begins = kind == EVENT_THREAD_BEGIN;
    stack_flush(stack);
    stream->process->silent = false;
    if (silent && !begins)
        stack_put_record(stack, EVENT_MEASURE_ON, NULL, 0);
    stack_put_record(stack, kind, &creation, begins);
    if (silent && begins)
        stack_put_record(stack, EVENT_MEASURE_OFF, NULL, 0);
    stack_flush(stack);
    stream->process->silent = silent;
}

void stream_begin_thread(struct monitor *monitor, struct stream *stream, uint64_t time,
                         uint32_t tid, const union raw_slot *following)
{
    struct process *process = stream->process;
    struct def_thread row = {process->def, tid, process->threads_seen++, NULL,
                             .entry = names_entry_site(monitor, process, following[2].words[0])};
    stream->tid = tid;
    stream->stack = (struct stack){.home_low = following[0].words[0],
                                   .home_high = following[0].words[1],
                                   .parking = &process->parking,
                                   .time = time,
                                   .thread = defs_add(&monitor->defs, DEFS_THREAD, &row),
                                   .deliver = deliver,
                                   .owner = monitor};
    stack_init(&stream->stack);
    map_put(&process->threads_by_tid, tid, stream->stack.thread);
    map_put(&process->threads_by_handle, following[1].words[0], stream->stack.thread);
    put_boundary(stream, EVENT_THREAD_BEGIN, following[1].words[1]);
    gaps_begin_thread(stream);
    loads_begin_thread(monitor, stream, following[1].words[0]);
    stack_inherit(&stream->stack, &process->inherited);
    vector_fini(&process->inherited);
}

static void name_thread(struct monitor *monitor, struct process *process, uint64_t handle,
                        union raw_slot text)
{
    uint32_t thread = map_get(&process->threads_by_handle, handle);
    char name[sizeof text + 1] = "";
    memcpy(name, &text, sizeof text);
    struct def_thread *row = &monitor->defs.threads.items[thread];
    if (thread && strcmp(row->name, name) != 0) {
        row->name = defs_string(&monitor->defs, name);
        defs_touch(&monitor->defs, DEFS_THREAD, thread);
    }
}

static bool is_agents_to_write(uint32_t kind)
{
    switch (kind) {
    case EVENT_THREAD_CREATE ... EVENT_THREAD_JOIN:
    case EVENT_LOCK_ASK ... EVENT_LOCK_BRIEF:
    case EVENT_COUNTERS ... EVENT_FILE_CLOSE:
    case EVENT_RECEIVE_NONE:
    case EVENT_REQUEST_EARLIER:
    case EVENT_LOCK_RENEW:
    case EVENT_RMA_ORDER:
    case EVENT_RMA_STRIPE:
        return true;
    default:
        return false;
    }
}

static void put_record(struct monitor *monitor, struct stream *stream, uint32_t kind, size_t count,
                       const union raw_slot *following)
{
    const struct record_layout *layout = record_layout(kind);
    if (!layout || !is_agents_to_write(kind))
        return;
    struct process *process = stream->process;
    uint64_t fields[RECORD_MAX_FIELDS];
    for (size_t i = 0; i < layout->field_count; i++) {
        uint64_t raw = i < count ? following[i / 2].words[i % 2] : 0;
        switch (layout->fields[i].type) {
        case FIELD_NUMBER:
            fields[i] = raw;
            break;
        case FIELD_DURATION:
            fields[i] = raw >> CYCLES_PER_TICK_BITS;
            break;
        case FIELD_SITE:
            fields[i] = names_call_site(monitor, process, raw);
            break;
        case FIELD_OBJECT:
            fields[i] = names_object(monitor, process, raw);
            break;
        case FIELD_TID:
            fields[i] = map_get(&process->threads_by_tid, raw);
            break;
        case FIELD_HANDLE:
            fields[i] = map_get(&process->threads_by_handle, raw);
            break;
        case FIELD_TEXT:
            fields[i] = names_text(monitor, raw);
            break;
        case FIELD_COMMUNICATOR:
            fields[i] = ranks_communicator(monitor, process, raw);
            break;
        case FIELD_WINDOW:
            fields[i] = ranks_window(monitor, process, raw);
            break;
        default:
            fields[i] = 0;
        }
    }
    stack_put_record(&stream->stack, kind, fields, layout->field_count);
    stances_see_record(stream, kind, fields);
    if (kind == EVENT_WINDOW_FREE)
        loads_free_window(process, fields[0]);
    if (kind == EVENT_TASK_DEPEND)
        tasks_depend(stream, (const struct record_TASK_DEPEND *)fields);
}

static void put_pause(struct monitor *monitor, struct stream *stream, uint64_t end, uint64_t cycles,
                      enum cost_source source)
{
    uint64_t ticks = cycles >> CYCLES_PER_TICK_BITS;
    stack_advance(&stream->stack, ticks < end ? end - ticks : 0);
    uint64_t begin = stream->stack.time;
    stack_put(&stream->stack, EVENT_ENTER, names_pause(monitor));
    stack_advance(&stream->stack, end);
    stack_put(&stream->stack, EVENT_LEAVE, 0);
    ledger_charge(&stream->ledger, source, (double)(stream->stack.time - begin));
    if (source == COST_MONITOR) // it made events faster than they could be read
        charge_credit(monitor, stream->process, PROBE_TRACED, (double)(stream->stack.time - begin));
}

static void remember_fork(struct stream *stream, uint64_t token)
{
    struct process *process = stream->process;
    vector_extend(&process->fork_points, MAX_FORK_POINTS);
    struct fork_point *point = &process->fork_points.items[token % MAX_FORK_POINTS];
    point->token = token;
    point->frames.count = 0;
    VECTOR_EACH (frame, &stream->stack.open)
        vector_push(&point->frames, *frame);
}

static void close_api(struct monitor *monitor, struct stream *stream, uint32_t api, uint64_t text)
{
    stack_close_floating(&stream->stack, api,
                         text ? names_api(monitor, stream->process, api, text, 0) : 0);
}

static void open_api(struct monitor *monitor, struct stream *stream, uint32_t api, uint64_t word,
                     union raw_slot place)
{
    if (word == RAW_OPEN_EARLIER_END) {
        stack_put_back(&stream->stack);
        return;
    }
    bool is_earlier = word == RAW_OPEN_EARLIER; // it has a stack pointer for its site
    uint32_t region =
        names_api(monitor, stream->process, api, is_earlier ? 0 : place.words[0], place.words[1]);
    if (region && is_earlier) {
        monitor->defs.regions.items[region].already_open++;
        defs_touch(&monitor->defs, DEFS_REGION, region);
        stack_resume_floating(&stream->stack, api, region, place.words[0]);
    } else if (region) {
        stack_open_floating(&stream->stack, api, region);
    }
}

static void apply_call(struct monitor *monitor, struct stream *stream, unsigned kind, uint32_t id,
                       uint64_t sp, uint64_t site)
{
    bool is_api = kind == RAW_API_ENTER || kind == RAW_SITED_ENTER;
    uint32_t region =
        is_api ? names_api(monitor, stream->process, id, site, 0) : names_function(monitor, id);
    if (!region)
        return;
    tasks_locate(monitor, stream, sp, is_api ? 0 : region, kind != RAW_UNTIMED);
    // A wrapper or a counted function may have been reached by a tail call too.
    bool by_tail_call = kind == RAW_TAIL || (kind != RAW_ENTER && kind != RAW_UNTIMED);
    // A task's entry needs no return: it lasts as long as the task.
    if (kind == RAW_UNTIMED && !tasks_is_entry(monitor, stream, sp, region)) {
        stack_land(&stream->stack, sp, true);
        stack_put(&stream->stack, EVENT_CALL, region);
    } else {
        stack_enter(&stream->stack, sp, region, by_tail_call);
    }
}

static void count_work(const struct monitor *monitor, struct stream *stream, unsigned kind,
                       uint32_t id)
{
    struct stream_work *work = &stream->work;
    if (kind == RAW_ENTER || kind == RAW_TAIL || kind == RAW_UNTIMED) {
        work->function_events += kind == RAW_UNTIMED ? 2 : 1;
        return;
    }
    if (kind >= RAW_API_ENTER && kind <= RAW_OPEN && id < monitor->apis.count)
        work->group = monitor->apis.items[id].group;
    const struct frame *top = vector_last(&stream->stack.open);
    if (kind == RAW_LEAVE && top->region && monitor->region_origins.items[top->region].file) {
        work->function_events++;
        return;
    }
    if (kind == RAW_RECORD && id == EVENT_COUNTERS) {
        work->readings++;
        return;
    }
    if (kind == RAW_RECORD && id >= EVENT_SEND) // it rides with its call's return
        return;
    if (kind == RAW_TASK || kind == RAW_TOUCH) // each is charged where it is applied
        return;
    work->adapter_events++;
    work->turn_events += probes_group_takes_turns(&stream->process->probes, work->group);
}

static void apply(struct monitor *monitor, struct stream *stream, uint64_t time,
                  union raw_slot slot, const union raw_slot *following)
{
    struct stack *stack = &stream->stack;
    struct process *process = stream->process;
    unsigned kind = slot.tag >> RAW_KIND_SHIFT;
    uint32_t id = slot.tag & RAW_ID_MASK;
    uint64_t word = slot.word & RAW_WORD_MASK;
    if (!stream->tid) {
        if (kind == RAW_THREAD_BEGIN && (uint32_t)word)
            stream_begin_thread(monitor, stream, time, word, following);
        return;
    }
    if (kind == RAW_PAUSE) {
        put_pause(monitor, stream, time, word, id < COST_FINISH ? id : COST_MONITOR);
        return;
    }
    stack_advance(stack, time);
    if (kind == RAW_LEAVE || kind == RAW_LANDING)
        tasks_locate(monitor, stream, word, 0, false);
    count_work(monitor, stream, kind, id);
    switch (kind) {
    case RAW_ENTER:
    case RAW_TAIL:
    case RAW_UNTIMED:
    case RAW_API_ENTER:
    case RAW_SITED_ENTER:
        apply_call(monitor, stream, kind, id, word, following[0].words[0]);
        break;
    case RAW_DEFINE:
        // After a late start, the runtime had started up long before.
        if (id == DEFINE_RANK && !process->has_own_rank &&
            !monitor->defs.processes.items[process->def].attached)
            monitor->defs.processes.items[process->def].joined = time;
        ranks_define(monitor, process, id, following);
        break;
    case RAW_CALLS:
        exchanges_end_loop(monitor, stream, id, following);
        break;
    case RAW_TRAFFIC:
        exchanges_put_traffic(monitor, stream, following);
        break;
    case RAW_TOUCH:
        memory_take_stripe(monitor, stream, id, word, following);
        break;
    case RAW_TASK:
        tasks_apply(monitor, stream, id, word, following);
        break;
    case RAW_LEAVE:
        stack_leave(stack, word);
        break;
    case RAW_LANDING:
        stack_land(stack, word, false);
        break;
    case RAW_OPEN:
        open_api(monitor, stream, id, word, following[0]);
        break;
    case RAW_CLOSE:
        close_api(monitor, stream, id, word);
        break;
    case RAW_RECORD:
        put_record(monitor, stream, id, word, following);
        break;
    case RAW_BRIEF:
        briefs_apply(monitor, stream, id, word, following);
        break;
    case RAW_THREAD_NAME:
        name_thread(monitor, process, word, following[0]);
        break;
    case RAW_THREAD_ENDING:
        stream->ending = true;
        break;
    case RAW_FORK:
        remember_fork(stream, word);
        break;
    case RAW_EXIT:
        process->exited = true;
        process->exit_time = stack->time;
        process->exit_status = (int)word;
        break;
    case RAW_NOTE: {
        uint32_t text = names_text(monitor, word);
        if (text)
            monitor_note(monitor, id ? NOTE_MISSING : NOTE_INFO, "%s",
                         monitor->defs.texts.items[text].text);
        break;
    }
    case RAW_SIGNAL_STACK:
        stack->signal_low = following[0].words[0];
        stack->signal_high = following[0].words[1];
        break;
    default:
        break;
    }
}

static size_t following_slots(union raw_slot slot)
{
    switch (slot.tag >> RAW_KIND_SHIFT) {
    case RAW_OPEN:
    case RAW_THREAD_NAME:
    case RAW_SIGNAL_STACK:
    case RAW_SITED_ENTER:
        return 1;
    case RAW_CALLS:
        return 2;
    case RAW_DEFINE:
        return DEFINITION_SLOTS;
    case RAW_TRAFFIC:
        return TRAFFIC_SUM_SLOTS;
    case RAW_THREAD_BEGIN:
    case RAW_BRIEF:
        return 3;
    case RAW_TASK:
        return task_op_slots((slot.tag & RAW_ID_MASK) >> TASK_OP_SHIFT);
    case RAW_TOUCH:
        return stripe_tag_slots((union stripe_tag){.id = slot.tag & RAW_ID_MASK});
    case RAW_RECORD:
        return ((slot.word & RAW_WORD_MASK) + 1) / 2;
    default:
        return 0;
    }
}

// Whether the event needs what other threads did before it: it names one of them, or concerns a
// stack that one of them may have run on.
static bool needs_its_turn(const struct stream *stream, union raw_slot slot)
{
    unsigned kind = slot.tag >> RAW_KIND_SHIFT;
    if (kind == RAW_THREAD_BEGIN || kind == RAW_THREAD_NAME || kind == RAW_TASK || kind == RAW_HEAP)
        return true;
    if (kind <= RAW_SITED_ENTER)
        return stream->stack.foreign_from || tasks_want_calls(&stream->tasks) ||
               !stack_is_home(&stream->stack, slot.word & RAW_WORD_MASK);
    const struct record_layout *layout =
        kind == RAW_RECORD ? record_layout(slot.tag & RAW_ID_MASK) : NULL;
    for (size_t i = 0; layout && i < layout->field_count; i++)
        if (layout->fields[i].type == FIELD_TID || layout->fields[i].type == FIELD_HANDLE)
            return true;
    return false;
}

// A call stack is too long to copy for every event, so this one's slots are read in place.
static size_t apply_heap(struct monitor *monitor, struct stream *stream, uint64_t time,
                         union raw_slot slot, const union raw_slot *slots, size_t count)
{
    union heap_tag tag = {.id = slot.tag & RAW_ID_MASK};
    if (heap_tag_slots(tag) >= count || !stream->tid || !heap_is_hooked(monitor))
        return 1;
    stack_advance(&stream->stack, time);
    heap_apply(monitor, stream, tag, slot.word & RAW_WORD_MASK, slots + 1);
    loads_apply_heap(stream, tag, slot.word & RAW_WORD_MASK, slots + 1);
    return 1 + heap_tag_slots(tag);
}

// Applies the first event of `count` slots, and returns how many it took.
static size_t apply_next(struct monitor *monitor, struct stream *stream, uint64_t time,
                         union raw_slot slot, const union raw_slot *slots, size_t count)
{
    if (slot.tag >> RAW_KIND_SHIFT == RAW_HEAP)
        return apply_heap(monitor, stream, time, slot, slots, count);
    union raw_slot following[MAX_FOLLOWING_SLOTS];
    size_t extra = following_slots(slot);
    if (extra > MAX_FOLLOWING_SLOTS || extra >= count)
        return 1;
    // A memset and a memcpy would become string instructions, which take long to start.
    for (size_t i = 0; i < MAX_FOLLOWING_SLOTS; i++)
        following[i] = i < extra ? slots[1 + i] : (union raw_slot){0};
    apply(monitor, stream, time, slot, following);
    return 1 + extra;
}

static bool was_read_ahead(const struct stream *stream, union raw_slot slot)
{
    return stream->read_ahead.count && !memcmp(stream->read_ahead.slots, &slot, sizeof slot);
}

enum stop {
    STOP_AT_END,
    STOP_AT_HORIZON,
    STOP_FOR_TURN,
};

static enum stop read_block(struct monitor *monitor, struct stream *stream, size_t end,
                            struct stream_bounds bounds)
{
    const union raw_slot *slots = stream->ring->blocks[stream->block];
    while (stream->slot < end) {
        unsigned kind = slots[stream->slot].tag >> RAW_KIND_SHIFT;
        size_t taken = 0, left = end - stream->slot;
        bool is_plain =
            stream->tid && !stream->stack.foreign_from && !tasks_want_calls(&stream->tasks);
        if (is_plain && kind <= RAW_LEAVE)
            taken =
                plain_read_calls(monitor, stream, slots + stream->slot, left, bounds.now_cycles);
        else if (is_plain && kind == RAW_SITED_ENTER)
            taken = plain_read_exchanges(monitor, stream, slots + stream->slot, left,
                                         bounds.now_cycles);
        else if (kind == RAW_TASK && stream->tid)
            taken = plain_read_steps(monitor, stream, slots + stream->slot, left, bounds);
        stream->slot += taken;
        if (taken)
            continue;
        union raw_slot slot = slots[stream->slot];
        if (was_read_ahead(stream, slot)) {
            stream->slot += atomic_exchange(&stream->read_ahead.count, 0);
            continue;
        }
        uint64_t time = clock_ticks_of(monitor->clock, bounds.now_cycles, slot);
        uint64_t horizon = clock_ticks_at(monitor->clock, bounds.now_cycles);
        if (time >= horizon) {
            // An event cannot really be from the future; one that says so must not block the rest.
            if (time <= clock_ticks(monitor->clock))
                return STOP_AT_HORIZON;
            time = horizon - 1;
        }
        if (time >= bounds.turn_end && needs_its_turn(stream, slot)) {
            stream->next_time = time;
            return STOP_FOR_TURN;
        }
        __builtin_prefetch(slots + stream->slot + PLAIN_PREFETCH_SLOTS);
        stream->slot +=
            apply_next(monitor, stream, time, slot, slots + stream->slot, end - stream->slot);
    }
    return STOP_AT_END;
}

static bool read_ring(struct monitor *monitor, struct stream *stream, struct stream_bounds bounds)
{
    struct ring *ring = stream->ring;
    for (unsigned blocks = 0; blocks <= RING_BLOCKS; blocks++) {
        struct ring_cursor *cursor = &ring->cursors[stream->block];
        if (!atomic_load_explicit(&cursor->busy, memory_order_acquire))
            break;
        uint32_t next = atomic_load_explicit(&cursor->next, memory_order_acquire);
        uint64_t bytes =
            RING_BLOCK_BYTES + atomic_load_explicit(&cursor->offset, memory_order_acquire);
        size_t end = bytes <= RING_BLOCK_BYTES ? bytes / RAW_SLOT_BYTES : 0;
        enum stop stop = read_block(monitor, stream, end, bounds);
        if (stop != STOP_AT_END || !next || next > RING_BLOCKS)
            return stop == STOP_FOR_TURN;

        stream->block = next - 1;
        stream->slot = 0;
        cursor->busy = 0;
        ring->freed++;
        // A waiting thread is let go once there is room for more than a moment's work.
        if (ring->waiting && blocks % 4 == 3)
            shared_wake(&ring->freed);
    }
    return false;
}

// An address has the name that all threads' allocations have given it by then.
static bool access_waits_for_turn(const struct monitor *monitor, struct stream *stream,
                                  uint64_t cycles, uint64_t turn_end)
{
    stream->next_time = clock_ticks_at(monitor->clock, cycles);
    // Its time is worked out afresh at each try, and varies a little.
    return stream->loads && (!turn_end || (stream->next_time > turn_end &&
                                           stream->next_time - turn_end > ACCESS_SLACK_TICKS));
}

// The hits of watchpoints go in among the events, as samples do.
static bool read_events(struct monitor *monitor, struct stream *stream, struct stream_bounds bounds)
{
    uint64_t cycles;
    while (loads_peek_hit(monitor, stream, &cycles) && cycles < bounds.now_cycles) {
        if (read_ring(monitor, stream, (struct stream_bounds){cycles, bounds.turn_end}) ||
            access_waits_for_turn(monitor, stream, cycles, bounds.turn_end))
            return true;
        loads_take_hit(monitor, stream, clock_ticks_at(monitor->clock, cycles));
    }
    return read_ring(monitor, stream, bounds);
}

// Whether the thread was, at that time, in a call that it is still in and has yet to write.
static bool is_in_deferred_call(const struct monitor *monitor, const struct stream *stream,
                                uint64_t cycles)
{
    const struct deferred *live = &stream->ring->deferred;
    if (!live->count)
        return false;
    union raw_slot first = live->slots[0];
    return !was_read_ahead(stream, first) &&
           clock_ticks_of(monitor->clock, cycles, first) <= clock_ticks_at(monitor->clock, cycles);
}

// Each sample goes in after the events that came before it, so that the right regions are open.
bool stream_read(struct monitor *monitor, struct stream *stream, struct stream_bounds bounds)
{
    uint64_t cycles;
    while (sampler_peek(monitor, &stream->sampler, &cycles) && cycles < bounds.now_cycles) {
        bool may_wait = is_in_deferred_call(monitor, stream, cycles);
        if (read_events(monitor, stream, (struct stream_bounds){cycles, bounds.turn_end}) ||
            access_waits_for_turn(monitor, stream, cycles, bounds.turn_end))
            return true;
        if (may_wait && bounds.now_cycles - cycles < SAMPLE_PATIENCE_CYCLES)
            return false; // the call may yet turn out to be traced
        if (may_wait)
            stream_report_stuck_call(monitor, stream);
        uint64_t began = clock_ticks(monitor->clock);
        struct timer_sample sample;
        if (sampler_read(&stream->sampler, &sample))
            sample_put_events(monitor, stream, &sample, clock_ticks_at(monitor->clock, cycles));
        sampler_drop(&stream->sampler, &sample);
        monitor->governor.drain_ticks -= (double)(clock_ticks(monitor->clock) - began);
    }
    return read_events(monitor, stream, bounds);
}

// Applies the events of a deferred call that began by `latest`.
static void apply_deferred(struct monitor *monitor, struct stream *stream, uint64_t latest)
{
    const struct deferred *live = &stream->ring->deferred;
    struct deferred copy = {0};
    copy.slots[0] = live->slots[0];
    uint32_t count = live->count;
    memcpy(copy.slots + 1, live->slots + 1, sizeof copy.slots - sizeof *copy.slots);
    atomic_thread_fence(memory_order_acquire);
    uint64_t began = clock_ticks_of(monitor->clock, clock_cycles(), copy.slots[0]);
    if (!count || count > RING_DEFERRED_SLOTS || began > latest ||
        memcmp(copy.slots, live->slots, sizeof *copy.slots) != 0 ||
        was_read_ahead(stream, copy.slots[0]))
        return;
    for (size_t at = 0; at < count;)
        at += apply_next(monitor, stream, began, copy.slots[at], copy.slots + at, count - at);
    copy.count = count;
    stream->read_ahead = copy;
}

bool stream_is_all_read(const struct stream *stream)
{
    const struct ring_cursor *cursor = &stream->ring->cursors[stream->block];
    if (!cursor->busy) // it has made no call since it was found
        return true;
    return !cursor->next &&
           RING_BLOCK_BYTES + cursor->offset == (int64_t)stream->slot * RAW_SLOT_BYTES;
}

void stream_report_stuck_call(struct monitor *monitor, struct stream *stream)
{
    uint64_t now = clock_ticks(monitor->clock);
    if (stream_is_all_read(stream) && now > STUCK_TICKS)
        apply_deferred(monitor, stream, now - STUCK_TICKS);
}

void stream_before_switch(struct monitor *monitor, struct stream *stream, uint64_t time)
{
    stream_report_stuck_call(monitor, stream);
    stack_advance(&stream->stack, time);
    briefs_collect(monitor, stream);
    tasks_before_silence(monitor, stream);
    memory_spill_all(monitor, stream);
    stack_suspend_all(&stream->stack);
    stack_put_record(&stream->stack, EVENT_MEASURE_OFF, NULL, 0);
    stack_flush(&stream->stack);
}

void stream_after_switch(struct monitor *monitor, struct stream *stream)
{
    stack_put_record(&stream->stack, EVENT_MEASURE_ON, NULL, 0);
    stack_resume_all(&stream->stack);
    tasks_after_silence(monitor, stream);
    stack_flush(&stream->stack);
}

static void apply_handover(struct monitor *monitor, struct stream *stream,
                           const struct handover *handover, uint64_t end)
{
    uint64_t cycles = handover->cycles, time = clock_ticks_at(monitor->clock, cycles);
    if (!cycles || cycles == HANDOVER_TAKEN)
        return;
    stack_advance(&stream->stack, time < end ? time : end);
    for (size_t i = 0; i < COUNT_OF(handover->closes); i++)
        if (handover->closes[i])
            close_api(monitor, stream, handover->closes[i] - 1, 0);
    if (handover->opens)
        open_api(monitor, stream, handover->opens - 1, 0, (union raw_slot){0});
}

void stream_take_old_handover(struct monitor *monitor, struct stream *stream, uint64_t now_cycles)
{
    struct handover *shared = &stream->ring->handover;
    uint64_t cycles = atomic_load_explicit(&shared->cycles, memory_order_acquire);
    // A worker may be in a region that is not seen, and would not take it itself.
    uint64_t age =
        stream->process->channel->groups_out >> GROUP_OMP_PARALLEL & 1 ? 0 : OLD_HANDOVER_CYCLES;
    if (cycles <= HANDOVER_TAKEN || cycles + age > now_cycles)
        return;
    struct handover copy = {cycles, {shared->closes[0], shared->closes[1]}, shared->opens};
    const struct frame *top = vector_last(&stream->stack.open);
    if (top->sp & 1 && top->api + 1 == copy.closes[0] &&
        atomic_compare_exchange_strong(&shared->cycles, &cycles, HANDOVER_TAKEN))
        apply_handover(monitor, stream, &copy, UINT64_MAX);
}

static void apply_parting(struct monitor *monitor, struct stream *stream, uint64_t end)
{
    union raw_slot slots[RING_PARTING_SLOTS];
    memcpy(slots, stream->ring->parting, sizeof slots);
    uint64_t time = clock_ticks_of(monitor->clock, clock_cycles(), slots[0]);
    for (size_t at = 0; at < COUNT_OF(slots) && slots[at].tag >> RAW_KIND_SHIFT == RAW_RECORD;)
        at += apply_next(monitor, stream, time < end ? time : end, slots[at], slots + at,
                         COUNT_OF(slots) - at);
}

void stream_end_thread(struct monitor *monitor, struct stream *stream, uint64_t time)
{
    if (stream->tid) {
        apply_handover(monitor, stream, &stream->ring->handover, time);
        apply_deferred(monitor, stream, UINT64_MAX);
        apply_parting(monitor, stream, time);
        loads_end_thread(monitor, stream);
        counts_report(monitor, stream);
        stack_advance(&stream->stack, time);
        briefs_collect(monitor, stream);
        tasks_end_thread(monitor, stream);
        gaps_end_thread(stream, stream->stack.time);
        heap_turns_end_thread(monitor, stream);
        memory_spill_all(monitor, stream);
        stack_flush(&stream->stack);
        sampler_charge_last_wait(monitor, stream);
        ledger_end_thread(stream);
        stack_suspend_all(&stream->stack);
        put_boundary(stream, EVENT_THREAD_END, 0);
        search_end_thread(monitor, stream);
        if (stream->stack.time > stream->process->last_thread_end)
            stream->process->last_thread_end = stream->stack.time;
        stack_fini(&stream->stack);
    }
    sampler_end_thread(monitor, &stream->sampler);
    memory_end_thread(monitor, stream);
    stances_end_thread(&stream->stance);
    counts_fini(&stream->counts);
    free(stream->briefs_seen);
    exchanges_fini(&stream->exchanges);
    *stream =
        (struct stream){.process = stream->process, .ring = stream->ring, .unit = stream->unit};
}
