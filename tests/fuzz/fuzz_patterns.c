// A file of function globs, as --functions @FILE reads it.
#include "monitor/choice.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = memory_zeroed(size + 1, 1);
    if (size)
        memcpy(text, data, size);
    struct choice choice = {0};
    patterns_add_lines(&choice.include, text);
    VECTOR_EACH (pattern, &choice.include)
        if (!*pattern->function || strpbrk(pattern->text, "\r\n"))
            abort();
    choice_fini(&choice);
    free(text);
    return 0;
}
