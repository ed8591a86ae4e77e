#include "binary/cache_vectors.h"

#include <unistd.h>
#include <xxhash.h>

struct any_vector {
    void *items;
    size_t count, capacity;
};

struct file_header {
    uint64_t checksum; // of all that follows it
    struct cache_key key;
    uint64_t counts[CACHE_MAX_VECTORS];
};

struct file {
    struct file_header header;
    struct iovec parts[1 + CACHE_MAX_VECTORS];
};

static uint64_t checksum_of(const struct file *file)
{
    uint64_t sum =
        XXH3_64bits(&file->header.key, sizeof file->header - sizeof file->header.checksum);
    for (size_t i = 1; i < COUNT_OF(file->parts); i++)
        sum = XXH3_64bits_withSeed(file->parts[i].iov_base, file->parts[i].iov_len, sum);
    return sum;
}

// The caller frees the parts after the first, even on failure.
static bool read_file(int fd, size_t size, struct cache_key key,
                      const struct cache_vectors *vectors, struct file *file)
{
    if (read(fd, &file->header, sizeof file->header) != sizeof file->header ||
        memcmp(&file->header.key, &key, sizeof key) != 0)
        return false;
    size_t bytes = 0;
    for (size_t i = 0; i < CACHE_MAX_VECTORS && vectors->all[i].vector; i++) {
        size_t count = file->header.counts[i], item_bytes = vectors->all[i].item_bytes;
        if (count > (size - bytes) / item_bytes)
            return false;
        file->parts[1 + i] =
            (struct iovec){memory_resize(NULL, count, item_bytes), count * item_bytes};
        bytes += count * item_bytes;
    }
    return sizeof file->header + bytes == size &&
           readv(fd, file->parts + 1, CACHE_MAX_VECTORS) == (ssize_t)bytes &&
           checksum_of(file) == file->header.checksum;
}

bool cache_vectors_load(const struct cache_shelf *shelf, struct cache_key key,
                        const struct cache_vectors *vectors)
{
    size_t size;
    WEFT_SCOPED(descriptor_drop) int fd = cache_open(shelf, key, &size);
    struct file file = {0};
    bool loaded = fd >= 0 && read_file(fd, size, key, vectors, &file);
    for (size_t i = 0; i < CACHE_MAX_VECTORS && vectors->all[i].vector; i++) {
        struct any_vector vector = {file.parts[1 + i].iov_base, file.header.counts[i],
                                    file.header.counts[i]};
        if (loaded)
            memcpy(vectors->all[i].vector, &vector, sizeof vector);
        else
            free(vector.items);
    }
    if (loaded)
        futimens(fd, NULL); // the least recently used files are dropped first
    return loaded;
}

void cache_vectors_store(const struct cache_shelf *shelf, struct cache_key key,
                         const struct cache_vectors *vectors)
{
    struct file file = {.header.key = key, .parts = {{&file.header, sizeof file.header}}};
    for (size_t i = 0; i < CACHE_MAX_VECTORS && vectors->all[i].vector; i++) {
        struct any_vector vector;
        memcpy(&vector, vectors->all[i].vector, sizeof vector);
        file.header.counts[i] = vector.count;
        file.parts[1 + i] = (struct iovec){vector.items, vector.count * vectors->all[i].item_bytes};
    }
    file.header.checksum = checksum_of(&file);
    cache_store(shelf, key, file.parts, COUNT_OF(file.parts));
}
