#pragma once

#include "agent/probe/x86_64/layout.h"
#include "protocol/raw.h"
#include "protocol/x86_64/stub.h"

#include <stdbool.h>
#include <stdint.h>

static inline uint64_t cpu_cycles(void)
{
    return __builtin_ia32_rdtsc();
}

static inline long cpu_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

#define cpu_call_frame() ((uintptr_t)__builtin_frame_address(0) + sizeof(void *))

// The numbers that unwind tables give the frame pointer and the stack pointer.
#define CPU_DWARF_FP 6
#define CPU_DWARF_SP 7

struct cpu_frame {
    uintptr_t pc, sp, fp;
};

// As they will be on return from the function that gave this cpu_call_frame().
static inline struct cpu_frame cpu_frame_of_caller(uintptr_t call_frame)
{
    const uintptr_t *words = (const uintptr_t *)call_frame;
    return (struct cpu_frame){words[0], (uintptr_t)&words[1], words[-1]};
}

static inline uintptr_t cpu_return_address_below(uintptr_t callers_sp)
{
    return ((const uintptr_t *)callers_sp)[-1];
}

static inline uintptr_t cpu_thread_handle(void)
{
    return (uintptr_t)__builtin_thread_pointer();
}

// Whether the call before this return address names its target, itself or through a slot of its
// module, and so is no callback.
static inline bool cpu_call_is_direct(uintptr_t return_address)
{
    const uint8_t *end = (const uint8_t *)return_address;
    return end[-5] == 0xe8 || (end[-6] == 0xff && end[-5] == 0x15);
}

// One step for a signal handler, but not for another CPU, which spares it a locked cycle.
static inline bool cpu_set_if_null(void **pointer, void *value)
{
    void *expected = 0;
    bool was_null;
    __asm__ volatile("cmpxchg %3, %1"
                     : "=@ccz"(was_null), "+m"(*pointer), "+a"(expected)
                     : "r"(value)
                     : "memory");
    return was_null;
}

// For a wrapper whose first two floating-point arguments are still in their registers.
static inline void cpu_call_keeping_floats(void (*function)(void))
{
    uint64_t saved[4];
    __asm__ volatile("movups %%xmm0, (%0); movups %%xmm1, 16(%0)" : : "r"(saved) : "memory");
    function();
    __asm__ volatile("movups (%0), %%xmm0; movups 16(%0), %%xmm1" : : "r"(saved) : "memory");
}

// Sets the trap flag, and returns what it was.
bool cpu_set_stepping(bool on);

void cpu_ring_put(const union raw_slot *slots, unsigned count);
// An event and the one word that follows it.
void cpu_ring_put_pair(union raw_slot event, uint64_t word);

extern const char thunk_code[] __attribute__((visibility("hidden")));

static inline bool thunk_holds(uintptr_t address)
{
    return address - (uintptr_t)thunk_code < THUNK_COUNT * THUNK_BYTES;
}

// The stack as the slow entry leaves it, lowest address first.
struct call {
    uint64_t rbx, r11, r10, r9, r8;
    uint64_t flags, rdi, rsi, rdx, rcx, rax;
    uint8_t red_zone[STUB_RED_ZONE];
    uintptr_t return_address;
};

static inline uint64_t call_argument(const struct call *call, unsigned index)
{
    const uint64_t arguments[] = {call->rdi, call->rsi, call->rdx, call->rcx, call->r8, call->r9};
    return arguments[index];
}

// Where a longjmp to this buffer will make its next call: what cpu_call_frame() would be there.
// glibc keeps the stack pointer in the seventh word, scrambled with the thread's pointer guard.
static inline uintptr_t cpu_jump_frame(const uint64_t *buffer)
{
    uint64_t guard = ((const uint64_t *)cpu_thread_handle())[6];
    return ((buffer[6] >> 17 | buffer[6] << 47) ^ guard) - sizeof(void *);
}
