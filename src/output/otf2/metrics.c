// Counters, the program's values, Weft's cost, samples and whatever was only added up, as metrics.
// All but the program's values are running totals of one location.
#include "format/heap.h"
#include "output/otf2/lane.h"

#define MAX_MEMBERS (COUNTERS_MAX + 1)
#define MAX_SAMPLE_DEPTH 1024

enum family {
    FAMILY_COUNTERS,
    FAMILY_VALUE,
    FAMILY_COST,
    FAMILY_PREDICTED,
    FAMILY_SAMPLED,
    FAMILY_HOOKS,
    FAMILY_CALLS,
    FAMILY_TIMED_CALLS,
    FAMILY_BRIEF,
    FAMILY_TRAFFIC,
    FAMILY_PLACE,
    FAMILY_HEAP,
};

enum unit {
    UNIT_COUNT,
    UNIT_BYTES,
    UNIT_TICKS, // written as nanoseconds
    UNIT_NANOSECONDS,
};

struct member {
    const char *name, *description;
    enum unit unit;
    OTF2_MetricType type;
};

struct metric {
    enum family family;
    uint64_t subject;
    const char *of; // follows the name of each member; may be NULL
    size_t count;
    struct member members[MAX_MEMBERS];
};

// Each value holds until the next.
static bool is_level(enum family family)
{
    return family == FAMILY_HOOKS || family == FAMILY_PLACE;
}

static OTF2_MetricMemberRef define_member(struct archive *archive, const struct metric *metric,
                                          const struct member *member)
{
    static const char *const units[] = {
        [UNIT_COUNT] = "#", [UNIT_BYTES] = "bytes", [UNIT_TICKS] = "s", [UNIT_NANOSECONDS] = "s"};
    bool is_value = metric->family == FAMILY_VALUE;
    OTF2_MetricMode mode = is_value || metric->family == FAMILY_HEAP ? OTF2_METRIC_ABSOLUTE_POINT
                           : is_level(metric->family)                ? OTF2_METRIC_ABSOLUTE_NEXT
                                                      : OTF2_METRIC_ACCUMULATED_START;
    OTF2_StringRef name =
        string_printf(archive, "%s%s", member->name, metric->of ? metric->of : "");
    OTF2_StringRef description = string_ref(archive, member->description);
    OTF2_StringRef unit = string_ref(archive, is_value ? "" : units[member->unit]);
    OTF2_GlobalDefWriter_WriteMetricMember(
        archive->definitions, archive->metric_members, name, description, member->type, mode,
        is_value ? OTF2_TYPE_DOUBLE : OTF2_TYPE_UINT64, OTF2_BASE_DECIMAL,
        member->unit >= UNIT_TICKS ? -9 : 0, unit);
    return archive->metric_members++;
}

static OTF2_MetricRef metric_ref(struct archive *archive, const struct metric *metric)
{
    uint64_t key = (uint64_t)metric->family << 32 | metric->subject;
    uint32_t ref = ref_get(&archive->metrics, key);
    if (ref != NO_REF)
        return ref;
    OTF2_MetricMemberRef members[MAX_MEMBERS];
    for (size_t i = 0; i < metric->count; i++)
        members[i] = define_member(archive, metric, &metric->members[i]);
    ref = ref_put(&archive->metrics, key, archive->metrics.count);
    OTF2_GlobalDefWriter_WriteMetricClass(
        archive->definitions, ref, (uint8_t)metric->count, members,
        metric->family == FAMILY_COUNTERS ? OTF2_METRIC_SYNCHRONOUS : OTF2_METRIC_ASYNCHRONOUS,
        OTF2_RECORDER_KIND_CPU);
    return ref;
}

static uint64_t *totals_of(struct lane *lane, OTF2_MetricRef ref, size_t count)
{
    uint32_t at = ref_get(&lane->sums, ref);
    if (at == NO_REF) {
        at = ref_put(&lane->sums, ref, lane->totals.count);
        vector_extend(&lane->totals, at + count);
        vector_push(&lane->archive->recorders,
                    (struct recorder){ref, lane->archive->threads[lane->thread].location});
    }
    return &lane->totals.items[at];
}

