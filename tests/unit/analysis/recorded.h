// Writing a made-up stream to a recording, and opening a selection of it.
#pragma once

#include "analysis/checks.h"
#include "format/writer.h"
#include "output/json.h"

#include <unistd.h>

enum stored {
    STORE_TOTALS,
    STORE_RUBBISH,
};

static char folder[] = "weft-selection-XXXXXX";

static inline int make_folder(void **state)
{
    (void)state;
    const char *base = getenv("TMPDIR");
    return chdir(base ? base : "/tmp") || !mkdtemp(folder);
}

static inline int remove_folder(void **state)
{
    (void)state;
    struct weft_error err;
    return !recording_remove(folder, &err) || (rmdir(folder) && !access(folder, F_OK));
}

static inline void feed_writer(void *writer, const struct event_batch *batch)
{
    writer_add_events(writer, batch);
}

static inline void record(struct stream *s, enum stored stored)
{
    struct weft_error err;
    struct writer *writer;
    assert_true(!recording_exists(folder) || recording_remove(folder, &err));
    assert_true(writer_open(folder, UINT64_C(1) << 30, &s->defs, &writer, &err));
    stream_play(s, 100, feed_writer, writer);
    TOTALS(totals, s);
    WEFT_SCOPED(buffer_fini) struct buffer bytes = {0};
    tables_encode(&totals, &bytes);
    bytes.count /= stored == STORE_RUBBISH ? 2 : 1;
    assert_true(writer_close(writer, &bytes, &err));
}

static inline struct report open_report(struct selection selection)
{
    struct report report;
    struct weft_error err;
    if (!report_open(folder, &selection, &report, &err))
        fail_msg("%s", err.text);
    selection_fini(&selection);
    return report;
}

#define OPEN(name, ...) WEFT_SCOPED(report_fini) struct report name = open_report(__VA_ARGS__)

static inline struct selection between(uint64_t from_ns, uint64_t to_ns)
{
    return (struct selection){.has_from = true,
                              .has_to = true,
                              .from_s = (double)from_ns * 1e-9,
                              .to_s = (double)to_ns * 1e-9};
}

static inline char *json_of_tables(struct report *report)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    report->run = (struct run_row){0};
    report->notes.count = 0;
    json_print_report(report, out);
    assert_int_equal(fclose(out), 0);
    return text;
}
