// The lives of threads and processes, and the records of what the lines have found.
#include "monitor/memory/loads.h"

#include "monitor/memory/loads_state.h"
#include "monitor/names.h"

#include <stdio.h>

#define REPORT_NS (200 * MILLISECONDS)
#define MOST_SPOTS (1u << 16)

// 0 once there are too many.
static uint32_t spot_of(struct monitor *monitor, const struct usage *usage)
{
    struct map *spots = &monitor->loads->spots;
    uint64_t key = KEY_OF(usage->datum, usage->offset, usage->place, usage->bytes, usage->operation,
                          (uintptr_t)usage->file, usage->instruction);
    uint32_t id = (uint32_t)map_get(spots, key);
    if (id || spots->count == MOST_SPOTS)
        return id;
    char field[BINARY_NAME_MAX];
    if (usage->owner)
        snprintf(field, sizeof field, "byte %lu of rank %u's part", usage->offset,
                 usage->owner - 1);
    else
        places_name_field(monitor, usage->datum, usage->offset, field);
    uint32_t site =
        usage->file ? names_instruction_site(monitor, usage->file, usage->instruction) : 0;
    id = intake_spot(monitor, &(struct def_spot){.datum = usage->datum,
                                                 .offset = usage->offset,
                                                 .bytes = usage->bytes,
                                                 .operation = usage->operation,
                                                 .site = site,
                                                 .field = field,
                                                 .place = usage->place});
    map_put(spots, key, id);
    return id;
}

static void add_contact(void *owner, const struct sighting *later, const struct sighting *earlier,
                        enum contact_kind kind)
{
    struct monitor *monitor = owner;
    struct stream *stream = loads_stream(monitor, later->thread);
    // Half of the room is kept for the contacts that can raise an alarm.
    if (!stream || (kind > CONTACT_CROWDED && monitor->loads->spots.count > MOST_SPOTS / 2))
        return;
    struct record_MEMORY_CONTACT contact = {spot_of(monitor, &later->usage),
                                            spot_of(monitor, &earlier->usage),
                                            earlier->thread,
                                            later->line,
                                            kind,
                                            0};
    if (!contact.spot || !contact.earlier) {
        monitor_note(monitor, NOTE_MISSING,
                     "threads met in more than %u places; later ones are not in the evidence of "
                     "sharing",
                     MOST_SPOTS);
        return;
    }
    struct thread_loads *own = stream->loads;
    uint64_t key = XXH3_64bits(&contact, sizeof contact);
    if (!map_get(&own->contact_places, key)) {
        vector_push(&own->contacts, contact);
        map_put(&own->contact_places, key, own->contacts.count);
    }
    own->contacts.items[map_get(&own->contact_places, key) - 1].count++;
}

static void put_contacts(struct stream *stream)
{
    VECTOR_EACH (contact, &stream->loads->contacts) {
        const uint64_t fields[] = {contact->spot, contact->earlier, contact->earlier_thread,
                                   contact->line, contact->kind,    contact->count};
        stack_put_record(&stream->stack, EVENT_MEMORY_CONTACT, fields, COUNT_OF(fields));
    }
    vector_fini(&stream->loads->contacts);
    map_fini(&stream->loads->contact_places);
}

static void put_use(void *owner, const struct line_use *use)
{
    struct stream *stream = loads_stream(owner, (uint32_t)use->thread);
    const uint64_t fields[] = {use->datum, use->line,       use->turns, use->samples,
                               use->ticks, use->concurrent, use->delay};
    if (stream)
        stack_put_record(&stream->stack, EVENT_MEMORY_VIGIL, fields, COUNT_OF(fields));
}

static void digest(struct run_loads *run)
{
    lines_add(&run->lines, run->sightings.items, run->sightings.count);
    run->sightings.count = 0;
}

