// Keeps the regions and the unwind table of large modules between runs.
#pragma once

#include "binary/layout.h"

// `symbols` is the table that the layout is made from, besides the exported one. Loading fills
// both, or leaves them empty.
bool layout_cache_load(struct binary *binary, struct symbol_table symbols, struct layout *layout);
void layout_cache_store(struct binary *binary, struct symbol_table symbols, struct layout *layout);
