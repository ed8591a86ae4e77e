#include "format/folder.h"

#include "format/chunk.h"
#include "format/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const own_files[] = {EVENTS_FILE, TOTALS_FILE, TOTALS_DRAFT_FILE};

int folder_create(int folder_fd, const char *name)
{
    return openat(folder_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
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

bool folder_replace_totals(int folder_fd, const struct buffer *bytes)
{
    int fd = folder_create(folder_fd, TOTALS_DRAFT_FILE);
    if (fd < 0)
        return false;
    int failure = file_write_at(fd, 0, bytes->items, bytes->count) == bytes->count ? 0 : errno;
    if (close(fd) != 0 && !failure) // a network file system reports a full disk only here
        failure = errno;
    if (!failure && renameat(folder_fd, TOTALS_DRAFT_FILE, folder_fd, TOTALS_FILE) != 0)
        failure = errno;
    if (failure)
        unlinkat(folder_fd, TOTALS_DRAFT_FILE, 0);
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
    WEFT_SCOPED(descriptor_drop) int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    for (size_t i = 0; fd >= 0 && i < COUNT_OF(own_files); i++)
        if (fstatat(fd, own_files[i], &status, AT_SYMLINK_NOFOLLOW) == 0)
            return true;
    return false;
}

bool recording_remove(const char *folder, struct weft_error *err)
{
    WEFT_SCOPED(descriptor_drop) int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return weft_fail_errno(err, "cannot open %s", folder);
    for (size_t i = 0; i < COUNT_OF(own_files); i++)
        if (unlinkat(fd, own_files[i], 0) != 0 && errno != ENOENT)
            return weft_fail_errno(err, "cannot remove %s/%s", folder, own_files[i]);
    return true;
}
