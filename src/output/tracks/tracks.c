// Gives each task's life a track, in the order in which they begin, and replays the tracks.
#include "output/relay.h"
#include "output/tracks/steps.h"

#include <inttypes.h>
#include <xxhash.h>

#define BLOCK_BYTES ((size_t)64 << 10)
#define BATCH_EVENTS 1024

// A track that is free waits in two lists: with its process's, and with those of its last entry.
enum list {
    LIST_OF_ENTRY,
    LIST_OF_PROCESS,
    LIST_LIMIT
};

struct seat {
    uint64_t busy_until;
    uint32_t entry;
    uint32_t next[LIST_LIMIT];
    bool is_listed[LIST_LIMIT]; // one that was taken from one list stays in the other
    bool is_free;
};

struct seating {
    struct making *making;
    VECTOR(struct seat) seats; // by track
    struct id_list busy;       // a heap, by when they are free
    struct map heads;          // by list_key()
    uint32_t made;
};

uint64_t task_key(uint32_t process, uint64_t task)
{
    return XXH3_64bits_withSeed(&task, sizeof task, process);
}

void threads_replay(struct tracks *tracks, const struct trace_window *window,
                    trace_consumer *consume, void *state)
{
    size_t count = trace_defs(tracks->trace)->threads.count;
    WEFT_SCOPED(memory_drop) bool *threads = memory_zeroed(count, sizeof *threads);
    for (size_t id = 0; id < count; id++)
        threads[id] = (!window->threads || window->threads[id]) &&
                      (!tracks->choice.threads || tracks->choice.threads[id]);
    struct trace_window chosen = {window->begin, window->end, threads};
    struct weft_error err;
    if (!tracks_failed(tracks) && !relay_replay(tracks->trace, &chosen, consume, state, &err) &&
        !tracks->err->code)
        *tracks->err = err;
}

static uint64_t busy_until(const struct seating *seating, size_t place)
{
    return seating->seats.items[seating->busy.items[place]].busy_until;
}

static void busy_push(struct seating *seating, uint32_t id)
{
    size_t at = seating->busy.count;
    vector_push(&seating->busy, id);
    for (; at && busy_until(seating, (at - 1) / 2) > seating->seats.items[id].busy_until;
         at = (at - 1) / 2)
        seating->busy.items[at] = seating->busy.items[(at - 1) / 2];
    seating->busy.items[at] = id;
}

static uint32_t busy_pop(struct seating *seating)
{
    uint32_t *heap = seating->busy.items, first = heap[0];
    size_t last = --seating->busy.count, at = 0;
    for (size_t child; (child = 2 * at + 1) < last; at = child) {
        child += child + 1 < last && busy_until(seating, child + 1) < busy_until(seating, child);
        if (busy_until(seating, child) >= busy_until(seating, last))
            break;
        heap[at] = heap[child];
    }
    heap[at] = heap[last];
    return first;
}

static uint64_t list_key(enum list list, uint32_t process, uint32_t entry)
{
    return (uint64_t)process << 32 | (list == LIST_OF_ENTRY ? entry : UINT32_MAX);
}

static void set_free(struct seating *seating, uint32_t id)
{
    struct seat *seat = &seating->seats.items[id];
    seat->is_free = true;
    for (enum list list = 0; list < LIST_LIMIT; list++) {
        if (seat->is_listed[list])
            continue;
        uint64_t key = list_key(list, seating->making->tracks->all.items[id].process, seat->entry);
        seat->is_listed[list] = true;
        seat->next[list] = (uint32_t)map_get(&seating->heads, key);
        map_put(&seating->heads, key, id);
    }
}

static uint32_t take_free(struct seating *seating, enum list list, const struct life *life)
{
    uint64_t key = list_key(list, life->process, life->entry);
    for (uint32_t id; (id = (uint32_t)map_get(&seating->heads, key));) {
        struct seat *seat = &seating->seats.items[id];
        seat->is_listed[list] = false;
        if (seat->next[list])
            map_put(&seating->heads, key, seat->next[list]);
        else
            map_remove(&seating->heads, key);
        if (seat->is_free)
            return id;
    }
    return 0;
}

