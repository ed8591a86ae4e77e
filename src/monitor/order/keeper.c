// What recording and replaying have in common.
#include "monitor/order/keeper.h"

#include "monitor/procfs.h"

#include <fnmatch.h>
#include <signal.h>
#include <xxhash.h>

#define LOOK_NS (10 * MILLISECONDS)
#define LONGEST_LOOK_NS (500 * MILLISECONDS) // after a longer one, Weft itself was suspended

void *keeper_take_unit(struct monitor *monitor, uint32_t *unit)
{
    for (*unit = 1; *unit < SESSION_UNITS; ++*unit) {
        uint32_t expected = UNIT_FREE;
        if (atomic_compare_exchange_strong(&monitor->shared.session->units[*unit], &expected,
                                           UNIT_OF_ORDER))
            return shared_map_unit(&monitor->shared, *unit);
    }
    return NULL;
}

bool order_open(struct monitor *monitor, struct weft_error *err)
{
    enum order_mode mode = monitor->options->order.mode;
    if (mode == ORDER_OFF)
        return true;
    struct order_keeper *keeper = monitor->order = NEW(struct order_keeper);
    keeper->hub = keeper_take_unit(monitor, &keeper->hub_unit);
    keeper->commons = keeper->hub ? keeper_take_unit(monitor, &keeper->hub->commons_unit) : NULL;
    if (!keeper->commons)
        return weft_fail_errno(err, "cannot make the memory for the order");
    if (!(mode == ORDER_RECORD ? recorder_open(monitor, err) : replayer_open(monitor, err)))
        return false;
    commons_open(monitor);
    return true;
}

void *order_commons_of(const struct monitor *monitor)
{
    return monitor->order ? monitor->order->commons : NULL;
}

static bool is_among(const char *name, const char *const *globs)
{
    while (*globs && fnmatch(*globs, name, 0))
        globs++;
    return *globs;
}

static bool communicates(const struct monitor *monitor, const struct process *process)
{
    VECTOR_EACH (module, &process->modules)
        for (size_t i = 0; i < monitor->runtimes.count; i++)
            if (module->runtimes >> i & 1 && monitor->runtimes.items[i].model)
                return true;
    return false;
}

#define GLOBS(...) ((const char *const[]){__VA_ARGS__, NULL})

static enum order_caller classify(const struct monitor *monitor, const struct process *process,
                                  const struct binary_info *info)
{
    if (!process->modules.count)
        return CALLS_ORDERED;
    if (is_among(info->name, GLOBS("libgomp*", "libomp.so*", "libiomp5.so*")))
        return CALLS_OPENMP;
    // These lock for the program: std::thread, std::condition_variable, Fortran's units.
    if (is_among(info->name, GLOBS("libstdc++.so*", "libc++.so*", "libgfortran*")))
        return CALLS_ORDERED;
    // These lock by the clock or by addresses, to no effect that the program can see.
    bool locks_by_chance =
        is_among(info->name, GLOBS("libopenblas*", "libjemalloc*", "libtcmalloc*", "libmimalloc*",
                                   "libcuda.so*"));
    bool serves_ranks =
        communicates(monitor, process) &&
        is_among(info->name, GLOBS("libevent*", "libpmi*", "libibverbs*", "librdmacm*", "libpsm*",
                                   "libnl-*", "libinfinipath*", "libslurm*"));
    return locks_by_chance || serves_ranks || choice_is_runtime(info) ? CALLS_UNORDERED
                                                                      : CALLS_ORDERED;
}

void order_describe_module(struct monitor *monitor, const struct process *process,
                           struct module_file *file, struct load_reply *reply)
{
    struct order_keeper *keeper = monitor->order;
    if (!keeper || !process->def)
        return;
    const struct binary_info *info = binary_info(file->binary);
    const char *mark = *info->build_id ? info->build_id : info->name;
    uint64_t hash = XXH3_64bits_withSeed(mark, strlen(mark), info->code_end);
    reply->order_key = (uint32_t)(hash % ((1u << ORDER_KEY_BITS) - 1)) + 1;
    reply->order_caller = classify(monitor, process, info);
    if (reply->order_caller != CALLS_ORDERED || map_get(&keeper->files, reply->order_key))
        return;
    map_put(&keeper->files, reply->order_key, (uintptr_t)file);
    if (monitor->options->order.mode == ORDER_RECORD)
        order_put_module(&keeper->recorder.chunks, reply->order_key, info->name);
}

