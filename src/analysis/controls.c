// What the user changed while the run went on. Each monitor answers each request.
#include "analysis/pass.h"

#include "format/stances.h"

static const char *const request_words[CONTROL_VERB_LIMIT] = {"unknown", "budget", "on",
                                                              "off",     "auto",   "start"};

static int compare_rows(const void *left, const void *right)
{
    const struct control_row *a = left, *b = right;
    return compare_descending(b->at_s, a->at_s);
}

void pass_controls(struct analysis *analysis)
{
    struct report *report = analysis->report;
    WEFT_SCOPED(map_fini) struct map seen = {0};
    VECTOR_EACH (def, &analysis->defs->controls) {
        if (!def->verb || *def->refusal || map_get(&seen, def->serial))
            continue;
        map_put(&seen, def->serial, 1);
        vector_push(&report->controls,
                    (struct control_row){seconds(analysis, def->time), request_words[def->verb],
                                         text_or_null(def->pattern), def->count,
                                         def->budget_ppm ? (double)def->budget_ppm / 1e6 : NAN});
    }
    vector_sort(&report->controls, compare_rows);
    const char *switched_off = NULL;
    VECTOR_EACH (row, &report->controls) {
        report->cost.last_budget = isfinite(row->budget) ? row->budget : report->cost.last_budget;
        switched_off = strcmp(row->request, "off") ? switched_off : row->pattern;
    }
    if (switched_off)
        report_note(report, NOTE_MISSING,
                    report_printf(report,
                                  "probes were switched off for a time, as for '%s', so the counts "
                                  "of those calls are lower bounds",
                                  switched_off));
}
