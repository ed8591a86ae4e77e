// what: errno, the rounding mode and the floating-point exception flags pass unchanged into and out
//   of calls, including a thread's first
// build: gcc -O2 -g {src} -o {exe} -lpthread -lm
// calls: read_errno=60000 write_errno=60000
// exit: 0
#include "case.h"

#include <errno.h>
#include <fenv.h>
#include <pthread.h>

FN int read_errno(void)
{
    return *(volatile int *)&errno;
}

FN void write_errno(int e)
{
    *(volatile int *)&errno = e;
}

static void *check(void *arg)
{
    (void)arg;
    long bad = 0;
    fesetround(FE_UPWARD);
    feclearexcept(FE_ALL_EXCEPT);
    for (int i = 0; i < 30000; i++) {
        errno = 1000 + i;
        bad |= read_errno() != 1000 + i;
        write_errno(i % 100);
        bad |= (*(volatile int *)&errno != i % 100) << 1;
    }
    bad |= (fegetround() != FE_UPWARD) << 2 | (fetestexcept(FE_ALL_EXCEPT) != 0) << 3;
    return (void *)bad;
}

int main(void)
{
    int at_start = errno;
    pthread_t t;
    void *other;
    pthread_create(&t, NULL, check, NULL);
    long bad = (long)check(NULL);
    pthread_join(t, &other);
    printf("errno_at_start=%d bad=%ld\n", at_start, bad | (long)other);
    return at_start || bad || other;
}
