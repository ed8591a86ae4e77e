// Runs the call frame instructions (DWARF 5, section 6.4.2) of code that the loader has mapped.
// Only the frame's end and the frame pointer are followed, and any instruction that compilers do
// not use for plain functions gives up.
#include "agent/process/unwind_rule.h"

#include "agent/process/unwind_table.h"

#include <string.h>

#define MOST_REMEMBERED 4

enum {
    NOP = 0x00,
    ADVANCE_1 = 0x02,
    ADVANCE_2 = 0x03,
    ADVANCE_4 = 0x04,
    REMEMBER = 0x0a,
    RECALL = 0x0b,
    DEFINE_END = 0x0c,
    DEFINE_END_REGISTER = 0x0d,
    DEFINE_END_OFFSET = 0x0e,
    ARGUMENTS_SIZE = 0x2e,
    ADVANCE = 0x40, // these three have an operand in their low six bits
    SAVE = 0x80,
    RESTORE = 0xc0,
    OPERAND_MASK = 0x3f,
    RELATIVE_SIGNED_4 = 0x1b, // an encoding of addresses
};

struct row {
    uint64_t end_register;
    int64_t end_offset, frame_pointer;
};

struct machine {
    const uint8_t *at;
    uint64_t code_factor;
    int64_t data_factor;
    uintptr_t location, address;
    struct row row, remembered[MOST_REMEMBERED];
    unsigned depth;
};

static uint64_t read_fixed(struct machine *m, unsigned bytes)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < bytes; i++)
        value |= (uint64_t)*m->at++ << 8 * i;
    return value;
}

static uint64_t read_number(struct machine *m, bool is_signed)
{
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte;
    do {
        byte = *m->at++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80 && shift < 63);
    return is_signed && byte & 0x40 ? value | UINT64_MAX << shift : value;
}

static bool run_one(struct machine *m)
{
    uint8_t code = *m->at++, operand = code & OPERAND_MASK;
    switch (code > OPERAND_MASK ? code - operand : code) {
    case ADVANCE:
        m->location += operand * m->code_factor;
        return true;
    case ADVANCE_1:
    case ADVANCE_2:
    case ADVANCE_4:
        m->location += read_fixed(m, 1u << (code - ADVANCE_1)) * m->code_factor;
        return true;
    case SAVE:
    case RESTORE: {
        int64_t offset = code < RESTORE ? (int64_t)read_number(m, false) * m->data_factor : 0;
        m->row.frame_pointer = operand == CPU_DWARF_FP ? offset : m->row.frame_pointer;
        return true;
    }
    case DEFINE_END:
    case DEFINE_END_REGISTER:
    case DEFINE_END_OFFSET:
        if (code != DEFINE_END_OFFSET)
            m->row.end_register = read_number(m, false);
        if (code != DEFINE_END_REGISTER)
            m->row.end_offset = (int64_t)read_number(m, false);
        return true;
    case REMEMBER:
        if (m->depth == MOST_REMEMBERED)
            return false;
        m->remembered[m->depth++] = m->row;
        return true;
    case RECALL:
        if (!m->depth)
            return false;
        m->row = m->remembered[--m->depth];
        return true;
    case ARGUMENTS_SIZE:
        read_number(m, false);
        return true;
    default:
        return code == NOP;
    }
}

// Runs the instructions that end an entry, from the end of its augmentation's length on.
static bool run(struct machine *m, const uint8_t *end)
{
    uint64_t augmentation_bytes = read_number(m, false);
    m->at += augmentation_bytes;
    while (m->at < end && m->location <= m->address)
        if (!run_one(m))
            return false;
    return true;
}

static const uint8_t *read_end(struct machine *m)
{
    uint64_t length = read_fixed(m, 4);
    return m->at + length;
}

// Only the common entries that compilers write: "zR", or "zPLR" where exceptions land. Either way
// the augmentation ends with the encoding of addresses, which must be of four bytes.
static bool run_common(struct machine *m)
{
    const uint8_t *end = read_end(m);
    if (read_fixed(m, 4) || read_fixed(m, 1) != 1)
        return false;
    const char *augmentation = (const char *)m->at;
    if (memcmp(augmentation, "zR", sizeof "zR") != 0 &&
        memcmp(augmentation, "zPLR", sizeof "zPLR") != 0)
        return false;
    m->at += strlen(augmentation) + 1;
    m->code_factor = read_number(m, false);
    m->data_factor = (int64_t)read_number(m, true);
    m->at++; // the return address's column
    return m->at[*m->at] == RELATIVE_SIGNED_4 && run(m, end);
}

bool unwind_rule_find(const void *header, uintptr_t address, struct unwind_rule *rule)
{
    struct machine m = {.address = address};
    m.at = unwind_table_find(header, address, &rule->function);
    if (!m.at)
        return false;
    m.location = rule->function;
    const uint8_t *end = read_end(&m), *link = m.at;
    m.at = link - read_fixed(&m, 4);
    if (!run_common(&m))
        return false;
    m.at = link + 3 * sizeof(uint32_t); // past the code's start and size too
    if (!run(&m, end))
        return false;
    rule->from_frame_pointer = m.row.end_register == CPU_DWARF_FP;
    rule->frame_end = m.row.end_offset;
    rule->frame_pointer = m.row.frame_pointer;
    return rule->from_frame_pointer || m.row.end_register == CPU_DWARF_SP;
}
