// Events go from each thread's encoder to a queue of sealed chunks, and from there to the file,
// behind the definitions that changed meanwhile. The queue makes one write() and one chunk of
// definitions serve many short threads.
#include "format/writer.h"

#include "base/map.h"
#include "format/defs_codec.h"
#include "format/encoder.h"
#include "format/event_file.h"
#include "format/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#define QUEUE_BYTES (128u << 10)
#define BUFFERED_MAX_BYTES (32u << 20) // in all encoders together
#define RESERVE_MIN_BYTES (256u << 10)
#define TOTALS_GROWTH_MAX_BYTES (4u << 20)
#define DEFS_LOG_SLACK_BYTES (16u << 10)
#define ROW_GUESS_BYTES 64
#define LINK_BOUND_BYTES (CHUNK_HEADER_BYTES + 3 * VARINT_MAX_BYTES)

struct writer {
    struct defs *defs;
    char *folder;
    int folder_fd;
    struct part_files files;
    uint64_t max_bytes;
    struct file_header header;
    struct packer packer;

    struct map encoders;   // thread -> its encoder, until the thread ends
    VECTOR(bool) ended;    // by thread
    size_t buffered_bytes; // the sum of encoder_size_bound()
    struct buffer queue;
    struct event_file file;
    uint64_t latest, marked; // the time of the latest event, and of the last mark
    uint64_t faults;

    struct def_run stored_run;
    size_t stored_rows;
    // All definitions as chunks: a full copy, then the changes since. Storing totals copies this
    // instead of compressing a large program's names again every second.
    struct buffer defs_log;
    size_t defs_copy_bytes;

    uint64_t totals_file_bytes;
    int reserve_fd; // disk space kept for the totals
    uint64_t reserve_bytes;

