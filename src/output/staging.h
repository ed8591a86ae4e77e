// An export is written to a hidden folder next to its final place, and moved out of it when whole.
#pragma once

#include "base/vector.h"

#include <stdio.h>

struct staging {       // all zeroes before it begins
    char *destination; // the folder that gets the entries
    char *folder;      // where they are written meanwhile; scratch files may go there too
    VECTOR(char *) entries;
    bool made_destination, published;
};

// In both lists NULL ends the names, and the first is the one that readers start from.

// For entries of the folder `path`, which is made if need be, and holds nothing else.
bool staging_begin_folder(struct staging *staging, const char *path, const char *const *entries,
                          bool overwrite, struct weft_error *err);
// For the files whose names are `path` and a suffix.
bool staging_begin_files(struct staging *staging, const char *path, const char *const *suffixes,
                         bool overwrite, struct weft_error *err);
// For the one file `path`.
bool staging_begin_file(struct staging *staging, const char *path, bool overwrite,
                        struct weft_error *err);
// Makes that entry as a file, and returns its descriptor, or -1.
int staging_create(const struct staging *staging, size_t entry, struct weft_error *err);
// The same as a stream, or NULL.
FILE *staging_open(const struct staging *staging, size_t entry, struct weft_error *err);
bool staging_publish(struct staging *staging, struct weft_error *err);
// Removes all that was not published.
void staging_fini(struct staging *staging);
