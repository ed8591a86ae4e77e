// One row for each data object, and the order of the passes on memory.
#include "analysis/memory/study.h"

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

void memory_tables_free(struct memory_tables *tables)
{
    if (!tables)
        return;
    VECTOR_EACH (row, &tables->objects)
        vector_fini(&row->verdict.pairs);
    vector_fini(&tables->objects);
    free(tables);
}
