// Locks, and the other things that threads wait on.
#include "totals/estimate.h"
#include "totals/turns.h"

#define MAX_HOLDS 1024

static uint64_t object_type(const struct tally *tally, uint64_t object)
{
    uint64_t type = tally->defs->objects.items[object].type;
    return type < OBJECT_LIMIT ? type : OBJECT_NONE;
}

static struct total_locks *lock_row(const struct tally *tally, uint64_t object)
{
    return TABLE_ROW(tally->tables, locks, object, object_type(tally, object));
}

static struct total_waits *wait_row(const struct tally *tally, uint64_t object)
{
    return TABLE_ROW(tally->tables, waits, object, object_type(tally, object));
}

static struct span *find_span(const struct strand *strand, enum span_kind kind, uint64_t object)
{
    for (size_t i = strand->spans.count; i--;)
        if (strand->spans.items[i].kind == kind && strand->spans.items[i].object == object)
            return &strand->spans.items[i];
    return NULL;
}

static struct span *begin_wait(const struct tally *tally, enum span_kind kind, uint64_t object,
                               uint64_t site)
{
    struct span *span = span_open(tally, kind, tally->strand->frames.count - 1);
    if (span) {
        span->object = (uint32_t)object;
        span->site = (uint32_t)site;
    }
    return span;
}

static struct total_locks *add_lock_waits(const struct tally *tally, uint64_t object, uint64_t at,
                                          uint64_t thread, uint64_t waits, uint64_t ticks)
{
    struct total_locks *lock = lock_row(tally, object);
    lock->wait += ticks;
    struct total_lock_sites *site = TABLE_ROW(tally->tables, lock_sites, lock->object, at);
    site->waits += waits;
    site->wait += ticks;
    struct total_lock_holders *holder =
        TABLE_ROW(tally->tables, lock_holders, thread, lock->object);
    holder->waits += waits;
    holder->wait += ticks;
    return lock;
}

static void count_ask(const struct tally *tally, const struct span *ask)
{
    uint64_t ticks = strand_clock(tally->strand) - ask->began;
    raise_to(&add_lock_waits(tally, ask->object, ask->site, ask->holder, 1, ticks)->wait_max,
             ticks);
}

static void see_waits(const struct tally *tally, uint64_t group, uint64_t object, uint64_t waits,
                      uint64_t ticks)
{
    turns_see(tally, group, UNSEEN_WAITS, object, waits, (double)waits);
    turns_see(tally, group, UNSEEN_WAIT_TICKS, object, waits, (double)ticks);
}

static void see_holds(const struct tally *tally, uint64_t group, uint64_t object, uint64_t holds,
                      double ticks)
{
    turns_see(tally, group, UNSEEN_HOLDS, object, holds, (double)holds);
    turns_see(tally, group, UNSEEN_HOLD_TICKS, object, holds, ticks);
}

// A wait that outlasts its window is in the figures whole, and stands for no others.
static void see_wait(const struct tally *tally, const struct span *span)
{
    uint64_t group = current_group(tally);
    if (turns_are_in_since(tally->strand, group, span->began))
        see_waits(tally, group, span->object, 1, strand_clock(tally->strand) - span->began);
}

static bool end_ask(const struct tally *tally, uint64_t object)
{
    struct span *ask = find_span(tally->strand, SPAN_ASK, object);
    if (ask) {
        count_ask(tally, ask);
        see_wait(tally, ask);
        sampled_exclude(tally->strand, object, strand_clock(tally->strand) - ask->began);
        span_remove(tally->strand, ask);
    }
    return ask;
}

static struct total_waits *add_object_waits(const struct tally *tally, uint64_t object, uint64_t at,
                                            uint64_t waits, uint64_t ticks)
{
    struct total_waits *row = wait_row(tally, object);
    row->waits += waits;
    row->wait += ticks;
    struct total_wait_sites *site = TABLE_ROW(tally->tables, wait_sites, row->object, at);
    site->waits += waits;
    site->wait += ticks;
    return row;
}

static struct total_waits *count_wait(const struct tally *tally, const struct span *span)
{
    uint64_t ticks = strand_clock(tally->strand) - span->began;
    struct total_waits *row = add_object_waits(tally, span->object, span->site, 1, ticks);
    raise_to(&row->wait_max, ticks);
    return row;
}

void waiting_cut_span(const struct tally *tally, const struct span *span)
{
    if (span->kind == SPAN_WAIT) {
        count_wait(tally, span)->unfinished++;
    } else {
        count_ask(tally, span);
        lock_row(tally, span->object)->unfinished++;
    }
}

static struct hold *find_hold(const struct strand *strand, uint64_t object)
{
    for (size_t i = strand->holds.count; i--;)
        if (strand->holds.items[i].object == object)
            return &strand->holds.items[i];
    return NULL;
}

