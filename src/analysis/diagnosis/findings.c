// Decides which suspects are problems, and says so in plain words.
#include "analysis/diagnosis/evidence.h"
#include "analysis/diagnosis/suspects.h"

#include <ctype.h>
#include <inttypes.h>

#define MOST_FINDINGS 5
#define LEAST_SKEW 1.1 // the busiest thread over the mean: a noisy machine alone can give less
// For what any parallel run has some of: jitter, transfers and dependences.
#define LEAST_COMMON_GAIN 0.15
#define SMALL_MESSAGE_BYTES 4096
#define GOOD_EFFICIENCY 0.8

struct jury {
    struct inquiry *inquiry;
    struct report *report;
    double span;
    struct baseline baseline;
    double shared;    // the gains of the findings that share work out anew
    double explained; // those that are part of the time that even the busiest thread waits
    double halt; // of a run that hung. The calls that it hung in may pass for transfer or overhead.
};

static bool is_worth(const struct jury *jury, double gain, double least_share)
{
    return gain >= least_share * jury->span && gain * jury->inquiry->tick_s >= LEAST_GAIN_S;
}

// A sentence starts with a capital, unless it starts with a function's name.
static const char *capital(struct report *report, const char *text)
{
    return report_printf(report, "%c%s", toupper((unsigned char)*text), text + 1);
}

static void add(struct jury *jury, struct finding_row row, double gain, const char *change,
                struct instance worst)
{
    const struct inquiry *inquiry = jury->inquiry;
    row.seconds = gain * jury->baseline.tick_s;
    row.share = row.seconds / jury->baseline.run_s;
    bool is_part = inquiry->scope->begin || inquiry->scope->end != UINT64_MAX || inquiry->is_cut;
    row.text = report_printf(jury->report, "%s. %s, %s would be %s shorter (%.0f%%).", row.text,
                             change, is_part ? "this part of the run" : "the run",
                             word_seconds(row.seconds).text, 100 * row.share);
    row.thread = worst.thread;
    row.id = inquiry_thread_name(inquiry, worst.thread);
    row.begin_s = worst.thread ? (double)worst.begin * inquiry->tick_s : NAN;
    row.end_s = worst.thread ? (double)worst.end * inquiry->tick_s : NAN;
    vector_push(&jury->report->diagnosis.findings, row);
}

static struct finding_row about_topic(struct jury *jury, const char *kind, uint32_t topic)
{
    struct inquiry *inquiry = jury->inquiry;
    uint32_t owner = inquiry->activities[topic].owner;
    return (struct finding_row){.kind = kind,
                                .function = owner ? inquiry->owners.items[owner].name : NULL,
                                .at = topic_location(inquiry, topic)};
}

static bool is_work_of(const struct inquiry *inquiry, uint32_t activity, uint32_t owner)
{
    return effort_is_useful(activity_of(inquiry, activity)->effort) &&
           (owner == OWNER_ALL || inquiry->activities[activity].owner == owner);
}

static bool has_effort(const struct inquiry *inquiry, uint32_t activity, uint32_t effort)
{
    return activity_of(inquiry, activity)->effort == effort;
}

static const char *imbalance_remedy(const struct inquiry *inquiry, const struct sharing *sharing,
                                    uint32_t topic)
{
    const struct def_thread *threads = inquiry->defs->threads.items;
    double most = sharing->ticks[sharing->busiest], least_at_home = most;
    for (uint32_t thread = 1; thread < inquiry->defs->threads.count; thread++)
        if (sharing->is_peer[thread] &&
            threads[thread].process == threads[sharing->busiest].process)
            least_at_home = fmin(least_at_home, sharing->ticks[thread]);
    if (2 * (most - least_at_home) < most - sharing->ticks[sharing->idlest])
        return !inquiry->report->run.ranks
                   ? "Give the processes equal shares of this work, or smaller pieces from a queue."
                   : "Give the ranks equal shares of this work: change the decomposition, or turn "
                     "on the "
                     "program's load balancing.";
    if (activity_of(inquiry, topic)->context & CONTEXT_IN_TEAM)
        return "Use schedule(dynamic) or schedule(guided), smaller chunks, or tasks.";
    return "Hand the work out in smaller pieces, from a queue that all threads share.";
}

