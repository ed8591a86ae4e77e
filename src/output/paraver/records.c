// Extrae's events for Weft's records, and Weft's own for what Extrae does not have.
#include "output/paraver/sheet.h"

#include <math.h>

#define SHARE_STEPS 10000 // hundredths of a percent

struct context {
    struct sheet *sheet;
    uint32_t id;
    struct row *row;
    struct open_region *call; // the innermost region, or a blank that began now
    uint64_t now;
    struct pairs *pairs;
    struct pairs at_start; // of the call
};

static const struct def_region *call_region(const struct context *c)
{
    return &c->sheet->defs->regions.items[c->call->region];
}

uint32_t sheet_counter_type(const struct defs *defs, size_t id)
{
    const struct def_counter *counter = &defs->counters.items[id];
    for (const struct prv_counter *known = prv_counters; known->type; known++) {
        bool is_first = true; // the same event may be counted for the user and for the kernel
        for (size_t other = 1; other < id; other++)
            is_first &= strcmp(defs->counters.items[other].generic, known->generic) != 0;
        if (!strcmp(counter->name, known->papi) ||
            (is_first && *known->generic && !strcmp(counter->generic, known->generic)))
            return known->type;
    }
    return PRV_NATIVE_COUNTER + (uint32_t)id;
}

static void add_counts(struct context *c, const struct counters_reading *reading)
{
    for (size_t id = 1; id < c->sheet->defs->counters.count && id <= COUNTERS_MAX; id++)
        pairs_add(c->pairs, c->sheet->counter_types[id - 1], reading->counts[id - 1]);
}

static uint32_t lock_type(const struct def_object *object)
{
    switch (object->type) {
    case OBJECT_OMP_LOCK:
        return PRV_OMP_NAMED_LOCK;
    case OBJECT_CRITICAL:
        return object->address ? PRV_OMP_NAMED_LOCK : PRV_OMP_UNNAMED_LOCK;
    case OBJECT_ATOMIC:
        return PRV_OMP_UNNAMED_LOCK;
    case OBJECT_ORDERED:
        return PRV_OMP_ORDERED;
    default:
        return PRV_OWN_LOCK;
    }
}

// Asking lasts as long as the call that gets the lock, and releasing until its call returns.
static void add_lock(struct context *c, uint32_t kind, uint64_t id)
{
    const struct def_object *object = &c->sheet->defs->objects.items[id];
    uint32_t type = lock_type(object);
    bool is_in_call = c->call->state != PRV_RUNNING;
    if (kind == EVENT_LOCK_RELEASE) {
        pairs_add(c->pairs, type, PRV_LOCK_RELEASING);
        if (c->call->state == PRV_SCHEDULING && !c->call->closes)
            c->call->closes = type;
        else
            pairs_add(c->pairs, type, PRV_LOCK_FREE);
        c->call->has_released = true;
    } else {
        // A wait on a condition lets its mutex go, and asks for it again only at its end.
        pairs_add(is_in_call && !c->call->has_released ? &c->at_start : c->pairs, type,
                  PRV_LOCK_ASKING);
        pairs_add(c->pairs, type, kind == EVENT_LOCK_HOLD ? PRV_LOCK_HELD : PRV_LOCK_FREE);
    }
    bool holds = kind == EVENT_LOCK_HOLD;
    if (type == PRV_OMP_NAMED_LOCK)
        pairs_add(c->pairs, PRV_OMP_LOCK_ADDRESS, holds ? object->address : 0);
    pairs_add(c->pairs, PRV_OWN_LOCK_OBJECT, holds ? mark_value(c->sheet->used_objects, id) : 0);
}

static void add_collective(struct context *c, const struct record_COLLECTIVE *record)
{
    const struct defs *defs = c->sheet->defs;
    if (call_region(c)->model == MODEL_SHMEM && !record->inner) {
        pairs_add(&c->at_start, PRV_SHMEM_SENT, record->sent);
        pairs_add(&c->at_start, PRV_SHMEM_RECEIVED, record->received);
    }
    if (c->sheet->looks[c->call->region].type != PRV_MPI_COLLECTIVE)
        return;
    pairs_add(&c->at_start, PRV_SENT_BYTES, record->sent);
    pairs_add(&c->at_start, PRV_RECEIVED_BYTES, record->received);
    pairs_add(&c->at_start, PRV_COMMUNICATOR, record->communicator);
    c->sheet->used_communicators[record->communicator] = true;
    if (record->root == defs->processes.items[defs->threads.items[c->id].process].rank)
        pairs_add(&c->at_start, PRV_IS_ROOT, 1);
}

