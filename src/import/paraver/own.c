#include "import/paraver/own.h"

#include "format/schema.h"
#include "import/paraver/source.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

struct restoring {
    struct source *source;
    struct defs *defs;
    struct id_list threads; // by row
    struct buffer strings;
    bool has_run;
};

static bool take_word(const char **at, const char *word)
{
    if (strncmp(*at, word, strlen(word)) != 0)
        return false;
    *at += strlen(word);
    return true;
}

bool own_recognise(struct source *source, const struct lines *lines, bool *is_own)
{
    const char *at = source->labels.own.count ? source->labels.own.items[0] : "";
    uint64_t records, end_ns;
    *is_own = false;
    if (!take_word(&at, OWN_HEAD) || !number_take(&at, &records) || !sign_take(&at, ' ') ||
        !number_take(&at, &end_ns))
        return true;
    bool is_same_run = end_ns == source->header.end_ns && !source->is_edited;
    if (is_same_run && source->records < records)
        return lines_fail(lines,
                          "the file is truncated: it has %" PRIu64 " of the %" PRIu64
                          " records that its .pcf says were written",
                          source->records, records);
    *is_own = is_same_run && source->records == records;
    if (!*is_own)
        defs_note(builder_defs(source->builder), NOTE_MISSING,
                  "the trace has changed since Weft wrote it, so only Extrae's events are read");
    return true;
}

static int hex_value(char letter)
{
    return isdigit((unsigned char)letter) ? letter - '0'
                                          : tolower((unsigned char)letter) - 'a' + 10;
}

// The strings have room, so that they do not move.
static bool take_string(const char **at, struct buffer *strings, const char **out)
{
    if (!sign_take(at, '\''))
        return false;
    *out = (const char *)strings->items + strings->count;
    for (const char *next = *at; *next && *next != ' '; *at = ++next) {
        bool is_escape =
            *next == '%' && isxdigit((unsigned char)next[1]) && isxdigit((unsigned char)next[2]);
        strings->items[strings->count++] =
            (uint8_t)(is_escape ? 16 * hex_value(next[1]) + hex_value(next[2]) : *next);
        next += is_escape ? 2 : 0;
    }
    strings->items[strings->count++] = 0;
    return true;
}

// As in a recording, tables and columns that this version lacks are passed over.
static bool take_definition(struct restoring *restoring, const char *at)
{
    uint64_t table;
    if (!number_take(&at, &table))
        return false;
    const struct schema *schema = schema_of(table);
    if (!schema)
        return true;
    union def_row row;
    memset(&row, 0, sizeof row);
    restoring->strings.count = 0;
    vector_reserve(&restoring->strings, strlen(at) + 1);
    for (size_t i = 0; i < schema->column_count && sign_take(&at, ' '); i++) {
        const struct column *column = &schema->columns[i];
        if (column->type == COLUMN_STRING
                ? !take_string(&at, &restoring->strings, column_string(column, &row))
                : !number_take(&at, column_number(column, &row)))
            return false;
    }
    if (table == DEFS_RUN) {
        for (const struct column *column = schema->columns;
             column < schema->columns + schema->column_count; column++)
            if (column->type == COLUMN_STRING)
                *column_string(column, &row) =
                    defs_string(restoring->defs, *column_string(column, &row) ?: "");
        row.runs.events = row.runs.events_until = row.runs.totals_only = row.runs.recording = 0;
        *defs_run(restoring->defs) = row.runs;
        restoring->has_run = true;
    } else {
        defs_add(restoring->defs, (enum defs_table)table, &row);
    }
    return true;
}

static bool ids_are_defined(const struct defs *defs)
{
    for (enum defs_table table = DEFS_RUN; table < DEFS_TABLE_LIMIT; table++) {
        const struct schema *schema = schema_of(table);
        for (size_t id = 1; id < defs_count(defs, table); id++)
            for (const struct column *column = schema->columns;
                 column < schema->columns + schema->column_count; column++)
                if (column->type == COLUMN_ID &&
                    *column_number(column, defs_row(defs, table, id)) >=
                        defs_count(defs, column->range))
                    return false;
    }
    return true;
}