static const char *imbalance_text(struct jury *jury, const char *what, const struct harm *harm,
                                  const struct sharing *sharing)
{
    struct inquiry *inquiry = jury->inquiry;
    const char *busiest = evidence_thread(inquiry, sharing->busiest);
    struct word there = word_ticks(inquiry, sharing->ticks[sharing->busiest]);
    bool has_victim = harm->victim && sharing->is_peer[harm->victim] &&
                      sharing->ticks[harm->victim] < sharing->mean;
    if (!has_victim)
        return report_printf(
            jury->report, "%s takes %s on %s, but %s on %s", what, there.text, busiest,
            sharing->workers > 1 ? word_ticks(inquiry, sharing->ticks[sharing->idlest]).text
                                 : "no time",
            evidence_thread(inquiry, sharing->idlest));
    const char *victim = capital(jury->report, evidence_thread(inquiry, harm->victim));
    struct word waited = word_ticks(inquiry, harm->victim_ticks);
    if (sharing->workers == 1)
        return report_printf(jury->report, "%s waits %s for %s, which alone spends %s in %s",
                             victim, waited.text, busiest, there.text, what);
    return report_printf(jury->report, "%s waits %s for %s, because %s takes %s there and %s here",
                         victim, waited.text, busiest, what, there.text,
                         word_ticks(inquiry, sharing->ticks[harm->victim]).text);
}

// Whether the two could do each other's work, whatever it is.
static bool are_alike(const struct inquiry *inquiry, uint32_t one, uint32_t other)
{
    const struct course_thread *a = &inquiry->course.threads[one],
                               *b = &inquiry->course.threads[other];
    const struct def_thread *threads = inquiry->defs->threads.items;
    if (a->communicates || a->in_team)
        return b->communicates || b->in_team;
    return !threads[one].number == !threads[other].number &&
           threads[one].entry == threads[other].entry && a->begin < b->end && b->begin < a->end;
}

static void judge_imbalance(struct jury *jury, const struct suspect *suspect, double gain)
{
    struct inquiry *inquiry = jury->inquiry;
    WEFT_SCOPED(sharing_fini)
    struct sharing sharing = sharing_of(inquiry, inquiry->loads.items, inquiry->loads.count,
                                        suspect->scenario->activities);
    double most = sharing.ticks[sharing.busiest];
    bool moves = most - sharing.mean < gain / 2 || most < LEAST_SKEW * sharing.mean;
    bool is_all = suspect->owner == OWNER_ALL;
    if (sharing.at_once < 2 || !is_worth(jury, gain, moves ? LEAST_COMMON_GAIN : LEAST_GAIN) ||
        (is_all &&
         (gain < 2 * jury->shared || !are_alike(inquiry, sharing.busiest, sharing.idlest))))
        return;
    uint32_t topic = evidence_top_topic(inquiry, is_work_of, suspect->owner, NULL);
    uint32_t owner = inquiry->activities[topic].owner;
    struct harm harm = evidence_harm(inquiry, owner, sharing.busiest);
    struct finding_row row = about_topic(jury, moves ? "moving_imbalance" : "imbalance", topic);
    const char *what = is_all ? "The work as a whole" : evidence_function(inquiry, owner);
    row.evidence = evidence_for_owner(inquiry, owner, &harm, &sharing);
    if (is_all) {
        row.evidence =
            report_printf(jury->report, "No one function is to blame. The largest is %s. %s",
                          evidence_function(inquiry, owner), row.evidence);
        harm.victim = 0;
    }
    row.remedy = imbalance_remedy(inquiry, &sharing, topic);
    row.text = imbalance_text(jury, what, &harm, &sharing);
    if (moves) {
        row.text = report_printf(
            jury->report,
            "%s takes about %s on each of %zu threads, but a different one is late each time", what,
            word_ticks(inquiry, sharing.mean).text, sharing.peers);
        row.remedy = "Synchronise less often, or share the work out at each step. If it is even "
                     "already, see whether the threads are sharing CPUs or lack pinning.";
        jury->explained += gain;
    }
    jury->shared += gain;
    add(jury, row, gain, "Balanced", harm.worst);
}

