// What the passes on memory share. Private to this layer.
#pragma once

#include "analysis/memory/results.h"
#include "analysis/pass.h"
#include "format/event.h"

struct extent { // bytes from the start of the object's first page
    uint64_t low, high;
};

// What one owner has of one object of the defs.
struct part {
    uint32_t row, datum, owner;
    struct extent touched;
    uint32_t first_band, bands; // of the heat map
    struct extent drawn;        // by those, in the object's own offsets
};

struct series { // one thread's accesses of one kind to a part
    uint32_t part, thread;
    enum touch_source source;
    enum touch_operation operation;
    uint32_t node;
    uint64_t accesses;
    double touches;
};

struct bin { // each step of it was touched `count` times
    uint32_t series;
    struct extent bytes;
    uint64_t count;
};

struct bins {
    struct bin *items;
    size_t count, capacity;
};

struct page_home {
    uint32_t node, toucher;
};

struct study {
    struct analysis *analysis;
    struct memory_tables *out;
    uint32_t *rows; // by datum: its place among the objects plus one, or 0 if nothing touched it
    VECTOR(struct part) parts;
    struct map part_numbers; // datum and owner -> its place plus one
    VECTOR(struct series) series;
    struct map pages; // see study_page()
};

// NULL if nothing touched it.
static inline struct data_row *study_row(const struct study *study, uint64_t datum)
{
    return study->rows[datum] ? &study->out->objects.items[study->rows[datum] - 1] : NULL;
}

// sharing.c: sets the verdict of each row whose loads and stores were seen. All rows have their
// names and figures by then.
void sharing_judge(struct study *study);

// Each host has an object of its own for a window, and all are the same memory.
static inline uint32_t study_datum(const struct study *study, uint64_t datum)
{
    const struct data_row *row = study_row(study, datum);
    return row && row->kind_id == DATUM_WINDOW ? row->datum : (uint32_t)datum;
}

static inline uint64_t part_key(const struct study *study, uint64_t datum, uint64_t owner)
{
    return (uint64_t)study_datum(study, datum) << 32 | owner;
}

// names.c
struct data_row data_describe(struct analysis *analysis, uint32_t id); // with no figures yet
void data_tell_namesakes_apart(struct study *study);

// objects.c
struct data_owner study_owner(const struct study *study, const struct part *part);
// As offsets in the object itself.
struct data_range study_range(const struct study *study, const struct part *part,
                              struct extent bytes);
// The row's first figure is of such accesses.
bool row_counts_source(const struct data_row *row, enum touch_source source);
bool study_rma_is_exact(const struct study *study);

// histograms.c: reads the events.
bool histograms_fill(struct study *study, struct weft_error *err);
struct page_home study_page(const struct study *study, uint32_t datum, uint64_t page);

// heat.c
void heat_prepare(struct study *study);
void heat_finish(struct study *study);
void heat_add(struct study *study, const struct part *part, const struct record_MEMORY_COUNT *count,
              uint64_t time);

// The bins are one object's, by part. hot_range.c, placement.c
void hot_range_find(const struct study *study, struct data_row *row, const struct bins *bins);
void placement_advise(const struct study *study, struct data_row *row, const struct bins *bins);

// flows.c, watches.c, findings.c
void flows_fill(struct study *study);
void watches_fill(struct study *study);
void findings_word_verdict(struct study *study, struct data_row *row);
