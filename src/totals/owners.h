// Who really had the time that the events give to the innermost open region, the host.
//
// A host's self time is shared out as its timer samples are, among itself, Weft's own code and the
// untraced functions that it called. That ratio needs no prices, so it is taken here.
#pragma once

#include "totals/strand.h"
#include "totals/tree.h"

// `strand->sampled_frames` holds the sample's callers, and then its own function. `place` is the
// host's.
void owners_add_sample(const struct tally *tally, struct tree *tree, struct place place,
                       const struct record_SAMPLE *sample);

// Adds a row for each of the strand's slots that samples say something of, under `thread`.
void owners_store(const struct strand *strand, uint32_t thread, struct tables *tables);
