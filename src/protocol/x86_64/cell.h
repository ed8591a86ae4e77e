// A counting cell: where a function's calls go while they are counted and not traced. The monitor
// makes one when a function first gets too hot, in the room that follows its module's stub image.
//
//      0  lea  rsp, [rsp-128]
//      5  push rax
//      6  mov  al, N                         its first byte can make it a jump, to trace again
//      8  lahf; seto al; push rax
//     13  mov  rax, fs:[thread_self]
//     22  add  rax, [rax+CELL_TO_COUNTS]     a thread with no ring has 0 there, and no fuel
//     26  dec  qword [rax+CELL_FUEL]
//     30  js   no_fuel
//     32  inc  qword [rax+counter]
//     39  pop  rax; add al, 127; sahf
//     43  pop  rax
//     44  lea  rsp, [rsp+128]
//     52  body: a copy of the stub's, or a jump to it
//
// Like a stub it keeps every register, the flags and the red zone.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define CELL_TO_COUNTS 24 // in the agent's record of a thread
#define CELL_FUEL 32      // in that record too, and in the ring's counts
#define CELL_COUNTERS 64

#define CELL_SWITCH_AT 6
#define CELL_FLAGS_PUSHED_AT 13
#define CELL_NO_FUEL_FROM 32
#define CELL_FLAGS_POPPED_AT 40
#define CELL_POPPED_AT 44
#define CELL_BODY_AT 52

// `self_offset` leads from the thread pointer to thread_self; `no_fuel_at` is an offset in the
// cell.
static inline void cell_write_head(uint8_t head[CELL_BODY_AT], int32_t self_offset,
                                   uint32_t counter, unsigned no_fuel_at)
{
    // clang-format off
    static const uint8_t code[CELL_BODY_AT] = {
        0x48, 0x8d, 0x64, 0x24, 0x80,
        0x50,
        0xb0, 0,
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
    memcpy(head + 18, &self_offset, 4);
    head[CELL_NO_FUEL_FROM - 1] = (uint8_t)(no_fuel_at - CELL_NO_FUEL_FROM);
    memcpy(head + 35, &counter_offset, 4);
}
