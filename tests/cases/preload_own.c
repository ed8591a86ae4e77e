// what: the user's own LD_PRELOAD wraps functions of the C library through RTLD_NEXT, sees only the
//   program's calls, and is inherited by a child
// build: gcc -O2 -fPIC -shared -DWRAPPERS {src} -o {dir}/wrappers.so && gcc -O2 {src} -o {exe}
// env: LD_PRELOAD={dir}/wrappers.so
// calls: locked_step=200 count_lock=200
// exit: 0
#include "case.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#ifdef WRAPPERS
int locks_seen;

static FN void count_lock(void)
{
    locks_seen++;
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    static int (*next)(pthread_mutex_t *);
    if (!next)
        next = dlsym(RTLD_NEXT, "pthread_mutex_lock");
    count_lock();
    return next(mutex);
}
#else
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

FN void locked_step(void)
{
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
}

int main(int argc, char **argv)
{
    const int *locks_seen = dlsym(RTLD_DEFAULT, "locks_seen");
    CHECK(locks_seen);
    for (int i = 0; i < 100; i++)
        locked_step();
    printf("locks=%d LD_PRELOAD=%s\n", *locks_seen, getenv("LD_PRELOAD"));
    fflush(stdout);
    CHECK(*locks_seen == 100);
    return argc == 1 && execl(argv[0], argv[0], "again", (char *)NULL);
}
#endif
