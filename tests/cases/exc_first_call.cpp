// what: an exception passes through, or is caught at, a call that starts in a function's first five
//   bytes
// build: g++ -O2 {src} -o {exe}
// build: g++ -Os {src} -o {exe} -static-libstdc++ -static-libgcc
// build: g++ -O2 {src} -o {exe} -Wl,--no-as-needed -l:libunwind.so.8
// build: clang++ -O2 {src} -o {exe} -Wl,--no-as-needed -l:libunwind.so.1
// calls: thrower=500 direct=100 indirect=100 through_memory=100 catcher=100 cleaner=100
// exit: 0
#include "case.h"

typedef void step_fn(int);
static volatile int cleaned;

FN void thrower(int i)
{
    if (i % 2)
        throw i;
}

extern "C" void direct(int), indirect(int, step_fn *), through_memory(int, step_fn **);
#define AROUND(call)                                  \
    "push %rax; .cfi_adjust_cfa_offset 8\n" call "\n" \
    "pop %rax; .cfi_adjust_cfa_offset -8; ret"
ASM_FN(direct, AROUND("call thrower"));
ASM_FN(indirect, AROUND("call *%rsi; nop; nop")); // returns to the function's fourth byte
ASM_FN(through_memory, AROUND("call *0x100(%rsi)"));

FN int catcher(int i)
{
    try {
        thrower(i);
    } catch (int) {
        return 1;
    }
    return 0;
}

FN void cleaner(int i)
{
    struct Guard {
        ~Guard()
        {
            cleaned = cleaned + 1;
        }
    } guard;

    thrower(i);
}

template <typename Call> static int throws(Call call)
{
    try {
        call();
    } catch (int) {
        return 1;
    }
    return 0;
}

int main()
{
    step_fn *table[33] = {};
    table[32] = thrower;
    int caught = 0;
    for (int i = 0; i < 100; i++) {
        caught += throws([&] { direct(i); });
        caught += throws([&] { indirect(i, thrower); });
        caught += throws([&] { through_memory(i, table); });
        caught += throws([&] { cleaner(i); });
        caught += catcher(i);
    }
    printf("caught=%d cleaned=%d\n", caught, cleaned);
    return !(caught == 250 && cleaned == 100);
}
