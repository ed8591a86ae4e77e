// Decoded instructions, reduced to what planning asks about them.
#pragma once

#include "binary/layout.h"

#define INSTRUCTION_MAX_BYTES 15
#define REGISTER_RSP 4
#define REGISTER_RBP 5
#define REGISTER_NONE 0xff

enum flow {
    FLOW_ON, // to the next instruction
    FLOW_CALL,
    FLOW_JUMP,
    FLOW_BRANCH, // conditional
    FLOW_END,    // a return or a trap
};

struct instruction {
    uint64_t address;
    const uint8_t *bytes;
    uint64_t target;      // of a relative branch or a RIP-relative operand
    int64_t displacement; // of a memory operand
    int64_t immediate;
    enum flow flow;
    uint8_t size;
    uint8_t branch_bytes; // the width of a relative branch's displacement, which ends it; or 0
    uint8_t rip_at;       // where a RIP-relative displacement lies; or 0
    uint8_t modrm_at;     // or 0
    uint8_t opcode;       // in the one-byte map; else 0x0f
    uint8_t base;         // of a memory operand without an index; else REGISTER_NONE
    uint8_t reg, rm;      // ModRM's registers; `rm` is REGISTER_NONE for a memory operand
    bool is_padding;      // a nop or an int3
    bool is_immovable;
};

// `size` bytes may be read. False for what is not an instruction.
bool instruction_decode(const uint8_t *bytes, size_t size, uint64_t address,
                        struct instruction *out);
bool instruction_at(const struct code_range *code, uint64_t address, struct instruction *out);

static inline uint64_t instruction_end(const struct instruction *instruction)
{
    return instruction->address + instruction->size;
}

static inline bool instruction_falls_through(const struct instruction *instruction)
{
    return instruction->flow != FLOW_JUMP && instruction->flow != FLOW_END;
}

// The instruction that holds the byte at `address`, given that one starts at `known`, before it.
// False when something that is not an instruction lies between.
bool instruction_holding(const struct code_range *code, uint64_t known, uint64_t address,
                         struct instruction *out);

static inline const uint8_t *code_bytes(const struct code_range *code, uint64_t address)
{
    return code->bytes + (address - code->address);
}

static inline int32_t load_32(const uint8_t *bytes)
{
    int32_t value;
    memcpy(&value, bytes, sizeof value);
    return value;
}
