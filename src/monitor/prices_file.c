// The file holds its key, its date, the trials, a flag, each price in picoseconds, and a checksum.
#include "monitor/prices_file.h"

#include "monitor/machine.h"

#include <math.h>
#include <sys/utsname.h>
#include <unistd.h>
#include <xxhash.h>

#define FILE_MAX_BYTES 1024
#define CHECKSUM_BYTES 8

static const struct cache_shelf shelf = {"prices-", .max_files = 64, .max_bytes = 1 << 20};

// Each run of prices, with bounds far beyond any machine's.
static const struct price_range {
    size_t offset, count;
    double least_ns, most_ns;
} ranges[] = {
    {offsetof(struct prices, inside_ns), 1, 0.5, 2000},
    {offsetof(struct prices, outside_ns), 1, 0.5, 2000},
    {offsetof(struct prices, counted_ns), 1, 0.05, 100},
    {offsetof(struct prices, bypassed_ns), 1, 0.05, 100},
    {offsetof(struct prices, scattered_ns), 1, 0, 500},
    {offsetof(struct prices, hooked_ns), GROUP_LIMIT, 0.05, 10000},
    {offsetof(struct prices, timed_ns), 1, 0.5, 5000},
    {offsetof(struct prices, event_ns), 1, 0.5, 2000},
    {offsetof(struct prices, sample_ns), 1, 100, 200000},
    {offsetof(struct prices, switch_ns), 1, 10, 200000},
    {offsetof(struct prices, monitor_ns), 1, 0.5, 2000},
};

#define EACH_PRICE(range, at)                                                                  \
    for (const struct price_range *range = ranges; range < ranges + COUNT_OF(ranges); range++) \
        for (size_t at = range->offset; at < range->offset + range->count * sizeof(double);    \
             at += sizeof(double))

static double price_at(const struct prices *prices, size_t offset)
{
    double ns;
    memcpy(&ns, (const char *)prices + offset, sizeof ns);
    return ns;
}

bool prices_are_plausible(const struct prices *prices)
{
    EACH_PRICE(range, at)
    if (!(price_at(prices, at) >= range->least_ns && price_at(prices, at) <= range->most_ns))
        return false;
    return true;
}

void prices_blend(struct prices *prices, const struct prices *other, double part)
{
    EACH_PRICE(range, at)
    {
        double ns = (1 - part) * price_at(prices, at) + part * price_at(other, at);
        memcpy((char *)prices + at, &ns, sizeof ns);
    }
}

void prices_encode(const struct dated_prices *dated, struct cache_key key, struct buffer *out)
{
    size_t start = out->count;
    buffer_append(out, &key, sizeof key);
    buffer_varint(out, dated->unix_s);
    buffer_varint(out, dated->trials);
    buffer_varint(out, dated->prices.samples_calibrated);
    EACH_PRICE(range, at)
    buffer_varint(out, (uint64_t)llround(1000 * price_at(&dated->prices, at)));
    uint64_t checksum = XXH3_64bits(out->items + start, out->count - start);
    buffer_append(out, &checksum, CHECKSUM_BYTES);
}

bool prices_decode(struct cursor in, struct cache_key key, uint64_t now_unix_s,
                   struct dated_prices *out)
{
    const uint8_t *start = cursor_bytes(&in, sizeof key);
    if (!start || memcmp(start, &key, sizeof key) != 0)
        return false;
    struct dated_prices dated = {.prices.calibrated = true, .unix_s = cursor_varint(&in)};
    dated.trials = cursor_varint(&in);
    dated.prices.samples_calibrated = cursor_varint(&in);
    EACH_PRICE(range, at)
    {
        double ns = (double)cursor_varint(&in) / 1000;
        memcpy((char *)&dated.prices + at, &ns, sizeof ns);
    }
    uint64_t checksum = XXH3_64bits(start, (size_t)(in.at - start));
    if (cursor_fixed(&in, CHECKSUM_BYTES) != checksum || in.failed || !dated.trials ||
        cursor_left(&in) || dated.unix_s > now_unix_s ||
        now_unix_s - dated.unix_s > PRICES_MAX_AGE_S || !prices_are_plausible(&dated.prices))
        return false;
    *out = dated;
    return true;
}

struct cache_key prices_key(const char *agent_path)
{
    WEFT_SCOPED(buffer_fini) struct buffer facts = {0};
    char cpu[MACHINE_CPU_NAME_BYTES];
    machine_cpu_name(cpu);
    buffer_append(&facts, cpu, sizeof cpu);
    buffer_varint(&facts, machine_cpu_signature());
    struct utsname kernel = {0};
    uname(&kernel);
    buffer_append(&facts, kernel.release, strlen(kernel.release) + 1);
    buffer_append(&facts, kernel.version, strlen(kernel.version) + 1);
    const char *const build[] = {"/proc/self/exe", agent_path};
    for (size_t i = 0; i < COUNT_OF(build); i++) {
        struct stat status;
        if (!stat(build[i], &status))
            cache_describe_file(&facts, &status, true);
    }
    return cache_key_of(&facts);
}

bool prices_load(struct cache_key key, struct dated_prices *out)
{
    uint8_t bytes[FILE_MAX_BYTES];
    size_t size;
    WEFT_SCOPED(descriptor_drop) int fd = cache_open(&shelf, key, &size);
    return fd >= 0 && size <= sizeof bytes && read(fd, bytes, size) == (ssize_t)size &&
           prices_decode(cursor_over(bytes, size), key, (uint64_t)time(NULL), out);
}

void prices_store(struct cache_key key, const struct dated_prices *dated)
{
    WEFT_SCOPED(buffer_fini) struct buffer file = {0};
    prices_encode(dated, key, &file);
    cache_store(&shelf, key, &(struct iovec){file.items, file.count}, 1);
}
