// Opening one part. When the totals file is intact and vouches for the events file, that is all
// that is read. Otherwise the events file is scanned, and the two files fill each other's holes.
#include "trace/reader.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <time.h>
#include <unistd.h>

#define HEARTBEAT_S 30 // within which a monitor on another host has stored its totals

void part_free(struct part *part)
{
    source_close(&part->events);
    defs_fini(&part->defs);
    buffer_fini(&part->totals);
    vector_fini(&part->chunks);
    vector_fini(&part->marks);
    vector_fini(&part->damage);
    for (size_t table = 0; table < DEFS_TABLE_LIMIT; table++)
        free(part->ids[table]);
    free(part);
}

static bool unpack_totals(struct part *part, struct packer *packer, struct cursor payload)
{
    WEFT_SCOPED(buffer_fini) struct buffer scratch = {0};
    struct block block = block_get(&payload);
    struct cursor bytes;
    if (payload.failed || block.size > CHUNK_MAX_BYTES ||
        !block_unpack(packer, &block, block_ratio_limit(&block), &scratch, &bytes))
        return false;
    part->totals.count = 0;
    buffer_append(&part->totals, bytes.at, cursor_left(&bytes));
    return part->has_totals = true;
}

// Reads all but the definitions, whose turn depends on the link.
static bool read_totals_file(struct part *part, struct source *file, struct packer *packer,
                             struct weft_error *err)
{
    for (struct piece piece = {0}; source_next(file, &piece);) {
        bool sound = piece.intact;
        if (sound && piece.header.type == CHUNK_TOTALS)
            sound = unpack_totals(part, packer, piece.payload);
        else if (sound && piece.header.type == CHUNK_LINK)
            sound = part->has_link = link_get(piece.payload, &part->link);
        else if (sound && piece.header.type != CHUNK_DEFS &&
                 piece.header.flags & FLAG_MUST_UNDERSTAND)
            return losses_fail_too_new(part->files.totals, piece.offset, err);
        if (!sound)
            losses_add_damage(part, part->files.totals, piece.offset, piece.end);
    }
    return true;
}

static bool load_totals_defs(struct part *part, struct source *file, struct loader *loader,
                             struct weft_error *err)
{
    for (struct piece piece = {0}; source_next(file, &piece);) {
        if (!piece.intact || piece.header.type != CHUNK_DEFS)
            continue;
        enum decode_result result = loader_add_chunk(loader, piece.payload);
        if (result == DECODE_TOO_NEW)
            return losses_fail_too_new(part->files.totals, piece.offset, err);
        if (result == DECODE_DAMAGED)
            losses_add_damage(part, part->files.totals, piece.offset, piece.end);
    }
    return true;
}

static bool vouches_for_events(const struct part *part)
{
    const struct source *events = &part->events;
    return part->has_link && part->link.closed && !part->damage.count && events->fd >= 0 &&
           events->size == part->link.events_bytes && (events->has_header || !events->size);
}

// Later copies of a row win, so the totals file takes its turn where the link puts it. With no
// link its age is unknown, and it goes first.
static bool load_both_files(struct part *part, struct source *totals, struct loader *loader,
                            struct weft_error *err)
{
    struct piece piece = {0};
    return listing_scan(part, loader, &piece, part->has_link ? part->link.events_bytes : 0, err) &&
           load_totals_defs(part, totals, loader, err) &&
           listing_scan(part, loader, &piece, UINT64_MAX, err);
}

// The run's row may be older than the last chunks, and so may the totals.
static void catch_up_with_events(struct part *part)
{
    struct def_run *run = defs_run(&part->defs);
    uint64_t events = 0, covered_bytes = part->has_link ? part->link.events_bytes : 0;
    VECTOR_EACH (chunk, &part->chunks) {
        events += chunk->entry.summary.count;
        if (chunk->entry.summary.last > run->end)
            run->end = chunk->entry.summary.last;
        if (chunk->entry.offset >= covered_bytes)
            part->has_totals = false;
    }
    VECTOR_EACH (mark, &part->marks)
        if (mark->time > run->end)
            run->end = mark->time;
    if (events > run->events)
        run->events = events;
}

// Where locks do not reach from host to host, a part that was written a moment ago counts as live.
static bool is_written_elsewhere(const struct part *part)
{
    const struct def_run *run = defs_run(&part->defs);
    char boot_id[64] = "";
    WEFT_SCOPED(descriptor_drop)
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, boot_id, sizeof boot_id - 1) <= 0)
        return false;
    double written_s = 1e-9 * (double)run->started_unix_ns + losses_seconds(part, run->end);
    return *run->boot_id && strncmp(run->boot_id, boot_id, strlen(run->boot_id)) != 0 &&
           fabs((double)time(NULL) - written_s) < HEARTBEAT_S;
}

