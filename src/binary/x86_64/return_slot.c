// The unwind rows say where the slot is, relative to rsp or rbp. That gives the bytes by which an
// instruction would address it, and only instructions with those bytes are decoded. Code without
// rows is decoded in order instead, following the stack pointer.
#include "binary/x86_64/return_slot.h"

#include "binary/cpu.h"
#include "binary/x86_64/instruction.h"
#include "binary/x86_64/lanes.h"

enum {
    DWARF_R10 = 10,
    DWARF_R13 = 13,
    SIB_OF_RSP = 0x24,
    OPCODE_LEA = 0x8d,
    // An FDE of one row is a leaf's, or else its author left the stack undescribed.
    UNDESCRIBED_STEPS = 24,
};

static bool touches(const struct instruction *instruction, uint8_t base, int64_t displacement)
{
    if (instruction->base != base || instruction->displacement != displacement ||
        instruction->is_padding)
        return false;
    if (instruction->opcode == OPCODE_LEA)
        return base == REGISTER_RBP; // from rsp it is the end of the last local array
    // "lock or [rsp], 0" is a memory fence.
    return !(instruction->opcode == 0x83 && instruction->reg <= 1 && !instruction->immediate);
}

struct slot {
    uint8_t base;
    int64_t displacement;
    uint8_t masks[2], values[2]; // two bytes in a row of any instruction that addresses it
};

static struct slot slot_from(uint8_t base, int64_t displacement)
{
    uint8_t low = (uint8_t)displacement;
    if (base == REGISTER_RBP)
        return (struct slot){base, displacement, {0x07, 0xff}, {REGISTER_RBP, low}};
    if (!displacement)
        return (struct slot){base, 0, {0xc7, 0xff}, {REGISTER_RSP, SIB_OF_RSP}};
    return (struct slot){base, displacement, {0xff, 0xff}, {SIB_OF_RSP, low}};
}

static unsigned find_candidates(const struct code_range *code, uint64_t at, const struct slot *slot)
{
    uint8_t last[LANES + 1] = {0};
    const uint8_t *bytes = code_bytes(code, at);
    if (code->end - at < sizeof last)
        bytes = memcpy(last, bytes, code->end - at);
    return lanes_bits(lanes_match(lanes_load(bytes), slot->masks[0], slot->values[0]) &
                      lanes_match(lanes_load(bytes + 1), slot->masks[1], slot->values[1]));
}

// Rules out most candidates without decoding: the whole displacement must be there.
static bool is_plausible(const struct code_range *code, uint64_t at, const struct slot *slot)
{
    const uint8_t *bytes = code_bytes(code, at);
    if (slot->displacement == (int8_t)slot->displacement)
        return slot->base == REGISTER_RSP || (bytes[0] & 0xc0) == 0x40;
    return at + 5 <= code->end && load_32(bytes + 1) == slot->displacement;
}

static bool row_touches(const struct code_range *code, uint64_t start, uint64_t end,
                        struct slot slot)
{
    uint64_t known = start;
    for (uint64_t at = start; at < end; at += LANES) {
        for (unsigned found = find_candidates(code, at, &slot); found; found &= found - 1) {
            uint64_t candidate = at + (unsigned)__builtin_ctz(found);
            struct instruction instruction;
            if (candidate >= end || candidate < known || !is_plausible(code, candidate, &slot))
                continue;
            if (!instruction_holding(code, known, candidate, &instruction) ||
                touches(&instruction, slot.base, slot.displacement))
                return true;
            known = instruction_end(&instruction);
        }
    }
    return false;
}

static bool row_uses_slot(const struct code_range *code, uint64_t start, uint64_t end,
                          const struct frame_rules *rules)
{
    if (rules->return_rule != RETURN_IN_SLOT)
        return true;
    int64_t displacement = (int64_t)((uint64_t)rules->cfa_offset - CPU_RETURN_BYTES);
    switch (rules->cfa_register) {
    case CPU_DWARF_SP:
        return displacement < 0 ||
               row_touches(code, start, end, slot_from(REGISTER_RSP, displacement));
    case CPU_DWARF_FP:
        return row_touches(code, start, end, slot_from(REGISTER_RBP, displacement));
    case CFA_BY_EXPRESSION: // GCC realigned the stack, and left a copy in the usual place
    case DWARF_R10:
    case DWARF_R13:
        return row_touches(code, start, end, slot_from(REGISTER_RBP, 8));
    default:
        return false;
    }
}

