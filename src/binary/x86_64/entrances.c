#include "binary/x86_64/entrances.h"

#include "binary/sorted.h"
#include "binary/x86_64/lanes.h"

#define SHORT_REACH 130 // from a short branch's opcode, either way

struct search {
    const struct layout *layout;
    uint64_t start, end;
    const struct region *entered; // the function that starts at `start`, or NULL
    struct entrances *out;
};

static void add_fixed(struct search *search, uint64_t target)
{
    vector_push(search->out, (struct entrance){target, 0, 0, 0});
}

// Hand-written functions may keep data after their last instruction, and it may decode as a branch.
static bool is_reached(const struct layout *layout, const struct code_range *code,
                       const struct region *region, uint64_t address)
{
    if (region->is_part || (region->fde != NO_INDEX && layout->unwind.fdes.items[region->fde].lsda))
        return true; // a compiler made it
    uint64_t furthest = region->address;
    struct instruction instruction;
    for (uint64_t at = furthest; at <= furthest && instruction_at(code, at, &instruction);
         at += instruction.size) {
        if (at >= address)
            return at == address;
        if (instruction.branch_bytes && instruction.target > furthest &&
            instruction.target < region->end)
            furthest = instruction.target;
        if (instruction_falls_through(&instruction) && instruction_end(&instruction) > furthest)
            furthest = instruction_end(&instruction);
    }
    return false;
}

// `source` holds what looks like the opcode of a branch.
static void confirm(struct search *search, uint64_t source, uint64_t target, uint8_t branch_bytes)
{
    const struct code_range *code = layout_code_at(search->layout, source);
    const struct region *before = last_up_to(&search->layout->regions, source);
    bool inside = before && source < before->end;
    bool to_entry = search->entered && target == search->start;
    if (to_entry && (!inside || before->function != search->entered->function))
        return;
    uint64_t known = code->address;
    if (before && before->address >= code->address)
        known = inside ? before->address : before->end;

    struct instruction branch;
    if (!instruction_holding(code, known, source, &branch)) {
        if (inside)
            add_fixed(search, target); // code that we cannot read might hold it
        return;
    }
    if (branch.branch_bytes != branch_bytes || branch.target != target ||
        (to_entry && branch.flow == FLOW_CALL))
        return;
    // What might be data is never changed.
    if (!inside || branch.is_immovable ||
        (before != search->entered && !is_reached(search->layout, code, before, branch.address)))
        add_fixed(search, target);
    else
        vector_push(search->out, (struct entrance){target, branch.address, instruction_end(&branch),
                                                   branch_bytes});
}

// A label's address is of use only to a function that jumps through a register or memory.
static bool may_be_label(const struct layout *layout, const struct code_range *code,
                         uint64_t address)
{
    const struct region *region = layout_region_at(layout, address);
    bool starts_instruction = false, jumps = false;
    struct instruction instruction;
    for (uint64_t at = region ? region->address : 0; region && at < region->end;
         at += instruction.size) {
        if (!instruction_at(code, at, &instruction))
            return true;
        starts_instruction |= at == address;
        jumps |= instruction.flow == FLOW_JUMP && !instruction.branch_bytes;
        if (at >= address && (!starts_instruction || jumps))
            break;
    }
    return starts_instruction && jumps;
}

static void try_short_branch(struct search *search, const uint8_t *bytes, uint64_t address)
{
    bool branches = (bytes[0] & 0xf0) == 0x70 || (bytes[0] & 0xfc) == 0xe0 || bytes[0] == 0xeb;
    uint64_t target = address + 2 + (uint64_t)(int8_t)bytes[1];
    if (branches && target >= search->start && target < search->end)
        confirm(search, address, target, 1);
}

static void find_short_branches(struct search *search, const struct code_range *code)
{
    uint64_t at =
        search->start - code->address > SHORT_REACH ? search->start - SHORT_REACH : code->address;
    uint64_t end = code->end - search->end > SHORT_REACH ? search->end + SHORT_REACH : code->end;
    uint64_t span = search->end - search->start - 1;
    const __m128i last = _mm_set1_epi8((char)(span < UINT8_MAX ? span : UINT8_MAX));
    const __m128i lane_numbers =
        _mm_setr_epi8(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
    for (; at < end && at + LANES < code->end; at += LANES) {
        const uint8_t *bytes = code_bytes(code, at);
        __m128i opcodes = lanes_load(bytes);
        // How far past `start` each would lead, modulo 256.
        __m128i offsets = _mm_add_epi8(_mm_add_epi8(lanes_load(bytes + 1), lane_numbers),
                                       _mm_set1_epi8((char)(at + 2 - search->start)));
        unsigned found =
            lanes_bits(_mm_cmpeq_epi8(_mm_min_epu8(offsets, last), offsets) &
                       (lanes_match(opcodes, 0xf0, 0x70) | lanes_match(opcodes, 0xf0, 0xe0)));
        for (; found; found &= found - 1)
            try_short_branch(search, bytes + __builtin_ctz(found),
                             at + (unsigned)__builtin_ctz(found));
    }
    for (; at + 1 < end; at++)
        try_short_branch(search, code_bytes(code, at), at);
}

void entrances_find(const struct survey *survey, const struct code_range *code, uint64_t start,
                    uint64_t end, struct entrances *out)
{
    const struct region *region = layout_region_at(survey->layout, start);
    bool at_entry = region && region->address == start;
    struct search search = {survey->layout, start, end, at_entry ? region : NULL, out};
    out->count = 0;
    for (size_t i = count_below(&survey->edges, start);
         i < survey->edges.count && survey->edges.items[i].target < end; i++) {
        struct edge edge = survey->edges.items[i];
        if (edge.source > EDGE_FROM_DATA)
            confirm(&search, edge.source, edge.target, 4);
        else if (edge.source == EDGE_PINNED || may_be_label(survey->layout, code, edge.target))
            add_fixed(&search, edge.target);
    }
    find_short_branches(&search, code);
}
