// Which regions a user may take for one. Both keys are hashes.
#pragma once

#include "format/defs.h"

// Equal for regions of one kind and name: in one module if they are functions, and in one function
// if they are constructs. It needs no source lines, which the monitor finds only later.
uint64_t family_key(const struct defs *defs, uint32_t id);

// Splits a family where the source shows a difference: functions by file, constructs by line.
uint64_t family_branch_key(const struct defs *defs, uint32_t id);

// Adds a name to a key. One that is NULL or empty leaves the key as it is.
uint64_t family_hash_text(const char *text, uint64_t seed);
