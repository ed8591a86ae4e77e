// Opening a recording. When the totals file is intact and vouches for the events file, that is all
// that is read. Otherwise the events file is scanned, and the two files fill each other's holes.
#include "trace/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

void trace_free(struct trace *trace)
{
    if (!trace)
        return;
    source_close(&trace->events);
    defs_fini(&trace->defs);
    buffer_fini(&trace->totals);
    vector_fini(&trace->chunks);
    vector_fini(&trace->marks);
    vector_fini(&trace->damage);
    free(trace);
}

void trace_drop(struct trace **trace)
{
    trace_free(*trace);
}

struct defs *trace_defs(struct trace *trace)
{
    return &trace->defs;
}

uint64_t trace_size_bytes(const struct trace *trace)
{
    return trace->size_bytes;
}

bool trace_totals(const struct trace *trace, struct cursor *out)
{
    *out = cursor_over(trace->totals.items, trace->has_totals ? trace->totals.count : 0);
    return trace->has_totals;
}

static bool unpack_totals(struct trace *trace, struct packer *packer, struct cursor payload)
{
    WEFT_SCOPED(buffer_fini) struct buffer scratch = {0};
    struct block block = block_get(&payload);
    struct cursor bytes;
    if (payload.failed || block.size > CHUNK_MAX_BYTES ||
        !block_unpack(packer, &block, block_ratio_limit(&block), &scratch, &bytes))
        return false;
    trace->totals.count = 0;
    buffer_append(&trace->totals, bytes.at, cursor_left(&bytes));
    return trace->has_totals = true;
}

// Reads all but the definitions, whose turn depends on the link.
static bool read_totals_file(struct trace *trace, struct source *file, struct packer *packer,
                             struct weft_error *err)
{
    for (struct piece piece = {0}; source_next(file, &piece);) {
        bool sound = piece.intact;
        if (sound && piece.header.type == CHUNK_TOTALS)
            sound = unpack_totals(trace, packer, piece.payload);
        else if (sound && piece.header.type == CHUNK_LINK)
            sound = trace->has_link = link_get(piece.payload, &trace->link);
        else if (sound && piece.header.type != CHUNK_DEFS &&
                 piece.header.flags & FLAG_MUST_UNDERSTAND)
            return losses_fail_too_new(TOTALS_FILE, piece.offset, err);
        if (!sound)
            losses_add_damage(trace, TOTALS_FILE, piece.offset, piece.end);
    }
    return true;
}

static bool load_totals_defs(struct trace *trace, struct source *file, struct loader *loader,
                             struct weft_error *err)
{
    for (struct piece piece = {0}; source_next(file, &piece);) {
        if (!piece.intact || piece.header.type != CHUNK_DEFS)
            continue;
        enum decode_result result = loader_add_chunk(loader, piece.payload);
        if (result == DECODE_TOO_NEW)
            return losses_fail_too_new(TOTALS_FILE, piece.offset, err);
        if (result == DECODE_DAMAGED)
            losses_add_damage(trace, TOTALS_FILE, piece.offset, piece.end);
    }
    return true;
}

static bool vouches_for_events(const struct trace *trace)
{
    const struct source *events = &trace->events;
    return trace->has_link && trace->link.closed && !trace->damage.count && events->fd >= 0 &&
           events->size == trace->link.events_bytes && (events->has_header || !events->size);
}

// Later copies of a row win, so the totals file takes its turn where the link puts it. With no
// link its age is unknown, and it goes first.
static bool load_both_files(struct trace *trace, struct source *totals, struct loader *loader,
                            struct weft_error *err)
{
    struct piece piece = {0};
    return listing_scan(trace, loader, &piece, trace->has_link ? trace->link.events_bytes : 0,
                        err) &&
           load_totals_defs(trace, totals, loader, err) &&
           listing_scan(trace, loader, &piece, UINT64_MAX, err);
}

// The run's row may be older than the last chunks, and so may the totals.
static void catch_up_with_events(struct trace *trace)
{
    struct def_run *run = defs_run(&trace->defs);
    uint64_t events = 0, covered_bytes = trace->has_link ? trace->link.events_bytes : 0;
    VECTOR_EACH (chunk, &trace->chunks) {
        events += chunk->entry.summary.count;
        if (chunk->entry.summary.last > run->end)
            run->end = chunk->entry.summary.last;
        if (chunk->entry.offset >= covered_bytes)
            trace->has_totals = false;
    }
    VECTOR_EACH (mark, &trace->marks)
        if (mark->time > run->end)
            run->end = mark->time;
    if (events > run->events)
        run->events = events;
}

