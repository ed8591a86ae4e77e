// Decides how a replay ends. A thread that makes the wrong call says so itself. One that makes no
// call at all can only be found by waiting, so the wait is measured against the longest time that
// the recorded run went without an event.
#include "monitor/order/keeper.h"
#include "monitor/procfs.h"

#include <inttypes.h>
#include <signal.h>

#define SETTLE_NS \
    (500 * MILLISECONDS) // for threads to reach their last calls, and to be seen there
#define STUCK_NS (1000 * MILLISECONDS)
#define STUCK_FACTOR 2
#define PATIENCE_NS (5000 * MILLISECONDS)
#define PATIENCE_FACTOR 10
#define TRACING_FACTOR 10 // more, since a full trace slows the program
#define HANDLER_NS (1000 * MILLISECONDS)

struct survey {
    size_t living, blocked, moving; // the last may do something by themselves
    bool has_events_left;
    bool lacks_event; // a thread waits for one that was never stored
};

static const struct log_lane *stored_lane(const struct order_keeper *keeper, size_t index)
{
    const struct kept_lane *kept = &keeper->lanes.items[index];
    return &keeper->replayer.log.parts.items[kept->part].lanes.items[kept->stored_lane];
}

static struct survey take_survey(const struct monitor *monitor)
{
    const struct order_keeper *keeper = monitor->order;
    struct survey survey = {0};
    for (size_t i = 0; i < keeper->lanes.count; i++) {
        const struct order_lane *lane = &keeper->hub->lanes[i];
        enum lane_state state = keeper_state_of(monitor, lane);
        if (state == LANE_UNUSED)
            continue;
        uint64_t awaited = lane->awaited;
        uint32_t other = order_stamp_lane(awaited);
        survey.living++;
        survey.blocked += state == LANE_BLOCKED || (state == LANE_WAITS && !awaited);
        survey.moving += state == LANE_RUNNING || state == LANE_SLEEPS || state == LANE_POLLS;
        survey.has_events_left |= lane->done < stored_lane(keeper, i)->count;
        survey.lacks_event |= state == LANE_WAITS && other < keeper->lanes.count &&
                              order_stamp_count(awaited) > stored_lane(keeper, other)->count;
    }
    return survey;
}

static bool is_debugged(const struct monitor *monitor)
{
    VECTOR_EACH (each, &monitor->living) {
        if (!(*each)->def)
            continue;
        WEFT_SCOPED(buffer_fini) struct buffer status = procfs_read((*each)->pid, "status");
        if (status.count && (strstr((const char *)status.items, "\nState:\tT") ||
                             !strstr((const char *)status.items, "\nTracerPid:\t0\n")))
            return true;
    }
    return false;
}

static void enter(struct order_replayer *replayer, enum replay_stage stage)
{
    replayer->stage = stage;
    replayer->stage_ns = clock_ns(CLOCK_MONOTONIC);
}

static void end_program(struct monitor *monitor, int signal)
{
    struct order_replayer *replayer = &monitor->order->replayer;
    replayer->signal = signal;
    if (monitor->options->order.stop == REPLAY_STOPS_NEVER && !is_debugged(monitor)) {
        order_signal_program(monitor, signal);
        enter(replayer, STAGE_IS_ENDED);
        return;
    }
    tell_debugger(monitor);
    order_signal_program(monitor, SIGSTOP);
    enter(replayer, STAGE_IS_SHOWN);
}

static void diverge(struct monitor *monitor)
{
    monitor->order->replayer.verdict = REPLAY_DIVERGED;
    monitor_note(monitor, NOTE_LOST, "the replay left the recorded order, and was ended there");
    tell_limits(monitor);
    end_program(monitor, SIGKILL);
}

static const char *signal_name(uint64_t signal)
{
    const char *name = sigabbrev_np((int)signal);
    return name ? name : "RT";
}

static void call_it_stalled(struct monitor *monitor, const struct survey *survey)
{
    const struct order_state *state = &monitor->order->replayer.log.state;
    if (!survey->has_events_left && state->crashed)
        tell_line(monitor,
                  "the replay diverged: the recorded run died of SIG%s after its last event, and "
                  "this one goes on",
                  signal_name(state->signal));
    else
        tell_line(monitor,
                  "the replay diverged: no thread has reached its next recorded event for %.1f s%s",
                  (double)monitor->order->quiet_ns / 1e9,
                  survey->moving ? " (--patience allows longer)" : "");
    tell_threads(monitor);
    diverge(monitor);
}

static void call_it_over(struct monitor *monitor, const struct survey *survey)
{
    const struct order_state *state = &monitor->order->replayer.log.state;
    const char *how = !state->finished ? "is cut short" : "ends";
    if (survey->blocked == survey->living)
        tell_line(monitor,
                  "the replay has repeated a deadlock: the recording %s here, with every "
                  "thread blocked",
                  how);
    else
        tell_line(monitor, "the recording %s here, so the replay does too", how);
    tell_threads(monitor);
    end_program(monitor, state->signal ? (int)state->signal : SIGKILL);
}

static uint64_t patience_ns(const struct monitor *monitor, bool is_stuck)
{
    const struct monitor_options *options = monitor->options;
    const struct order_log *log = &monitor->order->replayer.log;
    if (options->order.patience_ms)
        return options->order.patience_ms * MILLISECONDS;
    uint64_t longest_ns = log->state.longest_quiet_ms * MILLISECONDS;
    // A blocked thread may be waiting for another host.
    if (is_stuck && log->parts.count == 1)
        return STUCK_NS + STUCK_FACTOR * longest_ns;
    return PATIENCE_NS + PATIENCE_FACTOR * longest_ns * (options->budget_ppm ? 1 : TRACING_FACTOR);
}

