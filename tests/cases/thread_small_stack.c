// what: threads with the smallest stack allowed, the library's or their own, fill half of it and
//   then make their first calls, take a lock and sleep
// build: gcc -O2 {src} -o {exe} -pthread -Wl,-z,now
// calls: worker=2 fill=2 leaf=400000
// exit: 0
#include "case.h"

#include <limits.h>
#include <pthread.h>
#include <sys/mman.h>

#define PAGE 4096
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile long total;

FN void leaf(void)
{
    total++;
}

FN void fill(void)
{
    volatile char ballast[8192];
    for (int i = 0; i < COUNT(ballast); i++)
        ballast[i] = 1;
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < 200000; i++)
        leaf();
    pthread_mutex_unlock(&mutex);
    usleep(100);
    CHECK(ballast[0] == 1);
}

FN void *worker(void *unused)
{
    fill();
    return unused;
}

int main(void)
{
    size_t size = PTHREAD_STACK_MIN;
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, size));
    CHECK(!pthread_create(&thread, &attributes, worker, NULL) && !pthread_join(thread, NULL));

    char *guard = mmap(NULL, PAGE + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(guard != MAP_FAILED && !mprotect(guard + PAGE, size, PROT_READ | PROT_WRITE));
    CHECK(!pthread_attr_setstack(&attributes, guard + PAGE, size));
    CHECK(!pthread_create(&thread, &attributes, worker, NULL) && !pthread_join(thread, NULL));
    printf("total=%ld\n", total);
    return total != 400000;
}
