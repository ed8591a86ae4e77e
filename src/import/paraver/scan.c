// The lines of a .prv file after its header.
#include "import/paraver/source.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>

#define TIME_LIMIT_NS (UINT64_C(1) << 62)

struct scan {
    struct source *source;
    const struct lines *lines;
    const char *at;
    struct buffer packed;
    uint64_t between_threads, between_applications;
    uint64_t latest_event; // time
};

static bool fail_field(const struct scan *scan, const char *what)
{
    if (!*scan->at || !strcmp(scan->at, ":"))
        return lines_fail(scan->lines, "the record ends before its %s", what);
    const char *field = scan->at + (*scan->at == ':');
    size_t length = strcspn(field, ":");
    return lines_fail(scan->lines, "the %s is \"%.*s\", and not a whole number that fits", what,
                      length < 40 ? (int)length : 40, field);
}

static inline bool take_field(struct scan *scan, const char *what, bool may_be_negative,
                              uint64_t *out)
{
    const char *at = scan->at;
    if (!sign_take(&at, ':') ||
        !(may_be_negative ? signed_take(&at, out) : number_take(&at, out)) || (*at && *at != ':'))
        return fail_field(scan, what);
    scan->at = at;
    return true;
}

static inline bool take(struct scan *scan, const char *what, uint64_t *out)
{
    return take_field(scan, what, false, out);
}

static bool take_end(const struct scan *scan)
{
    return !*scan->at || lines_fail(scan->lines, "the record has too many fields");
}

static bool take_time(struct scan *scan, const char *what, uint64_t *ns)
{
    uint64_t time;
    if (!take(scan, what, &time))
        return false;
    if (__builtin_mul_overflow(time, scan->source->header.unit_ns, ns) || *ns >= TIME_LIMIT_NS)
        return lines_fail(scan->lines, "the %s is beyond a hundred years", what);
    return true;
}

// An id from 1 to `count` becomes an index.
static bool take_index(struct scan *scan, const char *what, size_t count, uint32_t *index)
{
    uint64_t id;
    if (!take(scan, what, &id))
        return false;
    *index = (uint32_t)id - 1;
    return (id && id <= count) ||
           lines_fail(scan->lines, "there is no %s %" PRIu64 ": the header has %zu, from 1", what,
                      id, count);
}

static bool take_row(struct scan *scan, uint32_t *row)
{
    const struct header *header = &scan->source->header;
    uint64_t cpu;
    uint32_t application, task, thread;
    if (!take(scan, "CPU", &cpu) ||
        !take_index(scan, "application", header->applications.count, &application) ||
        !take_index(scan, "task", header->applications.items[application].processes, &task))
        return false;
    uint32_t process = header->applications.items[application].first_process + task;
    if (!take_index(scan, "thread", header->processes.items[process].rows, &thread))
        return false;
    *row = header->processes.items[process].first_row + thread;
    scan->source->rows[*row].process = process;
    return true;
}

static void *add_item(struct source *source, uint32_t row, enum row_lane lane, uint64_t time,
                      size_t size)
{
    struct row_survey *survey = &source->rows[row];
    survey->is_used = true;
    survey->last = time > survey->last ? time : survey->last;
    return braid_add(&source->braid, row * LANES_IN_ROW + lane, time, size);
}

void source_add_hint(struct source *source, uint32_t row, enum row_lane lane, uint64_t time,
                     struct hint hint)
{
    memcpy(add_item(source, row, lane, time, sizeof hint), &hint, sizeof hint);
}

static void add_state(struct source *source, uint32_t row, uint64_t time, uint64_t state)
{
    memcpy(add_item(source, row, LANE_STATES, time, sizeof state), &state, sizeof state);
}

static bool fail_order(const struct scan *scan, const char *what)
{
    return lines_fail(scan->lines,
                      "this %s is earlier than its thread's previous one: records must be sorted "
                      "by time",
                      what);
}

static void reach(struct source *source, uint64_t time)
{
    source->end_ns = time > source->end_ns ? time : source->end_ns;
}

