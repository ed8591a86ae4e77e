// The rows of a report on memory. docs/memory.md says what each field means, and analysis/results.h
// how a figure that was not measured looks.
#pragma once

#include "analysis/results.h"
#include "format/data.h"

enum sharing { // a later one outweighs an earlier one
    SHARING_NONE,
    SHARING_READ,
    SHARING_TRUE,
    SHARING_FALSE,
};

enum strength { // of the evidence for a verdict
    STRENGTH_WEAK,
    STRENGTH_MODERATE,
    STRENGTH_STRONG,
};

struct sharing_side {
    const char *object; // it may be another than the row's, in the same line
    const char *field;  // as in "stats.hits" or "slots[3]"; NULL if it is not known
    uint64_t offset, bytes;
    const char *op; // touch_word()
    struct location at;
    struct thread_name id;
    uint32_t spot, thread; // ids of the defs
};

struct sharing_pair {    // two places that met in one cache line
    const char *sharing; // sharing_word()
    struct sharing_side one, other;
    uint64_t contacts;
};

// What the pass on sharing says of one object.
struct sharing_verdict {
    enum sharing kind;
    enum strength strength;
    uint64_t contacts; // that bear it out
    // The CPU time of the accesses to the contended lines, summed over threads, and how many
    // threads that was. It is 0 if the sharing costs nothing.
    double contended_s;
    uint64_t threads;
    VECTOR(struct sharing_pair) pairs; // the weightiest first
};

struct data_figures {
    uint64_t accesses; // the sum of the next three
    uint64_t rma, samples, watched;
    uint64_t reads, writes, atomics;
    uint64_t bytes;   // of all but samples
    double sampled_s; // the CPU time that the samples stand for
    double error;     // half a 95% interval of `accesses`, as far as they are samples
    bool exact;
};

struct data_row { // all objects of the defs that a user takes for one
    const char *name, *kind;
    enum datum_kind kind_id;
    uint32_t datum; // the first of them
    struct data_figures figures;
    struct sharing_verdict verdict;
};

struct memory_tables {
    VECTOR(struct data_row) objects;
};

const char *sharing_word(enum sharing sharing);
const char *touch_word(uint64_t operation);

// Also takes NULL.
void memory_tables_free(struct memory_tables *tables);
