// A row's open regions, their names, and the cover that makes its state Paraver's.
#include "import/paraver/translation.h"

#include <inttypes.h>

#define SEARCHED_PAIRS 256
#define SEARCHED_FRAMES 64

uint64_t moment_value(const struct translation *t, uint64_t type)
{
    for (size_t i = t->at + 1; i < t->moment.pairs.count && i < t->at + SEARCHED_PAIRS; i++)
        if (t->moment.pairs.items[i].type == type)
            return t->moment.pairs.items[i].value;
    return 0;
}

// NULL if Extrae found none. The caller frees it.
static char *function_name(const struct translation *t, uint64_t type, uint64_t value)
{
    const char *label = value ? labels_value(&t->source->labels, type, value) : NULL;
    bool is_known = label && strcmp(label, "Unresolved") != 0 && strcmp(label, "_NOT_Found") != 0;
    if (!is_known)
        return NULL;
    WEFT_SCOPED(memory_drop) char *name = label_in_full(label);
    const char *module_end = strncmp(name, "__", 2) ? NULL : strstr(name + 2, "_MOD_"); // gfortran
    return module_end ? memory_printf("%.*s::%s", (int)(module_end - name - 2), name + 2,
                                      module_end + strlen("_MOD_"))
                      : memory_text(name);
}

uint32_t translation_site(struct translation *t, uint64_t type, uint64_t function,
                          uint64_t line_type, uint64_t line)
{
    const char *label = line ? labels_value(&t->source->labels, line_type, line) : NULL;
    uint64_t number = 0;
    WEFT_SCOPED(memory_drop) char *file = label ? label_to_place(label, &number) : NULL;
    WEFT_SCOPED(memory_drop) char *name = function_name(t, type, function);
    return builder_site(t->builder, name, file, file ? number : 0);
}

static uint32_t remember(struct translation *t, uint64_t key, struct def_region row)
{
    uint32_t region = builder_region(t->builder, row);
    map_put(&t->regions, key, region);
    return region;
}

uint32_t translation_function(struct translation *t, struct pair pair)
{
    uint64_t key = PRV_KEY(pair.type, pair.value), line_type = pair.type + PRV_LINE_AFTER_FUNCTION;
    uint32_t region = (uint32_t)map_get(&t->regions, key);
    if (region)
        return region;
    WEFT_SCOPED(memory_drop) char *name = function_name(t, pair.type, pair.value);
    if (!name)
        name = memory_printf("%s function %" PRIu64,
                             pair.type == PRV_USER_FUNCTION      ? "user"
                             : pair.type == PRV_PTHREAD_FUNCTION ? "pthread"
                                                                 : "outlined",
                             pair.value);
    uint32_t site =
        translation_site(t, pair.type, pair.value, line_type, moment_value(t, line_type));
    return remember(t, key, (struct def_region){name, site, .role = ROLE_FUNCTION});
}

static struct def_region describe_call(uint64_t type, const char *name)
{
    struct def_region row = import_region_of_call(name);
    if (type == PRV_IO_CALL)
        return (struct def_region){name, .role = ROLE_CALL, .model = MODEL_POSIX,
                                   .state = STATE_IO};
    if (row.role != ROLE_CALL)
        row.state = STATE_SYNC;
    row.role = ROLE_CALL;
    row.model = type == PRV_PTHREAD_CALL ? MODEL_PTHREAD
                : type == PRV_SHMEM_CALL ? MODEL_SHMEM
                                         : MODEL_MPI;
    return row;
}

uint32_t translation_call(struct translation *t, struct pair pair)
{
    uint64_t function = 0, line = 0, depth = t->caller_depth;
    if (depth) {
        function = moment_value(t, PRV_CALLER + depth);
        line = moment_value(t, PRV_CALLER_LINE + depth);
    }
    uint64_t key = PRV_KEY(pair.type, pair.value, function, line);
    uint32_t region = (uint32_t)map_get(&t->regions, key);
    if (region)
        return region;
    // Extrae's labels for the others are patterns, such as "pthread_mutex_*lock".
    const char *known = type_is_exchange(pair.type) ? NULL : prv_call_name(pair.type, pair.value);
    known = known ? known : source_call_name(t->source, pair);
    WEFT_SCOPED(memory_drop)
    char *name = known ? memory_text(known)
                       : memory_printf("call %" PRIu64 " of type %" PRIu64, pair.value, pair.type);
    struct def_region row = describe_call(pair.type, name);
    row.site = translation_site(t, PRV_CALLER + depth, function, PRV_CALLER_LINE + depth, line);
    return remember(t, key, row);
}

