// Runs the course again with some times changed, and every dependence kept. Several scenarios go
// through at once, each in a lane of a vector.
#include "analysis/diagnosis/inquiry.h"

// A thread with less than this share of the mean is not stretched to it: its few moments in that
// work say nothing of where the rest would go.
#define LEAST_STRETCHED 0.02

struct lanes {
    double of[LANES];
};

#define EACH_LANE(lane) for (size_t lane = 0; lane < LANES; lane++)

// Most steps only add to a sum, which moves the lanes when some other thread depends on them.
enum step_sort {
    STEP_SAME,
    STEP_TRANSFER, // takes no time on an ideal network
    STEP_SPECIAL,
};

struct player {      // a thread
    struct lanes at; // its time in each scenario, but for the steps in `lately`
    uint64_t lately[STEP_SPECIAL];
    uint64_t clock;
    uint8_t last_changed; // the lanes that changed its latest step
    struct lanes factors;
    // The changed work since its last meeting: as it was, and as `at` has it.
    struct lanes unshared, scaled;
    uint32_t meeting;                   // the slot of the one that it is in
    struct lanes inside, counted_until; // of the selected regions
};

struct pool {            // of a meeting
    struct lanes latest; // arrival, but for the changed work
    struct lanes work;
    double members;
};

struct replay {
    const struct inquiry *inquiry;
    struct player *players; // by thread
    struct lanes *slots;
    struct pool *pools;               // by slot; NULL if no lane pools
    uint8_t *sorts;                   // by activity: an enum step_sort
    uint8_t *changed;                 // by activity: a bit for each lane that changes its time
    uint8_t *dropped;                 // and for each in which it takes none
    struct lanes weights[1 << LANES]; // by such bits: 0 where one is set, and 1 elsewhere
    uint8_t pooling, ideal;
    struct lanes on_network; // the weights for `ideal`
    struct map free_locks;   // object -> lanes
    // The lanes in which the current call does not wait, and in which it takes no time at all.
    uint8_t unbound, freed;
    struct lanes phase_begin, phase_end, end;
};

static inline double later(double a, double b)
{
    return a > b ? a : b;
}

static inline double earlier(double a, double b)
{
    return a < b ? a : b;
}

static inline void catch_up(const struct replay *replay, struct player *player)
{
    double same = (double)(int64_t)player->lately[STEP_SAME];
    double transfer = (double)(int64_t)player->lately[STEP_TRANSFER];
    player->lately[STEP_SAME] = player->lately[STEP_TRANSFER] = 0;
    EACH_LANE (lane)
        player->at.of[lane] += same + transfer * replay->on_network.of[lane];
}

static void change_work(const struct replay *replay, struct player *player, uint8_t lanes,
                        double ticks)
{
    const struct lanes *same = &replay->weights[lanes];
    EACH_LANE (lane) {
        double work = ticks * (1 - same->of[lane]), scaled = work * player->factors.of[lane];
        player->at.of[lane] += scaled;
        player->unshared.of[lane] += work;
        player->scaled.of[lane] += scaled;
    }
}

static void work_specially(struct replay *replay, struct player *player, struct act act)
{
    uint8_t changed = replay->changed[act.id], dropped = replay->dropped[act.id] | replay->freed;
    const struct lanes *weights = &replay->weights[changed | dropped];
    double ticks = (double)(int64_t)act.ticks;
    catch_up(replay, player);
    player->last_changed = changed;
    EACH_LANE (lane)
        player->at.of[lane] += ticks * weights->of[lane];
    if (changed)
        change_work(replay, player, changed & ~dropped, ticks);
    if (act.kind == ACT_REST)
        replay->freed = 0;
    if (!replay->inquiry->scope->regions)
        return;
    if (activity_of(replay->inquiry, act.id)->context & CONTEXT_SELECTED)
        EACH_LANE (lane)
            player->inside.of[lane] += player->at.of[lane] - player->counted_until.of[lane];
    if (act.kind == ACT_REST || act.id != ACTIVITY_WEFT) // a wait goes by the rest of its call
        player->counted_until = player->at;
}

