// The bytes of steps, and the nameless files that hold them. No other process can reach those, so
// what is read back is trusted.
#include "output/tracks/steps.h"

#include <errno.h>
#include <unistd.h>

#define SPOOL_MEMORY_BYTES ((size_t)1 << 20)
#define WORDS_OF(name) (sizeof(struct record_##name) / sizeof(uint64_t))

unsigned step_field_count(uint32_t kind)
{
    switch (kind) {
    case EVENT_ENTER:
    case EVENT_RESUME:
    case EVENT_CALL:
        return 1;
    case EVENT_LEAVE:
    case EVENT_SUSPEND:
    case STEP_RESTART:
        return 0;
    case TRACK_LIFE:
        return WORDS_OF(TRACK_LIFE);
    case TRACK_RUN:
        return WORDS_OF(TRACK_RUN);
    case TRACK_AWAY:
        return WORDS_OF(TRACK_AWAY);
    case TRACK_PLACE:
        return WORDS_OF(TRACK_PLACE);
    case TRACK_ORIGIN:
        return WORDS_OF(TRACK_ORIGIN);
    case STEP_FRAMES:
        return 2;
    default:
        return record_field_counts[kind];
    }
}

size_t step_encode(uint8_t *out, uint64_t ticks, uint32_t kind, const uint64_t *fields)
{
    uint8_t *at = varint_put(varint_put(out, kind), ticks);
    for (unsigned i = 0, count = fields ? step_field_count(kind) : 0; i < count; i++)
        at = varint_put(at, fields[i]);
    return (size_t)(at - out);
}

void step_decode(struct cursor *in, struct step *step)
{
    step->kind = (uint32_t)cursor_varint(in);
    step->time = cursor_varint(in) + (step->kind == STEP_RESTART ? 0 : step->time);
    for (unsigned i = 0, count = step_field_count(step->kind); i < count; i++)
        step->fields[i] = cursor_varint(in);
}

static void spill(struct tracks *tracks, struct spool *spool)
{
    scratch_append(tracks->folder, &spool->fd, &spool->has_file, &spool->fresh, tracks->err);
    spool->fresh.count = 0;
}

void spool_append(struct tracks *tracks, struct spool *spool, const void *bytes, size_t size)
{
    buffer_append(&spool->fresh, bytes, size);
    spool->bytes += size;
    if (spool->fresh.count >= SPOOL_MEMORY_BYTES)
        spill(tracks, spool);
}

bool spool_read(struct tracks *tracks, struct spool *spool, uint64_t offset, size_t size,
                struct buffer *out)
{
    if (!spool->has_file && !tracks_failed(tracks)) {
        buffer_append(out, spool->fresh.items + offset, size);
        return true;
    }
    if (spool->fresh.count)
        spill(tracks, spool);
    if (tracks_failed(tracks))
        return false;
    vector_reserve(out, out->count + size);
    errno = EIO; // for a file that is too short
    if (pread(spool->fd, out->items + out->count, size, (off_t)offset) != (ssize_t)size)
        return weft_fail_errno(tracks->err, "cannot read a temporary file");
    out->count += size;
    return true;
}

void spool_fini(struct spool *spool)
{
    buffer_fini(&spool->fresh);
    if (spool->has_file)
        close(spool->fd);
    *spool = (struct spool){0};
}
