// The probe's fast paths. They keep every register and the flags, since a compiler that sees a
// whole callee (-fipa-ra) relies on more than the ABI does.
//
// A write to the ring is a restartable sequence: if a signal or the scheduler interrupts it before
// its last store, the kernel diverts it to the slow path. A handler's own events, a handler that
// never returns and a fiber that resumes on another thread all leave the ring whole.
#include "agent/probe/x86_64/layout.h"
#include "agent/probe/x86_64/routine.inc"
#include "protocol/raw.h"
#include "protocol/x86_64/stub.h"

    .intel_syntax noprefix
    .text

#define RESTART_SIGNATURE 0x53053053 // the one that glibc registers
#define PREFETCH_BYTES 512
#define TARGET qword ptr [rsp - 8] // in probe_enter's own red zone
#define TAG [rsp-16]

.macro SAVE registers:vararg
    .irp register, \registers
    push \register
    .cfi_adjust_cfa_offset 8
    .endr
.endm

.macro RESTORE registers:vararg
    .irp register, \registers
    pop \register
    .cfi_adjust_cfa_offset -8
    .endr
.endm

.macro SAVE_FLAGS
    lahf
    seto al
    SAVE rax
.endm

.macro RESTORE_FLAGS
    RESTORE rax
    add al, 0x7f
    sahf
.endm

// Calls C on an aligned stack. The caller has saved rax, rcx, rdx, rsi, rdi and the flags. The
// first argument is the stack with the other registers pushed.
.macro CALL_C function
    SAVE r8, r9, r10, r11, rbx
    .cfi_rel_offset rbx, 0
    mov rdi, rsp
    mov rbx, rsp
    .cfi_def_cfa_register rbx
    and rsp, -16
    call \function
    mov rsp, rbx
    .cfi_def_cfa_register rsp
    RESTORE rbx
    .cfi_restore rbx
    RESTORE r11, r10, r9, r8
.endm

// Opens the sequence that ends at NAME_done and is diverted to NAME_divert. Uses rax and rcx.
.macro RESTARTABLE name
    .pushsection .data.rel.ro, "aw"
    .balign 32
\name\()_descriptor:
    .long 0, 0
    .quad \name\()_start, \name\()_done - \name\()_start, \name\()_divert
    .popsection
    mov rax, [rip + restart_pointer_offset]
    lea rcx, [rip + \name\()_descriptor]
    mov fs:[rax], rcx
\name\()_start:
.endm

.macro DIVERTED name
    .byte 0x0f, 0xb9, 0x3d // makes the signature the operand of a trapping instruction
    .long RESTART_SIGNATURE
\name\()_divert:
.endm

// Appends one event. Uses rax, rcx, rdx and rsi. An entry has its tag on the stack and has saved the
// flags; a return leaves them alone.
.macro RECORD name, is_entry, entry_rsp
    RESTARTABLE \name
    mov rcx, [rip + thread_self@gottpoff]
    mov rcx, fs:[rcx]
    mov rcx, [rcx]
    jrcxz \name\()_divert
    mov rsi, rcx
    mov rcx, [rsi + CURSOR_OFFSET]
    jrcxz \name\()_divert
    mov rax, [rsi + CURSOR_BLOCK_END]
    lea rcx, [rcx + rax]
    rdtsc
    mov [rcx], eax
    lea rax, [rsp + \entry_rsp]
    mov [rcx + 8], rax
    mov [rcx + 14], dx
.if \is_entry
    mov eax, TAG
    mov [rcx + 4], eax
    prefetchw [rcx + PREFETCH_BYTES] // the monitor read this line last, on another core
    add qword ptr [rsi + CURSOR_OFFSET], RAW_SLOT_BYTES
.else
    mov dword ptr [rcx + 4], RAW_LEAVE << RAW_KIND_SHIFT
    mov rax, [rsi + CURSOR_OFFSET]
    lea rax, [rax + RAW_SLOT_BYTES]
    mov [rsi + CURSOR_OFFSET], rax
.endif
\name\()_done:
.endm

// A stub arrives with its resume address in rax, and the program's rax on top of the stack.
.macro FROM_STUB
    .cfi_def_cfa_offset STUB_RED_ZONE + 16
    SAVE rcx, rdx, rsi, rdi
    mov rdi, rax
    SAVE_FLAGS
.endm
#define ENTRY_RSP (6 * 8 + STUB_RED_ZONE)

// Goes on at the address in rdi, with the stack as the stub left it.
.macro TO_TARGET
    RESTORE_FLAGS
    mov rax, [rsp + 32]
    mov [rsp + 32], rdi
    RESTORE rdi, rsi, rdx, rcx
    jmp [rsp]
.endm

ROUTINE probe_enter
    FROM_STUB
    mov rax, [rsp + ENTRY_RSP]
    mov esi, [rdi + STUB_TAG_FROM_RESUME]
    lea ecx, [rax + 2 * rdi]
    imul ecx, ecx, THUNK_HASH
    shr ecx, 32 - THUNK_BUCKET_BITS
    lea rdx, [rip + thunk_buckets]
    mov ecx, [rdx + 4 * rcx]
    lea rdx, [rip + thunk_slots]
