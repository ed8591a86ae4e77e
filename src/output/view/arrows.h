// Keeps a bounded number of arrows: of each stretch of time, as many of the longest as fit.
#pragma once

#include "output/view/links.h"
#include "output/view/packet.h"

#define ARROW_STRETCHES 512

struct arrows { // set the first three members, and the rest to zero
    uint64_t begin, end;
    size_t most;

    uint64_t seen;
    VECTOR(struct arrow) kept;
    uint64_t floors[ARROW_STRETCHES]; // the weight that it takes to be kept
};

struct arrow {
    struct view_link link;
    uint32_t stretch;
};

void arrows_add(struct arrows *arrows, const struct view_link *link);
// Leaves no more than `most`, in order of time.
void arrows_finish(struct arrows *arrows);
json_t *arrows_pack(const struct arrows *arrows, struct packet *packet);
void arrows_fini(struct arrows *arrows);