bool keeper_find_place(const struct order_keeper *keeper, uint64_t site,
                       char function[BINARY_NAME_MAX], struct order_place *place)
{
    const struct module_file *file = (const void *)map_get(&keeper->files, order_site_key(site));
    uint64_t call = order_site_offset(site) - (uint64_t)1;
    ptrdiff_t index = file ? binary_function_at(file->binary, call) : -1;
    if (index < 0)
        return false;
    if (!binary_enclosing_name(file->binary, (size_t)index, function))
        binary_function_name(file->binary, (size_t)index, function);
    struct source_line line = binary_line_at(file->binary, call);
    *place = (struct order_place){function, line.file, line.line};
    return true;
}

struct order_program keeper_program_of(const struct monitor *monitor, const struct process *process)
{
    const struct def_process *row = &monitor->defs.processes.items[process->def];
    return (struct order_program){
        .rank = process->job.in_rank ? process->job.place.rank + (uint64_t)1 : 0,
        .name = row->name,
        .command = row->command};
}

// Without debug information, any two places in one function are.
static bool is_same_line(const struct order_keeper *keeper, const struct order_request *request)
{
    char functions[2][BINARY_NAME_MAX];
    struct order_place places[2];
    for (int i = 0; i < 2; i++)
        if (!keeper_find_place(keeper, request->sites[i], functions[i], &places[i]))
            return false;
    if (request->ignores_lines || !places[0].line)
        return !strcmp(functions[0], functions[1]);
    return places[0].line == places[1].line && !strcmp(places[0].file, places[1].file);
}

void order_answer(struct monitor *monitor, struct process *process, void *data)
{
    struct order_request asked;
    memcpy(&asked, data, sizeof asked);
    struct order_request request = {.identity = asked.identity};
    enum order_mode mode =
        monitor->order && process->def ? monitor->options->order.mode : ORDER_OFF;
    if (mode == ORDER_REPLAY && asked.sites[0]) {
        request.is_known = is_same_line(monitor->order, &asked);
    } else if (mode == ORDER_REPLAY && request.identity) {
        replayer_find_thread(monitor, &request);
    } else if (mode != ORDER_OFF) {
        request.identity = mode == ORDER_RECORD ? recorder_add_program(monitor, process)
                                                : replayer_match(monitor, process);
        request.mode = request.identity ? mode : ORDER_OFF;
        request.hub_unit = monitor->order->hub_unit;
    }
    memcpy(data, &request, sizeof request);
}

struct process *keeper_process_of(const struct monitor *monitor, const struct order_lane *lane)
{
    uint32_t state = lane->state, serial = lane->serial;
    return state != LANE_UNUSED && state != LANE_FREE && serial - 1 < monitor->processes.count
               ? monitor->processes.items[serial - 1]
               : NULL;
}

char keeper_task_state(int pid, int tid)
{
    WEFT_SCOPED(memory_drop) char *name = memory_printf("task/%d/stat", tid);
    WEFT_SCOPED(buffer_fini) struct buffer text = procfs_read(pid, name);
    const char *name_end = text.count ? strrchr((const char *)text.items, ')') : NULL;
    return (char)(name_end && name_end[1] ? name_end[2] : 0);
}

enum lane_state keeper_state_of(const struct monitor *monitor, const struct order_lane *lane)
{
    const struct process *process = keeper_process_of(monitor, lane);
    if (!process || process->ended)
        return LANE_UNUSED;
    char letter = (char)(lane->is_ending ? keeper_task_state(process->pid, (int)lane->tid) : 'R');
    uint32_t state = lane->state;
    return !letter || letter == 'Z' || state > LANE_HELD ? LANE_UNUSED : state;
}

