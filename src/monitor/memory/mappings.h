// A process's mappings, as /proc/PID/maps last listed them.
#pragma once

#include "base/vector.h"

#include <stdbool.h>
#include <stdint.h>

struct mapping {
    uint64_t start, end;
    uint64_t file, offset; // `file` stands for the device and the inode; 0 if there is none
    bool is_shared;
    const char *path; // or a word such as "[heap]", or ""
};

struct mappings { // all zeroes is a list that has yet to be read
    VECTOR(struct mapping) all;
    char *text;
    uint64_t read_ns, took_ns;
    unsigned readings;
    bool is_stale; // something has been mapped since
};

// Takes over the text. Lines that make no sense are left out.
void mappings_parse(struct mappings *mappings, char *text);
void mappings_fini(struct mappings *mappings);
const struct mapping *mappings_at(const struct mappings *mappings, uint64_t address);
// Where a byte of a shared file is mapped, or 0.
uint64_t mappings_address_of(const struct mappings *mappings, uint64_t file, uint64_t offset);

// Like mappings_at(), but first reads the list again if it is old, lacks the address, or has been
// marked as stale. That takes only a small share of the time, and makes earlier pointers stale.
const struct mapping *mappings_find(struct mappings *mappings, int pid, uint64_t address);
