// what: a function names its callers through __builtin_return_address, backtrace and
//   _Unwind_Backtrace
// build: gcc -O2 -g -rdynamic {src} -o {exe}
// build: gcc -O0 -rdynamic {src} -o {exe}
// build: gcc -O2 -rdynamic {src} -o {exe} -Wl,--no-as-needed -l:libunwind.so.8
// calls: outer=10 middle=10 inspect=10
// exit: 0
#include "case.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <string.h>
#include <unwind.h>

static volatile int direct, listed, unwound, exits;

static int inside(void *pc, const char *name)
{
    Dl_info info;
    return dladdr(pc, &info) && info.dli_sname && !strcmp(info.dli_sname, name);
}

static _Unwind_Reason_Code visit(struct _Unwind_Context *c, void *left)
{
    unwound += inside((void *)_Unwind_GetIP(c), "outer");
    return --*(int *)left ? _URC_NO_REASON : _URC_END_OF_STACK;
}

FN void inspect(void)
{
    void *pc[32];
    int left = 32, n = backtrace(pc, 32);
    direct += inside(__builtin_return_address(0), "middle");
    listed += n > 3 && inside(pc[1], "middle") && inside(pc[2], "outer") && inside(pc[3], "main");
    _Unwind_Backtrace(visit, &left);
}

FN void middle(void)
{
    inspect();
    exits++;
}

FN void outer(void)
{
    middle();
    exits++;
}

int main(void)
{
    for (int i = 0; i < 10; i++)
        outer();
    printf("direct=%d listed=%d unwound=%d\n", direct, listed, unwound);
    return !(direct == 10 && listed == 10 && unwound == 10);
}
