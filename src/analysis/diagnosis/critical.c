// The critical path: from the end of the run backwards, changing at each wait to the thread that
// ended it.
#include "analysis/diagnosis/inquiry.h"

struct walker {
    uint64_t clock;    // the start of the earliest act that has been read
    uint32_t activity; // that one's, or its call's
};

struct path {
    struct inquiry *inquiry;
    uint32_t thread;    // that it is on, or 0 once it has reached its start
    uint64_t time;      // how far back it has come
    uint64_t on_thread; // when it came to this thread
};

static void pass_through(struct path *path, uint64_t *ticks, uint32_t activity, uint64_t begin)
{
    const struct inquiry *inquiry = path->inquiry;
    if (begin >= path->time)
        return;
    bool is_selected = activity_of(inquiry, activity)->context & CONTEXT_SELECTED ||
                       (activity <= ACTIVITY_STARTING && !inquiry->scope->regions);
    if (is_selected && inquiry->threads[path->thread].is_selected)
        ticks[activity] += path->time - begin;
    path->time = begin;
}

static void change_thread(struct path *path, const struct walker *walkers, uint32_t thread)
{
    const struct diagnosis_listener *listener = &path->inquiry->options->listener;
    if (listener->critical && path->time < path->on_thread)
        listener->critical(listener->state, path->thread, path->time, path->on_thread);
    path->thread = thread;
    path->on_thread = path->time;
    // An edge that was only guessed may lead into a call that has been read already.
    if (thread)
        pass_through(path, path->inquiry->stalled_on_path, walkers[thread].activity,
                     walkers[thread].clock);
}

void critical_run(struct inquiry *inquiry)
{
    const struct course *course = &inquiry->course;
    size_t threads = inquiry->defs->threads.count;
    WEFT_SCOPED(memory_drop) struct walker *walkers = memory_zeroed(threads, sizeof *walkers);
    for (size_t thread = 0; thread < threads; thread++)
        walkers[thread] = (struct walker){course->threads[thread].end, ACTIVITY_UNMEASURED};
    inquiry->on_path = memory_zeroed(course->activities.count, sizeof(uint64_t));
    inquiry->stalled_on_path = memory_zeroed(course->activities.count, sizeof(uint64_t));

    uint64_t end = course->threads[inquiry->last_thread].end;
    struct path path = {inquiry, inquiry->last_thread, end, end};
    struct tape_reader reader = inquiry_read(inquiry, CRITICAL_SHARE);
    uint32_t thread = 0;
    for (struct act act; path.thread && (act = act_previous(&reader)).kind;) {
        struct walker *walker = &walkers[thread];
        if (act.kind == ACT_THREAD) {
            thread = (uint32_t)act.ticks;
        } else if (act.kind == ACT_WORK || act.kind == ACT_REST) {
            *walker = (struct walker){walker->clock - act.ticks, act.id};
            if (thread == path.thread)
                pass_through(&path, inquiry->on_path, act.id, walker->clock);
        } else if (act.kind == ACT_WAIT || act.kind == ACT_STALL) {
            walker->clock -= act.ticks;
            if (thread != path.thread || walker->clock >= path.time)
                continue;
            if (act.kind == ACT_WAIT)
                change_thread(&path, walkers, act.id);
            else
                pass_through(&path, inquiry->stalled_on_path, walker->activity, walker->clock);
        } else if (act.kind == ACT_START && thread == path.thread) {
            change_thread(&path, walkers, act.id);
        }
    }
    if (path.thread)
        change_thread(&path, walkers, 0);
    tape_reader_fini(&reader);
}
