#include "trace/edges/weave.h"

#define BRIEF_S 5e-6
#define LONG_S 20e-6 // a call that lasts so long without a known reason is taken to have waited
#define BOOK_ENTRIES (1u << 16)
#define BOOK_ENTRIES_A_THREAD 16
#define LINES_AHEAD 6
#define MOST_STEPS_AHEAD 64
#define TURNS_BETWEEN_REPORTS 0x4000

static const struct {
    mark_visitor *give, *need;
} visitors[MARK_KIND_LIMIT] = {
    [MARK_SEND... MARK_PROBE] = {letters_give, letters_need},
    [MARK_MEETING... MARK_BARRIER] = {meetings_give, meetings_need},
    [MARK_RELEASE... MARK_JOIN] = {locks_give, locks_need},
    [MARK_FORK... MARK_TASK_WAIT] = {teams_give, teams_need},
    [MARK_ABSENCE... MARK_FIBER_OUT] = {fibers_give, fibers_need},
    [MARK_ACCESS... MARK_WATCH] = {remote_give, remote_need},
    [MARK_SETUP] = {meetings_give, meetings_need},
};

void weave_give(struct weave *weave, const struct runner *runner, struct point *point,
                enum giving giving)
{
    bool is_first = !point->slot;
    point->time = runner->clock;
    point->thread = runner->thread;
    if (giving == GIVE_MOMENT) {
        weave_drop(weave, point);
        return;
    }
    if (is_first && weave->free_slots.count)
        point->slot = weave->free_slots.items[--weave->free_slots.count];
    else if (is_first && weave->course->slots + 1 < ACT_ID_LIMIT)
        point->slot = ++weave->course->slots;
    weave_act(weave, runner, ACT_KEEP, point->slot,
              (giving >= GIVE_LATEST && !is_first ? KEEP_IF_LATER : 0) |
                  (giving >= GIVE_ARRIVAL ? KEEP_MEETING : 0) |
                  (giving == GIVE_RETURN ? KEEP_AGAIN : 0));
}

void weave_drop(struct weave *weave, struct point *point)
{
    if (point->slot)
        vector_push(&weave->free_slots, point->slot);
    point->slot = 0;
}

bool weave_need(struct weave *weave, const struct runner *runner, const struct point *point,
                enum wait_kind kind, enum need need)
{
    struct verdict *verdict = &weave->verdict;
    verdict->has_needs = true;
    if (!point->thread)
        return false;
    bool is_awaited = need == NEED_ALWAYS && point->slot && point->time <= runner->end;
    if (is_awaited)
        vector_push(&weave->awaited, point->slot);
    if (point->time <= runner->clock || point->time <= verdict->source.time ||
        point->time > runner->end || point->thread == runner->thread)
        return false;
    uint64_t waited = point->time - runner->clock;
    if (need == NEED_IF_LIKELY &&
        (waited < weave->brief_ticks || waited < runner->end - point->time))
        return false;
    verdict->source = *point;
    verdict->kind = kind;
    verdict->detail = DETAIL_NONE;
    verdict->is_awaited = is_awaited;
    verdict->has_part = verdict->is_stall = false;
    verdict->since = verdict->limit = 0;
    return true;
}

void weave_miss(struct weave *weave, enum wait_kind kind, uint32_t suspect)
{
    weave->verdict.has_needs = true;
    weave->verdict.missing = kind;
    weave->verdict.suspect = suspect;
}

void weave_place(struct weave *weave, const struct runner *runner, enum wait_kind kind,
                 enum wait_detail detail, bool is_estimate)
{
    bool is_selected = weave->course->activities.items[runner->activity].context & CONTEXT_SELECTED;
    union wait_word word = {{kind, detail, is_estimate, is_selected}};
    weave_act(weave, runner, ACT_PLACE, runner->place, word.bits);
}

uint32_t weave_own_group(const struct weave *weave, const struct runner *runner)
{
    return GROUP_OF_THREADS + (uint32_t)(runner->household - weave->households);
}

struct peer *weave_peer(const struct weave *weave, const struct runner *runner, uint64_t number)
{
    return runner->rank && number < RANK_LIMIT
               ? (struct peer *)map_get(&weave->peers,
                                        runner->rank->key - runner->rank->number + number)
               : NULL;
}

