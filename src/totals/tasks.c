// User-level threads. A stretch on a thread is added up at its end. The switch that began it is
// counted as soon as the task has a name, which for its first stretch may take until then.
#include "totals/tasks.h"

#include "totals/turns.h"

#include <math.h>

#define MAX_WAITING_VALUES 64
// So many windows with no switch, and samples in the task, suggest that a stretch's gaps had none.
#define CONVINCING_SIGHTINGS 2
#define LONG_STRETCH_TICKS (1u << 17) // under a millisecond

static struct task_books books_of(const struct tally *tally, enum hook_group group)
{
    return (struct task_books){tally->defs, tally->tables,
                               tally->defs->threads.items[tally->strand->thread].process,
                               tally->strand->turns && turns_have_begun(tally->strand, group)};
}

static struct total_task_kinds *kind_row(const struct task_books *books, uint64_t entry)
{
    return TABLE_ROW(books->tables, task_kinds, entry, 0);
}

static struct total_task_list *single_row(const struct task_books *books, uint64_t task,
                                          uint64_t entry)
{
    return TABLE_ROW_AT(books->tables, task_list, (uint32_t)task, books->process, entry);
}

void tasks_add_name(const struct task_books *books, const struct record_TASK_NAME *name)
{
    bool is_inferred = name->origin == TASK_INFERRED;
    struct total_task_kinds *kind = kind_row(books, name->entry);
    kind->count++;
    kind->inferred += is_inferred;
    kind->late += books->is_late && !is_inferred;
    enum task_actor maker = name->parent ? ACTOR_TASK : ACTOR_THREAD;
    TABLE_ROW_AT(books->tables, task_origins, name->site, name->parent_entry, name->function,
                 name->entry, is_inferred ? ACTOR_UNKNOWN : maker)
        ->count++;
    if (name->name && single_row(books, name->task, name->entry)->task)
        TABLE_ROW_AT(books->tables, task_names, (uint32_t)name->task, books->process, name->name)
            ->count++;
}

#define ROW_NUMBER(tables, name, row) ((uint32_t)((row)-TABLE_ROWS(tables, name)) + 1)
#define ROW_NUMBERED(tables, name, number) (&TABLE_ROWS(tables, name)[(number)-1])

static inline struct task_rows *rows_of(const struct task_books *books, struct strand *strand)
{
    uint64_t task = strand->stretch.task;
    uint32_t entry = strand->stretch.entry;
    struct task_rows *rows = &strand->task_rows[task % TASK_ROWS_KEPT];
    if (rows->task == task && rows->entry == entry)
        return rows;
    if (!rows->task || rows->entry != entry) {
        const struct total_task_kinds *kind = kind_row(books, entry);
        *rows =
            (struct task_rows){.entry = entry, .kind = ROW_NUMBER(books->tables, task_kinds, kind)};
    }
    const struct total_task_list *single = single_row(books, task, entry);
    rows->task = task;
    rows->single = ROW_NUMBER(books->tables, task_list, single);
    return rows;
}

static void add_wait(const struct task_books *books, struct task_rows *rows,
                     const struct record_TASK_IN *in, bool is_finished)
{
    bool is_unsure = in->flags & TASK_IN_UNSURE;
    // After a gap, whoever is found to have run last need not be who resumed it.
    bool is_woken = in->flags & TASK_IN_WOKEN && (!is_unsure || in->flags & TASK_IN_SEEN);
    enum task_actor waker = in->waker ? ACTOR_TASK : ACTOR_THREAD;
    uint32_t waker_entry = is_woken ? (uint32_t)in->waker_entry : 0;
    uint32_t how = (uint32_t)task_wait_key(books->defs->objects.items[in->object].type,
                                           is_woken ? waker : ACTOR_UNKNOWN);
    if (!rows->wait || rows->object != in->object || rows->waker_entry != waker_entry ||
        rows->how != how) {
        const struct total_task_waits *row =
            TABLE_ROW_AT(books->tables, task_waits, in->object, waker_entry, in->entry, how);
        rows->wait = ROW_NUMBER(books->tables, task_waits, row);
        rows->object = (uint32_t)in->object;
        rows->waker_entry = waker_entry;
        rows->how = how;
    }
    struct total_task_waits *wait = ROW_NUMBERED(books->tables, task_waits, rows->wait);
    if (is_unsure) {
        wait->unsure_waits++;
        wait->unsure_blocked += in->blocked;
        return;
    }
    wait->waits++;
    wait->unfinished += !is_finished;
    wait->blocked += in->blocked;
    wait->window_waits += books->is_late;
    wait->window_blocked += books->is_late ? in->blocked : 0;
    raise_to(&wait->longest, in->blocked);
}

