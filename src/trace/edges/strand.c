// Boils a thread's events down to steps. Calls that may wait keep their exact times. The work
// between them is added up by activity over about a grain of time, so a million calls of small
// functions become a few steps, whose order within that grain is lost.
#include "base/parallel.h"
#include "trace/edges/lane.h"

#include <math.h>

#define GRAIN_S 100e-6
#define BRIEF_S 2e-6
#define DEBT_SAMPLES 4 // the most that one caller can owe
#define MOST_PLACE_DEPTH 256

static inline void add_share(struct lane *lane, uint32_t activity, uint32_t effort, uint64_t ticks)
{
    uint32_t *index = &lane->worker->share_of[activity];
    if (!*index) {
        vector_push(&lane->shares, (struct share){activity, effort, 0, 0});
        *index = (uint32_t)lane->shares.count;
    }
    lane->shares.items[*index - 1].ticks += ticks;
    lane->shares.items[*index - 1].intervals++;
}

// The probes' own cost becomes Weft's, where there is enough of it to matter.
static uint64_t take_cost(struct lane *lane)
{
    const struct worker *worker = lane->worker;
    uint64_t intervals = 0, taken = 0;
    VECTOR_EACH (share, &lane->shares)
        intervals += share->intervals;
    if ((double)intervals * worker->interval_price < (double)worker->brief_ticks / 2)
        return 0;
    VECTOR_EACH (share, &lane->shares) {
        uint64_t cost =
            (uint64_t)fmin((double)share->intervals * worker->interval_price, (double)share->ticks);
        cost = cost < share->ticks ? cost : share->ticks;
        share->ticks -= cost;
        taken += cost;
    }
    return taken;
}

static inline void put_work(struct lane *lane, uint32_t activity, uint64_t ticks)
{
    if (__builtin_expect(activity == lane->frames.items->activity, 0)) {
        lane->unnamed_at = tape_length(lane->tape) + 1;
        lane->unnamed_ticks = ticks;
    }
    act_put(lane->tape, STEP_WORK, activity, ticks);
}

// Many traces have no functions. All that tells their code apart is the call that it leads to.
static void name_by_call(struct lane *lane)
{
    const struct frame *outside = lane->frames.items;
    if (lane->call_depth == 1 && outside->effort == EFFORT_COMPUTE) {
        uint32_t region = outside[1].region, *known = &lane->worker->code_before[region];
        if (!*known)
            *known =
                label_any_activity(&lane->worker->labels,
                                   (struct activity){.leaf = region, .context = outside->context});
        tape_patch(lane->tape, lane->unnamed_at - 1,
                   act_word(STEP_WORK, *known, lane->unnamed_ticks));
    }
    lane->unnamed_at = 0;
}

void lane_write_work(struct lane *lane)
{
    uint64_t cost = lane->shares.count > 1 ? take_cost(lane) : 0;
    VECTOR_EACH (share, &lane->shares) {
        lane->worker->share_of[share->activity] = 0;
        if (!share->ticks)
            continue;
        put_work(lane, share->activity, share->ticks);
        lane->written += share->ticks;
        if (share->effort == EFFORT_COMPUTE) {
            lane->computed_ticks += share->ticks;
            lane->facts->last_work = lane->written;
        }
        if (share->effort == EFFORT_SLEEP) {
            lane->polls.slept_ticks += share->ticks;
            lane->polls.slept_until = lane->written;
        }
    }
    lane->shares.count = 0;
    if (cost)
        act_put(lane->tape, STEP_WORK, ACTIVITY_WEFT, cost);
    lane->written += cost;
}

