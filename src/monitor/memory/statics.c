#include "monitor/memory/loads_state.h"

#include <math.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define RING_BYTES_IN_BUDGET (1u << 20)
#define RING_BYTES_UNLIMITED (4u << 20)
#define LEAST_GRANT 64 // hits; fewer are not worth interrupting the thread for
#define USER_ADDRESS_LIMIT (UINT64_C(1) << 47)

// The user asked for these counts, so they may have what the probes would.
static const struct savings_plan plan = {.share = 0.4, .first_ns = 10e6, .most_ns = 20e6};

static size_t watch_count(const struct monitor *monitor)
{
    return monitor->options->memory.watches.count;
}

uint32_t statics_watches_at(const struct monitor *monitor, const struct process *process,
                            uint64_t address, uint64_t bytes)
{
    const struct process_statics *statics = &process->loads->statics;
    uint32_t watches = 0;
    for (size_t i = 0; i < watch_count(monitor); i++)
        watches |= (uint32_t)(address < statics->ranges[i].end &&
                              address + bytes > statics->ranges[i].begin)
                   << i;
    return watches;
}

bool statics_cover_word(const struct stream *stream, uint64_t address)
{
    const struct thread_statics *own = &stream->loads->statics;
    for (unsigned i = 0; i < own->count; i++)
        if (own->points[i].bytes.address - address < WATCHPOINT_BYTES)
            return true;
    return false;
}

static void close_points(struct thread_statics *own, uint32_t watches)
{
    for (unsigned i = own->count; i--;) {
        own->points[i].watches &= ~watches;
        if (!own->points[i].watches) {
            close(own->points[i].fd);
            own->points[i] = own->points[--own->count];
        }
    }
}

void statics_give_up(struct monitor *monitor, uint32_t watches, const char *why)
{
    watches &= ~monitor->loads->statics.sampled;
    monitor->loads->statics.sampled |= watches;
    for (size_t i = 0; i < watch_count(monitor); i++)
        if (watches >> i & 1)
            intake_watch_doubt(monitor, i, why);
    MAP_EACH (entry, &monitor->loads->streams)
        close_points(&((struct stream *)entry->value)->loads->statics, watches);
}

static void set_range(struct monitor *monitor, struct process *process, size_t index,
                      uint64_t address, uint64_t bytes)
{
    const struct watch_spec *spec = intake_watch(monitor, index);
    if (spec->begin >= bytes) {
        monitor_note(monitor, NOTE_MISSING, "--watch '%s' lies beyond the end, which is at %lu",
                     monitor->options->memory.watches.items[index], bytes);
        return;
    }
    process->loads->statics.ranges[index].begin = address + spec->begin;
    process->loads->statics.ranges[index].end = address + (spec->end < bytes ? spec->end : bytes);
    intake_watch_found(monitor, index);
}

// The first module that defines the name has it, as for the loader.
static void search_module(struct monitor *monitor, struct process *process,
                          const struct module *module)
{
    for (size_t i = 0; i < watch_count(monitor); i++) {
        const struct watch_spec *spec = intake_watch(monitor, i);
        if (spec->kind != WATCH_VARIABLE || process->loads->statics.ranges[i].end)
            continue;
        uint64_t address, bytes;
        struct weft_error err;
        if (binary_variable_find(module->file->binary, spec->name, &address, &bytes, &err))
            set_range(monitor, process, i, module->bias + address, bytes);
        else if (err.code)
            monitor_note(monitor, NOTE_MISSING, "--watch '%s': %s",
                         monitor->options->memory.watches.items[i], err.text);
    }
}

// Another object may come to lie where its variables were.
static void forget_module(struct monitor *monitor, struct process *process,
                          const struct module *module)
{
    const struct binary_info *info = binary_info(module->file->binary);
    uint32_t watches =
        statics_watches_at(monitor, process, module->bias + info->start, info->end - info->start);
    for (size_t i = 0; i < watch_count(monitor); i++) {
        if (!(watches >> i & 1) || intake_watch(monitor, i)->kind != WATCH_VARIABLE)
            continue;
        process->loads->statics.ranges[i].begin = process->loads->statics.ranges[i].end = 0;
        VECTOR_EACH (stream, &process->streams) {
            if (!(*stream)->loads)
                continue;
            close_points(&(*stream)->loads->statics, 1u << i);
            (*stream)->loads->statics.armed &= ~(1u << i);
        }
    }
}

