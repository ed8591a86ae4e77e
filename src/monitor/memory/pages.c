// The kernel says which node a page is on. Who touched it first comes from a perf event on each
// thread's page faults, for as many of them as the budget pays for.
#include "monitor/memory/loads_state.h"

#include "base/key.h"

#include <math.h>
#include <sys/syscall.h>
#include <unistd.h>

#define RING_MOST_BYTES (256u << 10)
#define RING_LEAST_BYTES (16u << 10)
#define HUGE_PAGE_SHIFT 21
#define MOST_PAGES (1u << 20)
#define FAULT_SAMPLES 0.05 // what a record adds to a fault, in timer samples
#define LEAST_GRANT 256
#define NODE_BITS 16
#define ASK_AGAIN_MS 2000 // pages can move

struct fault { // a PERF_RECORD_SAMPLE
    struct perf_event_header header;
    uint64_t time_ns, address;
    uint32_t cpu, unused;
};

static const struct savings_plan plan = {.share = 0.2, .first_ns = 5e6, .most_ns = 20e6};

void pages_start(struct monitor *monitor)
{
    struct topology *topology = &monitor->loads->pages.topology;
    const char *text = getenv(TOPOLOGY_VARIABLE);
    struct weft_error err;
    if (text && *text && topology_parse(text, topology, &err)) {
        monitor_note(monitor, NOTE_INFO,
                     "the NUMA nodes are made up (" TOPOLOGY_VARIABLE
                     "), and each page is taken to be on the node that touched it first");
        return;
    }
    if (text && *text)
        monitor_note(monitor, NOTE_MISSING, "%s; the machine's own nodes were used", err.text);
    topology_read(topology);
}

bool pages_are_followed(const struct monitor *monitor)
{
    return monitor->loads->pages.topology.node_count > 1;
}

static double fault_ticks(const struct monitor *monitor)
{
    return FAULT_SAMPLES * monitor->governor.prices.sample_ns * monitor->governor.ticks_per_ns;
}

// No more than fit the ring, so that none is lost and the count stays in step with the kernel's.
static void grant(const struct monitor *monitor, struct thread_pages *own)
{
    savings_fill(&own->savings, monitor, plan);
    double room = (double)own->ring.bytes / sizeof(struct fault) - 1;
    double more =
        fmin(own->savings.ticks / fault_ticks(monitor), room) - (double)(own->granted - own->seen);
    if (more < LEAST_GRANT)
        return;
    watchpoint_grant(own->fd, (unsigned)more);
    own->granted += (unsigned)more;
}

void pages_begin_thread(struct monitor *monitor, struct stream *stream)
{
    struct thread_pages *own = &stream->loads->pages;
    if (!pages_are_followed(monitor))
        return;
    own->fd = perf_open(
        (struct perf_event_attr){
            .type = PERF_TYPE_SOFTWARE,
            .config = PERF_COUNT_SW_PAGE_FAULTS,
            .sample_period = 1,
            .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU,
            .disabled = 1,
        },
        stream->tid);
    if (own->fd >= 0 && perf_ring_map(&own->ring, own->fd, RING_MOST_BYTES, RING_LEAST_BYTES))
        grant(monitor, own);
    else
        descriptor_drop(&own->fd);
}

static struct first_touch *touch_at(struct run_pages *run, uint64_t key, bool may_add)
{
    uint64_t place = map_get(&run->touch_places, key);
    if (!place && may_add && run->touches.count < MOST_PAGES) {
        vector_push(&run->touches, (struct first_touch){0});
        map_put(&run->touch_places, key, place = run->touches.count);
    }
    return place ? &run->touches.items[place - 1] : NULL;
}

static uint64_t huge_key(const struct process *process, uint64_t address)
{
    return KEY_OF(process->serial, address >> HUGE_PAGE_SHIFT);
}