static void note_files(struct trace *trace, const struct source *totals, bool foreign_events)
{
    struct defs *defs = &trace->defs;
    const struct source *events = &trace->events;
    bool closed = (trace->has_link && trace->link.closed) || trace->saw_index;
    if (!closed) {
        defs_run(defs)->finished = 0;
        defs_note(defs, NOTE_LOST,
                  "the recording is unfinished: Weft was killed or is still running, or the files "
                  "were cut short; it reaches to %.3f s",
                  losses_seconds(trace, defs_run(defs)->end));
    }
    if (foreign_events)
        defs_note(defs, NOTE_LOST, "%s belongs to another recording: only totals are left",
                  EVENTS_FILE);
    else if (events->fd < 0)
        defs_note(defs, NOTE_LOST, "%s is missing: only totals are left", EVENTS_FILE);
    else if (trace->has_link && events->size < trace->link.events_bytes)
        defs_note(defs, NOTE_LOST, "%s is cut short at byte %" PRIu64 " of %" PRIu64, EVENTS_FILE,
                  events->size, trace->link.events_bytes);

    const char *remedy = trace->has_totals ? "" : ": figures come from the stored events";
    if (totals->fd < 0 && closed)
        defs_note(defs, NOTE_LOST, "%s is missing%s", TOTALS_FILE, remedy);
    else if (totals->fd >= 0 && !trace->has_link)
        defs_note(defs, NOTE_LOST, "%s lacks its end, at byte %" PRIu64 "%s", TOTALS_FILE,
                  totals->size, remedy);
    else if (trace->has_link && !trace->link.closed && closed)
        defs_note(defs, NOTE_LOST, "%s is older than the end of the run%s", TOTALS_FILE, remedy);
}

static bool holds_anything(struct source *file)
{
    struct piece piece = {0};
    while (!file->has_header && !piece.intact)
        if (!source_next(file, &piece))
            return false;
    return true;
}

static bool read_files(struct trace *trace, struct source *totals, struct weft_error *err)
{
    struct source *events = &trace->events;
    if (totals->fd < 0 && events->fd < 0)
        return weft_fail(err, WEFT_ERR_USAGE, "not a recording: the folder has no %s or %s",
                         EVENTS_FILE, TOTALS_FILE);
    if (!holds_anything(totals) && !holds_anything(events))
        return weft_fail(err, WEFT_ERR_CORRUPT,
                         "not a recording, or damaged beyond saving: nothing in it can be read");
    trace->size_bytes = totals->size + events->size;
    bool foreign_events =
        totals->has_header && events->has_header && totals->header.pair != events->header.pair;
    if (foreign_events)
        source_close(events);

    WEFT_SCOPED(loader_fini) struct loader loader;
    loader_init(&loader, &trace->defs, trace->size_bytes);
    if (!read_totals_file(trace, totals, &loader.packer, err))
        return false;
    bool trusted = vouches_for_events(trace);
    if (!(trusted ? load_totals_defs(trace, totals, &loader, err)
                  : load_both_files(trace, totals, &loader, err)))
        return false;
    size_t lost_rows = loader_finish(&loader);

    if (trusted) {
        losses_note_damage(trace);
    } else {
        catch_up_with_events(trace);
        note_files(trace, totals, foreign_events);
        listing_finish(trace);
    }
    if (lost_rows)
        defs_note(&trace->defs, NOTE_LOST, "%zu definitions are lost, and with them their names",
                  lost_rows);
    if (!trusted && trace->defs.anchors.count < 3)
        defs_note(&trace->defs, NOTE_LOST,
                  "the clock's rate is lost: times in seconds are a guess");
    return true;
}

bool trace_open(const char *path, struct trace **out, struct weft_error *err)
{
    WEFT_SCOPED(descriptor_drop) int folder_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0 && errno == ENOTDIR)
        return weft_fail(err, WEFT_ERR_USAGE, "cannot read %s: not a recording, which is a folder",
                         path);
    if (folder_fd < 0)
        return weft_fail_errno(err, "cannot read %s", path);

    WEFT_SCOPED(trace_drop) struct trace *trace = NEW(struct trace);
    defs_init(&trace->defs);
    trace->events.fd = -1;
    // The totals come first: a writer that is still running then only has more events, not fewer.
    WEFT_SCOPED(source_close) struct source totals = {.fd = -1};
    if (!source_open(&totals, folder_fd, TOTALS_FILE, err) ||
        !source_open(&trace->events, folder_fd, EVENTS_FILE, err) ||
        !read_files(trace, &totals, err))
        return weft_add_context(err, "cannot read %s", path);
    *out = trace;
    trace = NULL; // the caller owns it now
    return true;
}
