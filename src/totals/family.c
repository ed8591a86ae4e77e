#include "totals/family.h"

#include <xxhash.h>

uint64_t family_hash_text(const char *text, uint64_t seed)
{
    return text && *text ? XXH3_64bits_withSeed(text, strlen(text), seed) : seed;
}

static const struct def_site *site_of(const struct defs *defs, const struct def_region *region)
{
    bool has_place = region->role == ROLE_FUNCTION || region->role >= ROLE_PARALLEL;
    return &defs->sites.items[has_place ? region->site : 0];
}

uint64_t family_key(const struct defs *defs, uint32_t id)
{
    const struct def_region *region = &defs->regions.items[id];
    const struct def_site *site = site_of(defs, region);
    uint64_t numbers[] = {region->role, region->model, site->module};
    uint64_t key = family_hash_text(region->name, XXH3_64bits(numbers, sizeof numbers));
    return region->role >= ROLE_PARALLEL ? family_hash_text(site->function, key) : key;
}

uint64_t family_branch_key(const struct defs *defs, uint32_t id)
{
    const struct def_region *region = &defs->regions.items[id];
    const struct def_site *site = site_of(defs, region);
    uint64_t key = family_hash_text(site->file, family_key(defs, id));
    if (region->role < ROLE_PARALLEL)
        return key;
    // The compiler may copy a construct, so its line says more than its address.
    uint64_t place[] = {site->line, site->line ? 0 : site->address};
    return XXH3_64bits_withSeed(place, sizeof place, key);
}