static void note_files(struct part *part, const struct source *totals, bool foreign_events)
{
    struct defs *defs = &part->defs;
    const struct source *events = &part->events;
    bool closed = (part->has_link && part->link.closed) || part->saw_index;
    part->is_live = !closed && (part->is_live || is_written_elsewhere(part));
    if (!closed)
        defs_run(defs)->finished = 0;
    if (!closed && !part->is_live)
        defs_note(defs, NOTE_LOST,
                  "the recording is unfinished: Weft was killed, or the files were cut short; it "
                  "reaches to %.3f s",
                  losses_seconds(part, defs_run(defs)->end));
    if (foreign_events)
        defs_note(defs, NOTE_LOST, "%s belongs to another recording: only totals are left",
                  part->files.events);
    else if (events->fd < 0)
        defs_note(defs, NOTE_LOST, "%s is missing: only totals are left", part->files.events);
    else if (part->has_link && events->size < part->link.events_bytes)
        defs_note(defs, NOTE_LOST, "%s is cut short at byte %" PRIu64 " of %" PRIu64,
                  part->files.events, events->size, part->link.events_bytes);

    const char *remedy = part->has_totals ? "" : ": figures come from the stored events";
    if (totals->fd < 0 && closed)
        defs_note(defs, NOTE_LOST, "%s is missing%s", part->files.totals, remedy);
    else if (totals->fd >= 0 && !part->has_link)
        defs_note(defs, NOTE_LOST, "%s lacks its end, at byte %" PRIu64 "%s", part->files.totals,
                  totals->size, remedy);
    else if (part->has_link && !part->link.closed && closed)
        defs_note(defs, NOTE_LOST, "%s is older than the end of the run%s", part->files.totals,
                  remedy);
}

static bool holds_anything(struct source *file)
{
    struct piece piece = {0};
    while (!file->has_header && !piece.intact)
        if (!source_next(file, &piece))
            return false;
    return true;
}

static bool read_files(struct part *part, struct source *totals, bool skips_events,
                       struct weft_error *err)
{
    struct source *events = &part->events;
    if (totals->fd < 0 && events->fd < 0)
        return weft_fail(err, WEFT_ERR_USAGE, "not a recording: the folder has no %s or %s",
                         part->files.events, part->files.totals);
    if (!holds_anything(totals) && !holds_anything(events))
        return weft_fail(err, WEFT_ERR_CORRUPT,
                         "not a recording, or damaged beyond saving: nothing in it can be read");
    part->size_bytes = totals->size + events->size;
    bool foreign_events =
        totals->has_header && events->has_header && totals->header.pair != events->header.pair;
    if (foreign_events)
        source_close(events);

    WEFT_SCOPED(loader_fini) struct loader loader;
    loader_init(&loader, &part->defs, part->size_bytes);
    if (!read_totals_file(part, totals, &loader.packer, err))
        return false;
    bool trusted = vouches_for_events(part);
    // The totals and the events up to their link are one moment of a run that goes on.
    if (part->is_live && part->has_link && part->has_totals && !part->link.closed &&
        events->size > part->link.events_bytes)
        events->size = part->link.events_bytes;
    if (!(trusted || skips_events ? load_totals_defs(part, totals, &loader, err)
                                  : load_both_files(part, totals, &loader, err)))
        return false;
    size_t lost_rows = loader_finish(&loader);

    if (trusted) {
        part->is_live = false;
        losses_note_damage(part);
    } else {
        catch_up_with_events(part);
        note_files(part, totals, foreign_events);
        listing_finish(part);
    }
    if (lost_rows && (part->has_link || !part->is_live)) // or they have yet to be written
        defs_note(&part->defs, NOTE_LOST, "%zu definitions are lost, and with them their names",
                  lost_rows);
    if (!trusted && !part->is_live && part->defs.anchors.count < 3)
        defs_note(&part->defs, NOTE_LOST, "the clock's rate is lost: times in seconds are a guess");
    return true;
}

// Asked before anything is read, so that a run which ends meanwhile does not seem to be killed.
static bool has_monitor(int folder_fd, const struct part *part)
{
    struct weft_error told_later;
    WEFT_SCOPED(source_close) struct source events = {.fd = -1};
    return source_open(&events, folder_fd, part->files.events, &told_later) &&
           folder_is_claimed(events.fd);
}

bool part_open(int folder_fd, uint32_t number, bool skips_events, struct part **out,
               struct weft_error *err)
{
    struct part *part = NEW(struct part);
    part->number = number;
    part->files = part_files_of(number);
    defs_init(&part->defs);
    part->events.fd = -1;
    part->is_live = has_monitor(folder_fd, part);
    // The totals come first: a writer that is still running then only has more events, not fewer.
    WEFT_SCOPED(source_close) struct source totals = {.fd = -1};
    if (!source_open(&totals, folder_fd, part->files.totals, err) ||
        !source_open(&part->events, folder_fd, part->files.events, err) ||
        !read_files(part, &totals, skips_events, err)) {
        part_free(part);
        return false;
    }
    part->pair = totals.has_header ? totals.header.pair : part->events.header.pair;
    *out = part;
    return true;
}
