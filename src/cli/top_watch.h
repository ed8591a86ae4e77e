// Follows a recording as its monitors store their totals. It only reads those files, so watching
// costs the job nothing.
#pragma once

#include "analysis/glance.h"

#define WATCH_REPORTS 3

struct watch {
    const char *path;
    struct report *reports[WATCH_REPORTS]; // the latest first; the later ones may be NULL
    uint64_t stamp;                        // of the files, when the latest was read
    double read_at_s, reading_s;
};

double watch_clock_s(void);

bool watch_open(struct watch *watch, const char *path, struct weft_error *err);
// Reads the recording again if it has changed, and sets `changed` if so.
bool watch_update(struct watch *watch, bool *changed, struct weft_error *err);
// It holds until the next update. Once the run is over, it is always since the start.
void watch_glance(const struct watch *watch, bool since_start, struct glance *out);
void watch_fini(struct watch *watch);
