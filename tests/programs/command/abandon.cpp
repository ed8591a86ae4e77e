// Leaves two frames by "longjmp" or "throw", and then spins for 0.2 s without making a call.
// Prints the most time that the abandoned frames can have taken.
#include "../../cases/case.h"

#include <csetjmp>
#include <cstring>
#include <ctime>

static std::jmp_buf escape;
static volatile int returns;

static inline __attribute__((always_inline)) double now_s()
{
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

FN void inner(const char *how)
{
    if (!strcmp(how, "longjmp"))
        std::longjmp(escape, 1);
    if (!strcmp(how, "throw"))
        throw 1;
}

FN void outer(const char *how)
{
    inner(how);
    returns = returns + 1;
}

FN void landing(const char *how)
{
    static double start_s = now_s();
    try {
        if (!setjmp(escape))
            outer(how);
    } catch (int) {
        CHECK(!returns);
    }
    double landed_s = now_s();
    while (now_s() < landed_s + 0.2)
        continue;
    printf("%f\n", landed_s - start_s);
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    landing(argv[1]);
    return returns;
}