// Returns the ticks that are left to the caller.
static uint64_t pay_debts(struct lane *lane, uint32_t caller, uint64_t ticks)
{
    for (size_t i = lane->debt_count; i-- && ticks;) {
        struct debt *debt = &lane->debts[i];
        if (debt->caller != caller)
            continue;
        uint64_t paid = debt->ticks < ticks ? debt->ticks : ticks;
        add_share(lane, debt->owner, EFFORT_COMPUTE, paid);
        ticks -= paid;
        debt->ticks -= paid;
        if (!debt->ticks)
            memmove(debt, debt + 1, (--lane->debt_count - i) * sizeof *debt);
    }
    return ticks;
}

static inline void account(struct lane *lane, uint64_t time)
{
    const struct frame *top = vector_last(&lane->frames);
    uint64_t ticks = time - lane->now;
    lane->now = time;
    if (__builtin_expect(lane->debt_count, 0))
        ticks = pay_debts(lane, top->activity, ticks);
    if (ticks)
        add_share(lane, top->activity, top->effort, ticks);
}

// A long stretch stays among the shares until more time passes, so that it can be recalled.
static inline void advance(struct lane *lane, uint64_t time)
{
    if (time <= lane->now)
        return;
    if (__builtin_expect(time - lane->written >= lane->worker->grain_ticks, 0) &&
        (lane->shares.count != 1 ||
         lane->shares.items->activity != vector_last(&lane->frames)->activity))
        lane_write_work(lane);
    account(lane, time);
}

void lane_advance(struct lane *lane, uint64_t time)
{
    if (!lane->call_depth)
        advance(lane, time);
}

static void add_debt(struct lane *lane, uint32_t caller, uint32_t owner, uint64_t ticks)
{
    struct debt debt = {caller, owner, ticks};
    for (size_t i = 0; i < lane->debt_count; i++) {
        struct debt *old = &lane->debts[i];
        bool is_same = old->caller == caller && old->owner == owner;
        if (!is_same && (i + 1 < lane->debt_count || lane->debt_count < DEBTS))
            continue;
        old = is_same ? old : lane->debts;
        if (is_same)
            debt.ticks += old->ticks / (DEBT_SAMPLES - 1) < ticks ? old->ticks : 0;
        memmove(old, old + 1, (size_t)(&lane->debts[--lane->debt_count] - old) * sizeof *old);
        break;
    }
    lane->debts[lane->debt_count++] = debt;
}

void lane_sample(struct lane *lane, uint64_t time, const struct record_SAMPLE *sample)
{
    struct worker *worker = lane->worker;
    const struct frame *top = vector_last(&lane->frames);
    uint32_t owner = sample->untraced ? (uint32_t)sample->function : lane->sampled_owner;
    uint8_t context = top->context | lane->sampled_context | worker->regions[owner].context;
    lane->sampled_owner = lane->sampled_context = 0;
    if (lane->call_depth || time < lane->now || top->effort != EFFORT_COMPUTE)
        return;
    if (owner != lane->last_owner)
        lane_write_work(lane);
    lane->last_owner = owner;
    if (owner && worker->regions[owner].traits & TRAIT_FUNCTION && sample->elapsed) {
        owner = worker->regions[owner].same_as;
        struct activity owed = {owner, owner, top->function, context, EFFORT_COMPUTE};
        add_debt(lane, top->activity, label_activity(&worker->labels, owed), sample->elapsed);
        lane->facts->is_sampled = true;
    }
    account(lane, time);
}

static uint32_t deep_place_at(struct lane *lane, size_t depth)
{
    struct frame *frames = lane->frames.items;
    size_t known = depth < MOST_PLACE_DEPTH ? depth : MOST_PLACE_DEPTH, last = known;
    while (known && !frames[known].place)
        known--;
    for (; known < last; known++)
        frames[known + 1].place =
            label_place(&lane->worker->labels, frames[known].place, frames[known + 1].region, 0);
    if (depth == last)
        return frames[last].place;
    // A deeper path keeps its innermost function and its call.
    uint32_t place = frames[last].place;
    if (frames[depth].function && frames[depth].function != frames[depth].region)
        place = label_place(&lane->worker->labels, place, frames[depth].function, 0);
    return label_place(&lane->worker->labels, place, frames[depth].region, 0);
}

