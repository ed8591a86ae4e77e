// What every exporter is given, and what it hands back.
#pragma once

#include "output/tracks/tracks.h"

struct report;

struct export_job {
    struct trace *trace;
    const char *path;
    bool overwrite;
    bool older_readers;                  // leave out what only the format's latest version has
    const volatile sig_atomic_t *cancel; // once it is set, the export fails; may be NULL
    const struct track_choice *choice;   // NULL for TRACK_CHOICE_DEFAULT
    const struct report *report;         // of the selection; only export_folded() needs it

    uint64_t threads, events; // that were written
    VECTOR(char *) remarks;   // what the user should know about the result
};

// On failure the path is as it was.
typedef bool exporter(struct export_job *job, struct weft_error *err);

exporter export_paraver, export_perfetto, export_folded;
#ifdef WEFT_OTF2
exporter export_otf2;
#endif

// For exporters. A remark is added only if there is something to say.
void export_remark(struct export_job *job, uint64_t count, const char *what);
void export_remark_on_tracks(struct export_job *job, const struct tracks *tracks);
void export_remark_on_turns(struct export_job *job);
void export_remark_on_losses(struct export_job *job);
void export_refuse_empty(const struct track_choice *choice, struct weft_error *err);

// Tells of each change in the number of a process's functions that the budget does not trace.
typedef void untraced_listener(void *state, uint32_t process, uint64_t ticks, uint64_t count);
void export_count_untraced(const struct defs *defs, untraced_listener *listen, void *state);

static inline uint64_t export_nanoseconds(double ns_per_tick, uint64_t ticks)
{
    double ns = (double)(int64_t)(ticks & INT64_MAX) * ns_per_tick + 0.5;
    return ns < 0x1p61 ? (uint64_t)(int64_t)ns : UINT64_C(1) << 61;
}

void export_job_fini(struct export_job *job);
