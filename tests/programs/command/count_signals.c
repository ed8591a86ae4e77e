// Usage: count_signals NUMBER. Waits for that signal, then says how many came, and exits with 5.
#include "../../cases/case.h"

#include <signal.h>
#include <stdlib.h>

static volatile sig_atomic_t received;

FN void on_signal(int signal)
{
    (void)signal;
    received++;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    CHECK(!sigaction(atoi(argv[1]), &(struct sigaction){.sa_handler = on_signal}, NULL));
    dprintf(1, "ready\n");
    while (!received)
        usleep(1000);
    for (int i = 0; i < 30; i++) // time for a second copy to arrive
        usleep(10000);
    printf("received=%d\n", received);
    return 5;
}