static inline uint32_t place_at(struct lane *lane, size_t depth)
{
    const struct frame *frame = &lane->frames.items[depth];
    if (!depth || depth > MOST_PLACE_DEPTH || (depth > 1 && !frame[-1].place))
        return deep_place_at(lane, depth);
    return label_region_place(&lane->worker->labels, frame[-1].place, frame->region);
}

static inline void write_call(struct lane *lane, uint64_t end, uint32_t activity, uint32_t place,
                              const struct mark *marks, size_t count)
{
    struct tape *tape = lane->tape;
    act_put(tape, STEP_CALL, activity, end - lane->written);
    tape_put(tape, (uint64_t)count << 32 | place);
    for (const struct mark *mark = marks; count--; mark++) {
        if (mark->kind == MARK_POST || !mark->key)
            lane_note_written(lane, mark, tape_length(tape));
        tape_put(tape, mark->head);
        tape_put(tape, mark->key);
        if (mark_has_value(mark->kind))
            tape_put(tape, mark->value);
    }
    lane->written = lane->now = end;
    lane->polls.work_position = tape_length(tape);
    lane->polls.slept_ticks = 0;
}

void lane_mark(struct lane *lane, uint64_t time, struct mark mark)
{
    size_t depth = lane->frames.count - 1;
    if (!lane->call_depth) {
        // The record of a call that wakes another thread may bear a time after that one woke.
        uint64_t role =
            lane->worker->course->defs->regions.items[lane->frames.items[depth].region].role;
        if (role != ROLE_CALL)
            advance(lane, time);
        lane_write_work(lane);
        lane->polls.stalled.region = 0;
        write_call(lane, lane->now, lane->frames.items[depth].activity, 0, &mark, 1);
        return;
    }
    // Where one model runs on another, the outermost that has anything to say is believed.
    if (lane->marks.count && depth != lane->marks_depth &&
        lane->frames.items[lane->call_depth].traits & TRAIT_SEALED) {
        if (depth > lane->marks_depth)
            return;
        lane->marks.count = 0;
    }
    lane->marks_depth = depth;
    vector_push(&lane->marks, mark);
}

void lane_take_back(struct lane *lane, uint64_t from)
{
    uint64_t ticks = lane->now - (from > lane->written ? from : lane->written);
    for (size_t i = lane->shares.count; i-- && ticks;) {
        struct share *share = &lane->shares.items[i];
        uint64_t taken = share->ticks < ticks ? share->ticks : ticks;
        share->ticks -= taken;
        ticks -= taken;
    }
    lane_write_work(lane);
}

void lane_recall(struct lane *lane, uint64_t from, const struct mark *marks, size_t count)
{
    uint32_t activity = lane->shares.count ? vector_last(&lane->shares)->activity
                                           : vector_last(&lane->frames)->activity;
    lane_take_back(lane, from < lane->now ? from : lane->now);
    lane->polls.stalled.region = 0;
    write_call(lane, lane->now, activity, place_at(lane, lane->frames.count - 1), marks, count);
}

static inline void open_call(struct lane *lane)
{
    if (__builtin_expect(polls_pending(&lane->polls), 0))
        polls_begin_call(lane, vector_last(&lane->frames)->region);
    else
        lane_write_work(lane);
    lane->call_depth = lane->frames.count - 1;
}

static void note_unended(struct lane *lane, uint32_t place)
{
    lane->facts->unended = (struct last_call){.place = place, .since = lane->written};
    VECTOR_EACH (mark, &lane->marks)
        if (mark->kind == MARK_LOCK && mark->peer < lane->worker->course->defs->threads.count)
            lane->facts->unended.holder = mark->peer;
}