// 0 if there is none.
static uint32_t choose_track(struct seating *seating, const struct life *life)
{
    struct tracks *tracks = seating->making->tracks;
    while (seating->busy.count && busy_until(seating, 0) <= life->begin)
        set_free(seating, busy_pop(seating));
    bool is_full = seating->made >= tracks->choice.most;
    uint32_t id = 0;
    for (enum list list = 0; list < LIST_LIMIT && !id; list++)
        if (is_full || seating->made >= tracks->choice.share_after)
            id = take_free(seating, list, life);
    if (id || is_full)
        return id;
    seating->made++;
    vector_push(&seating->seats, (struct seat){0});
    vector_push(&tracks->all,
                (struct track){life->process, .first_task = life->task, .entry = life->entry,
                               .name = life->name, .is_spooled = true});
    return (uint32_t)tracks->all.count - 1;
}

// Returns how many found no track.
static uint64_t seat_lives(struct making *making)
{
    struct seating seating = {.making = making};
    do
        vector_push(&seating.seats, (struct seat){0}); // the threads' go unused
    while (seating.seats.count < making->tracks->all.count);
    uint64_t trackless = 0, serial = 0;
    for (const struct life *next;
         !tracks_failed(making->tracks) && (next = sorter_peek(&making->lives));
         sorter_pop(&making->lives)) {
        struct life life = *next;
        uint32_t id = choose_track(&seating, &life);
        if (!id) {
            trackless_add(making, life.process, life.task);
            trackless++;
            continue;
        }
        struct track *track = &making->tracks->all.items[id];
        track->tasks++;
        track->inferred += life.is_inferred;
        track->entries_differ |= life.entry != track->entry;
        seating.seats.items[id].busy_until = life.end;
        seating.seats.items[id].entry = life.entry;
        seating.seats.items[id].is_free = false;
        busy_push(&seating, id);
        life.order[0] = id;
        life.order[1] = serial++;
        sorter_add(&making->seated, &life);
    }
    vector_fini(&seating.seats);
    vector_fini(&seating.busy);
    map_fini(&seating.heads);
    return trackless;
}

static size_t block_size(uint64_t left)
{
    return left < BLOCK_BYTES ? (size_t)left : BLOCK_BYTES;
}

// Each track becomes one run of bytes, however many lives it has.
static void spool_tracks(struct making *making)
{
    struct tracks *tracks = making->tracks;
    WEFT_SCOPED(buffer_fini) struct buffer block = {0};
    for (const struct life *life; !tracks_failed(tracks) && (life = sorter_peek(&making->seated));
         sorter_pop(&making->seated)) {
        struct track *track = &tracks->all.items[life->order[0]];
        track->offset = track->bytes ? track->offset : tracks->spool.bytes;
        track->bytes += life->bytes;
        for (uint64_t done = 0; done < life->bytes; done += block.count) {
            block.count = 0;
            if (!spool_read(tracks, &making->spool, life->offset + done,
                            block_size(life->bytes - done), &block))
                return;
            spool_append(tracks, &tracks->spool, block.items, block.count);
        }
        if (track->tasks == 1)
            map_put(&tracks->sole_tasks, task_key(life->process, life->task), life->order[0]);
    }
}

// Returns how many tasks found no track. Unless that is 0, no track has events.
static uint64_t try_making(struct making *making)
{
    struct tracks *tracks = making->tracks;
    tracks->all.count = trace_defs(tracks->trace)->threads.count;
    threads_split(making);
    lives_join(making);
    sorter_fini(&making->pieces);
    uint64_t trackless = seat_lives(making);
    sorter_fini(&making->lives);
    if (!trackless)
        spool_tracks(making);
    sorter_fini(&making->seated);
    spool_fini(&making->spool);
    return trackless;
}

bool tracks_make(struct tracks *tracks)
{
    const struct defs *defs = trace_defs(tracks->trace);
    VECTOR_EACH (thread, &defs->threads)
        vector_push(&tracks->all, (struct track){.process = (uint32_t)thread->process});
    threads_survey(tracks);
    if (!tracks->has_tasks)
        return !tracks_failed(tracks);

    WEFT_SCOPED(memory_drop) uint64_t *ends = memory_zeroed(defs->processes.count, sizeof *ends);
    struct sorter lives = {sizeof(struct life), 2, SORTER_MEMORY_BYTES, tracks->folder,
                           .err = tracks->err};
    struct making making = {
        .tracks = tracks,
        .ends = ends,
        .pieces = {sizeof(struct piece), 5, SORTER_MEMORY_BYTES, tracks->folder,
                   .err = tracks->err},
        .lives = lives,
        .seated = lives,
    };
    // Only now is it known which tasks must stay on their threads. The others keep their places.
    tracks->trackless = try_making(&making);
    if (tracks->trackless && try_making(&making) && !tracks_failed(tracks))
        error_set(tracks->err, WEFT_ERR_CORRUPT, "the recording changed while it was read");
    map_fini(&making.trackless);
    return !tracks_failed(tracks);
}