// Every process faults on a shared page, and the first one places it. A private page that faults
// again is a new one: it has been mapped afresh, or copied for a write.
static void add_fault(struct monitor *monitor, struct stream *stream, const struct fault *fault)
{
    struct run_pages *run = &monitor->loads->pages;
    struct identity identity = places_identify(stream->process, fault->address);
    struct first_touch fresh = {fault->time_ns, stream->stack.thread,
                                (uint16_t)topology_node(&run->topology, fault->cpu), 1};
    struct first_touch *touch = touch_at(run, identity_key(identity, DATA_PAGE_SHIFT), true);
    if (touch && (!touch->faults || identity.is_shared == (fresh.time_ns < touch->time_ns)))
        *touch = fresh;
    touch =
        identity.is_shared ? NULL : touch_at(run, huge_key(stream->process, fault->address), true);
    if (touch) {
        fresh.faults += touch->faults > 0;
        *touch = fresh;
    }
}

void pages_read_faults(struct monitor *monitor, struct stream *stream)
{
    struct thread_pages *own = &stream->loads->pages;
    if (!own->ring.page)
        return;
    uint64_t before = own->seen;
    for (struct fault fault; perf_ring_peek(&own->ring, &fault, sizeof fault);) {
        if (fault.header.type == PERF_RECORD_SAMPLE) {
            add_fault(monitor, stream, &fault);
            own->seen++;
        }
        perf_ring_consume(&own->ring, fault.header.size);
    }
    double ticks = (double)(own->seen - before) * fault_ticks(monitor);
    ledger_charge(&stream->ledger, COST_SAMPLES, ticks);
    stream->process->loads->planned_ticks += ticks;
    own->savings.ticks -= ticks;
    if (own->seen >= own->granted || monitor->loads->pages.touches.count == MOST_PAGES)
        monitor_note(monitor, NOTE_INFO,
                     "there were too many page faults to follow them all, so for some pages it is "
                     "not known who touched them first");
    if (monitor->loads->pages.touches.count < MOST_PAGES)
        grant(monitor, own);
}

void pages_end_thread(struct monitor *monitor, struct stream *stream)
{
    struct thread_pages *own = &stream->loads->pages;
    pages_read_faults(monitor, stream);
    if (own->ring.page)
        close(own->fd);
    perf_ring_unmap(&own->ring);
}

// A transparent huge page has one fault for all of its range.
static struct first_touch first_touch_of(struct monitor *monitor, struct process *process,
                                         const struct place *place, uint64_t address)
{
    struct run_pages *run = &monitor->loads->pages;
    MAP_EACH (entry, &monitor->loads->streams)
        if (!run->are_read)
            pages_read_faults(monitor, (struct stream *)entry->value);
    run->are_read = true;
    const struct first_touch *touch =
        touch_at(run, identity_key(place->identity, DATA_PAGE_SHIFT), false);
    touch = touch ? touch : touch_at(run, huge_key(process, address), false);
    return touch && touch->faults == 1 ? *touch : (struct first_touch){0};
}

// Plus one; 0 if the kernel will not say.
static uint32_t ask_node(const struct process *process, uint64_t address)
{
    int node = -1;
    return syscall(SYS_move_pages, process->pid, 1, &address, NULL, &node, 0) || node < 0
               ? 0
               : (uint32_t)node + 1;
}

void pages_tell(struct monitor *monitor, struct stream *stream, const struct place *place,
                uint64_t address)
{
    struct run_pages *run = &monitor->loads->pages;
    if (!pages_are_followed(monitor) || place->owner)
        return;
    uint64_t page = (datum_phase(monitor->defs.data.items[place->datum].address) + place->offset) >>
                    DATA_PAGE_SHIFT;
    uint64_t key = KEY_OF(place->datum, page), told = map_get(&run->told, key);
    uint64_t now_ms = clock_ns(CLOCK_MONOTONIC) / MILLISECONDS;
    if (told && now_ms - (told >> NODE_BITS) < ASK_AGAIN_MS)
        return;
    struct first_touch first = first_touch_of(monitor, stream->process, place, address);
    uint32_t node = run->topology.is_made_up ? 0 : ask_node(stream->process, address);
    node = node ? node : first.node;
    if (run->told.count == MOST_PAGES)
        map_fini(&run->told);
    map_put(&run->told, key, now_ms << NODE_BITS | node);
    const uint64_t fields[] = {place->datum, page, 1, node, first.thread};
    if (node && node != told % (1 << NODE_BITS))
        stack_put_record(&stream->stack, EVENT_MEMORY_PAGE, fields, COUNT_OF(fields));
}
