// Adds up the waits, and charges each to the work at the root of its chain.
//
// A peer that came late is compared with the waiter since the two were last level: what it spent
// more time on is the cause. For any other wait, the cause is what the other thread did meanwhile.
// A wait then enters the waiter's own history as its causes, so chains need no second pass.
#include "analysis/diagnosis/history.h"
#include "analysis/diagnosis/inquiry.h"
#include "trace/edges/book.h"
#include "trace/edges/marks.h"

#include <xxhash.h>

#define MOST_CAUSES 8  // of one wait
#define LEVELS 4       // of each sort that a thread remembers
#define LOOK_BACK 1000 // times the wait: an older difference is lost in the noise of what followed
#define MOST_TASKS (1u << 14)

// Once a thread has had many waits at one place, only some of its brief ones there are looked into,
// and each stands for those since the last.
#define BRIEF_S 5e-6
#define MANY_WAITS 64
#define WAITS_A_LOOK 8

// A key of a history is twice a topic, and one more if the time was spent waiting for it.
#define KEY_INDIRECT 1u

struct level {     // when a thread was last level with a group, or with another thread
    uint32_t with; // 1 + its id
    uint64_t time;
};

struct actor {
    uint64_t clock, task;
    struct history history;
    struct level groups[LEVELS], partners[LEVELS];
    struct map cells, debits; // by place and kind; by topic. Each gives 1 + an index.
};

struct task_history {
    struct book_entry head;
    struct history history;
};

struct wait { // what the acts before a wait said of it
    uint32_t place, object, waker_thread;
    union wait_word word;
    uint64_t part, since, waker;
    bool has_part;
};

struct blame {
    struct inquiry *inquiry;
    struct actor *actors; // by thread
    struct book tasks;
    struct sums sums;
    struct map spots, charges, contentions;
    uint64_t brief_ticks;

    uint32_t thread;
    struct wait wait;
    struct sum causes[MOST_CAUSES]; // of the latest wait, with shares for ticks
    size_t cause_count;
};

static void note_level(struct level *levels, uint32_t id, uint64_t time)
{
    struct level *oldest = levels;
    for (struct level *level = levels; level < levels + LEVELS; level++) {
        if (level->with == id + 1) {
            oldest = level;
            break;
        }
        oldest = level->time < oldest->time ? level : oldest;
    }
    *oldest = (struct level){id + 1, time};
}

static uint64_t last_level(const struct actor *waiter, const struct actor *other, uint32_t other_id)
{
    uint64_t time = 0;
    for (size_t i = 0; i < LEVELS; i++)
        if (waiter->partners[i].with == other_id + 1)
            time = waiter->partners[i].time;
    for (size_t i = 0; i < LEVELS; i++)
        for (size_t j = 0; j < LEVELS && waiter->groups[i].time > time; j++)
            if (waiter->groups[i].with == other->groups[j].with)
                time = waiter->groups[i].time;
    return time < waiter->clock ? time : waiter->clock;
}

static void fold(struct blame *blame, struct actor *actor)
{
    uint64_t cuts[2 * LEVELS];
    for (size_t i = 0; i < LEVELS; i++) {
        cuts[2 * i] = actor->groups[i].time;
        cuts[2 * i + 1] = actor->partners[i].time;
    }
    history_fold(&actor->history, cuts, COUNT_OF(cuts), &blame->sums);
}

static void release_task(void *state, void *entry)
{
    (void)state;
    vector_fini(&((struct task_history *)entry)->history.stretches);
}

static uint64_t task_key(const struct blame *blame, uint64_t task)
{
    return key_with(blame->inquiry->defs->threads.items[blame->thread].process, task);
}

static void remember_for_task(struct blame *blame, uint64_t task, struct stretch stretch)
{
    struct task_history *entry = book_open(&blame->tasks, task_key(blame, task));
    history_add(&entry->history, stretch);
    if (history_is_full(&entry->history))
        history_fold(&entry->history, NULL, 0, &blame->sums);
}

