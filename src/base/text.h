// Names from a traced program may hold any bytes. These functions keep them text.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

// Decodes the UTF-8 character at `text`, and returns its length, or 0 if it is not valid.
size_t text_decode(const char *text, uint32_t *character);

// A copy that is valid UTF-8 and safe on a terminal: invalid bytes, control characters and
// direction overrides become \xNN. The caller frees it.
char *text_printable(const char *text);
void text_print(FILE *out, const char *text);
