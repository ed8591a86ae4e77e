// Puts the totals' contacts before the rule of verdicts.h, and names both sides of what it finds.
#include "analysis/memory/study.h"
#include "analysis/memory/verdicts.h"
#include "base/key.h"

#define MOST_PAIRS 32
#define LEAST_READ_SAMPLES 2

static struct party party_of(const struct study *study, uint64_t thread, uint64_t id)
{
    const struct def_spot *spot = &study->analysis->defs->spots.items[id];
    uint64_t line_bytes = 1 << LINE_SHIFT;
    return (struct party){
        (uint32_t)thread,         study->rows[spot->datum],
        (uint8_t)spot->place,     (uint8_t)(spot->bytes < line_bytes ? spot->bytes : line_bytes),
        (uint8_t)spot->operation, (uint32_t)id};
}

// Each host numbers its lines by itself.
static uint64_t line_of(const struct study *study, uint64_t thread, uint64_t line)
{
    const struct defs *defs = study->analysis->defs;
    const char *host = defs->processes.items[defs->threads.items[thread].process].host;
    return XXH3_64bits_withSeed(host, strlen(host), line);
}

// In a large table, two threads are seldom sampled in one line.
static void add_samples(const struct study *study, struct dossier *dossier)
{
    struct map first_readers = {0};
    const struct tables *tables = study->analysis->measured;
    TABLE_EACH (row, tables, data_counts) {
        struct ruling *ruling = &dossier->rulings.items[study->rows[row->datum]];
        ruling->sampled_ticks += row->source == SOURCE_SAMPLE ? row->ticks : 0;
        ruling->written_ticks += row->operation != TOUCH_READ ? row->ticks : 0;
        if (row->source != SOURCE_SAMPLE || row->operation != TOUCH_READ ||
            row->accesses < LEAST_READ_SAMPLES ||
            !study->analysis->defs->data.items[row->datum].bytes)
            continue;
        uint64_t key = KEY_OF(row->datum, row->owner);
        const struct total_data_counts *first = (const void *)map_get(&first_readers, key);
        if (!first) {
            map_put(&first_readers, key, (uintptr_t)row);
            continue;
        }
        // Neighbouring shares of an array may touch at their ends.
        double common = fmin((double)row->high, (double)first->high) -
                        fmax((double)row->low, (double)first->low);
        ruling->is_read_in_common |= 2 * common >= fmin((double)row->high - (double)row->low,
                                                        (double)first->high - (double)first->low);
    }
    map_fini(&first_readers);
}

static void gather(const struct study *study, struct dossier *dossier)
{
    const struct tables *tables = study->analysis->measured;
    vector_reserve(&dossier->rulings, 1);
    vector_extend(&dossier->rulings, study->out->objects.count + 1);
    // A full table gives up a row's line first.
    TABLE_EACH (row, tables, data_contacts)
        if (row->line && row->spot && row->earlier && row->kind < CONTACT_KIND_LIMIT)
            vector_push(
                &dossier->meetings,
                (struct meeting){.line = line_of(study, row->thread, row->line),
                                 .kind = (enum contact_kind)row->kind,
                                 .count = row->count,
                                 .later = party_of(study, row->thread, row->spot),
                                 .earlier = party_of(study, row->earlier_thread, row->earlier)});
    TABLE_EACH (row, tables, data_vigils)
        if (row->line)
            vector_push(&dossier->stays,
                        (struct stay){line_of(study, row->thread, row->line), (uint32_t)row->thread,
                                      study->rows[row->datum], row->turns, row->samples, row->ticks,
                                      row->concurrent, row->delay});
    add_samples(study, dossier);
}

static struct sharing_side side_of(const struct study *study, const struct party *party)
{
    const struct analysis *analysis = study->analysis;
    const struct def_spot *spot = &analysis->defs->spots.items[party->spot];
    const struct data_row *row = study_row(study, spot->datum);
    const char *own_name = analysis->defs->data.items[spot->datum].name;
    return (struct sharing_side){
        .object = row         ? row->name
                  : *own_name ? own_name
                              : "another object",
        .field = text_or_null(spot->field),
        .offset = spot->offset,
        .bytes = spot->bytes,
        .op = touch_word(spot->operation),
        .at = location_labelled(analysis->report, analysis->defs, spot->site),
        .id = thread_name_of(analysis, party->thread),
        .spot = party->spot,
        .thread = party->thread};
}

