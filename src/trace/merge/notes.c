// A note that every part has is given once. Any other says where it comes from.
#include "trace/merge/merge.h"

#include <math.h>

#define DETAILED_PARTS 8
#define NOTABLE_PRICE_RATIO 1.5

struct remark {
    struct def_note note;
    const struct part *first, *last;
    size_t parts, measuring; // that have it; those of them with any thread
};

static const char *text_from(struct defs *defs, const struct part *part, size_t more,
                             const char *text)
{
    const char *host = defs_run(&part->defs)->host;
    WEFT_SCOPED(memory_drop) char *others = memory_printf(" and %zu more", more);
    WEFT_SCOPED(memory_drop)
    char *whole = memory_printf("part %u%s%s%s: %s", part->number, *host ? " on " : "", host,
                                more ? others : "", text);
    return defs_string(defs, whole);
}

static void count_lossy_part(struct trace *trace, struct part *part)
{
    struct defs *defs = trace->defs;
    part->lossy = true;
    part->losses_shown = ++trace->lossy_parts <= DETAILED_PARTS;
    if (part->losses_shown)
        return;
    WEFT_SCOPED(memory_drop)
    char *text =
        memory_printf("%zu more parts are incomplete", trace->lossy_parts - DETAILED_PARTS);
    if (!trace->lossy_note)
        trace->lossy_note = defs_add(defs, DEFS_NOTE, &(struct def_note){NOTE_LOST, ""});
    defs->notes.items[trace->lossy_note].text = defs_string(defs, text);
}

void merge_losses(struct trace *trace, struct part *part)
{
    struct defs *defs = trace->defs;
    for (; part->notes_taken < part->defs.notes.count; part->notes_taken++) {
        const struct def_note *note = &part->defs.notes.items[part->notes_taken];
        if (note->level != NOTE_LOST)
            continue;
        if (!part->lossy)
            count_lossy_part(trace, part);
        if (!part->losses_shown)
            continue;
        uint32_t id = defs_add(defs, DEFS_NOTE,
                               &(struct def_note){NOTE_LOST, text_from(defs, part, 0, note->text)});
        if (part->notes_taken == part->overflow_note)
            part->overflow_copy = id;
    }
    if (part->overflow_copy)
        defs->notes.items[part->overflow_copy].text =
            text_from(defs, part, 0, part->defs.notes.items[part->overflow_note].text);
}

static void merge_remarks(struct trace *trace)
{
    struct defs *defs = trace->defs;
    VECTOR(struct remark) remarks = {0};
    WEFT_SCOPED(map_fini) struct map numbers = {0};
    size_t measuring = 0;
    VECTOR_EACH (each, &trace->parts) {
        const struct part *part = *each;
        bool measures = part->defs.threads.count > 1;
        measuring += measures;
        VECTOR_EACH (note, &part->defs.notes) {
            if (note->level == NOTE_LOST || !*note->text)
                continue;
            const char *text = defs_string(defs, note->text); // equal texts have one address
            if (!remarks.items || !map_get(&numbers, (uintptr_t)text)) {
                vector_push(&remarks, (struct remark){{note->level, text}, .first = part});
                map_put(&numbers, (uintptr_t)text, remarks.count);
            }
            struct remark *remark = &remarks.items[map_get(&numbers, (uintptr_t)text) - 1];
            remark->parts += remark->last != part;
            remark->measuring += remark->last != part && measures;
            remark->last = part;
        }
    }
    VECTOR_EACH (remark, &remarks) {
        if (remark->measuring < measuring)
            remark->note.text =
                text_from(defs, remark->first, remark->parts - 1, remark->note.text);
        defs_add(defs, DEFS_NOTE, &remark->note);
    }
    vector_fini(&remarks);
}

static void note_differences(struct trace *trace)
{
    double least = INFINITY, most = 0;
    size_t other_counters = 0;
    VECTOR_EACH (each, &trace->parts) {
        const struct part *part = *each;
        const struct def_price *price = vector_last(&part->defs.prices);
        double call_ps = (double)price->inside_ps + (double)price->outside_ps;
        if (call_ps > 0 && part->defs.threads.count > 1) {
            least = fmin(least, call_ps);
            most = fmax(most, call_ps);
        }
        other_counters += part->other_counters;
    }
    if (most > NOTABLE_PRICE_RATIO * least)
        defs_note(
            trace->defs, NOTE_INFO,
            "a traced call costs from %.0f to %.0f ns on these hosts, and times are corrected "
            "by the mean",
            least / 1000, most / 1000);
    if (other_counters)
        defs_note(trace->defs, NOTE_MISSING,
                  "the counters of %zu of the %zu parts are left out, since they are other events "
                  "than the first one's",
                  other_counters, trace->parts.count);
}

void merge_notes(struct trace *trace)
{
    VECTOR_EACH (part, &trace->parts)
        merge_losses(trace, *part);
    merge_remarks(trace);
    note_differences(trace);
}