static bool take_lines(struct restoring *restoring)
{
    const struct source *source = restoring->source;
    for (size_t i = 1; i < source->labels.own.count; i++) {
        const char *at = source->labels.own.items[i];
        uint64_t thread;
        if (take_word(&at, OWN_ROW) && number_take(&at, &thread) && thread <= UINT32_MAX)
            vector_push(&restoring->threads, (uint32_t)thread);
        else if (!take_word(&at, OWN_DEFINITION) || !take_definition(restoring, at))
            return false;
    }
    VECTOR_EACH (thread, &restoring->threads)
        if (*thread >= restoring->defs->threads.count)
            return false;
    return restoring->has_run && restoring->threads.count == source->header.rows &&
           ids_are_defined(restoring->defs);
}

// Takes the record at `*at` and its fields. False if one refers to nothing.
static bool restore_record(const struct restoring *restoring, const struct moment *moment,
                           size_t *at, uint32_t thread, uint64_t time)
{
    const struct pair *pairs = moment->pairs.items;
    uint64_t kind = pairs[*at].value, fields[RECORD_MAX_FIELDS] = {0};
    const struct record_layout *layout =
        kind < EVENT_KIND_LIMIT ? record_layout((uint32_t)kind) : NULL;
    if (!layout) {
        builder_skip(restoring->source->builder, "records of a later version of Weft", 1);
        return true;
    }
    for (; *at + 1 < moment->pairs.count; ++*at) {
        uint64_t field = pairs[*at + 1].type - prv_field_type((uint32_t)kind, 0);
        if (field >= layout->field_count)
            break;
        enum defs_table table = schema_field_table(layout->fields[field].type);
        fields[field] = pairs[*at + 1].value;
        if (table && fields[field] >= defs_count(restoring->defs, table))
            return false;
    }
    builder_record(restoring->source->builder, thread, time, (enum event_kind)kind, fields);
    return true;
}

static bool restore_moment(const struct restoring *restoring, const struct moment *moment,
                           uint32_t thread, uint64_t time)
{
    bool is_no_call = false;
    for (size_t at = 0; at < moment->pairs.count; at++) {
        struct pair pair = moment->pairs.items[at];
        if (pair.type == PRV_OWN_RECORD && !restore_record(restoring, moment, &at, thread, time))
            return false;
        is_no_call |= pair.type == PRV_OWN_NO_CALL;
        if (pair.type != PRV_USER_FUNCTION && pair.type != PRV_OWN_REGION &&
            pair.type != PRV_OWN_UNTIMED_CALL)
            continue;
        uint64_t region = pair.value - (pair.value && pair.type != PRV_USER_FUNCTION);
        enum event_kind kind = pair.type == PRV_OWN_UNTIMED_CALL ? EVENT_CALL
                               : pair.value ? (is_no_call ? EVENT_RESUME : EVENT_ENTER)
                                            : (is_no_call ? EVENT_SUSPEND : EVENT_LEAVE);
        if (region >= restoring->defs->regions.count)
            return false;
        builder_step(restoring->source->builder, thread, time, kind, (uint32_t)region);
        is_no_call = false;
    }
    return true;
}

static void restoring_fini(struct restoring *restoring)
{
    vector_fini(&restoring->threads);
    buffer_fini(&restoring->strings);
}

bool own_restore(struct source *source, struct weft_error *err)
{
    WEFT_SCOPED(restoring_fini)
    struct restoring restoring = {.source = source, .defs = builder_defs(source->builder)};
    WEFT_SCOPED(moment_fini) struct moment moment = {0};
    if (!take_lines(&restoring))
        return weft_fail(err, WEFT_ERR_CORRUPT,
                         "the lines that begin with \"" PRV_OWN_COMMENT
                         "\" in its .pcf are damaged "
                         "or cut short; without them it is read as any other Paraver trace");
    builder_keep_as_given(source->builder);
    double ticks_per_ns = 1e-9 / defs_seconds_per_tick(restoring.defs);
    while (moment_next(&moment, source)) {
        uint32_t thread = restoring.threads.items[moment.row];
        uint64_t time = (uint64_t)fmin((double)moment.time * ticks_per_ns + 0.5, 0x1p63);
        if (thread && !restore_moment(&restoring, &moment, thread, time))
            return weft_fail(err, WEFT_ERR_CORRUPT,
                             "an event at %" PRIu64 " ns refers to something that its .pcf lacks",
                             moment.time);
    }
    return !err->code;
}
