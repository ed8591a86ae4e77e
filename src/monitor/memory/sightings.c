// Decodes samples and hits into accesses, for the intake to count and for the lines to compare.
#include "monitor/memory/loads.h"
#include "monitor/memory/loads_state.h"

#include "monitor/modules.h"

#include <sys/uio.h>

#define MOST_RULES (1u << 18)
// Code that has no file is read from the process. Decoding finds its step within this distance.
#define LIVE_BYTES_BEFORE 160
#define LIVE_BYTES_AFTER 32

struct access {
    struct access_rule rule;
    struct module_file *file;
    bool has_address;
    uint64_t address;
};

static struct access_rule rule_in_file(struct monitor *monitor, const struct module_file *file,
                                       uint64_t pc, enum access_cause cause)
{
    struct run_loads *run = monitor->loads;
    uint64_t key = KEY_OF((uintptr_t)file, pc, cause);
    if (run->rules.count == MOST_RULES) {
        map_fini(&run->rule_places);
        run->rules.count = 0;
    }
    if (!map_get(&run->rule_places, key)) {
        vector_push(&run->rules, binary_access_rule(file->binary, pc, cause));
        map_put(&run->rule_places, key, run->rules.count);
    }
    return run->rules.items[map_get(&run->rule_places, key) - 1];
}

// For compiled-at-run-time code, and the instructions that a probe has moved.
static struct access_rule rule_in_process(const struct process *process, uint64_t pc,
                                          enum access_cause cause)
{
    uint8_t bytes[LIVE_BYTES_BEFORE + LIVE_BYTES_AFTER];
    uint64_t page = pc / DATA_PAGE_BYTES * DATA_PAGE_BYTES;
    uint64_t start = pc - page < LIVE_BYTES_BEFORE ? page : pc - LIVE_BYTES_BEFORE;
    struct iovec here = {bytes, sizeof bytes}, there = {(void *)start, sizeof bytes};
    ssize_t got = process_vm_readv(process->pid, &here, 1, &there, 1, 0);
    return got > 0 ? access_rule_in((struct access_code){bytes, start, start + got}, pc, cause)
                   : (struct access_rule){0};
}

static struct access decode(struct monitor *monitor, const struct stream *stream,
                            const struct perf_registers *seen, enum access_cause cause)
{
    const struct module *module = modules_find_sampled(monitor, stream->process, seen->ip);
    struct access_registers registers = {
        {seen->ax, seen->cx, seen->dx, seen->bx, seen->sp, seen->bp, seen->si, seen->di},
        stream->loads->thread_pointer,
        module ? module->bias : 0};
    memcpy(registers.general + 8, seen->r8_to_r15, sizeof seen->r8_to_r15);
    struct access access = {.file = module ? module->file : NULL};
    access.rule = module ? rule_in_file(monitor, module->file, seen->ip - module->bias, cause)
                         : rule_in_process(stream->process, seen->ip, cause);
    access.has_address = access_address(&access.rule, &registers, &access.address);
    return access;
}

static enum touch_operation operation_of(const struct access_rule *rule)
{
    return !rule->size       ? TOUCH_EITHER
           : rule->is_atomic ? TOUCH_ATOMIC
           : rule->writes    ? TOUCH_WRITE
                             : TOUCH_READ;
}

static void describe(struct sighting *sighting, const struct access *access,
                     const struct place *place)
{
    unsigned at = access->address % LINE_BYTES, size = access->rule.size;
    sighting->line = identity_key(place->identity, LINE_SHIFT);
    sighting->address = access->address - at;
    sighting->usage =
        (struct usage){.datum = place->datum,
                       .place = (uint8_t)at,
                       .bytes = (uint8_t)(size < LINE_BYTES - at ? size : LINE_BYTES - at),
                       .operation = operation_of(&access->rule),
                       .offset = place->offset,
                       .file = access->file,
                       .instruction = access->rule.instruction,
                       .owner = place->owner};
}

// A thread that spins touches its flag all the time, but it is the wait that takes the time.
static bool is_waiting(const struct monitor *monitor, const struct stream *stream,
                       const struct access *access)
{
    const struct def_region *open =
        &monitor->defs.regions.items[vector_last(&stream->stack.open)->region];
    const struct module_file *file = access->file;
    bool is_in_runtime = file && file->runtimes && file != stream->process->modules.items->file &&
                         !access->rule.is_atomic;
    return access->rule.is_spinning || is_in_runtime || open->state == STATE_IDLE ||
           (open->state == STATE_SYNC && !access->rule.is_atomic);
}

static bool follows_lines(const struct monitor *monitor, const struct place *place,
                          uint32_t watches)
{
    return !monitor->options->memory.watches.count || watches || place->owner;
}

