// What the reader of one foreign format provides. import.c lists them.
#pragma once

#include "import/builder.h"

struct importer {
    const char *const
        *suffixes; // that claim a file whose content no importer knows; NULL ends them
    // By content. The path is a regular file or a folder that holds no recording.
    bool (*recognises)(const char *path);
    // The caller adds "cannot read PATH" to an error.
    bool (*read)(const char *path, struct builder *builder, struct weft_error *err);
};

// The first bytes of a regular file; returns how many, or 0 for anything else.
size_t import_peek(const char *path, void *out, size_t size);
