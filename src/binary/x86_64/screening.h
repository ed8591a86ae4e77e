// Tells the functions that must be left alone, however well a jump would fit.
#pragma once

#include "binary/layout.h"
#include "binary/refusal.h"

struct screening {
    const struct layout *layout;
    uint64_t entry_point;
    bool go, hosts_runtime, ocaml;
};

void screening_init(struct screening *screening, struct binary *binary,
                    const struct layout *layout);
enum refusal screening_check(const struct screening *screening, const struct region *region);