static uint64_t nanoseconds(const struct archive *archive, uint64_t ticks)
{
    double ns = 1e9 * defs_seconds_per_tick(archive->defs) * (double)ticks + 0.5;
    return ns < 0x1p64 ? (uint64_t)ns : UINT64_MAX;
}

static void write_metric(struct lane *lane, const struct metric *metric, const uint64_t *amounts)
{
    bool is_absolute =
        metric->family == FAMILY_VALUE || metric->family == FAMILY_HEAP || is_level(metric->family);
    OTF2_MetricRef ref = metric_ref(lane->archive, metric);
    uint64_t *totals = totals_of(lane, ref, metric->count);
    OTF2_Type types[MAX_MEMBERS];
    OTF2_MetricValue values[MAX_MEMBERS];
    for (size_t i = 0; i < metric->count; i++) {
        totals[i] = amounts[i] + (is_absolute ? 0 : totals[i]);
        types[i] = metric->family == FAMILY_VALUE ? OTF2_TYPE_DOUBLE : OTF2_TYPE_UINT64;
        values[i].unsigned_int = metric->members[i].unit == UNIT_TICKS
                                     ? nanoseconds(lane->archive, totals[i])
                                     : totals[i];
    }
    OTF2_EvtWriter_Metric(AT(lane), ref, (uint8_t)metric->count, types, values);
}

static void write_one(struct lane *lane, enum family family, uint64_t subject, struct member member,
                      uint64_t amount)
{
    write_metric(lane, &(struct metric){family, subject, NULL, 1, {member}}, &amount);
}

static void note_reading(struct lane *lane, const struct counters_reading *reading)
{
    for (size_t i = 0; i < COUNTERS_MAX; i++)
        lane->counted.counts[i] += reading->counts[i];
    lane->counted.ticks += reading->ticks;
    lane->counted.paused += reading->paused;
    lane->counted.own += reading->own;
    lane->counted.enabled_ns += reading->enabled_ns;
    lane->counted.missed_ns += reading->missed_ns;
    lane->has_reading = true;
}

void metric_write_reading(struct lane *lane)
{
    if (!lane->has_reading)
        return;
    const struct defs *defs = lane->archive->defs;
    struct metric metric = {.family = FAMILY_COUNTERS};
    uint64_t amounts[MAX_MEMBERS];
    for (; metric.count + 1 < defs->counters.count && metric.count < COUNTERS_MAX; metric.count++) {
        const struct def_counter *row = &defs->counters.items[metric.count + 1];
        amounts[metric.count] = lane->counted.counts[metric.count];
        metric.members[metric.count] = (struct member){
            row->name, "As counted, with Weft's own part",
            row->is_time ? UNIT_NANOSECONDS : UNIT_COUNT,
            row->source == COUNTER_FROM_RUSAGE ? OTF2_METRIC_TYPE_RUSAGE : OTF2_METRIC_TYPE_OTHER};
    }
    amounts[metric.count] = lane->counted.missed_ns;
    metric.members[metric.count++] =
        (struct member){"weft: time not counted", "CPU time in which others had the counters",
                        .unit = UNIT_NANOSECONDS};
    memset(lane->counted.counts, 0, sizeof lane->counted.counts); // the metric has these
    detail_add_record(lane->archive, EVENT_COUNTERS, (const uint64_t *)&lane->counted);
    write_metric(lane, &metric, amounts);
    lane->counted = (struct counters_reading){0};
    lane->has_reading = false;
}

