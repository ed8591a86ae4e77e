// The regions that tell of user-level threads: a task's life, its waits, and its runs on a thread.
#include "output/otf2/lane.h"

static OTF2_RegionRef region_of(struct archive *archive, struct track_label label)
{
    uint64_t key = track_label_key(label);
    uint32_t ref = ref_get(&archive->task_regions, key);
    if (ref != NO_REF)
        return ref;
    WEFT_SCOPED(memory_drop) char *name = track_label_text(&archive->tracks, label);
    // Each process has its own row for an object, and they may all have one name.
    uint64_t name_key = KEY_OF(0, string_ref(archive, name), 0);
    ref = ref_get(&archive->task_regions, name_key);
    if (ref == NO_REF)
        ref = ref_put(&archive->task_regions, name_key, region_define_of_tasks(archive, name));
    return ref_put(&archive->task_regions, key, ref);
}

static void add_life(struct archive *archive, const struct record_TRACK_LIFE *life)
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
}

static void add_run(struct archive *archive, const struct record_TRACK_RUN *run)
{
    OTF2_AttributeList_AddUint64(archive->attributes, ATTRIBUTE_TASK, run->task);
    detail_add_record(archive, EVENT_TASK_IN,
                      (const uint64_t *)&(struct record_TASK_IN){run->task, .flags = run->flags});
    detail_add_field(archive, "base", FIELD_NUMBER, run->base);
}

static void add_away(struct archive *archive, const struct record_TRACK_AWAY *away)
{
    detail_add_record(
        archive, EVENT_TASK_OUT,
        (const uint64_t *)&(struct record_TASK_OUT){.state = away->state, .object = away->object});
    detail_add_field(archive, "waker_entry", FIELD_TEXT, away->waker_entry);
    if (away->is_woken)
        OTF2_AttributeList_AddUint64(archive->attributes, ATTRIBUTE_WAKER, away->waker);
}

OTF2_RegionRef task_region_prepare(struct lane *lane, const struct event_batch *batch,
                                   const struct event *event)
{
    struct archive *archive = lane->archive;
    if (event->kind == TRACK_LIFE)
        add_life(archive, EVENT_FIELDS(batch, event, TRACK_LIFE));
    else if (event->kind == TRACK_RUN)
        add_run(archive, EVENT_FIELDS(batch, event, TRACK_RUN));
    else
        add_away(archive, EVENT_FIELDS(batch, event, TRACK_AWAY));
    return region_of(archive, track_label_of(&archive->tracks, batch, event));
}
