#include "totals/data.h"

#include "format/data.h"

bool data_count_is_sound(const struct record_MEMORY_COUNT *count)
{
    if (count->shift < WORD_SHIFT || count->shift > DATA_PAGE_SHIFT)
        return false;
    uint64_t limit = DATA_OFFSET_LIMIT >> count->shift;
    return count->kind < (uint64_t)TOUCH_SOURCE_LIMIT * TOUCH_OPERATION_LIMIT &&
           count->first < limit && count->granules <= limit - count->first &&
           count->owner <= UINT32_MAX && count->node <= UINT16_MAX;
}

static void add_count(struct tables *tables, uint32_t thread,
                      const struct record_MEMORY_COUNT *count)
{
    if (!data_count_is_sound(count))
        return;
    tables_add(tables, TABLE_data_counts,
               &(struct total_data_counts){thread, count->owner, count->datum,
                                           count->kind / TOUCH_OPERATION_LIMIT,
                                           count->kind % TOUCH_OPERATION_LIMIT, count->accesses,
                                           count->bytes, count->ticks, count->first << count->shift,
                                           (count->first + count->granules) << count->shift, 1});
}

static void add_contact(struct tables *tables, uint32_t thread,
                        const struct record_MEMORY_CONTACT *contact)
{
    if (contact->kind < CONTACT_KIND_LIMIT)
        tables_add(tables, TABLE_data_contacts,
                   &(struct total_data_contacts){contact->line, thread, contact->earlier_thread,
                                                 contact->spot, contact->earlier, contact->kind,
                                                 contact->count});
}

void data_add_record(struct tables *tables, const struct event_batch *batch,
                     const struct event *event)
{
    if (event->kind == EVENT_MEMORY_COUNT) {
        add_count(tables, batch->thread, EVENT_FIELDS(batch, event, MEMORY_COUNT));
    } else if (event->kind == EVENT_MEMORY_CONTACT) {
        add_contact(tables, batch->thread, EVENT_FIELDS(batch, event, MEMORY_CONTACT));
    } else if (event->kind == EVENT_MEMORY_VIGIL) {
        const struct record_MEMORY_VIGIL *vigil = EVENT_FIELDS(batch, event, MEMORY_VIGIL);
        tables_add(tables, TABLE_data_vigils,
                   &(struct total_data_vigils){vigil->line, batch->thread, vigil->datum,
                                               vigil->turns, vigil->samples, vigil->ticks,
                                               vigil->concurrent, vigil->delay});
    }
}
