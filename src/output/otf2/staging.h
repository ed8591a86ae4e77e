// An archive is written to a hidden folder inside its destination, and moved out of it when whole.
#pragma once

#include "base/error.h"

#define ARCHIVE_NAME "traces"

struct staging {
    const char *destination;
    char *folder;
    bool made_destination, published;
};

bool staging_begin(struct staging *staging, const char *destination, bool overwrite,
                   struct weft_error *err);
bool staging_publish(struct staging *staging, struct weft_error *err);
// Removes all that was not published.
void staging_fini(struct staging *staging);
