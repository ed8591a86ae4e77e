// Defines the processes and threads, and hands each moment's events to those who know them.
#include "import/paraver/translation.h"

#include <inttypes.h>
#include <stdio.h>

static void define_process(struct translation *t, uint32_t index, const char *name)
{
    const struct source *source = t->source;
    const struct prv_process *process = &source->header.processes.items[index];
    struct prv_application job = source->header.applications.items[process->application];
    struct def_process def = {.pid = source->processes[index].pid, .name = name};
    if (job.processes > 1 || source->has_calls || source->has_messages) {
        def.job = process->application + 1;
        def.rank = index - job.first_process;
        def.ranks = job.processes;
    }
    if (process->node - 1 < source->labels.nodes.count)
        def.host = source->labels.nodes.items[process->node - 1];
    uint32_t id = defs_add(builder_defs(t->builder), DEFS_PROCESS, &def);
    for (uint32_t row = process->first_row; row < process->first_row + process->rows; row++) {
        const char *label =
            row < source->labels.threads.count ? source->labels.threads.items[row] : "";
        bool is_named = *label && strncmp(label, "THREAD ", strlen("THREAD ")) != 0;
        if (source->rows[row].is_used)
            t->rows[row] = (struct row){builder_add_thread(t->builder, id, is_named ? label : name),
                                        .process = index, .application = process->application};
    }
}

static void define_run(struct translation *t, const char *name)
{
    const struct source *source = t->source;
    struct defs *defs = builder_defs(t->builder);
    struct def_run *run = defs_run(defs);
    bool is_extraes = map_get(&source->type_places, PRV_PID);
    run->tool = defs_string(defs, source->labels.own.count ? "Weft"
                                  : is_extraes             ? "Extrae"
                                                           : "a tool for Paraver");
    run->command = defs_string(defs, name);
    run->host = defs_string(defs, source->labels.nodes.count ? source->labels.nodes.items[0] : "");
    run->started_unix_ns = source->header.started_unix_ns;
    run->end = source->header.end_ns;
    for (uint32_t index = 0; index < source->header.processes.count; index++)
        define_process(t, index, name);
    for (uint64_t depth = PRV_DEPTH_LIMIT; --depth;)
        if (map_get(&source->type_places, PRV_CALLER + depth) ||
            map_get(&source->type_places, PRV_CALLER_LINE + depth))
            t->caller_depth = depth;
}

static void take_function(struct translation *t, struct row *row, enum frame_kind kind,
                          struct pair pair)
{
    if (pair.value)
        row_open_frame(t, row, kind, translation_function(t, pair), 0);
    else
        row_close_frame(t, row, kind);
}

// Extrae also names a thread's function in the call that creates it, at both ends.
static bool is_in_create(const struct translation *t)
{
    return t->at && t->moment.pairs.items[t->at - 1].type == PRV_PTHREAD_CALL &&
           t->moment.pairs.items[t->at - 1].value == PRV_PTHREAD_CREATE;
}

static void take_thread_function(struct translation *t, struct row *row, struct pair pair)
{
    if (!pair.value && row->names_creation)
        row->names_creation = false;
    else if (is_in_create(t))
        row->names_creation = pair.value;
    else
        take_function(t, row, FRAME_PTHREAD_FUNCTION, pair);
}

static void take_io(struct translation *t, struct row *row, struct pair pair)
{
    struct frame *frame = row_find_frame(row, FRAME_IO);
    if (frame) {
        const char *name = prv_call_name(PRV_IO_CALL, frame->detail);
        row_expose_frame(t, row, frame);
        if (name && (strstr(name, "read") || strstr(name, "write")))
            ROW_RECORD(t, row, IO, strstr(name, "read") ? IO_READ : IO_WRITE, row->io_descriptor,
                       row->io_bytes);
        row_leave_frame(t, row, frame);
    }
    row->io_bytes = row->io_descriptor = 0;
    if (pair.value)
        row_open_frame(t, row, FRAME_IO, translation_call(t, pair), pair.value);
}

// It is not Weft that held the thread up, so the time stays in the run.
static void take_tracer(struct translation *t, struct row *row, struct pair pair)
{
    row_close_frame(t, row, FRAME_TRACER);
    struct def_region def = {pair.type == PRV_FLUSH ? "[tracer's flush]" : "[tracer's start]",
                             .role = ROLE_PSEUDO, .state = STATE_OVERHEAD};
    if (pair.value)
        row_open_frame(t, row, FRAME_TRACER, builder_region(t->builder, def), 0);
}

