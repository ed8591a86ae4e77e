#include "base/memory.h"
#include "trace/late/evidence.h"
#include "trace/reader.h"

#include <stdlib.h>

struct opened {
    uint64_t time;
    uint32_t region;
};

struct reading {
    struct renumbering *all;
    bool is_first;
    VECTOR(struct opened) * open; // by thread
};

static bool find_ranks(struct renumbering *all)
{
    const struct defs *defs = all->defs;
    WEFT_SCOPED(map_fini) struct map late_jobs = {0};
    VECTOR_EACH (process, &defs->processes)
        if (process->attached && process->ranks)
            map_put(&late_jobs, process->job, 1);
    bool is_lossy = defs_run(defs)->events_until || !defs_run(defs)->finished;
    VECTOR_EACH (note, &defs->notes)
        is_lossy |= note->level == NOTE_LOST;
    for (size_t thread = 1; thread < defs->threads.count; thread++) {
        const struct def_process *process =
            &defs->processes.items[defs->threads.items[thread].process];
        if (!process->ranks || !map_get(&late_jobs, process->job))
            continue;
        struct late_rank *rank = rank_at(all, process->job, process->rank);
        if (!rank) {
            rank = NEW(struct late_rank);
            *rank = (struct late_rank){process->job, process->rank, process->host,
                                       process->end ? process->end : UINT64_MAX, is_lossy};
            map_put(&all->ranks, KEY_OF(process->job, process->rank), (uintptr_t)rank);
        }
        all->by_thread[thread] = rank;
    }
    return late_jobs.count;
}

static void scout(struct renumbering *all, const struct witness *call, uint32_t kind,
                  const uint64_t *fields)
{
    if (kind == EVENT_COMMUNICATOR_CREATE)
        map_put(&all->founders, KEY_OF(fields[0], call->rank->number), 1);
    else if (kind == EVENT_MEASURE_OFF || (kind == EVENT_HOOKS_OUT && fields[0] == GROUP_MESSAGE))
        call->rank->hides_sends = true;
    messages_scout(all, call, kind, fields);
    meetings_scout(all, call, kind, fields);
}

static void consume(void *state, const struct event_batch *batch)
{
    struct reading *reading = state;
    struct renumbering *all = reading->all;
    struct late_rank *rank = all->by_thread[batch->thread];
    __typeof__(reading->open) open = &reading->open[batch->thread];
    for (const struct event *event = batch->events; rank && event < batch->events + batch->count;
         event++) {
        struct opened top = open->count ? *vector_last(open) : (struct opened){0};
        if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME) {
            vector_push(open,
                        (struct opened){event->kind == EVENT_ENTER ? event->time : 0, event->id});
        } else if (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND) {
            // A call that never returned may have sent a message.
            if (event->kind == EVENT_SUSPEND && top.time && top.time < rank->whole_until &&
                model_communicates(all->defs->regions.items[top.region].model))
                rank->whole_until = top.time;
            open->count -= open->count > 0;
        } else if (event->kind >= EVENT_FIRST_RECORD) {
            struct witness call = {rank, top.time, event->time, top.region};
            const uint64_t *fields = batch->fields + event->id;
            if (reading->is_first) {
                scout(all, &call, event->kind, fields);
            } else {
                messages_weigh(all, &call, event->kind, fields);
                meetings_weigh(all, &call, event->kind, fields);
            }
        }
    }
}

static bool read_once(struct trace *trace, struct renumbering *all, bool is_first,
                      struct weft_error *err)
{
    size_t count = all->defs->threads.count;
    struct reading reading = {all, is_first, memory_zeroed(count, sizeof *reading.open)};
    WEFT_SCOPED(memory_drop) bool *threads = memory_zeroed(count, sizeof *threads);
    bool done =
        trace_find_threads_with(trace, EVENT_SEND, EVENT_TRAFFIC, threads, err) &&
        replay_parts(trace, &(struct trace_window){0, UINT64_MAX, threads}, consume, &reading, err);
    for (size_t thread = 0; thread < count; thread++)
        vector_fini(&reading.open[thread]);
    free(reading.open);
    return done;
}

bool renumbering_find(struct trace *trace, struct renumbering **out, struct weft_error *err)
{
    struct renumbering *all = NEW(struct renumbering);
    all->defs = trace_defs(trace);
    all->by_thread = memory_zeroed(all->defs->threads.count, sizeof(struct late_rank *));
    bool is_needed = find_ranks(all), done = !is_needed || read_once(trace, all, true, err);
    messages_prepare(&all->messages);
    done = done && (!is_needed || read_once(trace, all, false, err));
    messages_settle(all);
    meetings_settle(all);
    *out = done && is_needed ? all : NULL;
    if (!*out)
        renumbering_free(all);
    return done;
}

void renumbering_free(struct renumbering *all)
{
    if (!all)
        return;
    MAP_EACH (entry, &all->ranks)
        free((void *)entry->value);
    map_fini(&all->ranks);
    map_fini(&all->founders);
    map_fini(&all->channel_shifts);
    map_fini(&all->seat_shifts);
    free((void *)all->by_thread);
    free(all);
}

// Sends take their receives' numbers. An end whose partner came before the recording has none.
static uint64_t renumber_message(const struct renumbering *all, uint64_t own, bool sends,
                                 const struct record_SEND *message)
{
    uint64_t value = map_get(&all->channel_shifts, channel_key(own, sends, message));
    if (!value || !message->sequence || message->sequence > MOST_SEQUENCE)
        return 0;
    int64_t other =
        (int64_t)message->sequence + (sends ? shift_unpack(value) : -shift_unpack(value));
    return other < 1 ? 0 : sends ? (uint64_t)other : message->sequence;
}

void renumbering_apply(const struct renumbering *all, const struct event_batch *batch,
                       uint64_t *fields)
{
    const struct late_rank *rank = all->by_thread[batch->thread];
    for (const struct event *event = batch->events; rank && event < batch->events + batch->count;
         event++) {
        if (event->kind == EVENT_SEND || event->kind == EVENT_RECEIVE) {
            struct record_SEND *message = (void *)(fields + event->id);
            message->sequence =
                renumber_message(all, rank->number, event->kind == EVENT_SEND, message);
        } else if (event->kind == EVENT_COLLECTIVE) {
            struct record_COLLECTIVE *record = (void *)(fields + event->id);
            uint64_t value = map_get(&all->seat_shifts, seat_key(rank->number, record));
            record->sequence =
                value && record->sequence ? record->sequence + (uint64_t)shift_unpack(value) : 0;
        }
    }
}

struct trace_pairing renumbering_outcome(const struct renumbering *all)
{
    return all ? all->outcome : (struct trace_pairing){0};
}
