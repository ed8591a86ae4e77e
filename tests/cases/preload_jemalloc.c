// what: jemalloc, with its own locks, thread destructors and fork handlers, serves threads and a
//   forked child
// build: gcc -O2 -fno-builtin {src} -o {exe} -pthread
// env: LD_PRELOAD=libjemalloc.so.2
// calls: churn=5 use_block=10000
// exit: 0
#include "case.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>

FN void use_block(size_t size)
{
    char *block = malloc(size);
    CHECK(block);
    block[size - 1] = 1;
    free(block);
}

FN void *churn(void *unused)
{
    for (size_t i = 0; i < 2000; i++)
        use_block(1 + i * i % 100000);
    return unused;
}

int main(void)
{
    pthread_t threads[4];
    int status;
    CHECK(dlsym(RTLD_DEFAULT, "mallctl"));
    for (int i = 0; i < COUNT(threads); i++)
        CHECK(!pthread_create(&threads[i], NULL, churn, NULL));
    pid_t child = fork();
    if (!child)
        exit(churn(NULL) != NULL);
    for (int i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    puts("jemalloc served");
    return 0;
}