static void watch_progress(struct monitor *monitor)
{
    struct order_keeper *keeper = monitor->order;
    struct order_replayer *replayer = &keeper->replayer;
    const struct order_state *state = &replayer->log.state;
    if (keeper->quiet_ns < SETTLE_NS / 4)
        return;
    struct survey survey = take_survey(monitor);
    if (!survey.living || is_debugged(monitor)) {
        keeper->quiet_ns = 0;
        return;
    }
    uint64_t limit_ns = patience_ns(monitor, !survey.moving);
    if (replayer->stage == STAGE_IS_OVER) {
        // A thread that still runs gets the time that it had before the kill.
        uint64_t had_ns = survey.moving ? state->last_quiet_ms * MILLISECONDS : 0;
        if (keeper->quiet_ns >= SETTLE_NS + (had_ns < limit_ns ? had_ns : limit_ns))
            call_it_over(monitor, &survey);
        return;
    }
    bool was_killed = !state->finished || (state->signal && !state->crashed);
    bool is_used_up = !survey.has_events_left && was_killed && replayer->log.parts.count == 1 &&
                      replayer_has_seen_all(keeper);
    if (!is_used_up && keeper->quiet_ns < limit_ns)
        return;
    if (!survey.lacks_event && (survey.has_events_left || state->crashed)) {
        call_it_stalled(monitor, &survey);
        return;
    }
    keeper->hub->phase = HUB_IS_OVER;
    shared_wake(&keeper->hub->phase);
    keeper->quiet_ns = 0;
    enter(replayer, STAGE_IS_OVER);
}

static void let_it_stop(struct monitor *monitor)
{
    struct order_hub *hub = monitor->order->hub;
    if (hub->stop_lane < monitor->order->lanes.count)
        tell_stop(monitor, hub->stop_lane);
    hub->stop_count = 0;
    hub->stopped_tid = 0;
    shared_wake(&hub->stopped_tid);
}

void referee_watch(struct monitor *monitor)
{
    struct order_keeper *keeper = monitor->order;
    struct order_replayer *replayer = &keeper->replayer;
    uint64_t stage_age_ns = keeper->looked_ns - replayer->stage_ns;
    if (keeper->hub->stopped_tid) {
        let_it_stop(monitor);
    } else if (replayer->stage == STAGE_IS_ENDED) {
        if (stage_age_ns > HANDLER_NS || replayer->signal == SIGKILL) // also for latecomers
            order_end_program(monitor);
    } else if (replayer->stage == STAGE_IS_SHOWN) {
        if (stage_age_ns > SETTLE_NS && !is_debugged(monitor)) {
            order_signal_program(monitor, replayer->signal);
            enter(replayer, STAGE_IS_ENDED);
        }
    } else if (keeper->hub->difference.kind) {
        tell_difference(monitor);
        diverge(monitor);
    } else if (replayer->stranger_rank) {
        tell_line(monitor, "the replay diverged: the recorded run had no rank %" PRIu64,
                  replayer->stranger_rank - 1);
        diverge(monitor);
    } else {
        watch_progress(monitor);
    }
}

static bool has_missed_program(const struct order_replayer *replayer)
{
    VECTOR_EACH (thread, &replayer->log.threads)
        if (thread->program != UINT32_MAX && !replayer->claimed[thread->program])
            return true;
    return false;
}

// Events that other threads logged while the process was ending need not come again, so those that
// are left count only if the ending differs too.
void referee_close(struct monitor *monitor, int status)
{
    struct order_keeper *keeper = monitor->order;
    struct order_replayer *replayer = &keeper->replayer;
    const struct order_log *log = &replayer->log;
    bool is_whole = log->parts.count == 1; // or other monitors have the rest
    if (replayer->stage >= STAGE_IS_SHOWN || (!is_whole && !keeper->lanes.count))
        return;
    uint64_t done = 0;
    for (size_t i = 0; i < keeper->lanes.count; i++)
        done += keeper->hub->lanes[i].done;
    bool ends_otherwise = log->state.finished && (uint64_t)status != log->state.status;
    bool was_interrupted = status == 128 + SIGINT || status == 128 + SIGTERM ||
                           status == 128 + SIGKILL || status == 128 + SIGHUP;
    if (keeper->hub->difference.kind) {
        tell_difference(monitor);
    } else if (ends_otherwise && was_interrupted) {
        return;
    } else if (is_whole && done < log->events && (ends_otherwise || has_missed_program(replayer))) {
        tell_line(monitor,
                  "the replay diverged: the command ended with status %d after %" PRIu64
                  " of %" PRIu64 " recorded events",
                  status, done, log->events);
        tell_leftovers(monitor);
    } else {
        if (is_whole && ends_otherwise)
            tell_line(monitor,
                      "the order was followed, but the command ended with status %d, and the "
                      "recorded one with %" PRIu64,
                      status, log->state.status);
        else if (!monitor->options->quiet)
            tell_line(monitor, "replayed %" PRIu64 " events in the recorded order", done);
        if (is_whole && ends_otherwise)
            tell_limits(monitor);
        return;
    }
    replayer->verdict = REPLAY_LEFT_EARLY;
    tell_limits(monitor);
}
