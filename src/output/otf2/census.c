// The first replay: which threads there are, and which records of communication have partners.
#include "output/otf2/archive.h"
#include "output/tracks/steps.h"
#include "trace/match/match.h"

struct nesting {
    uint64_t depth;
    uint64_t exchange_depth; // of the outermost open call into a runtime of communication, or 0
};

struct census {
    struct archive *archive;
    struct matcher *matcher;
    struct nesting *nestings; // by thread
    uint64_t imbalance;       // the sum of the sends' keys, less that of the receives'
    bool has_unnumbered;
};

uint64_t creation_key(const struct archive *archive, uint32_t thread, uint64_t creation)
{
    return KEY_OF(process_of(archive, thread), creation, 0);
}

bool creation_is_shown(const struct archive *archive, uint32_t thread, uint64_t creation)
{
    return creation &&
           map_get(&archive->creations, creation_key(archive, thread, creation)) & CREATION_BEGAN;
}

static void mark(struct archive *archive, const struct match_call *call, enum standing standing)
{
    struct buffer *marks = &archive->threads[call->thread].marks;
    vector_extend(marks, call->number / 4 + 1);
    marks->items[call->number / 4] |= standing << 2 * (call->number % 4);
}

enum standing census_standing(const struct thread *thread, uint64_t number)
{
    return number / 4 < thread->marks.count
               ? thread->marks.items[number / 4] >> 2 * (number % 4) & 3
               : STANDING_ALONE;
}

// Readers pair a receive by when it was posted, so one whose posting may have gone untraced has no
// place. Where all is seen, a receive that has a request and no posting was a blocking one.
static void take_message(void *state, const struct match_message *message)
{
    struct archive *archive = state;
    if (message->verdict != MATCH_PAIRED ||
        (message->receive.request && !message->post.thread && !archive_sees_all(archive)))
        return;
    mark(archive, &message->send.call, STANDING_MATCHED);
    mark(archive, &message->receive.call, STANDING_MATCHED);
}

static void take_collective(void *archive, const struct match_collective *collective)
{
    enum standing standing = STANDING_MATCHED;
    for (size_t i = 0; i < collective->count; i++)
        standing = collective->members[i].request ? STANDING_REQUESTED : standing;
    for (size_t i = 0; collective->whole && i < collective->count; i++)
        mark(archive, &collective->members[i].call, standing);
}

static void enter(struct archive *archive, struct thread *thread, struct nesting *nesting,
                  uint32_t region)
{
    uint64_t model = archive->defs->regions.items[region].model;
    archive->regions[region].entered = true;
    thread->has_work |= model != MODEL_TOOL && model != MODEL_POSIX && model != MODEL_PTHREAD;
    nesting->depth++;
    if (model_communicates(model) && !nesting->exchange_depth)
        nesting->exchange_depth = nesting->depth;
}

static void leave(struct nesting *nesting)
{
    if (nesting->exchange_depth == nesting->depth)
        nesting->exchange_depth = 0;
    nesting->depth--;
}

static void note_unit(struct archive *archive, const struct record_WINDOW_CREATE *create)
{
    uint64_t unit = create->unit < UNITS_DIFFER ? create->unit + 1 : UNITS_DIFFER;
    uint64_t seen = map_get(&archive->window_units, create->window);
    map_put(&archive->window_units, create->window, !seen || seen == unit ? unit : UNITS_DIFFER);
}

static void weigh_message(struct census *census, uint32_t thread, bool sends,
                          const struct record_SEND *message)
{
    const struct archive *archive = census->archive;
    const struct def_process *own = &archive->defs->processes.items[process_of(archive, thread)];
    uint64_t key = KEY_OF(message->communicator, own->job, sends ? own->rank : message->peer,
                          sends ? message->peer : own->rank, message->tag, message->sequence);
    census->imbalance += sends ? key : 0 - key;
    census->has_unnumbered |=
        !message->sequence || !message->communicator || own->rank >= own->ranks;
}

