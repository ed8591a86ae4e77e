// A whole report as one JSON object. See docs/json.md.
#pragma once

#include "output/schema.h"

#include <jansson.h>
#include <stdio.h>

// The caller checks the stream for errors.
void json_print_report(const struct report *report, FILE *out);
// One key of such an object. The first opens it, and the caller closes it.
void json_print_sheet(const struct sheet *sheet, struct rows rows, bool is_first, FILE *out);
// One row of it, with the first rows of each array inside.
json_t *json_of_row(const struct sheet *sheet, const void *row, size_t most_children);
