// Groups of hooks that take turns. What a thread is seen to do in a window stands for what it does
// unseen in the gaps.
#pragma once

#include "totals/strand.h"
#include "totals/unseen.h"

void turns_free(struct turns *turns);
// HOOKS_OUT and HOOKS_IN.
void turns_add_record(const struct tally *tally, const struct event_batch *batch,
                      const struct event *event);

// Whether a gap may hide the release of such a lock just now.
bool turns_hide_release(const struct strand *strand, uint64_t type);

bool turns_have_begun(const struct strand *strand, enum hook_group group);
bool turns_are_out(const struct strand *strand, enum hook_group group);

// Whether the group has been in since that time of strand_clock().
bool turns_are_in_since(const struct strand *strand, uint64_t group, uint64_t clock);

// `count` calls of a group were seen, with `amount` of a figure in all. `id` is an object, a
// region or an entry, as the figure has it.
void turns_see(const struct tally *tally, uint64_t group, enum unseen_figure figure, uint64_t id,
               uint64_t count, double amount);

static inline uint64_t region_group(const struct tally *tally, uint64_t region)
{
    return tally->defs->regions.items[region].group;
}

// The group of the call that the thread is in.
static inline uint64_t current_group(const struct tally *tally)
{
    return region_group(tally, strand_region(tally->strand, tally->strand->frames.count - 1));
}
