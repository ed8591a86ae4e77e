// Carries out what the user asks of a running recording (monitor/control_file.h).
#pragma once

#include "monitor/choice.h"

struct monitor;

enum pin { // the user's word on a probe, which the governor does not overrule
    PIN_NONE,
    PIN_ON,
    PIN_OFF,
};

struct pin_rule {
    struct choice choice; // of one glob
    enum pin pin;
};

struct control { // all zeroes before the first look
    int folder_fd;
    bool has_looked;
    uint64_t due_ns, inode, offset;
    VECTOR(struct pin_rule) rules; // the last that matches holds
    uint64_t budget_since;         // ticks; 0 while it has not been changed
    double budget_sum;             // ppm times ticks, up to then
};

// Returns at once unless a look is due. True if there are answers, for which a sender waits.
bool control_look(struct monitor *monitor);
// Puts the mean budget up to `end` into the definitions.
void control_report(struct monitor *monitor, uint64_t end);

// pins.c

// Returns how many probed functions match.
size_t pins_count(struct monitor *monitor, const struct pin_rule *rule);
// Moves the probes of all processes towards what the rules say.
void pins_enforce(struct monitor *monitor);
