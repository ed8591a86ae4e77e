// User-level threads. A stretch on a thread is added up at its end. The switch that began it is
// counted as soon as the task has a name, which for its first stretch may take until then.
#include "totals/tasks.h"

#include "totals/turns.h"

#include <math.h>

#define MAX_WAITING_VALUES 64
// So many windows with no switch, and samples in the task, suggest that a stretch's gaps had none.
#define CONVINCING_SIGHTINGS 2

static struct task_books books_of(const struct tally *tally, enum hook_group group)
{
    return (struct task_books){tally->defs, tally->tables,
                               tally->defs->threads.items[tally->strand->thread].process,
                               turns_have_begun(tally->strand, group)};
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

static void add_wait(const struct task_books *books, const struct record_TASK_IN *in,
                     bool is_finished)
{
    bool is_unsure = in->flags & TASK_IN_UNSURE;
    // After a gap, whoever is found to have run last need not be who resumed it.
    bool is_woken = in->flags & TASK_IN_WOKEN && (!is_unsure || in->flags & TASK_IN_SEEN);
    enum task_actor waker = in->waker ? ACTOR_TASK : ACTOR_THREAD;
    struct total_task_waits *wait = TABLE_ROW_AT(
        books->tables, task_waits, in->object, is_woken ? in->waker_entry : 0, in->entry,
        task_wait_key(books->defs->objects.items[in->object].type,
                      is_woken ? waker : ACTOR_UNKNOWN));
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

static void add_absence(struct total_task_kinds *kind, struct total_task_list *single,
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
        add_wait(books, in, is_finished);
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

void tasks_add_away(struct tables *tables, uint64_t region, const struct record_TASK_IN *in)
{
    struct total_task_away *row = TABLE_ROW(tables, task_away, 0, region);
    bool is_sure = (in->flags & (TASK_IN_SEEN | TASK_IN_UNSURE)) == TASK_IN_SEEN;
    row->away += in->blocked + in->ready;
    row->unsure += is_sure ? 0 : in->blocked + in->ready;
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
            tasks_add_away(tally->tables, slots[place.slot].region, in);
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
    struct total_task_kinds *kind = kind_row(&books, in->entry);
    struct total_task_list *single = single_row(&books, in->task, in->entry);
    add_absence(kind, single, in);
    kind->switches += is_seen;
    kind->inferred_switches += !is_seen;
    kind->window_arrivals += books.is_late && !(in->flags & TASK_IN_UNSURE);
    kind->migrations += has_migrated;
    single->switches++;
    single->migrations += has_migrated;
    if (in->blocked || in->object)
        add_wait(&books, in, true);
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

static void end_stretch(const struct tally *tally, const struct record_TASK_OUT *out)
{
    struct strand *strand = tally->strand;
    struct stretch_of_task *stretch = &strand->stretch;
    if (!stretch->task)
        return;
    settle(tally, !out);
    struct task_books books = books_of(tally, GROUP_TASK_SWITCH);
    uint64_t ticks = growth(strand_clock(strand), stretch->began);
    uint64_t held = growth(waited(strand), stretch->waited_before);
    uint64_t samples = strand->timer_samples - stretch->samples_before;
    bool has_ended = out && out->state == TASK_ENDED, is_switch = stretch->arrival.task;
    held = held < ticks ? held : ticks;

    struct total_task_kinds *kind = kind_row(&books, stretch->entry);
    kind->running += ticks;
    kind->held += held;
    kind->unsure_running += stretch->is_unsure ? ticks : 0;
    kind->samples += samples;
    kind->steps += growth(strand->steps, stretch->steps_before) / STEP;
    kind->ended += has_ended;
    struct total_task_threads *thread = TABLE_ROW(tally->tables, task_threads, strand->thread, 0);
    thread->running += ticks;
    thread->held += held;
    thread->unsure_running += stretch->is_unsure ? ticks : 0;
    thread->switches += is_switch && !stretch->is_inferred;
    thread->inferred_switches += is_switch && stretch->is_inferred;
    bool is_guessed = stretch->is_unsure || stretch->is_inferred;
    if (!stretch->is_unsure ||
        (stretch->quiet_windows >= CONVINCING_SIGHTINGS && samples >= CONVINCING_SIGHTINGS))
        tables_add(tally->tables, TABLE_task_stretches,
                   &(struct total_task_stretches){out ? out->site : 0, books.process,
                                                  stretch->entry, is_guessed, 1, ticks,
                                                  stretch->task, ticks});
    struct total_task_list *single = single_row(&books, stretch->task, stretch->entry);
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
    end_stretch(tally, NULL);
    bool is_seen = in->flags & TASK_IN_SEEN, was_away = in->blocked || in->ready;
    if (was_away && !tally->carried)
        add_open_regions(tally, in);
    if (!in->task)
        return;
    // A task leaves its thread for as long as measuring is off, which is no switch.
    bool goes_on = !is_seen && !was_away && in->task == stretch->last_task;
    bool is_switch = !goes_on && !tally->carried;
    *stretch = (struct stretch_of_task){.task = in->task,
                                        .entry = (uint32_t)in->entry,
                                        .is_unsure = turns_are_out(strand, GROUP_TASK_SWITCH),
                                        .is_inferred = !is_seen && !goes_on,
                                        .has_arrival = is_switch,
                                        .arrival = is_switch ? *in : (struct record_TASK_IN){0},
                                        .began = strand_clock(strand),
                                        .waited_before = waited(strand),
                                        .samples_before = strand->timer_samples,
                                        .steps_before = strand->steps};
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
        break;
    case EVENT_TASK_LEFT: {
        struct task_books books = books_of(tally, GROUP_TASK_SWITCH);
        tasks_add_left(&books, EVENT_FIELDS(batch, event, TASK_LEFT));
        break;
    }
    case EVENT_VALUE:
        add_value(tally, EVENT_FIELDS(batch, event, VALUE));
        break;
    case EVENT_HOOKS_OUT:
    case EVENT_HOOKS_IN:
        if (batch->fields[event->id] == GROUP_TASK_SWITCH)
            add_turn(&tally->strand->stretch, event->kind == EVENT_HOOKS_OUT);
        break;
    default:
        break;
    }
}
