// What things are called in a report on memory.
#include "analysis/memory/results.h"

#include <inttypes.h>
#include <stdio.h>

#define LEAST_ADDRESS (UINT64_C(1) << 40) // a dynamic window's offsets are addresses

const char *sharing_word(enum sharing sharing)
{
    static const char *const words[] = {"none", "read", "true", "false"};
    return words[sharing];
}

const char *touch_word(uint64_t operation)
{
    static const char *const words[TOUCH_OPERATION_LIMIT] = {"read", "write", "atomic", "access"};
    return words[operation < TOUCH_OPERATION_LIMIT ? operation : TOUCH_EITHER];
}

const char *source_word(uint64_t source)
{
    return source_is_rma(source) ? "rma" : source == SOURCE_SAMPLE ? "sample" : "watchpoint";
}

struct word data_range_word(const struct data_row *row, const struct data_range *range)
{
    struct word word = {""};
    int length = snprintf(word.text, sizeof word.text,
                          range->begin < LEAST_ADDRESS ? "bytes %" PRIu64 "-%" PRIu64
                                                       : "%#" PRIx64 "-%#" PRIx64,
                          range->begin % DATA_OFFSET_LIMIT, (range->end - 1) % DATA_OFFSET_LIMIT);
    if (range->owner.rank >= 0 && (row->parts > 1 || row->kind_id == DATUM_WINDOW))
        snprintf(word.text + length, sizeof word.text - (size_t)length, " of rank %" PRId64,
                 range->owner.rank);
    return word;
}

struct word thread_word(const struct thread_name *id)
{
    struct word word = {"others"};
    if (id->of.rank >= 0 && id->number > 0)
        snprintf(word.text, sizeof word.text, "rank %d thread %d", (int)id->of.rank,
                 (int)id->number);
    else if (id->of.rank >= 0)
        snprintf(word.text, sizeof word.text, "rank %" PRId64, id->of.rank);
    else if (id->number >= 0)
        snprintf(word.text, sizeof word.text, "thread %" PRId64, id->number);
    return word;
}
