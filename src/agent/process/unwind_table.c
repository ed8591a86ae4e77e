#include "agent/process/unwind_table.h"

#include <stddef.h>

// The only form that linkers write for a searchable table.
struct header {
    uint8_t version, frame_encoding, count_encoding, table_encoding;
    int32_t frame;
    uint32_t count;
    struct {
        int32_t start, fde; // relative to the header
    } table[];
};

enum {
    UNSIGNED_4 = 0x03,
    HEADER_RELATIVE_SIGNED_4 = 0x3b,
};

// An FDE's addresses take 4 bytes, relative to where they stand, or 8 in the large code model.
struct __attribute__((packed)) fde {
    uint32_t length, cie;
    union __attribute__((packed)) {
        struct __attribute__((packed)) {
            int32_t start;
            uint32_t size;
        } narrow;
        struct __attribute__((packed)) {
            uint64_t start, size;
        } wide;
    };
};

const void *unwind_table_find(const void *header, uintptr_t address, uintptr_t *entry)
{
    const struct header *index = header;
    if (!index || index->version != 1 || index->count_encoding != UNSIGNED_4 ||
        index->table_encoding != HEADER_RELATIVE_SIGNED_4)
        return NULL;
    uintptr_t base = (uintptr_t)header;
    size_t low = 0, high = index->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (base + index->table[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (!low)
        return NULL;
    uintptr_t start = base + index->table[low - 1].start;
    const struct fde *fde = (const void *)(base + index->table[low - 1].fde);
    uintptr_t start_field = (uintptr_t)fde + offsetof(struct fde, narrow);
    bool wide = fde->length >= sizeof *fde - sizeof fde->length &&
                (fde->wide.start == start || start_field + fde->wide.start == start);

    *entry = start;
    return address - start < (wide ? fde->wide.size : fde->narrow.size) ? fde : NULL;
}
