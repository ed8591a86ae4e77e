// Annotates from its constructor, the first of a library's code to run.
#include <weft/annotate.h>

__attribute__((constructor)) static void plugin_start(void)
{
    weft_begin("plugin");
    weft_end("plugin");
}
