// The four routines that a compiler may call on its own. These leave the vector registers alone.
#include "agent/probe/x86_64/routine.inc"

    .intel_syntax noprefix
    .text

ROUTINE memcpy
    mov rax, rdi
    mov rcx, rdx
    rep movsb
    ret
END memcpy

ROUTINE memset
    mov r8, rdi
    mov eax, esi
    mov rcx, rdx
    rep stosb
    mov rax, r8
    ret
END memset

ROUTINE memcmp
    xor eax, eax
    xor ecx, ecx
1:  cmp rcx, rdx
    je 2f
    movzx eax, byte ptr [rdi + rcx]
    movzx r8d, byte ptr [rsi + rcx]
    inc rcx
    sub eax, r8d
    jz 1b
2:  ret
END memcmp

ROUTINE strlen
    mov rax, -1
1:  inc rax
    cmp byte ptr [rdi + rax], 0
    jne 1b
    ret
END strlen

    .section .note.GNU-stack, "", @progbits
