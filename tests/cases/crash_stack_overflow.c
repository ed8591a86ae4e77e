// what: the stack overflows three times: twice a handler on an alternate stack recovers, as
//   language runtimes do, and then the process dies
// build: gcc -O2 {src} -o {exe} -pthread
// calls: overflow=3 on_fault=2 recovered=2
// exit: 139
#include "case.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

static sigjmp_buf escape;
static char alternate[1 << 16];
static volatile long depth;

FN void descend(void)
{
    if (++depth)
        descend();
    depth--;
}

FN void overflow(void)
{
    descend();
    depth--;
}

FN void on_fault(int signal)
{
    siglongjmp(escape, signal);
}

FN void recovered(void)
{
    CHECK(write(1, "recovered\n", 10) == 10);
}

static void survive_overflow(void)
{
    if (!sigsetjmp(escape, 1))
        overflow();
    recovered();
}

static void *worker(void *unused)
{
    CHECK(!sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, NULL));
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault, .sa_flags = SA_ONSTACK}, NULL);
    survive_overflow();
    survive_overflow();
    signal(SIGSEGV, SIG_DFL);
    overflow();
    return unused;
}

int main(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(!pthread_attr_init(&attributes) && !pthread_attr_setstacksize(&attributes, 1 << 18));
    CHECK(!pthread_create(&thread, &attributes, worker, NULL));
    return pthread_join(thread, NULL);
}