static uint64_t count_hold(const struct tally *tally, const struct hold *hold)
{
    uint64_t ticks = hold->nested ? 0 : strand_clock(tally->strand) - hold->began;
    raise_to(&tally->strand->longest_span, tally->strand->now - hold->began_raw);
    struct total_locks *lock = lock_row(tally, hold->object);
    lock->hold += ticks;
    raise_to(&lock->hold_max, ticks);
    if (hold->sampled) {
        lock->samples++;
        lock->sample_hold += ticks;
        lock->sample_squares += (double)ticks * (double)ticks;
    }
    struct total_lock_sites *site = TABLE_ROW(tally->tables, lock_sites, lock->object, hold->site);
    site->holds += !hold->carried;
    site->hold += ticks;
    return ticks;
}

static void remove_hold(struct strand *strand, struct hold *hold)
{
    memmove(hold, hold + 1, (size_t)(vector_last(&strand->holds) - hold) * sizeof *hold);
    strand->holds.count--;
}

void waiting_cut_holds(const struct tally *tally)
{
    VECTOR_EACH (hold, &tally->strand->holds) {
        struct hold cut = *hold;
        cut.sampled = false; // its length says nothing about the others
        count_hold(tally, &cut);
    }
}

void waiting_hide_holds(const struct tally *tally)
{
    struct strand *strand = tally->strand;
    for (size_t i = strand->holds.count; i--;) {
        struct hold *hold = &strand->holds.items[i];
        if (!turns_hide_release(strand, object_type(tally, hold->object)))
            continue;
        // The hooks go a moment before the record says so, so not even the part so far is sure.
        lock_row(tally, hold->object)->unpaired += !hold->carried;
        remove_hold(strand, hold);
    }
}

static void begin_hold(const struct tally *tally, const struct record_LOCK_HOLD *record)
{
    struct strand *strand = tally->strand;
    bool waited = end_ask(tally, record->object);
    bool hidden = turns_hide_release(strand, object_type(tally, record->object));
    uint64_t group = current_group(tally);
    if (!tally->carried) {
        struct total_locks *lock = lock_row(tally, record->object);
        lock->traced++;
        lock->shared += record->shared != 0;
        lock->contended += waited;
        lock->unpaired += hidden;
        turns_see(tally, group, UNSEEN_ACQUISITIONS, record->object, 1, 1);
    }
    if (hidden)
        return;
    if (strand->holds.count >= MAX_HOLDS) {
        lock_row(tally, strand->holds.items[0].object)->unpaired++;
        remove_hold(strand, &strand->holds.items[0]);
    }
    // An object without an address stands for many locks, so holding it twice is no recursion.
    struct hold hold = {.began = strand_clock(strand),
                        .began_raw = strand->now,
                        .object = (uint32_t)record->object,
                        .site = (uint32_t)record->site,
                        .group = (uint8_t)group,
                        .carried = tally->carried,
                        .sampled = !waited && !tally->carried,
                        .nested = tally->defs->objects.items[record->object].address &&
                                  find_hold(strand, record->object)};
    vector_push(&strand->holds, hold);
}

static void end_hold(const struct tally *tally, uint64_t object)
{
    struct hold *hold = find_hold(tally->strand, object);
    if (hold) {
        see_holds(tally, hold->group, object, !hold->carried, (double)count_hold(tally, hold));
        if (!hold->nested)
            sampled_add(tally->strand, object, hold->began, hold->sampled);
        remove_hold(tally->strand, hold);
    }
}

static void end_wait(const struct tally *tally, const struct record_WAIT_END *record)
{
    struct span *span = find_span(tally->strand, SPAN_WAIT, record->object);
    if (span) {
        count_wait(tally, span)->failed += record->failed != 0;
        see_wait(tally, span);
        span_remove(tally->strand, span);
    }
}

// A join has no record for its start: it lasts as long as the call around it.
static void count_join(const struct tally *tally, uint64_t thread)
{
    const struct frame *top = vector_last(&tally->strand->frames);
    uint64_t ticks =
        top->place.state == STATE_SYNC ? strand_clock(tally->strand) - top->entered : 0;
    uint64_t entry = tally->defs->threads.items[thread].entry;
    tables_add(tally->tables, TABLE_joins, &(struct total_joins){entry, 0, 1, ticks, ticks});
}