static inline void add_absence(struct total_task_kinds *kind, struct total_task_list *single,
                               const struct record_TASK_IN *in)
{
    kind->ready += in->ready;
    kind->blocked += in->blocked;
    single->ready += in->ready;
    single->blocked += in->blocked;
    if (in->flags & TASK_IN_UNSURE) {
        kind->unsure_ready += in->ready;
        kind->unsure_blocked += in->blocked;
        single->unsure++;
        single->unsure_away += in->ready + in->blocked;
    } else {
        raise_to(&kind->ready_max, in->ready);
    }
}

void tasks_add_absence(const struct task_books *books, const struct record_TASK_IN *in,
                       bool is_finished)
{
    add_absence(kind_row(books, in->entry), single_row(books, in->task, in->entry), in);
    if (in->blocked || in->object)
        add_wait(books, &(struct task_rows){0}, in, is_finished);
}

void tasks_add_left(const struct task_books *books, const struct record_TASK_LEFT *left)
{
    tasks_add_absence(books,
                      &(struct record_TASK_IN){.task = left->task,
                                               .entry = left->entry,
                                               .blocked = left->blocked,
                                               .ready = left->ready,
                                               .object = left->object,
                                               .flags = left->flags & TASK_IN_UNSURE},
                      false);
    struct total_task_kinds *kind = kind_row(books, left->entry);
    kind->ended += left->state == TASK_ENDED;
    single_row(books, left->task, left->entry)->ended += left->state == TASK_ENDED;
    if (left->flags & TASK_IN_UNSURE) {
        kind->unsure_tail += left->blocked + left->ready;
        kind->lost_ends += !left->blocked && !left->ready;
    }
}

static void add_away(struct total_task_away *row, const struct record_TASK_IN *in)
{
    bool is_sure = (in->flags & (TASK_IN_SEEN | TASK_IN_UNSURE)) == TASK_IN_SEEN;
    row->away += in->blocked + in->ready;
    row->unsure += is_sure ? 0 : in->blocked + in->ready;
}

void tasks_add_away(struct tables *tables, uint64_t region, const struct record_TASK_IN *in)
{
    add_away(TABLE_ROW(tables, task_away, 0, region), in);
}

static struct total_task_away *away_row(const struct tally *tally, uint32_t slot)
{
    uint32_t *number = &tally->strand->away_rows[slot % AWAY_ROWS_KEPT];
    uint32_t region = tally->strand->slots.items[slot].region;
    if (!*number || ROW_NUMBERED(tally->tables, task_away, *number)->region != region) {
        const struct total_task_away *row = TABLE_ROW(tally->tables, task_away, 0, region);
        *number = ROW_NUMBER(tally->tables, task_away, row);
    }
    return ROW_NUMBERED(tally->tables, task_away, *number);
}

