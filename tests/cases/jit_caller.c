// what: code generated at run time, which has no module and no unwind entry, calls the program
// build: gcc -O2 {src} -o {exe}
// calls: callback=1000 leaf=1000
// exit: 0
#include "case.h"

#include <string.h>
#include <sys/mman.h>

static volatile long total;

FN void leaf(void)
{
    total++;
}

FN void callback(void)
{
    leaf();
    total++;
}

int main(void)
{
    // push %rax; call *%rdi; pop %rax; ret
    static const unsigned char code[] = {0x50, 0xff, 0xd7, 0x58, 0xc3};
    char *memory = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    for (int i = 0; i < 1000; i++)
        memcpy(memory + 8 * i, code, sizeof code);
    CHECK(!mprotect(memory, 8192, PROT_READ | PROT_EXEC));
    for (int i = 0; i < 1000; i++)
        ((void (*)(void (*)(void)))(memory + 8 * i))(callback);
    printf("total=%ld\n", total);
    return total != 2000;
}
