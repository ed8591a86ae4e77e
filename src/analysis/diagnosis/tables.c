// Turns what the passes found into rows.
#include "analysis/diagnosis/inquiry.h"
#include "base/words.h"

#define MOST_PATH_NAMES 24

#define BY_SECONDS(name, type, member)                                                          \
    static int name(const void *left, const void *right)                                        \
    {                                                                                           \
        return compare_descending(((const type *)left)->member, ((const type *)right)->member); \
    }
BY_SECONDS(compare_waits, struct caused_wait_row, is.seconds)
BY_SECONDS(compare_paths, struct wait_path_row, is.seconds)
BY_SECONDS(compare_threads, struct wait_thread_row, is.seconds)
BY_SECONDS(compare_causes, struct cause_row, seconds)
BY_SECONDS(compare_critical, struct critical_row, seconds)

// The row that `key` has in `rows`, or the initialiser's as a new one.
#define ROW_FOR(rows, known, key, ...)                                                           \
    (map_get(known, key) ? (void)0                                                               \
                         : (vector_push(rows, __VA_ARGS__), map_put(known, key, (rows)->count)), \
     &(rows)->items[map_get(known, key) - 1])

static const char *call_of_topic(const struct inquiry *inquiry, uint32_t topic)
{
    const struct activity *activity = activity_of(inquiry, topic);
    const struct def_region *leaf = &inquiry->defs->regions.items[activity->leaf];
    if (activity_leads_to_call(inquiry, activity))
        return report_printf(inquiry->report, "before %s", leaf->name);
    return leaf->role != ROLE_FUNCTION ? text_or_null(leaf->name) : NULL;
}

static void fill_waits(struct inquiry *inquiry, const struct waiting *spots)
{
    struct diagnosis_tables *tables = &inquiry->report->diagnosis;
    VECTOR_EACH (charge, &inquiry->charges) {
        struct caused_wait_row row = {.is = spots[charge->spot], .direct_s = NAN};
        row.is.seconds = charge->ticks * inquiry->tick_s;
        row.is.estimated_s = charge->estimated * inquiry->tick_s;
        if (charge->topic != TOPIC_UNKNOWN) {
            row.cause = inquiry->owners.items[inquiry->activities[charge->topic].owner].name;
            row.cause_call = call_of_topic(inquiry, charge->topic);
            row.cause_at = topic_location(inquiry, charge->topic);
            row.direct_s = charge->direct * inquiry->tick_s;
        }
        vector_push(&tables->waits, row);
    }
    vector_sort(&tables->waits, compare_waits);
}

static const char *path_text(struct inquiry *inquiry, uint32_t place)
{
    const struct place *places = inquiry->course.places.items;
    char *text = memory_text("");
    for (size_t names = 0; place; place = places[place].parent) {
        if (!places[place].region)
            continue;
        bool is_cut = names == MOST_PATH_NAMES;
        char *longer = memory_printf(
            "%s%s%s", is_cut ? "..." : inquiry->defs->regions.items[places[place].region].name,
            names++ ? " > " : "", text);
        free(text);
        text = longer;
        if (is_cut)
            break;
    }
    return report_keep(inquiry->report, text);
}

static void add_cell(const struct inquiry *inquiry, const struct cell *cell, struct waiting *is,
                     uint64_t *count, double *longest_s)
{
    is->seconds += (double)cell->ticks * inquiry->tick_s;
    is->estimated_s += (double)cell->estimated * inquiry->tick_s;
    *count += cell->count;
    *longest_s = fmax(*longest_s, (double)cell->longest * inquiry->tick_s);
}