static bool take_pair(struct translation *t, struct row *row, struct pair pair)
{
    switch (pair.type) {
    case PRV_USER_FUNCTION:
        take_function(t, row, FRAME_USER_FUNCTION, pair);
        return true;
    case PRV_PTHREAD_FUNCTION:
        take_thread_function(t, row, pair);
        return true;
    case PRV_IO_CALL:
        take_io(t, row, pair);
        return true;
    case PRV_IO_BYTES:
        row->io_bytes = pair.value > INT64_MAX ? 0 : pair.value;
        return true;
    case PRV_IO_DESCRIPTOR:
        row->io_descriptor = (uint32_t)pair.value;
        return true;
    case PRV_FLUSH:
    case PRV_TRACER_START:
        take_tracer(t, row, pair);
        return true;
    case PRV_USER_FUNCTION + PRV_LINE_AFTER_FUNCTION:
    case PRV_PTHREAD_FUNCTION + PRV_LINE_AFTER_FUNCTION:
    case PRV_APPLICATION:
    case PRV_TRACING:
    case PRV_PID:
    case PRV_COUNTER_SET:
    case PRV_CALLER + 1 ... PRV_CALLER + PRV_DEPTH_LIMIT:
    case PRV_CALLER_LINE + 1 ... PRV_CALLER_LINE + PRV_DEPTH_LIMIT:
    case PRV_PAPI_COUNTER ... PRV_COUNTER_LIMIT - 1:
        return true;
    default:
        return exchanges_take(t, row, pair) || prv_locks_take(t, row, pair) ||
               prv_openmp_take(t, row, pair);
    }
}

static void take_moment(struct translation *t, struct row *row)
{
    const struct moment *moment = &t->moment;
    if (!row->has_begun) {
        ROW_RECORD(t, row, THREAD_BEGIN, 0);
        row->has_begun = true;
        row->time = row->reading = moment->time;
    }
    t->at = 0;
    prv_locks_before(t, row);
    row->time = moment->time;
    prv_counters_read(t, row);
    exchanges_before(t, row);
    for (; t->at < moment->pairs.count; t->at++)
        t->is_used[moment->pairs.items[t->at].index] |=
            take_pair(t, row, moment->pairs.items[t->at]);
    row->state = moment->has_state ? moment->state : row->state;
    row_settle(t, row);
    prv_counters_read_again(t, row);
    exchanges_after(t, row);
    if (row_is_over(t, row))
        row_end(t, row);
}

static void tell_the_rest(const struct translation *t)
{
    const struct source *source = t->source;
    struct defs *defs = builder_defs(t->builder);
    for (size_t index = 0; index < source->types.count; index++) {
        const struct event_type *type = &source->types.items[index];
        const char *label = labels_type(&source->labels, type->number);
        char name[128];
        snprintf(name, sizeof name, "event %" PRIu64 "%s%s", type->number, label ? " " : "",
                 label ? label : "");
        if (!t->is_used[index])
            builder_skip(t->builder, name, type->count);
    }
    if (t->undefined_communicators)
        defs_note(defs, NOTE_MISSING,
                  "%" PRIu64 " collective calls are on communicators that the trace does not list",
                  t->undefined_communicators);
    if (!source->labels.has_pcf)
        defs_note(defs, NOTE_MISSING,
                  "the trace's .pcf file is missing or empty, so functions have no names or lines");
}

static void translation_fini(struct translation *t)
{
    for (struct row *row = t->rows; row < t->rows + t->source->header.rows; row++) {
        vector_fini(&row->frames);
        vector_fini(&row->ends);
        vector_fini(&row->held);
    }
    for (size_t i = 0; i < t->source->header.processes.count; i++)
        vector_fini(&t->teams[i].workers);
    free(t->rows);
    free(t->teams);
    free(t->jobs);
    free(t->is_used);
    free(t->counter_of);
    moment_fini(&t->moment);
    map_fini(&t->regions);
    map_fini(&t->objects);
    map_fini(&t->posts);
    vector_fini(&t->locks);
}

void source_translate(struct source *source, const char *name)
{
    WEFT_SCOPED(translation_fini)
    struct translation t = {
        .source = source,
        .builder = source->builder,
        .rows = memory_zeroed(source->header.rows, sizeof *t.rows),
        .teams = memory_zeroed(source->header.processes.count, sizeof *t.teams),
        .jobs = memory_zeroed(source->header.applications.count, sizeof *t.jobs),
        .is_used = memory_zeroed(source->types.count, sizeof *t.is_used),
        .counter_of = memory_zeroed(source->types.count, sizeof *t.counter_of),
    };
    define_run(&t, name);
    exchanges_define(&t);
    prv_counters_choose(&t);
    while (moment_next(&t.moment, source))
        take_moment(&t, &t.rows[t.moment.row]);
    tell_the_rest(&t);
}
