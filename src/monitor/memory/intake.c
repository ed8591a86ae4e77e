// From an access to its granules, through the thread's array, into the recording.
#include "monitor/memory/books.h"
#include "monitor/memory/threads.h"

#include <math.h>
#include <xxhash.h>

// An array is emptied this often, so that its counts can be placed in time.
#define SPILLS_A_RUN 128
#define LEAST_SPILL_GAP_NS 4e6
#define SPILL_GAP_NS_A_COUNTER 15e3 // or a large array would never fill
#define MOST_SPILL_GAP_NS 5e8
#define MOST_STRIPES (1u << 20) // of one access
#define KEPT_RUNS 4096

void memory_start(struct monitor *monitor)
{
    if (!monitor->options->memory.on)
        return;
    monitor->memory = NEW(struct run_memory);
    monitor->shared.session->places_accesses = true;
    watches_start(monitor);
}

struct thread_memory *memory_of_thread(struct monitor *monitor, struct stream *stream)
{
    if (!stream->memory) {
        stream->memory = NEW(struct thread_memory);
        stream->memory->stream = stream;
        stream->memory->shift = monitor->options->memory.shift;
    }
    return stream->memory;
}

uint32_t intake_window(struct monitor *monitor, uint32_t window)
{
    vector_extend(&monitor->memory->windows, (size_t)window + 1);
    struct known_window *known = &monitor->memory->windows.items[window];
    if (!known->datum)
        known->datum = defs_add(&monitor->defs, DEFS_DATUM,
                                &(struct def_datum){.kind = DATUM_WINDOW, .window = window});
    return known->datum;
}

uint32_t intake_spot(struct monitor *monitor, const struct def_spot *spot)
{
    struct map *known = &monitor->memory->spots;
    struct def_spot numbers = *spot;
    numbers.field = NULL;
    uint64_t key = XXH3_64bits(&numbers, sizeof numbers);
    if (!map_get(known, key))
        map_put(known, key, defs_add(&monitor->defs, DEFS_SPOT, spot));
    return (uint32_t)map_get(known, key);
}

static void spill(void *state, const struct access_counter *counter)
{
    const struct thread_memory *own = state;
    struct stack *stack = &own->stream->stack;
    const uint64_t fields[] = {counter->subject[0] >> 32,
                               (uint32_t)counter->subject[0],
                               (uint8_t)counter->subject[1],
                               counter->subject[1] >> 8,
                               own->shift,
                               counter->first,
                               counter->end - counter->first,
                               counter->each,
                               counter->accesses,
                               counter->bytes,
                               counter->ticks,
                               stack->time - counter->since,
                               stack->time - counter->until};
    stack_put_record(stack, EVENT_MEMORY_COUNT, fields, COUNT_OF(fields));
}

static void empty_array(struct thread_memory *own)
{
    if (own->spill_at)
        counter_array_empty(own->array);
    own->spill_at = 0;
}

static void ready_array(struct monitor *monitor, struct thread_memory *own, uint64_t now)
{
    if (!own->array)
        own->array = counter_array_new(monitor->options->memory.counters, spill, own);
    empty_array(own);
    double per_ns = monitor->governor.ticks_per_ns;
    double least_ns =
        fmax(LEAST_SPILL_GAP_NS, SPILL_GAP_NS_A_COUNTER * monitor->options->memory.counters);
    double gap = fmax((double)now / SPILLS_A_RUN, least_ns * per_ns);
    own->spill_at = now + 1 + (uint64_t)fmin(gap, MOST_SPILL_GAP_NS * per_ns);
}

// The access itself is counted with the first run.
static inline void count_runs(struct monitor *monitor, struct thread_memory *own,
                              const struct touch *touch, const struct granule_run *runs,
                              size_t count)
{
    uint64_t now = own->stream->stack.time;
    if (now >= own->spill_at)
        ready_array(monitor, own, now);
    uint64_t kind = touch->source * TOUCH_OPERATION_LIMIT + touch->operation;
    struct access_counter counter = {
        .subject = {(uint64_t)touch->datum << 32 | touch->owner, (uint64_t)touch->node << 8 | kind},
        .each = 1,
        .accesses = 1,
        .bytes = touch->bytes,
        .ticks = touch->ticks,
        .since = now,
        .until = now};
    for (const struct granule_run *run = runs; run < runs + count; run++) {
        counter.first = run->first;
        counter.end = run->end;
        counter_array_add(own->array, &counter);
        counter.accesses = counter.bytes = counter.ticks = 0;
    }
    own->runs_counted += source_is_rma(touch->source) ? count : 0;
}

struct shape { // of an access, from the start of its object's first page
    const struct stripe *stripes;
    size_t count;
};

// False if the access has too many pieces. Then its first byte stands for them.
static bool add_granules(struct granule_runs *runs, struct shape shape, struct byte_range range,
                         unsigned shift)
{
    size_t before = runs->count, i = 0;
    while (i < shape.count && granules_add(runs, shape.stripes[i], range, shift))
        i++;
    if (i == shape.count)
        return true;
    runs->count = before;
    granules_add(runs, (struct stripe){shape.stripes->offset, 1, 1, 0}, range, shift);
    return false;
}

