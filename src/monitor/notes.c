#include "monitor/state.h"

#include <stdarg.h>
#include <stdio.h>
#include <xxhash.h>

#define MAX_NOTES 1000

void monitor_note(struct monitor *monitor, enum note_level level, const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    uint64_t key = XXH3_64bits(text, strlen(text));
    if (map_get(&monitor->notes, key) || (monitor->notes.count >= MAX_NOTES && level != NOTE_LOST))
        return;
    map_put(&monitor->notes, key, 1);
    defs_add(&monitor->defs, DEFS_NOTE, &(struct def_note){level, text});
}
