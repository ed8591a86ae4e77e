// The values that the program reported.
#include "analysis/pass.h"

static int compare_values(const void *left, const void *right)
{
    return compare_texts(((const struct value_row *)left)->name,
                         ((const struct value_row *)right)->name);
}

void pass_values(struct analysis *analysis)
{
    TABLE_EACH (value, analysis->totals, values) {
        const char *name = text_or_null(analysis->defs->texts.items[value->name].text);
        struct value_row row = {
            name ? name : "(no name)",   value->count, value->not_finite, NAN, NAN, NAN, NAN, NAN,
            !analysis->scope->has_losses};
        if (value->count) {
            row.sum = value->sum;
            row.min = value->min;
            row.mean = value->sum / (double)value->count;
            row.max = value->max;
            row.last = value->last;
        }
        vector_push(&analysis->report->values, row);
    }
    vector_sort(&analysis->report->values, compare_values);
}
