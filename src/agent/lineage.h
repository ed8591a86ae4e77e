// Telling apart the communicators and windows of ranks that were joined in mid-run.
//
// Such ranks cannot count what they have made, so they name each thing by what it is: a context
// number, say, or its addresses. A name is used again once its thing is freed. Making a thing
// synchronises its members, so the first to return from that call starts the name's next
// generation, in the memory that the ranks share with their monitor, and the others find it started
// since their own call began.
#pragma once

#include <stdint.h>

// `began` is when the call that has just made the thing began, in cycles, or 0 if that call was not
// seen.
uint64_t lineage_generation(uint64_t name, uint64_t began);
