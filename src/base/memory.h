// Allocation that cannot fail: running out of memory ends the process with a message. Code that
// reads untrusted sizes bounds them first. The agent uses none of this.
#pragma once

#include "base/error.h"

#include <stddef.h>

#define WEFT_FRESH __attribute__((returns_nonnull, warn_unused_result))

void *memory_zeroed(size_t count, size_t size) WEFT_FRESH;
void *memory_resize(void *block, size_t count, size_t size) WEFT_FRESH;
char *memory_text(const char *text) WEFT_FRESH;
char *memory_printf(const char *format, ...) WEFT_PRINTF(1) WEFT_FRESH;

// Makes a heap that will grow by megabytes cheap in page faults. Call it after any fork.
void memory_prepare_heap(void);

// For WEFT_SCOPED: each takes the address of the variable.
void memory_drop(void *pointer_variable);
void descriptor_drop(const int *fd);

#define NEW(type) ((type *)memory_zeroed(1, sizeof(type)))
