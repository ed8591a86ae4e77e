// what: Boost.Context fibers suspend inside nested calls, throw and catch on their own stacks, and
//   are unwound when destroyed unfinished
// build: g++ -O2 {src} -o {exe} -l:libboost_context.so
// build: g++ -O0 {src} -o {exe} -l:libboost_context.a
// calls: step=400 suspend=400 thrower=396 on_unwind=4
// exit: 0
#include "case.h"

#include <boost/context/fiber.hpp>

using boost::context::fiber;
static volatile long caught, unwound;

FN void on_unwind()
{
    unwound = unwound + 1;
}

FN void suspend(fiber &scheduler)
{
    scheduler = std::move(scheduler).resume();
}

FN void thrower(int i)
{
    if (i % 3 == 0)
        throw i;
}

FN void step(fiber &scheduler, int i)
{
    try {
        suspend(scheduler);
        thrower(i);
    } catch (int) {
        caught = caught + 1;
    }
}

static fiber body(fiber &&scheduler)
{
    struct Guard {
        ~Guard()
        {
            on_unwind();
        }
    } guard;

    for (int i = 0; i < 1000; i++)
        step(scheduler, i);
    return std::move(scheduler);
}

static void run_fibers()
{
    fiber fibers[] = {fiber(body), fiber(body), fiber(body), fiber(body)};
    for (int round = 0; round < 100; round++)
        for (fiber &next : fibers)
            next = std::move(next).resume();
}

int main()
{
    run_fibers();
    printf("caught=%ld unwound=%ld\n", caught, unwound);
    return !(caught == 4 * 33 && unwound == 4);
}