struct player {
    trace_consumer *consume;
    void *state;
    struct buffer block;
    uint64_t time; // of the latest step
    struct event events[BATCH_EVENTS];
    uint64_t fields[BATCH_EVENTS * RECORD_MAX_FIELDS];
};

// Stops where fewer than `margin` bytes are left, as the next step may not be whole.
static void play_block(struct player *player, uint32_t id, struct cursor *in, size_t margin)
{
    if (cursor_left(in) < margin)
        return;
    const uint8_t *at = in->at, *last = in->end - margin;
    uint64_t time = player->time;
    while (at <= last) {
        size_t count = 0;
        for (uint32_t used = 0; count < BATCH_EVENTS && at <= last;) {
            uint64_t *fields = player->fields + used;
            *fields = 0;
            uint32_t kind = step_decode(&at, &time, fields);
            if (kind < EVENT_FIRST_RECORD) {
                player->events[count++] = (struct event){time, kind, (uint32_t)*fields};
            } else if (kind != STEP_RESTART) {
                player->events[count++] = (struct event){time, kind, used};
                used += step_field_count(kind);
            }
        }
        if (count)
            player->consume(player->state,
                            &(struct event_batch){id, count, player->events, player->fields});
    }
    in->at = at;
    player->time = time;
}

static void play_track(struct tracks *tracks, struct player *player, uint32_t id)
{
    const struct track *track = &tracks->all.items[id];
    struct buffer *block = &player->block;
    player->time = 0;
    block->count = 0;
    for (uint64_t done = 0; done < track->bytes;) {
        size_t size = block_size(track->bytes - done);
        if (!spool_read(tracks, &tracks->spool, track->offset + done, size, block))
            return;
        done += size;
        struct cursor in = cursor_over(block->items, block->count);
        play_block(player, id, &in, done < track->bytes ? STEP_MAX_BYTES : 1);
        block->count = cursor_left(&in);
        memmove(block->items, in.at, block->count);
    }
}

bool tracks_replay(struct tracks *tracks, const bool *wanted, trace_consumer *consume, void *state)
{
    size_t threads = trace_defs(tracks->trace)->threads.count;
    WEFT_SCOPED(memory_drop) bool *plain = memory_zeroed(threads, sizeof *plain);
    bool has_plain = false;
    for (size_t id = 1; id < threads; id++)
        has_plain |= plain[id] = (!wanted || wanted[id]) && !tracks->all.items[id].is_spooled;
    if (has_plain)
        threads_replay(tracks,
                       &(struct trace_window){tracks->choice.begin, tracks->choice.end, plain},
                       consume, state);
    if (!tracks->has_tasks)
        return !tracks_failed(tracks);
    WEFT_SCOPED(memory_drop) struct player *player = NEW(struct player);
    player->consume = consume;
    player->state = state;
    for (uint32_t id = 1; id < tracks->all.count; id++)
        if (!wanted || wanted[id])
            play_track(tracks, player, id);
    buffer_fini(&player->block);
    return !tracks_failed(tracks);
}

uint32_t tracks_find(const struct tracks *tracks, uint32_t process, uint64_t task)
{
    return (uint32_t)map_get(&tracks->sole_tasks, task_key(process, task));
}

const char *tracks_entry_name(const struct tracks *tracks, uint64_t entry)
{
    const char *text = entry ? trace_defs(tracks->trace)->texts.items[entry].text : "";
    return *text ? text : "(unknown)";
}

char *tracks_describe(const struct tracks *tracks, uint32_t id)
{
    const struct track *track = &tracks->all.items[id];
    const char *entry = tracks_entry_name(tracks, track->entry);
    const char *origin = !track->inferred                  ? ""
                         : track->inferred == track->tasks ? " (inferred)"
                                                           : " (some inferred)";
    if (track->tasks > 1)
        return memory_printf("%s%s, %" PRIu64 " tasks from #%" PRIu64 "%s", entry,
                             track->entries_differ ? " and others" : "", track->tasks,
                             track->first_task, origin);
    if (!track->name || track->name == track->entry)
        return memory_printf("%s #%" PRIu64 "%s", entry, track->first_task, origin);
    return memory_printf("%s #%" PRIu64 " [%s]%s", entry, track->first_task,
                         trace_defs(tracks->trace)->texts.items[track->name].text, origin);
}

void tracks_fini(struct tracks *tracks)
{
    vector_fini(&tracks->all);
    map_fini(&tracks->sole_tasks);
    spool_fini(&tracks->spool);
}
