// what: coroutines switch stacks in assembly, by `ret` and by popping the return address, suspend
//   inside nested calls, and are dropped with their frames still live
// build: gcc -O2 {src} -o {exe}
// calls: body=16 step=1600 suspend=1600 leaf=1584 switch_by_ret=1600 switch_by_jump=1600
// exit: 0
#include "case.h"

#include <sys/mman.h>

#define STACK_BYTES (16 << 10)
#define SWAP                                                                       \
    ".irp r,rbp,rbx,r12,r13,r14,r15; push %\\r; .cfi_adjust_cfa_offset 8; .endr\n" \
    "mov %rsp,(%rdi); mov %rsi,%rsp\n"                                             \
    ".irp r,r15,r14,r13,r12,rbx,rbp; pop %\\r; .cfi_adjust_cfa_offset -8; .endr\n"

typedef void switch_fn(void **save, void *resume);
switch_fn switch_by_ret, switch_by_jump;
ASM_FN(switch_by_ret, SWAP "ret");
ASM_FN(switch_by_jump, SWAP "pop %r8; .cfi_adjust_cfa_offset -8; .cfi_register %rip,%r8; jmp *%r8");

static switch_fn *switch_stack;
static void *scheduler, *fibers[8];
static volatile long current, total, resumed;

FN void leaf(int n)
{
    total += n;
}

FN void suspend(void)
{
    switch_stack(&fibers[current], scheduler);
    resumed++;
}

FN int step(int i)
{
    suspend();
    leaf(i);
    return i + 1;
}

FN void body(void)
{
    for (int i = 0;;)
        i = step(i);
}

static void run_fibers(switch_fn *how)
{
    size_t bytes = COUNT(fibers) * STACK_BYTES;
    char *stacks = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(stacks != MAP_FAILED);
    switch_stack = how;
    for (int i = 0; i < COUNT(fibers); i++) {
        void **top = (void **)(stacks + (i + 1) * STACK_BYTES);
        top[-2] = body; // with a null return address above it, and six saved registers below
        fibers[i] = top - 8;
    }
    for (int round = 0; round < 100; round++)
        for (current = 0; current < COUNT(fibers); current++)
            switch_stack(&scheduler, fibers[current]);
    munmap(stacks, bytes);
}

int main(void)
{
    run_fibers(switch_by_ret);
    run_fibers(switch_by_jump);
    printf("total=%ld resumed=%ld\n", total, resumed);
    return !(total == 16 * (98 * 99 / 2) && resumed == 1584);
}