static void close_call(struct lane *lane, uint64_t time, bool over)
{
    struct worker *worker = lane->worker;
    const struct frame *frame = &lane->frames.items[lane->call_depth];
    uint32_t activity = frame->activity;
    if (__builtin_expect(lane->unnamed_at, 0))
        name_by_call(lane);
    time = time > lane->now ? time : lane->now;
    // Most calls that communicate have said all in their records.
    lane->question = MARK_NOTHING;
    if (!(frame->traits & TRAIT_SEALED) || !lane->marks.count || lane->written < lane->joined)
        lane_finish_marks(lane, time, over);
    if (lane->paused_ticks)
        vector_push(&lane->marks, (struct mark){.kind = MARK_PAUSED, .value = lane->paused_ticks});
    if (lane->starts_runtime || lane->ends_runtime) {
        vector_push(&lane->marks, (struct mark){.kind = MARK_SETUP, .flag = !lane->starts_runtime});
        activity = label_any_activity(
            &worker->labels, (struct activity){frame->function, frame->region, frame->caller,
                                               frame->context, EFFORT_SETUP});
    }
    lane->facts->communicates |= (frame->traits & TRAIT_SEALED) != 0;
    if (lane->marks.count || frame->traits & TRAIT_SEALED) {
        uint32_t place = place_at(lane, lane->call_depth);
        if (lane->call_site)
            place = label_place(&worker->labels, place, 0, lane->call_site);
        if (over && lane->is_cut_off)
            note_unended(lane, place);
        write_call(lane, time, activity, place, lane->marks.items, lane->marks.count);
    } else {
        add_share(lane, activity, frame->effort, time - lane->written);
        lane->now = time;
    }
    lane->call_depth = lane->marks.count = lane->call_site = lane->paused_ticks = 0;
    lane->starts_runtime = lane->ends_runtime = false;
}

static inline void push_frame(struct lane *lane, uint32_t region)
{
    struct worker *worker = lane->worker;
    struct region_facts facts = worker->regions[region];
    vector_reserve(&lane->frames, lane->frames.count + 1);
    const struct frame *parent = vector_last(&lane->frames);
    uint32_t function = facts.traits & TRAIT_FUNCTION ? facts.same_as : parent->function;
    uint32_t caller = function != parent->function ? parent->function : parent->caller;
    uint8_t context = parent->context | facts.context;
    lane->frames.items[lane->frames.count++] = (struct frame){
        .region = facts.same_as,
        .function = function,
        .caller = caller,
        .activity =
            label_activity(&worker->labels, (struct activity){function, facts.same_as, caller,
                                                              context, facts.effort}),
        .team = parent->team,
        .task = parent->task,
        .traits = facts.traits,
        .context = context,
        .effort = facts.effort,
    };
}

static void enter_in_call(struct lane *lane, uint64_t time, uint32_t region)
{
    struct region_facts facts = lane->worker->regions[region];
    if (facts.traits & TRAIT_WEFT)
        lane->paused_at = time;
    else if (facts.effort == EFFORT_COMPUTE &&
             !(lane->frames.items[lane->call_depth].traits & TRAIT_SEALED))
        close_call(lane, time, false); // it runs a task, or a handler
    push_frame(lane, region);
}

// The work between two calls is mostly one stretch, which needs no adding up.
static inline void write_gap(struct lane *lane, uint64_t time)
{
    const struct frame *top = vector_last(&lane->frames);
    put_work(lane, top->activity, time - lane->now);
    if (top->effort == EFFORT_COMPUTE) {
        lane->computed_ticks += time - lane->now;
        lane->facts->last_work = time;
    }
    lane->written = lane->now = time;
}

static inline void enter(struct lane *lane, uint64_t time, uint32_t region)
{
    if (__builtin_expect(lane->call_depth, 0)) {
        enter_in_call(lane, time, region);
        return;
    }
    bool is_call = lane->worker->regions[region].traits & TRAIT_CALL;
    if (is_call && time > lane->now &&
        !(lane->shares.count | lane->debt_count | polls_pending(&lane->polls))) {
        write_gap(lane, time);
        push_frame(lane, region);
        lane->call_depth = lane->frames.count - 1;
        return;
    }
    advance(lane, time);
    push_frame(lane, region);
    if (is_call)
        open_call(lane);
}