static void find_ranges(struct monitor *monitor, struct process *process)
{
    struct process_statics *statics = &process->loads->statics;
    for (size_t i = 0; !statics->has_begun && i < watch_count(monitor); i++)
        if (intake_watch(monitor, i)->kind == WATCH_ADDRESSES)
            set_range(monitor, process, i, 0, USER_ADDRESS_LIMIT);
    statics->has_begun = true;
    VECTOR_EACH (module, &process->modules)
        if (module->file && module->unloaded_at_step > statics->module_steps)
            forget_module(monitor, process, module);
    VECTOR_EACH (module, &process->modules)
        if (module->file && !module->unloaded_at_step &&
            module->loaded_at_step > statics->module_steps)
            search_module(monitor, process, module);
    statics->module_steps = process->module_steps;
}

static void grant(struct monitor *monitor, struct stream *stream)
{
    struct thread_statics *own = &stream->loads->statics;
    bool is_new = !own->savings.filled_at;
    struct savings *starts = &monitor->loads->statics.starts;
    savings_fill(&own->savings, monitor, plan);
    savings_fill(starts, monitor, plan);
    if (is_new)
        own->savings.ticks = fmin(own->savings.ticks, starts->ticks);
    double room = (double)stream->loads->hits.ring.bytes / sizeof(struct hit) - 1;
    double each = fmin(own->savings.ticks / watchpoints_hit_ticks(monitor), room) / own->count;
    for (struct static_point *point = own->points; point < own->points + own->count; point++) {
        double more = each - (double)(point->granted - point->hits);
        if (!monitor->options->budget_ppm && !point->granted) {
            watchpoint_grant(point->fd, 0);
            point->granted = UINT64_MAX;
        } else if (point->granted != UINT64_MAX && (more >= LEAST_GRANT || !point->granted)) {
            watchpoint_grant(point->fd, (unsigned)fmax(more, LEAST_GRANT));
            point->granted += (unsigned)fmax(more, LEAST_GRANT);
        }
    }
}

// Returns why not, or NULL.
static const char *add_point(struct monitor *monitor, struct stream *stream,
                             struct watched_bytes bytes, size_t index)
{
    static const char too_few[] = "the watchpoints did not reach: a thread has 3 or 4, of up to 8 "
                                  "aligned bytes each";
    struct thread_statics *own = &stream->loads->statics;
    for (struct static_point *point = own->points; point < own->points + own->count; point++) {
        if (point->bytes.address != bytes.address)
            continue;
        // A hit tells only the address of its watchpoint.
        if (point->bytes.size != bytes.size || point->bytes.writes_only != bytes.writes_only)
            return "another watch has the watchpoint at its address";
        point->watches |= 1u << index;
        return NULL;
    }
    int fd =
        watchpoint_open(monitor, stream, bytes, own->count,
                        monitor->options->budget_ppm ? RING_BYTES_IN_BUDGET : RING_BYTES_UNLIMITED);
    if (fd < 0)
        return own->count ? too_few : "a thread could not be given watchpoints";
    own->points[own->count++] = (struct static_point){fd, bytes, 1u << index, 0, 0};
    return NULL;
}

// Reads are left out only if no watch wants them, so that watches can share a watchpoint.
static bool wants_only_writes(struct monitor *monitor, const struct process *process,
                              struct watched_bytes bytes)
{
    uint32_t watches = statics_watches_at(monitor, process, bytes.address, bytes.size);
    for (size_t i = 0; i < watch_count(monitor); i++)
        if (watches >> i & 1 && intake_watch(monitor, i)->operations >> TOUCH_READ & 1)
            return false;
    return true;
}

static void arm(struct monitor *monitor, struct stream *stream, size_t index)
{
    const struct process *process = stream->process;
    uint64_t at = process->loads->statics.ranges[index].begin;
    uint64_t end = process->loads->statics.ranges[index].end;
    const char *trouble = end - at > (uint64_t)WATCHPOINTS_MOST * WATCHPOINT_BYTES
                              ? "it is larger than the watchpoints can cover"
                              : NULL;
    vigil_end(monitor);
    while (at < end && !trouble) {
        struct watched_bytes bytes = {at, WATCHPOINT_BYTES, false};
        while (at % bytes.size || bytes.size > end - at)
            bytes.size /= 2;
        bytes.writes_only = wants_only_writes(monitor, process, bytes);
        trouble = add_point(monitor, stream, bytes, index);
        at += bytes.size;
    }
    stream->loads->statics.armed |= 1u << index;
    if (trouble)
        statics_give_up(monitor, 1u << index, trouble);
}

