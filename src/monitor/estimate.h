// Estimates how often a function was called, from short windows in which its calls were counted.
//
// Time here is the program's own: it leaves out what the counting added. The calls in a gap are
// taken to come at the mean rate of the windows on its two sides.
#pragma once

#include <stdbool.h>

struct estimate { // all zeroes is a fresh one
    double calls, variance, doubt;
    double until;         // the end of the last window
    double rate;          // in it
    double rate_doubt;    // as a share of the rate
    double reach;         // how far that rate may be trusted; negative when there is none
    double peak, gap_sum; // the highest rate, and all gaps
    unsigned windows;
};

struct window {
    double begin, end;
    double calls;
    double slowdown;        // from counting, which has been taken out of the times
    double priced_slowdown; // had none of its price been hidden
};

// Starts a spell of turns. Just before it the calls came at `rate`, and had for `lasted`; a
// negative `lasted` says that nothing is known.
void estimate_begin(struct estimate *estimate, double time, double rate, double lasted);
void estimate_add(struct estimate *estimate, struct window window);
// Ends the spell, taking the last rate to have held. False if there was none to go by.
bool estimate_end(struct estimate *estimate, double time);

// How far off, as a share, a rate may be once this slowdown has been taken out by the prices.
double estimate_price_doubt(double slowdown);
// The same for a window's rate, with what else differs in a window.
double estimate_window_doubt(struct window window);
// The standard error from where the windows happened to fall.
double estimate_scatter(const struct estimate *estimate);
// A bound on the error from the slowdown in windows. For the share `trust` of it, a measurement of
// that slowdown with this doubt has taken the prices' place.
double estimate_doubt(const struct estimate *estimate, double trust, double measured_doubt);
