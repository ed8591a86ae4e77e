// A line of the control file.
#include "monitor/control_file.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct control_request request, again;
    struct weft_error err;
    if (!control_parse((const char *)data, size, &request, &err))
        return 0;
    char line[CONTROL_LINE_BYTES];
    size_t length = control_format(&request, line);
    if (memchr(line, '\n', length) != line + length - 1 ||
        !control_parse(line, length - 1, &again, &err) || again.serial != request.serial ||
        again.verb != request.verb || again.budget_ppm != request.budget_ppm ||
        strcmp(again.pattern, request.pattern) != 0)
        abort();
    return 0;
}
