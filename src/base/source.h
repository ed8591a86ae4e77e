#pragma once

#include <stdbool.h>

// Whether a source file came with the system, the compiler or a runtime, and is not the program's.
bool source_is_system(const char *path);
