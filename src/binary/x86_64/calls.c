// Finds direct calls by decoding.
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
