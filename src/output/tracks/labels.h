// What exporters call the things on a track.
#pragma once

#include "output/tracks/tracks.h"

struct track_label {  // of a region that tells of a task
    uint32_t kind;    // TRACK_LIFE, TRACK_RUN or TRACK_AWAY
    uint32_t subject; // an entry, or an object
    uint32_t detail;  // a state, or the task's own track
    bool is_guess;
};

struct track_label track_label_of(const struct tracks *tracks, const struct event_batch *batch,
                                  const struct event *event);
uint64_t track_label_key(struct track_label label);

// Such as "inner sends", or NULL for a kind that is not known.
const char *traffic_describe(const struct record_TRAFFIC *traffic);

// The caller frees each of these.

// Such as "run worker #3" or "task blocked on mutex queue (unsure)".
char *track_label_text(const struct tracks *tracks, struct track_label label);
// Such as "mutex queue".
char *object_describe(const struct defs *defs, uint64_t object);
// Its file and line, or failing those its address; "" for site 0.
char *site_describe(const struct defs *defs, uint64_t site);