static void fill_paths_and_threads(struct inquiry *inquiry, const struct waiting *spots)
{
    struct diagnosis_tables *tables = &inquiry->report->diagnosis;
    WEFT_SCOPED(map_fini) struct map paths = {0};
    WEFT_SCOPED(map_fini) struct map threads = {0};
    VECTOR_EACH (cell, &inquiry->cells) {
        uint64_t spot = (uint64_t)cell->spot << 32;
        struct wait_path_row *path =
            ROW_FOR(&tables->wait_paths, &paths, spot | cell->place,
                    (struct wait_path_row){.is = spots[cell->spot],
                                           .path = path_text(inquiry, cell->place)});
        add_cell(inquiry, cell, &path->is, &path->count, &path->longest_s);
        struct wait_thread_row *thread =
            ROW_FOR(&tables->wait_threads, &threads, spot | cell->thread,
                    (struct wait_thread_row){.is = spots[cell->spot],
                                             .id = inquiry_thread_name(inquiry, cell->thread)});
        add_cell(inquiry, cell, &thread->is, &thread->count, &thread->longest_s);
    }
    vector_sort(&tables->wait_paths, compare_paths);
    vector_sort(&tables->wait_threads, compare_threads);
}

static void fill_causes(struct inquiry *inquiry)
{
    struct diagnosis_tables *tables = &inquiry->report->diagnosis;
    WEFT_SCOPED(map_fini) struct map rows = {0};
    VECTOR_EACH (charge, &inquiry->charges) {
        if (charge->topic == TOPIC_UNKNOWN ||
            inquiry->spots.items[charge->spot].kind > WAIT_UNKNOWN)
            continue;
        uint32_t owner = inquiry->activities[charge->topic].owner;
        struct cause_row *row =
            ROW_FOR(&tables->causes, &rows, owner,
                    (struct cause_row){.function = inquiry->owners.items[owner].name,
                                       .at = inquiry->owners.items[owner].at,
                                       .is_weft = owner == OWNER_WEFT});
        row->seconds += charge->ticks * inquiry->tick_s;
        row->direct_s += charge->direct * inquiry->tick_s;
    }
    WEFT_SCOPED(map_fini) struct map caused = {0}; // owner and thread -> 1 + ticks
    VECTOR_EACH (debit, &inquiry->debits) {
        uint64_t owner = inquiry->activities[debit->topic].owner, number = map_get(&rows, owner);
        uint64_t key = owner << 32 | debit->thread;
        map_put(&caused, key, (map_get(&caused, key) + (uint64_t)debit->caused) | 1);
        double thread_s = (double)map_get(&caused, key) * inquiry->tick_s;
        if (number && thread_s > tables->causes.items[number - 1].thread_s) {
            tables->causes.items[number - 1].thread_s = thread_s;
            tables->causes.items[number - 1].id = inquiry_thread_name(inquiry, debit->thread);
        }
    }
    vector_sort(&tables->causes, compare_causes);
}

void tables_of_waits(struct inquiry *inquiry)
{
    WEFT_SCOPED(memory_drop)
    struct waiting *spots = memory_zeroed(inquiry->spots.count + 1, sizeof *spots);
    for (size_t i = 0; i < inquiry->spots.count; i++)
        spots[i] = waiting_at(inquiry, &inquiry->spots.items[i]);
    fill_waits(inquiry, spots);
    fill_paths_and_threads(inquiry, spots);
    fill_causes(inquiry);
}

static bool has_estimates(const struct inquiry *inquiry)
{
    bool has = inquiry->course.unmatched_ticks || inquiry->scope->has_losses;
    for (size_t thread = 1; thread < inquiry->defs->threads.count; thread++)
        has |= inquiry->course.threads[thread].is_sampled ||
               inquiry->course.threads[thread].is_thinned;
    return has;
}