static void add_access(struct context *c, const struct record_RMA_ACCESS *record)
{
    if (record->inner)
        return;
    if (call_region(c)->model == MODEL_SHMEM)
        pairs_add(&c->at_start, record->operation == RMA_GET ? PRV_SHMEM_RECEIVED : PRV_SHMEM_SENT,
                  record->bytes);
    pairs_add(&c->at_start, PRV_RMA_BYTES, record->bytes);
    if (record->target < RANK_LIMIT)
        pairs_add(&c->at_start, PRV_RMA_TARGET, record->target);
    pairs_add(&c->at_start, PRV_RMA_OFFSET, record->offset);
}

static void add_io(struct context *c, const struct record_IO *record)
{
    if (call_region(c)->model == MODEL_MPI) {
        pairs_add(&c->at_start, PRV_MPI_IO_BYTES, record->bytes);
    } else {
        pairs_add(&c->at_start, PRV_IO_DESCRIPTOR, record->descriptor);
        pairs_add(&c->at_start, PRV_IO_BYTES, record->bytes);
    }
}

bool sheet_put_value(struct sheet *sheet, uint32_t id, uint64_t time,
                     const struct record_VALUE *record)
{
    struct metric *metric = &sheet->metrics[record->name];
    double value;
    memcpy(&value, &record->bits, sizeof value);
    if (!(fabs(value) < 0x1p63) || record->name >= PRV_METRIC_LIMIT)
        return false;
    metric->is_used = true;
    metric->is_used_by_tasks |= id >= sheet->defs->threads.count;
    metric->has_fraction |= value != floor(value);
    metric->largest = fmax(metric->largest, fabs(value));
    struct metric_item *item =
        braid_add(&sheet->braid, id * OUT_LANES + OUT_METRICS, time, sizeof *item);
    *item = (struct metric_item){(uint32_t)record->name, value};
    return true;
}

static void add_heap(struct context *c, const struct record_HEAP_FREE *change)
{
    if (change->block)
        pairs_add(c->pairs, PRV_OWN_HEAP, change->in_use);
    if (change->block && change->error)
        pairs_add(c->pairs, PRV_OWN_HEAP_ERROR, change->error);
}

static void add_sampled(struct context *c, uint32_t depth, uint64_t function)
{
    struct sheet *sheet = c->sheet;
    if (depth >= PRV_DEPTH_LIMIT)
        return;
    pairs_add(c->pairs, PRV_SAMPLED_FUNCTION + depth, mark_value(sheet->used_regions, function));
    sheet->sample_depth = depth >= sheet->sample_depth ? depth + 1 : sheet->sample_depth;
}

// The records of one moment are of the same stretch of time.
static void add_cost(struct context *c, const struct event_batch *batch, const struct event *event)
{
    struct row *row = c->row;
    row->cost += sheet_duration(c->sheet, EVENT_FIELDS(batch, event, COST)->ticks);
    const struct event *next = event + 1;
    if (next < batch->events + batch->count && next->kind == EVENT_COST &&
        next->time == event->time)
        return;
    uint64_t since = row->cost_since > row->first ? row->cost_since : row->first;
    pairs_add(c->pairs, PRV_OWN_COST, row->cost);
    if (c->now > since)
        pairs_add(
            c->pairs, PRV_OWN_COST_SHARE,
            (uint64_t)(fmin((double)row->cost / (double)(c->now - since), 1) * SHARE_STEPS + 0.5));
    row->cost = 0;
    row->cost_since = c->now;
}

static void add_sum(struct context *c, uint64_t calls, uint64_t ticks)
{
    c->sheet->summed_calls += calls;
    if (calls)
        pairs_add(c->pairs, PRV_OWN_SUMMED_CALLS, calls);
    if (ticks)
        pairs_add(c->pairs, PRV_OWN_SUMMED_TIME, sheet_duration(c->sheet, ticks));
}

static void add_turn(struct context *c, bool goes_out, uint64_t group)
{
    uint32_t bit = group < GROUP_LIMIT ? 1u << group : 0;
    c->row->groups_out = goes_out ? c->row->groups_out | bit : c->row->groups_out & ~bit;
    pairs_add(c->pairs, PRV_OWN_HOOKS_OUT, (uint64_t)__builtin_popcount(c->row->groups_out));
}