uint32_t translation_construct(struct translation *t, const char *name, enum region_role role,
                               enum thread_state state, uint32_t site)
{
    uint64_t key = PRV_KEY((uintptr_t)name, role, site);
    uint32_t region = (uint32_t)map_get(&t->regions, key);
    return region ? region
                  : remember(t, key,
                             (struct def_region){name, site, role, MODEL_OPENMP, .state = state});
}

static uint32_t region_of_state(struct translation *t, const struct row *row)
{
    if (row->state == PRV_IDLE && row->is_worker)
        return translation_construct(t, "omp idle", ROLE_PSEUDO, STATE_IDLE, 0);
    uint64_t key = PRV_KEY(row->state);
    uint32_t region = (uint32_t)map_get(&t->regions, key);
    if (region)
        return region;
    struct prv_state_row known = prv_state(row->state);
    const char *label = labels_state(&t->source->labels, row->state);
    label = label ? label : known.name;
    WEFT_SCOPED(memory_drop)
    char *name =
        label ? memory_printf("[%s]", label) : memory_printf("[state %" PRIu64 "]", row->state);
    return remember(t, key,
                    (struct def_region){name, 0, ROLE_PSEUDO, known.model, .state = known.state});
}

void row_uncover(struct translation *t, struct row *row)
{
    if (row->is_off)
        builder_record(t->builder, row->thread, t->moment.time, EVENT_MEASURE_ON, NULL);
    if (row->cover)
        builder_leave(t->builder, row->thread, t->moment.time, 0);
    row->is_off = false;
    row->cover = 0;
}

static void cover(struct translation *t, struct row *row)
{
    const struct def_region *regions = builder_defs(t->builder)->regions.items;
    bool runs =
        !row->frames.count || regions[vector_last(&row->frames)->region].state == STATE_RUNNING;
    bool is_off = row->state == PRV_NOT_TRACING;
    uint32_t wanted = is_off || runs == (row->state == PRV_RUNNING) ? 0 : region_of_state(t, row);
    if (wanted == row->cover && is_off == row->is_off)
        return;
    row_uncover(t, row);
    if (is_off)
        builder_record(t->builder, row->thread, t->moment.time, EVENT_MEASURE_OFF, NULL);
    if (wanted)
        builder_enter(t->builder, row->thread, t->moment.time, wanted);
    row->is_off = is_off;
    row->cover = wanted;
}

bool row_is_over(const struct translation *t, const struct row *row)
{
    return t->source->rows[row - t->rows].last <= row->time && !row->open[FRAME_CLOSING_BARRIER];
}

void row_settle(struct translation *t, struct row *row)
{
    if (t->source->has_states && !row_is_over(t, row))
        cover(t, row);
}

void row_end(struct translation *t, struct row *row)
{
    if (!row->is_off)
        row_uncover(t, row);
    builder_record(t->builder, row->thread, t->moment.time, EVENT_THREAD_END, NULL);
    row->has_ended = true;
}

void row_open_frame(struct translation *t, struct row *row, enum frame_kind kind, uint32_t region,
                    uint64_t detail)
{
    row_uncover(t, row);
    builder_enter(t->builder, row->thread, t->moment.time, region);
    vector_push(&row->frames, (struct frame){kind, region, t->moment.time, detail});
    row->open[kind]++;
}

struct frame *row_find_frame(const struct row *row, enum frame_kind kind)
{
    size_t count = row->open[kind] ? row->frames.count : 0;
    for (size_t above = 0; above < count && above < SEARCHED_FRAMES; above++)
        if (row->frames.items[count - 1 - above].kind == kind)
            return &row->frames.items[count - 1 - above];
    return NULL;
}

void row_expose_frame(struct translation *t, struct row *row, const struct frame *frame)
{
    // The events of one time may be in any order, and a call does not outlast its caller.
    if (frame < vector_last(&row->frames) && vector_last(&row->frames)->kind == FRAME_EXCHANGE)
        exchanges_end_call(t, row);
    row_uncover(t, row);
    for (const struct frame *above = vector_last(&row->frames); above > frame; above--)
        builder_step(t->builder, row->thread, t->moment.time, EVENT_SUSPEND, 0);
}

void row_leave_frame(struct translation *t, struct row *row, struct frame *frame)
{
    builder_leave(t->builder, row->thread, t->moment.time, 0);
    row->open[frame->kind]--;
    for (; frame < vector_last(&row->frames); frame++) {
        *frame = frame[1];
        builder_step(t->builder, row->thread, t->moment.time, EVENT_RESUME, frame->region);
    }
    row->frames.count--;
}

void row_close_frame(struct translation *t, struct row *row, enum frame_kind kind)
{
    struct frame *frame = row_find_frame(row, kind);
    if (frame) {
        row_expose_frame(t, row, frame);
        row_leave_frame(t, row, frame);
    }
}
