// What a thread or a task has been doing, in bounded memory: recent stretches exactly, and older
// ones added up over spans that grow with their age.
#pragma once

#include "base/vector.h"

#include <stdint.h>

// `density` of the time from `begin` to `end` went to `key`, on the thread `origin`.
struct stretch {
    uint64_t begin, end;
    uint32_t key, origin;
    double density;
};

struct history {
    VECTOR(struct stretch) stretches; // by their ends
    size_t kept;                      // by the last folding
};

struct sum {
    uint32_t key, origin; // the origin is that of the largest part
    double ticks, largest;
};

struct sums { // by key
    VECTOR(struct sum) list;
    uint32_t *index_of; // by key: 1 + its index in the list, or 0
};

static inline void history_add(struct history *history, struct stretch stretch)
{
    vector_push(&history->stretches, stretch);
}

static inline bool history_is_full(const struct history *history)
{
    return history->stretches.count >= 2 * history->kept + 192;
}

// No new span has one of the `cuts` inside it, so sums from there on stay exact.
void history_fold(struct history *history, const uint64_t *cuts, size_t cut_count,
                  struct sums *scratch);

void sums_add(struct sums *sums, const struct history *history, uint64_t begin, uint64_t end);
// Only from the keys that are there.
void sums_subtract(struct sums *sums, const struct history *history, uint64_t begin, uint64_t end);
// Empties the sums, and copies the largest that are above zero, in order. Returns how many.
size_t sums_take_largest(struct sums *sums, struct sum *out, size_t most);
