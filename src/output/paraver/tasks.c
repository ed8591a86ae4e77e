// The rows of user-level threads. All that they show is on the kernel threads' rows too, so they
// have states and event types of their own, which no stock configuration counts a second time.
#include "output/paraver/sheet.h"

static enum prv_state away_state(const struct record_TRACK_AWAY *away)
{
    return away->state == TASK_READY     ? PRV_TASK_READY
           : away->state == TASK_BLOCKED ? PRV_TASK_BLOCKED
                                         : PRV_TASK_UNKNOWN;
}

static void open_life(struct sheet *sheet, struct row *row, const struct record_TRACK_LIFE *life,
                      struct pairs *pairs)
{
    pairs_add(pairs, PRV_OWN_LIFE_ENTRY, mark_value(sheet->used_entries, life->entry));
    pairs_add(pairs, PRV_OWN_LIFE, life->task);
    vector_push(&row->open,
                (struct open_region){.state = PRV_TASK_RUNNING, .closes = PRV_OWN_LIFE});
}

static void open_away(struct sheet *sheet, struct row *row, const struct record_TRACK_AWAY *away,
                      struct pairs *pairs)
{
    pairs_add(pairs, PRV_OWN_TASK_THREAD, 0);
    pairs_add(pairs, PRV_OWN_TASK_UNSURE, away->unsure);
    if (away->object)
        pairs_add(pairs, PRV_OWN_TASK_OBJECT, mark_value(sheet->used_objects, away->object));
    if (away->is_woken && away->waker)
        pairs_add(pairs, PRV_OWN_TASK_WAKER, away->waker);
    vector_push(&row->open, (struct open_region){.state = (uint8_t)away_state(away),
                                                 .closes = away->object ? PRV_OWN_TASK_OBJECT : 0});
}

static void close_top(struct row *row, struct pairs *pairs)
{
    uint32_t type = row->open.count ? row->open.items[--row->open.count].closes : 0;
    if (type)
        pairs_add(pairs, type, 0);
    if (type == PRV_OWN_LIFE) {
        pairs_add(pairs, PRV_OWN_LIFE_ENTRY, 0);
        pairs_add(pairs, PRV_OWN_TASK_THREAD, 0);
        pairs_add(pairs, PRV_OWN_TASK_UNSURE, 0);
    }
}

static void translate(struct sheet *sheet, const struct event_batch *batch,
                      const struct event *event, struct pairs *pairs)
{
    struct row *row = &sheet->rows[batch->thread];
    switch (event->kind) {
    case EVENT_ENTER:
    case EVENT_RESUME:
        pairs_add(pairs, PRV_OWN_TASK_REGION, mark_value(sheet->used_regions, event->id));
        vector_push(&row->open,
                    (struct open_region){.state = row->state, .closes = PRV_OWN_TASK_REGION});
        break;
    case EVENT_LEAVE:
    case EVENT_SUSPEND:
        close_top(row, pairs);
        break;
    case EVENT_VALUE:
        sheet_put_value(sheet, batch->thread, sheet_time(sheet, event->time),
                        EVENT_FIELDS(batch, event, VALUE));
        break;
    case TRACK_LIFE:
        open_life(sheet, row, EVENT_FIELDS(batch, event, TRACK_LIFE), pairs);
        break;
    case TRACK_AWAY:
        open_away(sheet, row, EVENT_FIELDS(batch, event, TRACK_AWAY), pairs);
        break;
    case TRACK_PLACE: {
        const struct record_TRACK_PLACE *place = EVENT_FIELDS(batch, event, TRACK_PLACE);
        pairs_add(pairs, PRV_OWN_TASK_THREAD, sheet->defs->threads.items[place->thread].number + 1);
        pairs_add(pairs, PRV_OWN_TASK_UNSURE, place->unsure);
        break;
    }
    default:
        break;
    }
}

static void add_events(void *state, const struct event_batch *batch)
{
    struct sheet *sheet = state;
    struct row *row = &sheet->rows[batch->thread];
    row->events += batch->count;
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        struct pairs pairs;
        pairs_clear(&pairs);
        translate(sheet, batch, event, &pairs);
        row->last = sheet_time(sheet, event->time);
        sheet_put(sheet, batch->thread, OUT_EVENTS, row->last, &pairs);
        enum prv_state now = row->open.count ? vector_last(&row->open)->state : PRV_NOT_CREATED;
        if (now != row->state)
            sheet_change_state(sheet, batch->thread, row->last, now);
    }
}

void sheet_add_tasks(struct sheet *sheet)
{
    size_t count = sheet->tracks.all.count;
    WEFT_SCOPED(memory_drop) bool *wanted = memory_zeroed(count, sizeof *wanted);
    for (size_t id = sheet->defs->threads.count; id < count; id++)
        wanted[id] = true;
    tracks_replay(&sheet->tracks, wanted, add_events, sheet);
}
