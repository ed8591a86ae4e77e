// The inside of the check on the user's rules. The replay picks out the events that a rule names,
// and they are then judged in the order of time.
#pragma once

#include "analysis/check/inspection.h"

struct occurrence { // an event, as a rule sees it
    enum verb verb;
    enum defs_table table; // that names it, or 0
    uint32_t id;
    double traits[TRAIT_NAME]; // NAN for what it lacks
};

struct hit {                 // the fields of a step
    uint64_t key;            // what it has in common with the events that it relates to
    uint32_t rule, patterns; // a bit for each alternative that fits, but for the locks held
    uint32_t id;
    uint8_t side, verb, table;
    double peer, tag; // for its description
    double amount;
};

struct sighting {
    struct scene at;
    struct hit hit;
};

struct rule_doubts {
    const char *breach; // why what looks like a breach may be none
    const char *pass;   // why a breach may not show
};

struct judge {
    const struct rules *rules;
    struct map fits;              // a glob's address, a table and an id -> 1 if it matches, else 2
    struct map *states;           // by rule: key -> struct state
    uint64_t (*seen)[SIDE_LIMIT]; // by rule
    struct rule_doubts *doubts;   // by rule
    bool uses[VERB_LIMIT];
};

// sightings.c
bool sightings_name_fits(struct inspection *inspection, const char *glob, enum defs_table table,
                         uint32_t id);
// Whether the locks that its thread holds let one of its alternatives apply.
bool sightings_confirm(struct inspection *inspection, const struct sighting *sighting);
const char *sightings_describe(struct inspection *inspection, const struct sighting *sighting);

// blind_spots.c
struct blind_spots {
    const char *misses; // why an event that fits may be absent from the stored part of the run
    const char *excess; // why one that seems to fit may not
};
struct blind_spots blind_spots_of(struct inspection *inspection, const struct event_choice *event);
