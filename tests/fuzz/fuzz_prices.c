// The cached prices: the bytes as they are, and then with a key and a checksum that fit.
#include "monitor/prices_file.h"

#include <xxhash.h>

#define NOW_S PRICES_MAX_AGE_S

static const struct cache_key key = {{1, 2}};

static void read_back(const uint8_t *data, size_t size)
{
    struct dated_prices first, second;
    if (!prices_decode(cursor_over(data, size), key, NOW_S, &first))
        return;
    WEFT_SCOPED(buffer_fini) struct buffer file = {0};
    prices_encode(&first, key, &file);
    if (!prices_decode(cursor_over(file.items, file.count), key, NOW_S, &second) ||
        second.prices.counted_ns != first.prices.counted_ns || first.prices.counted_ns <= 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_back(data, size);
    WEFT_SCOPED(buffer_fini) struct buffer file = {0};
    buffer_append(&file, &key, sizeof key);
    buffer_append(&file, data, size);
    uint64_t checksum = XXH3_64bits(file.items, file.count);
    buffer_append(&file, &checksum, sizeof checksum);
    read_back(file.items, file.count);
    return 0;
}
