// Two fibers take two locks in different orders, and the main one joins the first.
#include "hang.h"

#include <boost/fiber/all.hpp>

static boost::fibers::mutex left, right;

SEPARATE void forwards()
{
    left.lock();
    boost::this_fiber::yield();
    right.lock(); // waits: forwards
    KEEP_FRAME();
}

SEPARATE void backwards()
{
    right.lock();
    boost::this_fiber::yield();
    left.lock(); // waits: backwards
    KEEP_FRAME();
}

int main(int argc, char **argv)
{
    scene_of(argc, argv);
    bool goes_on = true;
    auto then = [&](void (*step)()) {
        while (goes_on)
            boost::this_fiber::yield();
        step();
    };
    boost::fibers::fiber first(then, forwards), second(then, backwards);
    WHILE_HOT(1000) boost::this_fiber::yield();
    goes_on = false;
    say_ready();
    first.join(); // waits: main
    second.join();
    return 1;
}
