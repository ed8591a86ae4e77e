// Deadlocks, from where each thread stood at the end.
#include "analysis/check/inspection.h"

#define MOST_STEPS 64
#define INFERRED "it rests on a holder or a peer that is inferred, or on a message under way"

static void add_stance(struct inspection *inspection, struct fault_row *fault,
                       const struct stance_row *stance)
{
    if (fault->steps.count == MOST_STEPS)
        return;
    const char *text = inspection_printf(
        inspection, "waits%s%s%s%s", stance->call ? " in " : "", stance->call ? stance->call : "",
        stance->waits_for ? " for " : "", stance->waits_for ? stance->waits_for : "");
    inspection_stance(fault, stance, text);
}

static void add_cycle(struct inspection *inspection, const struct cycle_row *cycle)
{
    struct fault_row *fault = inspection_fault(inspection, CHECK_DEADLOCKS, "deadlock",
                                               cycle->number, cycle->certain ? NULL : INFERRED);
    if (!fault)
        return;
    fault->text =
        cycle->length == 1
            ? "A thread waits for itself."
            : inspection_printf(inspection, "These %" PRIu64 " wait for each other in a cycle.",
                                cycle->length);
    fault->remedy = "Break the cycle: take locks in one order, and post a receive before the send "
                    "that its peer waits on.";
    VECTOR_EACH (member, &cycle->members)
        add_stance(inspection, fault, &inspection->report->standstill.stances.items[*member]);
}

void deadlocks_conclude(struct inspection *inspection)
{
    const struct standstill *standstill = &inspection->report->standstill;
    const struct def_run *run = defs_run(inspection->defs);
    struct check_row *row = inspection_row(inspection, CHECK_DEADLOCKS);
    VECTOR_EACH (cycle, &standstill->cycles)
        add_cycle(inspection, cycle);
    if (standstill->deadlock_id >= DEADLOCK_POSSIBLE && !standstill->cycles.count) {
        struct fault_row *fault =
            inspection_fault(inspection, CHECK_DEADLOCKS, "deadlock", 0,
                             standstill->deadlock_id == DEADLOCK_CERTAIN ? NULL : INFERRED);
        fault->text = standstill->text;
        fault->remedy = "Look for a holder or a peer that ended early, or a missed notification.";
        VECTOR_EACH (stance, &standstill->stances)
            if (stance->stuck || (!standstill->stuck && stance->waits_for))
                add_stance(inspection, fault, stance);
    }
    const char *cut = inspection->defs->threads.count < 2 ? inspection->lacks.holes : NULL;
    for (size_t process = 1; process < inspection->defs->processes.count && !cut; process++)
        if (inspection->defs->processes.items[process].ending != ENDING_EXITED &&
            inspection->defs->processes.items[process].ending != ENDING_REPLACED)
            cut = omissions_of_end(inspection, process);
    // A wait that no hook knows, such as a spin loop or a pipe, may be part of a deadlock too.
    if (cut && !*run->tool)
        inspection_doubt(inspection, CHECK_DEADLOCKS,
                         inspection_printf(inspection, "none was seen, but %s", cut));
    else if (*run->tool)
        inspection_doubt(inspection, CHECK_DEADLOCKS,
                         "another tool's trace does not say where its threads stood at the end");
    else if (!run->finished)
        inspection_doubt(inspection, CHECK_DEADLOCKS, inspection->lacks.ending);
    row->examined = standstill->stances.count;
    row->text = row->text ? row->text : "every process ran to its end";
}
