// Calls into communication runtimes that have no events, but whose time was added up.
//
// That time has passed for the self time of their hosts, the regions that were innermost when they
// were made. It is moved to the calls' own region, so that they count as traced ones do. A CALLS
// record names a call site but no host, so the hosts are learnt from that site's traced calls and
// samples, and share the time as they have lately shared those.
#pragma once

#include "totals/strand.h"
#include "totals/tree.h"

void summed_free(struct summed *summed);

// A call of this region was made from the place `host`, and led to `node`.
void summed_see_host(const struct tally *tally, const struct tree *tree, uint32_t region,
                     struct place host, uint32_t node);

// A carried record began before the selection, and only samples say how much of it lay inside.
void summed_add_record(const struct tally *tally, struct tree *tree,
                       const struct record_CALLS *record);

// The place of the sample in `strand->sampled_frames`. If it fell inside such a call, that is the
// call's place, and its frames are changed to what they would be had the call been traced.
struct place summed_place_sample(const struct tally *tally, struct tree *tree,
                                 const struct record_SAMPLE *sample);

// Where a selection ends, no record has the calls since the last one, so samples stand in for it.
void summed_add_sampled(const struct tally *tally, struct tree *tree);

// After tree_prune().
void summed_move_nodes(struct strand *strand, const struct tree *tree, const uint32_t *moved);

// A last try to find the hosts, when the thread ends.
void summed_settle(const struct tally *tally, struct tree *tree);

// Adds to the profile's rows of `thread`, and corrects `states` for the time that found no host.
void summed_store(const struct defs *defs, const struct strand *strand, uint32_t thread,
                  uint64_t *states, struct tables *tables);
