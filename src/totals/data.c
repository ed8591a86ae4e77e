#include "totals/data.h"

#include "format/data.h"

static void add_count(struct tables *tables, uint32_t thread,
                      const struct record_MEMORY_COUNT *count)
{
    if (count->source >= TOUCH_SOURCE_LIMIT || count->operation >= TOUCH_OPERATION_LIMIT ||
        count->shift > DATA_PAGE_SHIFT || count->first >= DATA_OFFSET_LIMIT ||
        count->granules >= DATA_OFFSET_LIMIT || count->owner > UINT32_MAX)
        return;
    tables_add(tables, TABLE_data_counts,
               &(struct total_data_counts){thread, count->owner, count->datum, count->source,
                                           count->operation, count->accesses, count->bytes,
                                           count->ticks, count->first << count->shift,
                                           (count->first + count->granules) << count->shift, 1});
}

static void add_contact(struct tables *tables, uint32_t thread, uint64_t time,
                        const struct record_MEMORY_CONTACT *contact)
{
    tables_add(tables, TABLE_data_contacts,
               &(struct total_data_contacts){thread, contact->earlier_thread, contact->spot,
                                             contact->earlier, contact->count, 1, contact->gap,
                                             time, time});
}

void data_add_record(struct tables *tables, const struct event_batch *batch,
                     const struct event *event)
{
    if (event->kind == EVENT_MEMORY_COUNT) {
        add_count(tables, batch->thread, EVENT_FIELDS(batch, event, MEMORY_COUNT));
    } else if (event->kind == EVENT_MEMORY_CONTACT) {
        add_contact(tables, batch->thread, event->time, EVENT_FIELDS(batch, event, MEMORY_CONTACT));
    } else if (event->kind == EVENT_MEMORY_VIGIL) {
        const struct record_MEMORY_VIGIL *vigil = EVENT_FIELDS(batch, event, MEMORY_VIGIL);
        tables_add(tables, TABLE_data_vigils,
                   &(struct total_data_vigils){vigil->offset, vigil->datum, 0, 1, vigil->ticks,
                                               vigil->hits, vigil->contacts});
    }
}