// OTF2 forbids its own record of a sample in a trace that has Enter and Leave.
static void write_sample(struct lane *lane, const struct record_SAMPLE *sample)
{
    OTF2_CallingContextRef context = NO_REF;
    struct archive *archive = lane->archive;
    while (lane->callers.count) {
        uint32_t caller = lane->callers.items[--lane->callers.count];
        context = context_ref(archive, context, region_ref(archive, caller, false), NO_REF);
    }
    OTF2_RegionRef function = region_ref(archive, (uint32_t)sample->function, false);
    context = context_ref(archive, context, function, source_ref(archive, sample->site));
    OTF2_AttributeList_AddCallingContextRef(lane->archive->attributes, ATTRIBUTE_STACK, context);
    write_one(lane, FAMILY_SAMPLED, 0,
              (struct member){"weft: sampled time", "The CPU time that the samples stand for",
                              .unit = UNIT_TICKS},
              sample->ticks);
}

static void write_calls(struct lane *lane, enum family family, uint64_t region, uint64_t calls,
                        uint64_t ticks)
{
    struct archive *archive = lane->archive;
    struct metric metric = {
        family,
        archive->regions[region].same,
        archive->defs->regions.items[region].name,
        family == FAMILY_TIMED_CALLS ? 2 : 1,
        {{"untraced calls: ", "Calls and failed polls that have no events", .unit = UNIT_COUNT},
         {"untraced time: ", "The time in those calls", .unit = UNIT_TICKS}}};
    archive->omitted[OMITTED_CALLS] += calls;
    write_metric(lane, &metric, (const uint64_t[]){calls, ticks});
}

static void write_brief(struct lane *lane, const struct record_LOCK_BRIEF *brief)
{
    struct metric metric = {
        FAMILY_BRIEF,
        lane->archive->regions[brief->region].same,
        lane->archive->defs->regions.items[brief->region].name,
        2,
        {{"untraced waiting: ", "The time in short calls that have no events", .unit = UNIT_TICKS},
         {"untraced bytes: ", "What those calls read or wrote", .unit = UNIT_BYTES}}};
    write_metric(lane, &metric, (const uint64_t[]){brief->ticks, brief->bytes});
}

static void write_traffic(struct lane *lane, const struct record_TRAFFIC *traffic)
{
    if (!traffic_describe(traffic))
        return;
    bool inner = traffic->inner;
    struct metric metric = {
        FAMILY_TRAFFIC,
        2 * traffic->kind + inner,
        traffic_describe(traffic),
        2,
        {{"untraced ", "Operations of the calls that have no events", .unit = UNIT_COUNT},
         {"bytes of untraced ", "What those operations moved", .unit = UNIT_BYTES}}};
    write_metric(lane, &metric, (const uint64_t[]){traffic->count, traffic->bytes});
}

void metric_write_hooks(struct lane *lane, uint32_t groups_out)
{
    if (groups_out == lane->groups_out)
        return;
    lane->archive->omitted[OMITTED_GAPS] +=
        (uint64_t)__builtin_popcount(groups_out & ~lane->groups_out);
    lane->groups_out = groups_out;
    write_one(lane, FAMILY_HOOKS, 0,
              (struct member){"weft: hooks out", "Groups of calls that are not even counted",
                              .unit = UNIT_COUNT},
              (uint64_t)__builtin_popcount(lane->groups_out));
}

static void write_turn(struct lane *lane, uint64_t group, bool goes_out)
{
    uint32_t bit = group < GROUP_LIMIT ? 1u << group : 0;
    metric_write_hooks(lane, goes_out ? lane->groups_out | bit : lane->groups_out & ~bit);
}

static void write_place(struct lane *lane, const struct record_TRACK_PLACE *place)
{
    static const struct metric metric = {
        FAMILY_PLACE,
        0,
        NULL,
        2,
        {{"weft: task's thread", "The number of the kernel thread that it last came in on",
          .unit = UNIT_COUNT},
         {"weft: task unsure", "1 while its switches may go unseen", .unit = UNIT_COUNT}}};
    write_metric(lane, &metric,
                 (const uint64_t[]){lane->archive->defs->threads.items[place->thread].number,
                                    place->unsure});
}

