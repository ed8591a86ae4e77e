// What every exporter is given, and what it hands back.
#pragma once

#include "output/tracks/tracks.h"

struct export_job {
    struct trace *trace;
    const char *path;
    bool overwrite;
    bool older_readers;                  // leave out what only the format's latest version has
    const volatile sig_atomic_t *cancel; // once it is set, the export fails; may be NULL
    const struct track_choice *choice;   // NULL for TRACK_CHOICE_DEFAULT

    uint64_t threads, events; // that were written
    VECTOR(char *) remarks;   // what the user should know about the result
};

// On failure the path is as it was.
typedef bool exporter(struct export_job *job, struct weft_error *err);

exporter export_paraver;
#ifdef WEFT_OTF2
exporter export_otf2;
#endif

static inline void export_job_fini(struct export_job *job)
{
    VECTOR_EACH (remark, &job->remarks)
        free(*remark);
    vector_fini(&job->remarks);
}