.Lcompare:
    cmp rax, [rdx + rcx + SLOT_RETURN]
    jne .Lother
    cmp rdi, [rdx + rcx + SLOT_RESUME]
    jne .Lother
    lea rdx, [rip + thunk_code]
    add rcx, rdx
.Lrecord:
    mov TARGET, rcx
    mov TAG, esi
    RECORD .Lenter, 1, ENTRY_RSP
    mov rdi, TARGET
    .cfi_remember_state
    TO_TARGET
    .cfi_restore_state
    DIVERTED .Lenter
    jmp .Lslowly
.Lother:
    mov ecx, [rdx + rcx + SLOT_NEXT]
    test ecx, ecx
    jnz .Lcompare
    // A return address in a thunk means a tail call, whose return that thunk will catch.
    lea rdx, [rip + thunk_code]
    sub rax, rdx
    cmp rax, THUNK_COUNT * THUNK_BYTES
    jae .Lslowly
    or esi, RAW_TAIL << RAW_KIND_SHIFT
    mov rcx, rdi
    jmp .Lrecord
END probe_enter

ROUTINE probe_enter_slow
    FROM_STUB
.Lslowly:
    mov rsi, rdi
    CALL_C probe_decide
    mov rdi, rax
    TO_TARGET
END probe_enter_slow

// Stands in for probe_enter once measuring has ended.
ROUTINE probe_bypass
    .cfi_def_cfa_offset STUB_RED_ZONE + 16
    mov [rsp - 8], rax
    mov rax, [rsp]
    jmp [rsp - 8]
END probe_bypass

// A thunk jumps here with the true return address on top of the stack.
ROUTINE probe_leave
    SAVE rax, rcx, rdx, rsi
    RECORD .Lleave, 0, 32
.Lreturn:
    .cfi_remember_state
    RESTORE rsi, rdx, rcx, rax
    ret
    .cfi_restore_state
    DIVERTED .Lleave
    lea rsi, [rsp + 32]
    SAVE rdi
    SAVE_FLAGS
    CALL_C probe_left
    RESTORE_FLAGS
    RESTORE rdi
    jmp .Lreturn
END probe_leave

// Under --counters, probe_leave starts with a jump to here.
ROUTINE probe_leave_slow
    SAVE rax, rcx, rdx, rsi
    jmp .Lleave_divert
END probe_leave_slow

// bool cpu_set_stepping(bool on)
#define TRAP_FLAG_BIT 8
ROUTINE cpu_set_stepping
    pushfq
    .cfi_adjust_cfa_offset 8
    btr qword ptr [rsp], TRAP_FLAG_BIT
    setc al
    or [rsp + TRAP_FLAG_BIT / 8], dil
    popfq
    .cfi_adjust_cfa_offset -8
    ret
END cpu_set_stepping

// void cpu_ring_put(const union raw_slot *slots, unsigned count)
ROUTINE cpu_ring_put
    mov edx, esi
    shl edx, 4
    jz 2f
    RESTARTABLE .Lput
    mov rcx, [rip + thread_self@gottpoff]
    mov rcx, fs:[rcx]
    mov r8, [rcx]
    test r8, r8
    jz .Lput_divert
    mov r9, [r8 + CURSOR_OFFSET]
    mov r10, [r8 + CURSOR_BLOCK_END]
    add r10, r9
    add r9, rdx
    jg .Lput_divert
    prefetchw [r10 + PREFETCH_BYTES]
    prefetchw [r10 + PREFETCH_BYTES + 64]
1:  mov rax, [rdi + rdx - 16]
    mov r11, [rdi + rdx - 8]
    mov [r10 + rdx - 16], rax
    mov [r10 + rdx - 8], r11
    sub edx, RAW_SLOT_BYTES
    jnz 1b
    mov [r8 + CURSOR_OFFSET], r9
.Lput_done:
2:  ret
    DIVERTED .Lput
    jmp ring_put_slowly
END cpu_ring_put

// void cpu_ring_put_pair(union raw_slot event, uint64_t word)
ROUTINE cpu_ring_put_pair
    RESTARTABLE .Lpair
    mov rcx, [rip + thread_self@gottpoff]
    mov rcx, fs:[rcx]
    mov r8, [rcx]
    test r8, r8
    jz .Lpair_divert
    mov r9, [r8 + CURSOR_OFFSET]
    mov r10, [r8 + CURSOR_BLOCK_END]
    add r10, r9
    add r9, 2 * RAW_SLOT_BYTES
    jg .Lpair_divert
    mov [r10], rdi
    mov [r10 + 8], rsi
    mov [r10 + 16], rdx
    mov qword ptr [r10 + 24], 0
    mov [r8 + CURSOR_OFFSET], r9
.Lpair_done:
    ret
    DIVERTED .Lpair
    SAVE 0, 0, rdx, rsi, rdi
    mov rdi, rsp
    mov esi, 2
    call ring_put_slowly
    add rsp, 5 * 8
    .cfi_adjust_cfa_offset -5 * 8
    ret
END cpu_ring_put_pair

    .section .note.GNU-stack, "", @progbits
