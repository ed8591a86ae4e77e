// Records and samples as instants, and the arrows between them.
//
// An arrow runs from the slice that began first, and a receive's call often begins before its
// send's. So arrows join instants inside the calls, and not the calls themselves.
#include "format/traffic.h"
#include "output/perfetto/reel.h"

#include <inttypes.h>

#define MAX_PARKED 65536
#define MAX_SAMPLE_DEPTH 1024

enum arrow {
    ARROW_MESSAGE,
    ARROW_THREAD_START,
    ARROW_THREAD_END,
    ARROW_TASK,
    ARROW_WAKE,
};

static const struct {
    const char *names[MAX_VARIANTS];     // see variant_of()
    const char *fields[MAX_ANNOTATIONS]; // as in records.def
} shown[EVENT_KIND_LIMIT] = {
    [EVENT_THREAD_CREATE] = {{"create thread"}, {"site"}},
    [EVENT_THREAD_BEGIN] = {{"thread begins"}, {NULL}},
    [EVENT_THREAD_END] = {{"thread ends"}, {NULL}},
    [EVENT_THREAD_JOIN] = {{"joined"}, {"thread"}},
    [EVENT_LOCK_ASK] = {{"lock is taken"}, {"object", "shared", "holder"}},
    [EVENT_LOCK_HOLD] = {{"lock"}, {"object", "shared"}},
    [EVENT_LOCK_FAIL] = {{"lock failed"}, {"object"}},
    [EVENT_LOCK_RELEASE] = {{"unlock"}, {"object"}},
    [EVENT_WAIT_END] = {{"waited"}, {"object", "failed"}},
    [EVENT_NOTIFY] = {{"notify"}, {"object", "all"}},
    [EVENT_IO] = {{"bytes read", "bytes written"}, {"descriptor", "bytes"}},
    [EVENT_FILE_OPEN] = {{"file opened"}, {"descriptor", "name", "communicator"}},
    [EVENT_TEAM_BEGIN] = {{"team"}, {"team", "index", "size"}},
    [EVENT_WORK_CHUNK] = {{"chunk"}, {"first", "end"}},
    [EVENT_TASK_CREATE] = {{"create task"}, {"site"}},
    [EVENT_TASK_BEGIN] = {{"task begins"}, {NULL}},
    [EVENT_SEND] = {{"message sent"}, {"communicator", "peer", "tag", "bytes", "inner"}},
    [EVENT_RECEIVE] = {{"message received"}, {"communicator", "peer", "tag", "bytes", "inner"}},
    [EVENT_COLLECTIVE] = {{"collective"},
                          {"communicator", "window", "root", "sent", "received", "inner"}},
    [EVENT_RMA_ACCESS] = {{"one-sided put", "one-sided get", "one-sided atomic"},
                          {"window", "target", "bytes", "inner"}},
    [EVENT_RMA_LOCK] = {{"window lock requested", "window lock", "window lock failed",
                         "window unlock"},
                        {"window", "target", "shared"}},
};

struct parked { // a receive that waits for its number
    uint32_t id;
    uint64_t time;
    struct record_RECEIVE record;
};

static unsigned variant_of(uint32_t kind, const void *fields)
{
    uint64_t number = 0;
    if (kind == EVENT_IO)
        number = ((const struct record_IO *)fields)->operation != IO_READ;
    if (kind == EVENT_RMA_ACCESS) {
        number = ((const struct record_RMA_ACCESS *)fields)->operation;
        number = number < RMA_ACCUMULATE ? number : RMA_ACCUMULATE;
    }
    if (kind == EVENT_RMA_LOCK)
        number = ((const struct record_RMA_LOCK *)fields)->step % MAX_VARIANTS;
    return (unsigned)number;
}

static bool is_among(const char *name, const char *const *names)
{
    for (; *names; names++)
        if (!strcmp(name, *names))
            return true;
    return false;
}

static void prepare_form(struct reel *reel, uint32_t kind)
{
    static const char *const ranks[] = {"peer", "root", "target", NULL};
    static const char *const flags[] = {"shared", "failed", "all", "inner", NULL};
    const struct record_layout *layout = record_layout(kind);
    struct form *form = &reel->forms[kind];
    for (size_t i = 0; i < MAX_VARIANTS && shown[kind].names[i]; i++)
        form->names[i] = reel_intern(reel, INTERNED_NAME, shown[kind].names[i]);
    for (uint8_t index = 0; index < layout->field_count; index++) {
        const char *name = layout->fields[index].name;
        if (is_among(name, shown[kind].fields))
            form->fields[form->count++] = (struct form_field){
                reel_intern(reel, INTERNED_ANNOTATION_NAME, name), index,
                (uint8_t)layout->fields[index].type, is_among(name, ranks), is_among(name, flags)};
    }
}

static char *name_or_number(const char *name, uint64_t id)
{
    return *name ? memory_text(name) : memory_printf("#%" PRIu64, id);
}

