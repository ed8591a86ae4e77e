// The functions and the groups of hooks that one process has used: how often each is called, which
// state it is in, and the estimate of the calls that went unseen.
#pragma once

#include "base/vector.h"
#include "format/event.h"
#include "monitor/control.h"
#include "monitor/estimate.h"
#include "monitor/levers.h"
#include "monitor/ruler.h"

struct module_file;
struct monitor;
struct process;
struct stream;

struct probe {
    uint32_t region;  // 0 for a group, whose number is its index
    uint32_t account; // once it has been limited: the index plus one
    uint32_t first_lever, lever_count;
    enum probe_state state;
    enum probe_state best, worst; // that it can be given
    bool is_dear, is_shunted;     // see struct lever
    bool leaving;                 // it starts on its turns once the agent has taken it out
    bool named;
    enum pin pin;
    bool is_parked; // it is out on the user's word, and can come back
    uint8_t demotions;
    uint64_t changed_at;
    double samples;

    double calls;                   // since the governor last looked
    double burst_rate, window_rate; // in that time, and in its last window
    double recent, rate;            // calls lately, and for each tick of the program's own time
    double seen_calls, seen_cost;   // a group's, lately: they give its price
};

// The calls of one function or of one region of a group. A function's counter has the same index.
// One of no region counts the calls of a group's hooks.
struct account {
    uint32_t region, probe, row;
    enum probe_state state;
    uint64_t since;            // when its row's times were last brought up to date
    uint64_t seen;             // calls, whether counted or traced
    uint64_t mark, spell_mark; // `seen` when a window, and when this spell of turns, began
    uint64_t seen_in_turns;    // in earlier spells
    uint64_t blind_ticks, blind_reported; // of this spell, while it has no estimate
    struct estimate estimate;
    bool is_lent; // to the search, which reads `seen` and pays for the calls itself
};

struct region_use {
    uint32_t traced;         // calls in the batch that is being read
    uint32_t probe, account; // indices plus one
};

struct probes {
    VECTOR(struct probe) all; // the groups, then the functions
    VECTOR(struct account) accounts;
    VECTOR(struct region_use) uses; // by region
    size_t in_turns;
    double lost_ticks;      // what turns have added to its time, and time stopped or not measured
    uint64_t skipped_until; // time with measuring off has been added to them up to here
    double samples;
    double steady_calls;    // counted ones, of functions that take no turns
    struct ruler rulers[2]; // for windows of functions, and of groups
};

// Counts the batch's traced calls, and returns those of functions that are meant to be traced.
size_t probes_add_events(struct monitor *monitor, struct process *process,
                         const struct event_batch *batch);
// Calls into a runtime that were only counted, and what they cost.
void probes_add_tallied(struct monitor *monitor, struct process *process, uint32_t region,
                        uint64_t calls, double cost);

// Once one of these has taken turns, its pairing and its counts for each peer are lost for good. So
// are the number of tasks, and who made them.
static inline bool group_keeps_books(size_t group)
{
    return (group >= GROUP_MESSAGE && group <= GROUP_RMA) || group == GROUP_TASK_LIFE;
}

static inline bool probes_group_takes_turns(const struct probes *probes, enum hook_group group)
{
    return group < probes->all.count && probes->all.items[group].state == PROBE_TURNS;
}

// The time that the process would have taken to get this far without the turns.
static inline double probes_progress(const struct probes *probes, uint64_t now)
{
    return (double)now - probes->lost_ticks;
}

// Calls that are made with measuring off are not to be estimated either.
void probes_skip_silence(struct process *process, uint64_t now);

// The thread was found in this function itself.
void probes_add_sample(struct probes *probes, uint32_t region);
// Whether the function's calls may have gone untraced.
bool probes_were_limited(const struct probes *probes, uint32_t region);
// Whether they go untraced just now.
bool probes_are_limited(const struct probes *probes, uint32_t region);

// What one of a function's calls costs, in calls of an ordinary function's cell.
static inline double probe_weight(const struct probe *probe)
{
    return probe->is_dear ? 2.5 : 1;
}

// Orders the change. See lever_take_out() for `may_shunt`.
void probe_change(struct monitor *monitor, struct process *process, struct probe *probe,
                  enum probe_state state, bool may_shunt, uint64_t now);
// For one that takes turns: it gets no more windows.
void probe_park(struct monitor *monitor, struct process *process, struct probe *probe,
                uint64_t now);
void probe_steer(struct process *process, const struct probe *probe, enum fork_way way);
void probe_swing(struct process *process, const struct probe *probe, bool open);
// Whether its gates are as they were last swung.
bool probe_is_set(const struct process *process, const struct probe *probe);
// After the agent's answers and the latest counts: moves on the probes that were waiting for them.
void probes_settle(struct monitor *monitor, struct process *process, uint64_t time);

// Brings the definitions up to date. Many counted ones are stored again only `finally`.
void probes_report(struct monitor *monitor, struct process *process, uint64_t now, bool finally);

// A forked child starts with its parent's code, so with the same probes limited.
void probes_inherit(struct monitor *monitor, struct process *child, const struct process *parent,
                    uint64_t time);
// A library that is loaded again gets all its probes again, so they are judged afresh.
void probes_forget_unloaded(struct monitor *monitor, struct process *process, uint64_t now);
void probes_fini(struct probes *probes);