// A recursive function is away once, and so are overloads that call each other.
static void add_open_regions(const struct tally *tally, const struct record_TASK_IN *in)
{
    struct strand *strand = tally->strand;
    struct slot *slots = strand->slots.items;
    size_t count = strand->frames.count, first = in->depth < count ? count - in->depth : 1;
    for (size_t depth = first; depth < count; depth++) {
        struct place place = strand->frames.items[depth].place;
        if (!slots[place.family].listed && slots[place.slot].region)
            add_away(away_row(tally, place.slot), in);
        slots[place.family].listed = true;
    }
    for (size_t depth = first; depth < count; depth++)
        slots[strand->frames.items[depth].place.family].listed = false;
}

static void see_arrival(const struct tally *tally, const struct record_TASK_IN *in)
{
    turns_see(tally, GROUP_TASK_SWITCH, UNSEEN_SWITCHES, in->entry, 1, 1);
    if (in->flags & TASK_IN_UNSURE)
        return;
    turns_see(tally, GROUP_TASK_SWITCH, UNSEEN_ABSENCES, in->entry, 1, 1);
    turns_see(tally, GROUP_TASK_SWITCH, UNSEEN_MIGRATIONS, in->entry,
              !!(in->flags & TASK_IN_MIGRATED), 1);
    turns_see(tally, GROUP_TASK_SWITCH, UNSEEN_READY_TICKS, in->entry, !!in->ready,
              (double)in->ready);
    turns_see(tally, GROUP_TASK_SWITCH, UNSEEN_BLOCKED_TICKS, in->entry, !!in->blocked,
              (double)in->blocked);
}

static void add_absence_of_others(struct tables *tables, const struct record_TASK_IN *in)
{
    struct total_task_others *row = TABLE_ROW(tables, task_others, in->entry, 0);
    double others = (double)in->others;
    row->switches += others;
    row->migrations += in->flags & TASK_IN_MIGRATED ? others : 0;
    row->ready += others * (double)in->ready;
    row->ready_squares += pow(others * (double)in->ready, 2);
    row->blocked += others * (double)in->blocked;
    row->blocked_squares += pow(others * (double)in->blocked, 2);
}

// Counts what has waited for the task's name. A cut may be of a copy of the strand, which shares
// its turns.
static void settle(const struct tally *tally, bool is_cut)
{
    struct strand *strand = tally->strand;
    struct stretch_of_task *stretch = &strand->stretch;
    VECTOR_EACH (waiting, &strand->task_values) {
        struct total_task_values row = *waiting;
        row.entry = stretch->entry;
        tables_add(tally->tables, TABLE_task_values, &row);
    }
    strand->task_values.count = 0;
    if (!stretch->has_arrival)
        return;
    stretch->has_arrival = false;
    struct task_books books = books_of(tally, GROUP_TASK_SWITCH);
    struct record_TASK_IN *in = &stretch->arrival;
    bool is_seen = in->flags & TASK_IN_SEEN, has_migrated = in->flags & TASK_IN_MIGRATED;
    in->entry = stretch->entry;
    struct task_rows *rows = rows_of(&books, strand);
    struct total_task_kinds *kind = ROW_NUMBERED(books.tables, task_kinds, rows->kind);
    struct total_task_list *single = ROW_NUMBERED(books.tables, task_list, rows->single);
    add_absence(kind, single, in);
    if (in->others)
        add_absence_of_others(books.tables, in);
    kind->switches += is_seen;
    kind->inferred_switches += !is_seen;
    kind->window_arrivals += books.is_late && !(in->flags & TASK_IN_UNSURE);
    kind->migrations += has_migrated;
    single->switches++;
    single->migrations += has_migrated;
    if (in->blocked || in->object)
        add_wait(&books, rows, in, true);
    if (books.is_late && is_seen && !is_cut)
        see_arrival(tally, in);
}

// The thread's own waits, less Weft's pauses.
static uint64_t waited(const struct strand *strand)
{
    return strand->states[STATE_SYNC] + strand->states[STATE_IO] + strand->states[STATE_SLEEP];
}

static uint64_t growth(uint64_t now, uint64_t before)
{
    return now > before ? now - before : 0;
}

