// A cell: where a function's calls go once the budget has limited it. The monitor makes one when
// the function first gets too hot, in the room just below its module's stub image.
//
//      0  lea  rsp, [rsp-128]
//      5  push rax
//      6  mov  al, N                        one byte turns this into a jump to `traced`
//      8  lahf; seto al; push rax
//     13  mov  rax, fs:[thread_self]
//     22  add  rax, [rax+CELL_TO_COUNTS]    a thread with no ring has 0 there, and no fuel
//     26  dec  qword [rax+CELL_FUEL]
//     30  js   slowly
//     32  inc  qword [rax+counter]
//     39  pop  rax; add al, 127; sahf
//     43  pop  rax
//     44  lea  rsp, [rsp+128]
//     52  body: a copy of the stub's, or a jump to it
//     92  slowly: pop rax; add al, 127; sahf; then as a stub from STUB_PUSHED_AT on, up to its body
//    121  jmp  body
//    123  traced: jmp to STUB_PUSHED_AT in the stub
//
// Like a stub it keeps every register, the flags and the red zone. That of a function which reads
// its return address jumps from 13 to a test after the body, which goes slowly if that address is a
// thunk's.
//
// A wrapper has three cells. The first is a fork: a short jump, whose displacement chooses between
// the wrapper and the two cells below. Those count, and go on to the function or to the wrapper.
//
// A tap is a cell for one instruction further into the function, which is its body. It cannot
// trace; at 123 it has a call, never made, to the place that its head stands for.
#pragma once

#include "protocol/x86_64/stub.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

#define CELL_BYTES 128

#define CELL_TO_COUNTS 24 // in the agent's record of a thread
#define CELL_FUEL 32      // in that record too, and in the ring's counts
#define CELL_COUNTERS 64
#define CELL_THUNKS_BITS 22 // the size of all thunks

#define CELL_SWITCH_AT 6
#define CELL_COUNTS 0xb0 // the two values of that byte
#define CELL_TRACES 0xeb
#define CELL_SELF_AT 13
#define CELL_SELF_END 22
#define CELL_NO_FUEL_FROM 32
#define CELL_FLAGS_POPPED_AT 40
#define CELL_POPPED_AT 44
#define CELL_BODY_AT 52
#define CELL_GUARD_AT 57
#define CELL_SLOWLY_AT 92
#define CELL_RESUME_AT 113
#define CELL_RESUMED_AT 121
#define CELL_TRACED_AT 123
#define CELL_JUMP 0xe9
#define CELL_FORK_WAY_BYTES 8
#define CELL_TRAP 0xcc
#define CELL_TAP_MARK 0xe8

// `self_offset` leads from the thread pointer to thread_self; `no_fuel_at` is an offset in the
// cell.
static inline void cell_write_head(uint8_t head[CELL_BODY_AT], int32_t self_offset,
                                   uint32_t counter, unsigned no_fuel_at)
{
    // clang-format off
    static const uint8_t code[CELL_BODY_AT] = {
        0x48, 0x8d, 0x64, 0x24, 0x80,
        0x50,
        CELL_COUNTS, CELL_TRACED_AT - CELL_SWITCH_AT - 2,
        0x9f, 0x0f, 0x90, 0xc0, 0x50,
        0x64, 0x48, 0x8b, 0x04, 0x25, 0, 0, 0, 0,
        0x48, 0x03, 0x40, CELL_TO_COUNTS,
        0x48, 0xff, 0x48, CELL_FUEL,
        0x78, 0,
        0x48, 0xff, 0x80, 0, 0, 0, 0,
        0x58, 0x04, 0x7f, 0x9e,
        0x58,
        0x48, 0x8d, 0xa4, 0x24, 0x80, 0, 0, 0,
    };
    // clang-format on
    uint32_t counter_offset = CELL_COUNTERS + 8 * counter;
    memcpy(head, code, sizeof code);
    memcpy(head + CELL_SELF_END - 4, &self_offset, 4);
    head[CELL_NO_FUEL_FROM - 1] = (uint8_t)(no_fuel_at - CELL_NO_FUEL_FROM);
    memcpy(head + CELL_NO_FUEL_FROM + 3, &counter_offset, 4);
}

// Whether the cell that holds the address is that of a function which reads its return address.
static inline bool cell_guards(uintptr_t address)
{
    return ((const uint8_t *)(address - address % CELL_BYTES))[CELL_SELF_AT] == CELL_TRACES;
}

// For unwinding: an address in a cell stands for one in a stub's body, or for a tap in the module,
// with the stack this much lower.
struct cell_place {
    uintptr_t address;
    unsigned depth;
    bool in_module;
};

static inline uintptr_t cell_target(uintptr_t jump)
{
    int32_t distance;
    memcpy(&distance, (const char *)jump + 1, sizeof distance);
    return jump + 1 + sizeof distance + distance;
}

static inline unsigned cell_depth(unsigned at)
{
    if (at < STUB_PUSH_AT || at == CELL_RESUMED_AT)
        return 0;
    if (at == STUB_PUSH_AT || at == CELL_POPPED_AT)
        return STUB_RED_ZONE;
    bool has_flags = at >= CELL_SELF_AT && at <= CELL_SLOWLY_AT &&
                     (at < CELL_FLAGS_POPPED_AT || at > CELL_BODY_AT);
    return STUB_RED_ZONE + (has_flags ? 16 : 8);
}

static inline struct cell_place cell_locate(uintptr_t pc)
{
    unsigned at = pc % CELL_BYTES;
    uintptr_t last = pc - at + CELL_TRACED_AT, place = cell_target(last);
    bool is_tap = *(const uint8_t *)last == CELL_TAP_MARK;
    if (!is_tap)
        place += STUB_BODY_AT - STUB_PUSHED_AT;
    if (at < CELL_BODY_AT && *(const uint8_t *)(pc - at + CELL_SWITCH_AT) == CELL_TRAP)
        return (struct cell_place){place, 0, false}; // a fork
    if (at < CELL_BODY_AT || at >= CELL_SLOWLY_AT || (cell_guards(pc) && at >= CELL_GUARD_AT))
        return (struct cell_place){place, cell_depth(at), is_tap};
    if (!is_tap)
        return (struct cell_place){place + at - CELL_BODY_AT, 0, false};
    return (struct cell_place){at == CELL_BODY_AT ? place : cell_target(pc), 0, true};
}

// A landing may start with lea rsp, [rsp+N]. Then it jumps to a cell, directly or through the word
// that follows the jump.
#define LANDING_RAISES 0x48
#define LANDING_JUMP_AT 5
#define LANDING_WORD_AT 6
#define LANDING_MAX_BYTES (LANDING_JUMP_AT + LANDING_WORD_AT + 8)

// For unwinding: the cell that a thread at `pc` is on its way to, and how much lower its stack is.
static inline uintptr_t landing_locate(uintptr_t pc, unsigned *depth)
{
    const uint8_t *code = (const uint8_t *)pc;
    *depth = *code == LANDING_RAISES ? code[LANDING_JUMP_AT - 1] : 0;
    code += *code == LANDING_RAISES ? LANDING_JUMP_AT : 0;
    uintptr_t cell = 0;
    if (*code == CELL_JUMP)
        cell = cell_target((uintptr_t)code);
    else if (*code == 0xff)
        memcpy(&cell, code + LANDING_WORD_AT, sizeof cell);
    return cell;
}
