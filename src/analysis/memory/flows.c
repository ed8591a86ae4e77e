// Who communicates with whom: ranks through windows, and threads through the lines that they share.
#include "analysis/lapses.h"
#include "analysis/memory/study.h"
#include "base/key.h"

static struct flow_row *flow_of_key(struct study *study, struct map *known, uint64_t key,
                                    struct flow_row fresh)
{
    if (!map_get(known, key)) {
        vector_push(&study->out->flows, fresh);
        map_put(known, key, study->out->flows.count);
    }
    return &study->out->flows.items[map_get(known, key) - 1];
}

static void add_accesses(struct study *study, struct map *known)
{
    const struct analysis *analysis = study->analysis;
    TABLE_EACH (counts, analysis->measured, data_counts) {
        const struct data_row *object = study_row(study, counts->datum);
        if (!object || !source_is_rma(counts->source))
            continue;
        struct rank_name origin = thread_name_of(analysis, counts->thread).of;
        struct rank_name target = {origin.job, (int64_t)counts->owner - 1};
        struct flow_row *row = flow_of_key(
            study, known, KEY_OF((uint64_t)origin.job, (uint64_t)origin.rank, counts->owner),
            (struct flow_row){"rma",
                              {UNKNOWN, UNKNOWN, NULL, origin},
                              {UNKNOWN, UNKNOWN, NULL, target},
                              .exact = study_rma_is_exact(study)});
        row->count += counts->accesses;
        row->bytes += counts->bytes;
        row->exact &= object->figures.exact || figures_are_sampled(&object->figures);
    }
}

static void add_flow(struct study *study, struct map *known, uint64_t from, uint64_t to,
                     uint64_t count)
{
    flow_of_key(study, known, KEY_OF(from, to),
                (struct flow_row){"sharing", thread_name_of(study->analysis, from),
                                  .to = thread_name_of(study->analysis, to)})
        ->count += count;
}

// A line travels from the thread that wrote it to the next that uses it.
static void add_contacts(struct study *study, struct map *known)
{
    const struct def_spot *spots = study->analysis->defs->spots.items;
    TABLE_EACH (contact, study->analysis->measured, data_contacts) {
        if (spots[contact->earlier].operation != TOUCH_READ)
            add_flow(study, known, contact->earlier_thread, contact->thread, contact->count);
    }
}

static int compare_flows(const void *left, const void *right)
{
    const struct flow_row *a = left, *b = right;
    const int64_t keys[][2] = {{a->from.of.job, b->from.of.job}, {a->from.of.rank, b->from.of.rank},
                               {a->from.pid, b->from.pid},       {a->from.number, b->from.number},
                               {a->to.of.rank, b->to.of.rank},   {a->to.pid, b->to.pid},
                               {a->to.number, b->to.number}};
    int sign = strcmp(a->via, b->via);
    sign = sign ? sign : compare_numbers(b->count, a->count);
    for (size_t i = 0; !sign && i < COUNT_OF(keys); i++)
        sign = compare_numbers((uint64_t)keys[i][0], (uint64_t)keys[i][1]);
    return sign;
}

void flows_fill(struct study *study)
{
    WEFT_SCOPED(map_fini) struct map known = {0};
    add_accesses(study, &known);
    add_contacts(study, &known);
    vector_sort(&study->out->flows, compare_flows);
}
