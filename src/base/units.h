// Times and sizes as a person types them.
#pragma once

#include "base/error.h"

#include <stdint.h>

bool units_parse_time(const char *text, double *time_s, struct weft_error *err);  // as in 200ms
bool units_parse_size(const char *text, uint64_t *bytes, struct weft_error *err); // as in 500M
// Reads a plain decimal number, and returns the unit that follows it, or NULL if there is no
// number.
const char *units_read_number(const char *text, double *number);
