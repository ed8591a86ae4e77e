// list_records REC prints a recording's records of communication, I/O and tasks for the end-to-end
// tests: a JSON object a line, with the record's fields and the call that it lies in.
#include "trace/trace.h"

#include <jansson.h>
#include <stdio.h>

struct lister {
    const struct defs *defs;
    VECTOR(struct id_list) open_regions; // by thread
};

static void print(json_t *object)
{
    json_dumpf(object, stdout, JSON_COMPACT);
    putchar('\n');
    json_decref(object);
}

static void print_record(const struct defs *defs, const struct event_batch *batch,
                         const struct event *event, uint32_t region)
{
    const struct record_layout *layout = record_layout(event->kind);
    const struct def_region *call = &defs->regions.items[region];
    const struct def_site *site = &defs->sites.items[call->site];
    uint64_t rank = defs->processes.items[defs->threads.items[batch->thread].process].rank;
    json_t *object = json_pack("{ss si si ss ss si}", "record", layout->name, "rank", (int)rank,
                               "thread", (int)batch->thread, "call", call->name, "function",
                               site->function, "line", (int)site->line);
    for (unsigned i = 0; i < layout->field_count; i++) {
        uint64_t value = batch->fields[event->id + i];
        enum field_type type = layout->fields[i].type;
        json_object_set_new(object, layout->fields[i].name,
                            type == FIELD_TEXT     ? json_string(defs->texts.items[value].text)
                            : type == FIELD_REGION ? json_string(defs->regions.items[value].name)
                                                   : json_integer((json_int_t)value));
        if (type == FIELD_OBJECT)
            json_object_set_new(object, "object_type",
                                json_integer((json_int_t)defs->objects.items[value].type));
    }
    print(object);
}

static void consume(void *state, const struct event_batch *batch)
{
    struct lister *lister = state;
    vector_extend(&lister->open_regions, batch->thread + 1);
    struct id_list *open = &lister->open_regions.items[batch->thread];
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME)
            vector_push(open, event->id);
        else if (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND)
            open->count--;
        else if (event->kind == EVENT_IO || event->kind >= EVENT_SEND)
            print_record(lister->defs, batch, event, open->count ? *vector_last(open) : 0);
    }
}

int main(int argc, char **argv)
{
    struct weft_error err = {.text = "usage: list_records REC"};
    WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
    struct lister lister = {0};
    bool ok = argc == 2 && trace_open(argv[1], &trace, &err);
    if (ok) {
        lister.defs = trace_defs(trace);
        for (size_t id = 1; id < lister.defs->communicators.count; id++) {
            const struct def_communicator *row = &lister.defs->communicators.items[id];
            print(json_pack("{ss si ss ss si si si}", "record", "communicator", "id", (int)id,
                            "name", row->name, "members", row->members, "split", (int)row->split,
                            "kind", (int)row->kind, "parent", (int)row->parent));
        }
        ok = trace_replay(trace, &(struct trace_window){.end = UINT64_MAX}, consume, &lister, &err);
    }
    VECTOR_EACH (open, &lister.open_regions)
        vector_fini(open);
    vector_fini(&lister.open_regions);
    if (!ok)
        fprintf(stderr, "%s\n", err.text);
    return !ok;
}
