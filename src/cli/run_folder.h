#pragma once

#include "monitor/launchers.h"

// Readies an empty folder for a new recording: `wanted`, or else one named after the program and
// the time. It never removes anything but an earlier recording, and that only with `overwrite`.
bool run_folder_make(const char *wanted, const char *program, bool overwrite, char **folder,
                     struct weft_error *err);

// The same for one rank of a job, whose ranks all come to one folder, which the first of them
// readies. The rank is signed in to the folder's roll (monitor/roll.h).
bool run_folder_join(const char *wanted, const struct rank_place *place, bool overwrite,
                     char **folder, struct weft_error *err);

// Removes a recording that nobody wants, and its folder.
void run_folder_discard(const char *folder);
