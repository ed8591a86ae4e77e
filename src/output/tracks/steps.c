// The sizes of steps, and the nameless files that hold them.
#include "output/tracks/steps.h"

#include <errno.h>
#include <unistd.h>

#define SPOOL_MEMORY_BYTES ((size_t)1 << 20)
#define WORDS_OF(name) [name] = sizeof(struct record_##name) / sizeof(uint64_t)

#define FIELD(name, type)
#define RECORD(name, number, fields) [number] = sizeof(struct record_##name) / sizeof(uint64_t),
const uint8_t step_field_counts[STEP_KIND_LIMIT] = {
    [EVENT_ENTER] = 1,    [EVENT_RESUME] = 1,    [EVENT_CALL] = 1,
    [STEP_FRAMES] = 2,    WORDS_OF(TRACK_LIFE),  WORDS_OF(TRACK_RUN),
    WORDS_OF(TRACK_AWAY), WORDS_OF(TRACK_PLACE), WORDS_OF(TRACK_ORIGIN),
#include "format/records.def"
};
#undef RECORD
#undef FIELD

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

void spool_step(struct tracks *tracks, struct spool *spool, uint64_t ticks, uint32_t kind,
                const uint64_t *fields)
{
    struct buffer *fresh = &spool->fresh;
    vector_reserve(fresh, fresh->count + STEP_MAX_BYTES);
    size_t size = step_encode(fresh->items + fresh->count, ticks, kind, fields);
    fresh->count += size;
    spool->bytes += size;
    if (fresh->count >= SPOOL_MEMORY_BYTES)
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