void loads_start(struct monitor *monitor)
{
    if (!monitor->options->memory.on)
        return;
    monitor->loads = NEW(struct run_loads);
    monitor->loads->lines =
        (struct lines){.contact = add_contact, .use = put_use, .owner = monitor};
    pages_start(monitor);
    vigil_start(&monitor->loads->vigil);
    monitor->shared.session->names_blocks = true;
    bool greets = pages_are_followed(monitor);
    for (size_t i = 0; i < monitor->options->memory.watches.count; i++)
        greets |= intake_watch(monitor, i)->kind != WATCH_WINDOW;
    monitor->shared.session->greets_threads = greets;
}

struct process_loads *loads_of(struct process *process)
{
    if (!process->loads) {
        process->loads = NEW(struct process_loads);
        process->loads->places.blocks.has_ranges = true;
    }
    return process->loads;
}

void loads_after_load(struct monitor *monitor, struct process *process)
{
    if (monitor->loads && process->def)
        statics_update(monitor, process);
}

void loads_end_process(struct process *process)
{
    if (process->loads)
        places_fini(&process->loads->places);
    free(process->loads);
    process->loads = NULL;
}

void loads_begin_thread(struct monitor *monitor, struct stream *stream, uint64_t thread_pointer)
{
    if (!monitor->loads)
        return;
    loads_of(stream->process);
    stream->loads = NEW(struct thread_loads);
    stream->loads->thread_pointer = thread_pointer;
    stream->loads->cpu = UINT32_MAX;
    map_put(&monitor->loads->streams, stream->stack.thread, (uintptr_t)stream);
    pages_begin_thread(monitor, stream);
    statics_update(monitor, stream->process);
}

// A thread that outlives the recording is still running, so its watchpoints stop first.
static void close_events(struct monitor *monitor, struct stream *stream)
{
    statics_stop(stream);
    for (struct hit hit; hit_ring_peek(&stream->loads->hits, &hit);)
        loads_take_hit(monitor, stream, 0);
    if (vigil_has(monitor, stream))
        vigil_end(monitor);
    statics_end_thread(monitor, stream);
    hit_ring_close(&stream->loads->hits);
    pages_end_thread(monitor, stream);
}

void loads_end_thread(struct monitor *monitor, struct stream *stream)
{
    if (!stream->loads)
        return;
    close_events(monitor, stream);
    if (stream->loads->cpu != UINT32_MAX || stream->loads->hits.latest_ns) {
        digest(monitor->loads);
        lines_report(&monitor->loads->lines, stream->stack.thread);
        put_contacts(stream);
    }
    map_remove(&monitor->loads->streams, stream->stack.thread);
    free(stream->loads);
    stream->loads = NULL;
}

bool loads_want_look(const struct monitor *monitor)
{
    return monitor->loads && vigil_wants_look(&monitor->loads->vigil);
}

void loads_look(struct monitor *monitor)
{
    struct run_loads *run = monitor->loads;
    if (!run)
        return;
    digest(run);
    watchpoints_review_price(monitor);
    uint64_t now_ns = run->vigil.looked_ns = clock_ns(CLOCK_MONOTONIC);
    bool reports = now_ns - run->reported_ns > REPORT_NS;
    if (reports) {
        lines_report(&run->lines, 0);
        run->reported_ns = now_ns;
    }
    MAP_EACH (entry, &run->streams) {
        struct stream *stream = (struct stream *)entry->value;
        statics_review(monitor, stream);
        pages_read_faults(monitor, stream);
        if (reports)
            put_contacts(stream);
    }
    run->pages.are_read = false;
}

uint64_t loads_before_sleep(struct monitor *monitor, uint64_t idle_ns)
{
    return monitor->loads ? vigil_tend(monitor, idle_ns) : idle_ns;
}

void loads_before_fork(struct monitor *monitor)
{
    if (!monitor->loads)
        return;
    MAP_EACH (entry, &monitor->loads->streams) {
        struct stream *stream = (struct stream *)entry->value;
        uint32_t armed = stream->loads->statics.armed;
        close_events(monitor, stream);
        statics_give_up(monitor, armed, "its watchpoints ended with the command");
    }
}

double loads_take_forecast(struct process *process)
{
    if (!process->loads)
        return 0;
    double ticks = process->loads->planned_ticks;
    process->loads->planned_ticks = 0;
    return ticks;
}
