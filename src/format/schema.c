#include "format/schema.h"

#include "format/counters.h"
#include "format/data.h"
#include "format/search.h"
#include "format/stances.h"
#include "format/traffic.h"

#include <stddef.h>

// clang-format off
#define NUMBER(row, field) {offsetof(struct def_##row, field), COLUMN_NUMBER, 0}
#define STRING(row, field) {offsetof(struct def_##row, field), COLUMN_STRING, 0}
#define ID(row, field, table) {offsetof(struct def_##row, field), COLUMN_ID, DEFS_##table}
#define ENUM(row, field, limit) {offsetof(struct def_##row, field), COLUMN_ENUM, limit}

// The order of each list is stored for ever: add at the end.
static const struct column def_run_columns[] = {
    STRING(run, command), STRING(run, directory), STRING(run, host), STRING(run, boot_id),
    STRING(run, cpu), STRING(run, weft_version), NUMBER(run, started_unix_ns),
    NUMBER(run, budget_ppm), NUMBER(run, end), ENUM(run, ending, ENDING_DETACHED + 1),
    NUMBER(run, status), NUMBER(run, finished), NUMBER(run, events), NUMBER(run, events_until),
    NUMBER(run, cost_ticks), NUMBER(run, cost_ppm), NUMBER(run, totals_only),
    NUMBER(run, predicted_ppm), NUMBER(run, base_ticks), NUMBER(run, probe_share_ppm),
    NUMBER(run, start_cycles), NUMBER(run, recording), NUMBER(run, for_ranks), STRING(run, tool),
};
static const struct column def_anchor_columns[] = {
    NUMBER(anchor, ticks), NUMBER(anchor, monotonic_ns),
};
static const struct column def_process_columns[] = {
    NUMBER(process, pid), ID(process, parent, PROCESS), STRING(process, name),
    STRING(process, command), NUMBER(process, begin), NUMBER(process, end),
    ENUM(process, ending, ENDING_DETACHED + 1), NUMBER(process, status),
    NUMBER(process, job), NUMBER(process, rank), NUMBER(process, ranks), STRING(process, host),
    NUMBER(process, aborted), NUMBER(process, abort_code),
    ENUM(process, hidden, HIDDEN_TO_ANY + 1),
    NUMBER(process, joined), NUMBER(process, attached),
};
static const struct column def_thread_columns[] = {
    ID(thread, process, PROCESS), NUMBER(thread, tid), NUMBER(thread, number),
    STRING(thread, name), ID(thread, entry, SITE), STRING(thread, found_in),
};
static const struct column def_module_columns[] = {
    STRING(module, path), STRING(module, name), STRING(module, build_id),
    NUMBER(module, functions), NUMBER(module, selected), NUMBER(module, probed),
};
static const struct column def_mapping_columns[] = {
    ID(mapping, process, PROCESS), ID(mapping, module, MODULE), NUMBER(mapping, bias),
    NUMBER(mapping, begin), NUMBER(mapping, end),
};
static const struct column def_site_columns[] = {
    ID(site, module, MODULE), NUMBER(site, address), STRING(site, function), STRING(site, file),
    NUMBER(site, line),
};
static const struct column def_region_columns[] = {
    STRING(region, name), ID(region, site, SITE), ENUM(region, role, ROLE_LIMIT),
    ENUM(region, model, MODEL_LIMIT), ENUM(region, state, STATE_LIMIT), NUMBER(region, symbol_hash),
    ENUM(region, group, GROUP_LIMIT), NUMBER(region, already_open),
};
static const struct column def_object_columns[] = {
    ID(object, process, PROCESS), ENUM(object, type, OBJECT_LIMIT), NUMBER(object, address),
    STRING(object, name),
};
static const struct column def_text_columns[] = {
    STRING(text, text),
};
static const struct column def_skipped_columns[] = {
    ID(skipped, module, MODULE), NUMBER(skipped, address), STRING(skipped, name),
    STRING(skipped, reason),
};
static const struct column def_note_columns[] = {
    ENUM(note, level, NOTE_LOST + 1), STRING(note, text),
};
static const struct column def_probe_columns[] = {
    ID(probe, process, PROCESS), ID(probe, region, REGION), ENUM(probe, state, PROBE_STATE_LIMIT),
    NUMBER(probe, limited), NUMBER(probe, changes), NUMBER(probe, counted_ticks),
    NUMBER(probe, turns_ticks), NUMBER(probe, out_ticks), NUMBER(probe, window_ticks),
    NUMBER(probe, windows), NUMBER(probe, unseen_calls), NUMBER(probe, scatter_calls),
    NUMBER(probe, doubt_calls),
};
static const struct column def_switch_columns[] = {
    ID(switch, probe, PROBE), NUMBER(switch, time), ENUM(switch, state, PROBE_STATE_LIMIT),
};
static const struct column def_price_columns[] = {
    NUMBER(price, calibrated), NUMBER(price, inside_ps), NUMBER(price, outside_ps),
    NUMBER(price, counted_ps), NUMBER(price, event_ps), NUMBER(price, sample_ps),
    NUMBER(price, monitor_ps),
};
static const struct column def_cost_columns[] = {
    ENUM(cost, source, COST_SOURCE_LIMIT), NUMBER(cost, ticks), NUMBER(cost, delay_ticks),
};
static const struct column def_counter_columns[] = {
    STRING(counter, name), STRING(counter, generic), NUMBER(counter, modes),
    ENUM(counter, source, COUNTER_SOURCE_LIMIT), NUMBER(counter, is_time),
    NUMBER(counter, own_milli), NUMBER(counter, reading_ps),
};
static const struct column def_communicator_columns[] = {
    NUMBER(communicator, key), NUMBER(communicator, job), ENUM(communicator, model, MODEL_LIMIT),
    ENUM(communicator, kind, COMMUNICATOR_KIND_LIMIT), ID(communicator, parent, COMMUNICATOR),
    ID(communicator, site, SITE), STRING(communicator, name), NUMBER(communicator, size),
    NUMBER(communicator, split), STRING(communicator, members),
};
static const struct column def_window_columns[] = {
    NUMBER(window, key), ENUM(window, model, MODEL_LIMIT), ENUM(window, kind, RMA_WINDOW_KIND_LIMIT),
    ID(window, communicator, COMMUNICATOR), ID(window, site, SITE), STRING(window, name),
};
static const struct column def_frame_columns[] = {
    ID(frame, parent, FRAME), ID(frame, site, SITE), STRING(frame, callee),
};
static const struct column def_datum_columns[] = {
    ENUM(datum, kind, DATUM_KIND_LIMIT), ID(datum, process, PROCESS), NUMBER(datum, address),
    NUMBER(datum, bytes), STRING(datum, name), ID(datum, module, MODULE), ID(datum, path, FRAME),
    ID(datum, thread, THREAD), ID(datum, window, WINDOW), NUMBER(datum, element_bytes),
};
static const struct column def_spot_columns[] = {
    ID(spot, datum, DATUM), NUMBER(spot, offset), NUMBER(spot, bytes),
    ENUM(spot, operation, TOUCH_OPERATION_LIMIT), ID(spot, site, SITE), STRING(spot, field),
    ENUM(spot, place, 1 << LINE_SHIFT),
};
static const struct column def_watch_columns[] = {
    STRING(watch, text), ENUM(watch, shift, DATA_PAGE_SHIFT + 1), NUMBER(watch, counters),
    NUMBER(watch, found), NUMBER(watch, rma), NUMBER(watch, samples), NUMBER(watch, hits),
    NUMBER(watch, starts), STRING(watch, doubt),
};
static const struct column def_stance_columns[] = {
    ENUM(stance, state, STANCE_STATE_LIMIT), NUMBER(stance, flags), ID(stance, thread, THREAD),
    NUMBER(stance, task), ID(stance, entry, TEXT), NUMBER(stance, since), STRING(stance, call),
    ID(stance, region, REGION), ID(stance, frame, FRAME), NUMBER(stance, team),
};
static const struct column def_tie_columns[] = {
    ENUM(tie, kind, TIE_KIND_LIMIT), NUMBER(tie, flags), ID(tie, stance, STANCE),
    ID(tie, object, OBJECT), ID(tie, thread, THREAD), NUMBER(tie, task),
    ID(tie, communicator, COMMUNICATOR), ID(tie, window, WINDOW), NUMBER(tie, peer),
    NUMBER(tie, tag),
};
static const struct column def_control_columns[] = {
    NUMBER(control, serial), NUMBER(control, time), ENUM(control, verb, CONTROL_VERB_LIMIT),
    NUMBER(control, budget_ppm), STRING(control, pattern), NUMBER(control, count),
    STRING(control, refusal),
};
static const struct column def_watched_columns[] = {
    STRING(watched, names),
};
static const struct column def_experiment_columns[] = {
    ID(experiment, parent, EXPERIMENT), ENUM(experiment, hypothesis, HYPOTHESIS_LIMIT),
    ENUM(experiment, axis, AXIS_LIMIT), ENUM(experiment, state, TRIAL_STATE_LIMIT),
    STRING(experiment, focus), STRING(experiment, kind), STRING(experiment, name),
    STRING(experiment, module), STRING(experiment, function), STRING(experiment, file),
    NUMBER(experiment, line), STRING(experiment, host), NUMBER(experiment, phase),
    NUMBER(experiment, phase_begin), NUMBER(experiment, phase_end), NUMBER(experiment, proposed),
    NUMBER(experiment, decided), NUMBER(experiment, observed), NUMBER(experiment, share_ppm),
    NUMBER(experiment, error_ppm), NUMBER(experiment, threshold_ppm), NUMBER(experiment, of_focus),
    NUMBER(experiment, cost_ppb), NUMBER(experiment, operations_per_s),
    NUMBER(experiment, operation_ps), NUMBER(experiment, operation_bytes),
};
// clang-format on

