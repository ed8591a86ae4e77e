#include "totals/traffic.h"

#include "base/hash.h"
#include "totals/shape.h"

#define RECENT_SENDS 4096 // a power of two
#define MAX_OPEN_FILES (1u << 16)

struct recent_send {
    uint64_t process, region;
    struct record_SEND record;
};

// Operations of one size class, traced or added up. A count of -1, with bytes to match, takes one
// back.
struct movement {
    uint64_t process, region, communicator, window, peer;
    struct shape shape; // with no size class
    unsigned size_class;
    uint64_t count, bytes, received;
};

void traffic_fini(struct traffic *traffic)
{
    offsets_fini(&traffic->offsets);
    free(traffic->sends);
    map_fini(&traffic->files);
}

static uint64_t process_of(const struct tally *tally)
{
    return tally->defs->threads.items[tally->strand->thread].process;
}

static uint64_t current_region(const struct tally *tally)
{
    return strand_region(tally->strand, tally->strand->frames.count - 1);
}

static struct movement movement_of(const struct tally *tally, uint64_t region, uint64_t kind,
                                   uint64_t operation, uint64_t inner)
{
    if (kind == TRAFFIC_ACCESS)
        operation = operation < ACCESS_ATOMIC ? operation : ACCESS_ATOMIC;
    else if (kind == TRAFFIC_COLLECTIVE)
        operation = operation < COLLECTIVE_LIMIT ? operation : COLLECTIVE_LIMIT;
    else
        operation = 0;
    return (struct movement){.process = process_of(tally),
                             .region = region,
                             .shape = {(unsigned)kind, (unsigned)operation,
                                       (unsigned)tally->defs->regions.items[region].model,
                                       inner != 0, 0, false},
                             .count = 1};
}
_Static_assert((int)RMA_PUT == ACCESS_PUT && (int)RMA_GET == ACCESS_GET, "they need no mapping");

static struct total_moved *site_row(const struct tally *tally, const struct movement *move)
{
    struct shape shape = move->shape;
    shape.size_class = move->size_class;
    return TABLE_ROW(tally->tables, moved, shape_key(shape), move->region);
}

static struct total_sends *sends_row(const struct tally *tally, const struct movement *move)
{
    return TABLE_ROW_AT(tally->tables, sends, move->communicator, peer_key(move->peer),
                        move->process, move->region);
}

// All that decides the rows of a SEND, a RECEIVE or an RMA_ACCESS. The first word is never 0.
static inline struct recent_rows recent_key(uint64_t process, uint64_t region, uint32_t kind,
                                            const uint64_t *fields)
{
    const struct record_SEND *message = (const void *)fields;
    const struct record_RMA_ACCESS *access = (const void *)fields;
    bool is_access = kind == EVENT_RMA_ACCESS;
    uint64_t operation = !is_access                          ? 0
                         : access->operation < ACCESS_ATOMIC ? access->operation
                                                             : ACCESS_ATOMIC;
    uint64_t shape = kind << 16 | size_class(is_access ? access->bytes : message->bytes) << 8 |
                     operation << 1 | ((is_access ? access->inner : message->inner) != 0);
    return (struct recent_rows){.key = {region << 32 | shape, process << 32 | fields[0],
                                        is_access ? access->target : message->peer}};
}

static inline struct recent_rows *recent_place(struct traffic *traffic, const uint64_t key[3])
{
    return &traffic->recent[hash_bits(key[0] + 31 * key[1] + (key[2] << 20), TRAFFIC_RECENT_BITS)];
}

static void remember_rows(struct traffic *traffic, const struct tally *tally,
                          const struct movement *move, uint32_t kind, const void *record,
                          ptrdiff_t row)
{
    struct recent_rows rows = recent_key(move->process, move->region, kind, record);
    const struct total_moved *site = site_row(tally, move);
    rows.moved = (uint32_t)(site - TABLE_ROWS(tally->tables, moved));
    rows.row = (uint32_t)row;
    if (kind == EVENT_SEND) {
        const struct total_sends *sends = sends_row(tally, move);
        rows.sends = (uint32_t)(sends - TABLE_ROWS(tally->tables, sends));
    }
    *recent_place(traffic, rows.key) = rows;
}

static void add_to_site(const struct tally *tally, const struct movement *move)
{
    struct total_moved *row = site_row(tally, move);
    row->count += move->count;
    row->bytes += move->bytes;
    row->received += move->received;
}

