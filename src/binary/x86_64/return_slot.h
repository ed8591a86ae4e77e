// Finds code that reads, pops or overwrites its own return address, and so would see a thunk's.
#pragma once

#include "binary/layout.h"

bool return_slot_is_used(const struct layout *layout, const struct region *region);