void tables_of_critical_path(struct inquiry *inquiry)
{
    struct diagnosis_tables *tables = &inquiry->report->diagnosis;
    WEFT_SCOPED(map_fini) struct map rows = {0};
    bool exact = !has_estimates(inquiry);
    double length_s = 0;
    for (uint32_t id = 0; id < inquiry->course.activities.count; id++) {
        double stalled_s = (double)inquiry->stalled_on_path[id] * inquiry->tick_s;
        double own_s = (double)inquiry->on_path[id] * inquiry->tick_s;
        uint32_t actor = inquiry->activities[id].actor;
        if (!inquiry->on_path[id] && !inquiry->stalled_on_path[id])
            continue;
        struct critical_row *row =
            ROW_FOR(&tables->critical_path, &rows, actor,
                    (struct critical_row){.function = inquiry->owners.items[actor].name,
                                          .at = inquiry->owners.items[actor].at,
                                          .imbalance_s = NAN,
                                          .exact = exact});
        row->seconds += own_s + stalled_s;
        row->waiting_s += stalled_s;
        row->io_s += activity_of(inquiry, id)->effort == EFFORT_IO ? own_s : 0;
        row->sleep_s += activity_of(inquiry, id)->effort == EFFORT_SLEEP ? own_s : 0;
        length_s += own_s + stalled_s;
    }
    MAP_EACH (entry, &rows) {
        struct critical_row *row = &tables->critical_path.items[entry->value - 1];
        row->share = row->seconds / length_s;
        if (!inquiry->owners.items[entry->key].loads)
            continue;
        WEFT_SCOPED(sharing_fini)
        struct sharing sharing = sharing_of_owner(inquiry, (uint32_t)entry->key);
        double threads = fmax(1, fmax((double)sharing.at_once, (double)inquiry->members));
        row->imbalance_s =
            fmax(0, row->seconds - row->waiting_s - sharing.total * inquiry->tick_s / threads);
    }
    vector_sort(&tables->critical_path, compare_critical);
}

static const char *caveat_for(struct inquiry *inquiry, const struct diagnosis_row *summary)
{
    struct report *report = inquiry->report;
    if (inquiry->is_cut)
        return report_printf(report, "only the first %s have events, and the diagnosis is of those",
                             word_seconds(summary->to_s).text);
    if (inquiry->scope->has_losses)
        return "some events are missing, so waits may lack their causes";
    if (summary->early_messages)
        return report_printf(report, "%s message%s arrived before being sent, by the clocks",
                             word_count(summary->early_messages).text,
                             plural(summary->early_messages));
    for (size_t thread = 1; thread < inquiry->defs->threads.count; thread++)
        if (inquiry->course.threads[thread].hides_teams)
            return "the budget left some parallel regions untraced; raise it for their efficiency";
    if (inquiry->hides_waits)
        return "the budget left some waits unseen, and they pass for work; --budget off shows them";
    if (summary->coverage < 0.95)
        return report_printf(report,
                             "both ends were traced for %.0f%% of the time in calls that can wait; "
                             "the rest is estimated or left out",
                             100 * summary->coverage);
    return NULL;
}

void tables_summarise(struct inquiry *inquiry)
{
    const struct course *course = &inquiry->course;
    struct diagnosis_tables *tables = &inquiry->report->diagnosis;
    struct diagnosis_row *summary = &tables->summary;
    double unseen = (double)inquiry->unseen_ticks;
    *summary = (struct diagnosis_row){
        .source = "events",
        .from_s = (double)inquiry->begin * inquiry->tick_s,
        .to_s = (double)inquiry->end * inquiry->tick_s,
        .coverage = unseen > 0
                        ? (double)course->matched_ticks / ((double)course->matched_ticks + unseen)
                        : 1,
        .exact = !has_estimates(inquiry) && !course->early_messages,
        .events = course->events,
        .early_messages = course->early_messages,
        .pairwise_syncs = course->pairwise_syncs,
        .unneeded_syncs = course->unneeded_syncs,
    };
    VECTOR_EACH (spot, &inquiry->spots)
        summary->waiting_s +=
            spot->kind <= WAIT_UNKNOWN ? (double)spot->ticks * inquiry->tick_s : 0;
    VECTOR_EACH (cause, &tables->causes)
        summary->weft_s += cause->is_weft ? cause->seconds : 0;
    summary->caveat = caveat_for(inquiry, summary);
}

void diagnosis_tables_fini(struct diagnosis_tables *tables)
{
    vector_fini(&tables->findings);
    vector_fini(&tables->waits);
    vector_fini(&tables->wait_paths);
    vector_fini(&tables->wait_threads);
    vector_fini(&tables->causes);
    vector_fini(&tables->critical_path);
    vector_fini(&tables->predictions);
    *tables = (struct diagnosis_tables){0};
}