static inline void work(struct replay *replay, struct player *player, struct act act)
{
    enum step_sort sort = replay->sorts[act.id];
    player->clock += act.ticks;
    player->last_changed = 0;
    if (__builtin_expect(sort == STEP_SPECIAL || replay->freed, 0))
        work_specially(replay, player, act);
    else
        player->lately[sort] += act.ticks;
}

static inline void wait_until(struct player *player, const struct lanes *moment, uint64_t limit)
{
    double most = limit ? (double)limit : INFINITY;
    EACH_LANE (lane)
        player->at.of[lane] =
            later(player->at.of[lane], earlier(moment->of[lane], player->at.of[lane] + most));
}

static void wait_but_in(struct player *player, struct lanes moment, uint64_t limit, uint8_t lanes)
{
    EACH_LANE (lane)
        moment.of[lane] = lanes >> lane & 1 ? 0 : moment.of[lane];
    wait_until(player, &moment, limit);
}

// Where another thread was when its clock showed `clock`, going by the pace of its latest step.
static struct lanes moment_of(const struct replay *replay, struct player *other, uint64_t clock)
{
    catch_up(replay, other);
    struct lanes moment = other->at;
    double offset = (double)clock - (double)other->clock;
    EACH_LANE (lane)
        moment.of[lane] +=
            offset * (offset < 0 && other->last_changed >> lane & 1 ? other->factors.of[lane] : 1);
    return moment;
}

static void join_pool(struct replay *replay, struct player *player, struct act act)
{
    struct pool *pool = &replay->pools[act.id];
    if (!(act.ticks & KEEP_IF_LATER))
        *pool = (struct pool){0};
    pool->members += !(act.ticks & KEEP_AGAIN);
    EACH_LANE (lane) {
        pool->latest.of[lane] =
            later(pool->latest.of[lane], player->at.of[lane] - player->scaled.of[lane]);
        pool->work.of[lane] += player->unshared.of[lane];
    }
    player->unshared = (struct lanes){0};
    player->meeting = act.id;
}

// Scaling evens out what one thread has more of all along. This also catches work that is heavy on
// another thread each time.
static void leave_pool(struct replay *replay, struct player *player)
{
    const struct pool *pool = &replay->pools[player->meeting];
    EACH_LANE (lane)
        if (replay->pooling >> lane & 1 && pool->members > 1)
            player->at.of[lane] = earlier(
                player->at.of[lane], pool->latest.of[lane] + pool->work.of[lane] / pool->members);
    player->scaled = (struct lanes){0};
    player->meeting = 0;
}

static inline void keep(struct replay *replay, struct player *player, struct act act)
{
    struct lanes *slot = &replay->slots[act.id];
    catch_up(replay, player);
    if (act.ticks & KEEP_IF_LATER)
        EACH_LANE (lane)
            slot->of[lane] = later(slot->of[lane], player->at.of[lane]);
    else
        *slot = player->at;
    if (act.ticks & KEEP_MEETING && replay->pools)
        join_pool(replay, player, act);
}

static inline void await(struct replay *replay, struct player *player, struct act act)
{
    catch_up(replay, player);
    if (__builtin_expect(replay->freed, 0))
        wait_but_in(player, replay->slots[act.id], act.ticks, replay->freed);
    else
        wait_until(player, &replay->slots[act.id], act.ticks);
    if (player->meeting && act.id == player->meeting)
        leave_pool(replay, player);
}

static void mark_bound(struct lanes *bound, const struct player *player, bool is_end)
{
    EACH_LANE (lane)
        bound->of[lane] = is_end ? later(bound->of[lane], player->at.of[lane])
                                 : earlier(bound->of[lane], player->at.of[lane]);
}