struct tally { // the meetings of two parties, in either order, for one object
    uint32_t object;
    struct party one, other;
    uint64_t count;
};

// The copies that a compiler makes of an access are one to the user.
static uint64_t key_of(const struct defs *defs, const struct party *party)
{
    const struct def_spot *spot = &defs->spots.items[party->spot];
    const struct def_site *site = &defs->sites.items[spot->site];
    return KEY_OF(party->thread, spot->datum, spot->offset, spot->operation, site->module,
                  site->line ? site->line : site->address);
}

static int compare_tallies(const void *left, const void *right)
{
    const struct tally *a = left, *b = right;
    int order = compare_descending((double)a->count, (double)b->count);
    return order ? order
                 : compare_descending(b->one.spot * 0x1p20 + b->other.spot,
                                      a->one.spot * 0x1p20 + a->other.spot);
}

static bool supports(const struct meeting *meeting, const struct ruling *ruling)
{
    return meeting->shows == ruling->kind &&
           (ruling->kind != SHARING_NONE ||
            (ruling->migratory &&
             (party_writes(&meeting->later) || party_writes(&meeting->earlier))));
}

static void add_pairs(const struct study *study, const struct dossier *dossier)
{
    const struct defs *defs = study->analysis->defs;
    VECTOR(struct tally) tallies = {0};
    struct map places = {0};
    VECTOR_EACH (meeting, &dossier->meetings) {
        struct party one = meeting->earlier, other = meeting->later;
        if (party_writes(&one) != party_writes(&other) ? party_writes(&other)
            : one.place != other.place                 ? one.place > other.place
                                                       : one.thread > other.thread) {
            one = meeting->later;
            other = meeting->earlier;
        }
        const uint32_t objects[] = {one.object, other.object == one.object ? 0 : other.object};
        for (size_t i = 0; i < COUNT_OF(objects); i++) {
            if (!objects[i] || !supports(meeting, &dossier->rulings.items[objects[i]]))
                continue;
            uint64_t key = KEY_OF(objects[i], key_of(defs, &one), key_of(defs, &other));
            if (!map_get(&places, key)) {
                vector_push(&tallies, (struct tally){objects[i], one, other, 0});
                map_put(&places, key, tallies.count);
            }
            tallies.items[map_get(&places, key) - 1].count += meeting->count;
        }
    }
    vector_sort(&tallies, compare_tallies);
    VECTOR_EACH (tally, &tallies) {
        struct sharing_verdict *verdict = &study->out->objects.items[tally->object - 1].verdict;
        if (verdict->pairs.count < MOST_PAIRS)
            vector_push(&verdict->pairs,
                        (struct sharing_pair){.sharing = sharing_word(verdict->kind),
                                              .one = side_of(study, &tally->one),
                                              .other = side_of(study, &tally->other),
                                              .contacts = tally->count});
    }
    vector_fini(&tallies);
    map_fini(&places);
}

void sharing_judge(struct study *study)
{
    WEFT_SCOPED(dossier_fini) struct dossier dossier = {0};
    gather(study, &dossier);
    dossier_judge(&dossier);
    for (size_t i = 0; i < study->out->objects.count; i++) {
        const struct ruling *ruling = &dossier.rulings.items[i + 1];
        study->out->objects.items[i].verdict = (struct sharing_verdict){
            .kind = ruling->kind,
            .strength = ruling->strength,
            .contacts = ruling->contacts,
            .contended_s = ruling->contended_ticks * study->analysis->tick_s,
            .threads = ruling->threads,
            .gain_s = ruling->gain_ticks * study->analysis->tick_s,
            .migratory = ruling->migratory};
    }
    add_pairs(study, &dossier);
}
