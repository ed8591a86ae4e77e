#include "totals/turns.h"

#include <math.h>

#define MAX_SIGHTINGS 4096 // for one group in one window

struct sighting {
    uint32_t id;
    enum unseen_figure figure;
    double amount, squares;
};

struct mark { // a region's times when a window began
    uint32_t slot;
    uint64_t self, total;
};

struct stretch {
    double running, sync;
};

struct turn {                          // one group on one thread
    VECTOR(struct sighting) sightings; // since the last HOOKS_IN
    struct map sighting_of_key;        // counted from 1
    VECTOR(struct mark) marks;         // by slot
    double ratio;                      // of unseen to seen calls, for that window so far
    bool has_window;
    // The thread's clock and its time in two states, at the group's latest record.
    uint64_t clock, running, sync;
    // The time that unseen calls are thought to have taken, by state, and the time in gaps that it
    // can come from.
    double owed[STATE_LIMIT], room;
    struct stretch gap, window; // the latest of each
};

struct turns {
    uint32_t out; // a bit for each group
    struct turn *of[GROUP_LIMIT];
};

void turns_free(struct turns *turns)
{
    for (size_t group = 0; turns && group < GROUP_LIMIT; group++) {
        struct turn *turn = turns->of[group];
        if (!turn)
            continue;
        vector_fini(&turn->sightings);
        vector_fini(&turn->marks);
        map_fini(&turn->sighting_of_key);
        free(turn);
    }
    free(turns);
}

bool turns_hide_release(const struct strand *strand, uint64_t type)
{
    return strand->turns && strand->turns->out & groups_releasing(type);
}

bool turns_have_begun(const struct strand *strand, enum hook_group group)
{
    return strand->turns && strand->turns->of[group];
}

bool turns_are_out(const struct strand *strand, enum hook_group group)
{
    return strand->turns && strand->turns->out >> group & 1;
}

bool turns_are_in_since(const struct strand *strand, uint64_t group, uint64_t clock)
{
    const struct turns *turns = strand->turns;
    const struct turn *turn = turns && group < GROUP_LIMIT ? turns->of[group] : NULL;
    return !turn || (!(turns->out >> group & 1) && turn->clock <= clock);
}

void turns_see(const struct tally *tally, uint64_t group, enum unseen_figure figure, uint64_t id,
               uint64_t count, double amount)
{
    struct turns *turns = tally->strand->turns;
    struct turn *turn = turns && group < GROUP_LIMIT ? turns->of[group] : NULL;
    if (!turn || !turn->has_window || !count || tally->carried)
        return;
    uint64_t key = id << 8 | figure;
    size_t number = map_get(&turn->sighting_of_key, key);
    if (!number) {
        if (turn->sightings.count >= MAX_SIGHTINGS)
            return;
        vector_push(&turn->sightings, (struct sighting){(uint32_t)id, figure, 0, 0});
        map_put(&turn->sighting_of_key, key, number = turn->sightings.count);
    }
    turn->sightings.items[number - 1].amount += amount;
    turn->sightings.items[number - 1].squares += amount * amount / (double)count;
}

static bool is_waiting(uint64_t state)
{
    return state == STATE_SYNC || state == STATE_IO || state == STATE_SLEEP;
}

static bool slot_waits_in(const struct tally *tally, const struct slot *slot, uint64_t group)
{
    const struct def_region *region = &tally->defs->regions.items[slot->region];
    return region->group == group && is_waiting(region->state);
}

// The traced calls that ended in the window, as far as they lay in it.
static void see_traced_time(const struct tally *tally, const struct turn *turn, uint64_t group)
{
    const struct strand *strand = tally->strand;
    size_t next = 0;
    for (uint32_t i = SLOT_FIRST; i < strand->slots.count; i++) {
        const struct slot *slot = &strand->slots.items[i];
        if (!slot_waits_in(tally, slot, group))
            continue;
        struct mark mark = {0};
        if (next < turn->marks.count && turn->marks.items[next].slot == i)
            mark = turn->marks.items[next++];
        double ticks = fmin((double)(slot->self - mark.self), (double)(slot->total - mark.total));
        turns_see(tally, group, UNSEEN_CALL_TICKS, slot->region, ticks > 0, ticks);
    }
}

static void open_window(const struct tally *tally, struct turn *turn, uint64_t group)
{
    const struct strand *strand = tally->strand;
    turn->has_window = true;
    turn->ratio = 0;
    turn->window = (struct stretch){0};
    turn->sightings.count = turn->marks.count = 0;
    map_fini(&turn->sighting_of_key);
    for (uint32_t i = SLOT_FIRST; i < strand->slots.count; i++) {
        const struct slot *slot = &strand->slots.items[i];
        if (slot_waits_in(tally, slot, group))
            vector_push(&turn->marks, (struct mark){i, slot->self, slot->total});
    }
}

