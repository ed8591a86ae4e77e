#include "monitor/search/evidence.h"

#define MOST_PATHS (1u << 18)

uint32_t paths_step(struct paths *paths, uint32_t parent, uint32_t function)
{
    uint64_t key = (uint64_t)parent << 32 | function;
    uint32_t path = (uint32_t)map_get(&paths->by_step, key);
    if (path)
        return path;
    if (parent && paths->all.count >= MOST_PATHS)
        return paths_step(paths, 0, function);
    struct path step = {parent, function, paths_get(paths, parent).depth + 1};
    vector_push(&paths->all, step);
    map_put(&paths->by_step, key, paths->all.count);
    return (uint32_t)paths->all.count;
}

bool paths_begin_with(const struct paths *paths, uint32_t path, uint32_t start)
{
    while (path > start) // a path is made after its parent
        path = paths_get(paths, path).parent;
    return path == start;
}
