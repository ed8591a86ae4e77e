#include "format/event_file.h"

#include "format/chunk.h"
#include "format/folder.h"
#include "format/summary.h"

#include <errno.h>
#include <unistd.h>

#define INDEX_ENTRY_BOUND_BYTES 64

void event_file_init(struct event_file *file, int fd)
{
    *file = (struct event_file){.fd = fd, .lost_from = UINT64_MAX};
}

void event_file_fini(struct event_file *file)
{
    descriptor_drop(&file->fd);
    buffer_fini(&file->index);
}

void event_file_rewind(struct event_file *file, uint64_t size)
{
    // If even this fails, the torn chunk comes last, where it hides nothing from a reader.
    while (ftruncate(file->fd, (off_t)size) != 0 && errno == EINTR)
        continue;
    file->size = size;
}

int event_file_append(struct event_file *file, const struct buffer *bytes)
{
    if (file_write_at(file->fd, file->size, bytes->items, bytes->count) < bytes->count) {
        int failure = errno;
        event_file_rewind(file, file->size);
        return failure;
    }
    file->size += bytes->count;
    return 0;
}

static void lose(struct event_file *file, const struct summary *summary)
{
    if (summary->first < file->lost_from)
        file->lost_from = summary->first;
}

// Returns where the next chunk starts. The summary's count is 0 unless this one holds events.
static size_t describe_chunk(const struct buffer *chunks, size_t at, struct summary *summary)
{
    struct chunk_header header;
    chunk_header_get(chunks->items + at, &header);
    struct cursor payload = cursor_over(chunks->items + at + CHUNK_HEADER_BYTES, header.size);
    if (header.type != CHUNK_EVENTS || !summary_get(&payload, summary))
        summary->count = 0;
    return at + CHUNK_HEADER_BYTES + header.size;
}

static void forgo_from(struct event_file *file, const struct buffer *chunks, size_t at)
{
    while (at < chunks->count) {
        struct summary summary;
        at = describe_chunk(chunks, at, &summary);
        if (summary.count)
            lose(file, &summary);
    }
}

void event_file_forgo(struct event_file *file, const struct buffer *chunks)
{
    forgo_from(file, chunks, 0);
}

// Drops the entries of chunks that reach past `size`.
static void cut_index(struct event_file *file, uint64_t size)
{
    struct cursor in = cursor_over(file->index.items, file->index.count);
    struct index_entry entry = {0};
    file->index.count = file->indexed_end = 0;
    while (cursor_left(&in) && index_entry_get(&in, entry.end, &entry)) {
        if (entry.end > size) {
            lose(file, &entry.summary);
        } else {
            file->index.count = (size_t)(in.at - file->index.items);
            file->indexed_end = entry.end;
        }
    }
}

int event_file_append_chunks(struct event_file *file, const struct buffer *chunks,
                             uint64_t limit_bytes)
{
    size_t fitting = 0;
    while (fitting < chunks->count) {
        struct index_entry entry = {.offset = file->size + fitting};
        size_t next = describe_chunk(chunks, fitting, &entry.summary);
        entry.end = file->size + next;
        if (entry.end + file->index.count + INDEX_ENTRY_BOUND_BYTES > limit_bytes)
            break;
        if (entry.summary.count) {
            index_entry_put(&file->index, file->indexed_end, &entry);
            file->indexed_end = entry.end;
        }
        fitting = next;
    }
    forgo_from(file, chunks, fitting);
    size_t written = file_write_at(file->fd, file->size, chunks->items, fitting);
    if (written < fitting) {
        int failure = errno;
        cut_index(file, file->size + written);
        event_file_rewind(file, file->indexed_end > file->size ? file->indexed_end : file->size);
        return failure;
    }
    file->size += fitting;
    return fitting < chunks->count ? EVENT_FILE_AT_LIMIT : 0;
}

void event_file_cut(struct event_file *file, uint64_t size)
{
    if (file->size <= size || file->size <= FILE_HEADER_BYTES)
        return;
    cut_index(file, size);
    event_file_rewind(file, file->indexed_end ? file->indexed_end : FILE_HEADER_BYTES);
}
