// See order_front.h.
#include "agent/probe/x86_64/routine.inc"
#include "protocol/x86_64/stub.h"

#define CALL_BYTES (11 * 8 + STUB_RED_ZONE) // a struct call, less its return address

    .text

// The arguments are loaded back, so a watcher can change them.
ROUTINE cpu_order_front
    sub $CALL_BYTES, %rsp
    .cfi_adjust_cfa_offset CALL_BYTES
    mov %r9, 24(%rsp)
    mov %r8, 32(%rsp)
    mov %rdi, 48(%rsp)
    mov %rsi, 56(%rsp)
    mov %rdx, 64(%rsp)
    mov %rcx, 72(%rsp)
    mov %rax, 80(%rsp)
    mov %rsp, %rdi
    mov %r11, %rsi
    call order_route
    mov %rax, %r11
    mov 24(%rsp), %r9
    mov 32(%rsp), %r8
    mov 48(%rsp), %rdi
    mov 56(%rsp), %rsi
    mov 64(%rsp), %rdx
    mov 72(%rsp), %rcx
    mov 80(%rsp), %rax
    add $CALL_BYTES, %rsp
    .cfi_adjust_cfa_offset -CALL_BYTES
    jmp *%r11
END cpu_order_front

ROUTINE cpu_order_call_with
    mov %rsi, %r11
    mov 8(%rdi), %rsi
    mov 16(%rdi), %rdx
    mov 24(%rdi), %rcx
    mov 32(%rdi), %r8
    mov 40(%rdi), %r9
    mov (%rdi), %rdi
    jmp 1f
END cpu_order_call_with

ROUTINE cpu_order_call
    mov %rcx, %r11
1:  push %rax
    .cfi_adjust_cfa_offset 8
    call *%r11
    .globl cpu_order_return
    .hidden cpu_order_return
cpu_order_return:
    pop %rcx
    .cfi_adjust_cfa_offset -8
    ret
END cpu_order_call

    .section .note.GNU-stack, "", @progbits
