// what: a plug-in is replaced by a rebuilt one at the same path and loaded again, and a third is
//   loaded from a file that has no name
// build: gcc -O2 -fPIC -shared -DWORK=old_work {src} -o {dir}/old.so -Wl,--build-id=none
//   && gcc -O0 -fPIC -shared -DWORK=new_work {src} -o {dir}/new.so -Wl,--build-id=none
//   && gcc -O1 -fPIC -shared -DWORK=nameless_work {src} -o {dir}/nameless.so
//   && gcc -O2 {src} -o {exe}
// calls: old_work=10 new_work=10 nameless_work=10
// exit: 0
#include "case.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#ifdef WORK
FN int WORK(int n)
{
    return n * n + 1000;
}
#else
static void use(const char *source, int copy, const char *path, const char *name)
{
    int original = open(source, O_RDONLY);
    CHECK(original >= 0 && !ftruncate(copy, 0) && !lseek(copy, 0, SEEK_SET));
    CHECK(sendfile(copy, original, NULL, 1 << 20) > 0 && !close(original));
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    int (*work)(int) = dlsym(library, name);
    for (int i = 0; i < 10; i++)
        CHECK(work(i) == i * i + 1000);
    CHECK(!dlclose(library));
}

int main(void)
{
    int live = open("live.so", O_WRONLY | O_CREAT, 0700), nameless = memfd_create("plugin", 0);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", nameless);
    use("old.so", live, "./live.so", "old_work");
    use("new.so", live, "./live.so", "new_work");
    use("nameless.so", nameless, path, "nameless_work");
    puts("replaced");
    return 0;
}
#endif
