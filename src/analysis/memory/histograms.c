// Adds the spilled counters up into histograms. When there would be too many steps, the object with
// the most gets wider bins.
#include "analysis/lapses.h"
#include "analysis/memory/steps.h"
#include "analysis/memory/study.h"
#include "base/key.h"
#include "totals/data.h"
#include "trace/trace.h"

#define MOST_CHANGES (1u << 18)
#define FEWEST_CHANGES 8 // for each series, which no width can spare
#define MOST_PAGES (1u << 22)

struct drawing { // one row's
    struct steps steps;
    VECTOR(uint32_t) series; // by curve
    uint64_t accesses;
    bool is_vague;
};

struct reading {
    struct study *study;
    struct drawing *drawings;
    struct map curves; // a series's key -> its curve plus one
    size_t changes;
};

static uint64_t page_key(const struct study *study, uint64_t datum, uint64_t page)
{
    return KEY_OF(study_datum(study, datum), page);
}

struct page_home study_page(const struct study *study, uint32_t datum, uint64_t page)
{
    uint64_t value = map_get(&study->pages, page_key(study, datum, page));
    return (struct page_home){(uint16_t)(value >> 1), (uint32_t)(value >> 32)};
}

static void take_pages(struct study *study, const struct record_MEMORY_PAGE *pages)
{
    for (uint64_t i = 0; study->rows[pages->datum] && i < pages->pages && i < MOST_PAGES &&
                         study->pages.count < MOST_PAGES;
         i++) {
        struct page_home known = study_page(study, (uint32_t)pages->datum, pages->page + i);
        map_put(&study->pages, page_key(study, pages->datum, pages->page + i),
                (pages->toucher ? pages->toucher : known.toucher) << 32 |
                    (uint64_t)(uint16_t)(pages->node ? pages->node : known.node) << 1 | 1);
    }
}

static size_t excess_of(const struct drawing *drawing)
{
    size_t count = drawing->steps.changes.count, least = FEWEST_CHANGES * drawing->series.count;
    return count > least ? count - least : 0;
}

static void make_room(struct reading *reading)
{
    size_t allowed = FEWEST_CHANGES * reading->study->series.count + MOST_CHANGES;
    if (reading->changes <= allowed)
        return;
    while (reading->changes > allowed - MOST_CHANGES / 4) {
        struct drawing *largest = reading->drawings;
        for (size_t i = 1; i < reading->study->out->objects.count; i++)
            if (excess_of(&reading->drawings[i]) > excess_of(largest))
                largest = &reading->drawings[i];
        if (largest->steps.shift >= STEPS_MOST_SHIFT)
            return;
        reading->changes -= largest->steps.changes.count;
        steps_coarsen(&largest->steps);
        reading->changes += largest->steps.changes.count;
    }
}

static void take_count(struct reading *reading, uint32_t thread, uint64_t time,
                       const struct record_MEMORY_COUNT *count)
{
    struct study *study = reading->study;
    uint64_t number = map_get(&study->part_numbers, part_key(study, count->datum, count->owner));
    if (!number || !data_count_is_sound(count))
        return;
    const struct part *part = &study->parts.items[number - 1];
    struct drawing *drawing = &reading->drawings[part->row];
    enum touch_source source = count->kind / TOUCH_OPERATION_LIMIT;
    drawing->is_vague |= source == SOURCE_RMA_VAGUE;
    source = source_is_rma(source) ? SOURCE_RMA : source;
    enum touch_operation operation = count->kind % TOUCH_OPERATION_LIMIT;
    uint64_t key = KEY_OF(number, thread, source, operation, count->node);
    uint64_t curve = map_get(&reading->curves, key);
    if (!curve && drawing->series.count < STEPS_MOST_CURVES) {
        vector_push(&drawing->series, (uint32_t)study->series.count);
        vector_push(&study->series, (struct series){(uint32_t)number - 1, thread, source, operation,
                                                    .node = (uint32_t)count->node});
        map_put(&reading->curves, key, curve = drawing->series.count);
    }
    if (!curve)
        return;
    struct series *series = &study->series.items[drawing->series.items[curve - 1]];
    series->accesses += count->accesses;
    series->touches += (double)count->each * (double)count->granules;
    drawing->accesses += count->accesses;
    reading->changes -= drawing->steps.changes.count;
    steps_add(&drawing->steps, (uint32_t)curve - 1, (unsigned)count->shift, count->first,
              count->first + count->granules, count->each);
    reading->changes += drawing->steps.changes.count;
    make_room(reading);
    if (row_counts_source(&study->out->objects.items[part->row], source))
        heat_add(study, part, count, time);
}

static void consume(void *state, const struct event_batch *batch)
{
    struct reading *reading = state;
    const struct scope *scope = reading->study->analysis->scope;
    bool is_selected = !scope->threads || scope->threads[batch->thread];
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        if (event->kind == EVENT_MEMORY_COUNT && is_selected && event->time >= scope->begin &&
            event->time < scope->end)
            take_count(reading, batch->thread, event->time,
                       EVENT_FIELDS(batch, event, MEMORY_COUNT));
        else if (event->kind == EVENT_MEMORY_PAGE)
            take_pages(reading->study, EVENT_FIELDS(batch, event, MEMORY_PAGE));
    }
}

