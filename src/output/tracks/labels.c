#include "output/tracks/labels.h"

#include "analysis/results.h"
#include "base/key.h"
#include "format/traffic.h"

#include <inttypes.h>

struct track_label track_label_of(const struct tracks *tracks, const struct event_batch *batch,
                                  const struct event *event)
{
    if (event->kind == TRACK_LIFE) {
        const struct record_TRACK_LIFE *life = EVENT_FIELDS(batch, event, TRACK_LIFE);
        return (struct track_label){TRACK_LIFE, (uint32_t)life->entry, 0,
                                    life->origin == TASK_INFERRED};
    }
    // Some viewers show only names, so that tells the task too. But there cannot be a name for each
    // of a million.
    if (event->kind == TRACK_RUN) {
        const struct record_TRACK_RUN *run = EVENT_FIELDS(batch, event, TRACK_RUN);
        uint32_t own = tracks_find(tracks, tracks->all.items[batch->thread].process, run->task);
        return (struct track_label){TRACK_RUN, (uint32_t)run->entry, own, run->unsure};
    }
    const struct record_TRACK_AWAY *away = EVENT_FIELDS(batch, event, TRACK_AWAY);
    return (struct track_label){TRACK_AWAY, (uint32_t)away->object, (uint32_t)away->state,
                                away->unsure};
}

uint64_t track_label_key(struct track_label label)
{
    return KEY_OF(2 * label.kind + label.is_guess, (uint64_t)label.subject << 32 | label.detail);
}

const char *traffic_describe(const struct record_TRAFFIC *traffic)
{
    static const char *const kinds[TRAFFIC_KIND_LIMIT][2] = {
        [TRAFFIC_SENT] = {"sends", "inner sends"},
        [TRAFFIC_RECEIVED] = {"receives", "inner receives"},
        [TRAFFIC_COLLECTIVE] = {"collectives", "inner collectives"},
        [TRAFFIC_ACCESS] = {"accesses", "inner accesses"}};
    return traffic->kind < TRAFFIC_KIND_LIMIT ? kinds[traffic->kind][!!traffic->inner] : NULL;
}

char *object_describe(const struct defs *defs, uint64_t object)
{
    const struct def_object *row = &defs->objects.items[object];
    const char *type = row->type == OBJECT_OTHER ? "object" : object_word(row->type);
    if (*row->name || !row->address)
        return memory_printf("%s%s%s", type, *row->name ? " " : "", row->name);
    return memory_printf("%s 0x%" PRIx64, type, row->address);
}

static char *describe_wait(const struct defs *defs, struct track_label label)
{
    if (label.detail != TASK_BLOCKED || !label.subject)
        return memory_text(label.detail == TASK_BLOCKED ? "task blocked"
                           : label.detail == TASK_READY ? "task ready"
                                                        : "task state unknown");
    WEFT_SCOPED(memory_drop) char *object = object_describe(defs, label.subject);
    return memory_printf("task blocked on %s", object);
}

static char *describe(const struct tracks *tracks, struct track_label label)
{
    if (label.kind == TRACK_AWAY)
        return describe_wait(trace_defs(tracks->trace), label);
    const char *verb = label.kind == TRACK_RUN ? "run" : "task";
    if (!label.detail)
        return memory_printf("%s %s", verb, tracks_entry_name(tracks, label.subject));
    WEFT_SCOPED(memory_drop) char *task = tracks_describe(tracks, label.detail);
    return memory_printf("%s %s", verb, task);
}

char *track_label_text(const struct tracks *tracks, struct track_label label)
{
    WEFT_SCOPED(memory_drop) char *text = describe(tracks, label);
    const char *mark = label.kind == TRACK_LIFE ? " (inferred)" : " (unsure)";
    return memory_printf("%s%s", text, label.is_guess ? mark : "");
}

char *site_describe(const struct defs *defs, uint64_t site)
{
    const struct def_site *row = &defs->sites.items[site];
    if (!site)
        return memory_text("");
    if (*row->file)
        return memory_printf("%s:%" PRIu64, basename(row->file), row->line);
    const char *module = row->module ? defs->modules.items[row->module].name : "";
    if (*row->function)
        return memory_printf("%s (%s+0x%" PRIx64 ")", row->function, module, row->address);
    return memory_printf("%s+0x%" PRIx64, module, row->address);
}
