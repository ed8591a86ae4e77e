// The run as a whole: its processes, how it ended, and the notes.
#include "analysis/pass.h"

#include <inttypes.h>
#include <time.h>
#include <xxhash.h>

#define NOTABLE_PAUSE_SHARE 0.02 // of all thread time
#define NOTABLE_UNTRACED_SHARE 0.05
#define NOTABLE_PAUSE_OF_WAITS 0.1

struct ending ending_of(const struct report *report, uint64_t ending, uint64_t status)
{
    switch (ending) {
    case ENDING_EXITED:
        return (struct ending){"exited", (int64_t)status, UNKNOWN};
    case ENDING_SIGNALED:
        return (struct ending){"signaled", UNKNOWN, status ? (int64_t)status : UNKNOWN};
    case ENDING_REPLACED:
        return (struct ending){"replaced", UNKNOWN, UNKNOWN};
    case ENDING_DETACHED:
        return (struct ending){"detached", UNKNOWN, UNKNOWN};
    default:
        return (struct ending){report->run.live ? "running" : "unknown", UNKNOWN, UNKNOWN};
    }
}

static void add_process(struct analysis *analysis, size_t id, uint64_t threads)
{
    const struct defs *defs = analysis->defs;
    const struct def_process *process = &defs->processes.items[id];
    struct ending ending = ending_of(analysis->report, process->ending, process->status);
    struct process_row row = {
        .pid = (int64_t)process->pid,
        .parent_pid =
            process->parent ? (int64_t)defs->processes.items[process->parent].pid : UNKNOWN,
        .exit_status = ending.exit_status,
        .signal = ending.signal,
        .of = roster_name(&analysis->roster, id),
        .host = host_of_process(defs, id),
        .name = process->name,
        .command = process->command,
        .ending = ending.word,
        .threads = threads,
        .begin_s = seconds(analysis, process->begin),
        .end_s = process->end ? seconds(analysis, process->end) : NAN,
        .time = analysis->process_times[id],
    };
    vector_push(&analysis->report->processes, row);
}

// An exec begins a new image, but no new process, and its first thread is no new thread.
static void add_processes(struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    struct run_row *run = &analysis->report->run;
    uint64_t *threads = memory_zeroed(defs->processes.count, sizeof *threads);
    for (size_t id = 1; id < defs->threads.count; id++)
        threads[defs->threads.items[id].process]++;
    run->threads = defs->threads.count - 1;

    struct map latest_image = {0};
    for (size_t id = 1; id < defs->processes.count; id++) {
        const char *host = defs->processes.items[id].host;
        uint64_t pid = XXH3_64bits_withSeed(host, strlen(host), defs->processes.items[id].pid);
        uint64_t before = map_get(&latest_image, pid);
        bool continues = before && defs->processes.items[before].ending == ENDING_REPLACED;
        map_put(&latest_image, pid, id);
        run->processes += !continues;
        run->attached |= defs->processes.items[id].attached;
        run->threads -= continues && threads[before] && threads[id];
        if (analysis->processes[id])
            add_process(analysis, id, threads[id]);
    }
    map_fini(&latest_image);
    free(threads);
}

static const char *date_text(struct report *report, uint64_t unix_ns)
{
    time_t when = (time_t)(unix_ns / 1000000000);
    struct tm parts;
    char text[40];
    if (!unix_ns || !gmtime_r(&when, &parts) || !strftime(text, sizeof text, "%FT%TZ", &parts))
        return NULL;
    return report_keep(report, memory_text(text));
}

static void note_missed_regions(struct analysis *analysis)
{
    for (size_t id = 1; analysis->scope->regions && id < analysis->defs->regions.count; id++) {
        const struct subject *subject = subject_of(analysis, id);
        if (analysis->scope->regions[id] && (subject->limited || subject->cut)) {
            report_note(analysis->report, NOTE_MISSING,
                        report_printf(analysis->report,
                                      "not every call of %s was traced, and the selection lacks "
                                      "the time inside the others",
                                      subject->row.label));
            return;
        }
    }
}