static void take_other(struct replay *replay, struct player *player, struct act act)
{
    const struct thread_facts *facts = &replay->inquiry->threads[player - replay->players];
    if (act.kind != ACT_PLACE)
        catch_up(replay, player);
    switch (act.kind) {
    case ACT_START:
        player->clock = act.ticks;
        replay->unbound = 0;
        player->at = moment_of(replay, &replay->players[act.id], act.ticks);
        player->counted_until = player->at;
        break;
    case ACT_STOP:
        if (facts->closes)
            mark_bound(&replay->end, player, true);
        break;
    case ACT_PLACE: {
        // On an ideal network, a transfer needs no help from its other end.
        enum wait_kind kind = ((union wait_word){.bits = (uint32_t)act.ticks}).kind;
        replay->unbound = kind == WAIT_LATE_RECEIVER || kind == WAIT_PROGRESS ? replay->ideal : 0;
        replay->freed = 0;
        break;
    }
    case ACT_OBJECT:
        replay->freed = (uint8_t)map_get(&replay->free_locks, act.id);
        break;
    case ACT_BLOCKED:
        replay->freed = 0;
        break;
    case ACT_STALL:
        player->clock += act.ticks;
        EACH_LANE (lane)
            player->at.of[lane] += (double)act.ticks * replay->weights[replay->freed].of[lane];
        player->meeting = 0;
        break;
    case ACT_FOLLOW:
        wait_but_in(player, moment_of(replay, &replay->players[act.id], player->clock), act.ticks,
                    replay->unbound | replay->freed);
        player->meeting = 0;
        break;
    case ACT_PHASE:
        if (facts->is_selected)
            mark_bound(act.id ? &replay->phase_end : &replay->phase_begin, player, act.id);
        break;
    default:
        break;
    }
}

static void load_lane(struct replay *replay, const struct scenario *scenario, size_t lane)
{
    const struct inquiry *inquiry = replay->inquiry;
    uint8_t bit = (uint8_t)(1u << lane);
    replay->pooling |= scenario->pools ? bit : 0;
    replay->ideal |= scenario->ideal_network ? bit : 0;
    for (uint32_t id = 0; id < inquiry->course.activities.count; id++) {
        enum effort effort = activity_of(inquiry, id)->effort;
        // Another tool's pauses stay, as they do in its own analyses.
        if ((effort == EFFORT_WEFT && !inquiry->report->run.tool) ||
            (effort == EFFORT_COMMUNICATION && scenario->ideal_network))
            replay->dropped[id] |= bit;
        else if (scenario->activities && scenario->activities[id])
            replay->changed[id] |= bit;
    }
    for (size_t thread = 0; scenario->factors && thread < inquiry->defs->threads.count; thread++)
        replay->players[thread].factors.of[lane] = scenario->factors[thread];
    MAP_EACH (entry, &scenario->free_locks)
        map_put(&replay->free_locks, entry->key, map_get(&replay->free_locks, entry->key) | bit);
}

static void read_lane(const struct replay *replay, struct scenario *scenario, size_t lane)
{
    const struct inquiry *inquiry = replay->inquiry;
    scenario->end = replay->end.of[lane];
    scenario->span = (inquiry->phase_end ? replay->phase_end.of[lane] : scenario->end) -
                     (inquiry->phase_begin ? replay->phase_begin.of[lane] : (double)inquiry->begin);
    if (inquiry->scope->regions)
        scenario->span = 0;
    for (size_t thread = 1; inquiry->scope->regions && thread < inquiry->defs->threads.count;
         thread++)
        if (inquiry->threads[thread].is_selected)
            scenario->span = later(scenario->span, replay->players[thread].inside.of[lane]);
    // A peer that had none of the balanced work was given none, as if it had time to spare.
    double lacking = later(0, scenario->floor - scenario->span);
    scenario->span += lacking;
    scenario->end += lacking;
}

