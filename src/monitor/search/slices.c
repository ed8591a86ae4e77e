// Ends a slice: shares each thread's running time among its samples, and sets aside the threads
// that only stand by.
#include "monitor/search/state.h"

#include "monitor/stream.h"

#include <math.h>

#define MOST_OWED_NS 2000e6
#define MOST_UNPLACED_NS 5000e6
#define MOST_BETWEEN_SPELLS_NS 120e9
#define LEAST_ACTIVE_SHARE 0.02
#define ACTIVITY_NS 2000e6
#define ALL_IDLE_NS 100e6
#define UNEXPLAINED_SHARE 0.5 // of the running time; beyond it, the scheduler is asked
#define LEAST_UNEXPLAINED_NS 10e6
// Slower operations are not many, and wait for something else than their own handling.
#define MOST_SMALL_IO_NS 200e3
#define MOST_SMALL_MESSAGE_NS 50e3

// A wait can go unseen: its hooks were out, it began before Weft came, or it was made without the C
// library. Returns the part of `running` that the thread was in truth blocked for.
static double find_unseen_wait(struct monitor *monitor, struct stream *stream, double running,
                               uint64_t now)
{
    struct watched_thread *thread = stream->searched;
    double per_ns = monitor->governor.ticks_per_ns, sampled = 0;
    VECTOR_EACH (sample, &thread->samples)
        sampled += sample->ticks;
    uint64_t before_ns = thread->runnable_ns, before = thread->runnable_at;
    thread->runnable_at = 0;
    if (running < LEAST_UNEXPLAINED_NS * per_ns || sampled > UNEXPLAINED_SHARE * running ||
        !sampler_read_runnable_ns(stream, &thread->runnable_ns))
        return 0;
    thread->runnable_at = now;
    double runnable = before ? (double)(thread->runnable_ns - before_ns) * per_ns : sampled;
    // The kernel books a wait for a CPU only when it ends, so that may belong to earlier slices.
    double late = fmin(fmax(runnable - running, 0), thread->runnable_owed);
    thread->runnable_owed -= late;
    if (runnable > UNEXPLAINED_SHARE * running)
        return -late;
    if (!stacks_peek(monitor, stream) && (!before || !thread->blocked.cause))
        return 0;
    thread->runnable_owed = running - runnable;
    return running - runnable;
}

// While hooks on waits take turns, a thread's time passes for running until a window has told
// otherwise. So its slice is kept open until then.
static bool awaits_window(const struct monitor *monitor, struct stream *stream, uint64_t now)
{
    struct watched_thread *thread = stream->searched;
    unsigned causes = 0;
    for (enum hook_group group = GROUP_MUTEX_WAIT; group < GROUP_LIMIT; group++)
        if (probes_group_takes_turns(&stream->process->probes, group))
            causes |= 1u << foci_cause_of_group(group);
    causes &= ~(1u << CAUSE_NONE);
    double ticks =
        thread->closed_at && now > thread->closed_at ? (double)(now - thread->closed_at) : 0;
    if (causes && !thread->had_window && thread->closed_at &&
        ticks < MOST_OWED_NS * monitor->governor.ticks_per_ns)
        return true;
    // On a crowded machine most windows miss the thread, and one that does not counts for much.
    for (uint32_t cause = 0; cause < CAUSE_LIMIT; cause++)
        if (causes >> cause & 1)
            observe_book(stream,
                         &(struct observation){.at[AXIS_CAUSE] = cause,
                                               .grain = ticks * (observe_load(stream) - 1)});
    thread->had_window = false;
    thread->closed_at = now;
    return false;
}

static void book_at(struct monitor *monitor, struct stream *stream, const struct witness *witness,
                    enum sighting sighting, double ticks)
{
    struct observation seen = observation_at(monitor, CAUSE_RUNNING, witness->place);
    seen.at[AXIS_TASK] = witness->task;
    seen.sighting = sighting;
    seen.ticks = ticks;
    seen.grain = stream->searched->samples.count ? ticks : 0;
    if (ticks > 0)
        observe_book(stream, &seen);
}

