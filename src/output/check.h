// The verdicts of `weft check`, as text or as one JSON object. The caller checks the stream for
// errors.
#pragma once

#include "analysis/check/check.h"

#include <stdio.h>

void text_print_checks(const struct checks *checks, size_t most_faults, FILE *out);
void json_print_checks(const struct checks *checks, FILE *out);
