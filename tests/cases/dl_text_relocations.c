// what: a plug-in's code is relocated as it is loaded, inside a function's first instruction
// build: gcc -O2 -fPIC -shared -DPLUGIN {src} -o {dir}/plugin.so -Wl,-z,notext
//   && gcc -O2 {src} -o {exe}
// calls: use=100
// exit: 0
#include "case.h"

#include <dlfcn.h>

#ifdef PLUGIN
int answer = 42;
ASM_FN(read_answer, "movabs $answer,%rax; mov (%rax),%eax; ret");
#else
FN void use(int (*read_answer)(void))
{
    CHECK(read_answer() == 42);
}

int main(void)
{
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    CHECK(plugin);
    for (int i = 0; i < 100; i++)
        use(dlsym(plugin, "read_answer"));
    puts("relocated");
    return 0;
}
#endif
