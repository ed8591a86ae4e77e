// The busiest data objects, with their heat maps by address and time.
#include "analysis/memory/results.h"
#include "output/json.h"
#include "output/view/contents.h"

#include <math.h>

#define MOST_OBJECTS 100 // counted ones, and sampled ones
#define MOST_CHILDREN 64

static json_t *pack_band(const struct heat_band *band)
{
    return json_pack("{sIsIsIsoso}", "rank", (json_int_t)band->range.owner.rank, "lastRank",
                     (json_int_t)band->last_owner.rank, "pid", (json_int_t)band->range.owner.pid,
                     "begin", packet_number(band->range.begin), "end",
                     packet_number(band->range.end));
}

static json_t *pack_map(const struct data_heat *heat, size_t intervals, struct packet *packet)
{
    json_t *bands = json_array();
    VECTOR_EACH (band, &heat->bands)
        json_array_append_new(bands, pack_band(band));
    size_t offset = packet->body.count;
    for (size_t i = 0; i < heat->bands.count * intervals; i++) {
        if (heat->cells[i] > 0) {
            buffer_varint(&packet->body, i);
            buffer_varint(&packet->body, (uint64_t)fmin(fmax(round(heat->cells[i]), 1), 0x1p52));
        }
    }
    return json_pack("{soso}", "bands", bands, "cells", packet_since(packet, offset));
}

static json_t *pack_object(const struct memory_tables *memory, const struct data_row *row,
                           struct packet *packet)
{
    const struct sheet *sheet = report_sheets;
    while (strcmp(sheet->name, "memory") != 0)
        sheet++;
    json_t *object = json_of_row(sheet, row, MOST_CHILDREN);
    json_object_del(object, "histogram");
    json_object_del(object, "over_time");
    tables_clean_texts(object);
    if (row->heat.cells)
        json_object_set_new(object, "heat",
                            pack_map(&row->heat, memory->summary.intervals, packet));
    return object;
}

void memory_pack(const struct report *report, struct packet *packet)
{
    const struct memory_tables *memory = report->memory;
    if (!memory || !memory->objects.count)
        return;
    const struct memory_summary *summary = &memory->summary;
    json_t *objects = json_array();
    size_t seen[2] = {0};
    VECTOR_EACH (row, &memory->objects)
        if (seen[figures_are_sampled(&row->figures)]++ < MOST_OBJECTS)
            json_array_append_new(objects, pack_object(memory, row, packet));
    if (json_array_size(objects) < memory->objects.count)
        json_object_set_new(json_object_get(packet->head, "cut"), "memory",
                            packet_number(memory->objects.count));
    json_object_set_new(json_object_get(packet->head, "report"), "memory", objects);
    json_object_set_new(packet->head, "heat",
                        json_pack("{sfsfsI}", "beginS", summary->begin_s, "intervalS",
                                  summary->interval_s, "intervals",
                                  (json_int_t)summary->intervals));
}
