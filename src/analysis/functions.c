// The flat profile: functions, the regions that the program named, and constructs.
#include "analysis/pass.h"

static int compare_rows(const void *left, const void *right, void *order)
{
    const struct function_row *a = left, *b = right;
    int sign = 0;
    switch (*(const enum report_order *)order) {
    case ORDER_SELF:
        sign = compare_descending(a->figures.self_s, b->figures.self_s);
        break;
    case ORDER_TOTAL:
        sign = compare_descending(a->figures.total_s, b->figures.total_s);
        break;
    case ORDER_CALLS:
        break;
    case ORDER_NAME:
        sign = strcmp(a->label, b->label);
        break;
    }
    if (!sign)
        sign = (a->figures.calls < b->figures.calls) - (a->figures.calls > b->figures.calls);
    return sign ? sign : strcmp(a->label, b->label);
}

void report_sort(function_rows *rows, enum report_order order)
{
    if (rows->count)
        qsort_r(rows->items, rows->count, sizeof *rows->items, compare_rows, &order);
}

static void add_to_profile(struct analysis *analysis, const struct subject *subject)
{
    struct function_row row = subject->row;
    if (subject->given) {
        row.figures.self_s = seconds(analysis, subject->kept);
        row.figures.self = subject->kept_spread;
    }
    if (!subject->given || subject->kept)
        vector_push(&analysis->report->profile, row);
}

void pass_functions(struct analysis *analysis)
{
    struct report *report = analysis->report;
    for (size_t id = 1; id < analysis->subjects.count; id++) {
        const struct subject *subject = &analysis->subjects.items[id];
        uint64_t role = subject->region->role;
        if (!subject->seen)
            continue;
        if (role != ROLE_PSEUDO)
            add_to_profile(analysis, subject);
        if (role == ROLE_FUNCTION || role == ROLE_CALL)
            vector_push(&report->functions, subject->row);
        else if (role == ROLE_ANNOTATION)
            vector_push(&report->regions, subject->row);
        else if (role > ROLE_PARALLEL)
            vector_push(&report->constructs, subject->row);
    }
    report_sort(&report->profile, ORDER_SELF);
    report_sort(&report->functions, ORDER_SELF);
    report_sort(&report->regions, ORDER_TOTAL);
    report_sort(&report->constructs, ORDER_TOTAL);
}
