#include "binary/callee.h"

#include "binary/x86_64/instruction.h"

#define CALL_RELATIVE 0xe8
#define PLT_ENTRY_BYTES 16

static const uint8_t call_by_slot[] = {0xff, 0x15}, branch_target[] = {0xf3, 0x0f, 0x1e, 0xfa};

static uint64_t word_at(memory_reader *read, const void *state, uint64_t address)
{
    uint64_t word;
    return read(state, address, &word, sizeof word) ? word : 0;
}

uint64_t cpu_callee(memory_reader *read, const void *state, uint64_t return_address)
{
    uint8_t call[6], entry[PLT_ENTRY_BYTES];
    if (!read(state, return_address - sizeof call, call, sizeof call))
        return 0;
    uint64_t target = return_address + (uint64_t)(int64_t)load_32(call + 2);
    if (!memcmp(call, call_by_slot, sizeof call_by_slot))
        return word_at(read, state, target);
    if (call[1] != CALL_RELATIVE || !read(state, target, entry, sizeof entry))
        return 0;
    size_t skip = memcmp(entry, branch_target, sizeof branch_target) ? 0 : sizeof branch_target;
    struct instruction first;
    bool is_plt = instruction_decode(entry + skip, sizeof entry - skip, target + skip, &first) &&
                  first.flow == FLOW_JUMP && first.rip_at;
    return is_plt ? word_at(read, state, first.target) : target;
}
