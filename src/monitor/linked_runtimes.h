// The functions of communication runtimes that are linked into a module of the program's. Probed,
// they would pass for the program's own, and their waits would count as running.
#pragma once

#include "binary/binary.h"

// A bit for each such runtime that the module holds.
unsigned linked_runtimes_find(struct binary *module);
bool linked_runtimes_own(unsigned runtimes, const char *symbol);
