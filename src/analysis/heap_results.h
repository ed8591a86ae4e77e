// The rows of a report on heap use. docs/heap.md says what each field means.
#pragma once

#include "analysis/results.h"

struct heap_figure {
    int64_t value; // UNKNOWN if it was not measured
    enum accuracy accuracy;
    double error; // half a 95% interval; NAN if no part of it is estimated
};

struct heap_figures {
    struct heap_figure allocations, bytes, peak, at_peak, never_freed_blocks, never_freed;
    uint64_t recorded;
};

struct heap_process_row { // also all of them together
    int64_t pid;
    struct rank_name of;
    const char *name;
    struct heap_figures figures;
    uint64_t processes, stray_frees, interval_bytes;
    bool stopped;
};

struct heap_task_row {
    const char *entry;
    struct heap_figures figures;
};

struct heap_thread_row {
    struct thread_name id;
    struct heap_figures figures;
};

struct heap_place_row { // a source line, or a call path that ends in one
    struct location at;
    const char *allocator, *path;
    struct heap_figures figures;
};

struct heap_tables {
    struct heap_process_row summary;
    VECTOR(struct heap_process_row) processes;
    VECTOR(struct heap_task_row) tasks;
    VECTOR(struct heap_thread_row) threads;
    VECTOR(struct heap_place_row) lines, paths;
};

// Largest first. An estimate ranks by the part of it that is beyond doubt.
int heap_compare(const struct heap_figure *a, const struct heap_figure *b);

void heap_tables_fini(struct heap_tables *tables);
