// what: with the trap flag set, a handler runs after every instruction of some nested calls and a
//   tail call, makes a call of its own, and unwinds back to main
// build: gcc -O2 {src} -o {exe}
// calls: stepped=4 middle=4 tail=4 leaf=4
// exit: 0
#include "case.h"

#include <signal.h>
#include <unwind.h>

static volatile long total, traps, complete;
int main(void);

FN void leaf(void)
{
    total += 1;
}

FN void tail(void)
{
    total += 10;
    leaf();
}

FN void middle(void)
{
    tail();
    total += 100;
}

// Calls middle() with `flags` added to the flags register.
void stepped(long flags);
ASM_FN(stepped, "pushf; .cfi_adjust_cfa_offset 8; pushf; .cfi_adjust_cfa_offset 8\n"
                "or %rdi,(%rsp); popf; .cfi_adjust_cfa_offset -8\n"
                "call middle\n"
                "popf; .cfi_adjust_cfa_offset -8; ret");

static _Unwind_Reason_Code visit(struct _Unwind_Context *frame, void *unused)
{
    (void)unused;
    if (_Unwind_GetRegionStart(frame) != (_Unwind_Ptr)main)
        return _URC_NO_REASON;
    complete++;
    return _URC_END_OF_STACK;
}

FN void on_trap(int signal)
{
    (void)signal;
    _Unwind_Backtrace(visit, NULL);
    traps++;
}

int main(void)
{
    enum {
        TRAP_FLAG = 0x100
    };

    sigaction(SIGTRAP, &(struct sigaction){.sa_handler = on_trap}, NULL);
    raise(SIGTRAP);
    stepped(0);
    for (int i = 0; i < 3; i++)
        stepped(TRAP_FLAG);
    printf("total=%ld incomplete=%ld\n", total, traps - complete);
    return !(total == 444 && traps > 30 && complete == traps);
}
