#include "monitor/exchanges.h"

#include "monitor/names.h"

static uint32_t region_of_key(struct monitor *monitor, struct stream *stream, uint64_t key)
{
    return names_api(monitor, stream->process, (uint32_t)(key >> CALL_KEY_API_SHIFT) - 1,
                     key & RAW_WORD_MASK, 0);
}

// NULL while the entry is free.
static struct calls_seen *seen_at(struct monitor *monitor, struct stream *stream, size_t index)
{
    uint64_t key = *(volatile uint64_t *)&stream->ring->call_sums[index].key;
    if (!key)
        return NULL;
    if (!stream->exchanges.calls)
        stream->exchanges.calls = memory_zeroed(CALL_SUMS, sizeof(struct calls_seen));
    struct calls_seen *seen = &stream->exchanges.calls[index];
    seen->region = seen->region ? seen->region : region_of_key(monitor, stream, key);
    if (seen->region && key & RAW_WORD_MASK && !(key & CALL_KEY_INNER))
        map_put(&stream->process->summed_calls, key & RAW_WORD_MASK, seen->region);
    return seen->region ? seen : NULL;
}

double exchanges_read(struct monitor *monitor, struct stream *stream)
{
    double all = 0;
    for (size_t i = 0; stream->ring->exchanged && i < CALL_SUMS; i++) {
        uint64_t calls = *(volatile uint64_t *)&stream->ring->call_sums[i].calls;
        struct calls_seen *seen = calls ? seen_at(monitor, stream, i) : NULL;
        if (!seen || calls <= seen->charged)
            continue;
        uint64_t fresh = calls - seen->charged,
                 spins = stream->ring->call_sums[i].spins - seen->spins;
        spins = spins < fresh ? spins : fresh;
        charge_exchanged(monitor, stream, seen->region, fresh, fresh - spins);
        seen->spins += spins;
        all += (double)(calls - seen->charged);
        seen->charged = calls;
    }
    return all;
}

// `sums` are the calls and the cycles, and `loop` its span and how long ago it ended.
static void report_calls(struct monitor *monitor, struct stream *stream, size_t index,
                         union raw_slot sums, union raw_slot loop)
{
    struct calls_seen *seen = seen_at(monitor, stream, index);
    if (!seen)
        return;
    if (sums.words[0] <= seen->reported || sums.words[1] < seen->reported_cycles) {
        if (!loop.words[0])
            return;
        sums = (union raw_slot){
            .words = {seen->reported, seen->reported_cycles}}; // only the loop is news
    }
    uint64_t fields[] = {seen->region,
                         sums.words[0] - seen->reported,
                         (sums.words[1] >> CYCLES_PER_TICK_BITS) -
                             (seen->reported_cycles >> CYCLES_PER_TICK_BITS),
                         (stream->ring->call_sums[index].key & CALL_KEY_INNER) != 0,
                         loop.words[0] >> CYCLES_PER_TICK_BITS,
                         loop.words[1] >> CYCLES_PER_TICK_BITS};
    seen->reported = sums.words[0];
    seen->reported_cycles = sums.words[1];
    stack_put_record(&stream->stack, EVENT_CALLS, fields, COUNT_OF(fields));
}

void exchanges_end_loop(struct monitor *monitor, struct stream *stream, uint32_t index,
                        const union raw_slot *following)
{
    if (index < CALL_SUMS)
        report_calls(monitor, stream, index, following[0], following[1]);
}

static void report_traffic(struct monitor *monitor, struct stream *stream,
                           const struct traffic_sum *sum, const struct traffic_sum *before)
{
    uint32_t region = region_of_key(monitor, stream, sum->call_key);
    union traffic_shape shape = sum->shape;
    if (!region || shape.kind >= TRAFFIC_KIND_LIMIT || shape.size_class >= SIZE_CLASS_LIMIT)
        return;
    uint32_t window = shape.has_window ? ranks_window(monitor, stream->process, sum->scope) : 0;
    uint64_t fields[] = {region,
                         shape.kind,
                         shape.has_window
                             ? monitor->defs.windows.items[window].communicator
                             : ranks_communicator(monitor, stream->process, sum->scope),
                         window,
                         shape.operation,
                         shape.peer,
                         shape.size_class,
                         sum->count - before->count,
                         sum->bytes - before->bytes,
                         sum->received - before->received,
                         sum->low,
                         sum->high,
                         (sum->call_key & CALL_KEY_INNER) != 0};
    stack_put_record(&stream->stack, EVENT_TRAFFIC, fields, COUNT_OF(fields));
}

void exchanges_put_traffic(struct monitor *monitor, struct stream *stream,
                           const union raw_slot *following)
{
    struct traffic_sum one;
    memcpy(&one, following, sizeof one);
    report_traffic(monitor, stream, &one, &(struct traffic_sum){0});
}

void exchanges_report(struct monitor *monitor, struct stream *stream)
{
    const struct ring *ring = stream->ring;
    if (!ring->exchanged)
        return;
    for (size_t i = 0; i < CALL_SUMS; i++) {
        const volatile struct call_sum *live = &ring->call_sums[i];
        uint64_t calls = live->calls;
        if (calls)
            report_calls(monitor, stream, i, (union raw_slot){.words = {calls, live->cycles}},
                         (union raw_slot){0});
    }
    size_t used = monitor->options->budget_ppm ? ring->traffic.used : 0;
    used = used < TRAFFIC_SUMS ? used : TRAFFIC_SUMS;
    vector_extend(&stream->exchanges.traffic, used);
    for (size_t i = 0; i < used; i++) {
        struct traffic_sum *seen = &stream->exchanges.traffic.items[i];
        // The thread raises the count last, so whatever this misses shows in the next record.
        uint64_t count = *(const volatile uint64_t *)&ring->traffic.entries[i].count;
        atomic_thread_fence(memory_order_acquire);
        struct traffic_sum sum = ring->traffic.entries[i];
        sum.count = count;
        if (sum.count <= seen->count || sum.bytes < seen->bytes || sum.received < seen->received)
            continue;
        report_traffic(monitor, stream, &sum, seen);
        *seen = sum;
    }
}

void exchanges_publish_spells(struct monitor *monitor)
{
    struct spells *spells = &monitor->shared.session->spells;
    double per_ns = clock_cycles_per_ns(monitor->clock);
    uint64_t now_ns = clock_ns(CLOCK_REALTIME), now = clock_cycles();
    spells->length_cycles = whole_number(per_ns * SPELL_NS);
    spells->number = now_ns / SPELL_NS;
    spells->cycles = now - whole_number(per_ns * (double)(now_ns % SPELL_NS));
}

void exchanges_fini(struct exchanges_seen *seen)
{
    free(seen->calls);
    vector_fini(&seen->traffic);
}