static inline void remember(struct blame *blame, struct actor *actor, struct stretch stretch)
{
    history_add(&actor->history, stretch);
    if (__builtin_expect(history_is_full(&actor->history), 0))
        fold(blame, actor);
    if (__builtin_expect(actor->task != 0, 0))
        remember_for_task(blame, actor->task, stretch);
}

static void take_causes(struct blame *blame)
{
    double total = 0;
    blame->cause_count = sums_take_largest(&blame->sums, blame->causes, MOST_CAUSES);
    for (size_t i = 0; i < blame->cause_count; i++)
        total += blame->causes[i].ticks;
    for (size_t i = 0; i < blame->cause_count; i++)
        blame->causes[i].ticks /= total;
}

static uint32_t find_spot(struct blame *blame, enum wait_detail detail)
{
    struct inquiry *inquiry = blame->inquiry;
    struct spot spot = spot_of_place(inquiry, blame->wait.place);
    spot.kind = blame->wait.word.kind;
    spot.detail = detail;
    // A compiler may make several calls of one line.
    const struct def_site *at = &inquiry->defs->sites.items[spot.site];
    uint64_t where = at->line && at->file
                         ? XXH3_64bits_withSeed(at->file, strlen(at->file), at->line)
                         : spot.site;
    uint64_t key = key_with(key_with((uint64_t)spot.call << 32 | spot.function, where),
                            (uint64_t)spot.kind << 8 | spot.detail);
    if (!map_get(&blame->spots, key)) {
        vector_push(&inquiry->spots, spot);
        map_put(&blame->spots, key, inquiry->spots.count);
    }
    return (uint32_t)map_get(&blame->spots, key) - 1;
}

static struct cell *cell_of(struct blame *blame, enum wait_detail detail)
{
    struct inquiry *inquiry = blame->inquiry;
    struct map *cells = &blame->actors[blame->thread].cells;
    uint64_t key = (uint64_t)blame->wait.place << 16 | blame->wait.word.kind << 8 | detail;
    uint64_t known = map_get(cells, key);
    if (known)
        return &inquiry->cells.items[known - 1];
    struct cell cell = {
        .spot = find_spot(blame, detail), .place = blame->wait.place, .thread = blame->thread};
    vector_push(&inquiry->cells, cell);
    map_put(cells, key, inquiry->cells.count);
    return vector_last(&inquiry->cells);
}

static struct charge *charge_of(struct blame *blame, uint32_t spot, uint32_t topic)
{
    struct inquiry *inquiry = blame->inquiry;
    uint64_t key = (uint64_t)spot << 32 | topic, known = map_get(&blame->charges, key);
    if (known)
        return &inquiry->charges.items[known - 1];
    vector_push(&inquiry->charges, (struct charge){.spot = spot, .topic = topic});
    map_put(&blame->charges, key, inquiry->charges.count);
    return vector_last(&inquiry->charges);
}

static struct debit *debit_of(struct blame *blame, uint32_t thread, uint32_t topic)
{
    struct inquiry *inquiry = blame->inquiry;
    uint64_t known = map_get(&blame->actors[thread].debits, topic);
    if (known)
        return &inquiry->debits.items[known - 1];
    vector_push(&inquiry->debits, (struct debit){.thread = thread, .topic = topic});
    map_put(&blame->actors[thread].debits, topic, inquiry->debits.count);
    return vector_last(&inquiry->debits);
}

static void keep_longer(struct instance *kept, struct instance seen)
{
    if (seen.end - seen.begin > kept->end - kept->begin)
        *kept = seen;
}

static void count_in(struct blame *blame, struct cell *cell, uint64_t ticks)
{
    cell->count++;
    cell->ticks += ticks;
    cell->uncharged += ticks;
    cell->longest = ticks > cell->longest ? ticks : cell->longest;
    blame->inquiry->spots.items[cell->spot].ticks += ticks;
}

