// Three regions, as a program or a plug-in. With an argument, a forked child runs three more.
#include "check.h"

#include <sys/wait.h>
#include <unistd.h>

__attribute__((noinline)) int run_regions(int threads)
{
    int members = 0;
    for (int i = 0; i < 3; i++) {
#pragma omp parallel num_threads(threads)
        {
#pragma omp critical
            members++;
        }
    }
    return members;
}

int main(int count, char **arguments)
{
    CHECK(run_regions(2) == 6);
    if (count > 1) {
        int threads = (int)strtol(arguments[1], NULL, 10), status;
        pid_t child = fork();
        if (child == 0)
            exit(run_regions(threads) != 3 * threads);
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        CHECK(run_regions(2) == 6);
    }
    puts("ok");
    return 0;
}
