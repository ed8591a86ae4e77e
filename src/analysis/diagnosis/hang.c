// A run that is deadlocked, or was killed some time after all of its threads had stopped working.
#include "analysis/diagnosis/evidence.h"
#include "analysis/diagnosis/suspects.h"

// A halt counts if it lasts so long, or this share of the run.
#define LONG_HALT_S 1.0
#define LEAST_HALT_SHARE 0.2
#define MOST_NAMED 4 // threads

static bool was_killed(const struct inquiry *inquiry, uint32_t thread)
{
    const struct defs *defs = inquiry->defs;
    return inquiry->course.threads[thread].is_present && !inquiry->threads[thread].is_helper &&
           defs->processes.items[defs->threads.items[thread].process].ending == ENDING_SIGNALED;
}

static struct spot last_spot(const struct inquiry *inquiry, uint32_t thread)
{
    return spot_of_place(inquiry, inquiry->course.threads[thread].unended.place);
}

static bool is_stuck(const struct inquiry *inquiry, uint32_t thread)
{
    return was_killed(inquiry, thread) && inquiry->threads[thread].is_selected &&
           inquiry->course.threads[thread].unended.place &&
           inquiry->defs->regions.items[last_spot(inquiry, thread).call].state != STATE_IDLE;
}

static const char *list_stuck(struct inquiry *inquiry)
{
    struct report *report = inquiry->report;
    const char *text = "These calls never returned: ";
    size_t count = 0;
    for (uint32_t thread = 1; thread < inquiry->defs->threads.count; thread++) {
        if (!is_stuck(inquiry, thread) || count++ >= MOST_NAMED)
            continue;
        struct spot spot = last_spot(inquiry, thread);
        uint32_t holder = inquiry->course.threads[thread].unended.holder;
        text = report_printf(report, "%s%s%s %s%s%s", text, count > 1 ? "; " : "",
                             evidence_thread(inquiry, thread), evidence_spot(inquiry, &spot),
                             holder ? ", for a lock held by " : "",
                             holder ? evidence_thread(inquiry, holder) : "");
    }
    return count > MOST_NAMED ? report_printf(report, "%s; and %zu more.", text, count - MOST_NAMED)
                              : report_printf(report, "%s.", text);
}

#define REMEDY                                                                                \
    "Look for locks that are taken in different orders, a receive or collective that a peer " \
    "never "                                                                                  \
    "matches, a missed notification, or a peer that had died."

static bool find_halt(struct inquiry *inquiry, struct finding_row *row)
{
    const struct course_thread *all = inquiry->course.threads;
    uint64_t halt = 0;
    uint32_t last = 0;       // to get stuck
    bool may_be_idle = true; // as a server is, whose threads wait for one that waits for input
    // A program that succeeds may have killed its idle workers itself.
    const struct def_run *run = defs_run(inquiry->defs);
    if ((run->ending == ENDING_EXITED && !run->status) || inquiry->is_cut ||
        inquiry->scope->end != UINT64_MAX || inquiry->scope->regions)
        return false;
    for (uint32_t thread = 1; thread < inquiry->defs->threads.count; thread++) {
        if (!is_stuck(inquiry, thread))
            continue;
        may_be_idle &= !all[thread].unended.holder && !all[thread].communicates;
        last = !last || all[thread].unended.since > all[last].unended.since ? thread : last;
    }
    if (!last)
        return false;
    for (uint32_t thread = 1; thread < inquiry->defs->threads.count; thread++) {
        uint64_t stop = all[thread].unended.place ? all[thread].unended.since
                        : may_be_idle             ? all[thread].end
                                                  : all[thread].last_work;
        halt = was_killed(inquiry, thread) && stop > halt ? stop : halt;
    }
    double halt_s = ((double)all[last].end - (double)halt) * inquiry->tick_s;
    double length_s = (double)(inquiry->end - inquiry->begin) * inquiry->tick_s;
    if (halt_s < fmax(LEAST_GAIN_S, fmin(LONG_HALT_S, LEAST_HALT_SHARE * length_s)))
        return false;
    struct spot spot = last_spot(inquiry, last);
    struct waiting is = waiting_at(inquiry, &spot);
    *row = (struct finding_row){
        .kind = "hang",
        .function = is.function,
        .at = is.at,
        .text = report_printf(inquiry->report,
                              "The run seems to have hung: no thread worked in the %s before it "
                              "was killed. The last to stop was %s, %s.",
                              word_seconds(halt_s).text, evidence_thread(inquiry, last),
                              evidence_spot(inquiry, &spot)),
        .evidence = list_stuck(inquiry),
        .remedy = REMEDY,
        .seconds = halt_s,
        .thread = last,
        .id = inquiry_thread_name(inquiry, last),
        .begin_s = (double)all[last].unended.since * inquiry->tick_s,
        .end_s = (double)all[last].end * inquiry->tick_s,
    };
    return true;
}

// While some thread works on, a deadlock of the others is not what the run's time went on.
static bool find_deadlock(struct inquiry *inquiry, struct finding_row *row)
{
    const struct standstill *standstill = &inquiry->report->standstill;
    if (standstill->deadlock_id < DEADLOCK_POSSIBLE || inquiry->is_cut ||
        inquiry->scope->end != UINT64_MAX || inquiry->scope->regions)
        return false;
    double end_s = (double)inquiry->end * inquiry->tick_s, halt_s = standstill->for_s;
    VECTOR_EACH (stance, &standstill->stances) {
        if (isnan(stance->for_s))
            return false;
        halt_s = stance->stuck ? fmin(halt_s, stance->for_s) : halt_s;
    }
    const struct stance_row *first = standstill->stances.items;
    halt_s = fmin(halt_s, (double)(inquiry->end - inquiry->begin) * inquiry->tick_s);
    *row = (struct finding_row){
        .kind = "hang",
        .function = first->at.function,
        .at = first->at,
        .text = report_printf(inquiry->report, "The run %s: no thread worked in its last %s.",
                              standstill->deadlock_id == DEADLOCK_CERTAIN ? "has hung in a deadlock"
                                                                          : "seems to have hung",
                              word_seconds(halt_s).text),
        .evidence = standstill->text,
        .remedy = REMEDY,
        .seconds = halt_s,
        .thread = first->thread,
        .id = first->id,
        .begin_s = end_s - halt_s,
        .end_s = end_s,
    };
    return true;
}

bool hang_find(struct inquiry *inquiry, struct finding_row *row)
{
    return find_deadlock(inquiry, row) || find_halt(inquiry, row);
}
