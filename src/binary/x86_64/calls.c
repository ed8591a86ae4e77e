// Finds direct calls, and large frames, by decoding.
#include "binary/cpu.h"
#include "binary/x86_64/instruction.h"

uint64_t cpu_next_call(const struct layout *layout, uint64_t start, uint64_t end, uint64_t target)
{
    const struct code_range *code = layout_code_at(layout, start);
    struct instruction instruction;
    for (uint64_t at = start; code && at < end && instruction_at(code, at, &instruction);
         at += instruction.size)
        if (instruction.flow == FLOW_CALL && instruction.branch_bytes &&
            instruction.target == target)
            return instruction_end(&instruction);
    return 0;
}

bool cpu_grows_stack(const struct layout *layout, uint64_t start, uint64_t end)
{
    enum {
        SUB_FROM_RM = 0x29,
        SUB_FROM_REG = 0x2b,
        WITH_IMMEDIATE = 0x81,
        IS_SUB = 5,
        PAGE_BYTES = 4096
    };
    const struct code_range *code = layout_code_at(layout, start);
    struct instruction one;
    for (uint64_t at = start; code && at < end && instruction_at(code, at, &one); at += one.size)
        if ((one.opcode == SUB_FROM_RM && one.rm == REGISTER_RSP) ||
            (one.opcode == SUB_FROM_REG && one.reg == REGISTER_RSP) ||
            (one.opcode == WITH_IMMEDIATE && one.reg == IS_SUB && one.rm == REGISTER_RSP &&
             one.immediate >= PAGE_BYTES))
            return true;
    return false;
}
