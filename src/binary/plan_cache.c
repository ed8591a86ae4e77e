#include "binary/plan_cache.h"

#include "binary/cache_vectors.h"
#include "binary/internal.h"

#define MIN_CODE_BYTES (32 << 10) // less is planned as fast as a file is stored

static const struct cache_shelf plans = {"plan-", .max_files = 512, .max_bytes = 128 << 20};

bool plan_cache_key(struct binary *binary, bool with_debug_file,
                    const struct stub_request *requests, size_t count, struct cache_key *key)
{
    struct stat planner; // another build of Weft may plan differently
    if (binary->info.code_end - binary->info.code_start < MIN_CODE_BYTES ||
        stat("/proc/self/exe", &planner))
        return false;
    WEFT_SCOPED(buffer_fini) struct buffer facts = {0};
    cache_describe_file(&facts, &planner, true);
    cache_describe_file(&facts, &binary->file.status, *binary->build_id);
    buffer_append(&facts, binary->build_id, sizeof binary->build_id);
    buffer_varint(&facts, with_debug_file ? binary_full_symbols(binary).count : 0);
    for (size_t i = 0; i < count; i++) {
        buffer_varint(&facts, requests[i].address);
        buffer_varint(&facts, requests[i].kind);
    }
    *key = cache_key_of(&facts);
    return true;
}

#define LISTED(name) CACHE_VECTOR(&plan->name),

bool plan_cache_load(struct cache_key key, struct plan *plan)
{
    return cache_vectors_load(&plans, key, &(struct cache_vectors){{PLAN_VECTORS(LISTED)}});
}

void plan_cache_store(struct cache_key key, struct plan *plan)
{
    cache_vectors_store(&plans, key, &(struct cache_vectors){{PLAN_VECTORS(LISTED)}});
}