// A note should not speak of 0.000 s.
static double at_least_1_ms(double time_s)
{
    return fmax(time_s, 0.001);
}

// A paused thread keeps its locks and is late for its barriers, which the others take for waiting.
static void note_pauses(struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    struct {
        double threads, paused_s, waited_s;
    } *processes = memory_zeroed(defs->processes.count, sizeof *processes);
    double measured_s = 0, paused_s = 0, waited_s = 0, caused_s = 0;
    TABLE_EACH (thread, analysis->whole, threads) {
        if (map_get(&analysis->helpers, thread->thread))
            continue;
        const uint64_t states[] = STATES_OF(thread);
        for (size_t state = 0; state < STATE_LIMIT; state++)
            measured_s += seconds(analysis, states[state]);
        uint64_t id = defs->threads.items[thread->thread].process;
        processes[id].threads += (double)thread->count;
        processes[id].paused_s +=
            seconds(analysis, thread->tool) - seconds(analysis, thread->tool_alone);
        processes[id].waited_s += seconds(analysis, thread->sync);
    }
    for (size_t id = 0; id < defs->processes.count; id++) {
        paused_s += processes[id].paused_s;
        waited_s += processes[id].waited_s;
        caused_s +=
            fmin(processes[id].paused_s * (processes[id].threads - 1), processes[id].waited_s);
    }
    free(processes);
    if (caused_s > NOTABLE_PAUSE_SHARE * measured_s && caused_s > NOTABLE_PAUSE_OF_WAITS * waited_s)
        report_note(analysis->report, NOTE_MISSING,
                    report_printf(analysis->report,
                                  "Weft paused threads for %.3f s while others ran, which may have "
                                  "caused up to %.3f s of the run's %.3f s of waiting",
                                  at_least_1_ms(paused_s), caused_s, waited_s));
}

// Keeps the order within each level.
static void put_gravest_first(struct report *report)
{
    size_t count = report->notes.count;
    for (int level = NOTE_LOST; level >= NOTE_INFO; level--)
        for (size_t i = 0; i < count; i++) {
            struct note_row note = report->notes.items[i];
            if (note.rank == (unsigned)level)
                vector_push(&report->notes, note);
        }
    if (count)
        memmove(report->notes.items, report->notes.items + count, count * sizeof(struct note_row));
    report->notes.count = count;
}

struct roll { // some subjects, and the most called of them
    const struct function_row *first;
    size_t count;
};

static void roll_add(struct roll *roll, const struct function_row *row)
{
    roll->count++;
    if (!roll->first || row->figures.calls > roll->first->figures.calls)
        roll->first = row;
}

static const char *roll_text(struct report *report, struct roll roll)
{
    if (roll.count == 1)
        return roll.first->label;
    return report_printf(report, "%s and %zu more", roll.first->label, roll.count - 1);
}

// Functions on threads too brief to be sampled are not worth a warning, unless they are many.
static void note_limited(struct analysis *analysis)
{
    struct report *report = analysis->report;
    struct roll sampled = {0}, unsampled = {0}, out = {0};
    double excess_s = 0;
    VECTOR_EACH (subject, &analysis->subjects) {
        const struct figures *figures = &subject->row.figures;
        excess_s += subject->correction.excess * analysis->tick_s;
        if (subject->unseen.lacking && !analysis->scope->cuts_threads)
            roll_add(&out, &subject->row);
        if (subject->correction.weight > 0)
            roll_add(figures->sample_coverage >= FULL_COVERAGE ? &sampled : &unsampled,
                     &subject->row);
    }
    if (unsampled.count)
        report_note(report,
                    excess_s > NOTABLE_UNTRACED_SHARE * report->time.measured_s ? NOTE_MISSING
                                                                                : NOTE_INFO,
                    report_printf(report,
                                  "the budget did not trace every call of %s, and %s, so up to "
                                  "%.3f s of that time counts as the callers'; --budget off "
                                  "traces every call",
                                  roll_text(report, unsampled),
                                  report->sampling.samples
                                      ? "samples do not cover all of the threads' running time"
                                      : "there are no samples",
                                  at_least_1_ms(excess_s)));
    if (out.count)
        report_note(report, NOTE_INFO,
                    report_printf(report,
                                  "for a time the budget could not even count the calls of %s; "
                                  "'weft report --show cost' says for how long",
                                  roll_text(report, out)));
    if (sampled.count)
        report_note(report, NOTE_INFO,
                    report_printf(report,
                                  "the budget did not trace every call of %s, so those times are "
                                  "estimates from samples",
                                  roll_text(report, sampled)));
}