static struct work_mark work_in(const struct strand *strand, size_t slot)
{
    const struct slot *own = &strand->slots.items[slot];
    return (struct work_mark){own->self + own->gained, slot < strand->sampled_slots.count
                                                           ? strand->sampled_slots.items[slot].user
                                                           : 0};
}

void tasks_look_ahead(const struct tally *tally, const struct event *event, const struct event *end)
{
    struct strand *strand = tally->strand;
    // A stretch that touched a gap is not reported unless a window has lain inside it.
    if (!strand->stretch.task || strand->stretch.is_marked ||
        (strand->stretch.is_unsure && !strand->stretch.quiet_windows))
        return;
    uint64_t long_from = strand->stretch.began + strand->states[STATE_TOOL] + LONG_STRETCH_TICKS;
    if (end[-1].time < long_from)
        return;
    for (; event->time < long_from; event++)
        if (event->kind == EVENT_TASK_OUT)
            return;
    strand->stretch.is_marked = true;
    strand->work_marks.count = 0;
    for (size_t slot = 0; slot < strand->slots.count; slot++)
        vector_push(&strand->work_marks, work_in(strand, slot));
}

// The site of the function with the most self time in the stretch. Samples know untraced ones too.
static uint64_t find_worker(const struct tally *tally, bool by_samples)
{
    const struct strand *strand = tally->strand;
    uint64_t most = 0, site = 0;
    for (size_t slot = SLOT_FIRST; slot < strand->slots.count; slot++) {
        const struct def_region *region =
            &tally->defs->regions.items[strand->slots.items[slot].region];
        struct work_mark now = work_in(strand, slot), before = {0};
        if (slot < strand->work_marks.count)
            before = strand->work_marks.items[slot];
        uint64_t ticks =
            by_samples ? growth(now.sampled, before.sampled) : growth(now.self, before.self);
        if (region->role == ROLE_FUNCTION && ticks > most) {
            most = ticks;
            site = region->site;
        }
    }
    return site;
}

static void add_stretch(const struct tally *tally, struct task_rows *rows, uint32_t site,
                        bool is_guessed, uint64_t ticks)
{
    const struct strand *strand = tally->strand;
    const struct stretch_of_task *stretch = &strand->stretch;
    struct total_task_stretches *row;
    bool is_usual = !is_guessed && !stretch->is_marked;
    if (is_usual && rows->stretch && rows->site == site) {
        row = ROW_NUMBERED(tally->tables, task_stretches, rows->stretch);
    } else {
        bool has_samples = strand->timer_samples - stretch->samples_before >= CONVINCING_SIGHTINGS;
        uint64_t worked = stretch->is_marked && has_samples ? find_worker(tally, true) : 0;
        worked = stretch->is_marked && !worked ? find_worker(tally, false) : worked;
        row = TABLE_ROW_AT(tally->tables, task_stretches, site, worked,
                           tally->defs->threads.items[strand->thread].process, stretch->entry,
                           is_guessed);
        rows->stretch = is_usual ? ROW_NUMBER(tally->tables, task_stretches, row) : 0;
        rows->site = site;
    }
    row->count++;
    row->ticks += ticks;
    row->task = ticks >= row->longest ? stretch->task : row->task;
    raise_to(&row->longest, ticks);
}

static struct total_task_threads *thread_row(const struct tally *tally)
{
    struct strand *strand = tally->strand;
    if (!strand->task_thread_row) {
        const struct total_task_threads *row =
            TABLE_ROW(tally->tables, task_threads, strand->thread, 0);
        strand->task_thread_row = ROW_NUMBER(tally->tables, task_threads, row);
    }
    return ROW_NUMBERED(tally->tables, task_threads, strand->task_thread_row);
}

