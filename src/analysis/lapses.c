#include "analysis/lapses.h"

static unsigned flows_of_groups(uint32_t groups)
{
    return (groups >> GROUP_MESSAGE & 1 ? FLOW_MESSAGES : 0) |
           (groups >> GROUP_COLLECTIVE & 1 ? FLOW_COLLECTIVES : 0) |
           (groups >> GROUP_RMA & 1 ? FLOW_ACCESSES : 0);
}

// A sum has no moment of its own that a selection could test.
static void mark_sums(struct analysis *analysis)
{
    struct lapses *lapses = analysis->lapses;
    TABLE_EACH (row, analysis->whole, channels)
        lapses[row->process].in_scope |= channel_untraced(row) ? FLOW_MESSAGES : 0;
    TABLE_EACH (row, analysis->whole, collectives)
        lapses[row->process].in_scope |= row->count != row->traced ? FLOW_COLLECTIVES : 0;
    TABLE_EACH (row, analysis->whole, accesses)
        lapses[row->process].in_scope |= row->count != row->traced ? FLOW_ACCESSES : 0;
}

static void note_turns(struct analysis *analysis, unsigned flows)
{
    static const char *const what[] = {"",
                                       "messages",
                                       "collectives",
                                       "messages and collectives",
                                       "one-sided accesses",
                                       "messages and one-sided accesses",
                                       "collectives and one-sided accesses",
                                       "messages, collectives and one-sided accesses"};
    if (flows)
        report_note(analysis->report, NOTE_MISSING,
                    report_printf(analysis->report,
                                  "the budget could not even count all %s, so their counts and "
                                  "bytes are lower bounds%s; a larger --budget counts them all",
                                  what[flows],
                                  flows & FLOW_MESSAGES
                                      ? ", and sends are not checked against receives"
                                      : ""));
}

void pass_lapses(struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    const struct scope *scope = analysis->scope;
    struct lapses *lapses = analysis->lapses = memory_zeroed(defs->processes.count, sizeof *lapses);
    WEFT_SCOPED(gaps_fini) struct gaps gaps = {0};
    gaps_init(&gaps, analysis);
    if (scope->cuts_threads)
        mark_sums(analysis);
    TABLE_EACH (thread, analysis->whole, threads)
        lapses[defs->threads.items[thread->thread].process].in_run |= thread->off ? FLOW_ALL : 0;
    unsigned turns = 0;
    for (size_t id = 0; id < defs->processes.count; id++) {
        unsigned own = flows_of_groups(gaps.groups[id] | gaps.groups[0]);
        lapses[id].in_run |= own | (scope->run_has_losses ? FLOW_ALL : 0);
        lapses[id].in_scope |= own | (scope->has_losses ? FLOW_ALL : 0);
        uint64_t hidden = defs->processes.items[id].hidden;
        lapses[id].only_to_itself =
            hidden == HIDDEN_TO_ITSELF && flow_is_exact(analysis, id, FLOW_ACCESSES);
        lapses[id].in_scope |= hidden ? FLOW_ACCESSES : 0;
        turns |= analysis->processes[id] ? own : 0;
        lapses[0].in_scope |= analysis->processes[id] ? lapses[id].in_scope : 0;
    }
    VECTOR_EACH (job, &analysis->roster.jobs)
        lapses[0].in_scope |= job->count < job->size && !scope->threads ? FLOW_ALL : 0;
    note_turns(analysis, turns);
}

// Where samples do not time the gaps, a call site's estimate for them is shared out as its time in
// the windows was.
struct call_time *call_times_of_rows(const struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    const struct total_profile *rows = TABLE_ROWS(analysis->totals, profile);
    size_t count = TABLE_COUNT(analysis->totals, profile);
    struct call_time *times = memory_zeroed(count, sizeof *times);
    WEFT_SCOPED(gaps_fini) struct gaps gaps = {0};
    gaps_init(&gaps, analysis);
    WEFT_SCOPED(memory_drop) double *seen = memory_zeroed(defs->regions.count, sizeof *seen);
    for (size_t i = 0; i < count; i++) {
        uint64_t group = defs->regions.items[rows[i].region].group % GROUP_LIMIT;
        times[i] = (struct call_time){
            .self = (double)rows[i].self,
            .total = (double)rows[i].total,
            .removed = analysis->corrections[i].total_removed,
            .may_lack = gaps.groups[defs->threads.items[rows[i].thread].process] >> group & 1};
        seen[rows[i].region] +=
            times[i].may_lack ? fmax(times[i].self - analysis->corrections[i].borrowed, 0) : 0;
    }
    for (size_t i = 0; i < count; i++) {
        struct call_time *time = &times[i];
        const struct correction *correction = &analysis->corrections[i];
        time->variance = correction->self_variance;
        if (time->may_lack && samples_make_up(correction)) {
            time->may_lack = false;
        } else if (time->may_lack) {
            struct estimate all = gaps_unseen(analysis, &gaps, UNSEEN_CALL_TICKS, rows[i].region);
            double share = ratio(fmax(time->self - correction->borrowed, 0), seen[rows[i].region]);
            time->unseen = fmax(all.sum * share - correction->borrowed, 0);
            time->variance += all.variance * share;
            time->may_lack = !(all.sum > 0);
        }
        time->may_lack |= analysis->scope->has_losses ||
                          subject_of(analysis, rows[i].region)->cut ||
                          rows[i].untraced > rows[i].summed_calls || rows[i].untimed;
    }
    return times;
}

void call_time_add(struct call_time *sum, const struct call_time *more)
{
    sum->self += more->self;
    sum->total += more->total;
    sum->removed += more->removed;
    sum->unseen += more->unseen;
    sum->variance += more->variance;
    sum->may_lack |= more->may_lack;
}

// A call that was seen in no window adds next to nothing beside those that were.
struct verdict call_time_verdict(const struct analysis *analysis, const struct call_time *time,
                                 double ticks)
{
    bool is_estimate =
        time->variance > 0 && !analysis->scope->cuts_threads && !analysis->scope->has_losses;
    return verdict_on(analysis, ticks,
                      (struct doubts){.variance = time->variance,
                                      .removed = time->removed,
                                      .may_lack = time->may_lack && !is_estimate});
}
