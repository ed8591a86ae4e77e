// The regions that tell of user-level threads: a task's life, its waits, and its runs on a thread.
#include "analysis/results.h"
#include "output/otf2/lane.h"

#include <inttypes.h>

struct label {
    uint32_t kind;    // an enum track_event_kind
    uint32_t subject; // an entry, or an object
    uint32_t detail;  // a state, or the task's own track
    bool is_guess;
};

static char *describe_wait(const struct archive *archive, const struct label *label)
{
    const struct def_object *object = &archive->defs->objects.items[label->subject];
    if (label->detail != TASK_BLOCKED || !label->subject)
        return memory_text(label->detail == TASK_BLOCKED ? "task blocked"
                           : label->detail == TASK_READY ? "task ready"
                                                         : "task state unknown");
    const char *type = object->type == OBJECT_OTHER ? "object" : object_word(object->type);
    if (*object->name || !object->address)
        return memory_printf("task blocked on %s%s%s", type, *object->name ? " " : "",
                             object->name);
    return memory_printf("task blocked on %s 0x%" PRIx64, type, object->address);
}

static char *describe(const struct archive *archive, const struct label *label)
{
    if (label->kind == TRACK_AWAY)
        return describe_wait(archive, label);
    const char *verb = label->kind == TRACK_RUN ? "run" : "task";
    if (!label->detail)
        return memory_printf("%s %s", verb, tracks_entry_name(&archive->tracks, label->subject));
    WEFT_SCOPED(memory_drop) char *task = tracks_describe(&archive->tracks, label->detail);
    return memory_printf("%s %s", verb, task);
}

static OTF2_RegionRef region_of(struct archive *archive, struct label label)
{
    uint64_t key = words_hash(2 * label.kind + label.is_guess, label.subject, label.detail);
    uint32_t ref = ref_get(&archive->task_regions, key);
    if (ref != NO_REF)
        return ref;
    WEFT_SCOPED(memory_drop) char *text = describe(archive, &label);
    const char *mark = label.kind == TRACK_LIFE ? " (inferred)" : " (unsure)";
    WEFT_SCOPED(memory_drop) char *name = memory_printf("%s%s", text, label.is_guess ? mark : "");
    // Each process has its own row for an object, and they may all have one name.
    uint64_t name_key = words_hash(0, string_ref(archive, name), 0);
    ref = ref_get(&archive->task_regions, name_key);
    if (ref == NO_REF)
        ref = ref_put(&archive->task_regions, name_key, region_define_of_tasks(archive, name));
    return ref_put(&archive->task_regions, key, ref);
}

static OTF2_RegionRef prepare_life(struct archive *archive, const struct record_TRACK_LIFE *life)
{
    OTF2_AttributeList_AddUint64(archive->attributes, ATTRIBUTE_TASK, life->task);
    if (life->name)
        OTF2_AttributeList_AddStringRef(
            archive->attributes, ATTRIBUTE_TASK_NAME,
            string_ref(archive, archive->defs->texts.items[life->name].text));
    if (life->parent)
        OTF2_AttributeList_AddUint64(archive->attributes, ATTRIBUTE_PARENT, life->parent);
    site_add_attribute(archive, life->site);
    detail_add_record(archive, EVENT_TASK_NAME,
                      (const uint64_t *)&(struct record_TASK_NAME){
                          life->task, life->entry, life->function, life->name, life->parent,
                          life->parent_entry, life->thread, life->site, life->origin});
    return region_of(archive, (struct label){TRACK_LIFE, (uint32_t)life->entry, 0,
                                             life->origin == TASK_INFERRED});
}

// Some viewers show no attributes, so the name tells the task too. But there cannot be a region for
// each of a million.
static OTF2_RegionRef prepare_run(struct lane *lane, const struct record_TRACK_RUN *run)
{
    struct archive *archive = lane->archive;
    uint32_t track = tracks_find(&archive->tracks, process_of(archive, lane->thread), run->task);
    OTF2_AttributeList_AddUint64(archive->attributes, ATTRIBUTE_TASK, run->task);
    detail_add_record(archive, EVENT_TASK_IN,
                      (const uint64_t *)&(struct record_TASK_IN){run->task, .flags = run->flags});
    detail_add_field(archive, "base", FIELD_NUMBER, run->base);
    return region_of(archive, (struct label){TRACK_RUN, (uint32_t)run->entry, track, run->unsure});
}

OTF2_RegionRef task_region_prepare(struct lane *lane, const struct event_batch *batch,
                                   const struct event *event)
{
    if (event->kind == TRACK_LIFE)
        return prepare_life(lane->archive, EVENT_FIELDS(batch, event, TRACK_LIFE));
    if (event->kind == TRACK_RUN)
        return prepare_run(lane, EVENT_FIELDS(batch, event, TRACK_RUN));
    const struct record_TRACK_AWAY *away = EVENT_FIELDS(batch, event, TRACK_AWAY);
    detail_add_record(
        lane->archive, EVENT_TASK_OUT,
        (const uint64_t *)&(struct record_TASK_OUT){.state = away->state, .object = away->object});
    detail_add_field(lane->archive, "waker_entry", FIELD_TEXT, away->waker_entry);
    if (away->is_woken)
        OTF2_AttributeList_AddUint64(lane->archive->attributes, ATTRIBUTE_WAKER, away->waker);
    return region_of(lane->archive, (struct label){TRACK_AWAY, (uint32_t)away->object,
                                                   (uint32_t)away->state, away->unsure});
}