static void judge_serial(struct jury *jury, const struct suspect *suspect, double gain)
{
    struct inquiry *inquiry = jury->inquiry;
    WEFT_SCOPED(sharing_fini)
    struct sharing sharing = sharing_of(inquiry, inquiry->loads.items, inquiry->loads.count,
                                        suspect->scenario->activities);
    if (!sharing.busiest || !is_worth(jury, gain, LEAST_GAIN))
        return;
    struct harm harm = evidence_harm(inquiry, suspect->owner, sharing.busiest);
    struct finding_row row =
        about_topic(jury, "serial", evidence_top_topic(inquiry, is_work_of, suspect->owner, NULL));
    const char *what = evidence_function(inquiry, suspect->owner);
    const char *runner = evidence_thread(inquiry, sharing.busiest);
    struct word taken = word_ticks(inquiry, sharing.ticks[sharing.busiest]);
    row.text =
        sharing.peers == 1 && 2 * harm.victim_ticks > sharing.ticks[sharing.busiest]
            ? report_printf(jury->report, "%s waits %s for %s, which alone spends %s in %s",
                            capital(jury->report, evidence_thread(inquiry, harm.victim)),
                            word_ticks(inquiry, harm.victim_ticks).text, runner, taken.text, what)
            : report_printf(jury->report, "%s spends %s in %s with no help from other threads",
                            capital(jury->report, runner), taken.text, what);
    row.evidence = evidence_for_owner(inquiry, suspect->owner, &harm, &sharing);
    row.remedy = "Run it in parallel, overlap it with other work, or do less of it.";
    jury->shared += gain;
    add(jury, row, gain, report_printf(jury->report, "Spread over %zu threads", suspect->threads),
        harm.worst);
}

static const char *lock_name(struct jury *jury, uint32_t object)
{
    const struct defs *defs = jury->inquiry->defs;
    if (object >= OBJECT_OF_WINDOW) {
        const char *name = text_or_null(defs->windows.items[object - OBJECT_OF_WINDOW].name);
        return name ? report_printf(jury->report, "the lock of the window %s", name)
                    : "a window's lock";
    }
    const struct def_object *row = &defs->objects.items[object];
    const char *type = row->type == OBJECT_CRITICAL ? "critical section" : object_word(row->type);
    return text_or_null(row->name)
               ? report_printf(jury->report, "the %s %s", type, row->name)
               : report_printf(jury->report, "the %s at 0x%" PRIx64, type, row->address);
}

static void judge_lock(struct jury *jury, const struct suspect *suspect, double gain)
{
    struct inquiry *inquiry = jury->inquiry;
    const struct spot *spot = &inquiry->spots.items[suspect->lock.spot];
    const struct last_call *unended =
        &inquiry->course.threads[suspect->lock.longest.thread].unended;
    bool is_deadlock =
        jury->halt > 0 && unended->place && suspect->lock.longest.begin >= unended->since;
    if (is_deadlock || !is_worth(jury, gain, LEAST_GAIN))
        return;
    struct waiting is = waiting_at(inquiry, spot);
    struct finding_row row = {.kind = "lock", .function = is.function, .at = is.at};
    uint32_t cause = evidence_cause(inquiry, spot);
    const char *holder = "";
    if (cause != TOPIC_UNKNOWN && effort_is_useful(activity_of(inquiry, cause)->effort)) {
        struct finding_row held = about_topic(jury, "lock", cause);
        holder = report_printf(jury->report, ", while its holder is in %s",
                               evidence_function(inquiry, inquiry->activities[cause].owner));
        row = held.function && compare_texts(held.function, is.function) ? held : row;
    }
    row.text = report_printf(jury->report, "%s wait %s for %s%s",
                             suspect->lock.object >= OBJECT_OF_WINDOW ? "Ranks" : "Threads",
                             word_ticks(inquiry, (double)suspect->lock.ticks).text,
                             lock_name(jury, suspect->lock.object), holder);
    row.evidence = report_printf(
        jury->report, "%s took %s, %s.",
        suspect->lock.count == 1
            ? "The only such wait"
            : report_printf(jury->report, "There were %s such waits. The longest",
                            word_count(suspect->lock.count).text),
        word_ticks(inquiry, (double)(suspect->lock.longest.end - suspect->lock.longest.begin)).text,
        evidence_spot(inquiry, spot));
    row.remedy =
        "Move work out of the lock, split it into several, or give each thread data of its "
        "own and combine them at the end.";
    jury->explained += gain;
    add(jury, row, gain, "Without that waiting", suspect->lock.longest);
}