void waiting_add_untraced(const struct tally *tally, const struct record_UNTRACED *record)
{
    uint64_t object = record->object, calls = record->calls;
    uint64_t group = region_group(tally, record->region);
    if (!object_is_lock(object_type(tally, object))) {
        wait_row(tally, object)->untraced += calls; // notifications
        turns_see(tally, group, UNSEEN_NOTIFIES, object, calls, (double)calls);
        return;
    }
    struct total_locks *lock = lock_row(tally, object);
    lock->untraced += calls;
    turns_see(tally, group, UNSEEN_ACQUISITIONS, object, calls, (double)calls);
    struct estimate estimate;
    if (!sampled_estimate(tally->strand, object, calls, &estimate))
        return;
    lock->estimated += calls;
    lock->estimate += (uint64_t)fmin(estimate.sum + 0.5, 0x1p63);
    lock->estimate_variance += estimate.variance;
    see_holds(tally, group, object, calls, estimate.sum);
}

// Untraced calls have passed for running, or for idling on a worker whose team is untraced.
// Moves their time to the state of their own region, and returns how much there was to move.
static uint64_t move_brief_time(const struct tally *tally, const struct record_LOCK_BRIEF *record)
{
    bool idle = vector_last(&tally->strand->frames)->place.state == STATE_IDLE;
    uint64_t to = record->region ? tally->defs->regions.items[record->region].state : STATE_SYNC;
    if (to == STATE_RUNNING) // tasks, which have passed for the wait that ran them
        return strand_move_time(tally->strand, STATE_SYNC, STATE_RUNNING, record->ticks);
    return strand_move_time(tally->strand, idle ? STATE_IDLE : STATE_RUNNING,
                            to == STATE_IO || to == STATE_SLEEP ? to : STATE_SYNC, record->ticks);
}

static void add_brief_bytes(const struct tally *tally, const struct record_LOCK_BRIEF *record)
{
    uint64_t group = region_group(tally, record->region);
    struct total_io *io = TABLE_ROW(tally->tables, io, tally->strand->thread, record->region);
    *(group == GROUP_READ ? &io->read_bytes : &io->written_bytes) += record->bytes;
    turns_see(tally, group, group == GROUP_READ ? UNSEEN_READ_BYTES : UNSEEN_WRITTEN_BYTES,
              record->region, record->waits, (double)record->bytes);
}

static void add_brief_waits(const struct tally *tally, const struct record_LOCK_BRIEF *record)
{
    uint64_t ticks = move_brief_time(tally, record), group = region_group(tally, record->region);
    turns_see(tally, group, UNSEEN_CALL_TICKS, record->region, record->waits, (double)ticks);
    if (record->bytes)
        add_brief_bytes(tally, record);
    if (!record->object)
        return;
    see_waits(tally, group, record->object, record->waits, ticks);
    if (!object_is_lock(object_type(tally, record->object))) {
        add_object_waits(tally, record->object, record->site, record->waits, ticks);
        return;
    }
    add_lock_waits(tally, record->object, record->site, 0, record->waits, ticks)->contended +=
        record->waits;
    sampled_exclude(tally->strand, record->object, ticks);
}

void waiting_add_record(const struct tally *tally, const struct event_batch *batch,
                        const struct event *event)
{
    switch (event->kind) {
    case EVENT_LOCK_ASK: {
        const struct record_LOCK_ASK *record = EVENT_FIELDS(batch, event, LOCK_ASK);
        struct span *ask = begin_wait(tally, SPAN_ASK, record->object, record->site);
        if (ask)
            ask->holder = (uint32_t)record->holder;
        break;
    }
    case EVENT_LOCK_HOLD:
        begin_hold(tally, EVENT_FIELDS(batch, event, LOCK_HOLD));
        break;
    case EVENT_LOCK_BRIEF:
        add_brief_waits(tally, EVENT_FIELDS(batch, event, LOCK_BRIEF));
        break;
    case EVENT_LOCK_FAIL:
        end_ask(tally, EVENT_FIELDS(batch, event, LOCK_FAIL)->object);
        lock_row(tally, EVENT_FIELDS(batch, event, LOCK_FAIL)->object)->failed++;
        break;
    case EVENT_LOCK_RELEASE:
        end_hold(tally, EVENT_FIELDS(batch, event, LOCK_RELEASE)->object);
        break;
    case EVENT_WAIT_BEGIN: {
        const struct record_WAIT_BEGIN *record = EVENT_FIELDS(batch, event, WAIT_BEGIN);
        begin_wait(tally, SPAN_WAIT, record->object, record->site);
        break;
    }
    case EVENT_WAIT_END:
        end_wait(tally, EVENT_FIELDS(batch, event, WAIT_END));
        break;
    case EVENT_NOTIFY:
        wait_row(tally, EVENT_FIELDS(batch, event, NOTIFY)->object)->notifies++;
        turns_see(tally, current_group(tally), UNSEEN_NOTIFIES,
                  EVENT_FIELDS(batch, event, NOTIFY)->object, 1, 1);
        break;
    case EVENT_THREAD_JOIN:
        count_join(tally, EVENT_FIELDS(batch, event, THREAD_JOIN)->thread);
        break;
    default:
        break;
    }
}
