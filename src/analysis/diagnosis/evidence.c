#include "analysis/diagnosis/evidence.h"

#include <inttypes.h>

#define LEAST_CALLER_SHARE 0.7 // of the excess
#define LEAST_LINE_SHARE 0.2   // of the function's samples

const char *evidence_thread(struct inquiry *inquiry, uint32_t thread)
{
    return thread_in_words(inquiry->report, inquiry_thread_name(inquiry, thread),
                           inquiry->course.threads[thread].in_team);
}

const char *evidence_function(struct inquiry *inquiry, uint32_t owner)
{
    const char *name = inquiry->owners.items[owner].name;
    VECTOR_EACH (row, &inquiry->report->functions)
        if (row->under && !strcmp(row->name, name))
            return report_printf(inquiry->report, "%s (under %s)", name, row->under);
    return owner == OWNER_UNNAMED ? "code outside any probed function" : name;
}

const char *evidence_spot(struct inquiry *inquiry, const struct spot *spot)
{
    struct waiting is = waiting_at(inquiry, spot);
    const char *place = is.at.line ? is.at.label : is.function;
    if (spot->kind == WAIT_IDLE)
        return "as idle threads";
    return report_printf(inquiry->report, "in %s%s%s", is.call ? is.call : is.kind,
                         place ? " at " : "", place ? place : "");
}

uint32_t evidence_top_topic(const struct inquiry *inquiry, activity_test *test, uint32_t argument,
                            double *ticks)
{
    size_t count = inquiry->course.activities.count;
    WEFT_SCOPED(memory_drop) uint64_t *sums = memory_zeroed(count, sizeof *sums);
    uint32_t top = 0;
    for (uint32_t id = 0; id < count; id++) {
        uint32_t topic = inquiry->activities[id].topic;
        if (!test(inquiry, id, argument))
            continue;
        sums[topic] += inquiry->on_path[id];
        top = sums[topic] > sums[top] ? topic : top;
    }
    if (ticks)
        *ticks = (double)sums[top];
    return top;
}

static size_t largest_of(const double *values, size_t count)
{
    size_t top = 0;
    for (size_t i = 1; i < count; i++)
        top = values[i] > values[top] ? i : top;
    return top;
}

struct harm evidence_harm(const struct inquiry *inquiry, uint32_t owner, uint32_t spared)
{
    size_t threads = inquiry->defs->threads.count;
    WEFT_SCOPED(memory_drop)
    double *by_spot = memory_zeroed(inquiry->spots.count + 1, sizeof(double));
    WEFT_SCOPED(memory_drop) double *by_thread = memory_zeroed(threads, sizeof(double));
    struct harm harm = {0};
    VECTOR_EACH (charge, &inquiry->charges) {
        if (charge->topic == TOPIC_UNKNOWN || inquiry->activities[charge->topic].owner != owner ||
            inquiry->spots.items[charge->spot].kind > WAIT_UNKNOWN ||
            inquiry->spots.items[charge->spot].kind == WAIT_JOIN)
            continue;
        const struct instance *worst = &inquiry->worst[charge->topic];
        harm.ticks += charge->ticks;
        harm.direct += charge->direct;
        by_spot[charge->spot] += charge->ticks;
        if (worst->end - worst->begin > harm.worst.end - harm.worst.begin)
            harm.worst = *worst;
    }
    VECTOR_EACH (debit, &inquiry->debits)
        if (inquiry->activities[debit->topic].owner == owner && debit->thread != spared)
            by_thread[debit->thread] += debit->suffered;
    harm.victim = (uint32_t)largest_of(by_thread, threads);
    harm.victim_ticks = by_thread[harm.victim];
    harm.spot =
        harm.ticks > 0 ? &inquiry->spots.items[largest_of(by_spot, inquiry->spots.count)] : NULL;
    harm.spot_ticks = harm.spot ? by_spot[harm.spot - inquiry->spots.items] : 0;
    return harm;
}

// A helper that many functions call is better known by the one under which it is uneven.
static const char *caller_sentence(struct inquiry *inquiry, uint32_t owner,
                                   const struct sharing *sharing)
{
    const struct owner *row = &inquiry->owners.items[owner];
    size_t regions = inquiry->defs->regions.count;
    WEFT_SCOPED(memory_drop) double *excess = memory_zeroed(regions, sizeof(double));
    double total = 0;
    uint32_t idlest = sharing->idlest == sharing->busiest ? 0 : sharing->idlest;
    for (size_t i = row->first_load; i < row->first_load + row->loads; i++) {
        const struct load *load = &inquiry->loads.items[i];
        double sign = load->thread == sharing->busiest ? 1 : load->thread == idlest ? -1 : 0;
        excess[activity_of(inquiry, load->activity)->caller] += sign * (double)load->ticks;
        total += sign * (double)load->ticks;
    }
    size_t caller = largest_of(excess, regions);
    const char *name = inquiry->defs->regions.items[caller].name;
    if (!caller || total <= 0 || excess[caller] < LEAST_CALLER_SHARE * total ||
        !strcmp(name, row->name) || is_outlined(name))
        return "";
    return report_printf(inquiry->report, " It is called from %s.", name);
}

static const char *line_sentence(struct inquiry *inquiry, const char *function)
{
    const struct sample_row *top = NULL;
    double total_s = 0;
    VECTOR_EACH (line, &inquiry->report->sampled_lines) {
        if (compare_texts(line->name, function) != 0)
            continue;
        total_s += line->self.time_s;
        top = !top || line->self.time_s > top->self.time_s ? line : top;
    }
    if (!top || !top->at.file || !top->at.line || top->self.time_s < LEAST_LINE_SHARE * total_s)
        return "";
    return report_printf(inquiry->report, " Its hottest line is %s:%" PRIu64 ".",
                         basename(top->at.file), top->at.line);
}

const char *evidence_for_owner(struct inquiry *inquiry, uint32_t owner, const struct harm *harm,
                               const struct sharing *sharing)
{
    struct report *report = inquiry->report;
    const char *name = inquiry->owners.items[owner].name, *waits = "";
    double on_path_s = 0;
    VECTOR_EACH (row, &report->diagnosis.critical_path)
        on_path_s += row->function == name ? row->seconds : 0;
    if (harm->spot)
        waits = report_printf(report, " and causes %s of waiting, %s %s",
                              word_ticks(inquiry, harm->ticks).text,
                              2 * harm->spot_ticks > harm->ticks ? "mostly" : "above all",
                              evidence_spot(inquiry, harm->spot));
    return report_printf(report, "It is %s of the critical path%s.%s%s",
                         word_seconds(on_path_s).text, waits,
                         caller_sentence(inquiry, owner, sharing), line_sentence(inquiry, name));
}

uint32_t evidence_cause(const struct inquiry *inquiry, const struct spot *spot)
{
    const struct charge *top = NULL;
    VECTOR_EACH (charge, &inquiry->charges)
        if (&inquiry->spots.items[charge->spot] == spot && charge->topic > ACTIVITY_STARTING &&
            (!top || charge->ticks > top->ticks))
            top = charge;
    return top ? top->topic : TOPIC_UNKNOWN;
}