// A finding on a whole effort, which points at the call that has the most of it.
static struct finding_row about_effort(struct jury *jury, const char *kind, enum effort effort)
{
    struct inquiry *inquiry = jury->inquiry;
    double ticks;
    uint32_t topic = evidence_top_topic(inquiry, has_effort, effort, &ticks);
    struct finding_row row = about_topic(jury, kind, topic);
    const char *call = inquiry->defs->regions.items[activity_of(inquiry, topic)->leaf].name;
    const char *place = row.at.line ? row.at.label : row.function;
    row.evidence =
        ticks > 0 ? report_printf(jury->report, "The most on the critical path is %s%s%s, with %s.",
                                  call, place ? " at " : "", place ? place : "",
                                  word_ticks(inquiry, ticks).text)
                  : "The calls are too short for the budget to trace.";
    return row;
}

// No edge leads through a pipe, so the critical path stays with the process that reads it. Returns
// a sentence on a process that worked far more than the path did, or NULL.
static const char *pipe_sentence(struct jury *jury)
{
    struct inquiry *inquiry = jury->inquiry;
    double computed = 0, io = 0;
    uint32_t busiest = 0;
    for (uint32_t id = 0; id < inquiry->course.activities.count; id++) {
        computed += has_effort(inquiry, id, EFFORT_COMPUTE) ? (double)inquiry->on_path[id] : 0;
        io += has_effort(inquiry, id, EFFORT_IO) ? (double)inquiry->on_path[id] : 0;
    }
    for (uint32_t thread = 1; thread < inquiry->defs->threads.count; thread++)
        if (inquiry->threads[thread].computed > inquiry->threads[busiest].computed)
            busiest = thread;
    double most = (double)inquiry->threads[busiest].computed;
    if (jury->report->run.processes < 2 || jury->report->run.ranks || io < jury->span / 2 ||
        most < 2 * computed || most < io / 4)
        return NULL;
    return report_printf(jury->report,
                         "Waiting at a pipe counts as I/O. If this is a pipeline, start with its "
                         "busiest stage: %s (%s), which computes for %s.",
                         evidence_thread(inquiry, busiest),
                         inquiry->defs->threads.items[busiest].name,
                         word_ticks(inquiry, most).text);
}

static const char *io_remedy(struct jury *jury)
{
    static const char *const for_others[] = {"poll", "select", "accept", "connect", "recv"};
    const struct inquiry *inquiry = jury->inquiry;
    uint32_t topic = evidence_top_topic(inquiry, has_effort, EFFORT_IO, NULL);
    const char *call = inquiry->defs->regions.items[activity_of(inquiry, topic)->leaf].name;
    const char *pipe = pipe_sentence(jury);
    if (pipe)
        return pipe;
    for (size_t i = 0; call && i < COUNT_OF(for_others); i++)
        if (strstr(call, for_others[i]))
            return "It waits for another process, a device or a timer. Look at that other end, or "
                   "have more requests under way at once.";
    return "Move data in larger blocks, overlap that with computing, or use faster storage.";
}

static void judge_effort(struct jury *jury, const struct suspect *suspect, double gain)
{
    bool is_io = suspect->kind == SUSPECT_IO;
    if (!is_worth(jury, gain - (is_io ? 0 : jury->halt), 2 * LEAST_GAIN))
        return;
    struct finding_row row =
        about_effort(jury, is_io ? "io" : "overhead", is_io ? EFFORT_IO : EFFORT_RUNTIME);
    row.text = report_printf(jury->report, "The critical path spends %s %s",
                             word_ticks(jury->inquiry, suspect->hope).text,
                             is_io ? "doing I/O or waiting for it"
                                   : "starting, waking and scheduling threads");
    row.remedy =
        is_io ? io_remedy(jury)
              : "Make the pieces of parallel work larger: fewer regions, tasks and hand-overs. "
                "See also that threads do not outnumber CPUs.";
    jury->explained += is_io ? 0 : gain;
    add(jury, row, gain, "If that took no time", (struct instance){0});
}

static void judge_transfer(struct jury *jury, double gain)
{
    const struct volume *sent = &jury->report->communication.messages.sent;
    if (!is_worth(jury, gain - jury->halt, LEAST_COMMON_GAIN))
        return;
    struct finding_row row = about_effort(jury, "communication", EFFORT_COMMUNICATION);
    row.text = "Communication takes time even when nobody is late";
    row.remedy = "Communicate less, or overlap it with computing through non-blocking calls. See "
                 "also that ranks do not outnumber CPUs.";
    if (sent->count) {
        row.evidence =
            report_printf(jury->report, "%s The run sent %s message%s, of %s on average.",
                          row.evidence, word_count(sent->count).text, plural(sent->count),
                          word_bytes(sent->bytes / sent->count).text);
        if (sent->bytes / sent->count < SMALL_MESSAGE_BYTES)
            row.remedy = "Combine small messages and collectives into fewer, larger ones. See also "
                         "that ranks do not outnumber CPUs.";
    }
    add(jury, row, gain, "On an ideal network", (struct instance){0});
}

