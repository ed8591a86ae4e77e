#include "output/view/view.h"

#include "trace/match/match.h"

#include <xxhash.h>

#define MOST_TRACKS 20000
// Sums are recorded up to a second after the calls that they stand for.
#define MARGIN_S 2

static uint64_t pair_key(uint64_t first, uint64_t second)
{
    return XXH3_64bits_withSeed(&second, sizeof second, first);
}

static const struct def_process *process_of(const struct view *view, uint32_t track)
{
    return &trace_defs(view->report->trace)->processes.items[view->tracks.all.items[track].process];
}

uint32_t view_track_of_peer(const struct view *view, uint32_t track, uint64_t rank)
{
    return (uint32_t)map_get(&view->rank_threads, pair_key(process_of(view, track)->job, rank));
}

// A rank's wrapper script has its number too, but never joins the job.
static void find_ranks(struct view *view, const struct defs *defs)
{
    for (uint32_t id = 1; id < defs->threads.count; id++) {
        const struct def_process *process = process_of(view, id);
        uint32_t known = view_track_of_peer(view, id, process->rank);
        if (process->ranks && (!known || (process->joined && !process_of(view, known)->joined)))
            map_put(&view->rank_threads, pair_key(process->job, process->rank), id);
    }
}

static int compare_tracks(const void *left, const void *right, void *state)
{
    const struct view *view = state;
    uint32_t ids[] = {*(const uint32_t *)left, *(const uint32_t *)right};
    uint64_t keys[2][5];
    for (size_t i = 0; i < 2; i++) {
        const struct def_process *process = process_of(view, ids[i]);
        const uint64_t key[] = {!process->ranks, process->ranks ? process->job : 0, process->rank,
                                view->tracks.all.items[ids[i]].process, ids[i]};
        memcpy(keys[i], key, sizeof key);
    }
    for (size_t i = 0; i < COUNT_OF(keys[0]); i++)
        if (keys[0][i] != keys[1][i])
            return keys[0][i] < keys[1][i] ? -1 : 1;
    return 0;
}

static void order_tracks(struct view *view, const struct defs *defs)
{
    WEFT_SCOPED(map_fini) struct map chosen_tasks = {0};
    VECTOR_EACH (row, &view->report->tasks.singles)
        map_put(&chosen_tasks, pair_key((uint64_t)row->task.pid, row->task.number), 1);
    for (uint32_t id = 1; id < view->tracks.all.count; id++) {
        uint64_t task = pair_key(process_of(view, id)->pid, view->tracks.all.items[id].first_task);
        if (id < defs->threads.count
                ? view->threads && !view->threads[id]
                : view->selection->tasks.count && !map_get(&chosen_tasks, task))
            continue;
        if (view->order.count < MOST_TRACKS)
            vector_push(&view->order, id);
        else
            view->left_out++;
    }
    if (view->order.count)
        qsort_r(view->order.items, view->order.count, sizeof(uint32_t), compare_tracks, view);
    view->places = memory_zeroed(view->tracks.all.count, sizeof *view->places);
    for (uint32_t place = 0; place < view->order.count; place++)
        view->places[view->order.items[place]] = place + 1;
}

static void add_message(void *state, const struct match_message *message)
{
    struct view *view = state;
    if (message->verdict == MATCH_PAIRED && !message->inner)
        links_add(&view->links,
                  &(struct view_link){message->send.call.began, message->receive.call.time,
                                      message->send.bytes, message->send.call.thread,
                                      message->receive.call.thread, LINK_MESSAGE, 0});
}

static void add_wait(void *state, const struct seen_wait *wait)
{
    struct view *view = state;
    if (!wait->other)
        return;
    size_t kind = 0;
    while (kind < view->wait_kinds.count && strcmp(view->wait_kinds.items[kind], wait->kind) != 0)
        kind++;
    if (kind == view->wait_kinds.count)
        vector_push(&view->wait_kinds, wait->kind);
    pthread_mutex_lock(&view->lock);
    links_add(&view->links, &(struct view_link){wait->end, wait->end, wait->end - wait->begin,
                                                wait->other, wait->thread, LINK_WAIT,
                                                (uint16_t)(2 * kind + wait->is_estimate)});
    pthread_mutex_unlock(&view->lock);
}

static void add_stretch(void *state, uint32_t thread, uint64_t begin, uint64_t end)
{
    struct view *view = state;
    pthread_mutex_lock(&view->lock);
    links_add(&view->links, &(struct view_link){begin, end, 0, thread, thread, LINK_PATH, 0});
    pthread_mutex_unlock(&view->lock);
}

struct diagnosis_listener view_listen(struct view *view)
{
    pthread_mutex_init(&view->lock, NULL);
    view->links = (struct links){view->folder, .err = view->err};
    return (struct diagnosis_listener){add_wait, add_stretch, view};
}

static void find_messages(struct view *view)
{
    struct trace *trace = view->report->trace;
    const struct track_choice *choice = &view->tracks.choice;
    struct weft_error err;
    if (trace_defs(trace)->communicators.count > 1 && !view->err->code &&
        !match_replay(trace, &(struct trace_window){choice->begin, choice->end, view->threads},
                      &(struct match_listener){.message = add_message, .state = view}, &err))
        *view->err = err;
}

static struct track_choice choose_tracks(const struct view *view, const struct defs *defs,
                                         uint64_t end)
{
    struct track_choice choice = TRACK_CHOICE_DEFAULT;
    double margin_ticks = MARGIN_S / defs_seconds_per_tick(defs);
    uint64_t margin = margin_ticks < 0x1p62 ? (uint64_t)margin_ticks : UINT64_C(1) << 62;
    choice.begin = view->begin > margin ? view->begin - margin : 0;
    choice.end = end < UINT64_MAX - margin ? end + margin : UINT64_MAX;
    choice.threads = view->threads;
    if (view->selection->tasks.count)
        choice.share_after = choice.most;
    return choice;
}

bool view_prepare(struct view *view)
{
    struct trace *trace = view->report->trace;
    const struct defs *defs = trace_defs(trace);
    uint64_t end;
    if (view->err->code || !trace_align(trace, view->err) ||
        !selection_find_window(view->selection, defs, &view->begin, &end, &view->threads,
                               view->err))
        return false;
    view->end = end < defs_run(defs)->end ? end : defs_run(defs)->end;
    view->end = view->end > view->begin ? view->end : view->begin + 1;
    if (!view->report->diagnosis.summary.events) { // what a failed one gave is only a part
        links_fini(&view->links);
        view->links = (struct links){view->folder, .err = view->err};
    }
    view->tracks =
        (struct tracks){trace, choose_tracks(view, defs, end), view->folder, .err = view->err};
    if (!tracks_make(&view->tracks))
        return false;
    find_ranks(view, defs);
    order_tracks(view, defs);
    find_messages(view);
    return !view->err->code;
}

void view_fini(struct view *view)
{
    tracks_fini(&view->tracks);
    links_fini(&view->links);
    map_fini(&view->rank_threads);
    vector_fini(&view->order);
    vector_fini(&view->wait_kinds);
    free(view->places);
    free(view->threads);
}