// Between states a thread is idle. Of two that overlap, the later one counts.
static bool scan_state(struct scan *scan)
{
    struct source *source = scan->source;
    uint32_t row;
    uint64_t begin, end, state;
    if (!take_row(scan, &row) || !take_time(scan, "begin time", &begin) ||
        !take_time(scan, "end time", &end) || !take(scan, "state", &state) || !take_end(scan))
        return false;
    struct row_survey *survey = &source->rows[row];
    if (end < begin)
        return lines_fail(scan->lines, "the state ends before it begins");
    if (begin < survey->state_begin)
        return fail_order(scan, "state");
    reach(source, end);
    if (begin == end || state == PRV_NOT_CREATED)
        return true;
    if (survey->has_state && survey->state_end < begin)
        add_state(source, row, survey->state_end, PRV_IDLE);
    add_state(source, row, begin, state);
    source->has_states = survey->has_state = true;
    survey->state_begin = begin;
    survey->state_end = end;
    return true;
}

static bool find_type(struct scan *scan, struct pair *pair)
{
    struct source *source = scan->source;
    uint64_t place = map_get(&source->type_places, pair->type);
    if (!place) {
        if (source->types.count == TYPE_LIMIT)
            return lines_fail(scan->lines, "there are more than %u event types", TYPE_LIMIT);
        vector_push(&source->types, (struct event_type){.number = pair->type});
        map_put(&source->type_places, pair->type, place = source->types.count);
    }
    pair->index = (uint32_t)place - 1;
    source->types.items[pair->index].count++;
    return true;
}

static bool scan_events(struct scan *scan)
{
    struct source *source = scan->source;
    struct buffer *packed = &scan->packed;
    uint32_t row;
    uint64_t time;
    if (!take_row(scan, &row) || !take_time(scan, "time", &time))
        return false;
    if (time < source->rows[row].event_time)
        return fail_order(scan, "event");
    source->rows[row].event_time = time;
    scan->latest_event = time > scan->latest_event ? time : scan->latest_event;
    reach(source, time);
    packed->count = 0;
    do {
        struct pair pair;
        if (!take(scan, "event type", &pair.type) ||
            !take_field(scan, "event value", true, &pair.value) || !find_type(scan, &pair))
            return false;
        survey_event(source, row, time, pair);
        vector_reserve(packed, packed->count + (size_t)2 * VARINT_MAX_BYTES);
        uint8_t *end =
            varint_put(varint_put(packed->items + packed->count, pair.index), pair.value);
        packed->count = (size_t)(end - packed->items);
    } while (*scan->at);
    memcpy(add_item(source, row, LANE_EVENTS, time, packed->count), packed->items, packed->count);
    return true;
}

struct side {
    uint32_t row, application, rank;
    uint64_t logical, physical;
};

static bool take_side(struct scan *scan, const char *logical, const char *physical,
                      struct side *side)
{
    const struct header *header = &scan->source->header;
    if (!take_row(scan, &side->row))
        return false;
    uint32_t process = scan->source->rows[side->row].process;
    side->application = header->processes.items[process].application;
    side->rank = process - header->applications.items[side->application].first_process;
    return take_time(scan, logical, &side->logical) && take_time(scan, physical, &side->physical);
}

// A logical time is when a call asked for its end, and a physical one when the data moved.
static bool scan_message(struct scan *scan)
{
    struct source *source = scan->source;
    struct side from, to;
    uint64_t bytes, tag;
    if (!take_side(scan, "logical send time", "physical send time", &from) ||
        !take_side(scan, "logical receive time", "physical receive time", &to) ||
        !take_field(scan, "size", true, &bytes) || !take_field(scan, "tag", true, &tag) ||
        !take_end(scan))
        return false;
    bytes = bytes > INT64_MAX ? 0 : bytes;
    if (from.application != to.application) {
        scan->between_applications++;
        return true;
    }
    if (from.rank == to.rank && from.row != to.row && !bytes) { // a dependence of OpenMP tasks
        scan->between_threads++;
        return true;
    }
    source->has_messages = true;
    struct hint hint = {HINT_SEND, .peer = to.rank, .tag = (uint32_t)tag, .bytes = bytes};
    hint.sequence =
        builder_number_message(source->builder, from.application + 1, from.rank, to.rank, hint.tag);
    source_add_hint(source, from.row, LANE_SENDS, from.logical, hint);
    hint.peer = from.rank;
    if (to.logical < to.physical) {
        hint.kind = HINT_POST;
        hint.request = ++source->requests;
        source_add_hint(source, to.row, LANE_HINTS, to.logical, hint);
    }
    hint.kind = HINT_RECEIVE;
    source_add_hint(source, to.row, LANE_RECEIVES, hint.request ? to.physical : to.logical, hint);
    return true;
}

struct communicator *source_communicator(const struct source *source, uint32_t application,
                                         uint64_t number)
{
    uint64_t place = map_get(&source->communicator_places, PRV_KEY(application, number));
    return place ? &source->communicators.items[place - 1] : NULL;
}