static inline void leave(struct lane *lane, uint64_t time, bool returns)
{
    lane->is_cut_off = !returns;
    if (lane->frames.count < 2)
        return;
    if (!lane->call_depth)
        advance(lane, time);
    else if (lane->call_depth == lane->frames.count - 1)
        close_call(lane, time, true);
    else if (vector_last(&lane->frames)->traits & TRAIT_WEFT && time > lane->paused_at)
        lane->paused_ticks += time - lane->paused_at;
    lane->frames.count--;
    if (__builtin_expect(vector_last(&lane->frames)->traits & TRAIT_CALL, 0) && !lane->call_depth)
        open_call(lane);
}

static struct lane *lane_new(struct worker *worker, uint32_t thread, uint64_t time)
{
    struct lane *lane = NEW(struct lane);
    *lane = (struct lane){.worker = worker,
                          .thread = thread,
                          .process = worker->course->defs->threads.items[thread].process,
                          .tape = &worker->strands->tapes[thread],
                          .facts = &worker->course->threads[thread],
                          .written = time,
                          .now = time};
    lane->joined = worker->course->defs->processes.items[lane->process].joined;
    lane->rank = worker->course->defs->processes.items[lane->process].rank;
    uint8_t context = worker->plan->outer_context;
    vector_push(&lane->frames,
                (struct frame){.activity = label_any_activity(
                                   &worker->labels, (struct activity){.context = context}),
                               .context = context});
    lane->facts->is_present = true;
    lane->facts->begin = lane->facts->end = time;
    return lane;
}

static void lane_free(struct lane *lane)
{
    if (!lane)
        return;
    vector_fini(&lane->frames);
    vector_fini(&lane->shares);
    vector_fini(&lane->marks);
    vector_fini(&lane->holds);
    map_fini(&lane->requests);
    map_fini(&lane->posts);
    map_fini(&lane->unnumbered);
    map_fini(&lane->channels);
    free(lane);
}

static void consume(void *state, const struct event_batch *batch)
{
    struct worker *worker = state;
    struct lane *lane = worker->lanes[batch->thread];
    if (!batch->count || (!lane && worker->course->threads[batch->thread].is_present))
        return;
    if (!lane)
        lane = worker->lanes[batch->thread] = lane_new(worker, batch->thread, batch->events->time);
    for (size_t i = 0; i < lane->shares.count; i++)
        worker->share_of[lane->shares.items[i].activity] = (uint32_t)i + 1;

    const struct event *end = batch->events + batch->count;
    for (const struct event *event = batch->events; event < end; event++) {
        if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME)
            enter(lane, event->time, event->id);
        else if (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND)
            leave(lane, event->time, event->kind == EVENT_LEAVE);
        else if (event->kind >= EVENT_FIRST_RECORD)
            lane_take_record(lane, batch, event);
    }
    worker->events += batch->count;
    progress_add(worker->plan->progress, worker->plan->progress_share * (double)batch->count /
                                             ((double)defs_run(worker->course->defs)->events + 1));
    if (end[-1].kind == EVENT_THREAD_END) {
        if (lane->written + worker->grain_ticks < end[-1].time)
            lane->facts->unended.place = 0; // only the measuring of that call was cut off
        lane_advance(lane, end[-1].time);
        lane_write_work(lane);
        lane->facts->end = lane->written;
        // Its runtime's own calls have the waits that matter.
        lane->facts->hides_waits &= !lane->facts->communicates && !lane->facts->in_team;
        lane_free(lane);
        worker->lanes[batch->thread] = NULL;
        return;
    }
    VECTOR_EACH (share, &lane->shares)
        worker->share_of[share->activity] = 0;
}

