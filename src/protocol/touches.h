// Which bytes a one-sided access touched, for the memory monitor. Traced or not, each access of an
// outermost layer is one RAW_TOUCH event for each of its stripes:
//
//     id: a union stripe_tag; word: the offset
//     + {the window's key, owner << STRIPE_BYTES_BITS | bytes}
//     + {count, stride}, if it `repeats`
#pragma once

#include "format/data.h"

#define STRIPE_BYTES_BITS 39
#define STRIPE_MOST_BYTES ((UINT64_C(1) << STRIPE_BYTES_BITS) - 1)

// `count` pieces of `bytes`, each `stride` after the one before.
struct stripe {
    int64_t offset;
    uint64_t bytes, count;
    int64_t stride;
};

union stripe_tag {
    struct {
        uint32_t operation : 2; // an enum touch_operation
        uint32_t repeats : 1;
        uint32_t continues : 1; // the access has more stripes
        uint32_t is_vague : 1;  // it has so many bytes, somewhere from the offset on
    };
    uint32_t id;
};

static inline unsigned stripe_tag_slots(union stripe_tag tag)
{
    return 1 + tag.repeats;
}
