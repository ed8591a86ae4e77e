// From symbols to the names that a programmer wrote.
#pragma once

#include "binary/binary.h"

// Appends to a name, which is cut off at BINARY_NAME_MAX.
void name_append(char name[BINARY_NAME_MAX], const char *format, ...) WEFT_PRINTF(2);

// Demangles C++, Rust and Fortran module symbols, and drops the suffixes of mere copies.
void name_from_symbol(const char *symbol, char name[BINARY_NAME_MAX]);
