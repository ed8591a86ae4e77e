// Timer samples, by function and by place. A function counts once in a sample, however often it is
// on the stack.
#include "totals/strand.h"

// Row 0 stands for code that belongs to no known function.
static struct total_samples *row_of(const struct tally *tally, uint64_t region)
{
    return TABLE_ROW(tally->tables, samples, 0, region);
}

static void add_to_total(const struct tally *tally, uint64_t region, uint64_t ticks)
{
    struct total_samples *row = row_of(tally, region);
    row->total_count++;
    row->total += ticks;
}

static bool is_open(const struct strand *strand, uint64_t region)
{
    uint64_t slot = map_get(&strand->slot_of_region, region);
    return slot && strand->slots.items[slot].open;
}

static void add_sample(const struct tally *tally, const struct record_SAMPLE *sample)
{
    struct strand *strand = tally->strand;
    struct total_samples *own = row_of(tally, sample->function);
    own->self_count++;
    own->self += sample->ticks;
    own->cut_count += !!sample->cut;
    if (sample->site) {
        struct total_sample_sites *site =
            TABLE_ROW(tally->tables, sample_sites, sample->site, sample->function);
        site->count++;
        site->self += sample->ticks;
    }

    if (!is_open(strand, sample->function))
        add_to_total(tally, sample->function, sample->ticks);
    VECTOR_EACH (caller, &strand->sampled_callers)
        if (!is_open(strand, *caller))
            add_to_total(tally, *caller, sample->ticks);
    strand->sampled_callers.count = 0;
    for (size_t i = SLOT_FIRST; i < strand->slots.count; i++) {
        const struct slot *slot = &strand->slots.items[i];
        if (slot->open && (slot->region == sample->function ||
                           tally->defs->regions.items[slot->region].role == ROLE_FUNCTION))
            add_to_total(tally, slot->region, sample->ticks);
    }
}

void samples_add_record(const struct tally *tally, const struct event_batch *batch,
                        const struct event *event)
{
    enum {
        MAX_CALLERS = 1024
    };
    struct strand *strand = tally->strand;
    if (event->kind == EVENT_SAMPLE)
        add_sample(tally, EVENT_FIELDS(batch, event, SAMPLE));
    else if (event->kind == EVENT_SAMPLE_CALLER && strand->sampled_callers.count < MAX_CALLERS)
        vector_push(&strand->sampled_callers,
                    (uint32_t)EVENT_FIELDS(batch, event, SAMPLE_CALLER)->function);
}
