// The accounts of heap use: by process, by task entry or thread, by allocating site and by call
// path. A peak depends on the order of all of a process's threads, which batches of events do not
// keep. So these are fed apart from the other totals, one block at a time in the order of time.
#pragma once

#include "format/event.h"
#include "format/heap.h"
#include "totals/tables.h"

struct heap_block {
    uint64_t bytes : 56, shift : 8;
    uint32_t path;
    uint32_t thread, entry; // who allocated it: a thread outside any task, or a task's entry
};

struct heap_level { // the bytes that a process has in use, and half their 95% interval
    uint64_t bytes, error;
};

// How many allocations a recorded one stands for.
static inline double heap_weight(uint64_t bytes, unsigned shift)
{
    double interval = (double)(UINT64_C(1) << (shift < HEAP_MOST_SHIFT ? shift : HEAP_MOST_SHIFT));
    double weight = interval / ((double)bytes + HEAP_DRAW_BYTES);
    return weight > 1 ? weight : 1;
}

struct heap_books; // an `id` below is a process's

struct heap_books *heap_books_new(const struct defs *defs);
void heap_books_free(struct heap_books *books);

// A block that is not followed counts as an allocation, and must not be freed.
struct heap_level heap_books_allocate(struct heap_books *books, uint32_t id,
                                      struct heap_block block, bool is_followed);
struct heap_level heap_books_release(struct heap_books *books, uint32_t id,
                                     struct heap_block block);
// The records HEAP_UNRECORDED and HEAP_STATE. A process that gets any of the first gets them all.
void heap_books_add_unrecorded(struct heap_books *books, uint32_t id,
                               const struct record_HEAP_UNRECORDED *sums);
void heap_books_add_state(struct heap_books *books, uint32_t id,
                          const struct record_HEAP_STATE *state);
// HEAP_TURN, in its place among the allocations.
void heap_books_add_turn(struct heap_books *books, uint32_t id,
                         const struct record_HEAP_TURN *turn);

// Frees the accounts of a process that has ended, and keeps their sums.
void heap_books_close(struct heap_books *books, uint32_t id);
// Adds the rows, as if every process ended now.
void heap_books_store(const struct heap_books *books, struct tables *out);
