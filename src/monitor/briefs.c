// A sum only grows, so it does not matter whether the thread or the monitor looks at it first:
// each record is the growth since the last.
#include "monitor/briefs.h"

#include "monitor/names.h"

static struct brief_sum *seen_sum(struct stream *stream, size_t index)
{
    if (!stream->briefs_seen)
        stream->briefs_seen = memory_zeroed(RING_BRIEFS, sizeof *stream->briefs_seen);
    return &stream->briefs_seen[index];
}

static void report_growth(struct monitor *monitor, struct stream *stream, struct brief_sum *seen,
                          const struct brief_sum *sum)
{
    if (sum->serial != seen->serial || sum->waits <= seen->waits || sum->cycles < seen->cycles ||
        sum->bytes < seen->bytes)
        return;
    struct process *process = stream->process;
    uint64_t fields[] = {names_object(monitor, process, sum->key & TALLY_OBJECT_MASK),
                         names_call_site(monitor, process, sum->site),
                         sum->waits - seen->waits,
                         (sum->cycles >> CYCLES_PER_TICK_BITS) -
                             (seen->cycles >> CYCLES_PER_TICK_BITS),
                         names_api(monitor, process, (sum->key >> TALLY_API_SHIFT) - 1, 0, 0),
                         sum->bytes - seen->bytes};
    *seen = *sum;
    charge_timed(monitor, stream, fields[4], fields[2]);
    stack_put_record(&stream->stack, EVENT_LOCK_BRIEF, fields, COUNT_OF(fields));
}

void briefs_apply(struct monitor *monitor, struct stream *stream, uint32_t index, bool last,
                  const union raw_slot *following)
{
    if (index >= RING_BRIEFS)
        return;
    struct brief_sum *seen = seen_sum(stream, index), sum;
    memcpy(&sum, following, sizeof sum);
    if (sum.serial > seen->serial)
        *seen = (struct brief_sum){.serial = sum.serial};
    report_growth(monitor, stream, seen, &sum);
    if (last)
        *seen = (struct brief_sum){.serial = sum.serial + 1};
}

void briefs_collect(struct monitor *monitor, struct stream *stream)
{
    for (size_t i = 0; stream->ring->tallied && i < RING_BRIEFS; i++) {
        const volatile struct brief_sum *live = &stream->ring->briefs[i];
        struct brief_sum sum = {.serial = live->serial};
        sum.key = live->key;
        sum.site = live->site;
        sum.cycles = live->cycles;
        sum.waits = live->waits;
        sum.bytes = live->bytes;
        if (sum.key && live->serial == sum.serial)
            report_growth(monitor, stream, seen_sum(stream, i), &sum);
    }
}
