// What a replay says to the user.
#include "base/text.h"
#include "monitor/order/keeper.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <unistd.h>

#define SHOWN_THREADS 16

static void say(struct monitor *monitor, const char *lead, const char *format, va_list arguments)
{
    WEFT_SCOPED(memory_drop) char *text = NULL;
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    // A monitor that serves ranks has no stderr but theirs.
    int fd = monitor->options->roll ? guests_error_fd(&monitor->guests) : STDERR_FILENO;
    dprintf(fd, "%s%s\n", lead, text ? text : "");
}

void tell_line(struct monitor *monitor, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(monitor, "weft: ", format, arguments);
    va_end(arguments);
}

static WEFT_PRINTF(2) void tell_more(struct monitor *monitor, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(monitor, "  ", format, arguments);
    va_end(arguments);
}

// A call of this run.
static char *call_text(const struct order_keeper *keeper, uint64_t head)
{
    char function[BINARY_NAME_MAX];
    struct order_place place;
    WEFT_SCOPED(memory_drop)
    char *site = keeper_find_place(keeper, order_head_site(head), function, &place)
                     ? order_place_text(&place)
                     : order_site_text(&keeper->replayer.log, order_head_site(head));
    return memory_printf("%s%s%s", order_point_text(order_head_point(head)), *site ? " " : "",
                         site);
}

struct told_event {
    char *name, *text, *thread;
};

static void told_event_fini(struct told_event *told)
{
    free(told->name);
    free(told->text);
    free(told->thread);
}

static struct told_event recorded_event(struct order_keeper *keeper, uint32_t lane, uint64_t count)
{
    struct order_log *log = &keeper->replayer.log;
    const struct kept_lane *kept = &keeper->lanes.items[lane < keeper->lanes.count ? lane : 0];
    uint64_t stamp = order_stamp(kept->stored_lane, order_stamp_count(count));
    uint64_t event[ORDER_MAX_WORDS];
    const struct log_thread *thread = order_log_thread(log, kept->part, stamp);
    return (struct told_event){order_stamp_text(log, kept->part, stamp),
                               order_log_event(log, kept->part, stamp, event)
                                   ? order_event_text(log, kept->part, event)
                                   : memory_text("nothing more"),
                               thread ? order_thread_text(log, thread) : memory_text("a thread")};
}

void tell_difference(struct monitor *monitor)
{
    struct order_keeper *keeper = monitor->order;
    struct order_difference difference;
    memcpy(&difference, &keeper->hub->difference, sizeof difference);
    difference.what[sizeof difference.what - 1] = '\0';
    if (!keeper->lanes.count)
        return;
    WEFT_SCOPED(told_event_fini)
    struct told_event recorded = recorded_event(keeper, difference.lane, difference.count);
    WEFT_SCOPED(memory_drop) char *found = call_text(keeper, difference.head);
    tell_line(monitor, "the replay diverged at event %s, in %s", recorded.name, recorded.thread);
    tell_more(monitor, "recorded: %s", recorded.text);
    tell_more(monitor, "replayed: %s", found);
    WEFT_SCOPED(memory_drop) char *what = text_printable(difference.what);
    if (difference.kind == DIFFERENCE_VALUE)
        tell_more(monitor, "its %s was %" PRId64 ", and now is %" PRId64, what,
                  (int64_t)difference.recorded, (int64_t)difference.found);
}