static void charge_cause(struct blame *blame, const struct cell *cell, const struct sum *cause,
                         uint64_t estimated)
{
    enum wait_kind kind = blame->inquiry->spots.items[cell->spot].kind;
    uint32_t topic = cause->key / 2;
    struct charge *charge = charge_of(blame, cell->spot, topic);
    double ticks = (double)(int64_t)cell->uncharged * cause->ticks;
    charge->ticks += ticks;
    charge->direct += cause->key & KEY_INDIRECT ? 0 : ticks;
    charge->estimated += (double)(int64_t)estimated * cause->ticks;
    if (kind > WAIT_UNKNOWN || topic == TOPIC_UNKNOWN)
        return;
    debit_of(blame, cause->origin, topic)->caused += ticks;
    // Joining a thread, or queueing for a lock, does not show that there was no other work.
    if (kind != WAIT_JOIN && kind != WAIT_LOCK)
        debit_of(blame, cell->thread, topic)->suffered += ticks;
}

static uint32_t count_part(struct blame *blame, enum wait_detail detail, uint64_t ticks,
                           struct instance whole)
{
    static const struct sum unknown = {.key = 2 * TOPIC_UNKNOWN + KEY_INDIRECT, .ticks = 1};
    const struct sum *causes = blame->cause_count ? blame->causes : &unknown;
    struct cell *cell = cell_of(blame, detail);
    uint64_t estimated = blame->wait.word.is_estimate ? ticks : 0;
    uint64_t for_later = ticks < blame->brief_ticks ? 0 : cell->uncharged;
    cell->uncharged -= for_later;
    cell->estimated += estimated;
    count_in(blame, cell, ticks);
    keep_longer(&blame->inquiry->spots.items[cell->spot].longest, whole);
    for (size_t i = 0; i < blame->cause_count || !i; i++)
        charge_cause(blame, cell, &causes[i], estimated);
    cell->uncharged = for_later;
    if (ticks < blame->brief_ticks || !cell->last_origin) {
        cell->last_key = causes->key;
        cell->last_origin = causes->origin;
    }
    return cell->spot;
}

static void count_contention(struct blame *blame, uint32_t spot, struct instance seen)
{
    struct inquiry *inquiry = blame->inquiry;
    if (!map_get(&blame->contentions, blame->wait.object)) {
        vector_push(&inquiry->contentions, (struct contention){.object = blame->wait.object});
        map_put(&blame->contentions, blame->wait.object, inquiry->contentions.count);
    }
    struct contention *lock =
        &inquiry->contentions.items[map_get(&blame->contentions, blame->wait.object) - 1];
    lock->count++;
    lock->ticks += seen.end - seen.begin;
    keep_longer(&lock->longest, seen);
    lock->spot = lock->longest.begin == seen.begin ? spot : lock->spot;
}

static void count_wait(struct blame *blame, uint64_t begin, uint64_t end)
{
    struct inquiry *inquiry = blame->inquiry;
    const struct wait *wait = &blame->wait;
    if (!wait->word.is_selected || !inquiry->threads[blame->thread].is_selected)
        return;
    struct instance seen = {blame->thread, begin, end};
    uint64_t ticks = end - begin, part = wait->has_part && wait->part < ticks ? wait->part : ticks;
    uint32_t spot = part ? count_part(blame, wait->word.detail, part, seen) : 0;
    if (part < ticks)
        spot = count_part(blame, DETAIL_NONE, ticks - part, seen);
    if (wait->word.kind == WAIT_LOCK && wait->object)
        count_contention(blame, spot, seen);
    if (wait->word.kind <= WAIT_UNKNOWN && wait->word.kind != WAIT_JOIN && blame->cause_count)
        keep_longer(&inquiry->worst[blame->causes->key / 2], seen);
}

// If so, the causes are those of the last look.
static bool counts_without_a_look(struct blame *blame, uint64_t begin, uint64_t end)
{
    const struct wait *wait = &blame->wait;
    if (end - begin >= blame->brief_ticks || wait->has_part || wait->word.is_estimate ||
        !wait->word.is_selected || !blame->inquiry->threads[blame->thread].is_selected)
        return false;
    struct cell *cell = cell_of(blame, wait->word.detail);
    if (cell->count < MANY_WAITS || cell->count % WAITS_A_LOOK == 0 || !cell->last_origin)
        return false;
    count_in(blame, cell, end - begin);
    if (wait->word.kind == WAIT_LOCK && wait->object)
        count_contention(blame, cell->spot, (struct instance){blame->thread, begin, end});
    blame->causes[0] = (struct sum){cell->last_key, cell->last_origin, 1, 0};
    blame->cause_count = 1;
    return true;
}