static struct total_channels *add_messages(const struct tally *tally, const struct movement *move)
{
    add_to_site(tally, move);
    if (move->shape.kind == TRAFFIC_SENT) {
        struct total_sends *sends = sends_row(tally, move);
        sends->count += move->count;
        sends->bytes += move->bytes;
    }
    struct total_channels *row =
        TABLE_ROW_AT(tally->tables, channels, move->communicator, peer_key(move->peer),
                     move->process, shape_key(move->shape));
    row->count += move->count;
    row->bytes += move->bytes;
    return row;
}

static struct total_collectives *add_collectives(const struct tally *tally,
                                                 const struct movement *move)
{
    add_to_site(tally, move);
    uint64_t communicator = move->communicator
                                ? move->communicator
                                : tally->defs->windows.items[move->window].communicator;
    struct shape shape = move->shape;
    shape.on_window = move->window;
    struct total_collectives *row = TABLE_ROW_AT(tally->tables, collectives, move->process,
                                                 communicator, move->region, shape_key(shape));
    row->count += move->count;
    row->sent += move->bytes;
    row->received += move->received;
    return row;
}

static inline void add_range(struct total_accesses *row, uint64_t low, uint64_t high,
                             uint64_t count, uint64_t bytes)
{
    if (!row->bytes) {
        row->low = low;
        row->high = high;
    } else if (bytes) { // an empty access touches nothing, wherever it points
        row->low = low < row->low ? low : row->low;
        raise_to(&row->high, high);
    }
    row->count += count;
    row->bytes += bytes;
}

static struct total_accesses *add_accesses(const struct tally *tally, const struct movement *move,
                                           uint64_t low, uint64_t high)
{
    add_to_site(tally, move);
    struct total_accesses *row =
        TABLE_ROW_AT(tally->tables, accesses, move->window, peer_key(move->peer), move->process,
                     shape_key(move->shape));
    add_range(row, low, high, move->count, move->bytes);
    return row;
}

static inline uint64_t *tag_count(struct total_channels *row, uint64_t tag)
{
    return (uint64_t *)row + offsetof(struct total_channels, tag0) / sizeof(uint64_t) +
           tag % TAG_BUCKETS;
}

// SEND and RECEIVE have the same fields.
static void add_message(struct traffic *traffic, const struct tally *tally, uint64_t region,
                        enum traffic_kind kind, const struct record_SEND *record, uint64_t count)
{
    struct movement move = movement_of(tally, region, kind, 0, record->inner);
    move.communicator = record->communicator;
    move.peer = record->peer;
    move.size_class = size_class(record->bytes);
    move.count = count;
    move.bytes = count * record->bytes;
    struct total_channels *row = add_messages(tally, &move);
    *tag_count(row, record->tag) += count;
    remember_rows(traffic, tally, &move, kind == TRAFFIC_SENT ? EVENT_SEND : EVENT_RECEIVE, record,
                  row - TABLE_ROWS(tally->tables, channels));
}

static struct recent_send *recent_send_at(const struct traffic *traffic, uint64_t process,
                                          uint64_t request)
{
    return &traffic->sends[(request + process * 0x9e3779b1u) % RECENT_SENDS];
}

static void remember_send(struct traffic *traffic, uint64_t process, uint64_t region,
                          const struct record_SEND *record)
{
    if (!traffic->sends)
        traffic->sends = memory_zeroed(RECENT_SENDS, sizeof *traffic->sends);
    *recent_send_at(traffic, process, record->request) =
        (struct recent_send){process, region, *record};
}

static void add_send(struct traffic *traffic, const struct tally *tally,
                     const struct record_SEND *record)
{
    add_message(traffic, tally, current_region(tally), TRAFFIC_SENT, record, 1);
    if (record->request)
        remember_send(traffic, process_of(tally), current_region(tally), record);
}

// A send that was cancelled is no message. An abandoned receive may take one unseen.
static void end_request(struct traffic *traffic, const struct tally *tally,
                        const struct record_REQUEST_END *record)
{
    if (record->outcome == REQUEST_DONE)
        return;
    uint64_t process = process_of(tally);
    struct recent_send *send = traffic->sends && record->request
                                   ? recent_send_at(traffic, process, record->request)
                                   : NULL;
    if (!send || send->process != process || send->record.request != record->request) {
        if (record->outcome == REQUEST_ABANDONED)
            TABLE_ROW(tally->tables, requests, process, 0)->abandoned++;
    } else if (record->outcome == REQUEST_CANCELLED) {
        add_message(traffic, tally, send->region, TRAFFIC_SENT, &send->record, UINT64_MAX);
        TABLE_ROW(tally->tables, requests, process, 0)->cancelled++;
        send->record.request = 0;
    }
}

