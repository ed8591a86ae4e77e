// Thunks catch returns without a shadow stack. There is one for each pair of call site and probed
// function. It drops the return address, calls the function's body with the stack exactly as the
// caller left it, puts the true address back and records the exit. It keeps no state, so longjmp,
// signal handlers and fibers that change threads need nothing special.
//
// All thunks are the same code under one FDE, which holds at every instruction and finds the true
// return address in the thunk's slot.
#include "agent/probe/x86_64/layout.h"
#include "protocol/x86_64/stub.h"

    .intel_syntax noprefix

#define CALL_AT 8    // offsets in a thunk
#define PUSHED_AT 20
#define DROP (STUB_RED_ZONE + 16)

#define OP_DEREF 0x06
#define OP_CONST1U 0x08
#define OP_CONST1S 0x09
#define OP_DUP 0x12
#define OP_AND 0x1a
#define OP_MUL 0x1e
#define OP_PLUS 0x22
#define OP_PLUS_UCONST 0x23
#define OP_GE 0x2a
#define OP_LT 0x2d
#define OP_LIT(n) (0x30 + n)
#define OP_RSP 0x77, 0
#define OP_PC 0x80, 0
#define OP_DEREF_SIZE 0x94
#define RSP_COLUMN 7
#define R11_COLUMN 11
#define PC_RELATIVE_SIGNED_4 0x1b
#define CFA_ADVANCE_4 0x04
#define CFA_DEF_EXPRESSION 0x0f
#define CFA_VAL_EXPRESSION 0x16

#define PC_IN_THUNK OP_PC, OP_LIT(31), OP_AND
// rsp + (before the first instruction ? DROP : 0) + (after the push ? 8 : 0)
#define CALLER_RSP OP_RSP, \
    PC_IN_THUNK, OP_LIT(CALL_AT), OP_LT, OP_CONST1U, DROP, OP_MUL, OP_PLUS, \
    PC_IN_THUNK, OP_LIT(PUSHED_AT), OP_GE, OP_LIT(8), OP_MUL, OP_PLUS
#define CALLER_RSP_BYTES 21
// Follows the displacement of the thunk's own push.
#define SLOT OP_PC, OP_CONST1S, 0xe0, OP_AND, OP_PLUS_UCONST, PUSHED_AT - 4, \
    OP_DUP, OP_DEREF_SIZE, 4, OP_PLUS, OP_PLUS_UCONST, 4
#define SLOT_BYTES 13

    .section .text.thunks, "ax", @progbits
    .balign 4096
    .globl thunk_code
    .hidden thunk_code
    .type thunk_code, @function
thunk_code:
    .set .Loffset, 0
    .rept THUNK_COUNT
    lea rsp, [rsp + DROP]
    call [rip + thunk_slots + .Loffset + SLOT_BODY]
    push [rip + thunk_slots + .Loffset + SLOT_RETURN]
    {disp32} jmp probe_leave
    .fill THUNK_BYTES - PUSHED_AT - 5, 1, 0xcc
    .set .Loffset, .Loffset + THUNK_BYTES
    .endr
    .size thunk_code, . - thunk_code

// libgcc tells frames apart by their CFA, and a thunk has no frame of its own. So libgcc must see a
// CFA that is off by one, and a separate rule for rsp. libunwind.so.8 ignores that rule and takes
// the CFA for rsp, so it must see the true one. One process can use both.
//
// The CIE therefore ends by advancing past all the thunks. libgcc and gdb keep that location, and
// so never reach the FDE's rule. Other unwinders start each FDE afresh, and apply it.
    .section .eh_frame, "a", @progbits
    .balign 8
.Lcie:
    .long .Lfde - .Lcie - 4, 0
    .byte 1
    .asciz "zR"
    .byte 1, 0x78 // the code and data factors
    .byte R11_COLUMN // holds the return address, because the rules themselves read rip
    .byte 1, PC_RELATIVE_SIGNED_4
    .byte CFA_DEF_EXPRESSION, CALLER_RSP_BYTES + 2, CALLER_RSP, OP_PLUS_UCONST, 1
    .byte CFA_VAL_EXPRESSION, RSP_COLUMN, CALLER_RSP_BYTES, CALLER_RSP
    .byte CFA_VAL_EXPRESSION, R11_COLUMN, SLOT_BYTES + 1, SLOT, OP_DEREF
    .byte CFA_ADVANCE_4
    .long THUNK_COUNT * THUNK_BYTES
    .balign 8, 0
.Lfde:
    .long .Lend - .Lfde - 4, .Lfde + 4 - .Lcie
    .long thunk_code - ., THUNK_COUNT * THUNK_BYTES
    .byte 0
    .byte CFA_DEF_EXPRESSION, CALLER_RSP_BYTES, CALLER_RSP
    .balign 8, 0
.Lend:

    .section .note.GNU-stack, "", @progbits
