// One experiment's readings, a slice of time each, and what can be concluded from them.
//
// Neighbouring slices are alike, so errors come from the scatter between a few long batches of
// them, which grow with the series.
#pragma once

#include "base/vector.h"

#include <stdbool.h>
#include <stdint.h>

#define TREND_LEAST_READINGS 6

struct reading {
    uint32_t slice;
    double amount, total; // their ratio is the share
    double doubt;         // how far `amount` may be off in a way that scatter does not show
    double grain;         // what one more sample would have added to it
    double ticks, operations, bytes;
};

struct trend {
    VECTOR(struct reading) readings;
};

struct measure {
    struct reading sum;
    double share, error; // half of a 95% interval
    // The series is looked at again and again, so verdicts go by these wider bounds, of 99.8%.
    // They are infinite while the series is too short.
    double low, high;
};

void trend_add(struct trend *trend, struct reading reading);
struct measure trend_measure(const struct trend *trend);

// The slice from which the share has been clearly different for at least `hold` readings, or 0. At
// least `lead` readings, which is not 0, come before it.
uint32_t trend_find_change(const struct trend *trend, size_t lead, size_t hold);
// Takes out the readings from that slice on, and adds them to `rest` unless that is NULL.
void trend_cut(struct trend *trend, uint32_t slice, struct trend *rest);
void trend_fini(struct trend *trend);
