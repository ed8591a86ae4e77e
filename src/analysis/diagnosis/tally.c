// Each thread's time by activity, and by effort inside the phase that efficiency is about.
#include "analysis/diagnosis/inquiry.h"

#define RECENT 16
// Start-up and shut-down stay in the phase if they take less of the run. Traces that begin inside
// MPI_Init then get the figures that their own tools give.
#define LEAST_SETUP_SHARE 0.01

struct counter {
    uint64_t clock, waited; // in the current call
    uint32_t sibling;       // the thread of its process that started before it
    bool is_after_phase;
    uint64_t aside[2][EFFORT_LIMIT]; // what it spent outside the phase
    struct {
        uint32_t activity;
        uint64_t ticks, waited;
    } recent[RECENT];
    struct map loads; // activity -> ticks
};

struct home {
    uint32_t youngest, alive;
};

static void put_aside(struct inquiry *inquiry, struct counter *counter, uint32_t thread,
                      size_t index)
{
    uint32_t id = counter->recent[index].activity;
    uint64_t ticks = counter->recent[index].ticks, waited = counter->recent[index].waited;
    const struct activity *activity = activity_of(inquiry, id);
    counter->recent[index].ticks = counter->recent[index].waited = 0;
    if (!(activity->context & CONTEXT_SELECTED))
        return;
    uint64_t(*spent)[EFFORT_LIMIT] =
        counter->is_after_phase ? counter->aside : inquiry->threads[thread].spent;
    spent[(activity->context & CONTEXT_IN_TEAM) != 0][activity->effort] += ticks + waited;
    if (ticks && effort_is_useful(activity->effort))
        map_put(&counter->loads, id, map_get(&counter->loads, id) + ticks);
}

static void put_all_aside(struct inquiry *inquiry, struct counter *counter, uint32_t thread)
{
    for (size_t index = 0; index < RECENT; index++)
        put_aside(inquiry, counter, thread, index);
}

static inline void count(struct inquiry *inquiry, struct counter *counter, uint32_t thread,
                         struct act act)
{
    size_t index = act.id % RECENT;
    if (__builtin_expect(counter->recent[index].activity != act.id, 0)) {
        put_aside(inquiry, counter, thread, index);
        counter->recent[index].activity = act.id;
    }
    counter->clock += act.ticks;
    counter->recent[index].ticks += act.ticks;
    if (act.kind == ACT_REST) {
        counter->recent[index].waited += counter->waited;
        counter->waited = 0;
    }
}

static void stop(struct inquiry *inquiry, struct counter *counter, uint32_t thread)
{
    put_all_aside(inquiry, counter, thread);
    MAP_EACH (entry, &counter->loads) {
        uint32_t activity = (uint32_t)entry->key;
        if (activity_of(inquiry, activity)->effort == EFFORT_COMPUTE)
            inquiry->threads[thread].computed += entry->value;
        vector_push(
            &inquiry->loads,
            (struct load){thread, activity, inquiry->activities[activity].owner, entry->value});
    }
    map_fini(&counter->loads);
}

static void move_time(uint64_t to[2][EFFORT_LIMIT], uint64_t from[2][EFFORT_LIMIT])
{
    for (size_t in_team = 0; in_team < 2; in_team++) {
        for (size_t effort = 0; effort < EFFORT_LIMIT; effort++) {
            to[in_team][effort] += from[in_team][effort];
            from[in_team][effort] = 0;
        }
    }
}

static void settle_phase(struct inquiry *inquiry, struct counter *counters)
{
    uint64_t setup = (inquiry->phase_begin ? inquiry->phase_begin - inquiry->begin : 0) +
                     (inquiry->phase_end ? inquiry->end - inquiry->phase_end : 0);
    if ((double)setup >= LEAST_SETUP_SHARE * (double)(inquiry->end - inquiry->begin))
        return;
    inquiry->phase_begin = inquiry->phase_end = 0;
    for (size_t thread = 1; thread < inquiry->defs->threads.count; thread++)
        move_time(inquiry->threads[thread].spent, counters[thread].aside);
}

static void change_phase(struct inquiry *inquiry, struct counter *counters, const struct home *home,
                         uint32_t thread, bool ends)
{
    for (uint32_t each = home->youngest; each; each = counters[each].sibling) {
        put_all_aside(inquiry, &counters[each], each);
        counters[each].is_after_phase = ends;
        if (!ends)
            move_time(counters[each].aside, inquiry->threads[each].spent);
    }
    uint64_t time = counters[thread].clock;
    if (!inquiry->threads[thread].is_selected)
        return;
    if (ends && time > inquiry->phase_end)
        inquiry->phase_end = time;
    else if (!ends && (!inquiry->phase_begin || time < inquiry->phase_begin))
        inquiry->phase_begin = time;
}

static int compare_loads(const void *left, const void *right)
{
    const struct load *a = left, *b = right;
    return (a->owner > b->owner) - (a->owner < b->owner);
}

void tally_run(struct inquiry *inquiry)
{
    const struct defs *defs = inquiry->defs;
    WEFT_SCOPED(memory_drop)
    struct counter *counters = memory_zeroed(defs->threads.count, sizeof *counters);
    WEFT_SCOPED(memory_drop)
    struct home *homes = memory_zeroed(defs->processes.count, sizeof *homes);
    inquiry->most_threads = memory_zeroed(defs->processes.count, sizeof *inquiry->most_threads);
    struct tape_reader reader = inquiry_read(inquiry, TALLY_SHARE);
    uint32_t thread = 0;
    struct counter *counter = counters;
    for (struct act act; (act = act_next(&reader)).kind;) {
        if (act.kind == ACT_WORK || act.kind == ACT_REST) {
            count(inquiry, counter, thread, act);
        } else if (act.kind == ACT_THREAD) {
            counter = &counters[thread = act.id];
        } else if (act.kind == ACT_WAIT || act.kind == ACT_STALL) {
            counter->clock += act.ticks;
            counter->waited += act.ticks;
        } else if (act.kind == ACT_START) {
            uint64_t process = defs->threads.items[thread].process;
            counter->clock = act.ticks;
            counter->sibling = homes[process].youngest;
            homes[process].youngest = thread;
            if (++homes[process].alive > inquiry->most_threads[process])
                inquiry->most_threads[process]++;
        } else if (act.kind == ACT_STOP) {
            homes[defs->threads.items[thread].process].alive--;
            stop(inquiry, counter, thread);
        } else if (act.kind == ACT_PHASE) {
            change_phase(inquiry, counters, &homes[defs->threads.items[thread].process], thread,
                         act.id);
        }
    }
    tape_reader_fini(&reader);
    settle_phase(inquiry, counters);
    vector_sort(&inquiry->loads, compare_loads);
    for (size_t i = inquiry->loads.count; i--;) {
        struct owner *owner = &inquiry->owners.items[inquiry->loads.items[i].owner];
        owner->first_load = i;
        owner->loads++;
    }
}