static void charge_the_rest(struct blame *blame)
{
    VECTOR_EACH (cell, &blame->inquiry->cells)
        if (cell->uncharged)
            charge_cause(blame, cell, &(struct sum){cell->last_key, cell->last_origin, 1, 0}, 0);
}

static struct stretch stretch_for(const struct sum *cause, uint64_t begin, uint64_t end)
{
    return (struct stretch){begin, end, cause->key | KEY_INDIRECT, cause->origin, cause->ticks};
}

static void find_causes(struct blame *blame, uint32_t other_id, uint64_t end)
{
    const struct actor *actor = &blame->actors[blame->thread], *other = &blame->actors[other_id];
    uint64_t ticks = end - actor->clock, since = blame->wait.since;
    const struct last_call *stuck = &blame->inquiry->course.threads[other_id].unended;
    if (stuck->place && stuck->since < end - ticks / 2) {
        blame->cause_count = 0; // the other mostly waited too, and for nothing that ever came
        return;
    }
    if (wait_is_for_peer(blame->wait.word.kind)) {
        uint64_t from = last_level(actor, other, other_id);
        if ((actor->clock - from) / LOOK_BACK > ticks)
            from = actor->clock - ticks * LOOK_BACK;
        sums_add(&blame->sums, &other->history, from, end);
        sums_subtract(&blame->sums, &actor->history, from, actor->clock);
    } else {
        sums_add(&blame->sums, &other->history, end - (since && since < ticks ? since : ticks),
                 end);
    }
    take_causes(blame);
}

static void take_wait(struct blame *blame, struct act act)
{
    const struct inquiry *inquiry = blame->inquiry;
    const struct diagnosis_listener *listener = &inquiry->options->listener;
    const struct thread_facts *here = &inquiry->threads[blame->thread],
                              *there = &inquiry->threads[act.id];
    struct actor *actor = &blame->actors[blame->thread];
    uint64_t begin = actor->clock, end = begin + act.ticks;
    blame->wait.word.is_estimate |=
        act.id && here->host != there->host && act.ticks < here->clock_error + there->clock_error;
    if (!counts_without_a_look(blame, begin, end)) {
        find_causes(blame, act.id, end);
        count_wait(blame, begin, end);
    }
    for (size_t i = 0; i < blame->cause_count; i++)
        remember(blame, actor, stretch_for(&blame->causes[i], begin, end));
    if (act.kind == ACT_WAIT) {
        note_level(actor->partners, act.id, end);
        note_level(blame->actors[act.id].partners, blame->thread, end);
    }
    actor->clock = end;
    if (listener->wait)
        listener->wait(listener->state,
                       &(struct seen_wait){blame->thread, act.kind == ACT_WAIT ? act.id : 0, begin,
                                           end, wait_word(blame->wait.word.kind),
                                           blame->wait.word.is_estimate});
}

// A blocked task waited for its waker, and a ready one for whatever else its thread ran.
static void take_absence(struct blame *blame, struct act act)
{
    const struct wait *wait = &blame->wait;
    const struct actor *actor = &blame->actors[blame->thread];
    uint64_t end = actor->clock - wait->since, begin = end - act.ticks;
    const struct task_history *waker =
        wait->waker ? book_find(&blame->tasks, task_key(blame, wait->waker)) : NULL;
    const struct actor *thread = act.kind == ACT_READY ? actor : &blame->actors[wait->waker_thread];
    if (!counts_without_a_look(blame, begin, end)) {
        sums_add(&blame->sums, waker ? &waker->history : &thread->history, begin, end);
        take_causes(blame);
        count_wait(blame, begin, end);
    }
    for (size_t i = 0; i < blame->cause_count; i++)
        remember_for_task(blame, actor->task, stretch_for(&blame->causes[i], begin, end));
}

