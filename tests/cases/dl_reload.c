// what: two libraries are loaded and unloaded in turn, so that each lands where the other was, and
//   they call back into the program
// build: gcc -O2 -fPIC -shared -DFIRST {src} -o {dir}/first.so
//   && gcc -O2 -fPIC -shared -DSECOND {src} -o {dir}/second.so && gcc -O2 {src} -o {exe}
// calls: first_work=200 second_work=200 callback=400 on_load=40 on_unload=40
// exit: 0
#include "case.h"

#include <dlfcn.h>

#if defined FIRST || defined SECOND
static volatile int loads;

static FN __attribute__((constructor)) void on_load(void)
{
    loads++;
}

static FN __attribute__((destructor)) void on_unload(void)
{
    CHECK(loads == 1);
}
#endif

#if defined FIRST
FN int first_work(int (*callback)(int))
{
    return callback(loads) + 1;
}
#elif defined SECOND
FN int second_work(int (*callback)(int))
{
    return callback(loads + 1) * 1000;
}
#else
FN int callback(int n)
{
    return 3 * n;
}

static void use(const char *path, const char *name, int expected)
{
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    int (*work)(int (*)(int)) = dlsym(library, name);
    for (int i = 0; i < 10; i++)
        CHECK(work(callback) == expected);
    CHECK(!dlclose(library) && !dlopen(path, RTLD_NOW | RTLD_NOLOAD));
}

int main(void)
{
    for (int i = 0; i < 20; i++) {
        use("./first.so", "first_work", 4);
        use("./second.so", "second_work", 6000);
        CHECK(!dlopen("./missing.so", RTLD_NOW) && dlerror() && !dlerror());
    }
    puts("reloaded");
    return 0;
}
#endif