// The spot at which that thread most waits for its turn, or NULL. `ticks` are all members' there.
static const struct spot *top_turn(const struct inquiry *inquiry, uint32_t thread, double *ticks)
{
    WEFT_SCOPED(memory_drop) uint64_t *sums = memory_zeroed(inquiry->spots.count + 1, sizeof *sums);
    size_t top = inquiry->spots.count;
    VECTOR_EACH (cell, &inquiry->cells) {
        enum wait_kind kind = inquiry->spots.items[cell->spot].kind;
        if (cell->thread != thread || kind >= WAIT_IDLE || kind == WAIT_JOIN || kind == WAIT_INIT ||
            kind == WAIT_LOCK)
            continue;
        sums[cell->spot] += cell->ticks;
        top = sums[cell->spot] > sums[top] ? cell->spot : top;
    }
    *ticks = 0;
    VECTOR_EACH (cell, &inquiry->cells)
        if (cell->spot == top && inquiry->threads[cell->thread].is_member)
            *ticks += (double)cell->ticks;
    return sums[top] ? &inquiry->spots.items[top] : NULL;
}

// How long a member waited, inside the phase, for ranks that were still starting up.
static double late_start(const struct inquiry *inquiry)
{
    double ticks = 0;
    VECTOR_EACH (charge, &inquiry->charges)
        if (charge->topic != TOPIC_UNKNOWN &&
            inquiry->spots.items[charge->spot].kind != WAIT_INIT &&
            wait_is_for_peer(inquiry->spots.items[charge->spot].kind) &&
            (charge->topic == ACTIVITY_STARTING ||
             has_effort(inquiry, charge->topic, EFFORT_SETUP)))
            ticks += charge->ticks;
    return ticks / fmax(1, (double)inquiry->members - 1);
}

// What is left when even the busiest thread waits, and neither a lock nor the network is why.
static void judge_chain(struct jury *jury, double ideal)
{
    struct inquiry *inquiry = jury->inquiry;
    double most = 0, waited;
    uint32_t busiest = 0;
    for (uint32_t thread = 1; thread < inquiry->defs->threads.count; thread++) {
        double own = inquiry->course.threads[thread].communicates
                         ? efficiency_uncommunicative(inquiry, thread)
                         : efficiency_useful(inquiry, thread);
        if (inquiry->threads[thread].is_member && own > most) {
            most = own;
            busiest = thread;
        }
    }
    const struct spot *top = top_turn(inquiry, busiest, &waited);
    double gain = ideal - most - jury->explained - late_start(inquiry);
    if (inquiry->members < 2 || !jury->report->diagnosis.efficiency.present || !top ||
        waited < gain / 4 || gain < jury->shared || !is_worth(jury, gain, LEAST_COMMON_GAIN))
        return;
    struct waiting is = waiting_at(inquiry, top);
    uint32_t cause = evidence_cause(inquiry, top);
    struct finding_row row = {.kind = "serialization", .function = is.function, .at = is.at};
    row.text = report_printf(jury->report, "The %s take turns instead of working at the same time",
                             inquiry->roster.ranks.count > 1 ? "ranks" : "threads");
    row.evidence = report_printf(
        jury->report, "They wait %s %s%s%s.", word_ticks(inquiry, waited).text,
        evidence_spot(inquiry, top), cause != TOPIC_UNKNOWN ? ", mostly for " : "",
        cause != TOPIC_UNKNOWN ? evidence_function(inquiry, inquiry->activities[cause].owner) : "");
    if (cause != TOPIC_UNKNOWN && inquiry->activities[cause].owner) {
        struct finding_row caused = about_topic(jury, row.kind, cause);
        row.function = caused.function;
        row.at = caused.at;
    }
    row.remedy = "Break the chain: pass results on in smaller pieces, send before computing, or "
                 "reorder the work so that each has something to do meanwhile.";
    if (top->kind == WAIT_CONDITION && is.at.module && strstr(is.at.module, "python"))
        row.remedy = "Python's global lock lets one thread run at a time. Use processes, or move "
                     "the work into code that releases it.";
    add(jury, row, gain, "If none had to wait for its turn", top->longest);
}

