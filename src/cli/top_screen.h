// The full-screen form of weft top: its keys, and what they change.
#pragma once

#include "cli/top_watch.h"
#include "output/dashboard.h"

// The terminal is open. Returns when the user quits.
void top_screen_run(struct watch *watch, enum pane pane, bool since_start);
