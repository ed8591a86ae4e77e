// Opens a recording, or another tool's trace as if it were one. Such a trace is first turned into a
// recording in a private folder under $TMPDIR, whose files lose their names as soon as they are
// open.
#pragma once

#include "trace/trace.h"

bool import_open(const char *path, struct trace **out, struct weft_error *err);