void keeper_wake(struct order_lane *lane)
{
    if (lane->starves) {
        lane->bell++;
        shared_wake(&lane->bell);
    }
}

static void time_the_quiet(struct order_keeper *keeper, bool counts_misses)
{
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC), passed_ns = now_ns - keeper->looked_ns;
    uint64_t progress = 0;
    for (size_t i = 0; i < keeper->lanes.count; i++)
        progress += keeper->hub->lanes[i].done - (counts_misses ? keeper->hub->lanes[i].misses : 0);
    if (keeper->looked_ns && keeper->progress)
        keeper->quiet_ns += passed_ns < LONGEST_LOOK_NS ? passed_ns : LONGEST_LOOK_NS;
    if (progress != keeper->progress) {
        if (keeper->quiet_ns > keeper->longest_quiet_ns)
            keeper->longest_quiet_ns = keeper->quiet_ns;
        keeper->quiet_ns = 0;
    }
    keeper->progress = progress;
    keeper->looked_ns = now_ns;
}

void order_tend(struct monitor *monitor)
{
    struct order_keeper *keeper = monitor->order;
    if (!keeper)
        return;
    bool replays = monitor->options->order.mode == ORDER_REPLAY;
    if (replays)
        replayer_feed(keeper);
    else
        recorder_tend(monitor);
    commons_tend(monitor);
    bool is_wanted = keeper->hub->stopped_tid || keeper->hub->difference.kind;
    if (!is_wanted && clock_ns(CLOCK_MONOTONIC) - keeper->looked_ns < LOOK_NS)
        return;
    time_the_quiet(keeper, replays);
    if (replays)
        referee_watch(monitor);
}

void order_close(struct monitor *monitor, int status)
{
    if (!monitor->order)
        return;
    if (monitor->order->hub->threads_lost)
        monitor_note(monitor, NOTE_LOST,
                     "the order of some threads was not kept: there was no memory for it, or more "
                     "than %d were alive at once",
                     ORDER_MAX_LANES);
    commons_tend(monitor);
    if (monitor->order->lanes.count)
        monitor_note(
            monitor, NOTE_INFO, "%s",
            monitor->options->order.mode == ORDER_RECORD
                ? "the order was kept for weft replay; that is outside the budget, and "
                  "not in Weft's cost"
                : "this run replayed a recorded order, so its times include waits for that");
    time_the_quiet(monitor->order, false);
    if (monitor->options->order.mode == ORDER_RECORD)
        recorder_close(monitor, status);
    else
        referee_close(monitor, status);
}

enum replay_verdict order_verdict(const struct monitor *monitor)
{
    return monitor->order ? monitor->order->replayer.verdict : REPLAY_NONE;
}

bool order_is_stuck(const struct monitor *monitor, uint64_t for_ns)
{
    const struct order_keeper *keeper = monitor->order;
    bool any = false;
    for (size_t i = 0; keeper && keeper->quiet_ns >= for_ns && i < keeper->lanes.count; i++) {
        enum lane_state state = keeper_state_of(monitor, &keeper->hub->lanes[i]);
        if (state != LANE_UNUSED && state != LANE_BLOCKED)
            return false;
        any |= state == LANE_BLOCKED;
    }
    return any;
}

void order_signal_program(struct monitor *monitor, int signal)
{
    WEFT_SCOPED(map_fini) struct map told = {0};
    for (size_t i = 0; monitor->order && i < monitor->order->lanes.count; i++) {
        const struct process *process = keeper_process_of(monitor, &monitor->order->hub->lanes[i]);
        if (process && !process->ended && !map_get(&told, process->serial)) {
            map_put(&told, process->serial, true);
            kill(process->pid, signal);
        }
    }
}

void order_end_program(struct monitor *monitor)
{
    order_signal_program(monitor, SIGKILL);
}
