// Times a call that is counted as in a window, against a plain one. On a shared core that cost moves
// by half from one millisecond to the next, so it is measured on the thread and at the moment that a
// count is corrected for it.
#include "agent/probe/x86_64/routine.inc"
#include "protocol/x86_64/stub.h"

    .intel_syntax noprefix
    .text

// Signals are blocked meanwhile, so no unwinder needs true rules for these.
//
// A loop of edi calls, placed `skip` bytes into a line. rsi points at 0, two counts and itself.
.macro LOOP name, counted, skip
ROUTINE \name
    .nops \skip
1:  call 2f
    dec edi
    jnz 1b
    ret
    .balign 64
    .nops 64 + \skip
.if \counted
2:  {disp32} jmp 4f
    .nops 5
3:  lea rax, [rax + 2 * rdi]
    ret
    .balign 128
4:  {disp32} jmp 5f
    .balign 128
5:  lea rsp, [rsp - STUB_RED_ZONE] // as a cell does it (protocol/x86_64/cell.h)
    push rax
    mov al, 0
    lahf
    seto al
    push rax
    .byte 0x3e, 0x3e // prefixes that do nothing, so that each instruction is as long as there
    {disp32} mov rax, [rsi + 24]
    {disp8} add rax, [rax]
    dec qword ptr [rax + 8]
    jz 6f
    {disp32} inc qword ptr [rax + 16]
6:  pop rax
    add al, 0x7f
    sahf
    pop rax
    lea rsp, [rsp + STUB_RED_ZONE]
    movabs rax, 1 << 32
    {disp32} jmp 3b
.else
2:  movabs rax, 1 << 32
    lea rax, [rax + 2 * rdi]
    ret
.endif
END \name
.endm

    LOOP gauge_plain_0, 0, 0
    LOOP gauge_counted_0, 1, 0
    LOOP gauge_plain_1, 0, 32
    LOOP gauge_counted_1, 1, 32

    .section .note.GNU-stack, "", @progbits
