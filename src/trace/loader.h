// Gathers untrusted rows from both files into definitions that are safe to use.
#pragma once

#include "format/defs_codec.h"

struct loader {
    struct defs *defs;
    struct packer packer;
    uint64_t placeholders_left;
    VECTOR(bool) loaded[DEFS_TABLE_LIMIT]; // by id
};

// `file_bytes` bounds how many rows can have been lost, and so the memory that an absurd id gets.
void loader_init(struct loader *loader, struct defs *defs, uint64_t file_bytes);
void loader_fini(struct loader *loader);

// A row replaces an earlier one of the same id.
enum decode_result loader_add_chunk(struct loader *loader, struct cursor payload);

// Makes the id exist, as a placeholder until its row arrives. False for an absurd one.
bool loader_require(struct loader *loader, enum defs_table table, uint64_t id);

// Brings every id and enum into range and names the placeholders. Returns how many rows are lost.
size_t loader_finish(struct loader *loader);
