#include "binary/plan_cache.h"

#include "binary/internal.h"

#include <unistd.h>
#include <xxhash.h>

#define MIN_CODE_BYTES (32 << 10) // less is planned as fast as a file is stored
#define VECTOR_COUNT 6

static const struct cache_shelf plans = {"plan-", .max_files = 512, .max_bytes = 128 << 20};

struct file_header {
    uint64_t checksum; // of all that follows it
    struct cache_key key;
    uint64_t counts[VECTOR_COUNT];
};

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

struct parts {
    struct iovec items[VECTOR_COUNT + 1];
    size_t bytes;
};

static struct parts parts_of(struct file_header *header, const struct plan *plan)
{
#define PART(name) {plan->name.items, plan->name.count * sizeof *plan->name.items},
    struct parts parts = {{{header, sizeof *header}, PLAN_VECTORS(PART)}, 0};
#undef PART
    for (size_t i = 0; i < COUNT_OF(parts.items); i++)
        parts.bytes += parts.items[i].iov_len;
    return parts;
}

static uint64_t checksum_of(const struct file_header *header, const struct parts *parts)
{
    uint64_t sum = XXH3_64bits(&header->key, sizeof *header - sizeof header->checksum);
    for (size_t i = 1; i < COUNT_OF(parts->items); i++)
        sum = XXH3_64bits_withSeed(parts->items[i].iov_base, parts->items[i].iov_len, sum);
    return sum;
}

static bool read_plan(int fd, size_t size, struct cache_key key, struct plan *plan)
{
    struct file_header header;
    if (pread(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(&header.key, &key, sizeof key) != 0)
        return false;
    const uint64_t *count = header.counts;
#define MAKE_ROOM(name)                           \
    if (*count > size / sizeof *plan->name.items) \
        return false;                             \
    vector_reserve(&plan->name, *count);          \
    plan->name.count = *count++;
    PLAN_VECTORS(MAKE_ROOM)
#undef MAKE_ROOM
    struct parts parts = parts_of(&header, plan);
    return parts.bytes == size && readv(fd, parts.items, COUNT_OF(parts.items)) == (ssize_t)size &&
           checksum_of(&header, &parts) == header.checksum;
}

bool plan_cache_load(struct cache_key key, struct plan *plan)
{
    size_t size;
    WEFT_SCOPED(descriptor_drop) int fd = cache_open(&plans, key, &size);
    if (fd >= 0 && read_plan(fd, size, key, plan)) {
        futimens(fd, NULL); // the least recently used plans are dropped first
        return true;
    }
#define EMPTY(name) vector_fini(&plan->name);
    PLAN_VECTORS(EMPTY)
#undef EMPTY
    return false;
}

void plan_cache_store(struct cache_key key, const struct plan *plan)
{
#define COUNT(name) plan->name.count,
    struct file_header header = {0, key, {PLAN_VECTORS(COUNT)}};
#undef COUNT
    struct parts parts = parts_of(&header, plan);
    header.checksum = checksum_of(&header, &parts);
    cache_store(&plans, key, parts.items, COUNT_OF(parts.items));
}
