// Opens, replays, matches and exports a recording. The input is an events file and a totals file
// for each part, each from its file header on. The checksums are mended first, or the fuzzer would
// test only those.
#include "format/chunk.h"
#include "format/folder.h"
#include "format/writer.h"
#include "output/export.h"
#include "trace/match/match.h"
#include "trace/perfetto_rules.h"

#include <ftw.h>
#include <unistd.h>

#define FILE_MAGIC "\x89WEFT"
#define MOST_PARTS 4

static char folder[256];

static void remove_folder(void)
{
    struct weft_error err;
    if (recording_remove(folder, &err))
        rmdir(folder);
}

// A chunk runs to the next sync word, so that the fuzzer may insert and delete bytes. One with the
// highest flag set stays as it is, to keep real damage in play.
static void mend(const uint8_t *bytes, size_t size, uint32_t part, struct buffer *out)
{
    const uint8_t *end = bytes + size, *at = bytes;
    if (size >= FILE_HEADER_BYTES && !bytes[FILE_HEADER_BYTES / 2 - 1]) {
        file_header_put(out, &(struct file_header){bytes[8], 0, part << 8 | bytes[16]});
        at += FILE_HEADER_BYTES;
    }
    while (at < end) {
        const uint8_t *next = memmem(at + 1, (size_t)(end - at - 1), CHUNK_SYNC, CHUNK_SYNC_BYTES);
        size_t start = out->count, length = (size_t)((next ? next : end) - at);
        buffer_append(out, at, length);
        if (length >= CHUNK_HEADER_BYTES && at[5] < 0x80)
            chunk_end(out, start, at[4], at[5]);
        at += length;
    }
}

static void save(const char *name, const struct buffer *bytes)
{
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/%s", folder, name);
    FILE *file = fopen(path, "wx");
    RULE(file && (!bytes->count || fwrite(bytes->items, bytes->count, 1, file) == 1));
    RULE(fclose(file) == 0);
}

#ifdef WEFT_OTF2
#define MAX_EXPORTED_RANKS 16 // each is two files, which would take all the fuzzer's time

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

// An export may be refused, but libotf2 must never have been given what it rejects.
static void export_back(struct trace *trace)
{
    VECTOR_EACH (process, &trace_defs(trace)->processes)
        if (process->ranks > MAX_EXPORTED_RANKS)
            return;
    struct weft_error err;
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/export", folder);
    // So that tasks share tracks, or get none.
    struct track_choice choice = {0, UINT64_MAX, 2, 4, NULL};
    WEFT_SCOPED(export_job_fini) struct export_job job = {trace, .path = path, .choice = &choice};
    if (export_otf2(&job, &err))
        RULE(nftw(path, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
    else
        RULE(err.code != WEFT_ERR_SYSTEM && access(path, F_OK) != 0);
}
#else
#define export_back(trace) ((void)0)
#endif

static void count_records(void *state, const struct event_batch *batch)
{
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++)
        *(uint64_t *)state += event->kind == EVENT_SEND || event->kind == EVENT_RECEIVE;
}

static void read_back(uint64_t begin, uint64_t length, bool exports)
{
    const struct trace_window whole = {0, UINT64_MAX, NULL};
    WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
    struct weft_error err;
    struct match_marks marks;
    uint64_t ends = 0;
    if (!trace_open(folder, &trace, &err) ||
        !rules_replay(trace, &(struct trace_window){begin, begin + length, NULL}, NULL, NULL,
                      &err) ||
        !rules_replay(trace, &whole, NULL, NULL, &err) ||
        !trace_replay(trace, &whole, count_records, &ends, &err) ||
        !match_survey(trace, &whole, &marks, &err))
        return;
    RULE(2 * marks.pairs + marks.lone_sends + marks.lone_receives == ends);
    match_marks_fini(&marks);
    if (!exports)
        return;
    export_back(trace);
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/perfetto", folder);
    perfetto_export(trace, path, &(struct track_choice){0, UINT64_MAX, 2, 4, NULL});
}

// A totals file that vouches for the events, so that the reader takes the index's word.
static void vouch_for(const struct buffer *events, struct buffer *totals)
{
    struct link link = {.events_bytes = events->count, .closed = true};
    struct chunk_header header;
    buffer_append(totals, events->items, FILE_HEADER_BYTES);
    for (size_t at = FILE_HEADER_BYTES; at + CHUNK_HEADER_BYTES <= events->count &&
                                        chunk_header_get(events->items + at, &header) &&
                                        header.size <= events->count - at - CHUNK_HEADER_BYTES;
         at += CHUNK_HEADER_BYTES + header.size) {
        if (header.type == CHUNK_DEFS)
            buffer_append(totals, events->items + at, CHUNK_HEADER_BYTES + header.size);
        if (header.type == CHUNK_INDEX)
            link.index_offset = at;
    }
    link_put(totals, &link);
}

static const uint8_t *next_file(const uint8_t *file, const uint8_t *end)
{
    const uint8_t *next =
        end - file < FILE_HEADER_BYTES
            ? NULL
            : memmem(file + FILE_HEADER_BYTES, (size_t)(end - file) - FILE_HEADER_BYTES, FILE_MAGIC,
                     strlen(FILE_MAGIC));
    return next ? next : end;
}

// Returns where the next part starts. Each has its own pair number.
static const uint8_t *save_part(uint32_t part, const uint8_t *data, const uint8_t *end)
{
    WEFT_SCOPED(buffer_fini) struct buffer events = {0};
    WEFT_SCOPED(buffer_fini) struct buffer totals = {0};
    const uint8_t *second = next_file(data, end), *third = next_file(second, end);
    mend(data, (size_t)(second - data), part, &events);
    if (second < end)
        mend(second, (size_t)(third - second), part, &totals);
    else if (data[24] & 1) // the header's checksum is free to choose these
        vouch_for(&events, &totals);
    struct part_files files = part_files_of(part);
    save(files.events, &events);
    if (totals.count)
        save(files.totals, &totals);
    return third;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < FILE_HEADER_BYTES)
        return 0;
    if (!*folder) {
        const char *parent = getenv("TMPDIR");
        snprintf(folder, sizeof folder, "%s/weft-fuzz-XXXXXX", parent ? parent : "/tmp");
        RULE(mkdtemp(folder) && atexit(remove_folder) == 0);
    }
    struct weft_error err;
    RULE(recording_remove(folder, &err));
    const uint8_t *end = data + size, *at = data;
    uint32_t part = 0;
    while (part < MOST_PARTS && end - at >= FILE_HEADER_BYTES)
        at = save_part(part++, at, end);
    if (data[29] & 2)
        save_part(part, data, end);
    read_back((uint64_t)data[25] * data[26], (uint64_t)data[27] * data[28], data[29] & 1);
    return 0;
}
