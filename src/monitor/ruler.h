// Measures how much windows really slow a process, which prices only predict.
//
// The ruler is some calls that are counted both in a window and in another just before it. They
// come more slowly in the first by just as much as the program runs more slowly, whatever the
// cause. A few windows of a bursty program say little, so the prices keep their say until the
// measurements agree.
#pragma once

#define RULER_LEAST_CALLS 4 // in a window, to say anything

struct ruler_reading {     // in calls
    double expected, seen; // at the rate from before, and as they came
    double priced,
        applied; // what the prices alone, and the delay that was applied, would take away
};

struct ruler { // all zeroes is a fresh one
    struct ruler_reading sum;
    double seen_squares, expected_squares, products;
    double surprise_squares; // of what each reading had beyond its prices
    double windows;
    double own_doubt; // of the rate from before, as a share, if counting disturbs that too
};

void ruler_add(struct ruler *ruler, struct ruler_reading reading);

// What to multiply the prices of calls in windows by.
double ruler_price_factor(const struct ruler *ruler);

struct correction {
    double factor; // for the rates that were worked out so far
    double trust;  // how much of it is measured, from 0 to 1
    double doubt;  // of that part, as a share; half a 95% interval
};
struct correction ruler_correction(const struct ruler *ruler);
