// Since glibc 2.34, nptl/lowlevellock.c defines __lll_lock_wait straight after the exported
// __lll_lock_wait_private. The function in that place is taken for it only if pthread_mutex_lock
// calls it, and always from a frame of one size.
#include "binary/slow_path.h"

#include "binary/cpu.h"
#include "binary/layout.h"
#include "binary/plan_cache.h"

#include <unistd.h>
#include <xxhash.h>

static const struct cache_shelf shelf = {"slow-path-", .max_files = 64, .max_bytes = 1 << 20};

struct finding {
    uint64_t address;
    struct hook_caller caller;
    uint64_t checksum;
};

static const struct region *function_named(struct binary *binary, const struct layout *layout,
                                           const char *symbol)
{
    uint64_t address = binary_find_symbol(binary, symbol);
    const struct region *region = address ? layout_region_at(layout, address) : NULL;
    return region && region->address == address && region->fde != NO_INDEX ? region : NULL;
}

// The size of the frame at each of the function's calls of `target`; 0 unless there is one size.
static int64_t frame_at_calls(const struct layout *layout, const struct region *function,
                              uint64_t target)
{
    struct unwind_rows rows;
    unwind_rows_init(&rows, &layout->unwind, &layout->unwind.fdes.items[function->fde]);
    int64_t bytes = 0;
    for (uint64_t at = function->address;
         (at = cpu_next_call(layout, at, function->end, target));) {
        while (rows.end < at && unwind_rows_next(&rows))
            ;
        if (rows.end < at || rows.rules.return_rule != RETURN_IN_SLOT ||
            rows.rules.cfa_register != CPU_DWARF_SP || rows.rules.cfa_offset <= 0 ||
            (bytes && bytes != rows.rules.cfa_offset))
            return 0;
        bytes = rows.rules.cfa_offset;
    }
    return bytes;
}

static uint64_t search(struct binary *binary, struct hook_caller *caller)
{
    const struct layout *layout = layout_get(binary, false);
    const struct region *lock = function_named(binary, layout, "pthread_mutex_lock");
    const struct region *before = function_named(binary, layout, "__lll_lock_wait_private");
    if (!lock || !before || before == vector_last(&layout->regions))
        return 0;
    const struct region *wait = before + 1;
    int64_t bytes = wait->is_part ? 0 : frame_at_calls(layout, lock, wait->address);
    if (!bytes)
        return 0;
    *caller = (struct hook_caller){lock->address, lock->end, (uint64_t)bytes};
    return wait->address;
}

static uint64_t checksum_of(const struct finding *finding, struct cache_key key)
{
    return XXH3_64bits_withSeed(finding, offsetof(struct finding, checksum), key.words[0]);
}

static bool recall(struct cache_key key, struct finding *finding)
{
    size_t size;
    WEFT_SCOPED(descriptor_drop) int fd = cache_open(&shelf, key, &size);
    return fd >= 0 && read(fd, finding, sizeof *finding) == sizeof *finding &&
           finding->checksum == checksum_of(finding, key);
}

// The search needs the library's layout, which a run with a cached plan otherwise does without.
uint64_t slow_path_of_mutex(struct binary *binary, struct hook_caller *caller)
{
    struct cache_key key;
    if (!plan_cache_key(binary, false, NULL, 0, &key))
        return search(binary, caller);
    struct finding finding;
    if (!recall(key, &finding)) {
        finding = (struct finding){0};
        finding.address = search(binary, &finding.caller);
        finding.checksum = checksum_of(&finding, key);
        cache_store(&shelf, key, &(struct iovec){&finding, sizeof finding}, 1);
    }
    if (finding.address)
        *caller = finding.caller;
    return finding.address;
}