// How many bytes the instruction pushes; negative for a pop.
static int64_t pushed_by(const struct instruction *instruction)
{
    uint8_t opcode = instruction->opcode;
    if ((opcode & 0xf8) == 0x50 || opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
        (opcode == 0xff && instruction->reg == 6))
        return 8;
    if ((opcode & 0xf8) == 0x58 || opcode == 0x8f || opcode == 0x9d)
        return -8;
    if ((opcode == 0x81 || opcode == 0x83) && instruction->rm == REGISTER_RSP) {
        int64_t amount =
            opcode == 0x83 ? (int8_t)instruction->immediate : (int32_t)instruction->immediate;
        return instruction->reg == 5 ? amount : instruction->reg == 0 ? -amount : 0; // sub, add
    }
    if (opcode == OPCODE_LEA && instruction->reg == REGISTER_RSP &&
        instruction->base == REGISTER_RSP)
        return -instruction->displacement;
    return 0;
}

// The register that a move or lea sets, and what it is set from.
static bool copies(const struct instruction *instruction, uint8_t *to, uint8_t *from)
{
    bool stores = instruction->opcode == 0x89;
    *to = stores ? instruction->rm : instruction->reg;
    *from = stores ? instruction->reg : instruction->rm;
    return stores || instruction->opcode == 0x8b || instruction->opcode == OPCODE_LEA;
}

static bool walk_uses_slot(const struct code_range *code, const struct region *region, size_t steps)
{
    int64_t depth = 0, body_depth = 0, copy_depth = 0;
    bool depth_known = true, body_depth_known = true;
    uint8_t copy = REGISTER_NONE; // a register that was set to rsp
    struct instruction instruction;
    for (uint64_t at = region->address;
         at < region->end && steps-- && instruction_at(code, at, &instruction);
         at += instruction.size) {
        if ((depth_known && touches(&instruction, REGISTER_RSP, depth)) ||
            (copy != REGISTER_NONE && touches(&instruction, copy, copy_depth)))
            return true;
        int64_t pushed = pushed_by(&instruction);
        depth += pushed;
        if (depth_known && depth < 0)
            return true;
        uint8_t to, from;
        bool is_copy = copies(&instruction, &to, &from);
        if (is_copy && from == REGISTER_RSP && to != REGISTER_NONE && depth_known) {
            copy = to;
            copy_depth = depth;
        } else if (is_copy && to == copy) {
            copy = REGISTER_NONE;
        } else if (!pushed &&
                   (instruction.opcode == 0xc9 || (is_copy && to == REGISTER_RSP) ||
                    (!is_copy && instruction.opcode != 0x0f && instruction.rm == REGISTER_RSP))) {
            depth_known = false; // leave, a switch of stacks, alloca or realignment
        }
        // What follows an epilogue is reached from the body.
        if (instruction.flow == FLOW_BRANCH || instruction.flow == FLOW_CALL) {
            body_depth = depth;
            body_depth_known = depth_known;
        } else if (!instruction_falls_through(&instruction)) {
            depth = body_depth;
            depth_known = body_depth_known;
        }
    }
    return false;
}

bool return_slot_is_used(const struct layout *layout, const struct region *region)
{
    const struct code_range *code = layout_code_at(layout, region->address);
    if (region->fde == NO_INDEX)
        return !region->is_part && walk_uses_slot(code, region, SIZE_MAX);
    struct unwind_rows rows;
    unwind_rows_init(&rows, &layout->unwind, &layout->unwind.fdes.items[region->fde]);
    size_t row_count = 0;
    while (rows.end < region->end && unwind_rows_next(&rows)) {
        uint64_t start = rows.start > region->address ? rows.start : region->address;
        uint64_t end = rows.end < region->end ? rows.end : region->end;
        if (start >= end || rows.rules.return_rule == RETURN_UNDEFINED)
            continue;
        row_count++;
        if (row_uses_slot(code, start, end, &rows.rules))
            return true;
    }
    return row_count == 1 && !region->is_part && walk_uses_slot(code, region, UNDESCRIBED_STEPS);
}
