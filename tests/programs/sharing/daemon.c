// Leaves a child behind that is busy until the file of the first argument exists.
#include "pair.h"

#include <unistd.h>

static atomic_long count;

int main(int argc, char **argv)
{
    if (argc < 2 || fork())
        return 0;
    while (access(argv[1], F_OK))
        for (int i = 0; i < STEPS; i++)
            count++;
    return 0;
}
