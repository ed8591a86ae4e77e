// The files in a recording's folder, as the writer needs them. Each function that fails sets errno.
#pragma once

#include "base/bytes.h"

// A new file that only its user can read. It follows no link and replaces nothing. -1 on failure.
int folder_create(int folder_fd, const char *name);

// Returns how many bytes were written: fewer than `size` on failure.
size_t file_write_at(int fd, uint64_t offset, const uint8_t *bytes, size_t size);

// A reader sees the old totals file or the new one, whole.
bool folder_replace_totals(int folder_fd, const struct buffer *bytes);

// Holds disk space in a file with no name, until the descriptor is closed. -1 if it cannot.
int folder_reserve(int folder_fd, uint64_t bytes);
