#include "binary/plan_cache.h"

#include "binary/internal.h"
#include "binary/sorted.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>
#include <xxhash.h>

#define MIN_CODE_BYTES (512 << 10) // less is planned in a millisecond or two
#define MAX_CACHE_BYTES (128 << 20)
#define MAX_CACHE_FILES 512
#define PREFIX "plan-"
#define VECTOR_COUNT 6

struct file_header {
    uint64_t checksum; // of all that follows it
    struct cache_key key;
    uint64_t counts[VECTOR_COUNT];
};

static void describe_file(struct buffer *out, const struct stat *status, bool has_build_id)
{
    buffer_varint(out, (uint64_t)status->st_size); // stripping keeps the build id
    buffer_append(out, &status->st_mtim, sizeof status->st_mtim);
    if (has_build_id)
        return;
    buffer_varint(out, status->st_dev);
    buffer_varint(out, status->st_ino);
    buffer_append(out, &status->st_ctim, sizeof status->st_ctim);
}

bool plan_cache_key(struct binary *binary, bool with_debug_file,
                    const struct stub_request *requests, size_t count, struct cache_key *key)
{
    struct stat planner; // another build of Weft may plan differently
    if (binary->info.code_end - binary->info.code_start < MIN_CODE_BYTES ||
        stat("/proc/self/exe", &planner))
        return false;
    WEFT_SCOPED(buffer_fini) struct buffer facts = {0};
    describe_file(&facts, &planner, true);
    describe_file(&facts, &binary->file.status, *binary->build_id);
    buffer_append(&facts, binary->build_id, sizeof binary->build_id);
    buffer_varint(&facts, with_debug_file ? binary_full_symbols(binary).count : 0);
    for (size_t i = 0; i < count; i++) {
        buffer_varint(&facts, requests[i].address);
        buffer_varint(&facts, requests[i].kind);
    }
    XXH128_hash_t hash = XXH3_128bits(facts.items, facts.count);
    *key = (struct cache_key){{hash.low64, hash.high64}};
    return true;
}

// A plan is code that will run in the program, so nobody else may have written it.
static bool is_private(int fd, struct stat *status)
{
    return fd >= 0 && !fstat(fd, status) && status->st_uid == geteuid() &&
           !(status->st_mode & (S_IWGRP | S_IWOTH));
}

static int open_folder(bool create)
{
    const char *root = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool by_home = !root || *root != '/';
    if (by_home && (!home || *home != '/'))
        return -1;
    WEFT_SCOPED(memory_drop)
    char *parent = by_home ? memory_printf("%s/.cache", home) : memory_text(root);
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/weft", parent);
    if (create) {
        mkdir(parent, S_IRWXU);
        mkdir(path, S_IRWXU);
    }
    return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static char *file_name(struct cache_key key)
{
    return memory_printf(PREFIX "%016" PRIx64 "%016" PRIx64, key.words[1], key.words[0]);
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
    WEFT_SCOPED(descriptor_drop) int folder = open_folder(false);
    if (folder < 0)
        return false;
    WEFT_SCOPED(memory_drop) char *name = file_name(key);
    WEFT_SCOPED(descriptor_drop) int fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (is_private(fd, &status) && status.st_size <= MAX_CACHE_BYTES &&
        read_plan(fd, (size_t)status.st_size, key, plan)) {
        futimens(fd, NULL); // the least recently used plans are dropped first
        return true;
    }
#define EMPTY(name) vector_fini(&plan->name);
    PLAN_VECTORS(EMPTY)
#undef EMPTY
    return false;
}

struct cached_file {
    uint64_t used_ns, bytes;
    char *name;
};

static void trim(int folder)
{
    int copy = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = copy < 0 ? NULL : fdopendir(copy);
    if (!listing) {
        descriptor_drop(&copy);
        return;
    }
    VECTOR(struct cached_file) files = {0};
    uint64_t bytes = 0;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        if (strncmp(entry->d_name, PREFIX, strlen(PREFIX)) != 0 ||
            fstatat(folder, entry->d_name, &status, AT_SYMLINK_NOFOLLOW))
            continue;
        uint64_t used_ns =
            (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec;
        vector_push(&files, (struct cached_file){used_ns, (uint64_t)status.st_size,
                                                 memory_text(entry->d_name)});
        bytes += (uint64_t)status.st_size;
    }
    closedir(listing);
    sort_by_address(&files); // by time, that is
    size_t left = files.count;
    VECTOR_EACH (file, &files) {
        if (bytes > MAX_CACHE_BYTES || left > MAX_CACHE_FILES) {
            unlinkat(folder, file->name, 0);
            bytes -= file->bytes;
            left--;
        }
        free(file->name);
    }
    vector_fini(&files);
}

// Writing past the limit on file sizes would raise SIGXFSZ.
static bool may_write(size_t bytes)
{
    struct rlimit limit;
    return bytes <= MAX_CACHE_BYTES / 2 && !getrlimit(RLIMIT_FSIZE, &limit) &&
           bytes <= limit.rlim_cur;
}

void plan_cache_store(struct cache_key key, const struct plan *plan)
{
#define COUNT(name) plan->name.count,
    struct file_header header = {0, key, {PLAN_VECTORS(COUNT)}};
#undef COUNT
    struct parts parts = parts_of(&header, plan);
    WEFT_SCOPED(descriptor_drop) int folder = may_write(parts.bytes) ? open_folder(true) : -1;
    if (folder < 0)
        return;
    header.checksum = checksum_of(&header, &parts);
    WEFT_SCOPED(memory_drop) char *name = file_name(key);
    WEFT_SCOPED(memory_drop) char *draft = memory_printf("%s.%ld", name, (long)getpid());
    int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return;
    bool written = writev(fd, parts.items, COUNT_OF(parts.items)) == (ssize_t)parts.bytes;
    if (close(fd) || !written || renameat(folder, draft, folder, name))
        unlinkat(folder, draft, 0);
    trim(folder);
}
