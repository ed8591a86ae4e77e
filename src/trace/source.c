#include "trace/source.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define READ_AHEAD_BYTES 16384
#define UNREADABLE_STEP_BYTES 4096

// The range is inside the file. What cannot be read comes back as zeroes, and so as damage.
static const uint8_t *view(struct source *source, uint64_t offset, size_t size, size_t ahead)
{
    struct buffer *window = &source->window;
    if (window->items && offset >= source->window_offset &&
        offset + size <= source->window_offset + window->count)
        return window->items + (offset - source->window_offset);
    size = size + ahead < source->size - offset ? size + ahead : source->size - offset;
    vector_reserve(window, size);
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(source->fd, window->items + done, size - done, (off_t)(offset + done));
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0) {
            size_t step = UNREADABLE_STEP_BYTES - (offset + done) % UNREADABLE_STEP_BYTES;
            got = (ssize_t)(step < size - done ? step : size - done);
            memset(window->items + done, 0, (size_t)got);
        }
        done += (size_t)got;
    }
    window->count = size;
    source->window_offset = offset;
    return window->items;
}

// Without O_NONBLOCK, a pipe in the file's place would hang the open.
static int open_file(int folder_fd, const char *name)
{
    return openat(folder_fd, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

bool source_open(struct source *source, int folder_fd, const char *name, struct weft_error *err)
{
    *source = (struct source){.name = name, .fd = open_file(folder_fd, name)};
    struct stat status;
    if (source->fd < 0 && errno == ENOENT)
        return true;
    if (source->fd < 0 || fstat(source->fd, &status) != 0)
        return weft_fail_errno(err, "%s", name);
    if (!S_ISREG(status.st_mode))
        return weft_fail(err, WEFT_ERR_CORRUPT, "%s is not a regular file", name);
    source->size = (uint64_t)status.st_size;
    source->has_header = source->size >= FILE_HEADER_BYTES &&
                         file_header_get(view(source, 0, FILE_HEADER_BYTES, 0), &source->header);
    if (source->has_header && source->header.major != FORMAT_MAJOR)
        return weft_fail(err, WEFT_ERR_UNSUPPORTED,
                         "it has format version %u, and this Weft reads only version %d; use a "
                         "newer Weft",
                         source->header.major, FORMAT_MAJOR);
    return true;
}

void source_park(struct source *source)
{
    descriptor_drop(&source->fd);
    buffer_fini(&source->window);
    source->fd = -1;
}

// A file that has gone meanwhile reads as damage.
bool source_resume(struct source *source, int folder_fd, struct weft_error *err)
{
    if (source->fd >= 0 || !source->size)
        return true;
    source->fd = open_file(folder_fd, source->name);
    return source->fd >= 0 || errno == ENOENT ||
           weft_fail_errno(err, "cannot read %s", source->name);
}

void source_close(struct source *source)
{
    source_park(source);
    source->size = 0;
    source->has_header = false;
}

static bool header_at(struct source *source, uint64_t offset, struct chunk_header *out)
{
    return offset <= source->size && source->size - offset >= CHUNK_HEADER_BYTES &&
           chunk_header_get(view(source, offset, CHUNK_HEADER_BYTES, READ_AHEAD_BYTES), out);
}

// If only the payload is bad, `out->end` is where the header says that it ends.
bool source_chunk_at(struct source *source, uint64_t offset, struct piece *out)
{
    *out = (struct piece){.offset = offset, .end = offset};
    if (!header_at(source, offset, &out->header))
        return false;
    uint64_t start = offset + CHUNK_HEADER_BYTES;
    out->end = start + out->header.size;
    if (out->end > source->size)
        return false;
    const uint8_t *payload = view(source, start, out->header.size, CHUNK_HEADER_BYTES);
    out->payload = cursor_over(payload, out->header.size);
    out->intact = chunk_is_intact(&out->header, payload);
    return out->intact;
}

static uint64_t find_header(struct source *source, uint64_t offset)
{
    struct chunk_header header;
    while (offset + CHUNK_HEADER_BYTES <= source->size) {
        const uint8_t *bytes = view(source, offset, CHUNK_HEADER_BYTES, READ_AHEAD_BYTES);
        size_t size = source->window_offset + source->window.count - offset;
        const uint8_t *sync = memmem(bytes, size, CHUNK_SYNC, CHUNK_SYNC_BYTES);
        offset += sync ? (size_t)(sync - bytes) : size - (CHUNK_SYNC_BYTES - 1);
        if (sync && header_at(source, offset, &header))
            return offset;
        offset += sync != NULL;
    }
    return source->size;
}

bool source_next(struct source *source, struct piece *piece)
{
    uint64_t offset = !piece->end && source->has_header ? FILE_HEADER_BYTES : piece->end;
    if (offset >= source->size)
        return false;
    if (source_chunk_at(source, offset, piece))
        return true;
    // A payload that was checksummed is never searched again, which keeps the scan linear.
    bool checksummed = piece->end > offset && piece->end <= source->size;
    piece->end = find_header(source, checksummed ? piece->end : offset + 1);
    return true;
}
