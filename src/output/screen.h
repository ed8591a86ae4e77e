// The first screen of a recording, as `weft run` prints it.
#pragma once

#include "base/error.h"

#include <stdio.h>

bool screen_print_recording(const char *path, FILE *out, struct weft_error *err);
