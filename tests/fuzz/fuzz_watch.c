// The text of a --watch.
#include "base/memory.h"
#include "monitor/memory/watch_spec.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    WEFT_SCOPED(memory_drop) char *text = memory_zeroed(size + 1, 1);
    if (size)
        memcpy(text, data, size);
    struct watch_spec spec;
    struct weft_error err = {0};
    if (!watch_parse(text, &spec, &err)) {
        if (err.code != WEFT_ERR_USAGE || !*err.text)
            abort();
        return 0;
    }
    if (spec.begin >= spec.end || !spec.operations || !spec.limit ||
        !*spec.name != (spec.kind == WATCH_ADDRESSES) ||
        !number_set_has(&spec.ranks, spec.ranks.spans[0].first))
        abort();
    return 0;
}
