#pragma once

#include <stdbool.h>
#include <stdint.h>

// Whether the .eh_frame_hdr, which may be NULL, lists an FDE that holds the address. Signal-safe.
// Returns the FDE that covers the address, or NULL, and gives the entry of its code.
const void *unwind_table_find(const void *header, uintptr_t address, uintptr_t *entry);

static inline bool unwind_table_covers(const void *header, uintptr_t address)
{
    uintptr_t entry;
    return unwind_table_find(header, address, &entry);
}