void loads_take_sample(struct monitor *monitor, struct stream *stream,
                       const struct timer_sample *sample, bool is_wefts)
{
    struct thread_loads *own = stream->loads;
    if (!own || stream->process->silent)
        return;
    struct run_loads *run = monitor->loads;
    const struct sampler *sampler = &stream->sampler;
    struct access access =
        is_wefts ? (struct access){0} : decode(monitor, stream, &sample->all, ACCESS_TIMER);
    struct place place =
        access.has_address ? places_find(monitor, stream, access.address) : (struct place){0};
    struct sighting sighting = {
        .time_ns = sample->time_ns,
        .thread = stream->stack.thread,
        .cpu = sample->cpu,
        .period_ns = sampler->period_ns,
        .ticks = whole_number((double)sampler->period_ns * monitor->governor.ticks_per_ns)};
    bool waits = is_waiting(monitor, stream, &access);
    if (place.datum) {
        uint32_t watches =
            statics_watches_at(monitor, stream->process, access.address, access.rule.size);
        intake_touch(monitor, stream,
                     &(struct touch){.datum = place.datum,
                                     .owner = place.owner,
                                     .offset = place.offset,
                                     .bytes = access.rule.size,
                                     .operation = operation_of(&access.rule),
                                     .source = SOURCE_SAMPLE,
                                     .node = topology_node(&run->pages.topology, sample->cpu),
                                     .ticks = sighting.ticks,
                                     .watches = watches & run->statics.sampled});
        if (follows_lines(monitor, &place, watches))
            pages_tell(monitor, stream, &place, access.address);
        if (follows_lines(monitor, &place, watches) && !waits)
            describe(&sighting, &access, &place);
    }
    if (waits || (place.datum && place.datum != own->stack_datum)) {
        own->departures += !sighting.line || sighting.line != own->line;
        own->line = sighting.line;
    }
    own->cpu = sample->cpu;
    sighting.absences = own->departures + sampler->blocks;
    sighting.preemptions = sampler->preemptions;
    vector_push(&run->sightings, sighting);
}

bool loads_peek_hit(struct monitor *monitor, struct stream *stream, uint64_t *cycles)
{
    struct hit hit;
    if (!stream->loads || !hit_ring_peek(&stream->loads->hits, &hit))
        return false;
    *cycles = clock_cycles_at(monitor->clock, hit.time_ns);
    return true;
}

// Narrows the access to the watched bytes. False if it cannot be told which of those it touched.
static bool place_hit(struct access *access, struct watched_bytes watched)
{
    uint64_t end = access->address + access->rule.size;
    bool overlaps = access->address < watched.address + watched.size && end > watched.address;
    if (access->has_address && !overlaps) // an indirect jump or a return has led here
        access->rule = (struct access_rule){0};
    bool is_known = access->has_address && overlaps;
    bool is_whole = !is_known && access->rule.size >= watched.size;
    if (!is_known || access->address < watched.address)
        access->address = watched.address;
    if (!is_known || end > watched.address + watched.size)
        end = watched.address + watched.size;
    if (access->rule.size)
        access->rule.size = (uint16_t)(end - access->address);
    return is_known || is_whole;
}

void loads_take_hit(struct monitor *monitor, struct stream *stream, uint64_t time)
{
    struct hit hit;
    if (!hit_ring_peek(&stream->loads->hits, &hit))
        return;
    perf_ring_consume(&stream->loads->hits.ring, hit.header.size);
    watchpoints_charge_hit(monitor, stream, &hit);
    uint32_t watches = 0;
    const struct static_point *point = statics_take_hit(monitor, stream, &hit, &watches);
    if (!point)
        vigil_count_hit(monitor, stream);
    if (stream->process->silent)
        return;
    struct watched_bytes watched =
        point ? point->bytes
              : (struct watched_bytes){hit.address & -WATCHPOINT_BYTES, WATCHPOINT_BYTES, false};
    struct access access = decode(monitor, stream, &hit.registers, ACCESS_TRAP);
    bool is_placed = place_hit(&access, watched);
    struct place place = places_find(monitor, stream, access.address);
    if (!place.datum)
        return;
    if (watches) {
        enum touch_operation operation = operation_of(&access.rule);
        stack_advance(&stream->stack, time);
        intake_touch(monitor, stream,
                     &(struct touch){
                         .datum = place.datum,
                         .owner = place.owner,
                         .offset = place.offset,
                         .bytes = access.rule.size ? access.rule.size : watched.size,
                         .operation = watched.writes_only && operation != TOUCH_ATOMIC ? TOUCH_WRITE
                                                                                       : operation,
                         .source = SOURCE_WATCHPOINT,
                         .node = topology_node(&monitor->loads->pages.topology, hit.cpu),
                         .watches = watches});
    }
    struct sighting sighting = {
        .time_ns = hit.time_ns, .thread = stream->stack.thread, .cpu = hit.cpu};
    describe(&sighting, &access, &place);
    // A read somewhere in the word cannot tell true sharing from false, but it does show reading.
    sighting.usage.bytes *= is_placed;
    if ((is_placed || sighting.usage.operation == TOUCH_READ) && !access.rule.is_spinning)
        vector_push(&monitor->loads->sightings, sighting);
}