static void start_thread(struct blame *blame, struct act act)
{
    struct actor *actor = &blame->actors[blame->thread];
    actor->clock = act.ticks;
    if (act.ticks)
        remember(blame, actor,
                 (struct stretch){0, act.ticks, 2 * ACTIVITY_STARTING, blame->thread, 1});
    if (act.id) {
        note_level(actor->partners, act.id, act.ticks);
        note_level(blame->actors[act.id].partners, blame->thread, act.ticks);
    }
}

// A thread that has ended is only waited for by a join, for which a few spans will do.
static void stop_thread(struct blame *blame, struct actor *actor)
{
    __typeof__(actor->history.stretches) *all = &actor->history.stretches;
    map_fini(&actor->cells);
    if (!all->count)
        return;
    fold(blame, actor);
    all->capacity = all->count + 1;
    all->items = memory_resize(all->items, all->capacity, sizeof *all->items);
}

static void take_other(struct blame *blame, struct actor *actor, struct act act)
{
    struct wait *wait = &blame->wait;
    switch (act.kind) {
    case ACT_START:
        start_thread(blame, act);
        break;
    case ACT_STOP:
        stop_thread(blame, actor);
        break;
    case ACT_PLACE:
        *wait = (struct wait){.place = act.id, .word.bits = (uint32_t)act.ticks};
        break;
    case ACT_OBJECT:
        wait->object = act.id;
        break;
    case ACT_PART:
        wait->has_part = true;
        wait->part = act.ticks;
        break;
    case ACT_SINCE:
        wait->since = act.ticks;
        break;
    case ACT_WAKER:
        wait->waker_thread = act.id;
        wait->waker = act.ticks;
        break;
    case ACT_WAIT:
    case ACT_STALL:
        take_wait(blame, act);
        break;
    case ACT_LAG:
        blame->cause_count = 0;
        count_wait(blame, actor->clock, actor->clock + act.ticks);
        break;
    case ACT_BLOCKED:
    case ACT_READY:
        take_absence(blame, act);
        break;
    case ACT_MET:
        note_level(actor->groups, act.id, actor->clock - act.ticks);
        break;
    case ACT_TASK:
        actor->task = act.ticks;
        break;
    default:
        break;
    }
}

void blame_run(struct inquiry *inquiry)
{
    size_t threads = inquiry->defs->threads.count, topics = inquiry->course.activities.count;
    struct blame blame = {
        .inquiry = inquiry,
        .actors = memory_zeroed(threads, sizeof(struct actor)),
        .tasks = {.entry_bytes = sizeof(struct task_history),
                  .limit = MOST_TASKS,
                  .release = release_task},
        .brief_ticks = course_ticks(&inquiry->course, BRIEF_S),
        .sums.index_of = memory_zeroed(2 * topics, sizeof(uint32_t)),
    };
    inquiry->worst = memory_zeroed(topics, sizeof *inquiry->worst);
    struct tape_reader reader = inquiry_read(inquiry, BLAME_SHARE);
    struct actor *actor = blame.actors;
    for (struct act act; (act = act_next(&reader)).kind;) {
        if (act.kind == ACT_WORK || act.kind == ACT_REST) {
            if (act.ticks)
                remember(&blame, actor,
                         (struct stretch){actor->clock, actor->clock + act.ticks,
                                          2 * inquiry->activities[act.id].topic, blame.thread, 1});
            actor->clock += act.ticks;
        } else if (act.kind == ACT_THREAD) {
            actor = &blame.actors[blame.thread = act.id];
        } else if (act.kind != ACT_KEEP && act.kind != ACT_AWAIT) {
            take_other(&blame, actor, act);
        }
    }
    tape_reader_fini(&reader);
    charge_the_rest(&blame);
    for (actor = blame.actors; actor < blame.actors + threads; actor++) {
        vector_fini(&actor->history.stretches);
        map_fini(&actor->cells);
        map_fini(&actor->debits);
    }
    free(blame.actors);
    book_fini(&blame.tasks);
    vector_fini(&blame.sums.list);
    free(blame.sums.index_of);
    map_fini(&blame.spots);
    map_fini(&blame.charges);
    map_fini(&blame.contentions);
}