static void note_untraced(struct analysis *analysis)
{
    struct report *report = analysis->report;
    const struct function_row *most = NULL;
    double most_s = NOTABLE_UNTRACED_SHARE * report->time.measured_s;
    bool any = false;
    VECTOR_EACH (subject, &analysis->subjects) {
        // These are only counted under any budget.
        bool is_instant =
            subject->region->model == MODEL_TASKS || subject->region->group == GROUP_ONCE;
        any |= subject->region->role != ROLE_FUNCTION && !is_instant &&
               subject->row.figures.untraced_calls > subject->row.figures.summed_calls;
        if (subject->row.figures.untraced_s > most_s) {
            most = &subject->row;
            most_s = most->figures.untraced_s;
        }
    }
    if (most)
        report_note(report, NOTE_MISSING,
                    report_printf(report,
                                  "%.3f s in hot, short calls of %s counts as the callers' self "
                                  "time; --budget off traces every call",
                                  most_s, most->label));
    else if (any)
        report_note(
            report, NOTE_INFO,
            "some hot, short calls into runtimes were counted but not traced, so their time "
            "counts as the caller's; --budget off traces them all");
}

static void add_notes(struct analysis *analysis)
{
    struct report *report = analysis->report;
    const struct defs *defs = analysis->defs;
    for (size_t id = 1; id < defs->notes.count; id++) {
        uint64_t level = defs->notes.items[id].level;
        report_note(report, level < NOTE_LOST ? level : NOTE_LOST, defs->notes.items[id].text);
        report->run.totals_complete &= level < NOTE_LOST;
    }
    note_missed_regions(analysis);
    note_limited(analysis);
    note_pauses(analysis);
    note_untraced(analysis);
    if (report->skipped.count)
        report_note(report, NOTE_INFO,
                    report_printf(
                        report,
                        "%zu function%s could not be probed; 'weft report --show probes' says why",
                        report->skipped.count, report->skipped.count == 1 ? "" : "s"));
    put_gravest_first(report);
}

void pass_run(struct analysis *analysis)
{
    struct report *report = analysis->report;
    const struct def_run *run = defs_run(analysis->defs);
    struct ending ending = ending_of(report, run->ending, run->status);
    report->run = (struct run_row){
        .command = text_or_null(run->command),
        .directory = text_or_null(run->directory),
        .host = text_or_null(run->host),
        .cpu = text_or_null(run->cpu),
        .weft_version = text_or_null(run->weft_version),
        .tool = text_or_null(run->tool),
        .started = date_text(report, run->started_unix_ns),
        .ending = ending.word,
        .exit_status = ending.exit_status,
        .signal = ending.signal,
        .wall_s = seconds(analysis, run->end),
        .profile_only = run->totals_only,
        .live = report->run.live,
        .events_until_s =
            run->events_until && !run->totals_only ? seconds(analysis, run->events_until) : NAN,
        .events = run->events,
        .ranks = analysis->roster.ranks.count,
        .hosts = analysis->roster.hosts,
        .helper_threads = analysis->helpers.count,
        .totals_complete =
            run->finished && run->ending != ENDING_SIGNALED && analysis->roster.is_sound,
    };
    add_processes(analysis);
    add_notes(analysis);
    report->run.complete = report->run.totals_complete && (!run->events_until || run->totals_only);
}
