// Looking at the report of a made-up stream.
#pragma once

#include "analysis/report.h"
#include "totals/stream.h"

#include <math.h>

#define assert_near(value, expected)                                       \
    do {                                                                   \
        double value_ = (value), expected_ = (expected);                   \
        if (!(fabs(value_ - expected_) <= 1e-9 * fabs(expected_) + 1e-9))  \
            fail_msg("%s is %.12g, not %.12g", #value, value_, expected_); \
    } while (0)
#define assert_ns(seconds, expected) assert_near((seconds)*1e9, (double)(expected))

static inline uint32_t limit(struct stream *s, struct def_probe probe)
{
    return defs_add(&s->defs, DEFS_PROBE, &probe);
}

static inline struct report stream_report(struct stream *s)
{
    TOTALS(totals, s);
    struct report report;
    report_from_totals(&s->defs, &totals, &report);
    return report;
}

#define REPORT(name, s) WEFT_SCOPED(report_fini) struct report name = stream_report(s)

// NULL when there is none.
static inline const struct figures *find_figures(const struct report *report, const char *label)
{
    VECTOR_EACH (row, &report->functions)
        if (!strcmp(row->label, label))
            return &row->figures;
    return NULL;
}

static inline struct figures figures_of(const struct report *report, const char *label)
{
    const struct figures *figures = find_figures(report, label);
    if (!figures)
        fail_msg("no function is labelled %s", label);
    return figures ? *figures : (struct figures){0};
}
