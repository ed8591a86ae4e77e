// Metrics, parameters and samples. A running total that is read at regions' boundaries becomes a
// counter, for as long as there is room for one, and any other metric a value.
#include "format/counters.h"
#include "format/heap.h"
#include "format/row_text.h"
#include "import/otf2/reader.h"

#include <math.h>
#include <stdio.h>

#define MAX_SAMPLE_DEPTH 1024
#define NANOSECOND_EXPONENT (-9)

struct counting {
    uint64_t totals[COUNTERS_MAX]; // as last read
    uint32_t known;                // a bit for each that has been read
    struct counters_reading reading;
    bool has_reading, has_begun;
    uint64_t read_at, latest; // the time of the last reading that was put, and of this one
};

static uint32_t add_counter(struct reader *reader, const struct otf2_member *member,
                            const char *name)
{
    static const char *const generics[][2] = {
        {"PAPI_TOT_CYC", "cycles"},  {"PAPI_TOT_INS", "instructions"},
        {"PAPI_BR_INS", "branches"}, {"PAPI_BR_MSP", "branch-misses"},
        {"cycles", "cycles"},        {"instructions", "instructions"}};
    struct defs *defs = reader->defs;
    char property[32];
    snprintf(property, sizeof property, "WEFT::COUNTER_%zu", defs->counters.count);
    const char *text = anchor_property(&reader->anchor, property);
    uint32_t id = text ? row_text_add(defs, &reader->known_rows, DEFS_COUNTER, text, 0) : 0;
    struct def_counter row = {name, .modes = COUNTER_USER | COUNTER_KERNEL};
    row.is_time = !strcmp(catalog_string(&reader->catalog, member->unit), "s") &&
                  member->base == BASE_DECIMAL && (int64_t)member->exponent == NANOSECOND_EXPONENT;
    for (size_t i = 0; i < COUNT_OF(generics); i++)
        row.generic = strcmp(name, generics[i][0]) ? row.generic : generics[i][1];
    return id ? id : defs_add(defs, DEFS_COUNTER, &row);
}

static void resolve(struct lane *lane, struct otf2_member *member, const struct otf2_metric *metric)
{
    struct reader *reader = lane->reader;
    const char *name = lane_string(lane, member->name);
    bool is_total = member->mode == METRIC_ACCUMULATED_START;
    bool is_at_boundaries = metric->occurrence != METRIC_ASYNCHRONOUS;
    member->is_resolved = true;
    // Weft's export adds metrics about the measurement itself, and one that sums up other records.
    if (reader->is_weft && ((is_total && !is_at_boundaries) || strstr(name, "weft: ") == name ||
                            strstr(name, HEAP_METRIC_NAME) == name))
        return;
    if (is_total && is_at_boundaries && member->type != TYPE_DOUBLE &&
        reader->defs->counters.count <= COUNTERS_MAX)
        member->counter = add_counter(reader, member, name);
    else
        member->text = builder_text(reader->builder, name);
}

static void count(struct lane *lane, uint32_t counter, uint64_t total)
{
    struct counting *counting = lane->counting =
        lane->counting ? lane->counting : NEW(struct counting);
    uint32_t bit = 1u << counter;
    // Other tools' totals began before the trace.
    if ((counting->known & bit || lane->reader->is_detailed) && total > counting->totals[counter])
        counting->reading.counts[counter] += total - counting->totals[counter];
    counting->totals[counter] = total;
    counting->known |= bit;
    counting->has_reading = true;
    counting->latest = lane->time;
}

void metrics_flush(struct lane *lane)
{
    struct counting *counting = lane->counting;
    if (!counting || !counting->has_reading)
        return;
    uint64_t time = lane_back_to(lane, counting->latest);
    if (!lane->reader->is_detailed)
        counting->reading.ticks = counting->has_begun ? time - counting->read_at : 0;
    lane_put(lane, time, EVENT_COUNTERS, &counting->reading);
    counting->reading = (struct counters_reading){0};
    counting->has_reading = false;
    counting->has_begun = true;
    counting->read_at = time;
}

// A location of metrics alone lends them to a thread of its process.
static void put_value(struct lane *lane, uint32_t name, double value)
{
    struct record_VALUE record = {name, 0};
    memcpy(&record.bits, &value, sizeof value);
    uint32_t thread = lane->thread ? lane->thread : lane_find_thread(lane);
    if (thread)
        builder_record(lane->reader->builder, thread, lane->time, EVENT_VALUE, &record);
    else
        lane_skip(lane);
}

