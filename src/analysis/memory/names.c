// What a data object is called.
#include "analysis/memory/study.h"
#include "base/key.h"

#include <inttypes.h>

#define MOST_PATH_FRAMES 64
#define NAMING_FRAMES 2

static const char *const kind_words[DATUM_KIND_LIMIT] = {"mapping", "global",  "heap",  "stack",
                                                         "file",    "segment", "window"};

// Innermost first. A damaged table may have a loop.
static const char *path_label(struct analysis *analysis, uint64_t frame, size_t most)
{
    const struct defs *defs = analysis->defs;
    struct buffer text = {0};
    for (size_t i = 0; frame && i < most; i++, frame = defs->frames.items[frame].parent) {
        const char *label =
            location_of_call(analysis->report, defs, defs->frames.items[frame].site, true).label;
        label = label ? label : "...";
        buffer_append(&text, " < ", i ? 3 : 0);
        buffer_append(&text, label, strlen(label));
    }
    buffer_append(&text, "", 1);
    return report_keep(analysis->report, (char *)text.items);
}

static void describe_window(struct analysis *analysis, const struct def_datum *datum,
                            struct data_row *row)
{
    const struct defs *defs = analysis->defs;
    const struct def_window *def = &defs->windows.items[datum->window];
    const struct total_windows *made = TABLE_FIND(analysis->whole, windows, datum->window, 0);
    row->window = datum->window;
    row->size_bytes = made ? made->bytes : 0;
    row->at = location_of_call(analysis->report, defs, def->site, false);
    if (def->communicator) {
        row->model = model_word(def->model);
        row->job =
            roster_job_name(&analysis->roster, defs->communicators.items[def->communicator].job);
    }
    row->name = text_or_null(def->name);
    if (!row->name && datum->window)
        row->name =
            report_printf(analysis->report, "window #%" PRIu64 "%s%s", datum->window,
                          row->at.label ? " from " : "", row->at.label ? row->at.label : "");
}

struct data_row data_describe(struct analysis *analysis, uint32_t id)
{
    const struct defs *defs = analysis->defs;
    const struct def_datum *datum = &defs->data.items[id];
    struct data_row row = {.name = text_or_null(datum->name),
                           .kind = kind_words[datum->kind],
                           .kind_id = datum->kind,
                           .datum = id,
                           .at.module = text_or_null(defs->modules.items[datum->module].name),
                           .job = UNKNOWN,
                           .gain_s = NAN,
                           .histogram_coverage = NAN,
                           .hot.owner = {UNKNOWN, UNKNOWN},
                           .hot_begin = UNKNOWN,
                           .hot_share = NAN,
                           .placed_local_share = NAN};
    if (datum->kind == DATUM_WINDOW) {
        describe_window(analysis, datum, &row);
    } else if (datum->path) {
        row.at =
            location_of_call(analysis->report, defs, defs->frames.items[datum->path].site, true);
        row.path = path_label(analysis, datum->path, MOST_PATH_FRAMES);
        row.name = report_printf(analysis->report, "heap from %s",
                                 path_label(analysis, datum->path, NAMING_FRAMES));
    } else if (datum->kind == DATUM_STACK && datum->thread) {
        row.name = report_printf(analysis->report, "stack of thread %" PRIu64,
                                 defs->threads.items[datum->thread].number);
    }
    if (!row.name)
        row.name = id ? report_printf(analysis->report, "(%s)", row.kind) : "(others)";
    return row;
}

struct namesake {
    struct data_row *row;
    uint64_t frame, hash; // how far its path has been followed, and of all up to there
};

// Blocks that came through the same wrappers are named by the first call that tells them apart.
void data_tell_namesakes_apart(struct study *study)
{
    const struct defs *defs = study->analysis->defs;
    VECTOR(struct namesake) left = {0};
    VECTOR_EACH (row, &study->out->objects)
        if (row->path)
            vector_push(&left, (struct namesake){row, defs->data.items[row->datum].path, 0});
    for (size_t depth = 1; left.count && depth <= MOST_PATH_FRAMES; depth++) {
        WEFT_SCOPED(map_fini) struct map counts = {0};
        VECTOR_EACH (each, &left) {
            each->hash = KEY_OF(each->hash, defs->frames.items[each->frame].site);
            map_put(&counts, each->hash, map_get(&counts, each->hash) + 1);
        }
        size_t kept = 0;
        VECTOR_EACH (each, &left) {
            uint64_t frame = each->frame;
            each->frame = defs->frames.items[frame].parent;
            if (map_get(&counts, each->hash) > 1)
                left.items[kept++] = *each;
            else if (depth > NAMING_FRAMES && frame)
                each->row->name =
                    report_printf(study->analysis->report, "%s < %s%s", each->row->name,
                                  depth > NAMING_FRAMES + 1 ? "... < " : "",
                                  path_label(study->analysis, frame, 1));
        }
        left.count = kept;
    }
    vector_fini(&left);
}
