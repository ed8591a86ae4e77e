#include "monitor/memory/intake.h"

#include "base/key.h"
#include "monitor/state.h"

struct run_memory {
    struct map windows, spots;
    struct watch_spec specs[MEMORY_MOST_WATCHES];
};

static struct run_memory *run_of(struct monitor *monitor)
{
    return monitor->memory = monitor->memory ? monitor->memory : NEW(struct run_memory);
}

uint32_t intake_window(struct monitor *monitor, uint32_t window)
{
    struct map *known = &run_of(monitor)->windows;
    if (!map_get(known, window))
        map_put(known, window,
                defs_add(&monitor->defs, DEFS_DATUM,
                         &(struct def_datum){.kind = DATUM_WINDOW, .window = window}));
    return (uint32_t)map_get(known, window);
}

uint32_t intake_spot(struct monitor *monitor, const struct def_spot *spot)
{
    struct map *known = &run_of(monitor)->spots;
    uint64_t key = KEY_OF(spot->datum, spot->offset, spot->bytes, spot->operation, spot->site);
    if (!map_get(known, key))
        map_put(known, key, defs_add(&monitor->defs, DEFS_SPOT, spot));
    return (uint32_t)map_get(known, key);
}

void intake_touch(struct monitor *monitor, struct stream *stream, const struct touch *touch)
{
    unsigned shift = monitor->options->memory.shift;
    uint64_t begin = datum_phase(monitor->defs.data.items[touch->datum].address) + touch->offset;
    uint64_t first = begin >> shift, last = (begin + touch->bytes - !!touch->bytes) >> shift;
    const uint64_t fields[] = {touch->datum,
                               touch->owner,
                               touch->source,
                               touch->operation,
                               touch->node,
                               shift,
                               first,
                               last - first + 1,
                               1,
                               1,
                               touch->bytes,
                               touch->ticks,
                               0};
    stack_put_record(&stream->stack, EVENT_MEMORY_COUNT, fields, COUNT_OF(fields));
}

const struct watch_spec *intake_watch(struct monitor *monitor, size_t index)
{
    struct watch_spec *spec = &run_of(monitor)->specs[index];
    struct weft_error checked;
    if (!spec->operations)
        watch_parse(monitor->options->memory.watches.items[index], spec, &checked);
    return spec;
}

static struct def_watch *watch_row(struct monitor *monitor, size_t index)
{
    const struct memory_options *options = &monitor->options->memory;
    for (size_t i = monitor->defs.watches.count - 1; i <= index; i++)
        defs_add(&monitor->defs, DEFS_WATCH,
                 &(struct def_watch){options->watches.items[i], .shift = options->shift,
                                     .counters = options->counters});
    defs_touch(&monitor->defs, DEFS_WATCH, (uint32_t)index + 1);
    return &monitor->defs.watches.items[index + 1];
}

void intake_watch_found(struct monitor *monitor, size_t index)
{
    watch_row(monitor, index)->found = 1;
}

void intake_watch_doubt(struct monitor *monitor, size_t index, const char *why)
{
    watch_row(monitor, index)->doubt = defs_string(&monitor->defs, why);
}
