// Writes the report's call paths as folded stacks: a line for each, with its self time.
#include "analysis/report.h"
#include "base/text.h"
#include "output/export.h"
#include "output/staging.h"

#include <math.h>

#define OUTSIDE "(outside any function)"

static const char *const marks[] = {
    [ACCURACY_EXACT] = "",        [ACCURACY_AT_LEAST] = " [>=]", [ACCURACY_AT_MOST] = " [<=]",
    [ACCURACY_ESTIMATE] = " [~]", [ACCURACY_UNBOUNDED] = " [?]",
};

// Readers trim a line, and take a number at the end of a stack for a second weight.
static bool is_misleading_space(const char *name, const char *at)
{
    return *at == ' ' && (at == name || !at[1 + strspn(at + 1, "0123456789.")]);
}

// They take "_[k]" for a kind of code, and '#' for a comment.
static bool is_syntax(const char *name, const char *at)
{
    const char *rest = at + 1;
    if (*at == '_')
        return rest[0] == '[' && rest[1] && !strcmp(rest + 2, "]");
    return *at == ';' || (*at == '#' && at == name);
}

static void append_frame(struct buffer *stack, const struct path_row *path)
{
    WEFT_SCOPED(memory_drop) char *name = text_printable(path->label);
    const char *mark = marks[path->total_verdict.accuracy];
    if (stack->count)
        vector_push(stack, ';');
    for (const char *at = name; *at; at++) {
        char escape[sizeof "\\xNN"];
        if (is_syntax(name, at))
            buffer_append(stack, escape,
                          (size_t)snprintf(escape, sizeof escape, "\\x%02x", (uint8_t)*at));
        else
            vector_push(stack, is_misleading_space(name, at) ? '_' : (uint8_t)*at);
    }
    buffer_append(stack, mark, strlen(mark));
}

static bool write_line(FILE *out, const void *stack, size_t size, double seconds)
{
    double ns = round(seconds * 1e9);
    if (!(ns >= 1))
        return false;
    fwrite(stack, 1, size, out);
    fprintf(out, " %.0f\n", ns);
    return true;
}

static void write_paths(struct export_job *job, FILE *out)
{
    const struct report *report = job->report;
    WEFT_SCOPED(buffer_fini) struct buffer stack = {0};
    WEFT_SCOPED(memory_drop)
    size_t *sizes = memory_zeroed(report->paths.count + 1, sizeof *sizes); // of the stack, by depth
    uint64_t marked = 0;
    VECTOR_EACH (path, &report->paths) {
        if (job->cancel && *job->cancel)
            break;
        stack.count = sizes[path->depth];
        append_frame(&stack, path);
        sizes[path->depth + 1] = stack.count;
        job->events += write_line(out, stack.items, stack.count, path->self_s);
        marked += path->total_s > 0 && path->total_verdict.accuracy != ACCURACY_EXACT;
    }
    job->events += write_line(out, OUTSIDE, strlen(OUTSIDE), report->time.outside_s);
    job->threads = report->selection.active ? report->selection.threads : report->run.threads;
    export_remark(job, marked, "frames whose time is marked as an estimate or a bound");
    VECTOR_EACH (note, &report->notes)
        if (note->rank == NOTE_LOST)
            vector_push(&job->remarks, memory_text(note->text));
}

bool export_folded(struct export_job *job, struct weft_error *err)
{
    WEFT_SCOPED(staging_fini) struct staging staging = {0};
    if (!staging_begin_file(&staging, job->path, job->overwrite, err))
        return false;
    FILE *out = staging_open(&staging, 0, err);
    if (!out)
        return false;
    write_paths(job, out);
    bool failed = ferror(out);
    if (fclose(out) || failed)
        return weft_fail_errno(err, "cannot write the file");
    if (job->cancel && *job->cancel)
        return weft_fail(err, WEFT_ERR_USAGE, "interrupted");
    if (!job->events)
        return weft_fail(err, WEFT_ERR_USAGE, "no time was measured; 'weft report' says why");
    return staging_publish(&staging, err);
}
