// Loads small.c as a plug-in, and its OpenMP runtime with it. Usage: host PLUGIN [deep]
#include "check.h"

#include <dlfcn.h>

int main(int count, char **arguments)
{
    CHECK(count > 1);
    void *plugin = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL | (count > 2 ? RTLD_DEEPBIND : 0));
    CHECK(plugin);
    int (*run_regions)(int) = (int (*)(int))dlsym(plugin, "run_regions");
    CHECK(run_regions(2) == 6);
    puts("ok");
    return 0;
}
