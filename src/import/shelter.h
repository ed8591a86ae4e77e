// The private folder in which a foreign trace becomes a recording; there is one at a time. It is
// also removed if the process exits meanwhile, or is ended by a signal that can be caught.
#pragma once

#include "base/error.h"

// NULL on failure.
const char *shelter_make(struct weft_error *err);
// For WEFT_SCOPED. Removes the folder and the recording in it; files that are open stay readable.
void shelter_drop(const char *const *folder);
