#include "monitor/roll.h"

#include "format/folder.h"
#include "monitor/clock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define ROLL_PREFIX ".job-"
#define RANK_PREFIX "rank-"
#define GUEST_PREFIX "guest-"
#define OUT_PREFIX "out-"
#define MAX_FILE_BYTES (64u << 20)

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

char *roll_path(const char *folder, uint64_t job)
{
    return memory_printf("%s/" ROLL_PREFIX "%016" PRIx64, folder, job);
}

char *roll_folder(const char *roll)
{
    return memory_printf("%.*s", (int)(basename(roll) - roll), roll);
}

bool roll_is_name(const char *name)
{
    return starts_with(name, ROLL_PREFIX) && strlen(name) >= strlen(ROLL_PREFIX) + 16 &&
           strspn(name + strlen(ROLL_PREFIX), "0123456789abcdef") >= 16;
}

void roll_remove(const char *roll)
{
    // It goes in one step first, so that nobody acts on a half-empty roll.
    char self[ROLL_MEMBER_BYTES];
    roll_name_self(self);
    WEFT_SCOPED(memory_drop) char *gone = memory_printf("%s-%s", roll, self);
    const char *path = rename(roll, gone) ? roll : gone;
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        descriptor_drop(&fd);
        return;
    }
    for (struct dirent *entry; (entry = readdir(listing));)
        unlinkat(fd, entry->d_name, 0);
    closedir(listing);
    rmdir(path);
}

bool roll_claim(const char *roll, const char *name)
{
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/%s", roll, name);
    int fd = folder_create(AT_FDCWD, path);
    return fd >= 0 && !close(fd);
}

void roll_release(const char *roll, const char *name)
{
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/%s", roll, name);
    unlink(path);
}

bool roll_has(const char *roll, const char *name)
{
    // Opening the folder makes NFS forget that a name was missing.
    WEFT_SCOPED(descriptor_drop) int fd = open(roll, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd >= 0 && !faccessat(fd, name, F_OK, 0);
}

bool roll_store(const char *roll, const char *name, const struct buffer *bytes)
{
    char self[ROLL_MEMBER_BYTES];
    roll_name_self(self);
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/%s", roll, name);
    WEFT_SCOPED(memory_drop) char *draft = memory_printf("%s-%s", path, self);
    if (roll_has(roll, name))
        return true;
    int fd = folder_create(AT_FDCWD, draft);
    if (fd < 0)
        return false;
    bool written = file_write_at(fd, 0, bytes->items, bytes->count) == bytes->count;
    return !close(fd) && written && !rename(draft, path);
}

bool roll_load(const char *roll, const char *name, struct buffer *bytes)
{
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/%s", roll, name);
    WEFT_SCOPED(descriptor_drop) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) || status.st_size > MAX_FILE_BYTES)
        return false;
    vector_extend(bytes, (size_t)status.st_size);
    return read(fd, bytes->items, bytes->count) == (ssize_t)bytes->count;
}

void roll_name_rank(uint32_t rank, char member[ROLL_MEMBER_BYTES])
{
    snprintf(member, ROLL_MEMBER_BYTES, RANK_PREFIX "%u", rank);
}

void roll_name_self(char member[ROLL_MEMBER_BYTES])
{
    snprintf(member, ROLL_MEMBER_BYTES, GUEST_PREFIX "%d-%" PRIx64, getpid(),
             clock_ns(CLOCK_REALTIME));
}

void roll_sign_out(const char *roll, const char *member)
{
    WEFT_SCOPED(memory_drop) char *name = memory_printf(OUT_PREFIX "%s", member);
    roll_claim(roll, name);
}

bool roll_count(const char *roll, struct roll_count *count)
{
    *count = (struct roll_count){0};
    DIR *listing = opendir(roll);
    if (!listing)
        return false;
    uint32_t out = 0;
    for (struct dirent *entry; (entry = readdir(listing));) {
        count->ranks += starts_with(entry->d_name, RANK_PREFIX);
        count->joined += starts_with(entry->d_name, GUEST_PREFIX);
        out += starts_with(entry->d_name, OUT_PREFIX);
    }
    closedir(listing);
    count->joined += count->ranks;
    count->open = count->joined > out ? count->joined - out : 0;
    return true;
}
