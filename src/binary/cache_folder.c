#include "binary/cache_folder.h"

#include "binary/sorted.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xxhash.h>

#define MAX_SHELVES 4
#define TRIM_EVERY_PART 16 // of a limit, by which a shelf may exceed it

void cache_describe_file(struct buffer *facts, const struct stat *status, bool has_build_id)
{
    buffer_varint(facts, (uint64_t)status->st_size); // stripping keeps the build id
    buffer_append(facts, &status->st_mtim, sizeof status->st_mtim);
    if (has_build_id)
        return;
    buffer_varint(facts, status->st_dev);
    buffer_varint(facts, status->st_ino);
    buffer_append(facts, &status->st_ctim, sizeof status->st_ctim);
}

struct cache_key cache_key_of(const struct buffer *facts)
{
    XXH128_hash_t hash = XXH3_128bits(facts->items, facts->count);
    return (struct cache_key){{hash.low64, hash.high64}};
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

static char *file_name(const struct cache_shelf *shelf, struct cache_key key)
{
    return memory_printf("%s%016" PRIx64 "%016" PRIx64, shelf->prefix, key.words[1], key.words[0]);
}

int cache_open(const struct cache_shelf *shelf, struct cache_key key, size_t *size)
{
    WEFT_SCOPED(descriptor_drop) int folder = open_folder(false);
    if (folder < 0)
        return -1;
    WEFT_SCOPED(memory_drop) char *name = file_name(shelf, key);
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (!is_private(fd, &status) || (size_t)status.st_size > shelf->max_bytes) {
        descriptor_drop(&fd);
        return -1;
    }
    *size = (size_t)status.st_size;
    return fd;
}

struct cached_file {
    uint64_t used_ns, bytes;
    char *name;
};

static void trim(const struct cache_shelf *shelf, int folder)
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
        if (strncmp(entry->d_name, shelf->prefix, strlen(shelf->prefix)) != 0 ||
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
        if (bytes > shelf->max_bytes || left > shelf->max_files) {
            unlinkat(folder, file->name, 0);
            bytes -= file->bytes;
            left--;
        }
        free(file->name);
    }
    vector_fini(&files);
}

// Writing past the limit on file sizes would raise SIGXFSZ.
static bool may_write(const struct cache_shelf *shelf, size_t bytes)
{
    struct rlimit limit;
    return bytes <= shelf->max_bytes / 2 && !getrlimit(RLIMIT_FSIZE, &limit) &&
           bytes <= limit.rlim_cur;
}

// Listing the folder costs more than storing a small file, and a program may load hundreds.
static bool is_due_for_trim(const struct cache_shelf *shelf, size_t stored_bytes)
{
    static __thread struct {
        const struct cache_shelf *shelf;
        size_t bytes;
    } untrimmed[MAX_SHELVES];
    size_t i = 0;
    while (i < MAX_SHELVES - 1 && untrimmed[i].shelf && untrimmed[i].shelf != shelf)
        i++;
    untrimmed[i].bytes += stored_bytes + shelf->max_bytes / shelf->max_files;
    if (untrimmed[i].shelf == shelf && untrimmed[i].bytes <= shelf->max_bytes / TRIM_EVERY_PART)
        return false;
    untrimmed[i].shelf = shelf;
    untrimmed[i].bytes = 0;
    return true;
}

void cache_store(const struct cache_shelf *shelf, struct cache_key key, const struct iovec *parts,
                 size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count; i++)
        bytes += parts[i].iov_len;
    WEFT_SCOPED(descriptor_drop) int folder = may_write(shelf, bytes) ? open_folder(true) : -1;
    if (folder < 0)
        return;
    WEFT_SCOPED(memory_drop) char *name = file_name(shelf, key);
    WEFT_SCOPED(memory_drop) char *draft = memory_printf("%s.%ld", name, (long)getpid());
    int fd = openat(folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return;
    bool written = writev(fd, parts, (int)count) == (ssize_t)bytes;
    if (close(fd) || !written || renameat(folder, draft, folder, name))
        unlinkat(folder, draft, 0);
    if (is_due_for_trim(shelf, bytes))
        trim(shelf, folder);
}