static void choose_by_watches(struct monitor *monitor, struct thread_memory *own,
                              struct touch *touch, struct shape shape)
{
    struct run_memory *run = monitor->memory;
    const struct def_datum *datum = &monitor->defs.data.items[touch->datum];
    uint32_t of_window =
        datum->kind == DATUM_WINDOW ? watches_of_window(monitor, (uint32_t)datum->window) : 0;
    for (size_t i = 0; (touch->watches | of_window) >> i && i < run->watch_count; i++) {
        if (!((touch->watches | of_window) >> i & 1) ||
            !watch_admits(monitor, i, own->stream, touch))
            continue;
        struct byte_range range = {0, DATA_OFFSET_LIMIT};
        if (!(touch->watches >> i & 1)) // else its source has tested the range
            range = (struct byte_range){run->specs[i].begin, run->specs[i].end};
        size_t before = run->runs.count;
        if (!add_granules(&run->runs, shape, range, own->shift))
            touch->source = SOURCE_RMA_VAGUE;
        if (touch->source == SOURCE_RMA_VAGUE && (range.begin || range.end < DATA_OFFSET_LIMIT))
            watch_doubt_all(monitor, i, "the offsets of some accesses are not known");
        if (run->runs.count > before && !watch_count(monitor, i, own->stream, touch->source))
            run->runs.count = before;
    }
}

static void count_access(struct monitor *monitor, struct thread_memory *own, struct touch *touch,
                         struct shape shape)
{
    struct granule_runs *runs = &monitor->memory->runs;
    runs->count = 0;
    if (monitor->memory->watch_count) {
        choose_by_watches(monitor, own, touch, shape);
    } else {
        if (!add_granules(runs, shape, (struct byte_range){0, DATA_OFFSET_LIMIT}, own->shift))
            touch->source = SOURCE_RMA_VAGUE;
        if (!runs->count) // it has no bytes, and still counts
            vector_push(runs, (struct granule_run){0, 0});
    }
    if (runs->count > 1)
        granules_settle(runs);
    if (runs->count)
        count_runs(monitor, own, touch, runs->items, runs->count);
    if (runs->capacity > KEPT_RUNS && runs->count < runs->capacity / 16)
        vector_fini(runs);
}

void intake_touch(struct monitor *monitor, struct stream *stream, const struct touch *touch)
{
    if (stream->process->silent || !stream->tid)
        return;
    struct touch copy = *touch;
    uint64_t begin = datum_phase(monitor->defs.data.items[touch->datum].address) + touch->offset;
    const struct stripe whole = {(int64_t)begin, touch->bytes ? touch->bytes : 1, 1, 0};
    count_access(monitor, memory_of_thread(monitor, stream), &copy, (struct shape){&whole, 1});
}

static uint32_t window_of_key(struct monitor *monitor, struct stream *stream, uint64_t key)
{
    struct known_key *known = &stream->exchanges.latest[true];
    if (known->key != key)
        *known = (struct known_key){key, ranks_window(monitor, stream->process, key)};
    return known->id;
}

void memory_take_stripe(struct monitor *monitor, struct stream *stream, uint32_t id,
                        uint64_t offset, const union raw_slot *following)
{
    if (!monitor->memory)
        return;
    struct thread_memory *own = memory_of_thread(monitor, stream);
    union stripe_tag tag = {.id = id};
    struct stripe stripe = {(int64_t)offset, following[0].words[1] & STRIPE_MOST_BYTES,
                            tag.repeats ? following[1].words[0] : 1,
                            (int64_t)following[1].words[1]};
    own->stripes_taken++;
    own->stripe_bytes += stripe.bytes * stripe.count;
    own->is_vague |= tag.is_vague || own->stripes.count == MOST_STRIPES;
    if ((tag.continues || own->stripes.count) && own->stripes.count < MOST_STRIPES)
        vector_push(&own->stripes, stripe);
    if (tag.continues)
        return;
    struct shape shape = own->stripes.count ? (struct shape){own->stripes.items, own->stripes.count}
                                            : (struct shape){&stripe, 1};
    if (own->is_vague) {
        stripe = (struct stripe){shape.stripes->offset, 1, 1, 0};
        shape = (struct shape){&stripe, 1};
    }
    struct touch touch = {
        .datum = intake_window(monitor, window_of_key(monitor, stream, following[0].words[0])),
        .owner = (uint32_t)(following[0].words[1] >> STRIPE_BYTES_BITS),
        .bytes = own->stripe_bytes,
        .operation = tag.operation,
        .source = own->is_vague ? SOURCE_RMA_VAGUE : SOURCE_RMA};
    if (!stream->process->silent)
        count_access(monitor, own, &touch, shape);
    own->stripes.count = own->stripe_bytes = 0;
    own->is_vague = false;
}

static void settle_accounts(struct monitor *monitor, struct thread_memory *own)
{
    if (own->stripes_taken)
        charge_touches(monitor, own->stream, (double)own->stripes_taken, (double)own->runs_counted);
    own->stripes_taken = own->runs_counted = 0;
}

void memory_tend_thread(struct monitor *monitor, struct stream *stream, uint64_t now)
{
    if (!monitor->memory)
        return;
    watches_publish(monitor);
    if (!stream->memory)
        return;
    settle_accounts(monitor, stream->memory);
    if (now >= stream->memory->spill_at)
        empty_array(stream->memory);
}

void memory_spill_all(struct monitor *monitor, struct stream *stream)
{
    memory_tend_thread(monitor, stream, UINT64_MAX);
}

void memory_end_thread(struct monitor *monitor, struct stream *stream)
{
    if (!monitor->memory)
        return;
    // A window that nobody touched has been found all the same.
    if (monitor->memory->watch_count && stream->tid == (uint32_t)stream->process->pid)
        for (uint32_t window = 1; window < monitor->defs.windows.count; window++)
            watches_of_window(monitor, window);
    watches_publish(monitor);
    if (!stream->memory)
        return;
    counter_array_free(stream->memory->array);
    vector_fini(&stream->memory->stripes);
    free(stream->memory);
    stream->memory = NULL;
}
