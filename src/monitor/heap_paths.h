// Turns an allocation's return addresses into a call path of the definitions.
#pragma once

#include "base/map.h"
#include "protocol/heap.h"

struct monitor;
struct process;

struct heap_paths { // the run's
    struct map frames;
    struct map sites; // what is known of each
    struct map lines; // the first site of each
};

struct known_stacks { // one process's
    struct map paths;
    uint32_t module_steps; // when they were looked up
};

// Returns the innermost frame, which is the call that is charged with the allocation.
uint32_t heap_paths_find(struct monitor *monitor, struct process *process, enum heap_call call,
                         const uint64_t *returns, size_t count);
