// Where an outlined body came from, when its symbol does not say.
#pragma once

#include "binary/binary.h"

// The function that holds the construct in the source, or -1 if it is not found. For any other
// function than a nameless body, that is the function itself.
ptrdiff_t outlined_origin(struct binary *binary, size_t index);
