// what: a second thread aborts inside nested calls, and a handler makes a call before the end
// build: gcc -O2 {src} -o {exe} -pthread
// calls: leaf=1000 give_up=1 on_abort=1
// exit: 134
#include "case.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

static volatile long total;

FN void leaf(int n)
{
    total += n;
}

FN void on_abort(int signal)
{
    CHECK(signal == SIGABRT && write(1, "aborting\n", 9) == 9);
}

FN void give_up(void)
{
    abort();
}

static void *worker(void *unused)
{
    for (int i = 0; i < 1000; i++)
        leaf(i);
    give_up();
    return unused;
}

int main(void)
{
    pthread_t thread;
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = on_abort}, NULL);
    CHECK(!pthread_create(&thread, NULL, worker, NULL));
    return pthread_join(thread, NULL);
}
