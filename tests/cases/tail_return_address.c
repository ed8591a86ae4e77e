// what: a function that reads its return address is reached by tail calls: direct, chained, through
//   a pointer and from another module
// build: gcc -O2 -fPIC -shared -DLIBRARY {src} -o {dir}/libwho.so
//   && gcc -O2 -rdynamic {src} -o {exe} -L{dir} -lwho -Wl,-rpath,{dir}
// calls: who=30 who_abroad=10 direct=20 chained=10 by_pointer=10 abroad=10
// exit: 0
#include "case.h"

#include <dlfcn.h>
#include <string.h>

#ifdef LIBRARY
FN void *who_abroad(void)
{
    return __builtin_return_address(0);
}
#else
void *who_abroad(void);
static volatile int hops;

FN void *who(void)
{
    hops++;
    return __builtin_return_address(0);
}

static void *(*volatile pointer)(void) = who;

FN void *direct(void)
{
    hops += 2;
    return who();
}

FN void *chained(void)
{
    hops += 3;
    return direct();
}

FN void *by_pointer(void)
{
    hops += 4;
    return pointer();
}

FN void *abroad(void)
{
    hops += 5;
    return who_abroad();
}

static int in_main(void *pc)
{
    Dl_info info;
    return dladdr(pc, &info) && info.dli_sname && !strcmp(info.dli_sname, "main");
}

int main(void)
{
    for (int i = 0; i < 10; i++) {
        CHECK(in_main(direct()));
        CHECK(in_main(chained()));
        CHECK(in_main(by_pointer()));
        CHECK(in_main(abroad()));
    }
    printf("hops=%d\n", hops);
    return 0;
}
#endif