static void add_stretch_of_others(const struct tally *tally, uint64_t ticks, uint64_t steps,
                                  bool has_ended)
{
    const struct stretch_of_task *stretch = &tally->strand->stretch;
    struct total_task_others *row = TABLE_ROW(tally->tables, task_others, stretch->entry, 0);
    double others = (double)stretch->others;
    row->sampled += has_ended;
    row->tasks += has_ended ? others : 0;
    if (stretch->is_unsure)
        return;
    row->steps += others * (double)steps;
    row->running += others * (double)ticks;
    row->running_squares += pow(others * (double)ticks, 2);
    thread_row(tally)->of_others += others * (double)ticks;
}

static void end_stretch(const struct tally *tally, const struct record_TASK_OUT *out)
{
    struct strand *strand = tally->strand;
    struct stretch_of_task *stretch = &strand->stretch;
    if (!stretch->task)
        return;
    if (stretch->has_arrival || strand->task_values.count)
        settle(tally, !out);
    struct task_books books = books_of(tally, GROUP_TASK_SWITCH);
    uint64_t ticks = growth(strand_clock(strand), stretch->began);
    uint64_t held = growth(waited(strand), stretch->waited_before);
    uint64_t samples = strand->timer_samples - stretch->samples_before;
    bool has_ended = out && out->state == TASK_ENDED, is_switch = stretch->arrival.task;
    held = held < ticks ? held : ticks;
    uint64_t steps = growth(strand->steps, stretch->steps_before) / STEP;
    stretch->is_unsure |= out && out->flags & TASK_OUT_MIXED;

    struct task_rows *rows = rows_of(&books, strand);
    struct total_task_kinds *kind = ROW_NUMBERED(books.tables, task_kinds, rows->kind);
    kind->running += ticks;
    kind->held += held;
    kind->unsure_running += stretch->is_unsure ? ticks : 0;
    kind->samples += samples;
    kind->steps += steps;
    kind->ended += has_ended;
    struct total_task_threads *thread = thread_row(tally);
    thread->running += ticks;
    thread->held += held;
    thread->unsure_running += stretch->is_unsure ? ticks : 0;
    thread->switches += is_switch && !stretch->is_inferred;
    thread->inferred_switches += is_switch && stretch->is_inferred;
    bool is_guessed = stretch->is_unsure || stretch->is_inferred;
    if (!stretch->is_unsure ||
        (stretch->quiet_windows >= CONVINCING_SIGHTINGS && samples >= CONVINCING_SIGHTINGS))
        add_stretch(tally, rows, out ? (uint32_t)out->site : 0, is_guessed, ticks);
    if (stretch->others)
        add_stretch_of_others(tally, ticks, steps, has_ended);
    struct total_task_list *single = ROW_NUMBERED(books.tables, task_list, rows->single);
    single->running += ticks;
    single->ended += has_ended;
    single->unsure += is_guessed;
    stretch->last_task = stretch->task;
    stretch->task = 0;
}

void tasks_cut_stretch(const struct tally *tally)
{
    end_stretch(tally, NULL);
}

static void begin_stretch(const struct tally *tally, const struct record_TASK_IN *in)
{
    struct strand *strand = tally->strand;
    struct stretch_of_task *stretch = &strand->stretch;
    if (stretch->task)
        end_stretch(tally, NULL);
    bool is_seen = in->flags & TASK_IN_SEEN, was_away = in->blocked || in->ready;
    if (was_away && in->depth && !tally->carried)
        add_open_regions(tally, in);
    if (!in->task)
        return;
    // A task leaves its thread for as long as measuring is off, which is no switch.
    bool goes_on = !is_seen && !was_away && in->task == stretch->last_task;
    bool is_switch = !goes_on && !tally->carried;
    stretch->task = in->task;
    stretch->entry = (uint32_t)in->entry;
    stretch->group = in->flags & TASK_IN_NESTED ? GROUP_OMP_TASK : GROUP_TASK_SWITCH;
    stretch->quiet_windows = 0;
    stretch->is_in_window = stretch->is_marked = false;
    stretch->is_unsure = strand->turns && turns_are_out(strand, stretch->group);
    stretch->is_inferred = !is_seen && !goes_on;
    stretch->has_arrival = is_switch;
    stretch->arrival = *in;
    stretch->arrival.task = is_switch ? in->task : 0;
    stretch->others = in->others;
    stretch->began = strand_clock(strand);
    stretch->waited_before = waited(strand);
    stretch->samples_before = strand->timer_samples;
    stretch->steps_before = strand->steps;
    if (in->entry)
        settle(tally, false);
}

