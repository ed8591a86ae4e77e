// A list of events, as --counters takes it.
#include "base/memory.h"
#include "monitor/counters_list.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = memory_zeroed(size + 1, 1);
    if (size)
        memcpy(text, data, size);
    struct counter_list list = {0};
    struct weft_error err = {0};
    bool added = counters_add(&list, text, &err);
    if (list.count > COUNTERS_MAX || (added ? !list.count : !*err.text))
        abort();
    free(text);
    return 0;
}
