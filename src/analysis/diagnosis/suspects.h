// Findings come about in three steps. suspects.c picks the likeliest problems from the critical
// path and the waits, a replay tells what mending each would gain, and findings.c puts those that
// are worth it into words.
#pragma once

#include "analysis/diagnosis/inquiry.h"

#define LEAST_GAIN 0.05 // as a share of the span
#define LEAST_GAIN_S 0.01
#define OWNER_ALL UINT32_MAX

enum suspicion {
    SUSPECT_IMBALANCE,
    SUSPECT_SERIAL,
    SUSPECT_LOCK,
    SUSPECT_IO,
    SUSPECT_OVERHEAD,
};

struct suspect {
    enum suspicion kind;
    double hope;            // about the most ticks that it can gain
    uint32_t owner;         // or OWNER_ALL
    size_t threads;         // that could share serial work
    struct contention lock; // with its namesakes in other processes added
    const struct scenario *scenario;
};

struct suspects {
    struct suspect items[LANES - LANE_FIRST_FREE];
    size_t count;
};

// Sets up their scenarios from LANE_FIRST_FREE on.
void suspects_choose(const struct inquiry *inquiry, struct suspects *out,
                     struct scenario *scenarios);
// hang.c: whether a run that was killed had come to a halt. If so, it fills in the row.
bool hang_find(struct inquiry *inquiry, struct finding_row *row);
void findings_fill(struct inquiry *inquiry, const struct suspects *suspects,
                   const struct scenario *scenarios);