static void add_name(const struct tally *tally, const struct record_TASK_NAME *name)
{
    struct stretch_of_task *stretch = &tally->strand->stretch;
    struct task_books books = books_of(tally, GROUP_TASK_LIFE);
    tasks_add_name(&books, name);
    if (stretch->task && name->task == stretch->task) {
        stretch->entry = (uint32_t)name->entry;
        settle(tally, false);
    }
}

static void add_value(const struct tally *tally, const struct record_VALUE *record)
{
    struct strand *strand = tally->strand;
    double value;
    memcpy(&value, &record->bits, sizeof value);
    if (!strand->stretch.task || !isfinite(value))
        return;
    struct total_task_values row = {strand->stretch.entry, record->name, 1, value, value, value};
    if (row.entry) {
        tables_add(tally->tables, TABLE_task_values, &row);
        return;
    }
    VECTOR_EACH (waiting, &strand->task_values) {
        if (waiting->name == row.name) {
            *waiting = (struct total_task_values){0,
                                                  row.name,
                                                  waiting->count + 1,
                                                  waiting->sum + value,
                                                  fmin(waiting->min, value),
                                                  fmax(waiting->max, value)};
            return;
        }
    }
    if (strand->task_values.count < MAX_WAITING_VALUES)
        vector_push(&strand->task_values, row);
    else
        tables_add(tally->tables, TABLE_task_values, &row);
}

static void add_turn(struct stretch_of_task *stretch, bool goes_out)
{
    stretch->quiet_windows += goes_out && stretch->is_in_window;
    stretch->is_in_window = !goes_out;
    stretch->is_unsure = true;
}

void tasks_add_record(const struct tally *tally, const struct event_batch *batch,
                      const struct event *event)
{
    switch (event->kind) {
    case EVENT_TASK_NAME:
        add_name(tally, EVENT_FIELDS(batch, event, TASK_NAME));
        break;
    case EVENT_TASK_OUT:
        end_stretch(tally, EVENT_FIELDS(batch, event, TASK_OUT));
        break;
    case EVENT_TASK_IN:
        begin_stretch(tally, EVENT_FIELDS(batch, event, TASK_IN));
        if (batch->events[batch->count - 1].time - event->time >= LONG_STRETCH_TICKS)
            tasks_look_ahead(tally, event, batch->events + batch->count);
        break;
    case EVENT_TASK_LEFT: {
        struct task_books books = books_of(tally, GROUP_TASK_SWITCH);
        tasks_add_left(&books, EVENT_FIELDS(batch, event, TASK_LEFT));
        break;
    }
    case EVENT_TASK_LEFT_IN: {
        const struct record_TASK_LEFT_IN *left = EVENT_FIELDS(batch, event, TASK_LEFT_IN);
        struct record_TASK_IN in = task_last_absence(left);
        if (left->region)
            tasks_add_away(tally->tables, left->region, &in);
        break;
    }
    case EVENT_VALUE:
        add_value(tally, EVENT_FIELDS(batch, event, VALUE));
        break;
    case EVENT_HOOKS_OUT:
    case EVENT_HOOKS_IN:
        if (batch->fields[event->id] == tally->strand->stretch.group)
            add_turn(&tally->strand->stretch, event->kind == EVENT_HOOKS_OUT);
        break;
    default:
        break;
    }
}