static char *describe_value(const struct defs *defs, enum field_type type, uint64_t id)
{
    switch (type) {
    case FIELD_SITE:
        return site_describe(defs, id);
    case FIELD_OBJECT:
        return object_describe(defs, id);
    case FIELD_TID:
    case FIELD_HANDLE:
        return memory_printf("thread %" PRIu64, defs->threads.items[id].number);
    case FIELD_COMMUNICATOR:
        if (defs->communicators.items[id].kind == COMMUNICATOR_WORLD &&
            !*defs->communicators.items[id].name)
            return memory_text("world");
        return name_or_number(defs->communicators.items[id].name, id);
    case FIELD_WINDOW:
        return name_or_number(defs->windows.items[id].name, id);
    default:
        return memory_text(defs->texts.items[id].text);
    }
}

static uint32_t intern_value(struct reel *reel, enum field_type type, uint64_t id)
{
    uint64_t key = known_key(KNOWN_VALUE + type, id);
    uint32_t iid = (uint32_t)map_get(&reel->known, key);
    if (!iid) {
        WEFT_SCOPED(memory_drop) char *text = describe_value(reel->defs, type, id);
        iid = reel_intern(reel, INTERNED_STRING, text);
        map_put(&reel->known, key, iid);
    }
    return iid;
}

static void put_record(struct reel *reel, struct mark *mark, uint32_t kind, const uint64_t *fields)
{
    const struct form *form = &reel->forms[kind];
    if (!*form->names)
        prepare_form(reel, kind);
    mark->name = form->names[variant_of(kind, fields)];
    for (const struct form_field *field = form->fields; field < form->fields + form->count;
         field++) {
        uint64_t value = fields[field->index];
        if (field->type != FIELD_NUMBER && value)
            mark_annotate(mark, field->name, ANNOTATION_STRING,
                          intern_value(reel, field->type, value));
        else if (field->is_flag && value)
            mark_annotate(mark, field->name, ANNOTATION_BOOL, 1);
        else if (field->type == FIELD_NUMBER && !field->is_flag &&
                 (!field->is_rank || value < RANK_LIMIT))
            mark_annotate(mark, field->name, ANNOTATION_NUMBER, value);
    }
    reel_put_mark(reel, mark);
}

static void put_message(struct reel *reel, uint32_t id, uint64_t time, uint32_t kind,
                        const struct record_RECEIVE *record)
{
    const struct def_process *own = &reel->defs->processes.items[reel_process(reel, id)];
    struct mark mark = {MARK_INSTANT, .time = time, .uuid = id};
    bool sends = kind == EVENT_SEND;
    if (own->ranks && record->communicator && record->sequence)
        *(sends ? &mark.flow_out : &mark.flow_in) =
            KEY_OF(ARROW_MESSAGE, record->communicator, sends ? own->rank : record->peer,
                   sends ? record->peer : own->rank, (uint32_t)record->tag, record->sequence);
    put_record(reel, &mark, kind, (const uint64_t *)record);
}

// Perfetto stacks the instants of one time, so those of one call stand a nanosecond apart.
static uint64_t place_in_call(struct strip *strip, uint64_t now, bool sends)
{
    if (!strip->open.count || !vector_last(&strip->open)->region)
        return now;
    struct slice *call = vector_last(&strip->open);
    uint64_t step = sends ? call->sends++ : ++call->receives;
    step = step < now - call->began ? step : 0;
    return sends ? call->began + step : now - step;
}

static void add_receive(struct reel *reel, uint32_t id, uint64_t now, struct record_RECEIVE record)
{
    uint64_t time = place_in_call(&reel->strips[id], now, false);
    if (!record.sequence && record.request) {
        uint64_t key = KEY_OF(reel_process(reel, id), record.request);
        record.sequence = map_get(&reel->numbers, key);
        map_remove(&reel->numbers, key);
        if (!record.sequence && reel->parked.count < MAX_PARKED && !map_get(&reel->parked, key)) {
            struct parked *parked = NEW(struct parked);
            *parked = (struct parked){id, time, record};
            map_put(&reel->parked, key, (uintptr_t)parked);
            return;
        }
    }
    put_message(reel, id, time, EVENT_RECEIVE, &record);
}

static void release(struct reel *reel, struct parked *parked, uint64_t sequence)
{
    parked->record.sequence = sequence;
    put_message(reel, parked->id, parked->time, EVENT_RECEIVE, &parked->record);
    free(parked);
}

static void add_number(struct reel *reel, uint32_t id, const struct record_RECEIVE_NUMBER *number)
{
    uint64_t key = KEY_OF(reel_process(reel, id), number->request);
    struct parked *parked = (struct parked *)map_get(&reel->parked, key);
    if (parked) {
        map_remove(&reel->parked, key);
        release(reel, parked, number->sequence);
    } else if (number->sequence && reel->numbers.count < MAX_PARKED) {
        map_put(&reel->numbers, key, number->sequence);
    }
}

