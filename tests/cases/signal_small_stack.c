// what: a handler makes its first calls, and then very many, on an alternate stack with 1 KiB to
//   spare and a guard page below
// build: gcc -O2 {src} -o {exe} -pthread -Wl,-z,now
// calls: handler=4 middle=400000 leaf=400000
// exit: 0
#include "case.h"

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#define PAGE 4096
static volatile long total;

FN void leaf(void)
{
    total++;
}

FN void middle(void)
{
    leaf();
    total++;
}

FN void handler(int signal)
{
    (void)signal;
    for (int i = 0; i < 100000; i++)
        middle();
}

static void *take_signals(void *unused)
{
    size_t size = sysconf(_SC_MINSIGSTKSZ) + 1024;
    char *guard = mmap(NULL, PAGE + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(guard != MAP_FAILED && !mprotect(guard + PAGE, size, PROT_READ | PROT_WRITE));
    CHECK(!sigaltstack(&(stack_t){.ss_sp = guard + PAGE, .ss_size = size}, NULL));
    raise(SIGUSR1);
    raise(SIGUSR1);
    return unused;
}

int main(void)
{
    pthread_t thread;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    take_signals(NULL);
    CHECK(!pthread_create(&thread, NULL, take_signals, NULL) && !pthread_join(thread, NULL));
    printf("total=%ld\n", total);
    return total != 800000;
}
