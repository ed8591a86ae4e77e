// A whole report as one JSON object. See docs/json.md.
#pragma once

#include "analysis/report.h"

#include <stdio.h>

// The caller checks the stream for errors.
void json_print_report(const struct report *report, FILE *out);
