// Tells a process's streams, and its agent, when a group of hooks is out and for how much unseen
// work each of its windows stands.
#pragma once

#include "format/vocabulary.h"

struct process;
struct stream;
struct window;

struct group_gaps {
    bool out;             // as the streams have been told
    double covered_until; // in progress: the time for which they have an estimate
    double open_ticks;    // the progress in the last window
    double unseen;        // calls for each one in that window; 0 unless it takes turns
};

struct gaps {
    struct group_gaps groups[GROUP_LIMIT];
};

// The group starts or stops taking turns.
void gaps_note_group(struct process *process, enum hook_group group, enum probe_state before,
                     enum probe_state after, uint64_t now);
void gaps_open_window(struct process *process, enum hook_group group);
// `window` is NULL if the gates never opened.
void gaps_close_window(struct process *process, enum hook_group group, const struct window *window);
// Tells the agent which groups are back. Call it once every gate is set.
void gaps_publish(struct process *process);

void gaps_begin_thread(struct stream *stream);
// Covers the time since the last window. Its counts have been reported.
void gaps_end_thread(struct stream *stream, uint64_t now);
