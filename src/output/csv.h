// One table of a report as CSV, by RFC 4180.
#pragma once

#include "analysis/report.h"

#include <stdio.h>

bool csv_has_table(const char *name);
bool csv_table_is_diagnosed(const char *name); // it is empty without report_diagnose()
// The tables' names, separated by commas. The caller frees the text.
char *csv_table_names(void);

// The table exists. The caller checks the stream for errors.
void csv_print_table(const struct report *report, const char *name, FILE *out);