struct book weave_book(struct weave *weave, size_t entry_bytes, void (*release)(void *, void *))
{
    return (struct book){.entry_bytes = entry_bytes,
                         .limit = BOOK_ENTRIES + BOOK_ENTRIES_A_THREAD * weave->defs->threads.count,
                         .release = release,
                         .state = weave};
}

static void release_pin(void *weave, void *pin)
{
    weave_drop(weave, &((struct pin *)pin)->point);
}

// The two ends of a message find each other by its key, so they may be given ahead of their time.
// A call that is too short to have waited for its receiver needs nothing.
static enum patience patience_of(const struct weave *weave, const struct mark *mark,
                                 uint64_t length)
{
    if (mark->kind < MARK_SEND || mark->kind > MARK_PROBE)
        return WAITS_TO_BEGIN;
    bool is_quick = length < weave->brief_ticks;
    if (mark->kind == MARK_RECEIVE || mark->kind == MARK_PROBE)
        return WAITS_TO_END;
    if (mark->kind == MARK_POST)
        return is_quick ? WAITS_NEVER : WAITS_TO_END;
    return (mark->kind == MARK_SEND && !mark->op) || (is_quick && !mark->flag) ? WAITS_NEVER
                                                                               : WAITS_TO_END;
}

static inline void read_call(const struct weave *weave, struct runner *runner, struct act step)
{
    uint64_t word = tape_next(&runner->strand);
    size_t count = word >> 32;
    runner->stage = STAGE_CALL_READ;
    runner->is_setup = false;
    // Who is inside a call decides whether a remote access had to wait for its target.
    runner->patience = weave->defs->windows.count > 1 ? WAITS_TO_BEGIN : WAITS_NEVER;
    runner->end = runner->clock + step.ticks;
    runner->activity = step.id;
    runner->place = (uint32_t)word;
    vector_reserve(&runner->marks, count);
    runner->marks.count = count;
    for (struct mark *mark = runner->marks.items; count--; mark++) {
        mark->head = tape_next(&runner->strand);
        mark->key = tape_next(&runner->strand);
        mark->value = mark_has_value(mark->kind) ? tape_next(&runner->strand) : 0;
        runner->is_setup |= mark->kind == MARK_SETUP;
        enum patience patience = patience_of(weave, mark, step.ticks);
        runner->patience = patience > runner->patience ? patience : runner->patience;
    }
}

static inline void begin_call(struct weave *weave, struct runner *runner)
{
    runner->stage = STAGE_IN_CALL;
    enum effort effort = weave->course->activities.items[runner->activity].effort;
    runner->communicates =
        runner->rank && (effort == EFFORT_COMMUNICATION || effort == EFFORT_SETUP);
    if (runner->communicates) {
        runner->rank->caller = runner->thread;
        runner->rank->in_calls++;
        if (runner->rank->watchers.count)
            remote_arrive(weave, runner);
    }
    VECTOR_EACH (mark, &runner->marks)
        if (mark->kind < MARK_KIND_LIMIT && visitors[mark->kind].give)
            visitors[mark->kind].give(weave, runner, mark);
}

// Returns when the wait ended.
static uint64_t write_wait(struct weave *weave, const struct runner *runner, uint64_t paused)
{
    struct verdict *verdict = &weave->verdict;
    uint64_t until = verdict->source.time > runner->clock ? verdict->source.time : runner->clock;
    bool is_estimate = verdict->missing && runner->end - until >= weave->long_ticks + paused;
    if (is_estimate) {
        until = runner->end - paused;
        uint32_t suspect = verdict->suspect == runner->thread ? 0 : verdict->suspect;
        verdict->source = (struct point){until, suspect, 0};
        verdict->kind = verdict->missing;
        verdict->is_stall |= !suspect;
        verdict->is_awaited = false;
    }
    if (until == runner->clock)
        return until;
    weave_place(weave, runner, verdict->kind, verdict->detail, is_estimate);
    if (verdict->object)
        weave_act(weave, runner, ACT_OBJECT, verdict->object, 0);
    if (verdict->has_part)
        weave_act(weave, runner, ACT_PART, 0, verdict->part);
    if (verdict->since)
        weave_act(weave, runner, ACT_SINCE, 0, verdict->since);
    weave_act(weave, runner, verdict->is_stall ? ACT_STALL : ACT_WAIT, verdict->source.thread,
              until - runner->clock);
    if (!verdict->is_stall && !verdict->is_awaited)
        weave_act(weave, runner, verdict->source.slot ? ACT_AWAIT : ACT_FOLLOW,
                  verdict->source.slot ? verdict->source.slot : verdict->source.thread,
                  verdict->limit);
    return until;
}

