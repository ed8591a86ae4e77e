#pragma once

#include "base/error.h"

// Finds the agent library, which lies in ../lib/weft beside this program. The caller frees *path.
bool agent_locate(char **path, struct weft_error *err);
