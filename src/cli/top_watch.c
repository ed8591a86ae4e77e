#include "cli/top_watch.h"

#include "base/hash.h"
#include "format/folder.h"
#include "trace/trace.h"

#include <sys/stat.h>
#include <time.h>

#define LEAST_STEP_S 0.7 // between the reports that are kept
#define SILENCE_S 1.5    // after which it may be that the monitor has been killed

double watch_clock_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static uint64_t stamp_of(const char *path)
{
    struct id_list parts;
    uint64_t stamp = 0;
    folder_list_parts(path, &parts);
    VECTOR_EACH (part, &parts) {
        WEFT_SCOPED(memory_drop)
        char *file = memory_printf("%s/%s", path, part_files_of(*part).totals);
        struct stat status;
        if (!stat(file, &status))
            stamp = hash_bits(stamp + (uint64_t)status.st_mtim.tv_sec * 1000000000 +
                                  (uint64_t)status.st_mtim.tv_nsec + (uint64_t)status.st_size,
                              64);
    }
    vector_fini(&parts);
    return stamp;
}

static void drop(struct report **report)
{
    if (*report)
        report_fini(*report);
    free(*report);
    *report = NULL;
}

static bool read_report(struct watch *watch, struct weft_error *err)
{
    double began_s = watch_clock_s();
    watch->stamp = stamp_of(watch->path);
    struct trace *trace;
    WEFT_SCOPED(drop) struct report *report = NEW(struct report);
    if (!trace_open_totals(watch->path, &trace, err) ||
        !report_of_trace_brief(trace, watch->path, report, err))
        return false;
    // --overwrite may have put another run in its place.
    struct report **kept = watch->reports;
    for (size_t i = kept[0] && report->run.wall_s < kept[0]->run.wall_s - SILENCE_S ? 0
                                                                                    : WATCH_REPORTS;
         i < WATCH_REPORTS; i++)
        drop(&kept[i]);
    if (kept[0] && kept[1] && kept[0]->run.wall_s - kept[1]->run.wall_s < LEAST_STEP_S) {
        drop(&kept[0]);
    } else {
        drop(&kept[WATCH_REPORTS - 1]);
        memmove(kept + 1, kept, (WATCH_REPORTS - 1) * sizeof(struct report *));
    }
    kept[0] = report;
    report = NULL;
    watch->read_at_s = watch_clock_s();
    watch->reading_s = watch->read_at_s - began_s;
    return true;
}

bool watch_open(struct watch *watch, const char *path, struct weft_error *err)
{
    *watch = (struct watch){.path = path};
    return read_report(watch, err);
}

bool watch_update(struct watch *watch, bool *changed, struct weft_error *err)
{
    // A large job's totals are slow to read, and its CPUs may be these.
    double age_s = watch_clock_s() - watch->read_at_s;
    *changed =
        age_s > 10 * watch->reading_s && (stamp_of(watch->path) != watch->stamp ||
                                          (age_s > SILENCE_S && watch->reports[0]->run.live));
    return !*changed || read_report(watch, err);
}

void watch_glance(const struct watch *watch, bool since_start, struct glance *out)
{
    const struct report *before = NULL;
    for (size_t i = 1; i < WATCH_REPORTS && watch->reports[i]; i++)
        before = watch->reports[i];
    glance_init(out, watch->reports[0],
                since_start || !watch->reports[0]->run.live ? NULL : before);
}

void watch_fini(struct watch *watch)
{
    for (size_t i = 0; i < WATCH_REPORTS; i++)
        drop(&watch->reports[i]);
}
