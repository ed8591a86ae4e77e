// Hot phases are sampled thinly and quiet ones in full, so one mean over the whole run would let a
// few long spans stand for millions of short ones. Each report of untraced spans is estimated from
// the samples since the last, and must fit into the time that the thread had for them.
#include "totals/estimate.h"
#include "totals/strand.h"

#define MAX_SAMPLED_KEYS 1024

static struct sample *find_sample(const struct strand *strand, uint64_t key)
{
    size_t number = map_get(&strand->sample_of_object, key);
    return number ? &strand->samples.items[number - 1] : NULL;
}

void sampled_add(struct strand *strand, uint64_t key, uint64_t began, bool stands_for_others)
{
    struct sample *sample = find_sample(strand, key);
    if (!sample) {
        if (strand->samples.count >= MAX_SAMPLED_KEYS)
            return;
        vector_push(&strand->samples, (struct sample){.since = began});
        map_put(&strand->sample_of_object, key, strand->samples.count);
        sample = vector_last(&strand->samples);
    }
    uint64_t ticks = strand_clock(strand) - began;
    sample->busy += ticks;
    if (!stands_for_others)
        return;
    if (sample->used)
        *sample = (struct sample){.since = sample->since, .busy = sample->busy};
    sample->count++;
    sample->ticks += ticks;
    sample->squares += (double)ticks * (double)ticks;
}

void sampled_exclude(struct strand *strand, uint64_t key, uint64_t ticks)
{
    struct sample *sample = find_sample(strand, key);
    if (sample)
        sample->busy += ticks;
}

bool sampled_estimate(struct strand *strand, uint64_t key, uint64_t spans, struct estimate *out)
{
    struct sample *sample = find_sample(strand, key);
    if (!sample || !sample->count)
        return false;
    uint64_t clock = strand_clock(strand);
    // Each way to take a lock has its own record, and those of one moment share the time.
    double room = clock == sample->since
                      ? sample->room_left
                      : fmax((double)clock - (double)sample->since - (double)sample->busy, 0);
    struct estimate estimate =
        estimate_from_sample(spans, sample->count, sample->ticks, sample->squares);
    *out = (struct estimate){fmin(estimate.sum, room), fmin(estimate.variance, room * room)};
    sample->room_left = room - out->sum;
    sample->since = clock;
    sample->busy = 0;
    sample->used = true;
    return true;
}
