// what: a plug-in that is kept apart, by RTLD_DEEPBIND or in a namespace with its own C library,
//   binds to its own copy of a function that the program also exports
// build: gcc -O2 -fPIC -shared -DPLUGIN {src} -o {dir}/plugin.so
//   && gcc -O2 -rdynamic {src} -o {exe}
// build: gcc -O2 -fPIC -shared -DPLUGIN {src} -o {dir}/plugin.so
//   && gcc -O2 -rdynamic -DNAMESPACE {src} -o {exe}
// calls: plugin_work=200 owner=400 callback=200
// exit: 0
#include "case.h"

#include <dlfcn.h>
#include <pthread.h>

#ifdef PLUGIN
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

FN int owner(void)
{
    return 1000;
}

FN int plugin_work(int (*callback)(void))
{
    pthread_mutex_lock(&mutex);
    int sum = owner() + callback();
    pthread_mutex_unlock(&mutex);
    return sum;
}
#else
static volatile int program = 1;

FN int owner(void)
{
    return program;
}

FN int callback(void)
{
    return owner() + 10;
}

int main(void)
{
    for (int round = 0; round < 2; round++) {
#ifdef NAMESPACE
        void *plugin = dlmopen(LM_ID_NEWLM, "./plugin.so", RTLD_LAZY);
#else
        void *plugin = dlopen("./plugin.so", RTLD_LAZY | RTLD_DEEPBIND);
#endif
        CHECK(plugin);
        int (*work)(int (*)(void)) = dlsym(plugin, "plugin_work");
        for (int i = 0; i < 100; i++)
            CHECK(work(callback) == 1011);
        CHECK(!dlclose(plugin));
    }
    puts("kept apart");
    return 0;
}
#endif