void reel_add_parked(struct reel *reel)
{
    MAP_EACH (entry, &reel->parked)
        release(reel, (struct parked *)entry->value, 0);
    map_fini(&reel->parked);
}

void reel_add_wake(struct reel *reel, uint32_t id, uint32_t waker, uint64_t time)
{
    reel->wakes++;
    uint64_t arrow = KEY_OF(ARROW_WAKE, reel->wakes);
    uint32_t wakes = reel_intern(reel, INTERNED_NAME, "wake"),
             woken = reel_intern(reel, INTERNED_NAME, "woken");
    reel_put_mark(reel, &(struct mark){MARK_INSTANT, wakes, .time = time,
                                       .uuid = reel_track(reel, waker), .flow_out = arrow});
    reel_put_mark(reel,
                  &(struct mark){MARK_INSTANT, woken, .time = time, .uuid = id, .flow_in = arrow});
}

static void add_sample(struct reel *reel, uint32_t id, uint64_t time,
                       const struct record_SAMPLE *sample)
{
    struct strip *strip = &reel->strips[id];
    struct id_list *stack = &reel->stack;
    uint32_t function = (uint32_t)sample->function;
    stack->count = 0;
    for (size_t i = 0; i < strip->open.count && i < MAX_SLICE_DEPTH; i++)
        if (strip->open.items[i].region)
            vector_push(stack, strip->open.items[i].region);
    for (; strip->callers.count; strip->callers.count--)
        vector_push(stack, *vector_last(&strip->callers));
    if (!stack->count || *vector_last(stack) != function)
        vector_push(stack, function);
    struct mark mark = {MARK_INSTANT, reel_intern_region_name(reel, function), .time = time};
    mark.uuid = reel_child_track(reel, id, KNOWN_SAMPLES, "samples");
    mark.source = reel_intern_source(reel, sample->site);
    mark.callstack = reel_intern_callstack(reel, stack);
    reel_put_mark(reel, &mark);
}

// A stream also ends where the selection or the stored events do.
static bool thread_really_ends(const struct reel *reel, uint32_t id, uint64_t ticks)
{
    uint64_t stored = defs_run(reel->defs)->events_until;
    return reel->defs->threads.items[id].number && ticks + 1 < reel->tracks.choice.end &&
           (!stored || ticks < stored);
}

static void add_plain(struct reel *reel, uint32_t id, uint64_t time, const struct event *event,
                      const uint64_t *fields)
{
    uint32_t kind = event->kind, process = reel_process(reel, id);
    if (kind >= EVENT_KIND_LIMIT || !*shown[kind].names ||
        (kind == EVENT_THREAD_BEGIN && !fields[0]) ||
        (kind == EVENT_THREAD_END && !thread_really_ends(reel, id, event->time)))
        return;
    struct mark mark = {MARK_INSTANT, .time = time, .uuid = id};
    if (kind == EVENT_THREAD_CREATE || kind == EVENT_THREAD_BEGIN)
        *(kind == EVENT_THREAD_CREATE ? &mark.flow_out : &mark.flow_in) =
            KEY_OF(ARROW_THREAD_START, process, fields[0]);
    if (kind == EVENT_TASK_CREATE || kind == EVENT_TASK_BEGIN)
        *(kind == EVENT_TASK_CREATE ? &mark.flow_out : &mark.flow_in) =
            KEY_OF(ARROW_TASK, process, fields[0]);
    if (kind == EVENT_THREAD_END)
        mark.flow_out = KEY_OF(ARROW_THREAD_END, id);
    if (kind == EVENT_THREAD_JOIN)
        mark.flow_in = KEY_OF(ARROW_THREAD_END, fields[0]);
    put_record(reel, &mark, kind, fields);
}

void reel_add_instant(struct reel *reel, const struct event_batch *batch, const struct event *event,
                      uint64_t time)
{
    _Static_assert(sizeof(struct record_SEND) == sizeof(struct record_RECEIVE), "one layout");
    uint32_t id = batch->thread;
    struct strip *strip = &reel->strips[id];
    switch (event->kind) {
    case EVENT_SEND:
        put_message(reel, id, place_in_call(strip, time, true), EVENT_SEND,
                    EVENT_FIELDS(batch, event, RECEIVE));
        break;
    case EVENT_RECEIVE:
        add_receive(reel, id, time, *EVENT_FIELDS(batch, event, RECEIVE));
        break;
    case EVENT_RECEIVE_NUMBER:
        add_number(reel, id, EVENT_FIELDS(batch, event, RECEIVE_NUMBER));
        break;
    case EVENT_SAMPLE_CALLER:
        if (strip->callers.count < MAX_SAMPLE_DEPTH)
            vector_push(&strip->callers,
                        (uint32_t)EVENT_FIELDS(batch, event, SAMPLE_CALLER)->function);
        break;
    case EVENT_SAMPLE:
        add_sample(reel, id, time, EVENT_FIELDS(batch, event, SAMPLE));
        break;
    default:
        add_plain(reel, id, time, event, batch->fields + event->id);
    }
}
