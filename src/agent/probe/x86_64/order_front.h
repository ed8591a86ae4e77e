#pragma once

// Defines `name`, which calls order_route() with the registers and the link, and then jumps to
// what that returns.
#define ORDER_FRONT(name, link)                                      \
    static __attribute__((naked)) void name(void)                    \
    {                                                                \
        __asm__("lea " #link "(%rip), %r11\n\tjmp cpu_order_front"); \
    }

// Calls `function`, which returns to cpu_order_return.
long cpu_order_call(unsigned long a, unsigned long b, unsigned long c, void *function);
#define CPU_ORDER_WORDS 6 // the arguments that go in registers
long cpu_order_call_with(const long words[CPU_ORDER_WORDS], void *function);
extern const char cpu_order_return[] __attribute__((visibility("hidden")));

// For a variadic function, which has to save the registers of floating-point arguments.
#define CPU_VARIADIC __attribute__((target("sse2")))

static inline void cpu_relax(void)
{
    __asm__ volatile("pause");
}