static inline void end_quick_call(struct weave *weave, struct runner *runner)
{
    uint64_t length = runner->end - runner->clock;
    VECTOR_EACH (mark, &runner->marks)
        if (mark->kind == MARK_SEND_DONE || (mark->kind == MARK_SEND && mark->op))
            letters_send_off(weave, mark);
    if (length)
        weave_act(weave, runner, ACT_REST, runner->activity, length);
    weave->course->matched_ticks += runner->marks.count ? length : 0;
    runner->clock = runner->end;
    runner->stage = STAGE_BETWEEN;
    if (runner->communicates)
        runner->rank->in_calls--;
}

static void end_call(struct weave *weave, struct runner *runner)
{
    struct verdict *verdict = &weave->verdict;
    *verdict = (struct verdict){0};
    weave->awaited.count = 0;
    uint64_t paused = 0, length = runner->end - runner->clock, families = 0;
    VECTOR_EACH (mark, &runner->marks) {
        families |= UINT64_C(1) << mark->kind;
        if (mark->kind == MARK_PAUSED)
            paused = mark->value < length ? mark->value : length;
        else if (mark->kind < MARK_KIND_LIMIT && visitors[mark->kind].need)
            visitors[mark->kind].need(weave, runner, mark);
    }
    if (runner->watched)
        remote_conclude(weave, runner);
    if (verdict->kind == WAIT_LATE_SENDER)
        letters_check_order(weave, runner);
    if (verdict->has_needs && !runner->is_setup && !weave_is_unended(weave, runner))
        *(verdict->missing ? &weave->course->unmatched_ticks : &weave->course->matched_ticks) +=
            length;

    uint64_t until = write_wait(weave, runner, paused), rest = runner->end - until;
    VECTOR_EACH (slot, &weave->awaited)
        weave_act(weave, runner, ACT_AWAIT, *slot, 0);
    paused = paused < rest ? paused : rest;
    if (paused)
        weave_act(weave, runner, ACT_WORK, ACTIVITY_WEFT, paused);
    rest -= paused;
    if (verdict->lag_ticks && rest) {
        weave_place(weave, runner, verdict->lag, DETAIL_NONE, false);
        weave_act(weave, runner, ACT_LAG, runner->activity,
                  verdict->lag_ticks < rest ? verdict->lag_ticks : rest);
    }
    if (length)
        weave_act(weave, runner, ACT_REST, runner->activity, rest);
    if (verdict->met)
        weave_act(weave, runner, ACT_MET, verdict->group, runner->end - (verdict->met - 1));
    if (verdict->starts_phase)
        weave_act(weave, runner, ACT_PHASE, 0, 0);
    runner->clock = runner->end;
    runner->stage = STAGE_BETWEEN;
    if (runner->communicates)
        runner->rank->in_calls--;
    if (families >> MARK_RMA_LOCK & 1)
        remote_release(weave, runner);
    if (families >> MARK_FIBER_IN & 1)
        fibers_finish(weave, runner);
}

// A thread that nobody is seen to create goes by its process, and that by its parent, or else by
// the one that ended before it.
static uint32_t likely_starter(const struct weave *weave, const struct runner *runner)
{
    const struct defs *defs = weave->defs;
    if (runner->household->first_thread)
        return runner->household->first_thread;
    uint64_t parent = defs->processes.items[defs->threads.items[runner->thread].process].parent;
    const struct household *home = &weave->households[parent];
    return parent && home->live_threads ? home->first_thread : weave->last_ended;
}