// Other threads change it too, so a value holds for its moment only.
static void write_heap(struct lane *lane, const struct record_HEAP_FREE *change)
{
    static const struct metric metric = {
        FAMILY_HEAP,
        0,
        NULL,
        2,
        {{HEAP_METRIC_NAME, "By the whole process", .unit = UNIT_BYTES},
         {HEAP_METRIC_NAME ": error", "Half its 95% interval; 0 while it is exact",
          .unit = UNIT_BYTES}}};
    write_metric(lane, &metric, (const uint64_t[]){change->in_use, change->error});
}

void metric_write(struct lane *lane, const struct event_batch *batch, const struct event *event)
{
    switch (event->kind) {
    case EVENT_COUNTERS:
        note_reading(lane, (const struct counters_reading *)(batch->fields + event->id));
        break;
    case EVENT_VALUE: {
        const struct record_VALUE *value = EVENT_FIELDS(batch, event, VALUE);
        const char *name = value->name ? lane->archive->defs->texts.items[value->name].text : "";
        write_one(lane, FAMILY_VALUE, value->name,
                  (struct member){name, "Reported by the program", .type = OTF2_METRIC_TYPE_USER},
                  value->bits);
        break;
    }
    case EVENT_COST:
        write_one(lane, FAMILY_COST, 0,
                  (struct member){"weft: observed cost", "An estimate of the time that Weft added",
                                  .unit = UNIT_TICKS},
                  EVENT_FIELDS(batch, event, COST)->ticks);
        break;
    case EVENT_COST_PREDICTED:
        write_one(lane, FAMILY_PREDICTED, 0,
                  (struct member){"weft: predicted cost", "The time that Weft had expected to add",
                                  .unit = UNIT_TICKS},
                  EVENT_FIELDS(batch, event, COST_PREDICTED)->ticks);
        break;
    case EVENT_SAMPLE_CALLER:
        if (lane->callers.count < MAX_SAMPLE_DEPTH)
            vector_push(&lane->callers,
                        (uint32_t)EVENT_FIELDS(batch, event, SAMPLE_CALLER)->function);
        break;
    case EVENT_SAMPLE:
        write_sample(lane, EVENT_FIELDS(batch, event, SAMPLE));
        break;
    case EVENT_UNTRACED: {
        const struct record_UNTRACED *sum = EVENT_FIELDS(batch, event, UNTRACED);
        write_calls(lane, FAMILY_CALLS, sum->region, sum->calls, 0);
        break;
    }
    case EVENT_CALLS: {
        const struct record_CALLS *sum = EVENT_FIELDS(batch, event, CALLS);
        write_calls(lane, FAMILY_TIMED_CALLS, sum->region, sum->calls, sum->ticks);
        break;
    }
    case EVENT_LOCK_BRIEF:
        write_brief(lane, EVENT_FIELDS(batch, event, LOCK_BRIEF));
        break;
    case EVENT_TRAFFIC:
        write_traffic(lane, EVENT_FIELDS(batch, event, TRAFFIC));
        break;
    case EVENT_HEAP_ALLOC: // which begins with the same fields
    case EVENT_HEAP_FREE:
        if (EVENT_FIELDS(batch, event, HEAP_FREE)->block)
            write_heap(lane, EVENT_FIELDS(batch, event, HEAP_FREE));
        break;
    case TRACK_PLACE:
        write_place(lane, EVENT_FIELDS(batch, event, TRACK_PLACE));
        break;
    case EVENT_HOOKS_OUT:
    case EVENT_HOOKS_IN:
        write_turn(lane, batch->fields[event->id], event->kind == EVENT_HOOKS_OUT);
        break;
    default:
        break;
    }
}

void metrics_define_recorders(struct archive *archive)
{
    VECTOR_EACH (recorder, &archive->recorders)
        OTF2_GlobalDefWriter_WriteMetricClassRecorder(
            archive->definitions, recorder->metric,
            archive->locations.items[recorder->location].id);
}
