// A comparison as text or as one JSON object. The caller checks the stream for errors.
#pragma once

#include "analysis/compare/compare.h"

#include <stdio.h>

void text_print_comparison(const struct comparison *comparison, size_t rows, FILE *out);
void json_print_comparison(const struct comparison *comparison, FILE *out);
