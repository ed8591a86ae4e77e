// The code that a borrowed thread runs (protocol/x86_64/visit.h).
#include "protocol/x86_64/visit.h"

#include <sys/syscall.h>

    .intel_syntax noprefix

#define STACK_BYTES (256 << 10)
#define VECTOR_BYTES (16 << 10)
#define VECTOR_PARTS 0x800e7 // all that compiled code may change: x87, SSE, AVX, AVX-512 and APX
#define READ_WRITE 3
#define PRIVATE_STACK 0x20022
#define SIG_SETMASK 2
#define RTLD_NOW 2

.macro SET_MASK at
    mov eax, SYS_rt_sigprocmask
    mov edi, SIG_SETMASK
    lea rsi, [rbx + \at]
    xor edx, edx
    mov r10d, 8
    syscall
.endm

// The monitor copies this into a process that has no agent yet, so it refers to nothing outside.
    .section VISIT_SECTION, "ax", @progbits
    .globl weft_agent_visit
    .type weft_agent_visit, @function
weft_agent_visit:
.Lstart:
    jmp .Lbegin
    .short .Llingers - .Lstart, .Lreturns - .Lstart
.Lbegin:
    mov rbx, rsp
    SET_MASK VISIT_BLOCKED
    // The thread's own stack may be a fiber's, with no room for the loader.
    mov eax, SYS_mmap
    xor edi, edi
    mov esi, STACK_BYTES
    mov dl, READ_WRITE
    mov r10d, PRIVATE_STACK
    or r8, -1
    xor r9d, r9d
    syscall
    test rax, rax
    js .Lover
    lea rsp, [rax + STACK_BYTES - VECTOR_BYTES]
    mov ebp, VECTOR_PARTS
    mov eax, ebp
    xor edx, edx
    xsave64 [rsp]

    call [rbx + VISIT_FIND_ERRNO]
    mov r12, rax
    mov r14d, [rax]
    add rax, [rbx + VISIT_TO_ERROR]
    mov r13, rax
    xor r15d, r15d
    xchg r15, [rax]

    mov byte ptr [rbx + VISIT_RESULT], VISIT_BUSY
    mov rdi, [rbx + VISIT_LOCK]
    call [rbx + VISIT_TRY_LOCK]
    test eax, eax
    jnz 1f
    lea rdi, [rbx + VISIT_TEXT]
    mov esi, RTLD_NOW
    call [rbx + VISIT_FUNCTION]
    mov [rbx + VISIT_RESULT], rax
    mov rdi, [rbx + VISIT_LOCK]
    call [rbx + VISIT_UNLOCK]
    call [rbx + VISIT_EXPLAIN]
    mov [rbx + VISIT_REASON], rax

1:  mov [r13], r15
    mov [r12], r14d
    mov eax, ebp
    xor edx, edx
    xrstor64 [rsp]
    lea rdi, [rsp + VECTOR_BYTES - STACK_BYTES]
    mov rsp, rbx
    mov eax, SYS_munmap
    mov esi, STACK_BYTES
    syscall

    // Only the monitor can put the thread back inside its system call, where a signal that came
    // meanwhile must find it. ppoll leaves the kernel's note of an interrupted sleep alone.
.Lover:
    inc dword ptr [rbx + VISIT_IS_OVER]
.Llingers:
    mov eax, SYS_ppoll
    xor edi, edi
    xor esi, esi
    lea rdx, [rbx + VISIT_LINGER]
    xor r10d, r10d
    syscall
.Lreturns:
    SET_MASK VISIT_MASK
    add rsp, VISIT_REGISTERS
    .irp register, r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi
    pop \register
    .endr
    iretq
    .size weft_agent_visit, . - weft_agent_visit

    .text

// Returns what both parts of the transfer moved, as if they had been one call.
    .globl weft_agent_sequel
    .type weft_agent_sequel, @function
weft_agent_sequel:
    .cfi_startproc
    .cfi_def_cfa_offset SEQUEL_BYTES
    .cfi_offset rip, SEQUEL_RETURN_AT - SEQUEL_BYTES
    syscall
    pop rcx
    .cfi_adjust_cfa_offset -8
    add rax, rcx
    cmp rax, rcx
    cmovl rax, rcx
    .irp register, rsi, rdx, r10, r8, r9
    pop \register
    .cfi_adjust_cfa_offset -8
    .endr
    popfq
    .cfi_adjust_cfa_offset -8
    ret SEQUEL_BYTES - SEQUEL_RETURN_AT - 8
    .cfi_endproc
    .size weft_agent_sequel, . - weft_agent_sequel

// void weft_agent_nap(const struct timespec *)
    .balign NAP_BYTES
    .globl weft_agent_nap
    .protected weft_agent_nap
    .type weft_agent_nap, @function
weft_agent_nap:
    .cfi_startproc
    mov eax, SYS_nanosleep
    xor esi, esi
    syscall
    ret
    .cfi_endproc
    .size weft_agent_nap, . - weft_agent_nap
    .balign NAP_BYTES

    .section .note.GNU-stack, "", @progbits