static void book_running(struct monitor *monitor, struct stream *stream, double running, bool lives)
{
    struct watched_thread *thread = stream->searched;
    const struct witness *all =
        thread->samples.count ? thread->samples.items : thread->traced.items;
    size_t count = thread->samples.count ? thread->samples.count : thread->traced.count;
    double sure = 0, unsure = 0;
    for (size_t i = 0; i < count; i++)
        *(all[i].may_wait ? &unsure : &sure) += all[i].ticks;
    double trust = unsure > thread->summed ? 1 - thread->summed / unsure : 0;
    double total = sure + trust * unsure;
    // A thread that is sampled in spells, or seldom runs, may have no sample for many slices.
    const struct witness nowhere = {0};
    if (!(total > 0)) {
        book_at(monitor, stream, &nowhere, SIGHTING_UNPLACED, running);
        thread->unplaced += running;
        // Time that is given up on lowers the share of every function.
        double most_ns =
            observe_is_sampled(monitor->search, stream) ? MOST_BETWEEN_SPELLS_NS : MOST_UNPLACED_NS;
        if (lives && thread->unplaced < most_ns * monitor->governor.ticks_per_ns)
            return;
        book_at(monitor, stream, &nowhere, SIGHTING_PLACED, thread->unplaced);
    }
    for (size_t i = 0; total > 0 && i < count; i++) {
        double share = all[i].ticks * (all[i].may_wait ? trust : 1) / total;
        if (thread->unplaced > 0)
            book_at(monitor, stream, &nowhere, SIGHTING_UNPLACED, share * running);
        book_at(monitor, stream, &all[i], thread->unplaced > 0 ? SIGHTING_PLACED : SIGHTING_WHOLE,
                share * (running + thread->unplaced));
    }
    thread->unplaced = 0;
}

static void judge_sizes(const struct monitor *monitor, struct watched_thread *thread)
{
    double ticks[2] = {0}, operations[2] = {0};
    VECTOR_EACH (seen, &thread->booked) {
        bool is_io = cause_hypothesis(seen->at[AXIS_CAUSE]) == HYPOTHESIS_IO;
        ticks[is_io] += seen->is_small ? seen->ticks : 0;
        operations[is_io] += seen->is_small ? seen->operations : 0;
    }
    VECTOR_EACH (seen, &thread->booked) {
        bool is_io = cause_hypothesis(seen->at[AXIS_CAUSE]) == HYPOTHESIS_IO;
        double most_ns = is_io ? MOST_SMALL_IO_NS : MOST_SMALL_MESSAGE_NS;
        seen->is_small &=
            ticks[is_io] < operations[is_io] * most_ns * monitor->governor.ticks_per_ns;
    }
}

static bool stands_by(const struct monitor *monitor, struct watched_thread *thread)
{
    double all = 0, active = 0;
    VECTOR_EACH (seen, &thread->booked) {
        if (seen->sighting == SIGHTING_PLACED)
            continue;
        uint32_t cause = seen->at[AXIS_CAUSE];
        bool waits_for_work = cause == CAUSE_SLEEP || cause == CAUSE_POLL || cause == CAUSE_IDLE ||
                              (cause >= CAUSE_CONDITION && cause <= CAUSE_FUTEX);
        all += seen->ticks;
        active += waits_for_work ? 0 : seen->ticks;
    }
    double kept = exp(-all / (ACTIVITY_NS * monitor->governor.ticks_per_ns));
    thread->active = thread->active * kept + active;
    thread->observed = thread->observed * kept + all;
    return thread->active < LEAST_ACTIVE_SHARE * thread->observed;
}