// The variance is that of calls which come at random, each seen with the same small chance.
static void scale_up(const struct tally *tally, struct turn *turn, uint64_t group, double more)
{
    double before = turn->ratio, after = turn->ratio += more;
    double spread = after * (1 + after) - before * (1 + before);
    VECTOR_EACH (seen, &turn->sightings) {
        uint64_t key = unseen_key(group, seen->figure);
        double sum = more * seen->amount, variance = spread * seen->squares;
        if (unseen_is_of_region(seen->figure))
            tables_add(tally->tables, TABLE_unseen_regions,
                       &(struct total_unseen_regions){seen->id, key, sum, variance});
        else if (unseen_is_of_tasks(seen->figure))
            tables_add(tally->tables, TABLE_unseen_tasks,
                       &(struct total_unseen_tasks){seen->id, key, sum, variance});
        else
            tables_add(tally->tables, TABLE_unseen_objects,
                       &(struct total_unseen_objects){seen->id, key, sum, variance});
        if (seen->figure == UNSEEN_CALL_TICKS &&
            is_waiting(tally->defs->regions.items[seen->id].state))
            turn->owed[tally->defs->regions.items[seen->id].state] += sum;
    }
}

static double growth(uint64_t now, uint64_t before)
{
    return now > before ? (double)(now - before) : 0;
}

// Unseen waits have passed for running.
static void pay_waits(struct strand *strand, struct turn *turn)
{
    for (size_t state = 0; state < STATE_LIMIT; state++) {
        double due = fmin(turn->owed[state], turn->room);
        if (!(due >= 1))
            continue;
        strand_move_time(strand, STATE_RUNNING, state, (uint64_t)fmin(due, 0x1p63));
        turn->owed[state] -= due;
        turn->room -= due;
    }
}

// Unseen tasks have passed for the waits in which they ran. The window shows how long they take.
static void pay_tasks(struct strand *strand, struct turn *turn, double more)
{
    double due = fmin(more * turn->window.running - turn->gap.running, turn->gap.sync);
    if (due >= 1)
        strand_move_time(strand, STATE_SYNC, STATE_RUNNING, (uint64_t)fmin(due + 0.5, 0x1p63));
    turn->gap = (struct stretch){0};
}

// Accounts for the time since the group's last record.
static void end_stretch(const struct strand *strand, struct turn *turn, bool was_out)
{
    struct stretch *stretch = was_out ? &turn->gap : &turn->window;
    stretch->running += growth(strand->states[STATE_RUNNING], turn->running);
    stretch->sync += growth(strand->states[STATE_SYNC], turn->sync);
    if (!was_out)
        return;
    turn->room += growth(strand->states[STATE_RUNNING], turn->running);
    for (size_t state = 0; state < STATE_LIMIT; state++)
        turn->owed[state] = fmin(turn->owed[state], turn->room);
}

void turns_add_record(const struct tally *tally, const struct event_batch *batch,
                      const struct event *event)
{
    struct strand *strand = tally->strand;
    bool goes_out = event->kind == EVENT_HOOKS_OUT;
    uint64_t group = goes_out ? EVENT_FIELDS(batch, event, HOOKS_OUT)->group
                              : EVENT_FIELDS(batch, event, HOOKS_IN)->group;
    if (group == GROUP_NONE || group >= GROUP_LIMIT)
        return;
    if (!strand->turns)
        strand->turns = NEW(struct turns);
    struct turns *turns = strand->turns;
    if (!turns->of[group])
        turns->of[group] = NEW(struct turn);
    struct turn *turn = turns->of[group];
    bool was_out = turns->out >> group & 1;
    turns->out = (turns->out & ~(1u << group)) | (uint32_t)goes_out << group;

    uint64_t ppm = goes_out ? EVENT_FIELDS(batch, event, HOOKS_OUT)->unseen_ppm : 0;
    bool begins_spell = goes_out && !was_out && !ppm;
    if (!begins_spell)
        end_stretch(strand, turn, was_out);
    if (goes_out && !was_out) {
        waiting_hide_holds(tally);
        see_traced_time(tally, turn, group);
    }
    if (goes_out) {
        uint64_t process = tally->defs->threads.items[strand->thread].process;
        TABLE_ROW(tally->tables, gaps, process, group)->count += !was_out;
        if (ppm)
            scale_up(tally, turn, group, (double)ppm / 1e6);
    } else {
        open_window(tally, turn, group);
    }
    if (group != GROUP_OMP_TASK)
        pay_waits(strand, turn);
    else if (ppm)
        pay_tasks(strand, turn, (double)ppm / 1e6);
    turn->clock = strand_clock(strand);
    turn->running = strand->states[STATE_RUNNING];
    turn->sync = strand->states[STATE_SYNC];
}
