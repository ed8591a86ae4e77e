#include "import/otf2/wire.h"

#include "import/otf2/numbers.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

enum {
    MARK_CHUNK_END = 0,
    MARK_FILE_END = 2,
    MARK_CHUNK = 3,
    MARK_TIME = 5, // these two only among events
    MARK_ATTRIBUTES = 6,
    ORDER_LITTLE_ENDIAN = 0x42,
    CHUNK_HEADER_BYTES = 18,
    LONG_LENGTH = 0xff, // eight bytes follow
};

bool otf2_file_fail(const struct otf2_file *file, uint64_t offset, const char *format, ...)
{
    if (file->err->code)
        return false;
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return weft_fail(file->err, WEFT_ERR_CORRUPT, "%s, byte %" PRIu64 ": %s", file->path, offset,
                     cause);
}

// Reads the window anew, from the mark on.
static bool refill(struct otf2_file *file, uint64_t wanted)
{
    uint64_t start = file->window_offset + file->mark, room = file->chunk_end - start;
    size_t kept = file->at - file->mark;
    if (wanted > room - kept)
        return otf2_file_fail(file, start, "a record runs past the end of its chunk");
    size_t size = kept + wanted > file->block_bytes ? kept + wanted : file->block_bytes;
    size = size < room ? size : room;
    file->window.items = memory_resize(file->window.items, size, 1);
    WEFT_SCOPED(descriptor_drop)
    int fd = open(file->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : pread(fd, file->window.items, size, (off_t)start);
    file->window.count = got < 0 ? 0 : (size_t)got;
    file->window_offset = start;
    file->mark = 0;
    file->at = kept;
    if (got < 0)
        return !file->err->code && weft_fail_errno(file->err, "%s", file->path);
    return file->window.count >= kept + wanted ||
           otf2_file_fail(file, (uint64_t)lseek(fd, 0, SEEK_END), "the file is cut short");
}

// The next bytes, or NULL. This may move the window.
static inline const uint8_t *take(struct otf2_file *file, uint64_t size)
{
    if (size > file->window.count - file->at && !refill(file, size))
        return NULL;
    file->at += size;
    return file->window.items + file->at - size;
}

static inline uint64_t word_at(const uint8_t *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return le64toh(word);
}

static bool check_count(const struct otf2_file *file, uint64_t offset)
{
    return !file->has_events || file->events == file->counted ||
           otf2_file_fail(file, offset,
                          "the chunk ends after event %" PRIu64 ", but its header says %" PRIu64,
                          file->events, file->counted);
}

static bool begin_chunk(struct otf2_file *file)
{
    uint64_t offset = file->window_offset = file->chunk_end;
    file->chunk_end += file->chunk_bytes;
    file->window.count = file->mark = file->at = 0;
    const uint8_t *header = take(file, CHUNK_HEADER_BYTES);
    if (!header)
        return false;
    if (header[0] != MARK_CHUNK || header[1] != ORDER_LITTLE_ENDIAN)
        return otf2_file_fail(file, offset, "no chunk begins here");
    file->counted = word_at(header + CHUNK_HEADER_BYTES - sizeof(uint64_t));
    return true;
}

// These are one packed number, whose count of bytes serves as the length.
static inline bool is_bare(const struct otf2_file *file, uint8_t type)
{
    const uint32_t bare = 1u << OTF2_Enter | 1u << OTF2_Leave | 1u << OTF2_MpiIsendComplete |
                          1u << OTF2_MpiIrecvRequest | 1u << OTF2_MpiRequestTest |
                          1u << OTF2_MpiRequestCancelled | 1u << OTF2_OmpFork |
                          1u << OTF2_OmpTaskCreate | 1u << OTF2_OmpTaskSwitch |
                          1u << OTF2_OmpTaskComplete;
    return file->has_events && type < 32 && bare >> type & 1;
}

// Gives the size of the body, which ends where the file then stands.
static inline bool take_body(struct otf2_file *file, uint8_t type, uint64_t *size)
{
    const uint8_t *length = take(file, 1);
    if (!length)
        return false;
    *size = *length;
    if (is_bare(file, type)) {
        *size = *length == LONG_LENGTH ? 1 : *size + 1;
        return take(file, *size - 1);
    }
    if (*length == LONG_LENGTH) {
        if (!(length = take(file, sizeof(uint64_t))))
            return false;
        *size = word_at(length);
    }
    return take(file, *size);
}

static bool next_record(struct otf2_file *file, struct otf2_record *out)
{
    uint64_t attributes_end = 0, attributes_size = 0, size;
    file->mark = file->at;
    for (const uint8_t *bytes; (bytes = take(file, 1));) {
        uint8_t type = *bytes;
        uint64_t offset = file->window_offset + file->at - 1;
        if (type == MARK_TIME && file->has_events) {
            if (!(bytes = take(file, sizeof(uint64_t))))
                return false;
            file->time = word_at(bytes);
            file->has_time = true;
        } else if (type == MARK_FILE_END || type == MARK_CHUNK_END) {
            if (!check_count(file, offset) || type == MARK_FILE_END || !begin_chunk(file))
                return false;
            attributes_size = 0;
        } else if (!take_body(file, type, &size)) {
            return false;
        } else if (type == MARK_ATTRIBUTES && file->has_events) {
            attributes_end = file->window_offset + file->at;
            attributes_size = size;
        } else {
            const uint8_t *window = file->window.items;
            size_t end = attributes_size ? attributes_end - file->window_offset : 0;
            *out = (struct otf2_record){
                type, offset, file->time, cursor_over(window + file->at - size, size),
                cursor_over(window + end - attributes_size, attributes_size)};
            file->events++;
            return file->has_time || !file->has_events ||
                   otf2_file_fail(file, offset, "an event has no time");
        }
    }
    return false;
}

bool otf2_file_next(struct otf2_file *file, struct otf2_record *out)
{
    if (!file->has_ended && (file->chunk_end || begin_chunk(file)) && next_record(file, out))
        return true;
    file->has_ended = true;
    return false;
}

struct otf2_file otf2_file_copy(const struct otf2_file *file, struct weft_error *err)
{
    struct otf2_file copy = *file;
    copy.err = err;
    copy.window = (struct buffer){0};
    copy.window_offset += copy.at;
    copy.mark = copy.at = 0;
    return copy;
}

void otf2_file_fini(struct otf2_file *file)
{
    buffer_fini(&file->window);
}

const char *otf2_string(struct cursor *in)
{
    size_t length = cursor_left(in) ? strnlen((const char *)in->at, cursor_left(in)) : 0;
    const char *text = (const char *)cursor_bytes(in, length + 1);
    return text ? text : "";
}

uint64_t otf2_typed(struct cursor *in, uint64_t type)
{
    static const uint8_t fixed_bytes[] = {[TYPE_UINT8] = 1, [TYPE_UINT16] = 2, [TYPE_INT8] = 1,
                                          [TYPE_INT16] = 2, [TYPE_FLOAT] = 4,  [TYPE_DOUBLE] = 8};
    return type < COUNT_OF(fixed_bytes) && fixed_bytes[type] ? cursor_fixed(in, fixed_bytes[type])
                                                             : otf2_packed(in);
}
