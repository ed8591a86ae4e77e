// Finds a use of an address in code, by its bytes and without decoding.
#include "binary/cpu.h"

#include <string.h>

#define OPCODE_CALL 0xe8
#define OPCODE_JUMP 0xe9
#define OPCODE_LEA 0x8d
#define OPCODE_MOVE_IMMEDIATE 0xb8 // plus the register
#define MODRM_RIP_MASK 0xc7
#define MODRM_RIP 0x05

bool cpu_refers_to(struct cursor code, uint64_t address, uint64_t target)
{
    int32_t operand;
    for (size_t at = 1; at + sizeof operand <= cursor_left(&code); at++) {
        memcpy(&operand, code.at + at, sizeof operand);
        uint8_t before = code.at[at - 1];
        if ((uint32_t)operand == target && (before & ~7) == OPCODE_MOVE_IMMEDIATE)
            return true;
        if (address + at + sizeof operand + (uint64_t)(int64_t)operand != target)
            continue;
        if (before == OPCODE_CALL || before == OPCODE_JUMP ||
            (at > 1 && code.at[at - 2] == OPCODE_LEA && (before & MODRM_RIP_MASK) == MODRM_RIP))
            return true;
    }
    return false;
}
