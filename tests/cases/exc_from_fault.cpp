// what: a signal handler turns a fault in a function's first or second instruction into an
//   exception, which the function's caller or the function itself catches
// build: g++ -O2 -fnon-call-exceptions {src} -o {exe}
// build: g++ -O2 -fnon-call-exceptions {src} -o {exe} -static-libstdc++ -static-libgcc
// calls: load=100 load_after_push=100 load_or_default=100 on_fault=150
// exit: 0
#include "case.h"

#include <csignal>

static int value = 3;
static int *volatile pointers[] = {&value, nullptr};

FN void on_fault(int signal)
{
    throw signal;
}

FN int load(const int *pointer)
{
    return *pointer + 1000;
}

extern "C" int load_after_push(const int *);
ASM_FN(load_after_push, "push %rbx; .cfi_adjust_cfa_offset 8; .cfi_offset %rbx,-16\n"
                        "mov (%rdi),%ebx; mov %ebx,%eax\n"
                        "pop %rbx; .cfi_adjust_cfa_offset -8; .cfi_restore %rbx; ret");

FN int load_or_default(const int *pointer)
{
    try {
        return *pointer;
    } catch (int) {
        return -1;
    }
}

int main()
{
    struct sigaction action = {};
    action.sa_handler = on_fault;
    action.sa_flags = SA_NODEFER;
    sigaction(SIGSEGV, &action, nullptr);
    int (*const loaders[])(const int *) = {load, load_after_push, load_or_default};
    int sum = 0, caught = 0;
    for (auto loader : loaders) {
        for (int i = 0; i < 100; i++) {
            try {
                sum += loader(pointers[i % 2]);
            } catch (int) {
                caught++;
            }
        }
    }
    printf("sum=%d caught=%d\n", sum, caught);
    return !(sum == 50 * (1003 + 3 + 3 - 1) && caught == 100);
}
