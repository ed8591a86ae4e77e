// Words with a NUL after each, read as a launcher's command, a ticket, and the options for a host.
#include "monitor/procfs.h"
#include "monitor/remote.h"
#include "monitor/ticket.h"

// Rewriting only inserts.
static void check_nothing_is_lost(char **words, const struct buffer *out)
{
    size_t at = 0;
    for (; *words; words++)
        for (size_t i = 0, size = strlen(*words) + 1; i < size; i++, at++) {
            while (at < out->count && out->items[at] != (uint8_t)(*words)[i])
                at++;
            if (at == out->count)
                abort();
        }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    WEFT_SCOPED(memory_drop) char *text = memory_zeroed(size + 1, 1);
    if (size)
        memcpy(text, data, size);
    WEFT_SCOPED(words_fini) struct words words = words_split(text, size);
    for (enum remote_style style = REMOTE_ORTE; style <= REMOTE_SRUN; style++) {
        WEFT_SCOPED(buffer_fini) struct buffer out = {0};
        if (remote_rewrite(style, words.items, (struct remote_join){"w'", "t", false}, &out) ==
            REMOTE_REWRITTEN)
            check_nothing_is_lost(words.items, &out);
    }
    struct weft_error err;
    struct ticket ticket;
    if (ticket_parse(text, &ticket, &err) && !launcher_at(ticket.origin.launcher))
        abort();
    static struct monitor_options options;
    WEFT_SCOPED(memory_drop) char *counters = NULL;
    options_decode(cursor_over(data, size), &options, &counters, &err);
    choice_fini(&options.choice);
    return 0;
}