// A task's entry may be learnt during its first run, so a run is written at its end.
static void end_run(struct context *c)
{
    struct row *row = c->row;
    struct pairs start;
    pairs_clear(&start);
    if (!row->task)
        return;
    pairs_add(&start, PRV_OWN_TASK_ENTRY, mark_value(c->sheet->used_entries, row->task_entry));
    pairs_add(&start, PRV_OWN_TASK, row->task);
    sheet_put_earlier(c->sheet, c->id, row->task_since, c->now, &start);
    pairs_add(c->pairs, PRV_OWN_TASK_ENTRY, 0);
    pairs_add(c->pairs, PRV_OWN_TASK, 0);
    row->task = 0;
}

static void add_thread_boundary(struct context *c, bool begins)
{
    uint64_t entry = c->sheet->defs->threads.items[c->id].entry;
    pairs_add(c->pairs, PRV_APPLICATION, begins);
    if (entry && begins)
        pairs_add_site(c->pairs, c->sheet, PRV_PTHREAD_FUNCTION, entry);
    else if (entry)
        pairs_end_site(c->pairs, PRV_PTHREAD_FUNCTION);
    if (begins && c->row->groups_out)
        add_turn(c, true, GROUP_LIMIT);
}

static bool translate_openmp(struct context *c, const struct event_batch *batch,
                             const struct event *event)
{
    bool is_parallel = call_region(c)->role == ROLE_PARALLEL;
    switch (event->kind) {
    case EVENT_TEAM_FORK:
        if (is_parallel && !c->call->has_forked)
            pairs_add(c->pairs, PRV_OMP_PARALLEL, PRV_PARALLEL_REGION);
        c->call->has_forked |= is_parallel;
        return true;
    case EVENT_TEAM_BEGIN:
        if (is_parallel && !c->call->is_member)
            pairs_add_site(c->pairs, c->sheet, PRV_OMP_FUNCTION, call_region(c)->site);
        c->call->is_member |= is_parallel;
        return true;
    case EVENT_TASK_CREATE: {
        const struct record_TASK_CREATE *record = EVENT_FIELDS(batch, event, TASK_CREATE);
        bool has_call = call_region(c)->role == ROLE_CALL && !c->call->names_task;
        struct pairs *start = has_call ? &c->at_start : c->pairs;
        pairs_add_site(start, c->sheet, PRV_OMP_TASK_CREATE, record->site);
        pairs_add(start, PRV_OMP_TASK_ID, record->task);
        if (!has_call)
            pairs_end_site(c->pairs, PRV_OMP_TASK_CREATE);
        c->call->names_task |= has_call;
        return true;
    }
    case EVENT_TASK_BEGIN:
        pairs_add(c->pairs, PRV_OMP_TASK_ID, EVENT_FIELDS(batch, event, TASK_BEGIN)->task);
        return true;
    default:
        return false;
    }
}

static bool translate_tasks(struct context *c, const struct event_batch *batch,
                            const struct event *event)
{
    struct row *row = c->row;
    switch (event->kind) {
    case EVENT_TASK_IN:
        end_run(c);
        row->task = EVENT_FIELDS(batch, event, TASK_IN)->task;
        row->task_entry = (uint32_t)EVENT_FIELDS(batch, event, TASK_IN)->entry;
        row->task_since = c->now;
        return true;
    case EVENT_TASK_NAME:
        if (EVENT_FIELDS(batch, event, TASK_NAME)->task == row->task)
            row->task_entry = (uint32_t)EVENT_FIELDS(batch, event, TASK_NAME)->entry;
        return true;
    case EVENT_TASK_OUT:
        end_run(c);
        return true;
    default:
        return false;
    }
}

