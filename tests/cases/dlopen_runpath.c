// what: a library finds a plug-in by bare name through its own RUNPATH and uses RTLD_NEXT, both of
//   which depend on who the caller is
// build: mkdir -p {dir}/runpath_plugins
//   && gcc -O2 -g -fPIC -shared -DPLUGIN {src} -o {dir}/runpath_plugins/librunpath_plugin.so
//   && gcc -O2 -g -fPIC -shared -DLOADER {src} -o {dir}/librunpath_loader.so
//   -Wl,--enable-new-dtags,-rpath,'$ORIGIN/runpath_plugins'
//   && gcc -O2 -g {src} -o {exe} -L{dir} -lrunpath_loader -Wl,--enable-new-dtags,-rpath,{dir}
// calls: leaf=100 load_plugin=1 plugin_work=100
// exit: 0
#include "case.h"

#include <dlfcn.h>

#if defined PLUGIN
FN int plugin_work(int n)
{
    return n * 1000 + 1;
}
#elif defined LOADER
FN void *load_plugin(int *next_is_self)
{
    void *h = dlopen("librunpath_plugin.so", RTLD_NOW);
    void *work = h ? dlsym(h, "plugin_work") : NULL;
    *next_is_self = dlsym(RTLD_NEXT, "load_plugin") != NULL;
    return work;
}
#else
void *load_plugin(int *next_is_self);
static volatile long total;

FN void leaf(int n)
{
    total += n;
}

int main(void)
{
    int self, (*work)(int) = load_plugin(&self);
    for (int i = 0; work && i < 100; i++)
        leaf(work(i));
    printf("found=%d next_is_self=%d total=%ld\n", work != NULL, self, total);
    return self || total != 4950100;
}
#endif
