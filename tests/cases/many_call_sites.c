// what: one function is called from 100,000 different places, by two threads at once
// build: gcc -O2 {src} -o {exe} -pthread
// calls: call_everywhere=2 leaf=200000
// exit: 0
#include "case.h"

#include <pthread.h>

static _Atomic long total;

FN void leaf(void)
{
    total++;
}

void *call_everywhere(void *);
ASM_FN(call_everywhere, "push %rdi; .cfi_adjust_cfa_offset 8\n"
                        ".rept 100000; call leaf; .endr\n"
                        "pop %rax; .cfi_adjust_cfa_offset -8; ret");

int main(void)
{
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, call_everywhere, NULL));
    call_everywhere(NULL);
    pthread_join(thread, NULL);
    printf("total=%ld\n", total);
    return total != 200000;
}
