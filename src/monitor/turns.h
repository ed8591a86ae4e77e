// Opens the gates of the probes that take turns, in short windows at random times.
//
// A round is a few windows in a row, each for a share of the probes, so that no window slows the
// program much. Rounds follow a schedule that depends only on the time of day: a process that can
// afford fewer takes some of those of one that can afford more, so their windows overlap.
#pragma once

#include "format/vocabulary.h"

struct monitor;
struct process;
struct stream;

struct group_turns {
    bool out;             // as the streams have been told
    double covered_until; // in progress: the time for which they have an estimate
    double open_ticks;    // the progress in the last window
    double seen_before;   // its calls up to its latest window
};

struct turns {
    uint64_t due;   // the next round's start, or the open window's end; 0 when none is planned
    unsigned level; // rounds are 2 to this power times the least gap apart
    unsigned shifts, open_shift; // the latter is 0 between rounds, and else counts from 1
    bool is_open;
    uint64_t opened_at, window_ticks, credited_at;
    uint64_t working_ticks; // the monitor's time in this round so far
    double credit;
    double peak_slowdown; // lately, if every gate were open
    double round_ticks;   // the monitor's time for a round
    double forecast;      // the cost for each tick, over all threads
    struct group_turns groups[GROUP_LIMIT];
};

// The start of the first round after `after_ns`, in the same clock.
uint64_t turns_schedule(uint64_t after_ns, unsigned level);

// Closes the open window, if its time is up.
void turns_close(struct monitor *monitor, struct process *process);
// Opens a window if one is due. Returns when there is more to do; UINT64_MAX if never.
uint64_t turns_open(struct monitor *monitor, struct process *process);

// Tells the streams that a group of hooks starts or stops taking turns.
void turns_note_group(struct process *process, enum hook_group group, enum probe_state before,
                      enum probe_state after, uint64_t now);
// Tells the agent which groups are back. Call it once every gate is set.
void turns_publish(struct process *process);
void turns_begin_thread(struct stream *stream);
// Covers the time since the last window. Its counts have been reported.
void turns_end_thread(struct stream *stream, uint64_t now);
