// Opening reads every event once, to check it and to find the threads. After that only the blocks
// that are in use are unpacked.
#include "format/order_log.h"

#include "format/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <xxhash.h>

#define MAX_THREADS (1u << 22)
#define MAX_AMENDED_WORDS ((size_t)1 << 27)
#define MAX_QUIET_MS ((uint64_t)1 << 32)
#define MAX_SIGNAL 64

static bool unpack(struct order_log *log, const struct block *block, struct order_words *out)
{
    struct cursor in;
    out->count = 0;
    if (!block_unpack(&log->packer, block, ORDER_BLOCK_WORDS * sizeof(uint64_t), &log->scratch,
                      &in) ||
        cursor_left(&in) % sizeof(uint64_t))
        return false;
    size_t count = cursor_left(&in) / sizeof(uint64_t);
    vector_reserve(out, count);
    for (; out->count < count; out->count++)
        out->items[out->count] = cursor_fixed(&in, sizeof(uint64_t));
    return true;
}

static bool add_thread(struct order_log *log, uint32_t lane, const uint64_t *values, unsigned count)
{
    struct log_part *part = vector_last(&log->parts);
    if (count < THREAD_VALUES || log->threads.count == MAX_THREADS)
        return false;
    // Until the log is settled, `rank` holds the program's identity.
    vector_push(&log->threads,
                (struct log_thread){values[THREAD_VALUE_IDENTITY], values[THREAD_VALUE_PARENT],
                                    .part = log->parts.count - 1, .lane = lane,
                                    .forked = values[THREAD_VALUE_FORKED],
                                    .base = part->lanes.items[lane].count,
                                    .rank = values[THREAD_VALUE_PROGRAM]});
    return true;
}

static bool add_amendment(struct log_part *part, const uint64_t *values, unsigned count)
{
    if (!count || part->amended.count > MAX_AMENDED_WORDS)
        return false;
    map_put(&part->amendments, values[0], part->amended.count + 1);
    vector_push(&part->amended, count - 1);
    for (unsigned i = 1; i < count; i++)
        vector_push(&part->amended, values[i]);
    return true;
}

static bool check_event(struct order_log *log, uint32_t lane, const uint64_t *event)
{
    struct log_part *part = vector_last(&log->parts);
    unsigned point = order_head_point(*event), edges = order_head_edges(*event);
    for (unsigned i = 1; i <= edges; i++) {
        if (order_stamp_lane(event[i]) >= ORDER_MAX_LANES)
            return false;
        vector_extend(&part->lanes, order_stamp_lane(event[i]) + (size_t)1);
    }
    const uint64_t *values = event + 1 + edges;
    if (point == POINT_THREAD)
        return add_thread(log, lane, values, order_head_values(*event));
    return point != POINT_NONE && part->lanes.items[lane].count &&
           (point != POINT_AMENDMENT || add_amendment(part, values, order_head_values(*event)));
}

static bool take_events(struct order_log *log, struct cursor *in, struct order_words *words)
{
    struct log_part *part = vector_last(&log->parts);
    uint64_t lane = cursor_varint(in);
    struct block block = block_get(in);
    if (in->failed || lane >= ORDER_MAX_LANES || !unpack(log, &block, words) || !words->count)
        return false;
    vector_extend(&part->lanes, lane + 1);
    struct log_lane *own = &part->lanes.items[lane];
    vector_push(&own->blocks, (struct log_block){block, own->count});
    for (size_t at = 0; at < words->count; at += order_head_words(words->items[at])) {
        if (order_head_words(words->items[at]) > words->count - at ||
            !check_event(log, (uint32_t)lane, words->items + at))
            return false;
        part->lanes.items[lane].count++;
        log->events++;
    }
    return true;
}

static const char *get_text(struct cursor *in)
{
    size_t length = cursor_left(in) ? strnlen((const char *)in->at, cursor_left(in)) : 0;
    const char *text = (const char *)cursor_bytes(in, length + 1);
    return text ? text : "";
}

