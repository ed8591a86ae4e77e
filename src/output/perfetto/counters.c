// Counters, the program's values, Weft's cost, and whatever was only added up.
#include "format/counters.h"
#include "format/heap.h"
#include "format/traffic.h"
#include "output/perfetto/reel.h"

#include <math.h>

enum family {
    FAMILY_COUNTER,
    FAMILY_VALUE,
    FAMILY_PLACE,
    FAMILY_UNSURE,
    FAMILY_COST, // this and the later ones are kept together, under their thread
    FAMILY_PREDICTED,
    FAMILY_HOOKS,
    FAMILY_CALLS,
    FAMILY_CALLS_TIME,
    FAMILY_BRIEF_TIME,
    FAMILY_BRIEF_BYTES,
    FAMILY_TRAFFIC,
    FAMILY_TRAFFIC_BYTES,
};

static const struct {
    const char *name; // its subject's follows
    enum counter_unit unit;
    bool is_level; // not a running total
} families[] = {
    [FAMILY_COUNTER] = {"", UNIT_COUNT, false},
    [FAMILY_VALUE] = {"", UNIT_NONE, true},
    [FAMILY_PLACE] = {"weft: task's thread", UNIT_NONE, true},
    [FAMILY_UNSURE] = {"weft: task unsure", UNIT_NONE, true},
    [FAMILY_COST] = {"weft: observed cost (estimate)", UNIT_NANOSECONDS, false},
    [FAMILY_PREDICTED] = {"weft: predicted cost", UNIT_NANOSECONDS, false},
    [FAMILY_HOOKS] = {"weft: hooks out", UNIT_COUNT, true},
    [FAMILY_CALLS] = {"untraced calls: ", UNIT_COUNT, false},
    [FAMILY_CALLS_TIME] = {"untraced time: ", UNIT_NANOSECONDS, false},
    [FAMILY_BRIEF_TIME] = {"untraced waiting: ", UNIT_NANOSECONDS, false},
    [FAMILY_BRIEF_BYTES] = {"untraced bytes: ", UNIT_BYTES, false},
    [FAMILY_TRAFFIC] = {"untraced ", UNIT_COUNT, false},
    [FAMILY_TRAFFIC_BYTES] = {"bytes of untraced ", UNIT_BYTES, false},
};

struct spot {
    struct reel *reel;
    uint32_t id;
    uint64_t time;
};

static void put_value(struct reel *reel, uint64_t uuid, uint64_t time, uint64_t value, bool is_real)
{
    struct open_event event = reel_open_event(reel, time, false);
    uint8_t *at = proto_number(event.fields, MARK_TRACK_UUID, uuid);
    at = proto_number(at, MARK_TYPE, MARK_COUNTER);
    reel_close_event(reel, event,
                     is_real ? proto_fixed(at, MARK_DOUBLE_COUNTER_VALUE, value)
                             : proto_number(at, MARK_COUNTER_VALUE, value & INT64_MAX));
}

// Those of one track that have the same family and subject are one.
static struct gauge *find_gauge(struct spot spot, enum family family, uint64_t subject,
                                const char *subject_name, enum counter_unit unit)
{
    struct reel *reel = spot.reel;
    uint64_t key = KEY_OF(known_key(family, spot.id), subject);
    size_t number = map_get(&reel->gauge_numbers, key);
    if (number)
        return &reel->gauges.items[number - 1];
    uint64_t parent = family < FAMILY_COST ? spot.id
                                           : reel_child_track(reel, spot.id, KNOWN_GROUP_OF_SUMS,
                                                              "Weft's cost and gaps");
    WEFT_SCOPED(memory_drop)
    char *name = memory_printf("%s%s", families[family].name, subject_name);
    vector_push(&reel->gauges, (struct gauge){.uuid = reel_new_counter(reel, parent, name, unit)});
    map_put(&reel->gauge_numbers, key, reel->gauges.count);
    return vector_last(&reel->gauges);
}