void replay_run(const struct inquiry *inquiry, struct scenario *scenarios, size_t count,
                double progress_share)
{
    const struct course *course = &inquiry->course;
    WEFT_SCOPED(memory_drop) struct replay *replay = NEW(struct replay);
    replay->inquiry = inquiry;
    replay->players = memory_zeroed(inquiry->defs->threads.count, sizeof(struct player));
    replay->slots = memory_zeroed(course->slots + 1, sizeof(struct lanes));
    replay->sorts = memory_zeroed(course->activities.count, 1);
    replay->changed = memory_zeroed(course->activities.count, 1);
    replay->dropped = memory_zeroed(course->activities.count, 1);
    EACH_LANE (lane) {
        replay->phase_begin.of[lane] = INFINITY;
        for (size_t bits = 0; bits < COUNT_OF(replay->weights); bits++)
            replay->weights[bits].of[lane] = !(bits >> lane & 1);
    }
    for (size_t lane = 0; lane < count; lane++)
        load_lane(replay, &scenarios[lane], lane);
    replay->on_network = replay->weights[replay->ideal];
    for (size_t id = 0; id < course->activities.count; id++) {
        uint8_t dropped = replay->dropped[id];
        bool is_special =
            inquiry->scope->regions || replay->changed[id] || (dropped && dropped != replay->ideal);
        replay->sorts[id] = is_special ? STEP_SPECIAL : dropped ? STEP_TRANSFER : STEP_SAME;
    }
    replay->pools = replay->pooling ? memory_zeroed(course->slots + 1, sizeof(struct pool)) : NULL;

    struct tape_reader reader = inquiry_read(inquiry, progress_share);
    struct player *player = replay->players;
    for (struct act act; (act = act_next(&reader)).kind;) {
        if (act.kind == ACT_WORK || act.kind == ACT_REST)
            work(replay, player, act);
        else if (act.kind == ACT_THREAD)
            player = &replay->players[act.id];
        else if (act.kind == ACT_KEEP)
            keep(replay, player, act);
        else if (act.kind == ACT_AWAIT)
            await(replay, player, act);
        else if (act.kind == ACT_WAIT)
            player->clock += act.ticks;
        else
            take_other(replay, player, act);
    }
    tape_reader_fini(&reader);
    for (size_t lane = 0; lane < count; lane++)
        read_lane(replay, &scenarios[lane], lane);
    map_fini(&replay->free_locks);
    void *arrays[] = {replay->players, replay->slots,   replay->pools,
                      replay->sorts,   replay->changed, replay->dropped};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
}

// The replay drops only those of Weft's costs that events show. Of the rest, start-up is a fixed
// time, while samples and the monitor's use of a CPU slow all work alike.
struct baseline baseline_of(const struct inquiry *inquiry, const struct scenario *as_is)
{
    const struct report *report = inquiry->report;
    double end = (double)inquiry->course.threads[inquiry->last_thread].end;
    double saved_s = (end - as_is->end) * inquiry->tick_s;
    double length_s = (double)(inquiry->end - inquiry->begin) * inquiry->tick_s;
    if (inquiry->scope->begin || inquiry->scope->end != UINT64_MAX || inquiry->is_cut)
        return (struct baseline){length_s - saved_s, inquiry->tick_s};
    double fixed_s = 0, spread_s = 0, run_s = fmax(report->run.wall_s, length_s) - saved_s;
    VECTOR_EACH (source, &report->cost.sources)
        if (source->id != COST_FINISH)
            *(source->id == COST_START_UP ? &fixed_s : &spread_s) += source->delay_s;
    double left_s = fmin(fmax(0, fixed_s + spread_s - saved_s), run_s / 2);
    double pace = run_s > 0 ? 1 - fmin(left_s, spread_s) / run_s : 1;
    return (struct baseline){run_s - left_s, pace * inquiry->tick_s};
}

void scenario_scale(const struct inquiry *inquiry, struct scenario *scenario, double factor)
{
    scenario->factors = memory_zeroed(inquiry->defs->threads.count, sizeof(double));
    for (size_t thread = 0; thread < inquiry->defs->threads.count; thread++)
        scenario->factors[thread] = inquiry->threads[thread].is_selected ? factor : 1;
}

void scenario_balance(const struct inquiry *inquiry, struct scenario *scenario,
                      const struct sharing *sharing)
{
    scenario_scale(inquiry, scenario, 1);
    scenario->pools = true;
    scenario->floor = sharing_floor(inquiry, sharing);
    for (size_t thread = 0; thread < inquiry->defs->threads.count; thread++)
        if (sharing->is_peer[thread] && sharing->ticks[thread] > LEAST_STRETCHED * sharing->mean)
            scenario->factors[thread] = sharing->mean / sharing->ticks[thread];
}

void scenario_fini(struct scenario *scenario)
{
    free(scenario->activities);
    free(scenario->factors);
    map_fini(&scenario->free_locks);
    *scenario = (struct scenario){0};
}
