// what: every general register and arithmetic flag passes unchanged into a call, through a tail
//   call and back out, in a thread's first call and in very many more
// build: gcc -O2 {src} -o {exe} -pthread
// calls: drive=400000 inspect=400000 finish=400000
// exit: 0
#include "case.h"

#include <pthread.h>
#include <stdint.h>

#define ARITHMETIC_FLAGS 0x8d5

struct registers {
    uint64_t general[15], flags;
} given, at_entry, after_tail_call, after_return;

#define EACH(instruction)                                                                       \
    ".set at,0; .irp r,rax,rbx,rcx,rdx,rsi,rdi,rbp,r8,r9,r10,r11,r12,r13,r14,r15\n" instruction \
    "; .set at,at+8; .endr\n"
#define LOAD(from) "push " #from "+120(%rip); popf\n" EACH("mov " #from "+at(%rip),%\\r")
#define STORE(to) EACH("mov %\\r," #to "+at(%rip)") "pushf; pop " #to "+120(%rip)\n"

void drive(void);
// clang-format off
ASM_FN(drive, ".irp r,rbx,rbp,r12,r13,r14,r15,rax; push %\\r; .cfi_adjust_cfa_offset 8; .endr\n"
              LOAD(given)
              "call inspect\n"
              STORE(after_return)
              ".irp r,rax,r15,r14,r13,r12,rbp,rbx; pop %\\r; .cfi_adjust_cfa_offset -8; .endr\n"
              "ret");
// clang-format on
ASM_FN(inspect, STORE(at_entry) "jmp finish");
ASM_FN(finish, STORE(after_tail_call) "ret");

static void compare(const struct registers *seen, const char *when)
{
    for (int i = 0; i < COUNT(given.general); i++)
        if (seen->general[i] != given.general[i])
            fprintf(stderr, "register %d changed %s\n", i, when), _exit(1);
    if ((seen->flags & ARITHMETIC_FLAGS) != given.flags)
        fprintf(stderr, "the flags changed %s\n", when), _exit(1);
}

static void *check(void *unused)
{
    uint64_t random = 1;
    for (int call = 0; call < 200000; call++) {
        for (int i = 0; i < COUNT(given.general); i++)
            given.general[i] = random = random * 6364136223846793005 + 1;
        given.flags = random >> 40 & ARITHMETIC_FLAGS;
        drive();
        compare(&at_entry, "on entry");
        compare(&after_tail_call, "in the tail call");
        compare(&after_return, "on return");
    }
    return unused;
}

int main(void)
{
    pthread_t thread;
    check(NULL);
    CHECK(!pthread_create(&thread, NULL, check, NULL) && !pthread_join(thread, NULL));
    puts("all registers kept");
    return 0;
}
