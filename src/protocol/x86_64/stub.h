// The layout of a stub image: the code that one module's patched functions jump to. The planner
// builds it, and the agent maps it within reach of the module. Assembly includes this too.
//
//     slots       8 bytes each, filled by the agent
//     stubs       each on a 16-byte boundary
//     unwind rows
//
// A probe's or a watcher's stub:             A wrapper's stub:
//      0  lea  rsp, [rsp-128]                     0  jmp [its slot]
//      5  push rax                                6  body
//      6  lea  rax, [resume]
//     13  jmp  [slot]
//     19  .long tag
//     23  resume: lea rsp, [rsp+136]
//     31  body: the moved instructions, then a jump back
//
// The stub steps over the red zone, because the cold part of a leaf function can look like a
// function of its own.
#pragma once

#define STUB_RED_ZONE 128
#define STUB_PUSH_AT 5
#define STUB_PUSHED_AT 6
#define STUB_RESUME_AT 23
#define STUB_BODY_AT 31
#define STUB_TAG_FROM_RESUME (-4)
#define STUB_BODY_FROM_RESUME (STUB_BODY_AT - STUB_RESUME_AT)

#define STUB_SLOT_TRACED 0 // probes that catch the return
#define STUB_SLOT_SLOW 1   // every other probe, and watchers
#define STUB_FIRST_WRAPPER_SLOT 2

// The kind in a tag, beside the raw kinds RAW_ENTER and RAW_UNTIMED.
#define STUB_TAG_COUNT 0xfd // a cell's; id: its counter
#define STUB_TAG_GUARD 0xfe // records nothing, but undoes a thunk before the function can see it
#define STUB_TAG_WATCH 0xff // id: the hook

#ifndef __ASSEMBLER__
#include <stdint.h>

enum stub_row_shape {
    STUB_ROW_PLAIN,    // the stack is as it would be at `origin`
    STUB_ROW_PUSHED,   // 8 bytes lower: the middle of an emulated call
    STUB_ROW_PROLOGUE, // the first STUB_BODY_AT bytes of a probe's stub
};

// From `offset` up to the next row, the image stands for the instruction at `origin`. Rows are
// sorted. They let an unwinder pass through a stub that a signal interrupted.
struct stub_row {
    uint32_t offset : 30;
    uint32_t shape : 2;
    int32_t origin; // relative to the start of the image
};
#endif