static int compare_series(const struct study *study, uint32_t left, uint32_t right)
{
    const struct series *a = &study->series.items[left], *b = &study->series.items[right];
    const struct part *of_a = &study->parts.items[a->part], *of_b = &study->parts.items[b->part];
    const uint64_t keys[][2] = {{of_a->owner, of_b->owner},   {of_a->datum, of_b->datum},
                                {a->thread, b->thread},       {a->source, b->source},
                                {a->operation, b->operation}, {a->node, b->node}};
    int sign = 0;
    for (size_t i = 0; !sign && i < COUNT_OF(keys); i++)
        sign = compare_numbers(keys[i][0], keys[i][1]);
    return sign;
}

static int compare_bins(const void *left, const void *right, void *study)
{
    const struct bin *a = left, *b = right;
    return a->series == b->series ? compare_numbers(a->bytes.low, b->bytes.low)
                                  : compare_series(study, a->series, b->series);
}

static void list_bins(struct study *study, const struct drawing *drawing, struct bins *out)
{
    struct step_list steps = {0};
    steps_list(&drawing->steps, &steps);
    unsigned shift = drawing->steps.shift;
    VECTOR_EACH (step, &steps)
        vector_push(out, (struct bin){drawing->series.items[step->curve],
                                      {step->first << shift, step->end << shift},
                                      step->count});
    vector_fini(&steps);
    if (out->count)
        qsort_r(out->items, out->count, sizeof *out->items, compare_bins, study);
}

// An origin reckons offsets in its own unit, though they are meant in the target's.
static void find_mixed_units(const struct analysis *analysis, bool *mixed)
{
    WEFT_SCOPED(map_fini) struct map units = {0};
    TABLE_EACH (row, analysis->whole, units) {
        uint64_t other = map_get(&units, row->window);
        mixed[row->window] |= row->least != row->most || (other && other != row->most);
        if (row->most)
            map_put(&units, row->window, row->most);
    }
}

static void finish_row(struct study *study, struct data_row *row, const struct drawing *drawing,
                       bool has_mixed_units)
{
    const struct data_figures *figures = &row->figures;
    struct bins bins = {0};
    list_bins(study, drawing, &bins);
    uint64_t all = figures->rma + figures->samples + figures->watched;
    row->bin_bytes = drawing->series.count ? UINT64_C(1) << drawing->steps.shift : 0;
    row->histogram_coverage = fmin(ratio((double)drawing->accesses, (double)all), 1);
    row->histogram_exact =
        figures->exact && drawing->accesses == all && !drawing->is_vague && !has_mixed_units;
    VECTOR_EACH (bin, &bins) {
        const struct series *series = &study->series.items[bin->series];
        const struct part *part = &study->parts.items[series->part];
        struct data_range range = study_range(study, part, bin->bytes);
        uint64_t address = study->analysis->defs->data.items[part->datum].address;
        vector_push(&row->histogram,
                    (struct data_bin){range.owner, row->kind_id == DATUM_HEAP ? address : 0,
                                      thread_name_of(study->analysis, series->thread),
                                      source_word(series->source), touch_word(series->operation),
                                      (int64_t)series->node - 1, range.begin, range.end,
                                      bin->count});
    }
    if (!drawing->is_vague && !has_mixed_units) {
        hot_range_find(study, row, &bins);
        placement_advise(study, row, &bins);
    }
    vector_fini(&bins);
}

bool histograms_fill(struct study *study, struct weft_error *err)
{
    const struct analysis *analysis = study->analysis;
    struct trace *trace = analysis->report->trace;
    size_t rows = study->out->objects.count;
    struct reading reading = {study, .drawings = memory_zeroed(rows, sizeof *reading.drawings)};
    WEFT_SCOPED(memory_drop) bool *threads = memory_zeroed(analysis->defs->threads.count, 1);
    WEFT_SCOPED(memory_drop) bool *mixed = memory_zeroed(analysis->defs->windows.count, 1);
    heat_prepare(study);
    find_mixed_units(analysis, mixed);
    // Whoever is selected, any thread may have told where a page is.
    bool done =
        trace_find_threads_with(trace, EVENT_MEMORY_COUNT, EVENT_MEMORY_PAGE, threads, err) &&
        trace_replay(trace, &(struct trace_window){0, UINT64_MAX, threads}, consume, &reading, err);
    for (size_t i = 0; i < rows; i++) {
        struct data_row *row = &study->out->objects.items[i];
        if (done)
            finish_row(study, row, &reading.drawings[i], mixed[row->window] && row->figures.rma);
        map_fini(&reading.drawings[i].steps.changes);
        vector_fini(&reading.drawings[i].series);
    }
    heat_finish(study);
    free(reading.drawings);
    map_fini(&reading.curves);
    return done;
}
