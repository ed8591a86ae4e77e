// what: a host without a C++ runtime loads a plug-in, and so an unwinder, after its own functions
//   have run; the plug-in throws through the host's frames and through qsort, on several threads
// build: g++ -O2 -fPIC -shared -DPLUGIN {src} -o {dir}/plugin.so
//   && gcc -O2 -fno-exceptions {src} -o {exe} -pthread
// build: g++ -O2 -fPIC -shared -DPLUGIN {src} -o {dir}/plugin.so -static-libstdc++ -static-libgcc
//   && gcc -O2 -fno-exceptions {src} -o {exe} -pthread
// build: g++ -O2 -fPIC -shared -DPLUGIN {src} -o {dir}/plugin.so -Wl,--no-as-needed
//   -l:libunwind.so.8 && gcc -O2 -fno-exceptions {src} -o {exe} -pthread
// build: g++ -O2 -fPIC -shared -DPLUGIN {src} -o {dir}/plugin.so
//   && gcc -shared -o {dir}/other.so -Wl,--no-as-needed -l:libunwind.so.8
//   && gcc -O2 -fno-exceptions -DSECOND_UNWINDER {src} -o {exe} -pthread
// calls: host_relay=401 host_inner=401 attempt=400 sort_pair=400 compare=400
// exit: 0
#include "case.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

typedef void step_fn();
typedef void relay_fn(step_fn *);
static volatile int returns;

#ifdef PLUGIN
FN int compare(const void *left, const void *)
{
    throw *static_cast<const int *>(left);
}

FN void sort_pair()
{
    int pair[] = {7, 7};
    qsort(pair, 2, sizeof *pair, compare);
    returns = returns + 1;
}

FN int attempt(relay_fn *relay)
{
    try {
        relay(sort_pair);
    } catch (int thrown) {
        return thrown + returns;
    }
    return 0;
}
#else
static int (*attempt)(relay_fn *);

FN void host_inner(step_fn *step)
{
    step();
    returns = returns + 1;
}

FN void host_relay(step_fn *step)
{
    host_inner(step);
    returns = returns + 2;
}

static void *worker(void *)
{
    for (int i = 0; i < 100; i++)
        CHECK(attempt(host_relay) == 7);
    return nullptr;
}

int main()
{
    host_relay([] {});
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    CHECK(plugin);
#ifdef SECOND_UNWINDER
    CHECK(dlopen("./other.so", RTLD_NOW));
#endif
    attempt = reinterpret_cast<int (*)(relay_fn *)>(dlsym(plugin, "attempt"));
    pthread_t threads[4];
    for (pthread_t &thread : threads)
        CHECK(!pthread_create(&thread, nullptr, worker, nullptr));
    for (pthread_t thread : threads)
        pthread_join(thread, nullptr);
    printf("returns=%d\n", returns);
    return returns != 3;
}
#endif
