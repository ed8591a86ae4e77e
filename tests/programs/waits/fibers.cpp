// Waits of Boost's fibers, on one kernel thread.
#include "stage.h"

#include <boost/fiber/buffered_channel.hpp>
#include <boost/fiber/fiber.hpp>
#include <boost/fiber/mutex.hpp>
#include <boost/fiber/operations.hpp>

using boost::fibers::fiber;

static boost::fibers::mutex mutex;

APART static void contender()
{
    WAITS(mutex.lock());
    mutex.unlock();
}

PATTERN(on_mutex)
{
    mutex.lock();
    fiber waiter(contender);
    boost::this_fiber::yield();
    slow_on_mutex();
    mutex.unlock();
    waiter.join();
}

PATTERN(on_channel)
{
    boost::fibers::buffered_channel<int> channel(2);
    fiber sender([&] {
        slow_on_channel();
        channel.push(1);
    });
    int word;
    WAITS(channel.pop(word));
    sender.join();
}

PATTERN(at_join)
{
    fiber other(slow_at_join);
    WAITS(other.join());
}

PATTERN(while_ready)
{
    fiber other(slow_while_ready);
    WAITS(boost::this_fiber::yield());
    other.join();
}

int main(int, char **argv)
{
    fiber([] {}).join();
    stage_play(argv, nullptr);
    return stage_write();
}
