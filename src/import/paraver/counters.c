// Hardware counters. Each value is what was counted since the thread's previous reading.
#include "import/paraver/translation.h"

#include <inttypes.h>

// A counter with more impossible values than one in so many has others that only look right.
#define TOLERATED_ONE_IN 100000
// One that lacks more readings than one in so many took turns with others.
#define MISSING_ONE_IN 100

// A label is "PAPI_TOT_INS [Instr completed]". The caller frees the name.
static char *name_of(const struct translation *t, uint64_t type)
{
    const char *label = labels_type(&t->source->labels, type), *papi = prv_counter(type)->papi;
    if (label)
        return memory_printf("%.*s", (int)strcspn(label, " \t"), label);
    return papi ? memory_text(papi) : memory_printf("counter %" PRIu64, type);
}

static void list_add(struct buffer *list, const char *name)
{
    if (list->count)
        buffer_append(list, ", ", 2);
    buffer_append(list, name, strlen(name));
}

static void list_tell(struct translation *t, struct buffer *list, const char *why)
{
    if (list->count)
        defs_note(builder_defs(t->builder), NOTE_MISSING, "%s: %.*s", why,
                  list->count < 400 ? (int)list->count : 400, (const char *)list->items);
    buffer_fini(list);
}

struct verdicts {
    struct buffer absurd, glitched, partial, surplus;
};

static void judge(struct translation *t, size_t index, struct verdicts *out)
{
    struct defs *defs = builder_defs(t->builder);
    const struct event_type *type = &t->source->types.items[index];
    WEFT_SCOPED(memory_drop) char *name = name_of(t, type->number);
    WEFT_SCOPED(memory_drop)
    char *counted = memory_printf("%s (%" PRIu64 ")", name, type->impossible);
    t->is_used[index] = true;
    if (type->impossible > 1 + type->count / TOLERATED_ONE_IN) {
        list_add(&out->absurd, counted);
    } else if (type->count < t->source->readings - t->source->readings / MISSING_ONE_IN) {
        list_add(&out->partial, name);
    } else if (defs->counters.count > COUNTERS_MAX) {
        list_add(&out->surplus, name);
    } else {
        const char *generic = prv_counter(type->number)->generic;
        if (type->impossible)
            list_add(&out->glitched, counted);
        t->counter_of[index] =
            (uint8_t)defs_add(defs, DEFS_COUNTER,
                              &(struct def_counter){generic && *generic ? generic : name, generic,
                                                    .modes = COUNTER_USER | COUNTER_KERNEL});
    }
}

void prv_counters_choose(struct translation *t)
{
    const struct source *source = t->source;
    struct verdicts verdicts = {0};
    for (const struct prv_counter *known = prv_counters; known->type; known++)
        if (map_get(&source->type_places, known->type))
            judge(t, map_get(&source->type_places, known->type) - 1, &verdicts);
    for (size_t index = 0; index < source->types.count; index++)
        if (type_is_counter(source->types.items[index].number) && !t->is_used[index])
            judge(t, index, &verdicts);
    list_tell(t, &verdicts.absurd,
              "these counters are left out, because so many of their values are more than a CPU "
              "can count in the time");
    list_tell(t, &verdicts.glitched,
              "values that are more than a CPU can count in the time are left out of");
    list_tell(t, &verdicts.partial,
              "these counters are left out, because they were read for only a part of the run");
    list_tell(t, &verdicts.surplus, "Weft reads 8 counters, and leaves out");
}

void prv_counters_read(struct translation *t, struct row *row)
{
    uint64_t ticks = t->moment.time - row->reading;
    struct counters_reading reading = {.ticks = ticks, .enabled_ns = ticks};
    unsigned seen = 0;
    VECTOR_EACH (pair, &t->moment.pairs) {
        unsigned place = t->counter_of[pair->index];
        if (!place)
            continue;
        bool repeats = seen >> place & 1;
        seen |= 1u << place;
        t->has_repeat |= repeats;
        if (!count_is_impossible(pair->value, t->moment.time - row->counted_from))
            (repeats ? &t->repeat : &reading)->counts[place - 1] += pair->value;
    }
    if (!seen)
        return;
    builder_record(t->builder, row->thread, t->moment.time, EVENT_COUNTERS, &reading);
    row->reading = row->counted_from = t->moment.time;
}

void prv_counters_read_again(struct translation *t, const struct row *row)
{
    if (!t->has_repeat)
        return;
    builder_record(t->builder, row->thread, t->moment.time, EVENT_COUNTERS, &t->repeat);
    t->repeat = (struct counters_reading){0};
    t->has_repeat = false;
}
