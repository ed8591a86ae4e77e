// Writes OUT.prv, OUT.pcf and OUT.row.
#include "output/paraver/sheet.h"
#include "output/staging.h"

#define BRAID_MEMORY_BYTES ((size_t)32 << 20)

enum entry {
    ENTRY_PRV,
    ENTRY_PCF,
    ENTRY_ROW,
    ENTRY_LIMIT
};

static const char *const suffixes[] = {".prv", ".pcf", ".row", NULL};

static void sheet_fini(struct sheet *sheet)
{
    for (size_t id = 0; sheet->rows && id < sheet->tracks.all.count; id++) {
        vector_fini(&sheet->rows[id].open);
        map_fini(&sheet->rows[id].sums_seen);
    }
    void *arrays[] = {
        sheet->rows,
        sheet->looks,
        sheet->pool.items,
        sheet->phrases.items,
        sheet->used_regions,
        sheet->used_sites,
        sheet->used_objects,
        sheet->used_entries,
        sheet->calls.items,
        sheet->metrics,
        sheet->used_communicators,
        sheet->order.items,
        sheet->groups.items,
        (void *)sheet->hosts.items,
        sheet->cpus.items,
    };
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    map_fini(&sheet->call_values);
    braid_fini(&sheet->braid);
    tracks_fini(&sheet->tracks);
}

static void prepare(struct sheet *sheet)
{
    const struct defs *defs = sheet->defs;
    const struct track_choice *choice = &sheet->tracks.choice;
    size_t count = sheet->tracks.all.count;
    uint64_t end =
        defs_run(defs)->events_until ? defs_run(defs)->events_until : defs_run(defs)->end;
    sheet->ns_per_tick = defs_seconds_per_tick(defs) * 1e9;
    sheet->begin = choice->begin;
    sheet->end = choice->end < end ? choice->end : end;
    sheet->is_cut_in_time = choice->begin || sheet->end < defs_run(defs)->end;
    sheet->rows = memory_zeroed(count, sizeof *sheet->rows);
    for (size_t id = 0; id < count; id++)
        sheet->rows[id] = (struct row){.state = PRV_NOT_CREATED,
                                       .groups_out = sheet->tracks.all.items[id].groups_out};
    sheet->looks = memory_zeroed(defs->regions.count, sizeof *sheet->looks);
    sheet->used_regions = memory_zeroed(defs->regions.count, sizeof(bool));
    sheet->used_sites = memory_zeroed(defs->sites.count, sizeof(bool));
    sheet->used_objects = memory_zeroed(defs->objects.count, sizeof(bool));
    sheet->used_entries = memory_zeroed(defs->texts.count, sizeof(bool));
    sheet->used_communicators = memory_zeroed(defs->communicators.count, sizeof(bool));
    sheet->metrics = memory_zeroed(defs->texts.count, sizeof *sheet->metrics);
    for (size_t id = 1; id < defs->counters.count && id <= COUNTERS_MAX; id++)
        sheet->counter_types[id - 1] = sheet_counter_type(defs, id);
    braid_init(&sheet->braid, count * OUT_LANES, BRAID_MEMORY_BYTES, sheet->tracks.folder,
               sheet->err);
    sheet_prepare_regions(sheet);
}

static void end_rows(struct sheet *sheet)
{
    sheet->end_ns = sheet_time(sheet, sheet->end);
    for (size_t id = 1; id < sheet->tracks.all.count; id++)
        sheet->end_ns = sheet->rows[id].last > sheet->end_ns ? sheet->rows[id].last : sheet->end_ns;
    for (uint32_t id = 1; id < sheet->tracks.all.count; id++) {
        if (!sheet->rows[id].events)
            continue;
        sheet_change_state(sheet, id, sheet->end_ns, PRV_NOT_CREATED);
        if (id < sheet->defs->threads.count) {
            sheet->job->threads++;
            sheet->job->events += sheet->rows[id].events;
        }
    }
}

static bool write_entry(struct sheet *sheet, const struct staging *staging, enum entry entry)
{
    FILE *out = staging_open(staging, entry, sheet->err);
    if (!out)
        return false;
    if (entry == ENTRY_PRV) {
        sheet_write_header(sheet, out);
        if (!fflush(out))
            sheet_write_body(sheet, fileno(out));
    } else if (entry == ENTRY_PCF) {
        sheet_write_labels(sheet, out);
        sheet_write_definitions(sheet, out);
    } else {
        sheet_write_names(sheet, out);
    }
    bool failed = ferror(out);
    if ((fclose(out) || failed) && !sheet->err->code)
        error_set_errno(sheet->err, "cannot write the %s file", suffixes[entry]);
    return !tracks_failed(&sheet->tracks);
}

static void add_remarks(const struct sheet *sheet)
{
    export_remark(sheet->job, sheet->order.count - sheet->job->threads,
                  "rows of user-level threads");
    export_remark(sheet->job, sheet->tracks.trackless,
                  "user-level threads that have no row, and show only on their kernel threads");
    export_remark(sheet->job, sheet->lone_ends,
                  "sends and receives that have no line, for lack of the other end");
    export_remark(sheet->job, sheet->summed_calls,
                  "calls that were only counted, whose time shows as their callers'");
    export_remark_on_turns(sheet->job);
    export_remark(sheet->job, sheet->unwritten_values,
                  "values that Paraver cannot show, such as NaN");
    export_remark_on_losses(sheet->job);
}

// "out.prv" means "out".
static char *stem_of(const char *path)
{
    const char *dot = strrchr(path, '.');
    bool has_suffix = dot && dot > path && dot[-1] != '/' && !strcmp(dot, suffixes[ENTRY_PRV]);
    return memory_printf("%.*s", (int)(has_suffix ? (size_t)(dot - path) : strlen(path)), path);
}

bool export_paraver(struct export_job *job, struct weft_error *err)
{
    *err = (struct weft_error){0};
    WEFT_SCOPED(memory_drop) char *stem = stem_of(job->path);
    WEFT_SCOPED(staging_fini) struct staging staging = {0};
    if (!trace_align(job->trace, err) ||
        !staging_begin_files(&staging, stem, suffixes, job->overwrite, err))
        return false;
    WEFT_SCOPED(sheet_fini)
    struct sheet sheet = {
        .job = job,
        .err = err,
        .defs = trace_defs(job->trace),
        .tracks = {job->trace, job->choice ? *job->choice : TRACK_CHOICE_DEFAULT, staging.folder,
                   job->cancel, .err = err, .wants_only_tasks = true},
    };
    if (!tracks_make(&sheet.tracks))
        return false;
    prepare(&sheet);
    sheet_add_threads(&sheet);
    sheet_add_switches(&sheet);
    sheet_add_tasks(&sheet);
    end_rows(&sheet);
    sheet_scale_metrics(&sheet);
    if (tracks_failed(&sheet.tracks) || !sheet_lay_out(&sheet))
        return false;
    for (enum entry entry = 0; entry < ENTRY_LIMIT; entry++)
        if (!write_entry(&sheet, &staging, entry))
            return false;
    add_remarks(&sheet);
    return staging_publish(&staging, err);
}
