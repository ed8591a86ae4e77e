// Decides when the probes that take turns get their windows, and for how long.
//
// A round is a few windows in a row, each for a shift of the probes, so that no window slows the
// program much. Rounds follow a random schedule that depends only on the time of day: a process
// that can afford fewer takes some of those of one that can afford more, so their windows overlap.
#pragma once

#include "monitor/window.h"

#define TURNS_MAX_SHIFTS 14

struct shift {
    enum window_kind kind;
    uint32_t first, end; // in the roster
};

struct turns {
    VECTOR(uint32_t) roster; // the probes of this round
    struct shift shifts[TURNS_MAX_SHIFTS];
    unsigned shift_count, counting_shifts;
    unsigned next_shift; // 0 between rounds

    uint64_t due;   // the next round's start, or the open window's end; 0 when none is planned
    unsigned level; // rounds are 2 to this power times the least gap apart
    uint64_t window_ticks, credited_at;
    double credit;
    double peak_slowdown; // lately, if every gate were open
    double round_ns;      // the monitor's CPU time for a round
    double forecast;      // the cost for each tick, over all threads
};

// The start of the first round after `after_ns`, in the same clock.
uint64_t turns_schedule(uint64_t after_ns, unsigned level);

// Closes the open window, if its time is up.
void turns_close(struct monitor *monitor, struct process *process);
// Opens a window if one is due. Returns when there is more to do; UINT64_MAX if never.
uint64_t turns_open(struct monitor *monitor, struct process *process);
