// Checking a made-up run.
#pragma once

#include "analysis/check/check.h"
#include "analysis/plays.h"

struct verdicts {
    struct rules rules;
    struct report report;
    struct checks checks;
};

static inline void verdicts_fini(struct verdicts *verdicts)
{
    checks_fini(&verdicts->checks);
    report_fini(&verdicts->report);
    rules_fini(&verdicts->rules);
}

// Of the stored run. `rules` may be NULL.
static inline void verdicts_make(struct verdicts *out, const char *rules)
{
    struct weft_error err;
    out->report = open_report((struct selection){0});
    if ((rules && !rules_parse("rules", rules, strlen(rules), &out->rules, &err)) ||
        !checks_make(&out->report, &(struct check_options){0, &out->rules}, &out->checks, &err))
        fail_msg("%s", err.text);
}

#define VERDICTS(name, rules)                              \
    WEFT_SCOPED(verdicts_fini) struct verdicts name = {0}; \
    verdicts_make(&(name), rules)

static inline enum outcome outcome_of(const struct verdicts *verdicts, size_t check)
{
    return verdicts->checks.rows.items[check].outcome;
}