static void tell_thread(struct monitor *monitor, uint32_t index, enum lane_state state)
{
    struct order_keeper *keeper = monitor->order;
    const struct order_lane *lane = &keeper->hub->lanes[index];
    const struct kept_lane *kept = &keeper->lanes.items[index];
    uint64_t done = lane->done, awaited = lane->awaited;
    uint64_t count =
        keeper->replayer.log.parts.items[kept->part].lanes.items[kept->stored_lane].count;
    WEFT_SCOPED(told_event_fini) struct told_event last = recorded_event(keeper, index, done);
    WEFT_SCOPED(told_event_fini) struct told_event next = recorded_event(keeper, index, done + 1);
    WEFT_SCOPED(memory_drop) char *call = call_text(keeper, lane->head);
    if (state == LANE_RUNNING) {
        tell_more(monitor, "%s is in no ordered call; its last was %s, %s", last.thread, last.name,
                  last.text);
    } else if (state == LANE_WAITS && awaited) {
        WEFT_SCOPED(told_event_fini)
        struct told_event other = recorded_event(keeper, order_stamp_lane(awaited), awaited);
        tell_more(monitor, "%s waits for %s%s before %s", last.thread,
                  isdigit((unsigned char)*other.name) ? "event " : "", other.name, call);
        return;
    } else {
        tell_more(monitor, "%s %s %s", last.thread,
                  state == LANE_HELD     ? "has no more events, and is held before"
                  : state == LANE_SLEEPS ? "waits in"
                                         : "is blocked in",
                  call);
    }
    if (done < count)
        tell_more(monitor, "  recorded next: %s, %s", next.name, next.text);
}

// Those that wait for their turn are only held up by the others, so they come last.
void tell_threads(struct monitor *monitor)
{
    struct order_keeper *keeper = monitor->order;
    size_t told = 0;
    for (int waiters = 0; waiters < 2; waiters++)
        for (uint32_t i = 0; i < keeper->lanes.count; i++) {
            enum lane_state state = keeper_state_of(monitor, &keeper->hub->lanes[i]);
            if (state != LANE_UNUSED && (state == LANE_WAITS) == waiters && told++ < SHOWN_THREADS)
                tell_thread(monitor, i, state);
        }
    if (told > SHOWN_THREADS)
        tell_more(monitor, "and %zu more threads", told - SHOWN_THREADS);
}

void tell_leftovers(struct monitor *monitor)
{
    struct order_keeper *keeper = monitor->order;
    const struct order_log *log = &keeper->replayer.log;
    size_t told = 0;
    VECTOR_EACH (thread, &log->threads) {
        uint32_t first = keeper->replayer.first_lanes[thread->part],
                 lane = first - 1 + thread->lane;
        uint64_t done = first ? keeper->hub->lanes[lane].done : 0;
        if (done >= thread->base + thread->count || told++ >= SHOWN_THREADS)
            continue;
        WEFT_SCOPED(memory_drop) char *name = order_thread_text(log, thread);
        if (done <= thread->base) {
            tell_more(monitor, "%s never started", name);
            continue;
        }
        WEFT_SCOPED(told_event_fini)
        struct told_event next = recorded_event(keeper, lane, done + 1);
        tell_more(monitor, "%s never reached %s, %s", name, next.name, next.text);
    }
    if (told > SHOWN_THREADS)
        tell_more(monitor, "and %zu more threads", told - SHOWN_THREADS);
}

void tell_limits(struct monitor *monitor)
{
    tell_more(monitor,
              "A replay does not control plain data races, inline atomics, time or input.");
}

void tell_stop(struct monitor *monitor, uint32_t lane)
{
    struct order_hub *hub = monitor->order->hub;
    const struct process *process = keeper_process_of(monitor, &hub->lanes[lane]);
    WEFT_SCOPED(told_event_fini)
    struct told_event event = recorded_event(monitor->order, lane, hub->stop_count);
    int pid = process ? process->pid : 0;
    tell_line(monitor, "stopped before event %s, %s", event.name, event.text);
    tell_more(monitor, "%s is LWP %" PRIu32 " of process %d on %s", event.thread,
              (uint32_t)hub->stopped_tid, pid, defs_run(&monitor->defs)->host);
    tell_more(monitor, "debug it: gdb -p %d    or go on: kill -CONT %d", pid, pid);
}

void tell_debugger(struct monitor *monitor)
{
    WEFT_SCOPED(map_fini) struct map told = {0};
    for (size_t i = 0; i < monitor->order->lanes.count; i++) {
        const struct process *process = keeper_process_of(monitor, &monitor->order->hub->lanes[i]);
        if (!process || process->ended || map_get(&told, process->serial))
            continue;
        map_put(&told, process->serial, true);
        tell_line(monitor, "stopped on %s; debug it: gdb -p %d    or end it: kill -CONT %d",
                  defs_run(&monitor->defs)->host, process->pid, process->pid);
    }
}
