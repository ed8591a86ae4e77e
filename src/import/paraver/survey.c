// What the first pass learns from the events: counters that cannot be believed, the roots of
// collectives and the sizes of teams.
#include "import/paraver/source.h"

struct arrival {
    uint32_t row;
    uint64_t time;
};

struct rooted { // a collective that some members have yet to leave
    bool has_root;
    uint32_t root;
    size_t members;
    VECTOR(struct arrival) waiting; // to be told the root
};

const char *source_call_name(const struct source *source, struct pair pair)
{
    const char *label = labels_value(&source->labels, pair.type, pair.value);
    return label ? label : prv_call_name(pair.type, pair.value);
}

struct prv_call source_call(struct source *source, struct pair pair)
{
    uint64_t key = pair.value * TYPE_LIMIT + pair.index, place = map_get(&source->call_places, key);
    if (!place) {
        const char *name = source_call_name(source, pair);
        if (!name)
            return (struct prv_call){.action = ACTION_NONE};
        vector_push(&source->calls, prv_call_of(name));
        map_put(&source->call_places, key, place = source->calls.count);
    }
    return source->calls.items[place - 1];
}

static void survey_count(struct source *source, struct row_survey *row, uint64_t time,
                         struct pair pair)
{
    if (!row->has_reading || time != row->reading) {
        row->has_reading = true;
        row->reading_before = row->reading;
        row->reading = time;
        source->readings++;
    }
    source->types.items[pair.index].impossible +=
        count_is_impossible(pair.value, time - row->reading_before);
}

static void rooted_free(struct rooted *rooted)
{
    vector_fini(&rooted->waiting);
    free(rooted);
}

static void leave_rooted(struct source *source, uint32_t index, uint64_t time)
{
    struct row_survey *row = &source->rows[index];
    uint32_t application = source->header.processes.items[row->process].application;
    struct prv_application job = source->header.applications.items[application];
    uint64_t number = row->rooted.communicator, counter = PRV_KEY(row->process, number);
    uint64_t sequence = map_get(&source->rooted_counts, counter) + 1;
    map_put(&source->rooted_counts, counter, sequence);

    uint64_t key = PRV_KEY(application, number, sequence);
    struct rooted *rooted = (struct rooted *)map_get(&source->rooted, key);
    if (!rooted) {
        rooted = NEW(struct rooted);
        map_put(&source->rooted, key, (uintptr_t)rooted);
    }
    if (row->rooted.is_root) {
        rooted->has_root = true;
        rooted->root = row->process - job.first_process;
    }
    vector_push(&rooted->waiting, (struct arrival){index, time});
    for (; rooted->has_root && rooted->waiting.count; rooted->waiting.count--)
        source_add_hint(source, vector_last(&rooted->waiting)->row, LANE_HINTS,
                        vector_last(&rooted->waiting)->time,
                        (struct hint){HINT_ROOT, .root = rooted->root});
    const struct communicator *communicator = source_communicator(source, application, number);
    if (++rooted->members >= (communicator ? communicator->members.count : job.processes)) {
        map_remove(&source->rooted, key);
        rooted_free(rooted);
    }
}

static void survey_call(struct source *source, uint32_t index, uint64_t time, struct pair pair)
{
    struct row_survey *row = &source->rows[index];
    if (row->rooted.is_open && (pair.value || pair.type == PRV_MPI_COLLECTIVE)) {
        leave_rooted(source, index, time);
        row->rooted.is_open = false;
    }
    if (!pair.value)
        return;
    struct prv_call call = source_call(source, pair);
    source->has_calls = true;
    source->processes[row->process].window_collectives += call.action == ACTION_WINDOW_COLLECTIVE;
    row->rooted = (struct rooted_call){.is_open = prv_call_has_root(call)};
}

static void end_team(struct source *source, struct process_survey *process)
{
    process->hint.team.is_dense &= process->highest_member + 1 == process->hint.team.size;
    source_add_hint(source, process->forker, LANE_HINTS, process->forked, process->hint);
    process->team = 0;
}

// A process has one team at a time. Extrae does not follow the members of nested ones.
static void survey_parallel(struct source *source, uint32_t index, uint64_t time, bool opens)
{
    struct row_survey *row = &source->rows[index];
    struct process_survey *process = &source->processes[row->process];
    if (opens && !row->parallel_depth++ && !process->team) {
        row->team = process->team = ++source->teams;
        process->forker = index;
        process->forked = time;
        process->highest_member = 0;
        bool is_first = index == source->header.processes.items[row->process].first_row;
        process->hint = (struct hint){HINT_TEAM, .team = {.size = 1, .is_dense = is_first}};
    } else if (!opens && row->parallel_depth && !--row->parallel_depth && process->team &&
               process->forker == index) {
        end_team(source, process);
    }
}

static void survey_member(struct source *source, uint32_t index, struct pair pair)
{
    struct row_survey *row = &source->rows[index];
    struct process_survey *process = &source->processes[row->process];
    uint64_t *first =
        pair.type == PRV_OMP_FUNCTION ? &process->hint.team.function : &process->hint.team.line;
    if (!process->team || !pair.value)
        return;
    *first = *first ? *first : pair.value;
    if (row->team == process->team)
        return;
    uint32_t number = index - source->header.processes.items[row->process].first_row;
    row->team = process->team;
    process->hint.team.size++;
    process->highest_member = number > process->highest_member ? number : process->highest_member;
}

void survey_event(struct source *source, uint32_t row, uint64_t time, struct pair pair)
{
    struct row_survey *survey = &source->rows[row];
    if (type_is_counter(pair.type))
        survey_count(source, survey, time, pair);
    else if (type_is_exchange(pair.type))
        survey_call(source, row, time, pair);
    else if (pair.type == PRV_COMMUNICATOR)
        survey->rooted.communicator = pair.value;
    else if (pair.type == PRV_IS_ROOT)
        survey->rooted.is_root = pair.value;
    else if (pair.type == PRV_OMP_PARALLEL)
        survey_parallel(source, row, time, pair.value);
    else if (pair.type == PRV_OMP_FUNCTION ||
             pair.type == PRV_OMP_FUNCTION + PRV_LINE_AFTER_FUNCTION)
        survey_member(source, row, pair);
    else if (pair.type == PRV_PID)
        source->processes[survey->process].pid = pair.value;
    else if (pair.type == PRV_APPLICATION)
        source->applications_open += pair.value ? 1 : -1;
}

void survey_finish(struct source *source)
{
    for (size_t i = 0; i < source->header.processes.count; i++)
        if (source->processes[i].team)
            end_team(source, &source->processes[i]);
    MAP_EACH (entry, &source->rooted)
        rooted_free((struct rooted *)entry->value);
    map_fini(&source->rooted);
    map_fini(&source->rooted_counts);
}
