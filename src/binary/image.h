// What a file looks like once it is loaded.
#pragma once

#include "base/bytes.h"
#include "binary/binary.h"

// From the address to the end of what its segment loads from the file; empty if there is nothing.
struct cursor binary_bytes_at(const struct binary *binary, uint64_t address);

// Where an exported thread-local variable lies in its module's block. False if there is none.
bool binary_find_thread_local(const struct binary *binary, const char *symbol, uint64_t *offset);
