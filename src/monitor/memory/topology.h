// Which NUMA node each CPU belongs to.
#pragma once

#include "base/error.h"
#include "base/vector.h"

#include <stdint.h>

// A made-up topology: the CPUs of each node, as in "0-3,8;4-7". Pages are then taken to lie on the
// node from which they were first touched.
#define TOPOLOGY_VARIABLE "WEFT_TOPOLOGY"
#define TOPOLOGY_MOST_CPUS 8192
#define TOPOLOGY_MOST_NODES 1024

struct topology {
    VECTOR(uint16_t) nodes; // by CPU: its node plus one, or 0
    unsigned node_count;    // of those that have CPUs
    bool is_made_up;
};

// The machine's own. One whose kernel knows of no nodes has one.
void topology_read(struct topology *out);
// On failure `out` is empty.
bool topology_parse(const char *text, struct topology *out, struct weft_error *err);

// The node plus one, or 0 if it is not known.
static inline uint32_t topology_node(const struct topology *topology, uint32_t cpu)
{
    return cpu < topology->nodes.count ? topology->nodes.items[cpu] : !topology->nodes.count;
}
