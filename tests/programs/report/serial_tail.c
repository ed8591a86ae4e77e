// A parallel region, a serial stretch that lasts until the file "go" exists, and the region again.
#include <unistd.h>

static volatile int sink;

__attribute__((noinline)) static void together(void)
{
#pragma omp parallel num_threads(2)
    sink = 1;
}

int main(void)
{
    together();
    while (access("go", F_OK) != 0)
        usleep(10000);
    together();
    return 0;
}
