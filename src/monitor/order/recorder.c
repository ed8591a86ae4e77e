// Stores the lanes. They belong to the monitor, so nothing that ends the program loses an event,
// and each look writes what it found, so killing Weft too loses only the last moments.
#include "format/folder.h"
#include "monitor/order/keeper.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define EAGER_WORDS (LANE_WORDS / 8)
#define WRITE_NS (15 * MILLISECONDS)
#define STATE_NS (1000 * MILLISECONDS)

static void write_chunks(struct monitor *monitor)
{
    struct order_recorder *recorder = &monitor->order->recorder;
    struct buffer *chunks = &recorder->chunks;
    if (recorder->fd >= 0 &&
        file_write_at(recorder->fd, recorder->size, chunks->items, chunks->count) < chunks->count) {
        monitor_note(monitor, NOTE_LOST, "the order was stored only up to a point: %s",
                     strerror(errno));
        close(recorder->fd);
        recorder->fd = -1;
    }
    recorder->size += chunks->count;
    chunks->count = 0;
}

bool recorder_open(struct monitor *monitor, struct weft_error *err)
{
    struct order_recorder *recorder = &monitor->order->recorder;
    const char *folder = monitor->options->folder;
    WEFT_SCOPED(descriptor_drop) int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    recorder->fd = folder_create(folder_fd, part_files_of(monitor->hosts.part).order);
    if (recorder->fd < 0)
        return weft_fail_errno(err, "cannot store the order in %s", folder);
    buffer_append(&recorder->chunks, ORDER_MAGIC, ORDER_MAGIC_BYTES);
    write_chunks(monitor);
    return true;
}

uint64_t recorder_add_program(struct monitor *monitor, const struct process *process)
{
    struct order_recorder *recorder = &monitor->order->recorder;
    struct order_program program = keeper_program_of(monitor, process);
    // Even, unlike a thread's.
    program.identity = ((uint64_t)monitor->hosts.part << 32 | ++recorder->programs) << 1;
    order_put_program(&recorder->chunks, &program);
    return program.identity;
}

static void store_words(struct order_keeper *keeper, uint32_t lane)
{
    if (keeper->words.count)
        order_put_events(&keeper->recorder.chunks, &keeper->recorder.packer, lane,
                         keeper->words.items, keeper->words.count);
    keeper->words.count = 0;
}

static void note_site(struct order_recorder *recorder, uint64_t site)
{
    if (site && !map_get(&recorder->sites, site)) {
        map_put(&recorder->sites, site, true);
        vector_push(&recorder->unnamed, site);
    }
}

static void empty_lane(struct monitor *monitor, uint32_t index)
{
    struct order_keeper *keeper = monitor->order;
    struct order_lane *lane = &keeper->hub->lanes[index];
    struct kept_lane *kept = &keeper->lanes.items[index];
    uint64_t filled = lane->filled, last_head = 0;
    uint32_t unit = lane->unit;
    if (!kept->ring && unit && unit < SESSION_UNITS)
        kept->ring = shared_map_unit(&monitor->shared, unit);
    if (!kept->ring || filled == kept->at || filled - kept->at > LANE_WORDS)
        return;
    struct order_words *words = &keeper->words;
    vector_reserve(words, ORDER_BLOCK_WORDS);
    while (kept->at < filled) {
        uint64_t head = kept->ring[kept->at % LANE_WORDS];
        unsigned count = order_head_words(head);
        if (words->count + count > ORDER_BLOCK_WORDS)
            store_words(keeper, index);
        if (head != last_head)
            note_site(&keeper->recorder, order_head_site(head));
        words->items[words->count++] = last_head = head;
        for (unsigned i = 1; i < count; i++)
            words->items[words->count++] = kept->ring[(kept->at + i) % LANE_WORDS];
        kept->at += count;
    }
    lane->emptied = kept->at;
    keeper_wake(lane);
    store_words(keeper, index);
}

