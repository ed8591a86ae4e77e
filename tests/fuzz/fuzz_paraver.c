// Imports a Paraver trace, exports it, and imports that. Form feeds part the input into a .prv, a
// .pcf and a .row.
#include "import/paraver_files.h"
#include "output/export.h"

#define MOST_THREADS 256 // each has buffers, which would take all the fuzzer's time

static void count_events(void *state, const struct event_batch *batch)
{
    *(uint64_t *)state += batch->count;
}

// 0 if the trace is refused.
static uint64_t import_and_count(struct trace **trace)
{
    struct weft_error err;
    uint64_t events = 0;
    if (import_open(paraver_path(".prv"), trace, &err))
        RULE(rules_replay(*trace, &(struct trace_window){0, UINT64_MAX, NULL}, count_events,
                          &events, &err));
    else
        RULE(err.code != WEFT_ERR_SYSTEM && *err.text);
    return events;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const suffixes[] = {".prv", ".pcf", ".row"};
    paraver_clear();
    for (size_t i = 0, at = 0; i < COUNT_OF(suffixes) && at < size; i++) {
        const uint8_t *feed = memchr(data + at, '\f', size - at);
        size_t length = feed ? (size_t)(feed - data) - at : size - at;
        paraver_save(suffixes[i], data + at, length);
        at += length + 1;
    }
    WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
    WEFT_SCOPED(trace_drop) struct trace *again = NULL;
    if (!size || !import_and_count(&trace) || trace_defs(trace)->threads.count > MOST_THREADS)
        return 0;
    struct weft_error err;
    WEFT_SCOPED(memory_drop) char *stem = memory_text(paraver_path(""));
    WEFT_SCOPED(export_job_fini) struct export_job job = {trace, .path = stem, .overwrite = true};
    if (export_paraver(&job, &err))
        RULE(import_and_count(&again) == job.events);
    else
        RULE(err.code != WEFT_ERR_SYSTEM);
    return 0;
}
