// what: functions whose first five bytes hold a loop target, another function's jump target, a
//   short branch, a RIP-relative operand, a call, or the next function
// build: gcc -O2 -g {src} -o {exe}
// calls: loop_head=100 shared_body=100 side_door=100 early_out=100 rip_first=100 call_first=100
//   tiny=200 neighbour=100
// exit: 0
#include "case.h"

int loop_head(int), shared_body(int), side_door(int), early_out(int), rip_first(int);
int call_first(int), tiny(int), neighbour(int);
int bias = 7;
ASM_FN(loop_head, "xor %eax,%eax\n1: add %edi,%eax; dec %edi; jg 1b; ret");
ASM_FN(shared_body, "inc %edi\n.Lshared: lea 5(%rdi),%eax; add %eax,%eax; ret");
ASM_FN(side_door, "add $1000,%edi; jmp .Lshared");
ASM_FN(early_out, "test %edi,%edi; jz 1f; lea 1(%rdi),%eax; ret\n1: mov $-1,%eax; ret");
ASM_FN(rip_first, "cmpl $7,bias(%rip); sete %al; movzbl %al,%eax; add %edi,%eax; ret");
ASM_FN(call_first, "call tiny; add $3,%eax; ret");
ASM_FN(tiny, "mov %edi,%eax; ret");
ASM_FN(neighbour, "lea (%rdi,%rdi),%eax; add $9,%eax; ret");

int main(void)
{
    int bad = 0;
    for (int i = 0; i < 100; i++) {
        bad += loop_head(i) != i * (i + 1) / 2;
        bad += shared_body(i) != 2 * (i + 6);
        bad += side_door(i) != 2 * (i + 1005);
        bad += early_out(i) != (i ? i + 1 : -1);
        bad += rip_first(i) != i + 1;
        bad += call_first(i) != i + 3;
        bad += tiny(i) != i;
        bad += neighbour(i) != 2 * i + 9;
    }
    printf("bad=%d\n", bad);
    return bad != 0;
}
