#include "monitor/counters.h"

#include <math.h>

void counters_start(struct monitor *monitor)
{
    const struct counter_list *list = &monitor->options->counters;
    counters_make_plan(list, &monitor->shared.session->counters);
    for (const struct counter *counter = list->items; counter < list->items + list->count;
         counter++) {
        struct def_counter row = {.name = counter->name,
                                  .generic = counter->generic,
                                  .modes = (counter->event.exclude_user ? 0 : COUNTER_USER) |
                                           (counter->event.exclude_kernel ? 0 : COUNTER_KERNEL),
                                  .source = counter->source,
                                  .is_time = counter_is_clock(counter),
                                  .own_milli = (uint64_t)llround(counter->own_count * 1000),
                                  .reading_ps = (uint64_t)llround(list->read_ns * 1000)};
        defs_add(&monitor->defs, DEFS_COUNTER, &row);
    }
}

double counters_read_ns(const struct monitor *monitor)
{
    return monitor->options->counters.read_ns;
}
