// Holds each later run's figures to the growth that the user allows.
#include "analysis/compare/compare.h"
#include "analysis/diagnosis/inquiry.h"
#include "base/words.h"

#include <ctype.h>

#define ROUNDING 1e-9 // so that exactly 5% is not over 5%

struct hearing {
    struct comparison *comparison;
    const struct threshold *threshold;
    double least_s;
    size_t run;
};

static const char *const subject_words[] = {"run_time", "function", "wait"};

static void add_ruling(const struct hearing *hearing, struct ruling ruling, char *text)
{
    ruling.subject = subject_words[hearing->threshold->subject];
    ruling.limit = hearing->threshold->limit;
    ruling.run = hearing->run;
    ruling.text = comparison_keep(hearing->comparison, text);
    hearing->comparison->passed &= !ruling.fails;
    vector_push(&hearing->comparison->rulings, ruling);
}

static char *describe(const struct amount *amount)
{
    if (isnan(amount->change_s))
        return memory_text("was not timed in both runs");
    if (amount->change_s == 0)
        return memory_printf("stayed at %s", word_seconds(amount->seconds).text);
    if (isinf(amount->change))
        return memory_printf("grew from nothing to %s", word_seconds(amount->seconds).text);
    return memory_printf("%s by %s, from %s to %s", amount->change > 0 ? "grew" : "fell",
                         word_percent(fabs(amount->change)).text,
                         word_seconds(amount->before_s).text, word_seconds(amount->seconds).text);
}

static void rule_on(const struct hearing *hearing, const char *what, const char *name,
                    const struct amount *amount)
{
    struct ruling ruling = {.name = name, .result = "passed", .amount = *amount};
    const char *standing = "within";
    if (isnan(amount->change_s)) {
        ruling.result = "unmeasured";
        ruling.is_unsure = true;
        standing = "so it cannot be held to";
    } else if (amount->change > hearing->threshold->limit + ROUNDING) {
        bool is_small = amount->change_s < hearing->least_s;
        ruling.fails = !is_small && amount->trend == TREND_MORE;
        ruling.is_unsure = !is_small && !ruling.fails;
        ruling.result = is_small ? "passed" : ruling.fails ? "exceeded" : "within_error";
        standing = is_small       ? "too little to be held to"
                   : ruling.fails ? "over"
                                  : "inside its error bars and so not held to";
    }
    WEFT_SCOPED(memory_drop) char *change = describe(amount);
    add_ruling(hearing, ruling,
               memory_printf("%s: %s%s %s, %s the threshold of %g%%",
                             hearing->comparison->runs.items[hearing->run].path, what,
                             name ? name : "", change, standing, 100 * hearing->threshold->limit));
}

static void rule_on_rows(const struct hearing *hearing, enum compared_table id, const char *what,
                         const char *glob)
{
    VECTOR_EACH (row, &hearing->comparison->tables[id].rows) {
        const char *name = id == COMPARED_WAIT_KINDS ? row->kind : row->name;
        const struct compared_cell *cell = &row->runs.items[hearing->run];
        if (selection_glob_matches(glob, name) && (cell->present || row->runs.items->present))
            rule_on(hearing, what, name, id == COMPARED_FUNCTIONS ? &cell->total : &cell->time);
    }
}

// The text says "late sender", and JSON "late_sender".
static char *kind_glob(const char *glob)
{
    char *kind = memory_text(glob);
    for (char *letter = kind; *letter; letter++)
        *letter = (char)(strchr(" -", *letter) ? '_' : tolower((unsigned char)*letter));
    return kind;
}

static void rule_on_run(const struct hearing *hearing)
{
    const struct threshold *threshold = hearing->threshold;
    const struct compared_run *run = &hearing->comparison->runs.items[hearing->run];
    if (threshold->subject == THRESHOLD_RUN_TIME) {
        bool has_cost = isfinite(run->cost_s) || isfinite(hearing->comparison->runs.items->cost_s);
        rule_on(hearing, has_cost ? "the run time without Weft's cost" : "the run time", NULL,
                &run->net);
    } else if (threshold->subject == THRESHOLD_FUNCTION) {
        rule_on_rows(hearing, COMPARED_FUNCTIONS, "the total time of ", threshold->glob);
    } else if (!threshold->glob) {
        rule_on(hearing, "waiting", NULL, &run->waiting);
    } else {
        WEFT_SCOPED(memory_drop) char *kind = kind_glob(threshold->glob);
        rule_on_rows(hearing, COMPARED_WAIT_KINDS, "waiting of the kind ", kind);
        rule_on_rows(hearing, COMPARED_WAIT_FUNCTIONS, "waiting in ", threshold->glob);
    }
}

static bool has_name(const struct comparison *comparison, enum compared_table id, const char *glob)
{
    VECTOR_EACH (row, &comparison->tables[id].rows)
        if (selection_glob_matches(glob, row->name))
            return true;
    return false;
}

// A misspelt name would pass for ever. A kind of wait that no run has is no such mistake.
static bool check_name(const struct comparison *comparison, const struct threshold *threshold,
                       struct weft_error *err)
{
    const char *glob = threshold->glob;
    if (!glob || has_name(comparison, COMPARED_FUNCTIONS, glob))
        return true;
    if (threshold->subject == THRESHOLD_FUNCTION)
        return weft_fail(err, WEFT_ERR_USAGE, "no function or region of any run matches '%s'",
                         glob);
    WEFT_SCOPED(memory_drop) char *kinds = kind_glob(glob);
    for (unsigned kind = 0; kind < WAIT_KIND_LIMIT; kind++)
        if (selection_glob_matches(kinds, wait_word(kind)))
            return true;
    return has_name(comparison, COMPARED_WAIT_FUNCTIONS, glob) ||
           weft_fail(err, WEFT_ERR_USAGE, "'%s' matches no kind of wait and no function of any run",
                     glob);
}

// Returns whether the run lacks what the threshold needs.
static bool refuse_if_partial(const struct hearing *hearing)
{
    const struct compared_run *run = &hearing->comparison->runs.items[hearing->run];
    if (hearing->threshold->subject == THRESHOLD_WAIT ? run->has_all_events : run->complete)
        return false;
    VECTOR_EACH (earlier, &hearing->comparison->rulings)
        if (earlier->run == hearing->run && !strcmp(earlier->result, "incomplete"))
            return true;
    struct amount none = {.seconds = NAN, .before_s = NAN, .change_s = NAN, .change = NAN};
    add_ruling(hearing, (struct ruling){.result = "incomplete", .fails = true, .amount = none},
               memory_printf("%s is incomplete, so the threshold cannot be met: %s", run->path,
                             run->problem ? run->problem : "its events end before the run does"));
    return true;
}

bool comparison_judge(struct comparison *comparison, const struct threshold *threshold,
                      double least_s, struct weft_error *err)
{
    struct hearing hearing = {comparison, threshold, least_s, 0};
    bool all_complete = true;
    VECTOR_EACH (run, &comparison->runs) {
        all_complete &= run->complete;
        if (threshold->subject == THRESHOLD_WAIT && run->complete && !run->has_waits)
            return weft_fail(err, WEFT_ERR_USAGE,
                             "the waits of %s cannot be held to a threshold. %s", run->path,
                             run->caveat ? run->caveat : "It was not diagnosed.");
    }
    if (all_complete && !check_name(comparison, threshold, err))
        return false;
    bool lacks_first = refuse_if_partial(&hearing);
    for (hearing.run = 1; hearing.run < comparison->runs.count; hearing.run++)
        if (!refuse_if_partial(&hearing) && !lacks_first)
            rule_on_run(&hearing);
    return true;
}
