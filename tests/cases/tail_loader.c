// what: a library reaches dlopen and dlsym by tail calls, alone and in a chain, and both must see
//   that library as their caller
// build: mkdir -p {dir}/private && gcc -O2 -fPIC -shared -DPLUGIN {src} -o {dir}/private/plugin.so
//   && gcc -O2 -fPIC -shared -DLOADER {src} -o {dir}/libloader.so -Wl,-rpath,{dir}/private
//   && gcc -O2 {src} -o {exe} -L{dir} -lloader -Wl,-rpath,{dir}
// build: mkdir -p {dir}/private && gcc -O2 -fPIC -shared -DPLUGIN {src} -o {dir}/private/plugin.so
//   && gcc -O2 -fno-plt -fPIC -shared -DLOADER {src} -o {dir}/libloader.so -Wl,-rpath,{dir}/private
//   && gcc -O2 {src} -o {exe} -L{dir} -lloader -Wl,-rpath,{dir}
// calls: open_now=2 open_plugin=1 open_by_pointer=1 find_next=2 plugin_work=3
// exit: 0
#include "case.h"

#include <dlfcn.h>

#if defined PLUGIN
FN int plugin_work(int n)
{
    return n + 1000;
}
#elif defined LOADER
static void *(*volatile opener)(const char *, int) = dlopen;

FN void *open_now(const char *name)
{
    return dlopen(name, RTLD_NOW);
}

FN void *open_plugin(void)
{
    return open_now("plugin.so");
}

FN void *open_by_pointer(const char *name)
{
    return opener(name, RTLD_NOW);
}

FN void *find_next(const char *name)
{
    return dlsym(RTLD_NEXT, name);
}

static int use(void *plugin)
{
    CHECK(plugin);
    int (*work)(int) = dlsym(plugin, "plugin_work");
    int result = work(1);
    CHECK(!dlclose(plugin));
    return result;
}

int load_all(void)
{
    CHECK(find_next("puts") && !find_next("load_all"));
    int sum = use(open_now("plugin.so"));
    sum += use(open_plugin());
    return sum + use(open_by_pointer("plugin.so"));
}
#else
int load_all(void);

int main(void)
{
    int sum = load_all();
    printf("sum=%d\n", sum);
    return sum != 3003;
}
#endif