static void take_program(struct order_log *log, struct cursor *in)
{
    struct order_program program = {.part = log->parts.count - 1};
    program.identity = cursor_varint(in);
    program.rank = cursor_varint(in);
    program.name = get_text(in);
    program.command = get_text(in);
    vector_push(&log->programs, program);
}

static void take_place(struct order_log *log, struct cursor *in, bool is_module)
{
    uint64_t key = cursor_varint(in);
    struct order_place place = {.function = is_module ? "" : get_text(in)};
    place.file = get_text(in);
    place.line = is_module ? 0 : cursor_varint(in);
    vector_push(&log->places, place);
    map_put(is_module ? &log->modules : &log->sites, key, log->places.count);
}

static bool take_state(struct order_state *state, struct cursor *in)
{
    uint64_t *const fields[] = {&state->finished, &state->status,           &state->signal,
                                &state->crashed,  &state->longest_quiet_ms, &state->last_quiet_ms};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        *fields[i] = cursor_varint(in);
    return state->status <= UINT8_MAX && state->signal <= MAX_SIGNAL &&
           state->longest_quiet_ms < MAX_QUIET_MS && state->last_quiet_ms < MAX_QUIET_MS;
}

static bool take_chunk(struct order_log *log, struct cursor in, struct order_words *words)
{
    uint64_t kind = cursor_varint(&in);
    bool makes_sense = true;
    if (kind == ORDER_CHUNK_EVENTS)
        makes_sense = take_events(log, &in, words);
    else if (kind == ORDER_CHUNK_PROGRAM)
        take_program(log, &in);
    else if (kind == ORDER_CHUNK_MODULE || kind == ORDER_CHUNK_SITE)
        take_place(log, &in, kind == ORDER_CHUNK_MODULE);
    else if (kind == ORDER_CHUNK_STATE)
        makes_sense = take_state(&vector_last(&log->parts)->state, &in);
    return makes_sense && !in.failed;
}

static void words_fini(struct order_words *words)
{
    vector_fini(words);
}

bool order_log_add_part(struct order_log *log, struct cursor in, struct weft_error *err)
{
    vector_push(&log->parts, (struct log_part){.bytes = in});
    const uint8_t *start = in.at, *magic = cursor_bytes(&in, ORDER_MAGIC_BYTES);
    if (!magic || memcmp(magic, ORDER_MAGIC, ORDER_MAGIC_BYTES) != 0)
        return weft_fail(err, WEFT_ERR_CORRUPT, "it is no order log that this Weft can read");
    WEFT_SCOPED(words_fini) struct order_words words = {0};
    while (cursor_left(&in)) {
        size_t offset = (size_t)(in.at - start), size = cursor_fixed(&in, sizeof(uint32_t));
        uint64_t checksum = cursor_fixed(&in, sizeof(uint32_t));
        const uint8_t *body = cursor_bytes(&in, size);
        if (in.failed) { // its writer was killed
            vector_last(&log->parts)->state.finished = false;
            break;
        }
        if ((uint32_t)XXH3_64bits(body, size) != checksum ||
            !take_chunk(log, cursor_over(body, size), &words))
            return weft_fail(err, WEFT_ERR_CORRUPT, "the chunk at byte %zu is damaged", offset);
    }
    return true;
}

