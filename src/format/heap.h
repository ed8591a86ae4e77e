// The numbers in the records of heap use. They are stored for ever.
#pragma once

#include <stdint.h>

// Under a `shift`, each allocation is recorded with the chance (bytes + HEAP_DRAW_BYTES) / 2^shift,
// whatever became of the others. So with 0 all are, and so is every block of 2^shift bytes or more.
#define HEAP_DRAW_BYTES 16
#define HEAP_MOST_SHIFT 48

#define HEAP_METRIC_NAME "heap in use" // in exports

enum heap_flags {
    HEAP_STOPPED = 1, // the hooks have come out, so blocks are no longer followed
    HEAP_PARTIAL = 2, // some of the allocator's functions could not be hooked
};
