// The components of a communication runtime, which are only listed (see struct plugin).
#pragma once

#include "agent/link.h"
#include "agent/probe/code.h"

#include <link.h>

// Whether the module is one. If so, `code` gets its program headers, as they are in memory.
bool plugin_recognise(const struct link_map *map, struct code_module *code);
// False if there is no place for it.
bool plugin_list(struct channel *channel, const struct link_map *map, uintptr_t code_start,
                 uintptr_t code_end, uint32_t *place);
