// Finds each process and thread in the log, and keeps their rings filled.
#include "monitor/order/keeper.h"

#include <sys/mman.h>

bool replayer_open(struct monitor *monitor, struct weft_error *err)
{
    const struct order_options *options = &monitor->options->order;
    struct order_replayer *replayer = &monitor->order->replayer;
    struct order_log *log = &replayer->log;
    if (options->log)
        *log = *options->log;
    else if (!order_log_open(log, options->folder, err))
        return false;
    replayer->claimed = memory_zeroed(log->programs.count + 1, sizeof(bool));
    replayer->first_lanes = memory_zeroed(log->parts.count, sizeof(uint32_t));
    replayer->verdict = REPLAY_FOLLOWED;
    monitor->order->hub->expects_debugger = options->stop != REPLAY_STOPS_NEVER;
    return true;
}

// A part's lanes keep their numbers among themselves, since edges name them.
static bool seat_part(struct monitor *monitor, uint32_t part)
{
    struct order_keeper *keeper = monitor->order;
    const struct order_log *log = &keeper->replayer.log;
    size_t first = keeper->lanes.count, count = log->parts.items[part].lanes.count;
    if (keeper->replayer.first_lanes[part])
        return true;
    if (first + count > ORDER_MAX_LANES)
        return false;
    keeper->replayer.first_lanes[part] = first + 1;
    for (uint32_t i = 0; i < count; i++)
        vector_push(&keeper->lanes, (struct kept_lane){.part = part, .stored_lane = i});
    const struct order_options *options = &monitor->options->order;
    const struct log_thread *stopping =
        options->stop == REPLAY_STOPS_AT_EVENT && options->stop_thread < log->threads.count
            ? &log->threads.items[options->stop_thread]
            : NULL;
    if (stopping && stopping->part == part) {
        keeper->hub->stop_lane = first + stopping->lane;
        keeper->hub->stop_count = stopping->base + options->stop_event;
    }
    return true;
}

// Among those of its rank, a process is the first with its command line, or else with its name. A
// program under another name, such as a debug build, is taken for the only one.
static ptrdiff_t find_program(const struct order_replayer *replayer,
                              const struct order_program *wanted, bool may_be_renamed)
{
    const struct order_log *log = &replayer->log;
    ptrdiff_t by_name = -1, only = -1;
    size_t of_rank = 0;
    VECTOR_EACH (program, &log->programs) {
        ptrdiff_t index = program - log->programs.items;
        of_rank += program->rank == wanted->rank;
        if (program->rank != wanted->rank || replayer->claimed[index])
            continue;
        only = index;
        if (!strcmp(program->command, wanted->command))
            return index;
        if (by_name < 0 && !strcmp(program->name, wanted->name))
            by_name = index;
    }
    return by_name < 0 && of_rank == 1 && may_be_renamed ? only : by_name;
}

uint64_t replayer_match(struct monitor *monitor, const struct process *process)
{
    struct order_replayer *replayer = &monitor->order->replayer;
    struct order_program wanted = keeper_program_of(monitor, process);
    // A shell's helpers, such as dirname, are not meant.
    const char *path = binary_info(process->modules.items[0].file->binary)->path;
    bool is_system_tool = !strncmp(path, "/usr/bin/", 9) || !strncmp(path, "/bin/", 5);
    ptrdiff_t index = find_program(replayer, &wanted, process->serial == 1 || !is_system_tool);
    if (index < 0) {
        replayer->stranger_rank = wanted.rank ? wanted.rank : replayer->stranger_rank;
        VECTOR_EACH (program, &replayer->log.programs)
            if (program->rank == replayer->stranger_rank)
                replayer->stranger_rank = 0;
        return 0;
    }
    const struct order_program *program = &replayer->log.programs.items[index];
    if (!seat_part(monitor, program->part)) {
        monitor->order->hub->threads_lost++;
        return 0;
    }
    replayer->claimed[index] = true;
    return program->identity;
}

static void feed_lane(struct order_keeper *keeper, uint32_t index)
{
    struct kept_lane *kept = &keeper->lanes.items[index];
    struct order_lane *lane = &keeper->hub->lanes[index];
    struct order_log *log = &keeper->replayer.log;
    const struct log_lane *stored = &log->parts.items[kept->part].lanes.items[kept->stored_lane];
    while (kept->next_block < stored->blocks.count &&
           kept->at + ORDER_BLOCK_WORDS <= lane->emptied + LANE_WORDS) {
        order_log_read(log, kept->part, kept->stored_lane, kept->next_block++, &keeper->words);
        VECTOR_EACH (word, &keeper->words)
            kept->ring[kept->at++ % LANE_WORDS] = *word;
        lane->filled = kept->at;
        keeper_wake(lane);
    }
    if (lane->done >= stored->count) {
        madvise(kept->ring, SESSION_UNIT_BYTES, MADV_REMOVE);
        kept->is_spent = true;
    }
}

void replayer_feed(struct order_keeper *keeper)
{
    for (uint32_t i = 0; i < keeper->lanes.count; i++)
        if (keeper->lanes.items[i].ring && !keeper->lanes.items[i].is_spent)
            feed_lane(keeper, i);
}

void replayer_find_thread(struct monitor *monitor, struct order_request *request)
{
    struct order_keeper *keeper = monitor->order;
    const struct order_log *log = &keeper->replayer.log;
    uint64_t number = map_get(&log->thread_numbers, request->identity);
    const struct log_thread *thread = number ? &log->threads.items[number - 1] : NULL;
    if (!thread || !keeper->replayer.first_lanes[thread->part])
        return;
    request->first_lane = keeper->replayer.first_lanes[thread->part] - 1;
    request->lane = request->first_lane + thread->lane;
    request->base = thread->base;
    request->limit = thread->base + thread->count;
    struct kept_lane *kept = &keeper->lanes.items[request->lane];
    uint32_t unit;
    if (!kept->ring && (kept->ring = keeper_take_unit(monitor, &unit))) {
        keeper->hub->lanes[request->lane].unit = unit;
        feed_lane(keeper, request->lane);
    }
    request->is_known = kept->ring;
}

bool replayer_has_seen_all(const struct order_keeper *keeper)
{
    const struct order_log *log = &keeper->replayer.log;
    VECTOR_EACH (thread, &log->threads) {
        uint32_t first = keeper->replayer.first_lanes[thread->part];
        if (!first || keeper->hub->lanes[first - 1 + thread->lane].done <= thread->base)
            return false;
    }
    return true;
}
