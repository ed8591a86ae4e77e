// One row for each --watch, over the whole run and all hosts.
#include "analysis/memory/study.h"

static struct watch_row *row_of(struct memory_tables *out, const char *text)
{
    VECTOR_EACH (row, &out->watches)
        if (!strcmp(row->watch, text))
            return row;
    vector_push(&out->watches, (struct watch_row){.watch = text});
    return vector_last(&out->watches);
}

static void settle(const struct study *study, struct watch_row *row)
{
    const struct analysis *analysis = study->analysis;
    struct data_figures *figures = &row->figures;
    bool is_sampled = figures_are_sampled(figures);
    figures->accesses = is_sampled ? figures->samples : figures->rma + figures->watched;
    if (figures->accesses)
        figures->source = source_word(is_sampled                        ? SOURCE_SAMPLE
                                      : figures->watched > figures->rma ? SOURCE_WATCHPOINT
                                                                        : SOURCE_RMA);
    figures->accuracy = ACCURACY_EXACT;
    if (is_sampled || row->doubt) {
        figures->accuracy = ACCURACY_ESTIMATE;
        row->doubt = row->doubt ? row->doubt : "its loads and stores were only sampled";
    } else if (!row->found || analysis->scope->run_has_losses ||
               (!figures->watched && !study_rma_is_exact(study))) {
        figures->accuracy = ACCURACY_AT_LEAST;
        row->doubt =
            row->found ? "some of the run's accesses went unseen" : "nothing has that name";
    }
    figures->exact = figures->accuracy == ACCURACY_EXACT;
    if (!row->found)
        report_note(analysis->report, NOTE_MISSING,
                    report_printf(analysis->report, "--watch '%s' matched no variable or window",
                                  row->watch));
}

void watches_fill(struct study *study)
{
    if (study->analysis->report->selection.active)
        return;
    VECTOR_EACH (watch, &study->analysis->defs->watches) {
        if (!*watch->text)
            continue;
        struct watch_row *row = row_of(study->out, watch->text);
        row->figures.rma += watch->rma;
        row->figures.samples += watch->samples;
        row->figures.watched += watch->hits;
        row->starts += watch->starts;
        row->found |= watch->found != 0;
        row->doubt = row->doubt ? row->doubt : text_or_null(watch->doubt);
    }
    VECTOR_EACH (row, &study->out->watches)
        settle(study, row);
}