static struct region_facts *know_regions(const struct defs *defs, const struct course_plan *plan)
{
    struct region_facts *all = memory_zeroed(defs->regions.count, sizeof *all);
    for (size_t id = 0; id < defs->regions.count; id++) {
        const struct def_region *region = &defs->regions.items[id];
        struct region_facts *facts = &all[id];
        *facts =
            (struct region_facts){plan->same_as[id], 0, plan->contexts[id], region_effort(region)};
        if (facts->effort == EFFORT_WEFT)
            facts->traits = TRAIT_WEFT;
        else if (model_communicates(region->model) && region->state != STATE_RUNNING)
            facts->traits = region->group == GROUP_QUERY ? 0 : TRAIT_CALL | TRAIT_SEALED;
        else if (region->state == STATE_SYNC || region->state == STATE_IDLE)
            facts->traits = TRAIT_CALL;
        else if (id && region->role == ROLE_FUNCTION)
            facts->traits = TRAIT_FUNCTION;
    }
    return all;
}

static void worker_init(struct worker *worker, struct labels *labels)
{
    const struct defs *defs = worker->course->defs;
    double tick_s = defs_seconds_per_tick(defs);
    label_cache_init(&worker->labels, labels);
    worker->share_of = memory_zeroed(MOST_ACTIVITIES, sizeof *worker->share_of);
    worker->code_before = memory_zeroed(defs->regions.count, sizeof *worker->code_before);
    worker->grain_ticks = course_ticks(worker->course, GRAIN_S);
    worker->brief_ticks = course_ticks(worker->course, BRIEF_S);
    if (defs->prices.count > 1) {
        const struct def_price *price = &defs->prices.items[1];
        worker->interval_price =
            ((double)price->inside_ps + (double)price->outside_ps) / 2e12 / tick_s;
    }
    static const char *const names[USEFUL_COUNT_LIMIT] = {"instructions", "cycles"};
    for (size_t id = 1; id < defs->counters.count; id++)
        for (size_t i = 0; i < USEFUL_COUNT_LIMIT; i++)
            if (!worker->counter_of[i] && !strcmp(defs->counters.items[id].generic, names[i]))
                worker->counter_of[i] = id;
}

bool strands_write(struct trace *trace, const struct course_plan *plan, struct course *course,
                   struct strands *strands, struct weft_error *err)
{
    if (!trace_align(trace, err))
        return false;
    const struct defs *defs = course->defs;
    size_t cpus = parallel_cpus(),
           count = defs->threads.count - 1 < cpus ? defs->threads.count - 1 : cpus;
    count = count ? count : 1;
    struct labels labels;
    labels_init(&labels, course);
    WEFT_SCOPED(memory_drop) struct region_facts *regions = know_regions(defs, plan);
    WEFT_SCOPED(memory_drop)
    struct lane **lanes = memory_zeroed(defs->threads.count, sizeof(struct lane *));
    WEFT_SCOPED(memory_drop) void **workers = memory_zeroed(count, sizeof(void *));
    for (size_t i = 0; i < count; i++) {
        struct worker *worker = workers[i] = NEW(struct worker);
        *worker = (struct worker){
            .course = course, .strands = strands, .plan = plan, .regions = regions, .lanes = lanes};
        worker_init(worker, &labels);
    }
    bool done = trace_replay_shared(trace, &(struct trace_window){plan->begin, plan->end, NULL},
                                    consume, workers, count, err);
    for (size_t i = 0; i < count; i++) {
        struct worker *worker = workers[i];
        course->events += worker->events;
        label_cache_fini(&worker->labels);
        free(worker->share_of);
        free(worker->code_before);
        free(worker);
    }
    for (size_t thread = 0; thread < defs->threads.count; thread++)
        lane_free(lanes[thread]);
    labels_fini(&labels);
    return done;
}
