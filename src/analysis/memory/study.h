// What the passes on memory share. Private to this layer.
#pragma once

#include "analysis/memory/results.h"
#include "analysis/pass.h"

struct study {
    struct analysis *analysis;
    struct memory_tables *out;
    uint32_t *rows; // by datum: its place among the objects plus one, or 0 if nothing touched it
};

// NULL if nothing touched it.
static inline struct data_row *study_row(const struct study *study, uint64_t datum)
{
    return study->rows[datum] ? &study->out->objects.items[study->rows[datum] - 1] : NULL;
}

// sharing.c: sets the verdict of each row whose loads and stores were seen. All rows have their
// names and figures by then.
void sharing_judge(struct study *study);