// A run of polls that was still going on is in the lane's row, and not in its ring.
static void store_misses(struct order_keeper *keeper, uint32_t index)
{
    struct order_lane *lane = &keeper->hub->lanes[index];
    uint64_t head = lane->miss_head, misses = atomic_exchange(&lane->misses, 0);
    if (!misses)
        return;
    const uint64_t event[] = {order_head(POINT_MISSES, 0, 2, order_head_site(head)),
                              order_head_point(head), misses};
    order_put_events(&keeper->recorder.chunks, &keeper->recorder.packer, index, event,
                     COUNT_OF(event));
    note_site(&keeper->recorder, order_head_site(head));
    lane->done++;
}

static void empty_lanes(struct monitor *monitor, bool is_due, bool finally)
{
    struct order_keeper *keeper = monitor->order;
    uint32_t limit = keeper->hub->lane_limit;
    vector_extend(&keeper->lanes, limit < ORDER_MAX_LANES ? limit : ORDER_MAX_LANES);
    for (uint32_t i = 0; i < keeper->lanes.count; i++) {
        struct order_lane *lane = &keeper->hub->lanes[i];
        struct kept_lane *kept = &keeper->lanes.items[i];
        const struct process *process = keeper_process_of(monitor, lane);
        if (is_due || lane->filled - kept->at >= EAGER_WORDS)
            empty_lane(monitor, i);
        if (!is_due || !process || !process->ended)
            continue;
        store_misses(keeper, i);
        vector_push(&keeper->recorder.ordered, process->def);
        if (finally) // the process may still be running
            continue;
        if (kept->ring)
            madvise(kept->ring, SESSION_UNIT_BYTES, MADV_REMOVE);
        lane->state = LANE_FREE;
    }
}

static void name_sites(struct order_keeper *keeper)
{
    char function[BINARY_NAME_MAX];
    struct order_place place;
    VECTOR_EACH (site, &keeper->recorder.unnamed)
        if (keeper_find_place(keeper, *site, function, &place))
            order_put_site(&keeper->recorder.chunks, *site, &place);
    keeper->recorder.unnamed.count = 0;
}

static struct order_state state_of(const struct order_keeper *keeper)
{
    return (struct order_state){.longest_quiet_ms = keeper->longest_quiet_ns / MILLISECONDS,
                                .last_quiet_ms = keeper->quiet_ns / MILLISECONDS};
}

void recorder_tend(struct monitor *monitor)
{
    struct order_keeper *keeper = monitor->order;
    struct order_recorder *recorder = &keeper->recorder;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    bool is_due = now_ns - recorder->emptied_ns >= WRITE_NS;
    recorder->emptied_ns = is_due ? now_ns : recorder->emptied_ns;
    empty_lanes(monitor, is_due, false);
    if (now_ns - recorder->stated_ns >= STATE_NS) {
        if (keeper->quiet_ns >= STATE_NS) // reading debug information holds nobody up now
            name_sites(keeper);
        struct order_state state = state_of(keeper);
        order_put_state(&recorder->chunks, &state);
        recorder->stated_ns = now_ns;
    }
    write_chunks(monitor);
}

static bool is_crash(uint64_t signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
           signal == SIGABRT || signal == SIGTRAP || signal == SIGSYS;
}

void recorder_close(struct monitor *monitor, int status)
{
    struct order_keeper *keeper = monitor->order;
    struct order_recorder *recorder = &keeper->recorder;
    empty_lanes(monitor, true, true);
    write_chunks(monitor);
    name_sites(keeper);
    struct order_state state = state_of(keeper);
    state.finished = true;
    state.status = (uint64_t)status;
    VECTOR_EACH (def, &recorder->ordered) {
        const struct def_process *row = &monitor->defs.processes.items[*def];
        state.finished = state.finished && row->ending != ENDING_UNKNOWN;
        if (row->ending != ENDING_SIGNALED || state.crashed)
            continue;
        state.signal = row->status ? row->status : state.signal ? state.signal : SIGKILL;
        state.crashed = is_crash(state.signal);
    }
    if ((!state.signal || state.crashed) && state.last_quiet_ms > state.longest_quiet_ms)
        state.longest_quiet_ms = state.last_quiet_ms;
    order_put_state(&recorder->chunks, &state);
    write_chunks(monitor);
    if (recorder->fd >= 0 && close(recorder->fd))
        monitor_note(monitor, NOTE_LOST, "the order may not have been stored: %s", strerror(errno));
}
