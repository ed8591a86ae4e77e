// GASPI's constants, as GPI-2 has them.
#pragma once

#include <stdint.h>

#define SUCCESS 0
#define TIMED_OUT 1
#define BLOCK UINT64_MAX
#define ID_LIMIT 256 // of groups and of segments

// What gaspi_notify_waitsome has found. Releases differ in how wide an id is.
static inline uint32_t gaspi_found_id(uint32_t first, uint32_t count, const void *found)
{
    return count > UINT16_MAX + 1 ? *(const uint32_t *)found
                                  : first + (uint16_t)(*(const uint16_t *)found - first);
}
