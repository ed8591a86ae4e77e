// The operations of weft/annotate.h on tasks.
#pragma once

#include "agent/caller.h"

// `name` is a text id, or 0.
void annotate_task(uint32_t operation, uint64_t bits, uint32_t name, struct caller caller);
