// The stub images of this process, which are kept from one recording to the next.
#pragma once

#include "protocol/attach.h"

extern struct kept_image images[DOOR_IMAGES];

// The idle image that this very plan made for the module, or NULL.
struct kept_image *images_find(const struct load_request *module, uint64_t plan_hash);
// Maps room for the plan within reach of `start` and `end`. NULL if there is none.
struct kept_image *images_add(const struct load_request *module, const struct load_reply *plan,
                              uintptr_t start, uintptr_t end);
void images_remove(struct kept_image *image);
