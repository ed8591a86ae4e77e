// A rank that uses no runtime. It calls step() as often as its argument says, after a child of its
// own has run and ended.
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile long steps;

__attribute__((noinline)) void step(void)
{
    steps++;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return 0;
    if (!fork()) {
        execl(argv[0], argv[0], NULL);
        _exit(1);
    }
    wait(NULL);
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--)
        step();
    return 0;
}
