#include "agent/process/images.h"

#include "agent/probe/code.h"
#include "agent/process/door.h"
#include "agent/system.h"

struct kept_image images[DOOR_IMAGES];

struct kept_image *images_find(const struct load_request *module, uint64_t plan_hash)
{
    for (struct kept_image *image = images; image < images + weft_agent_door.image_limit; image++)
        if (plan_hash && image->plan_hash == plan_hash && image->dynamic == module->dynamic &&
            image->bias == module->bias)
            return image;
    return NULL;
}

struct kept_image *images_add(const struct load_request *module, const struct load_reply *plan,
                              uintptr_t start, uintptr_t end)
{
    uint32_t index = 0;
    while (index < weft_agent_door.image_limit && images[index].dynamic)
        index++;
    size_t bytes = plan->cells_bytes + page_ceiling(plan->parcel_bytes);
    uintptr_t cells = index < DOOR_IMAGES ? (uintptr_t)code_allocate_near(start, end, bytes) : 0;
    if (!cells)
        return NULL;
    uintptr_t image = cells + plan->cells_bytes;
    images[index] = (struct kept_image){.dynamic = module->dynamic,
                                        .bias = module->bias,
                                        .plan_hash = plan->plan_hash,
                                        .start = cells,
                                        .image = image,
                                        .end = image + plan->pokes_offset,
                                        .parcel_end = cells + bytes,
                                        .rows = image + plan->rows_offset,
                                        .row_count = plan->row_count,
                                        .pokes = image + plan->pokes_offset,
                                        .poke_count = plan->poke_count};
    weft_agent_door.image_limit += index == weft_agent_door.image_limit;
    return &images[index];
}

void images_remove(struct kept_image *image)
{
    SYSCALL(munmap, image->start, image->parcel_end - image->start);
    *image = (struct kept_image){0};
}