static void start_thread(struct weave *weave, struct runner *runner, uint64_t creation)
{
    struct pin *made = creation ? book_find(&weave->threads, creation) : NULL;
    if (made) {
        weave_act(weave, runner, ACT_START, made->point.thread, made->point.time);
        weave_act(weave, runner, ACT_AWAIT, made->point.slot, 0);
        weave_act(weave, runner, ACT_WORK, ACTIVITY_STARTING, runner->clock - made->point.time);
        book_close(&weave->threads, made);
    } else {
        uint32_t starter = likely_starter(weave, runner);
        weave_act(weave, runner, ACT_START, starter, runner->clock);
        if (starter)
            weave_act(weave, runner, ACT_FOLLOW, starter, 0);
    }
    runner->is_started = true;
    if (!runner->household->first_thread)
        runner->household->first_thread = runner->thread;
    runner->household->live_threads++;
}

static void end_thread(struct weave *weave, struct runner *runner)
{
    const struct defs *defs = weave->defs;
    struct pin *ended = book_open(&weave->threads, runner->thread);
    weave_give(weave, runner, &ended->point, GIVE_ANEW);
    weave_act(weave, runner, ACT_STOP, 0, 0);
    if (!--runner->household->live_threads) {
        uint64_t parent = defs->processes.items[defs->threads.items[runner->thread].process].parent;
        weave->last_ended = runner->household->first_thread;
        weave->households[parent].child_ended = (struct point){runner->clock, weave->last_ended, 0};
    }
    tape_reader_fini(&runner->strand);
    vector_fini(&runner->marks);
    vector_fini(&runner->claims);
}

struct turn { // at one moment, all that give come before any that needs
    uint64_t order;
    uint32_t thread;
};

// Runs it until something comes after `limit` that must not be early. Returns the order of its next
// turn, or UINT64_MAX.
static uint64_t run(struct weave *weave, struct runner *runner, uint64_t limit)
{
    for (size_t ahead = 0;;) {
        if (runner->stage == STAGE_BETWEEN) {
            if (2 * runner->clock > limit && ++ahead > MOST_STEPS_AHEAD)
                return 2 * runner->clock;
            struct act step = act_next(&runner->strand);
            if (step.kind == STEP_WORK) {
                weave_act(weave, runner, ACT_WORK, step.id, step.ticks);
                runner->clock += step.ticks;
                continue;
            }
            if (step.kind == STEP_CALL)
                read_call(weave, runner, step);
            else
                runner->stage = STAGE_OVER;
        }
        if (runner->stage != STAGE_IN_CALL) {
            if (2 * runner->clock > limit &&
                (runner->stage == STAGE_OVER || runner->patience == WAITS_TO_BEGIN))
                return 2 * runner->clock;
            if (runner->stage == STAGE_OVER) {
                end_thread(weave, runner);
                return UINT64_MAX;
            }
            begin_call(weave, runner);
        }
        if (runner->patience == WAITS_NEVER)
            end_quick_call(weave, runner);
        else if (2 * runner->end + 1 > limit)
            return 2 * runner->end + 1;
        else
            end_call(weave, runner);
    }
}

static void sift_down(struct turn *heap, size_t count, size_t at)
{
    struct turn moved = heap[at];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1].order < heap[child].order;
        if (moved.order <= heap[child].order)
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
}

