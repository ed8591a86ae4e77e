// The first line of a .prv file. Paraver's "tasks" are processes; a "row" is one of their threads.
#pragma once

#include "import/paraver/lines.h"

#define PRV_SIGNATURE "#Paraver"
#define ROW_LIMIT (1u << 20)

struct prv_application {
    uint32_t first_process, processes;
};

struct prv_process {
    uint32_t application;
    uint32_t first_row, rows;
    uint64_t node; // from 1; 0 if that is not known
};

struct header {               // indexes count from 0
    uint64_t started_unix_ns; // 0 if the date is in no known form
    uint64_t unit_ns, end_ns;
    VECTOR(struct prv_application) applications;
    VECTOR(struct prv_process) processes;
    uint32_t rows;
};

bool prv_header_read(struct header *header, struct lines *lines);
void prv_header_fini(struct header *header);
