// Calls two functions of a single byte: one has padding after it, the other only more code.
#include "../../cases/case.h"

void padded(void), hemmed_in(void), neighbour(void);
ASM_FN(padded, "ret");
__asm__(".fill 15,1,0xcc");
ASM_FN(before, ".rept 100; inc %rax; .endr; ret");
ASM_FN(hemmed_in, "ret");
ASM_FN(neighbour, ".rept 100; dec %rax; .endr; ret");

int main(void)
{
    padded();
    hemmed_in();
    neighbour();
    puts("returned");
    return 0;
}