static void take_event(struct census *census, const struct event_batch *batch,
                       const struct event *event)
{
    struct archive *archive = census->archive;
    struct thread *thread = &archive->threads[batch->thread];
    struct nesting *nesting = &census->nestings[batch->thread];
    switch (event->kind) {
    case EVENT_ENTER:
    case EVENT_RESUME:
        enter(archive, thread, nesting, event->id);
        break;
    case TRACK_LIFE:
    case TRACK_RUN:
    case TRACK_AWAY:
        thread->has_work = true;
        nesting->depth++;
        break;
    case EVENT_CALL:
        enter(archive, thread, nesting, event->id);
        leave(nesting);
        break;
    case EVENT_LEAVE:
    case EVENT_SUSPEND:
        leave(nesting);
        break;
    case EVENT_THREAD_BEGIN:
        thread->creation = EVENT_FIELDS(batch, event, THREAD_BEGIN)->creation;
        break;
    case EVENT_THREAD_CREATE:
        map_put(&archive->creations,
                creation_key(archive, batch->thread,
                             EVENT_FIELDS(batch, event, THREAD_CREATE)->creation),
                nesting->exchange_depth ? CREATION_BY_RUNTIME : CREATION_BY_PROGRAM);
        break;
    case EVENT_THREAD_JOIN:
        archive->threads[EVENT_FIELDS(batch, event, THREAD_JOIN)->thread].joined = true;
        break;
    case EVENT_TEAM_BEGIN:
        thread->in_team |= EVENT_FIELDS(batch, event, TEAM_BEGIN)->index != 0;
        break;
    case EVENT_SEND:
    case EVENT_RECEIVE:
        weigh_message(census, batch->thread, event->kind == EVENT_SEND,
                      EVENT_FIELDS(batch, event, SEND));
        break;
    case EVENT_WINDOW_CREATE:
        note_unit(archive, EVENT_FIELDS(batch, event, WINDOW_CREATE));
        break;
    default:
        break;
    }
    if (event->kind >= EVENT_SEND && event->kind <= EVENT_TRAFFIC) {
        thread->has_work = true;
        archive->processes[process_of(archive, batch->thread)].exchanges++;
    }
}

static void consume(void *state, const struct event_batch *batch)
{
    struct census *census = state;
    struct archive *archive = census->archive;
    if (archive_failed(archive) || !batch->count)
        return;
    struct thread *thread = &archive->threads[batch->thread];
    if (!thread->events)
        thread->first_time = batch->events->time;
    thread->events += batch->count;
    thread->last_time = batch->events[batch->count - 1].time;
    for (size_t i = 0; i < batch->count; i++)
        take_event(census, batch, &batch->events[i]);
    if (census->matcher)
        matcher_add_events(census->matcher, batch);
}

static void match_apart(struct archive *archive, const struct match_listener *listener)
{
    struct tracks *tracks = &archive->tracks;
    if (archive->defs->communicators.count < 2)
        return;
    struct matcher *matcher = matcher_new(archive->defs, listener);
    threads_replay(tracks, &(struct trace_window){tracks->choice.begin, tracks->choice.end, NULL},
                   matcher_add_events, matcher);
    matcher_finish(matcher);
    matcher_free(matcher);
}

// Matching messages is slow. In a whole trace they nearly always all pair up, which a sum can show.
void census_take(struct archive *archive)
{
    struct tracks *tracks = &archive->tracks;
    bool is_whole =
        archive_sees_all(archive) && tracks->choice.end == UINT64_MAX && !tracks->choice.threads;
    struct match_listener listener = {is_whole ? NULL : take_message, take_collective, archive};
    // The matcher needs the kernel's threads, side by side in time.
    struct census census = {archive,
                            tracks->has_tasks ? NULL : matcher_new(archive->defs, &listener),
                            .nestings = memory_zeroed(tracks->all.count, sizeof(struct nesting))};
    tracks_replay(tracks, NULL, consume, &census);
    if (census.matcher)
        matcher_finish(census.matcher);
    matcher_free(census.matcher);
    free(census.nestings);

    archive->all_messages_pair = is_whole && !census.imbalance && !census.has_unnumbered;
    bool lacks_messages = !archive->all_messages_pair && (is_whole || tracks->has_tasks);
    if (lacks_messages || tracks->has_tasks)
        match_apart(archive,
                    &(struct match_listener){lacks_messages ? take_message : NULL,
                                             tracks->has_tasks ? take_collective : NULL, archive});
}
