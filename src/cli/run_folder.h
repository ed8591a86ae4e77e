#pragma once

#include "base/error.h"

// Readies an empty folder for a new recording: `wanted`, or else one named after the program and
// the time. It never removes anything but an earlier recording, and that only with `overwrite`.
bool run_folder_make(const char *wanted, const char *program, bool overwrite, char **folder,
                     struct weft_error *err);
