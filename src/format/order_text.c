#include "base/text.h"
#include "format/order_log.h"

#include <errno.h>
#include <inttypes.h>

static const struct {
    const char *text, *labels;
} points[256] = {
#define POINT(number, name, text, labels, flags) [number] = {text, labels},
#include "format/order_points.def"
#undef POINT
};

const char *order_point_text(unsigned point)
{
    return point < COUNT_OF(points) && points[point].text ? points[point].text
                                                          : "a call of an unknown kind";
}

static char *printable(char *text)
{
    char *safe = text_printable(text);
    free(text);
    return safe;
}

char *order_place_text(const struct order_place *place)
{
    const char *in = *place->function ? "in " : "";
    if (!*place->file)
        return printable(memory_printf("%s%s", in, place->function));
    return printable(memory_printf("%s%s%s(%s:%" PRIu64 ")", in, place->function, *in ? " " : "",
                                   basename(place->file), place->line));
}

char *order_site_text(const struct order_log *log, uint64_t site)
{
    uint64_t place = map_get(&log->sites, site);
    uint64_t module = map_get(&log->modules, order_site_key(site));
    if (place)
        return order_place_text(&log->places.items[place - 1]);
    return module ? printable(memory_printf("in %s+0x%" PRIx32, log->places.items[module - 1].file,
                                            order_site_offset(site)))
                  : memory_text("");
}

char *order_stamp_text(const struct order_log *log, uint32_t part, uint64_t stamp)
{
    const struct log_thread *thread = order_log_thread(log, part, stamp);
    return thread ? memory_printf("%td:%" PRIu64, thread - log->threads.items,
                                  order_stamp_count(stamp) - thread->base)
                  : memory_text("an event that was not stored");
}

static void print_error(FILE *out, uint64_t error)
{
    if (error == EBUSY || error == EAGAIN)
        fputs(" that failed", out);
    else if (error == ETIMEDOUT)
        fputs(" that timed out", out);
    else if (error == ECANCELED)
        fputs(" that was cancelled", out);
    else if (error)
        fprintf(out, " with error %" PRIu64, error);
}

static void print_values(FILE *out, const struct order_log *log, uint32_t part,
                         const uint64_t *event)
{
    const uint64_t *values = event + 1 + order_head_edges(*event);
    const char *label = points[order_head_point(*event)].labels, *before = " (";
    for (unsigned i = 0; label && *label && i < order_head_values(*event); i++) {
        int length = (int)strcspn(label, " ");
        if (!strncmp(label, "error", (size_t)length)) {
            print_error(out, values[i]);
        } else if (*label == '@') {
            WEFT_SCOPED(memory_drop) char *stamp = order_stamp_text(log, part, values[i]);
            fprintf(out, "%s%.*s at %s", before, length - 1, label + 1, stamp);
            before = ", ";
        } else if (*label != '%') {
            fprintf(out, "%s%.*s %" PRId64, before, length, label, (int64_t)values[i]);
            before = ", ";
        }
        label += length + (label[length] == ' ');
    }
    if (*before == ',')
        fputc(')', out);
}

char *order_event_text(const struct order_log *log, uint32_t part, const uint64_t *event)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return memory_text("");
    fputs(order_point_text(order_head_point(*event)), out);
    print_values(out, log, part, event);
    WEFT_SCOPED(memory_drop) char *site = order_site_text(log, order_head_site(*event));
    fprintf(out, "%s%s", *site ? " " : "", site);
    for (unsigned i = 1; i <= order_head_edges(*event); i++) {
        WEFT_SCOPED(memory_drop) char *stamp = order_stamp_text(log, part, event[i]);
        fprintf(out, "%s%s", i == 1 ? ", after " : " and ", stamp);
    }
    fclose(out);
    return text;
}

char *order_thread_text(const struct order_log *log, const struct log_thread *thread)
{
    char rank[40] = "", parent[48] = "";
    uint64_t maker = thread->parent ? map_get(&log->thread_numbers, thread->parent) : 0;
    if (thread->rank)
        snprintf(rank, sizeof rank, ", rank %" PRIu64, thread->rank - 1);
    if (maker)
        snprintf(parent, sizeof parent, ", %s by thread %" PRIu64,
                 thread->forked ? "forked" : "started", maker - 1);
    return printable(memory_printf(
        "thread %td (%s%s%s)", thread - log->threads.items,
        thread->program == UINT32_MAX ? "unknown" : log->programs.items[thread->program].name, rank,
        parent));
}
