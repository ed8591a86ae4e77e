#include "format/folder.h"

#include "format/writer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

// Far past any data, since some network file systems let nobody read a locked byte.
#define CLAIMED_BYTE ((off_t)1 << 62)

struct part_files part_files_of(uint32_t part)
{
    struct part_files files;
    snprintf(files.events, sizeof files.events, "%u.events", part);
    snprintf(files.totals, sizeof files.totals, "%u.totals", part);
    snprintf(files.draft, sizeof files.draft, "%u.totals.new", part);
    snprintf(files.order, sizeof files.order, "%u.order", part);
    return files;
}

bool part_of_file(const char *name, uint32_t *part)
{
    *part = (uint32_t)strtoul(name, NULL, 10);
    struct part_files files = part_files_of(*part);
    return !strcmp(name, files.events) || !strcmp(name, files.totals) ||
           !strcmp(name, files.draft) || !strcmp(name, files.order);
}

static int compare_parts(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return (a > b) - (a < b);
}

bool folder_list_parts(const char *folder, struct id_list *parts)
{
    *parts = (struct id_list){0};
    DIR *listing = opendir(folder);
    if (!listing)
        return false;
    uint32_t part;
    for (struct dirent *entry; (entry = readdir(listing));)
        if (part_of_file(entry->d_name, &part))
            vector_push(parts, part);
    closedir(listing);
    vector_sort(parts, compare_parts);
    size_t kept = 0;
    VECTOR_EACH (each, parts)
        if (!kept || *each != parts->items[kept - 1])
            parts->items[kept++] = *each;
    parts->count = kept;
    return true;
}

int folder_create(int folder_fd, const char *name)
{
    return openat(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

void folder_claim(int fd)
{
    fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK, .l_start = CLAIMED_BYTE, .l_len = 1});
}

bool folder_is_claimed(int fd)
{
    struct flock lock = {.l_type = F_RDLCK, .l_start = CLAIMED_BYTE, .l_len = 1};
    return !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

size_t file_write_at(int fd, uint64_t offset, const uint8_t *bytes, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t written = pwrite(fd, bytes + done, size - done, (off_t)(offset + done));
        if (written > 0) {
            done += (size_t)written;
        } else if (!written || errno != EINTR) {
            errno = written ? errno : ENOSPC;
            break;
        }
    }
    return done;
}

bool folder_replace_totals(int folder_fd, const struct part_files *files,
                           const struct buffer *bytes)
{
    int fd = folder_create(folder_fd, files->draft);
    if (fd < 0)
        return false;
    int failure = file_write_at(fd, 0, bytes->items, bytes->count) == bytes->count ? 0 : errno;
    if (close(fd) != 0 && !failure) // a network file system reports a full disk only here
        failure = errno;
    if (!failure && renameat(folder_fd, files->draft, folder_fd, files->totals) != 0)
        failure = errno;
    if (failure)
        unlinkat(folder_fd, files->draft, 0);
    errno = failure;
    return !failure;
}

int folder_reserve(int folder_fd, uint64_t bytes)
{
    int fd = openat(folder_fd, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    if (fd >= 0 && fallocate(fd, 0, 0, (off_t)bytes) != 0) {
        close(fd);
        return -1;
    }
    return fd;
}

bool recording_exists(const char *folder)
{
    struct id_list parts;
    bool exists = folder_list_parts(folder, &parts) && parts.count;
    vector_fini(&parts);
    return exists;
}

static bool remove_part(const char *folder, uint32_t part, struct weft_error *err)
{
    struct part_files files = part_files_of(part);
    const char *const names[] = {files.events, files.totals, files.draft, files.order};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/%s", folder, names[i]);
        if (unlink(path) != 0 && errno != ENOENT)
            return weft_fail_errno(err, "cannot remove %s", path);
    }
    return true;
}

bool folder_remove_parts(const char *folder, struct weft_error *err)
{
    struct id_list parts;
    if (!folder_list_parts(folder, &parts))
        return weft_fail_errno(err, "cannot open %s", folder);
    bool removed = true;
    VECTOR_EACH (part, &parts)
        removed = removed && remove_part(folder, *part, err);
    vector_fini(&parts);
    WEFT_SCOPED(memory_drop) char *control = memory_printf("%s/" FOLDER_CONTROL, folder);
    return removed && (!unlink(control) || errno == ENOENT ||
                       weft_fail_errno(err, "cannot remove %s", control));
}

const char *const folder_stream_names[3] = {"stdin", "stdout", "stderr"};

bool recording_remove(const char *folder, struct weft_error *err)
{
    for (size_t i = 0; i < COUNT_OF(folder_stream_names); i++) {
        WEFT_SCOPED(memory_drop)
        char *path = memory_printf("%s/%s", folder, folder_stream_names[i]);
        unlink(path);
    }
    return folder_remove_parts(folder, err);
}
