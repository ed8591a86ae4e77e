// What a client of the governor may still spend, which grows by its share of the budget.
#pragma once

#include <stdint.h>

struct monitor;

struct savings { // all zeroes is a new account
    double ticks;
    uint64_t filled_at;
};

struct savings_plan {
    double share;    // of the budget, which the run's debt cuts
    double first_ns; // what an account starts with, under the default budget or a larger one
    double most_ns;
};

// Without a budget, the share is one of the whole time.
void savings_fill(struct savings *savings, const struct monitor *monitor, struct savings_plan plan);
