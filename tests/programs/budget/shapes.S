// Hot functions whose first instructions need each kind of gate. All keep the carry flag.
    .intel_syntax noprefix
    .text

.macro FUNCTION name, skip=0
    .balign 64
    .fill \skip, 1, 0xcc
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro END name
    ret
    .cfi_endproc
    .size \name, . - \name
.endm

.macro SAVE register
    push \register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset \register, 0
.endm

.macro RESTORE register
    pop \register
    .cfi_adjust_cfa_offset -8
    .cfi_restore \register
.endm

// The first byte's landing would be inside the program, so the gate comes after a push.
FUNCTION after_a_push
    SAVE rbx
    mov eax, 0x41000000
    lea rax, [rdi + rax]
    RESTORE rbx
END after_a_push

FUNCTION many_pushes
    SAVE r15
    SAVE r14
    SAVE rbp
    SAVE rbx
    mov rbx, rdi
    lea rax, [rbx + 2 * rbx + 1]
    RESTORE rbx
    RESTORE rbp
    RESTORE r14
    RESTORE r15
END many_pushes

FUNCTION only_a_jump
    mov esi, 1
    {disp32} jmp many_pushes
    .cfi_endproc
    .size only_a_jump, . - only_a_jump

FUNCTION starts_with_a_call
    call many_pushes
    lea rax, [rax + 5]
END starts_with_a_call

// Its red zone is in use where the tap is.
FUNCTION needs_a_tap
    mov eax, 0
    mov [rsp - 8], rdi
    not rax
    mov rax, [rsp - 8]
    bswap rax
END needs_a_tap

// No one store can put its first bytes back.
FUNCTION across_a_line, 62
    lea rax, [rdi + 8 * rdi + 0x1234567]
END across_a_line

FUNCTION reads_its_return
    mov rax, [rsp]
    nop
END reads_its_return

// uint64_t with_carry(uint64_t value, function): the function's result, plus a carry set before it.
FUNCTION with_carry
    SAVE rbx
    stc
    call rsi
    .globl with_carry_return
with_carry_return:
    adc rax, 0
    RESTORE rbx
END with_carry

    .section .note.GNU-stack, "", @progbits
