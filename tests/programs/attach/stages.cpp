// Waits inside outer() and inner() for a line on standard input, and then goes through a stage of
// known calls. It does so for each line; one that starts with 't' ends its stage with an exception.
#include <cstdio>
#include <stdexcept>
#include <unistd.h>

#ifdef ANNOTATED
#include <weft/annotate.h>
#endif

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif

extern "C" {

APART int leaf(int value)
{
    return value + 1;
}

APART int inner()
{
    char line[2];
    if (read(STDIN_FILENO, line, sizeof line) != sizeof line)
        return -1;
    if (line[0] == 't')
        throw std::runtime_error("thrown");
    return 0;
}

APART int outer()
{
    return inner() < 0 ? -1 : leaf(0);
}

APART void after()
{
    int sum = 0;
    for (int i = 0; i < 999; i++)
        sum = leaf(sum);
    std::printf("sum %d\n", sum);
}
}

int main()
{
#ifdef ANNOTATED
    weft_stop();
#endif
    for (std::puts("ready");; after()) {
        std::fflush(stdout);
        try {
            if (outer() < 0)
                return 7;
        } catch (const std::runtime_error &error) {
            std::puts(error.what());
        }
        // No probed function is called meanwhile, so only the return itself can end outer().
        for (int naps = 0; naps < 10; naps++)
            usleep(10000);
    }
}