// The time of the call that has just returned. Only the first of its records gets it.
static uint64_t claim_call_time(struct strand *strand)
{
    const struct frame *top = vector_last(&strand->frames);
    if (strand->frames.count == 1 || strand->claimed_call == top->steps + 1)
        return 0;
    strand->claimed_call = top->steps + 1;
    return strand_clock(strand) - top->entered;
}

static void add_collective(const struct tally *tally, const struct record_COLLECTIVE *record)
{
    struct movement move = movement_of(tally, current_region(tally), TRAFFIC_COLLECTIVE,
                                       record->operation, record->inner);
    move.communicator = record->communicator;
    move.window = record->window;
    move.size_class = size_class(record->sent);
    move.bytes = record->sent;
    move.received = record->received;
    struct total_collectives *row = add_collectives(tally, &move);
    row->traced++;
    row->ticks += claim_call_time(tally->strand);
}

static inline uint64_t end_of(const struct record_RMA_ACCESS *record)
{
    uint64_t end = record->offset + record->extent;
    return end < record->offset ? UINT64_MAX : end;
}

static inline void add_traced_access(struct traffic *traffic, const struct tables *tables,
                                     struct total_accesses *row,
                                     const struct record_RMA_ACCESS *record)
{
    row->traced++;
    if (row->window && record->bytes)
        offsets_add(&traffic->offsets, (size_t)(row - TABLE_ROWS(tables, accesses)), record->offset,
                    end_of(record), record->bytes);
}

static void add_access(struct traffic *traffic, const struct tally *tally,
                       const struct record_RMA_ACCESS *record)
{
    struct movement move =
        movement_of(tally, current_region(tally), TRAFFIC_ACCESS, record->operation, record->inner);
    move.window = record->window;
    move.peer = record->target;
    move.size_class = size_class(record->bytes);
    move.bytes = record->bytes;
    struct total_accesses *row = add_accesses(tally, &move, record->offset, end_of(record));
    add_traced_access(traffic, tally->tables, row, record);
    remember_rows(traffic, tally, &move, EVENT_RMA_ACCESS, record,
                  row - TABLE_ROWS(tally->tables, accesses));
}

bool traffic_add_quickly(struct traffic *traffic, struct tables *tables, uint64_t process,
                         uint32_t region, uint32_t kind, const uint64_t *fields)
{
    const struct record_SEND *message = (const void *)fields;
    const struct record_RMA_ACCESS *access = (const void *)fields;
    if (kind != EVENT_SEND && kind != EVENT_RECEIVE && kind != EVENT_RMA_ACCESS)
        return kind == EVENT_RECEIVE_POST ||
               (kind >= EVENT_RMA_COMPLETE && kind <= EVENT_RMA_WAIT_CHANGE) ||
               (kind == EVENT_REQUEST_END &&
                ((const struct record_REQUEST_END *)fields)->outcome == REQUEST_DONE);
    struct recent_rows wanted = recent_key(process, region, kind, fields);
    const struct recent_rows *rows = recent_place(traffic, wanted.key);
    if (rows->key[0] != wanted.key[0] || rows->key[1] != wanted.key[1] ||
        rows->key[2] != wanted.key[2])
        return false;
    uint64_t bytes = kind == EVENT_RMA_ACCESS ? access->bytes : message->bytes;
    TABLE_ROWS(tables, moved)[rows->moved].count++;
    TABLE_ROWS(tables, moved)[rows->moved].bytes += bytes;
    if (kind == EVENT_RMA_ACCESS) {
        struct total_accesses *row = &TABLE_ROWS(tables, accesses)[rows->row];
        add_range(row, access->offset, end_of(access), 1, bytes);
        add_traced_access(traffic, tables, row, access);
        return true;
    }
    struct total_channels *row = &TABLE_ROWS(tables, channels)[rows->row];
    row->count++;
    row->bytes += bytes;
    ++*tag_count(row, message->tag);
    if (kind != EVENT_SEND)
        return true;
    TABLE_ROWS(tables, sends)[rows->sends].count++;
    TABLE_ROWS(tables, sends)[rows->sends].bytes += bytes;
    if (message->request)
        remember_send(traffic, process, region, message);
    return true;
}