static double scale_of(uint64_t base, uint64_t exponent)
{
    return exponent ? pow(base == BASE_DECIMAL ? 10 : 2, (double)(int64_t)exponent) : 1;
}

static double real_of(uint64_t type, uint64_t bits)
{
    double real;
    memcpy(&real, &bits, sizeof real);
    return type == TYPE_DOUBLE ? real : type == TYPE_INT64 ? (double)(int64_t)bits : (double)bits;
}

void metrics_take(struct lane *lane, const uint64_t *fields)
{
    const struct catalog *catalog = &lane->reader->catalog;
    const struct otf2_metric *metric = CATALOG_FIND(&catalog->metrics, fields[0]);
    const struct otf2_metric *class =
        metric ? CATALOG_FIND(&catalog->metrics, metric->class_id) : NULL;
    if (!class || class->members.count != fields[1]) {
        lane_skip(lane);
        return;
    }
    struct cursor *in = &lane->event.record.body;
    VECTOR_EACH (id, &class->members) {
        uint64_t type = cursor_fixed(in, 1), bits = otf2_packed(in);
        struct otf2_member *member = CATALOG_FIND(&catalog->members, *id);
        if (in->failed) {
            otf2_file_fail(&lane->stream.file, lane->event.record.offset,
                           "the event Metric has malformed fields");
            return;
        }
        if (member && !member->is_resolved)
            resolve(lane, member, metric);
        if (member && member->counter)
            count(lane, member->counter - 1, bits);
        else if (member && member->text)
            put_value(lane, member->text,
                      real_of(type, bits) * scale_of(member->base, member->exponent));
    }
    if (lane->counting && lane_has(lane, EXTRA_RECORD)) {
        detail_fields(lane, EVENT_COUNTERS, &lane->counting->reading);
        metrics_flush(lane);
    }
}

void metrics_parameter(struct lane *lane, const uint64_t *fields)
{
    struct otf2_named *parameter = CATALOG_FIND(&lane->reader->catalog.parameters, fields[0]);
    if (!parameter) {
        lane_skip(lane);
        return;
    }
    if (!parameter->meaning)
        parameter->meaning =
            builder_text(lane->reader->builder, lane_string(lane, parameter->name));
    bool is_signed = lane->event.record.type == OTF2_ParameterInt;
    put_value(lane, parameter->meaning, real_of(is_signed ? TYPE_INT64 : TYPE_UINT64, fields[1]));
}

// Only a timer's samples stand for time.
void metrics_sample(struct lane *lane, const uint64_t *fields)
{
    struct reader *reader = lane->reader;
    const struct catalog *catalog = &reader->catalog;
    const struct otf2_context *context = CATALOG_FIND(&catalog->contexts, fields[0]);
    const struct otf2_generator *timer = CATALOG_FIND(&catalog->generators, fields[2]);
    const struct otf2_region *function = context ? region_find(lane, context->region) : NULL;
    if (!function || !timer || timer->counts_events) {
        lane_skip(lane);
        return;
    }
    uint32_t seen[MAX_SAMPLE_DEPTH] = {function->region};
    size_t count = 1;
    const struct otf2_context *caller = CATALOG_FIND(&catalog->contexts, context->parent);
    for (size_t depth = 1; caller && depth < MAX_SAMPLE_DEPTH; depth++) {
        const struct otf2_region *region = region_find(lane, caller->region);
        size_t same = 0;
        while (region && same < count && seen[same] != region->region)
            same++;
        if (region && region->region && same == count)
            LANE_PUT(lane, SAMPLE_CALLER, seen[count++] = region->region, 0);
        caller = CATALOG_FIND(&catalog->contexts, caller->parent);
    }
    double ticks = (double)timer->period * scale_of(timer->base, timer->exponent) *
                   (double)catalog->ticks_per_second;
    uint64_t period = ticks < 0x1p60 ? (uint64_t)(ticks + 0.5) : 0;
    LANE_PUT(lane, SAMPLE, function->region,
             region_source_site(reader, function->region, context->source), period, caller != NULL,
             period, 0);
}