static bool take_members(struct scan *scan, struct communicator *made)
{
    uint32_t tasks = scan->source->header.applications.items[made->application].processes, task;
    uint64_t count;
    if (!take(scan, "number of tasks", &count))
        return false;
    if (count > tasks)
        return lines_fail(scan->lines, "the communicator has more tasks than its application");
    while (count--) {
        if (!take_index(scan, "task", tasks, &task))
            return false;
        vector_push(&made->members, task);
    }
    return true;
}

static bool take_groups(struct scan *scan, struct communicator *made)
{
    for (int side = 0; side < 2; side++) {
        uint64_t number, leader;
        if (!take(scan, "communicator", &number) || !take_field(scan, "leader", true, &leader))
            return false;
        const struct communicator *group =
            source_communicator(scan->source, made->application, number);
        made->split = (uint32_t)made->members.count;
        if (group && !group->is_inter)
            VECTOR_EACH (member, &group->members)
                vector_push(&made->members, *member);
    }
    return true;
}

static bool scan_communicator(struct scan *scan, bool is_inter)
{
    struct source *source = scan->source;
    struct communicator made = {.is_inter = is_inter};
    bool done =
        take_index(scan, "application", source->header.applications.count, &made.application) &&
        take(scan, "communicator", &made.number) &&
        (is_inter ? take_groups(scan, &made) : take_members(scan, &made)) && take_end(scan);
    vector_push(&source->communicators, made);
    map_put(&source->communicator_places, PRV_KEY(made.application, made.number),
            source->communicators.count);
    return done;
}

static bool scan_line(struct scan *scan, const char *line)
{
    scan->at = line + 1;
    if (*line == '#') {
        scan->source->is_edited |= strstr(line, ":CUTTER:") || strstr(line, ":FILTER:");
        return true;
    }
    if (line[1] == ':' || !line[1]) {
        scan->source->records += *line >= '1' && *line <= '3';
        switch (tolower((unsigned char)*line)) {
        case '1':
            return scan_state(scan);
        case '2':
            return scan_events(scan);
        case '3':
            return scan_message(scan);
        case 'c':
        case 'i':
            return scan_communicator(scan, tolower((unsigned char)*line) == 'i');
        default:
            break;
        }
    }
    int length = 0;
    while (length < 8 && isalnum((unsigned char)line[length]))
        length++;
    if (!length || line[length] != ':')
        return lines_fail(scan->lines, "this is no record, which begins with its kind and a colon");
    char name[32];
    snprintf(name, sizeof name, "record kind %.*s", length, line);
    builder_skip(scan->source->builder, name, 1);
    return true;
}

static void end_states(struct source *source)
{
    for (uint32_t row = 0; row < source->header.rows; row++)
        if (source->rows[row].has_state)
            add_state(source, row, source->rows[row].state_end, PRV_IDLE);
}

// A file that was cut between two lines is well formed, so only what it lacks can tell. A state may
// reach the end from early in the file, so while a program has not ended it is the events that
// count.
static bool check_end(const struct scan *scan)
{
    const struct source *source = scan->source;
    bool is_running = source->applications_open > 0 && !source->is_edited;
    uint64_t end_ns = source->header.end_ns;
    uint64_t reached_ns = is_running ? scan->latest_event : source->end_ns;
    if (reached_ns < end_ns && (is_running || scan->lines->unfinished || !source->records))
        return lines_fail(scan->lines,
                          "the file is truncated: its records reach %.9g s of the header's %.9g s",
                          (double)reached_ns * 1e-9, (double)end_ns * 1e-9);
    if (source->end_ns != end_ns)
        defs_note(builder_defs(source->builder), NOTE_INFO,
                  "the trace's records end at %.9g s, and its header says %.9g s%s",
                  (double)source->end_ns * 1e-9, (double)end_ns * 1e-9,
                  source->end_ns < end_ns ? "; the file may be truncated" : "");
    return true;
}

bool source_scan(struct source *source, struct lines *lines)
{
    struct scan scan = {.source = source, .lines = lines};
    for (const char *line; (line = lines_next(lines));)
        scan_line(&scan, line);
    buffer_fini(&scan.packed);
    survey_finish(source);
    end_states(source);
    builder_skip(source->builder, "dependences between threads", scan.between_threads);
    builder_skip(source->builder, "messages between applications", scan.between_applications);
    return !lines->err->code && check_end(&scan);
}