// A time is in ticks. A total that does not change is not written.
static void add(struct spot spot, enum family family, uint64_t subject, const char *name,
                uint64_t amount)
{
    if (!amount && !families[family].is_level)
        return;
    struct gauge *gauge = find_gauge(spot, family, subject, name, families[family].unit);
    gauge->total = families[family].is_level ? amount : gauge->total + amount;
    put_value(spot.reel, gauge->uuid, spot.time,
              families[family].unit == UNIT_NANOSECONDS ? reel_time(spot.reel, gauge->total)
                                                        : gauge->total,
              family == FAMILY_VALUE);
}

// A call into a runtime has a region for each of its sites.
static void add_of_region(struct spot spot, enum family family, uint64_t region, uint64_t amount)
{
    const char *name = region ? spot.reel->defs->regions.items[region].name : "(unknown)";
    add(spot, family, XXH3_64bits(name, strlen(name)), name, amount);
    spot.reel->summed_calls += family == FAMILY_CALLS ? amount : 0;
}

static void add_reading(struct spot spot, const struct counters_reading *reading)
{
    const struct defs *defs = spot.reel->defs;
    for (size_t id = 1; id < defs->counters.count && id <= COUNTERS_MAX; id++) {
        const struct def_counter *row = &defs->counters.items[id];
        struct gauge *gauge = find_gauge(spot, FAMILY_COUNTER, id, row->name,
                                         row->is_time ? UNIT_NANOSECONDS : UNIT_COUNT);
        gauge->total += reading->counts[id - 1];
        put_value(spot.reel, gauge->uuid, spot.time, gauge->total, false);
    }
}

static void add_value(struct spot spot, const struct record_VALUE *record)
{
    double value;
    memcpy(&value, &record->bits, sizeof value);
    if (isfinite(value))
        add(spot, FAMILY_VALUE, record->name,
            record->name ? spot.reel->defs->texts.items[record->name].text : "(no name)",
            record->bits);
    else
        spot.reel->unwritten_values++;
}

static void add_traffic(struct spot spot, const struct record_TRAFFIC *traffic)
{
    const char *name = traffic_describe(traffic);
    if (!name)
        return;
    uint64_t subject = 2 * traffic->kind + !!traffic->inner;
    add(spot, FAMILY_TRAFFIC, subject, name, traffic->count);
    add(spot, FAMILY_TRAFFIC_BYTES, subject, name, traffic->bytes);
}

// Most tasks of most programs stay on one thread, and need no such tracks.
static void add_place(struct spot spot, const struct record_TRACK_PLACE *place)
{
    struct reel *reel = spot.reel;
    struct strip *strip = &reel->strips[spot.id];
    uint64_t number = reel->defs->threads.items[place->thread].number;
    if (number != strip->thread_number)
        add(spot, FAMILY_PLACE, 0, "", number);
    if (!place->unsure != !strip->is_unsure)
        add(spot, FAMILY_UNSURE, 0, "", !!place->unsure);
    strip->thread_number = number;
    strip->is_unsure = place->unsure;
}

static void add_heap(struct spot spot, const struct record_HEAP_FREE *change)
{
    static const char *const names[] = {HEAP_METRIC_NAME, HEAP_METRIC_NAME ": error"};
    const uint64_t values[] = {change->in_use, change->error};
    struct reel *reel = spot.reel;
    uint32_t process = reel->tracks.all.items[spot.id].process;
    uint64_t parent = reel_process_track(reel, process);
    for (size_t i = 0; change->block && i < 1u + !!change->error; i++) {
        uint64_t key = known_key(i ? KNOWN_HEAP_ERROR : KNOWN_HEAP, process);
        if (!map_get(&reel->known, key))
            map_put(&reel->known, key, reel_new_counter(reel, parent, names[i], UNIT_BYTES));
        put_value(reel, map_get(&reel->known, key), spot.time, values[i], false);
    }
}

