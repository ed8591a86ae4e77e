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

void samples_add(const struct tally *tally, const struct record_SAMPLE *sample)
{
    const struct strand *strand = tally->strand;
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

    VECTOR_EACH (frame, &strand->sampled_frames)
        if (!strand->slots.items[frame->slot].open)
            add_to_total(tally, frame->region, sample->ticks);
    VECTOR_EACH (slot, &strand->open_slots) {
        uint32_t region = strand->slots.items[*slot].region;
        if (region == sample->function || tally->defs->regions.items[region].role == ROLE_FUNCTION)
            add_to_total(tally, region, sample->ticks);
    }
}
