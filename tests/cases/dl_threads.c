// what: three threads load, call and unload the same two libraries at once, between calls of their
//   own
// build: gcc -O2 -fPIC -shared -DWORK=first_work {src} -o {dir}/first.so
//   && gcc -O1 -fPIC -shared -DWORK=second_work {src} -o {dir}/second.so
//   && gcc -O2 {src} -o {exe} -pthread
// calls: first_work=60000 second_work=60000 leaf=120000
// exit: 0
#include "case.h"

#include <dlfcn.h>
#include <pthread.h>

#ifdef WORK
static _Thread_local volatile int last;

FN int WORK(int n)
{
    last = n;
    return last + 1;
}
#else
static _Atomic long total;

FN void leaf(int n)
{
    total += n;
}

static void use(const char *path, const char *name)
{
    void *library = dlopen(path, RTLD_LAZY);
    CHECK(library);
    int (*work)(int) = dlsym(library, name);
    for (int i = 0; i < 1000; i++)
        leaf(work(i) - i);
    CHECK(!dlclose(library));
}

static void *worker(void *unused)
{
    for (int i = 0; i < 20; i++) {
        use("./first.so", "first_work");
        use("./second.so", "second_work");
    }
    return unused;
}

int main(void)
{
    pthread_t threads[3];
    for (int i = 0; i < COUNT(threads); i++)
        CHECK(!pthread_create(&threads[i], NULL, worker, NULL));
    for (int i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    printf("total=%ld\n", total);
    return total != 120000;
}
#endif
