#pragma once

#include <stdbool.h>
#include <stdint.h>

// Whether the .eh_frame_hdr, which may be NULL, lists an FDE that holds the address. Signal-safe.
bool unwind_table_covers(const void *header, uintptr_t address);