void statics_update(struct monitor *monitor, struct process *process)
{
    if (!watch_count(monitor))
        return;
    const struct process_statics *statics = &loads_of(process)->statics;
    if (!statics->has_begun || statics->module_steps != process->module_steps)
        find_ranges(monitor, process);
    VECTOR_EACH (each, &process->streams) {
        struct thread_loads *thread = (*each)->loads;
        uint32_t before = thread ? thread->statics.armed : 0;
        for (size_t i = 0; thread && i < watch_count(monitor); i++)
            if (statics->ranges[i].end && !((before | monitor->loads->statics.sampled) >> i & 1))
                arm(monitor, *each, i);
        if (thread && thread->statics.armed != before && thread->statics.count)
            grant(monitor, *each);
    }
}

const struct static_point *statics_take_hit(struct monitor *monitor, struct stream *stream,
                                            const struct hit *hit, uint32_t *watches)
{
    struct thread_statics *own = &stream->loads->statics;
    unsigned index = 0;
    while (index < own->count && own->points[index].bytes.address != hit->address)
        index++;
    if (index == own->count)
        return NULL;
    // One wide access hits several watchpoints, each once, with the same registers.
    if (own->latest_points >> index & 1 ||
        memcmp(&own->latest, &hit->registers, sizeof own->latest) != 0)
        own->latest_points = own->latest_watches = 0;
    struct static_point *point = &own->points[index];
    *watches = point->watches & ~own->latest_watches;
    own->latest = hit->registers;
    own->latest_points |= 1u << index;
    own->latest_watches |= point->watches;
    point->hits++;
    own->savings.ticks -= watchpoints_hit_ticks(monitor);
    monitor->loads->statics.starts.ticks -=
        watchpoints_hit_ticks(monitor) / fmax(stream->process->ledger.busy_cpus, 1);
    stream->process->loads->planned_ticks += watchpoints_hit_ticks(monitor);
    return point;
}

static uint64_t kernel_count(const struct static_point *point)
{
    uint64_t count = 0;
    return read(point->fd, &count, sizeof count) == sizeof count ? count : UINT64_MAX;
}

// The kernel switches a watchpoint off at its last hit, and the next grant switches it on again.
// So it has missed nothing only if it was still short of that hit after the grant.
void statics_review(struct monitor *monitor, struct stream *stream)
{
    struct thread_statics *own = &stream->loads->statics;
    if (!own->count || !monitor->options->budget_ppm)
        return;
    uint64_t before[WATCHPOINTS_MOST];
    for (unsigned i = 0; i < own->count; i++)
        before[i] = own->points[i].granted;
    grant(monitor, stream);
    uint32_t spent = 0;
    for (unsigned i = 0; i < own->count; i++) {
        const struct static_point *point = &own->points[i];
        if ((point->granted == before[i] ? point->hits : kernel_count(point)) >= before[i])
            spent |= point->watches;
    }
    if (spent)
        statics_give_up(monitor, spent,
                        "it was touched too often for the budget, so samples took over from its "
                        "watchpoints; --budget off keeps them");
}

void statics_stop(const struct stream *stream)
{
    for (unsigned i = 0; i < stream->loads->statics.count; i++)
        ioctl(stream->loads->statics.points[i].fd, PERF_EVENT_IOC_DISABLE, 0);
}

void statics_end_thread(struct monitor *monitor, struct stream *stream)
{
    struct thread_statics *own = &stream->loads->statics;
    for (const struct static_point *point = own->points; point < own->points + own->count;
         point++) {
        const char *doubt = point->hits >= point->granted
                                ? "it was touched too often for the budget; --budget off counts all"
                            : kernel_count(point) != point->hits
                                ? "its watchpoints were hit faster than Weft could read them"
                                : NULL;
        for (size_t i = 0; doubt && i < watch_count(monitor); i++)
            if (point->watches >> i & 1)
                intake_watch_doubt(monitor, i, doubt);
    }
    close_points(own, UINT32_MAX);
}