static const char *verdict_without_findings(struct jury *jury)
{
    const struct diagnosis_tables *tables = &jury->report->diagnosis;
    const struct efficiency_row *efficiency = &tables->efficiency;
    const char *top = "";
    VECTOR_EACH (row, &tables->critical_path) {
        if (!isfinite(row->imbalance_s) || *row->function == '(' || row->share < LEAST_GAIN)
            continue;
        top = report_printf(jury->report,
                            " To go faster, start with %s, which is %.0f%% of the critical path.",
                            row->function, 100 * row->share);
        break;
    }
    const char *pipe = pipe_sentence(jury);
    top = pipe ? report_printf(jury->report, " %s", pipe) : top;
    double span_s = jury->span * jury->inquiry->tick_s;
    if (span_s < 2 * LEAST_GAIN_S)
        return "The run is too short to judge.";
    const struct cause_row *cause = tables->causes.count ? tables->causes.items : NULL;
    if (jury->inquiry->scope->threads && cause && *cause->function != '(' &&
        cause->seconds >= LEAST_COMMON_GAIN * span_s)
        return report_printf(jury->report,
                             "The chosen threads wait %s for %s. Findings compare threads: choose "
                             "those that run it too.",
                             word_seconds(cause->seconds).text, cause->function);
    if (jury->inquiry->hides_waits)
        return report_printf(jury->report,
                             "No problem was found, but the budget left some waits unseen.%s", top);
    if (tables->summary.coverage < 0.5 &&
        (!efficiency->present || efficiency->parallel < GOOD_EFFICIENCY) &&
        (double)jury->inquiry->unseen_ticks >= LEAST_GAIN * jury->span)
        return report_printf(
            jury->report, "No problem was found, but most waits were not traced%s.%s",
            jury->report->run.tool ? " at both ends" : "; a larger --budget shows more", top);
    if (efficiency->present && efficiency->threads > 1 && efficiency->parallel < GOOD_EFFICIENCY)
        return report_printf(
            jury->report,
            "No single change would gain much, though parallel efficiency is only %.0f%%.%s",
            100 * efficiency->parallel, top);
    if (jury->report->tasks.summary.finding)
        return report_printf(
            jury->report, "No kernel thread's waiting is worth fixing, but see the tasks.%s", top);
    return report_printf(jury->report, "Healthy: no waiting is worth fixing.%s", top);
}

static int compare_findings(const void *left, const void *right)
{
    return compare_descending(((const struct finding_row *)left)->seconds,
                              ((const struct finding_row *)right)->seconds);
}

void findings_fill(struct inquiry *inquiry, const struct suspects *suspects,
                   const struct scenario *scenarios)
{
    static void (*const judges[])(struct jury *, const struct suspect *, double) = {
        [SUSPECT_IMBALANCE] = judge_imbalance, [SUSPECT_SERIAL] = judge_serial,
        [SUSPECT_LOCK] = judge_lock,           [SUSPECT_IO] = judge_effort,
        [SUSPECT_OVERHEAD] = judge_effort,
    };
    struct diagnosis_tables *tables = &inquiry->report->diagnosis;
    struct jury jury = {.inquiry = inquiry,
                        .report = inquiry->report,
                        .span = scenarios[LANE_AS_IS].span,
                        .baseline = baseline_of(inquiry, &scenarios[LANE_AS_IS])};
    struct finding_row hang;
    if (hang_find(inquiry, &hang)) {
        hang.share = hang.seconds / jury.baseline.run_s;
        jury.explained = jury.halt = hang.seconds / inquiry->tick_s;
        vector_push(&tables->findings, hang);
    }
    // The work as a whole comes last, as it is news only if no part of it explains as much.
    for (int whole = 0; whole <= 1; whole++)
        for (const struct suspect *suspect = suspects->items;
             suspect < suspects->items + suspects->count; suspect++)
            if ((suspect->owner == OWNER_ALL) == whole)
                judges[suspect->kind](&jury, suspect, jury.span - suspect->scenario->span);
    double ideal = efficiency_ideal(inquiry, scenarios);
    judge_transfer(&jury, jury.span - ideal);
    judge_chain(&jury, ideal);
    vector_sort(&tables->findings, compare_findings);
    if (tables->findings.count > MOST_FINDINGS)
        tables->findings.count = MOST_FINDINGS;
    if (!tables->findings.count)
        tables->summary.verdict = verdict_without_findings(&jury);
}
