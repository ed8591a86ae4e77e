// what: every vector register at its full width, and AVX-512's masks, pass unchanged into a call
//   and back out, in a thread's first call and in very many more
// build: gcc -O2 {src} -o {exe} -pthread
// build: gcc -O2 -mavx {src} -o {exe} -pthread
// build: gcc -O2 -mavx512f {src} -o {exe} -pthread
// calls: drive=300000 inspect=300000
// exit: 0
#include "case.h"

#include <pthread.h>
#include <string.h>

#define LOW "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15"
#define EACH(numbers, instruction) ".irp n," numbers "; " instruction "; .endr\n"
#if defined __AVX512F__
#define BYTES (32 * 64 + 8 * 2)
#define ALL LOW ",16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31"
#define LOAD(from)                                      \
    EACH(ALL, "vmovups " #from "+64*\\n(%rip),%zmm\\n") \
    EACH("0,1,2,3,4,5,6,7", "kmovw " #from "+2048+2*\\n(%rip),%k\\n")
#define STORE(to)                                     \
    EACH(ALL, "vmovups %zmm\\n," #to "+64*\\n(%rip)") \
    EACH("0,1,2,3,4,5,6,7", "kmovw %k\\n," #to "+2048+2*\\n(%rip)")
#elif defined __AVX__
#define BYTES (16 * 32)
#define LOAD(from) EACH(LOW, "vmovups " #from "+32*\\n(%rip),%ymm\\n")
#define STORE(to) EACH(LOW, "vmovups %ymm\\n," #to "+32*\\n(%rip)")
#else
#define BYTES (16 * 16)
#define LOAD(from) EACH(LOW, "movups " #from "+16*\\n(%rip),%xmm\\n")
#define STORE(to) EACH(LOW, "movups %xmm\\n," #to "+16*\\n(%rip)")
#endif

unsigned char given[BYTES], at_entry[BYTES], after_return[BYTES];

void drive(void);
// clang-format off
ASM_FN(drive, "push %rax; .cfi_adjust_cfa_offset 8\n"
              LOAD(given)
              "call inspect\n"
              STORE(after_return)
              "pop %rax; .cfi_adjust_cfa_offset -8; ret");
// clang-format on
ASM_FN(inspect, STORE(at_entry) "ret");

static void *check(void *unused)
{
    for (int call = 0; call < 150000; call++) {
        given[call % BYTES] += 7;
        drive();
        CHECK(!memcmp(at_entry, given, BYTES));
        CHECK(!memcmp(after_return, given, BYTES));
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    for (int i = 0; i < BYTES; i++)
        given[i] = i % 251 + 1;
    check(NULL);
    CHECK(!pthread_create(&thread, NULL, check, NULL) && !pthread_join(thread, NULL));
    puts("all registers kept");
    return 0;
}
