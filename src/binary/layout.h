// A module's code, divided into regions: functions, and the parts of them that lie elsewhere.
#pragma once

#include "binary/binary.h"
#include "binary/unwind.h"

#define NO_INDEX UINT32_MAX

struct region {
    uint64_t address; // an instruction starts here
    uint64_t end;     // no later than the next region
    const char *symbol;
    uint32_t fde;      // the one that covers its start, or NO_INDEX
    uint32_t function; // whose code this is, or NO_INDEX
    bool is_part;      // not the entry of a function
    bool open_ended;   // nothing gives its size, so it runs up to whatever comes next
};

struct code_range { // an executable section, or else segment
    uint64_t address, end;
    const uint8_t *bytes;
    bool is_plt;
};

struct layout {
    uint64_t start, end; // of the whole module
    struct unwind_table unwind;
    VECTOR(struct code_range) code;    // sorted
    VECTOR(struct region) regions;     // sorted
    VECTOR(struct function) functions; // sorted
    size_t functions_without_fde;
    uint64_t bytes_with_fde, bytes_without_fde;
};

// The binary owns the result. Hooks do without the debug file, which is slow to read.
const struct layout *layout_get(struct binary *binary, bool with_debug_file);
void layout_free(struct layout *layout);

// Each gives NULL when nothing holds the address.
const struct region *layout_region_at(const struct layout *layout, uint64_t address);
const struct code_range *layout_code_at(const struct layout *layout, uint64_t address);

// False when the region has no FDE.
bool layout_first_rules(const struct layout *layout, const struct region *region,
                        struct frame_rules *rules);

// Whether code without an FDE should be taken for that of a managed runtime.
bool layout_hosts_runtime(const struct layout *layout, struct binary *binary);