static void translate(struct context *c, const struct event_batch *batch, const struct event *event)
{
    const uint64_t *fields = batch->fields + event->id;
    switch (event->kind) {
    case EVENT_THREAD_BEGIN:
    case EVENT_THREAD_END:
        end_run(c);
        add_thread_boundary(c, event->kind == EVENT_THREAD_BEGIN);
        break;
    case EVENT_MEASURE_OFF:
    case EVENT_MEASURE_ON:
        end_run(c);
        c->row->is_off = event->kind == EVENT_MEASURE_OFF;
        pairs_add(c->pairs, PRV_TRACING, !c->row->is_off);
        break;
    case EVENT_LOCK_HOLD:
    case EVENT_LOCK_FAIL:
    case EVENT_LOCK_RELEASE:
        add_lock(c, event->kind, fields[0]);
        break;
    case EVENT_COLLECTIVE:
        add_collective(c, EVENT_FIELDS(batch, event, COLLECTIVE));
        break;
    case EVENT_RMA_ACCESS:
        add_access(c, EVENT_FIELDS(batch, event, RMA_ACCESS));
        break;
    case EVENT_RMA_LOCK:
        if (EVENT_FIELDS(batch, event, RMA_LOCK)->target < RANK_LIMIT)
            pairs_add(&c->at_start, PRV_RMA_TARGET, EVENT_FIELDS(batch, event, RMA_LOCK)->target);
        break;
    case EVENT_IO:
        add_io(c, EVENT_FIELDS(batch, event, IO));
        break;
    case EVENT_VALUE:
        c->sheet->unwritten_values +=
            !sheet_put_value(c->sheet, c->id, c->now, EVENT_FIELDS(batch, event, VALUE));
        break;
    case EVENT_HEAP_ALLOC: // which begins with the same fields
    case EVENT_HEAP_FREE:
        add_heap(c, EVENT_FIELDS(batch, event, HEAP_FREE));
        break;
    case EVENT_COUNTERS:
        add_counts(c, (const struct counters_reading *)fields);
        break;
    case EVENT_SAMPLE_CALLER:
        add_sampled(c, ++c->row->sample_depth, fields[0]);
        break;
    case EVENT_SAMPLE:
        add_sampled(c, c->row->sample_depth = 0, fields[0]);
        pairs_add(c->pairs, PRV_SAMPLED_LINE,
                  mark_value(c->sheet->used_sites, EVENT_FIELDS(batch, event, SAMPLE)->site));
        break;
    case EVENT_COST:
        add_cost(c, batch, event);
        break;
    case EVENT_HOOKS_OUT:
    case EVENT_HOOKS_IN:
        add_turn(c, event->kind == EVENT_HOOKS_OUT, fields[0]);
        break;
    case EVENT_UNTRACED:
        add_sum(c, EVENT_FIELDS(batch, event, UNTRACED)->calls, 0);
        break;
    case EVENT_LOCK_BRIEF:
        add_sum(c, 0, EVENT_FIELDS(batch, event, LOCK_BRIEF)->ticks);
        break;
    case EVENT_CALLS:
        add_sum(c, EVENT_FIELDS(batch, event, CALLS)->calls,
                EVENT_FIELDS(batch, event, CALLS)->ticks);
        break;
    default:
        if (!translate_openmp(c, batch, event))
            translate_tasks(c, batch, event);
    }
}

void sheet_translate_record(struct sheet *sheet, const struct event_batch *batch,
                            const struct event *event, uint64_t now, struct pairs *pairs)
{
    struct row *row = &sheet->rows[batch->thread];
    struct open_region none = {now, .state = PRV_RUNNING};
    struct context c; // not cleared as a whole, for its text
    c.sheet = sheet;
    c.id = batch->thread;
    c.row = row;
    c.call = row->open.count ? vector_last(&row->open) : &none;
    c.now = now;
    c.pairs = pairs;
    pairs_clear(&c.at_start);
    translate(&c, batch, event);
    if (c.at_start.end > c.at_start.text)
        sheet_put_earlier(sheet, c.id, c.call->began, now, &c.at_start);
}

struct switches {
    struct sheet *sheet;
    const uint32_t *firsts; // by process: its first row
};

static void add_switch(void *state, uint32_t process, uint64_t ticks, uint64_t count)
{
    const struct switches *switches = state;
    uint32_t id = switches->firsts[process];
    uint64_t time = sheet_time(switches->sheet, ticks);
    struct pairs pairs;
    pairs_clear(&pairs);
    pairs_add(&pairs, PRV_OWN_FUNCTIONS_OUT, count);
    if (id && time <= switches->sheet->rows[id].last)
        sheet_put(switches->sheet, id, OUT_DETAILS, time, &pairs);
}

// How many of a process's functions the budget does not trace, on its first thread's row.
void sheet_add_switches(struct sheet *sheet)
{
    const struct defs *defs = sheet->defs;
    WEFT_SCOPED(memory_drop)
    uint32_t *firsts = memory_zeroed(defs->processes.count, sizeof *firsts);
    for (uint32_t id = (uint32_t)defs->threads.count; --id;)
        if (sheet->rows[id].events)
            firsts[defs->threads.items[id].process] = id;
    export_count_untraced(defs, add_switch, &(struct switches){sheet, firsts});
}
