// The rows of kernel threads. Each has all that ran on it, as it was recorded.
#include "output/paraver/sheet.h"

#include <xxhash.h>

#define LINE_BYTES 1000 // events of one time share a line up to this length

static inline void put_text(struct sheet *sheet, uint32_t lane, uint64_t time, const void *text,
                            size_t size)
{
    char *room = braid_extend(&sheet->braid, lane, time, size, LINE_BYTES);
    if (!room)
        room = (char *)memset(braid_add(&sheet->braid, lane, time, sizeof(uint32_t) + size), 0,
                              sizeof(uint32_t)) +
               sizeof(uint32_t);
    text_copy(room, text, size);
}

static inline void put_phrase(struct sheet *sheet, uint32_t id, uint64_t time, uint32_t number)
{
    uint32_t lane = id * OUT_LANES + OUT_EVENTS;
    if (sheet->braid.strands.items[lane].latest != time) {
        memcpy(braid_add(&sheet->braid, lane, time, sizeof number), &number, sizeof number);
        return;
    }
    struct phrase phrase = sheet->phrases.items[number];
    put_text(sheet, lane, time, sheet->pool.items + phrase.offset, phrase.size);
}

void sheet_put(struct sheet *sheet, uint32_t id, enum sheet_lane lane, uint64_t time,
               const struct pairs *pairs)
{
    if (pairs->end > pairs->text)
        put_text(sheet, id * OUT_LANES + lane, time, pairs->text,
                 (size_t)(pairs->end - pairs->text));
}

void sheet_put_earlier(struct sheet *sheet, uint32_t id, uint64_t time, uint64_t now,
                       const struct pairs *pairs)
{
    // As a rule the row has had nothing since, and the events join the line that is there.
    bool is_latest =
        time == now || sheet->braid.strands.items[id * OUT_LANES + OUT_EVENTS].latest == time;
    sheet_put(sheet, id, is_latest ? OUT_EVENTS : OUT_DETAILS, time, pairs);
}

void sheet_change_state(struct sheet *sheet, uint32_t id, uint64_t time, enum prv_state state)
{
    struct row *row = &sheet->rows[id];
    if (time > row->state_since) {
        struct state_item *item =
            braid_add(&sheet->braid, id * OUT_LANES + OUT_STATES, row->state_since, sizeof *item);
        *item = (struct state_item){time, row->state};
    }
    row->state_since = time;
    row->state = (uint8_t)state;
}

static void mark_no_call(struct sheet *sheet, uint32_t id, uint64_t time)
{
    struct pairs pairs;
    pairs_clear(&pairs);
    pairs_add(&pairs, PRV_OWN_NO_CALL, 1);
    sheet_put(sheet, id, OUT_EVENTS, time, &pairs);
}

// A member has left its outlined function when it comes to the barrier that closes the region.
static void end_membership(struct sheet *sheet, uint32_t id, uint64_t time,
                           struct open_region *parallel)
{
    struct pairs pairs;
    pairs_clear(&pairs);
    if (parallel->is_member)
        pairs_end_site(&pairs, PRV_OMP_FUNCTION);
    parallel->is_member = false;
    sheet_put(sheet, id, OUT_EVENTS, time, &pairs);
}

// The records that began the team lie before a cut.
static void resume_parallel(struct sheet *sheet, uint32_t id, uint64_t time,
                            struct open_region *parallel)
{
    struct pairs pairs;
    pairs_clear(&pairs);
    parallel->has_forked = !sheet->defs->threads.items[id].number;
    parallel->is_member = true;
    if (parallel->has_forked)
        pairs_add(&pairs, PRV_OMP_PARALLEL, PRV_PARALLEL_REGION);
    pairs_add_site(&pairs, sheet, PRV_OMP_FUNCTION,
                   sheet->defs->regions.items[parallel->region].site);
    sheet_put(sheet, id, OUT_EVENTS, time, &pairs);
}

static inline void open_region(struct sheet *sheet, uint32_t id, uint64_t time,
                               const struct event *event)
{
    struct row *row = &sheet->rows[id];
    const struct look *look = &sheet->looks[event->id];
    if (!look->enter)
        sheet_describe_region(sheet, event->id);
    if (look->is_closing_barrier && row->open.count)
        end_membership(sheet, id, time, vector_last(&row->open));
    if (event->kind == EVENT_RESUME)
        mark_no_call(sheet, id, time);
    put_phrase(sheet, id, time, look->enter);
    vector_push(&row->open, (struct open_region){time, event->id, .state = look->state});
    if (event->kind == EVENT_RESUME && look->role == ROLE_PARALLEL)
        resume_parallel(sheet, id, time, vector_last(&row->open));
}

static void close_what_records_opened(struct sheet *sheet, uint32_t id, uint64_t time,
                                      struct open_region *open)
{
    struct pairs pairs;
    pairs_clear(&pairs);
    end_membership(sheet, id, time, open);
    if (open->has_forked)
        pairs_add(&pairs, PRV_OMP_PARALLEL, 0);
    if (open->names_task)
        pairs_end_site(&pairs, PRV_OMP_TASK_CREATE);
    if (open->closes)
        pairs_add(&pairs, open->closes, 0);
    sheet_put(sheet, id, OUT_EVENTS, time, &pairs);
}

