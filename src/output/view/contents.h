// The parts of the page's data. Each adds its keys to the packet's head.
#pragma once

#include "output/view/packet.h"
#include "output/view/view.h"

// scene.c: "scene", of all tracks and all the time, and "tracks".
bool scene_pack_overview(struct view *view, struct packet *packet);
// tables.c: "report", and in "cut" how many rows each table had that was cut.
void tables_pack(const struct report *report, struct packet *packet);
void tables_clean_texts(json_t *value); // as packet_text() does
// memory.c: "memory" in the report, and "heat".
void memory_pack(const struct report *report, struct packet *packet);
// matrices.c: "matrices".
void matrices_pack(const struct report *report, struct packet *packet);
// sources.c: "source" in each of the report's findings whose file can be read.
void sources_pack(const struct report *report, struct packet *packet);