    int stopped_by; // 0 while events are stored, then EVENT_FILE_AT_LIMIT or an errno value
    uint32_t stop_note;
};

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static uint64_t minus(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

static struct encoder *encoder_at(const struct map_entry *entry)
{
    return (struct encoder *)entry->value;
}

static size_t count_rows(const struct defs *defs)
{
#define TABLE(number, name, type, member) +defs->member.count
    return DEFS_TABLES(TABLE);
#undef TABLE
}

static uint64_t horizon(const struct writer *writer)
{
    return smaller(larger(writer->latest, defs_run(writer->defs)->end), TIME_LIMIT - 1);
}

// What the events and their index may take, leaving the totals room to grow.
static uint64_t events_limit_bytes(const struct writer *writer)
{
    uint64_t totals = larger(writer->totals_file_bytes, writer->defs_log.count);
    return minus(writer->max_bytes,
                 totals + smaller(writer->max_bytes / 8, TOTALS_GROWTH_MAX_BYTES));
}

// The time moves back when a late batch turns out to be lost too, or the file is cut.
static void describe_stop(struct writer *writer)
{
    struct defs *defs = writer->defs;
    defs_run(defs)->events_until = larger(minus(writer->file.lost_from, 1), 1);
    if (defs_run(defs)->totals_only)
        return;
    char cause[128], text[256];
    if (writer->stopped_by == EVENT_FILE_AT_LIMIT)
        snprintf(cause, sizeof cause, "the recording reached its size cap of %" PRIu64 " bytes",
                 writer->max_bytes);
    else
        snprintf(cause, sizeof cause, "writing failed (%s)", strerror(writer->stopped_by));
    snprintf(text, sizeof text, "events after %.3f s were not stored: %s; totals went on",
             (double)defs_run(defs)->events_until * defs_seconds_per_tick(defs), cause);
    if (!writer->stop_note) {
        writer->stop_note = defs_add(defs, DEFS_NOTE, &(struct def_note){NOTE_MISSING, text});
    } else if (strcmp(defs->notes.items[writer->stop_note].text, text) != 0) {
        defs->notes.items[writer->stop_note].text = defs_string(defs, text);
        defs_touch(defs, DEFS_NOTE, writer->stop_note);
    }
}

static void free_encoders(struct writer *writer)
{
    MAP_EACH (entry, &writer->encoders) {
        struct encoder *encoder = encoder_at(entry);
        if (encoder->times.count)
            writer->file.lost_from = smaller(writer->file.lost_from, encoder->summary.first);
        writer->faults += encoder->faults;
        encoder_free(encoder);
    }
    map_fini(&writer->encoders);
    writer->buffered_bytes = 0;
}

static void stop(struct writer *writer, int cause)
{
    if (!writer->stopped_by)
        writer->stopped_by = cause;
    free_encoders(writer);
    event_file_forgo(&writer->file, &writer->queue);
    buffer_fini(&writer->queue);
    writer->file.lost_from = smaller(writer->file.lost_from, horizon(writer) + 1);
    describe_stop(writer);
}

// Returns the chunks that this adds to the log.
static struct buffer log_changed_defs(struct writer *writer)
{
    struct defs *defs = writer->defs;
    if (memcmp(defs_run(defs), &writer->stored_run, sizeof writer->stored_run) != 0)
        defs_touch(defs, DEFS_RUN, 1);
    writer->stored_run = *defs_run(defs);
    writer->stored_rows = count_rows(defs);
    size_t start = writer->defs_log.count;
    defs_encode_changes(defs, &writer->packer, &writer->defs_log);
    size_t added = writer->defs_log.count - start;
    return (struct buffer){added ? writer->defs_log.items + start : NULL, added, 0};
}

static void write_queue(struct writer *writer)
{
    struct buffer changes = log_changed_defs(writer);
    if (writer->stopped_by)
        return;
    uint64_t limit = events_limit_bytes(writer);
    int failure = event_file_append_chunks(&writer->file, &changes, limit);
    if (!failure) {
        failure = event_file_append_chunks(&writer->file, &writer->queue, limit);
        writer->queue.count = 0;
    }
    if (failure)
        stop(writer, failure);
}

static void seal(struct writer *writer, struct encoder *encoder)
{
    writer->buffered_bytes -= encoder_size_bound(encoder);
    encoder_seal(encoder, &writer->packer, writer->defs, &writer->queue);
}

// `last`, if any, goes last, so that at the size cap it alone loses events.
static void seal_all(struct writer *writer, struct encoder *last)
{
    MAP_EACH (entry, &writer->encoders) {
        if (encoder_at(entry) != last) {
            seal(writer, encoder_at(entry));
            encoder_shrink(encoder_at(entry));
        }
    }
    if (last)
        seal(writer, last);
}

static struct encoder *find_encoder(struct writer *writer, uint32_t thread)
{
    struct encoder *encoder = (struct encoder *)map_get(&writer->encoders, thread);
    if (encoder || !thread || thread >= writer->defs->threads.count)
        return encoder;
    vector_extend(&writer->ended, (size_t)thread + 1);
    if (writer->ended.items[thread])
        return NULL;
    encoder = encoder_new(thread);
    map_put(&writer->encoders, thread, (uintptr_t)encoder);
    return encoder;
}

static void end_thread(struct writer *writer, struct encoder *encoder)
{
    writer->ended.items[encoder->summary.thread] = true;
    writer->faults += encoder->faults;
    map_remove(&writer->encoders, encoder->summary.thread);
    encoder_free(encoder);
}

// Near the cap, every thread is written while all still fit, so that they stop at the same time.
static bool is_near_cap(const struct writer *writer)
{
    uint64_t new_rows = count_rows(writer->defs) - writer->stored_rows;
    return writer->file.size + writer->file.index.count + 2 * writer->queue.count +
               writer->buffered_bytes + 2 * new_rows * ROW_GUESS_BYTES >
           events_limit_bytes(writer);
}

void writer_add_events(struct writer *writer, const struct event_batch *batch)
{
    if (!batch->count)
        return;
    if (writer->stopped_by) {
        if (batch->events[0].time < writer->file.lost_from) {
            writer->file.lost_from = batch->events[0].time;
            describe_stop(writer);
        }
        return;
    }
    struct encoder *encoder = find_encoder(writer, batch->thread);
    size_t done = 0;
    while (encoder && done < batch->count) {
        writer->buffered_bytes -= encoder_size_bound(encoder);
        done = encoder_add(encoder, &writer->packer, batch, done);
        writer->buffered_bytes += encoder_size_bound(encoder);
        writer->latest = larger(writer->latest, encoder->summary.last);
        if (encoder_is_full(encoder))
            seal(writer, encoder);
        if (encoder->summary.ends_thread) {
            end_thread(writer, encoder);
            encoder = NULL;
        }
    }
    writer->faults += batch->count - done;

    bool everything = writer->buffered_bytes > BUFFERED_MAX_BYTES || is_near_cap(writer);
    if (everything)
        seal_all(writer, encoder);
    if (everything || writer->queue.count >= QUEUE_BYTES)
        write_queue(writer);
}

void writer_flush(struct writer *writer)
{
    if (writer->stopped_by) {
        describe_stop(writer);
    } else {
        seal_all(writer, NULL);
        if (horizon(writer) > writer->marked) {
            writer->marked = horizon(writer);
            mark_put(&writer->queue, writer->marked);
        }
    }
    write_queue(writer);
}

static void release_reserve(struct writer *writer)
{
    descriptor_drop(&writer->reserve_fd);
    writer->reserve_fd = -1;
    writer->reserve_bytes = 0;
}

static void renew_reserve(struct writer *writer)
{
    uint64_t wanted = writer->totals_file_bytes + writer->totals_file_bytes / 2;
    if (writer->reserve_fd >= 0 && writer->reserve_bytes >= wanted)
        return;
    wanted = larger(2 * writer->totals_file_bytes, smaller(RESERVE_MIN_BYTES, writer->max_bytes));
    int fd = folder_reserve(writer->folder_fd, wanted);
    if (fd >= 0) {
        release_reserve(writer);
        writer->reserve_fd = fd;
        writer->reserve_bytes = wanted;
    }
}

// Returns false if there is nothing left to give up.
static bool give_up_events(struct writer *writer, uint64_t bytes, int cause)
{
    if (writer->file.size <= FILE_HEADER_BYTES)
        return false;
    event_file_cut(&writer->file, minus(writer->file.size, bytes));
    stop(writer, cause);
    return true;
}

// Leaves out the link, which comes last.
static void encode_totals_file(struct writer *writer, const struct buffer *totals_chunk,
                               bool closing, struct buffer *out)
{
    struct buffer *log = &writer->defs_log;
    log_changed_defs(writer);
    if (closing || log->count > 2 * writer->defs_copy_bytes + DEFS_LOG_SLACK_BYTES) {
        log->count = 0;
        defs_encode_tables(writer->defs, DEFS_ALL_TABLES, &writer->packer, log);
        writer->defs_copy_bytes = log->count;
    }
    out->count = 0;
    file_header_put(out, &writer->header);
    buffer_append(out, log->items, log->count);
    buffer_append(out, totals_chunk->items, totals_chunk->count);
}

// What ends the events file. Returns where the index starts in it.
static size_t encode_tail(struct writer *writer, struct buffer *out)
{
    const struct buffer *index = &writer->file.index;
    uint64_t until = writer->marked;
    if (writer->stopped_by) { // the events file has to explain its early end, even when alone
        until = defs_run(writer->defs)->events_until;
        uint32_t tables =
            DEFS_TABLE_BIT(DEFS_RUN) | DEFS_TABLE_BIT(DEFS_ANCHOR) | DEFS_TABLE_BIT(DEFS_NOTE);
        defs_encode_tables(writer->defs, tables, &writer->packer, out);
        mark_put(out, until);
    }
    size_t start = chunk_begin(out);
    buffer_varint(out, until);
    buffer_append(out, index->items, index->count);
    chunk_end(out, start, CHUNK_INDEX, 0);
    return start;
}

// Events are not thrown away for something that would not fit even then.
static bool could_make_room(const struct writer *writer, uint64_t bytes)
{
    struct statvfs disk;
    if (fstatvfs(writer->folder_fd, &disk) != 0)
        return true;
    return (uint64_t)disk.f_bavail * disk.f_frsize + writer->file.size >= bytes;
}

static bool is_out_of_room(int failure)
{
    return failure == ENOSPC || failure == EDQUOT;
}

static bool can_have_tail(const struct event_file *file)
{
    return file->size && file->index.count < CHUNK_MAX_BYTES - VARINT_MAX_BYTES;
}

// With no room for the last totals, the events file at least says how the run ended.
static void end_events_alone(struct writer *writer)
{
    WEFT_SCOPED(buffer_fini) struct buffer tail = {0};
    while (can_have_tail(&writer->file)) {
        tail.count = 0;
        encode_tail(writer, &tail);
        int failure = event_file_append(&writer->file, &tail);
        if (!is_out_of_room(failure) || !could_make_room(writer, 2 * tail.count) ||
            !give_up_events(writer, tail.count, failure))
            break;
    }
}

// One try. Returns 0 or an errno value; EAGAIN after making room under the cap.
static int write_totals_file(struct writer *writer, const struct buffer *totals_chunk, bool closing)
{
    WEFT_SCOPED(buffer_fini) struct buffer bytes = {0};
    WEFT_SCOPED(buffer_fini) struct buffer tail = {0};
    struct event_file *file = &writer->file;
    encode_totals_file(writer, totals_chunk, closing, &bytes);
    writer->totals_file_bytes = bytes.count + LINK_BOUND_BYTES;
    bool indexed = closing && can_have_tail(file);
    size_t index_start = indexed ? encode_tail(writer, &tail) : 0;

    uint64_t size = file->size;
    uint64_t excess = minus(size + tail.count + writer->totals_file_bytes, writer->max_bytes);
    if (excess && give_up_events(writer, excess, EVENT_FILE_AT_LIMIT))
        return EAGAIN;
    struct link link = {.closed = closing};
    if (indexed && !excess && !event_file_append(file, &tail))
        link.index_offset = size + index_start;
    link.events_bytes = file->size;
    link_put(&bytes, &link);
    if (folder_replace_totals(writer->folder_fd, &writer->files, &bytes))
        return 0;
    int failure = errno == EAGAIN ? EIO : errno;
    if (link.index_offset && is_out_of_room(failure))
        event_file_rewind(file, size); // the next try writes it again
    return failure;
}

static bool store_totals(struct writer *writer, const struct buffer *totals, bool closing,
                         struct weft_error *err)
{
    writer_flush(writer);
    if (totals->count > CHUNK_MAX_BYTES - VARINT_MAX_BYTES)
        return weft_fail(err, WEFT_ERR_UNSUPPORTED, "totals of %zu bytes are too large to store",
                         totals->count);
    WEFT_SCOPED(buffer_fini) struct buffer chunk = {0};
    if (totals->count) {
        chunk_begin(&chunk);
        block_put(&writer->packer, &chunk, totals, PACK_BOUNDED);
        chunk_end(&chunk, 0, CHUNK_TOTALS, 0);
    }
    int failure;
    for (uint64_t given_up = 0; (failure = write_totals_file(writer, &chunk, closing));) {
        if (failure == EAGAIN)
            continue;
        if (!is_out_of_room(failure))
            break;
        if (writer->reserve_fd >= 0) {
            release_reserve(writer);
            continue;
        }
        given_up = larger(2 * given_up, writer->totals_file_bytes); // others may take some of it
        if (!could_make_room(writer, writer->totals_file_bytes) ||
            !give_up_events(writer, given_up, failure))
            break;
    }
    if (closing && is_out_of_room(failure))
        end_events_alone(writer);
    errno = failure;
    return !failure ||
           weft_fail_errno(err, "cannot write %s/%s", writer->folder, writer->files.totals);
}

bool writer_store_totals(struct writer *writer, const struct buffer *totals, struct weft_error *err)
{
    bool stored = store_totals(writer, totals, false, err);
    renew_reserve(writer);
    return stored;
}

static void writer_free(struct writer *writer)
{
    free_encoders(writer);
    release_reserve(writer);
    event_file_fini(&writer->file);
    descriptor_drop(&writer->folder_fd);
    packer_fini(&writer->packer);
    vector_fini(&writer->ended);
    buffer_fini(&writer->queue);
    buffer_fini(&writer->defs_log);
    free(writer->folder);
    free(writer);
}

bool writer_close(struct writer *writer, const struct buffer *totals, struct weft_error *err)
{
    seal_all(writer, NULL);
    free_encoders(writer);
    if (writer->faults)
        defs_note(writer->defs, NOTE_LOST,
                  "%" PRIu64 " events were out of order or out of place, and are not stored as "
                  "they came; this is a fault in Weft",
                  writer->faults);
    bool stored = store_totals(writer, totals, true, err);
    if (close(writer->file.fd) != 0 && stored)
        stored = weft_fail_errno(err, "cannot write %s/%s", writer->folder, writer->files.events);
    writer->file.fd = -1;
    writer_free(writer);
    return stored;
}

static uint64_t new_pair_number(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return ((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec) ^ (uint64_t)getpid() << 40;
}

bool writer_open_part(const char *folder, uint32_t part, uint64_t max_bytes, struct defs *defs,
                      struct writer **out, struct weft_error *err)
{
    struct part_files files = part_files_of(part);
    int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0)
        return weft_fail_errno(err, "cannot open %s", folder);
    int fd = folder_create(folder_fd, files.events);
    if (fd < 0) {
        error_set_errno(err, "cannot create %s/%s", folder, files.events);
        close(folder_fd);
        return false;
    }

    folder_claim(fd);
    struct writer *writer = NEW(struct writer);
    writer->defs = defs;
    writer->folder = memory_text(folder);
    writer->folder_fd = folder_fd;
    writer->files = files;
    writer->max_bytes = max_bytes;
    writer->header = (struct file_header){FORMAT_MAJOR, FORMAT_MINOR, new_pair_number()};
    writer->reserve_fd = -1;
    event_file_init(&writer->file, fd);

    WEFT_SCOPED(buffer_fini) struct buffer header = {0};
    file_header_put(&header, &writer->header);
    int failure = event_file_append(&writer->file, &header);
    if (failure || defs_run(defs)->totals_only)
        stop(writer, failure ? failure : EVENT_FILE_AT_LIMIT);
    renew_reserve(writer);
    *out = writer;
    return true;
}

bool writer_open(const char *folder, uint64_t max_bytes, struct defs *defs, struct writer **out,
                 struct weft_error *err)
{
    return writer_open_part(folder, 0, max_bytes, defs, out, err);
}

void writer_set_cap(struct writer *writer, uint64_t max_bytes)
{
    writer->max_bytes = max_bytes;
}