static inline void close_region(struct sheet *sheet, uint32_t id, uint64_t time, uint32_t kind)
{
    struct row *row = &sheet->rows[id];
    struct open_region *open = &row->open.items[--row->open.count];
    if (open->is_member || open->has_forked || open->names_task || open->closes)
        close_what_records_opened(sheet, id, time, open);
    if (kind == EVENT_SUSPEND)
        mark_no_call(sheet, id, time);
    put_phrase(sheet, id, time, sheet->looks[open->region].leave);
}

// Such a record adds up the calls since the last one, so the first after a cut has earlier calls.
static bool is_cut_sum(struct row *row, uint32_t kind, const uint64_t *fields)
{
    size_t naming = kind == EVENT_CALLS        ? offsetof(struct record_CALLS, calls)
                    : kind == EVENT_UNTRACED   ? offsetof(struct record_UNTRACED, calls)
                    : kind == EVENT_LOCK_BRIEF ? offsetof(struct record_LOCK_BRIEF, waits)
                    : kind == EVENT_TRAFFIC    ? offsetof(struct record_TRAFFIC, count)
                                               : 0;
    if (!naming || row->first)
        return false;
    uint64_t key = XXH3_64bits_withSeed(fields, naming, kind);
    bool is_first = !map_get(&row->sums_seen, key);
    map_put(&row->sums_seen, key, 1);
    return is_first;
}

static void add_record(struct sheet *sheet, const struct event_batch *batch,
                       const struct event *event, uint64_t time)
{
    struct pairs pairs;
    pairs_clear(&pairs);
    if (event->kind == EVENT_CALL) {
        pairs_add(&pairs, PRV_OWN_UNTIMED_CALL, mark_value(sheet->used_regions, event->id));
        sheet_put(sheet, batch->thread, OUT_EVENTS, time, &pairs);
        return;
    }
    const uint64_t *fields = batch->fields + event->id;
    if (sheet->begin && is_cut_sum(&sheet->rows[batch->thread], event->kind, fields)) {
        sheet->cut_sums++;
        return;
    }
    sheet_translate_record(sheet, batch, event, time, &pairs);
    uint64_t *types = sheet->field_types[event->kind];
    unsigned count = record_field_counts[event->kind];
    for (unsigned i = 0; !sheet->used_records[event->kind] && i < count; i++)
        types[i] = digits_spread(prv_field_type(event->kind, i));
    sheet->used_records[event->kind] = true;
    char *end = pair_put(pairs.end, PRV_OWN_RECORD, event->kind);
    for (unsigned i = 0; i < count; i++)
        if (fields[i])
            end = pair_put_spread(end, types[i], fields[i]);
    put_text(sheet, batch->thread * OUT_LANES + OUT_EVENTS, time, pairs.text,
             (size_t)(end - pairs.text));
}

static void add_events(void *state, const struct event_batch *batch)
{
    struct sheet *sheet = state;
    uint32_t id = batch->thread;
    struct row *row = &sheet->rows[id];
    if (!batch->count || tracks_failed(&sheet->tracks))
        return;
    if (!row->events)
        row->first = sheet_time(sheet, batch->events->time);
    row->events += batch->count;
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        uint64_t time = row->last = sheet_time(sheet, event->time);
        if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME)
            open_region(sheet, id, time, event);
        else if (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND)
            close_region(sheet, id, time, event->kind);
        else
            add_record(sheet, batch, event, time);
        enum prv_state now = event->kind == EVENT_THREAD_END ? PRV_NOT_CREATED
                             : row->open.count               ? vector_last(&row->open)->state
                             : row->is_off                   ? PRV_NOT_TRACING
                                                             : PRV_RUNNING;
        if (now != row->state)
            sheet_change_state(sheet, id, time, now);
    }
    if (sheet->matcher)
        matcher_add_events(sheet->matcher, batch);
}

// As with Extrae, a receive is asked for as the call that posts it returns.
static void add_message(void *state, const struct match_message *message)
{
    struct sheet *sheet = state;
    const struct match_call *send = &message->send.call, *receive = &message->receive.call;
    if (message->inner)
        return;
    if (message->verdict != MATCH_PAIRED) {
        sheet->lone_ends++;
        return;
    }
    uint64_t left = send->time < receive->time ? send->time : receive->time;
    struct message_item *item = braid_add(&sheet->braid, send->thread * OUT_LANES + OUT_MESSAGES,
                                          sheet_time(sheet, send->began), sizeof *item);
    *item = (struct message_item){
        .sent = sheet_time(sheet, left > send->began ? left : send->began),
        .asked = sheet_time(sheet, message->post.thread ? message->post.time : receive->began),
        .received = sheet_time(sheet, receive->time),
        .bytes = message->send.bytes & INT64_MAX,
        .receiver = receive->thread,
        .tag = message->tag & INT32_MAX,
    };
}

void sheet_add_threads(struct sheet *sheet)
{
    const struct track_choice *choice = &sheet->tracks.choice;
    if (sheet->defs->communicators.count > 1)
        sheet->matcher =
            matcher_new(sheet->defs, &(struct match_listener){add_message, NULL, sheet});
    threads_replay(&sheet->tracks, &(struct trace_window){choice->begin, choice->end, NULL},
                   add_events, sheet);
    if (sheet->matcher)
        matcher_finish(sheet->matcher);
    matcher_free(sheet->matcher);
    sheet->matcher = NULL;
}