#define TABLE(number, name, type, member)                                              \
    _Static_assert(sizeof(struct type) == COUNT_OF(type##_columns) * sizeof(uint64_t), \
                   "every field of " #type " needs a column");
DEFS_TABLES(TABLE)
#undef TABLE

static const struct schema schemas[DEFS_TABLE_LIMIT] = {
#define TABLE(number, name, type, member) \
    [number] = {#member, sizeof(struct type), COUNT_OF(type##_columns), type##_columns},
    DEFS_TABLES(TABLE)
#undef TABLE
};

#define TABLE(number, name, type, member) TABLE_PLACE_##name,
enum {
    DEFS_TABLES(TABLE) TABLE_COUNT
};
#undef TABLE
_Static_assert(TABLE_COUNT + 1 == DEFS_TABLE_LIMIT,
               "loops over the tables allow no gap in their numbers");

const struct schema *schema_of(uint64_t table)
{
    return table < DEFS_TABLE_LIMIT && schemas[table].name ? &schemas[table] : NULL;
}

enum defs_table schema_field_table(enum field_type type)
{
    switch (type) {
    case FIELD_REGION:
        return DEFS_REGION;
    case FIELD_SITE:
        return DEFS_SITE;
    case FIELD_OBJECT:
        return DEFS_OBJECT;
    case FIELD_TID:
    case FIELD_HANDLE:
        return DEFS_THREAD;
    case FIELD_TEXT:
        return DEFS_TEXT;
    case FIELD_COMMUNICATOR:
        return DEFS_COMMUNICATOR;
    case FIELD_WINDOW:
        return DEFS_WINDOW;
    case FIELD_FRAME:
        return DEFS_FRAME;
    case FIELD_DATUM:
        return DEFS_DATUM;
    case FIELD_SPOT:
        return DEFS_SPOT;
    case FIELD_NUMBER:
    case FIELD_DURATION:
        break;
    }
    return 0;
}
