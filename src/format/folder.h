// The files in a recording's folder. Each part of a recording has its own: N.events and N.totals.
// Each function that fails sets errno.
#pragma once

#include "base/bytes.h"
#include "format/defs.h"

#define PART_NAME_BYTES 24
#define FOLDER_CONTROL ".control" // see monitor/control_file.h

struct part_files {
    char events[PART_NAME_BYTES], totals[PART_NAME_BYTES], draft[PART_NAME_BYTES];
    char order[PART_NAME_BYTES]; // only under --order
};

struct part_files part_files_of(uint32_t part);

// Whether this names a file of a part. The number is decimal, with no sign or leading zero.
bool part_of_file(const char *name, uint32_t *part);

// The parts that have any file in the folder, ascending. The caller frees the list.
bool folder_list_parts(const char *folder, struct id_list *parts);

// A new file that only its user can read. It follows no link and replaces nothing. -1 on failure.
int folder_create(int folder_fd, const char *name);

// A monitor claims its events file for as long as it, or a copy of it, has the file open. A file
// system need not show that on other hosts.
void folder_claim(int fd);
bool folder_is_claimed(int fd);

// Returns how many bytes were written: fewer than `size` on failure.
size_t file_write_at(int fd, uint64_t offset, const uint8_t *bytes, size_t size);

// A reader sees the old totals file or the new one, whole.
bool folder_replace_totals(int folder_fd, const struct part_files *files,
                           const struct buffer *bytes);

// Holds disk space in a file with no name, until the descriptor is closed. -1 if it cannot.
int folder_reserve(int folder_fd, uint64_t bytes);

// The files in which `weft explore` keeps a run's standard streams, by descriptor.
extern const char *const folder_stream_names[3];
// Removes a recording, but not those.
bool folder_remove_parts(const char *folder, struct weft_error *err);