void reel_set_hooks(struct reel *reel, uint32_t id, uint64_t time, uint32_t groups_out)
{
    if (groups_out != reel->strips[id].groups_out)
        add((struct spot){reel, id, time}, FAMILY_HOOKS, 0, "",
            (uint64_t)__builtin_popcount(groups_out));
    reel->strips[id].groups_out = groups_out;
}

void reel_add_counts(struct reel *reel, const struct event_batch *batch, const struct event *event,
                     uint64_t time)
{
    struct spot spot = {reel, batch->thread, time};
    const uint64_t *fields = batch->fields + event->id;
    switch (event->kind) {
    case EVENT_COUNTERS:
        add_reading(spot, (const struct counters_reading *)fields);
        break;
    case EVENT_VALUE:
        add_value(spot, EVENT_FIELDS(batch, event, VALUE));
        break;
    case EVENT_COST:
        add(spot, FAMILY_COST, 0, "", EVENT_FIELDS(batch, event, COST)->ticks);
        break;
    case EVENT_COST_PREDICTED:
        add(spot, FAMILY_PREDICTED, 0, "", EVENT_FIELDS(batch, event, COST_PREDICTED)->ticks);
        break;
    case EVENT_UNTRACED:
        add_of_region(spot, FAMILY_CALLS, fields[0], EVENT_FIELDS(batch, event, UNTRACED)->calls);
        break;
    case EVENT_CALLS:
        add_of_region(spot, FAMILY_CALLS, fields[0], EVENT_FIELDS(batch, event, CALLS)->calls);
        add_of_region(spot, FAMILY_CALLS_TIME, fields[0], EVENT_FIELDS(batch, event, CALLS)->ticks);
        break;
    case EVENT_LOCK_BRIEF: {
        const struct record_LOCK_BRIEF *brief = EVENT_FIELDS(batch, event, LOCK_BRIEF);
        add_of_region(spot, FAMILY_BRIEF_TIME, brief->region, brief->ticks);
        add_of_region(spot, FAMILY_BRIEF_BYTES, brief->region, brief->bytes);
        break;
    }
    case EVENT_TRAFFIC:
        add_traffic(spot, EVENT_FIELDS(batch, event, TRAFFIC));
        break;
    case EVENT_HEAP_ALLOC: // which begins with the same fields
    case EVENT_HEAP_FREE:
        add_heap(spot, EVENT_FIELDS(batch, event, HEAP_FREE));
        break;
    case TRACK_PLACE:
        add_place(spot, EVENT_FIELDS(batch, event, TRACK_PLACE));
        break;
    case EVENT_HOOKS_OUT:
    case EVENT_HOOKS_IN: {
        uint32_t bit = fields[0] < GROUP_LIMIT ? 1u << fields[0] : 0;
        uint32_t out = reel->strips[spot.id].groups_out;
        reel_set_hooks(reel, spot.id, time,
                       event->kind == EVENT_HOOKS_OUT ? out | bit : out & ~bit);
        break;
    }
    default:
        break;
    }
}

// A change before the selection shows at its start.
static void add_switch(void *state, uint32_t process, uint64_t ticks, uint64_t untraced)
{
    struct reel *reel = state;
    const struct track_choice *choice = &reel->tracks.choice;
    uint64_t parent = map_get(&reel->known, known_key(KNOWN_PROCESS, process));
    uint64_t key = known_key(KNOWN_UNTRACED, process);
    if (!parent || ticks >= choice->end)
        return;
    if (!map_get(&reel->known, key))
        map_put(&reel->known, key,
                reel_new_counter(reel, parent, "weft: functions not traced", UNIT_COUNT));
    put_value(reel, map_get(&reel->known, key),
              reel_time(reel, ticks > choice->begin ? ticks : choice->begin), untraced, false);
}

void reel_add_switches(struct reel *reel)
{
    export_count_untraced(reel->defs, add_switch, reel);
}