static int compare_threads(const void *left, const void *right)
{
    const struct log_thread *a = left, *b = right;
    const uint64_t keys[][2] = {
        {a->rank, b->rank}, {a->program, b->program}, {a->part, b->part},
        {a->lane, b->lane}, {a->base, b->base},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

static int compare_turns(const void *left, const void *right, void *threads)
{
    uint64_t a = ((const struct log_thread *)threads)[*(const uint32_t *)left].base;
    uint64_t b = ((const struct log_thread *)threads)[*(const uint32_t *)right].base;
    return (a > b) - (a < b);
}

static void settle_lane(struct order_log *log, struct log_lane *lane)
{
    if (lane->threads.count)
        qsort_r(lane->threads.items, lane->threads.count, sizeof(uint32_t), compare_turns,
                log->threads.items);
    uint64_t limit = lane->count;
    for (size_t i = lane->threads.count; i--;) {
        struct log_thread *thread = &log->threads.items[lane->threads.items[i]];
        thread->count = limit - thread->base;
        limit = thread->base;
    }
}

// A crash explains the kills that follow it, so it comes first.
static void merge_state(struct order_state *all, const struct order_state *part)
{
    all->finished = all->finished && part->finished;
    all->status = all->status ? all->status : part->status;
    if (!all->crashed && (part->crashed || !all->signal)) {
        all->signal = part->signal;
        all->crashed = part->crashed;
    }
    if (part->longest_quiet_ms > all->longest_quiet_ms)
        all->longest_quiet_ms = part->longest_quiet_ms;
    if (part->last_quiet_ms > all->last_quiet_ms)
        all->last_quiet_ms = part->last_quiet_ms;
}

void order_log_settle(struct order_log *log)
{
    WEFT_SCOPED(map_fini) struct map programs = {0};
    VECTOR_EACH (program, &log->programs)
        map_put(&programs, program->identity, (uint64_t)(program - log->programs.items) + 1);
    VECTOR_EACH (thread, &log->threads) {
        thread->program = (uint32_t)map_get(&programs, thread->rank) - 1;
        thread->rank =
            thread->program == UINT32_MAX ? 0 : log->programs.items[thread->program].rank;
    }
    vector_sort(&log->threads, compare_threads);
    for (uint32_t i = 0; i < log->threads.count; i++) {
        const struct log_thread *thread = &log->threads.items[i];
        map_put(&log->thread_numbers, thread->identity, i + (uint64_t)1);
        vector_push(&log->parts.items[thread->part].lanes.items[thread->lane].threads, i);
    }
    log->state = (struct order_state){.finished = true};
    VECTOR_EACH (part, &log->parts) {
        merge_state(&log->state, &part->state);
        VECTOR_EACH (lane, &part->lanes)
            settle_lane(log, lane);
    }
}

// A part that was not ordered has no such file.
static bool open_part(struct order_log *log, const char *folder, uint32_t number,
                      struct weft_error *err)
{
    WEFT_SCOPED(memory_drop)
    char *path = memory_printf("%s/%s", folder, part_files_of(number).order);
    WEFT_SCOPED(descriptor_drop) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || fstat(fd, &status))
        return errno == ENOENT || weft_fail_errno(err, "cannot open %s", path);
    if (!S_ISREG(status.st_mode) || !status.st_size)
        return weft_fail(err, WEFT_ERR_CORRUPT, "%s is empty, or not a file", path);
    void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return weft_fail_errno(err, "cannot read %s", path);
    bool was_read = order_log_add_part(log, cursor_over(bytes, (size_t)status.st_size), err);
    vector_last(&log->parts)->is_mapped = true;
    return was_read || weft_add_context(err, "%s", path);
}

bool order_log_open(struct order_log *log, const char *folder, struct weft_error *err)
{
    struct id_list numbers;
    if (!folder_list_parts(folder, &numbers))
        return weft_fail_errno(err, "cannot open %s", folder);
    bool opened = numbers.count || weft_fail(err, WEFT_ERR_USAGE, "%s holds no recording", folder);
    VECTOR_EACH (number, &numbers)
        opened = opened && open_part(log, folder, *number, err);
    vector_fini(&numbers);
    if (!opened)
        return false;
    order_log_settle(log);
    return log->parts.count ||
           weft_fail(err, WEFT_ERR_USAGE,
                     "%s holds no order; record the program with 'weft run --order'", folder);
}

void order_log_fini(struct order_log *log)
{
    VECTOR_EACH (part, &log->parts) {
        VECTOR_EACH (lane, &part->lanes) {
            vector_fini(&lane->blocks);
            vector_fini(&lane->threads);
        }
        vector_fini(&part->lanes);
        map_fini(&part->amendments);
        vector_fini(&part->amended);
        if (part->is_mapped)
            munmap((void *)part->bytes.at, cursor_left(&part->bytes));
    }
    vector_fini(&log->parts);
    vector_fini(&log->programs);
    vector_fini(&log->threads);
    vector_fini(&log->places);
    map_fini(&log->thread_numbers);
    map_fini(&log->sites);
    map_fini(&log->modules);
    packer_fini(&log->packer);
    buffer_fini(&log->scratch);
    *log = (struct order_log){0};
}

// A thread that is killed just after it has taken an object leaves an edge to an event that it
// never logged.
static void mend_event(const struct log_part *part, uint64_t stamp, uint64_t *event)
{
    unsigned edges = order_head_edges(*event);
    for (unsigned i = 1; i <= edges && part->state.finished; i++) {
        uint32_t lane = order_stamp_lane(event[i]);
        if (lane < part->lanes.count && order_stamp_count(event[i]) > part->lanes.items[lane].count)
            event[i] = order_stamp(lane, part->lanes.items[lane].count);
    }
    uint64_t place = map_get(&part->amendments, stamp);
    for (unsigned i = 0;
         place && i < part->amended.items[place - 1] && i < order_head_values(*event); i++)
        event[1 + edges + i] = part->amended.items[place + i];
}

void order_log_read(struct order_log *log, uint32_t part, uint32_t lane, size_t block,
                    struct order_words *out)
{
    const struct log_part *own = &log->parts.items[part];
    const struct log_block *stored = &own->lanes.items[lane].blocks.items[block];
    unpack(log, &stored->block, out);
    uint64_t count = stored->base;
    for (size_t at = 0; at < out->count; at += order_head_words(out->items[at])) {
        if (order_head_words(out->items[at]) > out->count - at) // the file has been rewritten
            out->count = at;
        else
            mend_event(own, order_stamp(lane, ++count), out->items + at);
    }
}

size_t order_log_find_block(const struct log_lane *lane, uint64_t count)
{
    size_t low = 0;
    for (size_t high = lane->blocks.count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(lane->blocks.items[middle].base < count ? &low : &high) = middle;
    }
    return low;
}

static const struct log_lane *lane_of(const struct order_log *log, uint32_t part, uint64_t stamp)
{
    const struct log_part *own = &log->parts.items[part];
    uint32_t lane = order_stamp_lane(stamp);
    return lane < own->lanes.count && own->lanes.items[lane].count && order_stamp_count(stamp)
               ? &own->lanes.items[lane]
               : NULL;
}

bool order_log_event(struct order_log *log, uint32_t part, uint64_t stamp,
                     uint64_t event[ORDER_MAX_WORDS])
{
    const struct log_lane *lane = lane_of(log, part, stamp);
    uint64_t count = order_stamp_count(stamp);
    if (!lane || count > lane->count)
        return false;
    size_t block = order_log_find_block(lane, count), at = 0;
    WEFT_SCOPED(words_fini) struct order_words words = {0};
    order_log_read(log, part, order_stamp_lane(stamp), block, &words);
    for (uint64_t i = lane->blocks.items[block].base + 1; i < count && at < words.count; i++)
        at += order_head_words(words.items[at]);
    if (at < words.count)
        memcpy(event, words.items + at, order_head_words(words.items[at]) * sizeof *event);
    return at < words.count;
}

const struct log_thread *order_log_thread(const struct order_log *log, uint32_t part,
                                          uint64_t stamp)
{
    const struct log_lane *lane = lane_of(log, part, stamp);
    if (!lane)
        return NULL;
    size_t low = 0;
    for (size_t high = lane->threads.count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        uint64_t base = log->threads.items[lane->threads.items[middle]].base;
        *(base < order_stamp_count(stamp) ? &low : &high) = middle;
    }
    return &log->threads.items[lane->threads.items[low]];
}