static void add_sum(const struct tally *tally, const struct record_TRAFFIC *record)
{
    if (record->kind >= TRAFFIC_KIND_LIMIT || record->size_class >= SIZE_CLASS_LIMIT ||
        !record->count)
        return;
    struct movement move =
        movement_of(tally, record->region, record->kind, record->operation, record->inner);
    move.communicator = record->communicator;
    move.window = record->window;
    move.peer = record->peer;
    move.size_class = (unsigned)record->size_class;
    move.count = record->count;
    move.bytes = record->bytes;
    move.received = record->received;
    if (record->kind == TRAFFIC_ACCESS)
        add_accesses(tally, &move, record->low, record->high);
    else if (record->kind == TRAFFIC_COLLECTIVE)
        add_collectives(tally, &move);
    else
        add_messages(tally, &move);
}

static uint64_t file_key(const struct tally *tally, uint64_t descriptor)
{
    return process_of(tally) << 40 ^ (descriptor - FILE_FIRST_SHARED);
}

static void open_file(struct traffic *traffic, const struct tally *tally,
                      const struct record_FILE_OPEN *record)
{
    TABLE_ROW(tally->tables, files, record->name, 0)->opens += !record->earlier;
    if (traffic->files.count < MAX_OPEN_FILES)
        map_put(&traffic->files, file_key(tally, record->descriptor), record->name + 1);
}

static void add_transfer(const struct traffic *traffic, const struct tally *tally,
                         const struct record_IO *record)
{
    if (record->descriptor < FILE_FIRST_SHARED ||
        !model_communicates(tally->defs->regions.items[current_region(tally)].model))
        return;
    uint64_t name = map_get(&traffic->files, file_key(tally, record->descriptor));
    struct total_files *row = TABLE_ROW(tally->tables, files, name ? name - 1 : 0, 0);
    ++*(record->operation == IO_READ ? &row->reads : &row->writes);
    *(record->operation == IO_READ ? &row->read_bytes : &row->written_bytes) += record->bytes;
    // A wait that ends a transfer may end much else.
    const struct frame *top = vector_last(&tally->strand->frames);
    row->ticks += top->place.state == STATE_IO ? strand_clock(tally->strand) - top->entered : 0;
}

void traffic_add_record(struct traffic *traffic, const struct tally *tally,
                        const struct event_batch *batch, const struct event *event)
{
    switch (event->kind) {
    case EVENT_SEND:
        add_send(traffic, tally, EVENT_FIELDS(batch, event, SEND));
        break;
    case EVENT_RECEIVE:
        add_message(traffic, tally, current_region(tally), TRAFFIC_RECEIVED,
                    EVENT_FIELDS(batch, event, SEND), 1);
        break;
    case EVENT_REQUEST_END:
        end_request(traffic, tally, EVENT_FIELDS(batch, event, REQUEST_END));
        break;
    case EVENT_COLLECTIVE:
        add_collective(tally, EVENT_FIELDS(batch, event, COLLECTIVE));
        break;
    case EVENT_RMA_ACCESS:
        add_access(traffic, tally, EVENT_FIELDS(batch, event, RMA_ACCESS));
        break;
    case EVENT_TRAFFIC:
        add_sum(tally, EVENT_FIELDS(batch, event, TRAFFIC));
        break;
    case EVENT_WINDOW_CREATE: {
        const struct record_WINDOW_CREATE *record = EVENT_FIELDS(batch, event, WINDOW_CREATE);
        tables_add(tally->tables, TABLE_windows,
                   &(struct total_windows){record->window, 0, 1, record->bytes, record->bytes});
        if (record->unit)
            tables_add(tally->tables, TABLE_units,
                       &(struct total_units){process_of(tally), record->window, record->unit,
                                             record->unit});
        break;
    }
    case EVENT_FILE_OPEN:
        open_file(traffic, tally, EVENT_FIELDS(batch, event, FILE_OPEN));
        break;
    case EVENT_FILE_CLOSE:
        map_remove(&traffic->files,
                   file_key(tally, EVENT_FIELDS(batch, event, FILE_CLOSE)->descriptor));
        break;
    case EVENT_IO:
        add_transfer(traffic, tally, EVENT_FIELDS(batch, event, IO));
        break;
    default:
        break;
    }
}
