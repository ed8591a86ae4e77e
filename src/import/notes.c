// Tells what the builder left out, and what it mended.
#include "import/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <xxhash.h>

#define KEPT_NAMES 4096
#define TOLD_NAMES 12

void builder_skip(struct builder *builder, const char *name, uint64_t count)
{
    uint64_t hash = XXH3_64bits(name, strlen(name));
    size_t place = map_get(&builder->skipped_by_hash, hash);
    if (place) {
        builder->skipped.items[place - 1].count += count;
    } else if (builder->skipped.count == KEPT_NAMES) {
        builder->unnamed_skips += count;
    } else if (count) {
        vector_push(&builder->skipped, (struct skipped){defs_string(&builder->defs, name), count});
        map_put(&builder->skipped_by_hash, hash, builder->skipped.count);
    }
}

static int compare_skipped(const void *left, const void *right)
{
    const struct skipped *a = left, *b = right;
    return a->count != b->count ? (a->count < b->count) - (a->count > b->count)
                                : strcmp(a->name, b->name);
}

static void note_skipped(struct builder *builder)
{
    if (!builder->skipped.count)
        return;
    vector_sort(&builder->skipped, compare_skipped);
    WEFT_SCOPED(memory_drop) char *list = memory_text("");
    uint64_t told = 0, others = builder->unnamed_skips;
    for (size_t i = 0; i < builder->skipped.count; i++) {
        const struct skipped *kind = &builder->skipped.items[i];
        if (i >= TOLD_NAMES) {
            others += kind->count;
            continue;
        }
        char *longer =
            memory_printf("%s%s%.80s (%" PRIu64 ")", list, i ? ", " : "", kind->name, kind->count);
        free(list);
        list = longer;
        told += kind->count;
    }
    char rest[48] = "";
    if (others)
        snprintf(rest, sizeof rest, ", and others (%" PRIu64 ")", others);
    WEFT_SCOPED(memory_drop)
    char *text = memory_printf("Weft has no use for %" PRIu64 " of the trace's records: %s%s",
                               told + others, list, rest);
    defs_add(&builder->defs, DEFS_NOTE, &(struct def_note){NOTE_INFO, text});
}

void builder_add_notes(struct builder *builder)
{
    static const char *const mendings[MENDED_LIMIT] = {
        [MENDED_TIME] = "events that lay before their thread's previous one, and were moved to it",
        [MENDED_LEAVE] = "ends of regions that were not open, which are left out",
        [MENDED_NESTING] = "regions that outlasted one around them, and are cut short",
        [MENDED_AFTER_END] = "events after their thread's end, which are left out",
    };
    note_skipped(builder);
    for (size_t i = 0; i < MENDED_LIMIT; i++)
        if (builder->mended[i])
            defs_note(&builder->defs, NOTE_MISSING, "the trace has %s: %" PRIu64, mendings[i],
                      builder->mended[i]);
}
