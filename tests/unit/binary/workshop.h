// Builds small binaries from source text, in a folder that is removed when the tests end.
#pragma once

#include "binary/binary.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

// For cmocka_run_group_tests(). The folder becomes the working directory and holds the plan cache.
int workshop_open(void **state);
int workshop_close(void **state);

void workshop_write(const char *name, const char *text);
// Runs a shell command, which must succeed.
void workshop_run(const char *format, ...) WEFT_PRINTF(1);
// Skips the test unless the program is installed.
void workshop_need(const char *program);

struct binary *workshop_binary(const char *path);
// The index of the function with that name, or -1.
ptrdiff_t workshop_find(struct binary *binary, const char *name);

uint32_t workshop_random(uint64_t *seed, uint32_t bound);