static void close_thread(struct monitor *monitor, struct stream *stream, uint64_t now, bool lives)
{
    struct search *search = monitor->search;
    bool may_return = observe_until(monitor, stream, now);
    struct watched_thread *thread = stream->searched;
    if (lives && awaits_window(monitor, stream, now)) {
        search->active_at =
            thread->active > LEAST_ACTIVE_SHARE * thread->observed ? now : search->active_at;
        return;
    }
    double running = fmax(thread->running, 0);
    thread->running =
        fmax(thread->running - running, -MOST_OWED_NS * monitor->governor.ticks_per_ns);
    double unseen = lives ? find_unseen_wait(monitor, stream, running, now) : 0;
    if (unseen > 0 && thread->blocked.cause != CAUSE_LEFT_OUT) {
        struct observation seen =
            observation_at(monitor, thread->blocked.cause, thread->blocked.place);
        seen.at[AXIS_OBJECT] = thread->blocked.object;
        seen.ticks = unseen;
        observe_book(stream, &seen);
    }
    book_running(monitor, stream, running - unseen, lives);
    judge_sizes(monitor, thread);

    // A rank that mostly sleeps is no helper: the others may be waiting for it.
    bool leads_rank = monitor->defs.processes.items[stream->process->def].ranks &&
                      !monitor->defs.threads.items[stream->stack.thread].number;
    bool is_idle = stands_by(monitor, thread) && !leads_rank;
    struct observations *into = is_idle ? &search->idle_evidence : &search->evidence;
    search->active_at = may_return && !is_idle && thread->observed > 0 ? now : search->active_at;
    thread->has_waited = false;
    VECTOR_EACH (seen, &thread->booked) {
        thread->has_waited |=
            seen->at[AXIS_CAUSE] > CAUSE_SLEEP && (!is_idle || search->is_all_idle);
        uint32_t *object = &seen->at[AXIS_OBJECT];
        if (*object & OBJECT_IS_DESCRIPTOR)
            *object = lives ? foci_descriptor(monitor, stream, *object & ~OBJECT_IS_DESCRIPTOR) : 0;
        seen->at[AXIS_PROCESS] = stream->process->def;
        seen->at[AXIS_THREAD] = stream->stack.thread;
        vector_push(into, *seen);
    }
    map_fini(&thread->booked_by_place);
    thread->booked.count = thread->samples.count = thread->traced.count = 0;
    thread->summed = 0;
}

void slices_close(struct monitor *monitor, uint64_t now)
{
    struct search *search = monitor->search;
    VECTOR_EACH (process, &monitor->living) {
        VECTOR_EACH (each, &(*process)->streams) {
            struct stream *stream = *each;
            if (!stream->tid || (*process)->silent)
                continue;
            stream_report_stuck_call(monitor, stream);
            exchanges_report(monitor, stream);
            stack_flush(&stream->stack);
            close_thread(monitor, stream, stream->ending ? stream->stack.time : now,
                         !stream->ending);
        }
    }
    double active = 0, idle = 0;
    VECTOR_EACH (seen, &search->evidence)
        active += seen->ticks;
    VECTOR_EACH (seen, &search->idle_evidence)
        idle += seen->ticks;
    // Where all threads stand by, that is what the program does.
    if (active > LEAST_ACTIVE_SHARE * idle)
        search->active_at = now;
    search->is_all_idle =
        (double)(now - search->active_at) > ALL_IDLE_NS * monitor->governor.ticks_per_ns;
    if (search->is_all_idle)
        VECTOR_EACH (seen, &search->idle_evidence)
            vector_push(&search->evidence, *seen);
    search->idle_evidence.count = 0;
}

void search_end_thread(struct monitor *monitor, struct stream *stream)
{
    struct watched_thread *thread = stream->searched;
    if (!thread)
        return;
    if (monitor->search)
        close_thread(monitor, stream, stream->stack.time, false);
    vector_fini(&thread->open);
    vector_fini(&thread->calls);
    vector_fini(&thread->traits);
    vector_fini(&thread->windowed);
    vector_fini(&thread->booked);
    vector_fini(&thread->samples);
    vector_fini(&thread->traced);
    map_fini(&thread->traits_by_call);
    map_fini(&thread->booked_by_place);
    free(thread);
    stream->searched = NULL;
}