static void merge(struct weave *weave, struct progress *progress, double progress_share)
{
    struct strands *strands = weave->course->strands;
    VECTOR(struct turn) heap = {0};
    uint64_t first = UINT64_MAX, last = 0, turns = 0;
    for (uint32_t thread = 1; thread < weave->defs->threads.count; thread++) {
        const struct course_thread *facts = &weave->course->threads[thread];
        if (!facts->is_present)
            continue;
        vector_push(&heap, (struct turn){2 * facts->begin, thread});
        first = facts->begin < first ? facts->begin : first;
        last = facts->end > last ? facts->end : last;
    }
    for (size_t at = heap.count; at--;)
        sift_down(heap.items, heap.count, at);
    for (uint64_t reported = first; heap.count;) {
        struct turn *top = heap.items;
        struct runner *runner = &weave->runners[top->thread];
        uint64_t limit = heap.count > 1 ? top[1].order : UINT64_MAX - 1;
        limit = heap.count > 2 && top[2].order < limit ? top[2].order : limit;
        // With many threads, a strand has left the cache by its next turn.
        for (size_t line = 0; line < LINES_AHEAD; line++)
            __builtin_prefetch((const void *)((uintptr_t)runner->strand.at + 64 * line));
        if (!runner->is_started)
            start_thread(weave, runner, strands->creations[top->thread]);
        top->order = run(weave, runner, limit);
        if (top->order == UINT64_MAX) {
            tape_fini(&strands->tapes[top->thread]);
            *top = heap.items[--heap.count];
        }
        sift_down(heap.items, heap.count, 0);
        if (++turns % TURNS_BETWEEN_REPORTS == 0 && runner->clock > reported && last > first) {
            progress_add(progress, progress_share * (double)(runner->clock - reported) /
                                       (double)(last - first));
            reported = runner->clock;
        }
    }
    vector_fini(&heap);
}

static void meet_runners(struct weave *weave, struct strands *strands)
{
    const struct defs *defs = weave->defs;
    for (uint32_t thread = 1; thread < defs->threads.count; thread++) {
        const struct course_thread *facts = &weave->course->threads[thread];
        uint64_t process = defs->threads.items[thread].process;
        const struct def_process *row = &defs->processes.items[process];
        struct runner *runner = &weave->runners[thread];
        *runner = (struct runner){.thread = thread,
                                  .household = &weave->households[process],
                                  .strand = tape_read(&strands->tapes[thread]),
                                  .clock = facts->begin};
        runner->strand.erases = true;
        runner->household->is_thinned |= facts->is_thinned;
        runner->household->hides_teams |= facts->hides_teams;
        if (!row->ranks || row->rank >= RANK_LIMIT)
            continue;
        uint64_t key = key_with(row->job, 0) + row->rank;
        runner->rank = (struct peer *)map_get(&weave->peers, key);
        if (!runner->rank) {
            runner->rank = NEW(struct peer);
            *runner->rank =
                (struct peer){.job = row->job, .key = key, .number = (uint32_t)row->rank};
            map_put(&weave->peers, key, (uintptr_t)runner->rank);
        }
        runner->rank->is_late |=
            weave->defs->processes.items[weave->defs->threads.items[runner->thread].process]
                .attached;
        runner->rank->is_thinned |= facts->is_thinned && facts->communicates;
    }
}

void course_weave(struct course *course, struct progress *progress, double progress_share)
{
    const struct defs *defs = course->defs;
    struct weave weave = {
        .course = course,
        .defs = defs,
        .runners = memory_zeroed(defs->threads.count, sizeof(struct runner)),
        .households = memory_zeroed(defs->processes.count, sizeof(struct household)),
        .brief_ticks = course_ticks(course, BRIEF_S),
        .long_ticks = course_ticks(course, LONG_S),
    };
    struct book *const pins[] = {&weave.objects, &weave.threads, &weave.dependences, &weave.fibers,
                                 &weave.signals};
    struct book *const others[] = {&weave.letters, &weave.meetings, &weave.teams, &weave.tasks,
                                   &weave.targets};
    for (size_t i = 0; i < COUNT_OF(pins); i++)
        *pins[i] = weave_book(&weave, sizeof(struct pin), release_pin);
    letters_init(&weave);
    meetings_init(&weave);
    teams_init(&weave);
    remote_init(&weave);
    meet_runners(&weave, course->strands);

    merge(&weave, progress, progress_share);
    act_put(&course->acts, ACT_THREAD, 0, weave.current);
    tape_seal(&course->acts);

    for (size_t i = 0; i < COUNT_OF(pins); i++)
        book_fini(pins[i]);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        book_fini(others[i]);
    meetings_fini(&weave);
    MAP_EACH (entry, &weave.peers) {
        vector_fini(&((struct peer *)entry->value)->watchers);
        free((void *)entry->value);
    }
    map_fini(&weave.peers);
    vector_fini(&weave.free_slots);
    vector_fini(&weave.awaited);
    free(weave.runners);
    free(weave.households);
}
