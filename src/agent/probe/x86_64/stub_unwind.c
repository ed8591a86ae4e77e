// Unwind rules for a stub that a signal has interrupted, made up when an unwinder asks.
//
// The stub is described as a frame that "returns" to the instruction it stands for, so the
// function's own rules and handlers apply from there. Registering tables with libgcc instead would
// cost start-up time, and make every exception take a global lock.
#include "agent/probe/probe.h"

#include "agent/probe/code.h"
#include "agent/process/modules.h"

#include <stdatomic.h>

struct __attribute__((packed)) description {
    struct __attribute__((packed)) {
        uint8_t version, frame_encoding, count_encoding, table_encoding;
        uint64_t frame;
    } header;
    struct __attribute__((packed)) {
        uint32_t length, id;
        uint8_t version;
        char augmentation[3];
        uint8_t code_factor, data_factor, return_column, data_length, pointer_encoding, pad[3];
    } cie;
    struct __attribute__((packed)) {
        uint32_t length, cie_distance;
        uint64_t start, size;
        uint8_t data_length;
        uint8_t cfa[4], pad[2], rip[4];
        uint64_t origin;
    } fde;
    uint32_t end;
};

_Static_assert(sizeof(struct description) <= STUB_RULES_MAX_BYTES, "probe.h");

enum {
    ABSOLUTE = 0,
    OMITTED = 0xff,
    RSP = 7,
    RIP = 16,
    CFA_DEF = 0x0c,
    CFA_VAL_EXPRESSION = 0x16,
    OP_CONST8U = 0x0e,
};

static unsigned stack_depth(const struct stub_row *row, uintptr_t offset)
{
    if (row->shape != STUB_ROW_PROLOGUE)
        return row->shape == STUB_ROW_PUSHED ? 8 : 0;
    uintptr_t at = offset - row->offset;
    if (at < STUB_PUSH_AT || at >= STUB_BODY_AT)
        return 0;
    return at < STUB_PUSHED_AT ? STUB_RED_ZONE : STUB_RED_ZONE + 8;
}

static const struct stub_row *find_row(const struct stub_row *table, size_t count, uintptr_t offset)
{
    size_t low = 0, high = count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (table[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &table[low - 1] : NULL;
}

void *probe_describe_stub(uintptr_t pc)
{
    unsigned depth = 0;
    uintptr_t at = code_is_claimed(pc) ? landing_locate(pc, &depth) : pc;
    const struct stub_image *stubs = modules_find_stubs(at);
    if (!stubs)
        return NULL;
    uintptr_t image = stubs->image;
    struct cell_place place = at < image ? cell_locate(at) : (struct cell_place){at, 0, false};
    uintptr_t origin = place.address;
    depth += place.depth;
    if (!place.in_module) {
        const struct stub_row *row = find_row(stubs->rows, stubs->row_count, place.address - image);
        if (!row)
            return NULL;
        origin = image + row->origin;
        depth += stack_depth(row, place.address - image);
    }

    static struct description pool[256];
    static _Atomic uint8_t turn;
    struct description *out = &pool[atomic_fetch_add(&turn, 1)];
    *out = (struct description){
        .header = {1, ABSOLUTE, OMITTED, OMITTED, (uintptr_t)&out->cie},
        .cie = {sizeof out->cie - 4, 0, 1, "zR", 1, 0x78, RIP, 1, ABSOLUTE, {0}},
        .fde = {.length = sizeof out->fde - 4,
                .cie_distance = sizeof out->cie + 4,
                .start = pc,
                .size = DESCRIBED_BYTES,
                .cfa = {CFA_DEF, RSP, depth | 0x80, depth >> 7},
                .rip = {CFA_VAL_EXPRESSION, RIP, 9, OP_CONST8U},
                // An unwinder looks up the byte before a return address.
                .origin = origin + 1},
    };
    return out;
}
