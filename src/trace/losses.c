// Puts what is lost into words.
#include "trace/reader.h"

#include <inttypes.h>
#include <stdio.h>

#define DETAILED_DAMAGE 8
#define DETAILED_LOSSES 16

double losses_seconds(const struct part *part, uint64_t ticks)
{
    return (double)ticks * defs_seconds_per_tick(&part->defs);
}

bool losses_fail_too_new(const char *file, uint64_t offset, struct weft_error *err)
{
    return weft_fail(err, WEFT_ERR_UNSUPPORTED,
                     "the chunk at byte %" PRIu64 " of %s needs a newer Weft than this one", offset,
                     file);
}

void losses_add_damage(struct part *part, const char *file, uint64_t offset, uint64_t end)
{
    struct damage *last = part->damage.count ? vector_last(&part->damage) : NULL;
    if (last && last->end == offset && strcmp(last->file, file) == 0)
        last->end = end;
    else
        vector_push(&part->damage, (struct damage){file, offset, end});
}

void losses_note_damage(struct part *part)
{
    for (size_t i = 0; i < part->damage.count && i < DETAILED_DAMAGE; i++) {
        const struct damage *damage = &part->damage.items[i];
        defs_note(&part->defs, NOTE_LOST,
                  "%s is damaged: %" PRIu64 " bytes at byte %" PRIu64 " were skipped", damage->file,
                  damage->end - damage->offset, damage->offset);
    }
    if (part->damage.count > DETAILED_DAMAGE)
        defs_note(&part->defs, NOTE_LOST, "%zu more damaged places were skipped",
                  part->damage.count - DETAILED_DAMAGE);
    vector_fini(&part->damage);
}

static void count_further_loss(struct part *part)
{
    char text[96];
    snprintf(text, sizeof text, "%zu more stretches of events are lost",
             part->losses - DETAILED_LOSSES);
    if (!part->overflow_note)
        part->overflow_note = defs_add(&part->defs, DEFS_NOTE, &(struct def_note){NOTE_LOST, ""});
    part->defs.notes.items[part->overflow_note].text = defs_string(&part->defs, text);
}

void losses_note_events(struct part *part, uint32_t thread, uint64_t begin, uint64_t end,
                        uint64_t offset)
{
    if (++part->losses > DETAILED_LOSSES) {
        count_further_loss(part);
        return;
    }
    char span[96];
    if (end == UINT64_MAX)
        snprintf(span, sizeof span, "any events after %.6f s", losses_seconds(part, begin));
    else
        snprintf(span, sizeof span, "the events from %.6f s to %.6f s", losses_seconds(part, begin),
                 losses_seconds(part, end));
    const struct def_thread *row = &part->defs.threads.items[thread];
    defs_note(&part->defs, NOTE_LOST,
              "thread %" PRIu64 " (tid %" PRIu64 "): %s are lost, at byte %" PRIu64 " of %s",
              row->number, row->tid, span, offset, part->files.events);
}
