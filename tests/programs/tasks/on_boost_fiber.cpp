// Usage: on_boost_fiber [HOT_ROUNDS | steal]. scenario.h on Boost.Fiber, or lambdas on two threads.
#define MESSAGE_IS_SEEN 1
#include "scenario.h"

#include <boost/fiber/algo/work_stealing.hpp>
#include <boost/fiber/buffered_channel.hpp>
#include <boost/fiber/condition_variable.hpp>
#include <boost/fiber/fiber.hpp>
#include <boost/fiber/mutex.hpp>
#include <boost/fiber/operations.hpp>
#include <cstdlib>
#include <cstring>
#include <thread>

namespace fibers = boost::fibers;

struct shared {
    fibers::mutex mutex;
    fibers::condition_variable_any condition;
    fibers::buffered_channel<int> channel{2};
};
static shared *objects;

static void *task_spawn(task_body *body, void *argument)
{
    return new fibers::fiber(body, argument);
}

static void task_join(void *task)
{
    std::unique_ptr<fibers::fiber>(static_cast<fibers::fiber *>(task))->join();
}

static void task_yield()
{
    boost::this_fiber::yield();
}

static double task_sleep(double seconds)
{
    double due = now_s() + seconds;
    boost::this_fiber::sleep_for(std::chrono::microseconds(static_cast<long>(seconds * 1e6)));
    return due;
}

static void mutex_take()
{
    objects->mutex.lock();
}

static void mutex_give()
{
    objects->mutex.unlock();
}

static void condition_wait()
{
    objects->condition.wait(objects->mutex);
}

static void condition_signal()
{
    objects->condition.notify_one();
}

static void message_receive()
{
    int message;
    objects->channel.pop_wait_for(message, std::chrono::minutes(1));
}

static void message_send()
{
    objects->channel.push(1);
}

constexpr int PAIRS = 3, MESSAGES = 12;

struct pair {
    fibers::buffered_channel<double> sent_at{16};
    diary producer{}, consumer{};
};

struct errand { // its call is inlined
    void operator()() const
    {
        spin_for(0.001);
    }
};

static void help()
{
    fibers::use_scheduling_algorithm<fibers::algo::work_stealing>(2);
    spin_for(0.02); // a fiber that is stolen before it has run does not migrate
    message_receive();
}

FN void steal()
{
    std::thread thief(help);
    fibers::use_scheduling_algorithm<fibers::algo::work_stealing>(2);
    pair pairs[PAIRS];
    std::vector<fibers::fiber> all;
    for (pair &pair : pairs) {
        pair.producer.mark_s = now_s();
        all.emplace_back([&pair] {
            diary_arrive(&pair.producer);
            for (int i = 0; i < MESSAGES; i++) {
                spin_for(0.003);
                pair.sent_at.push(now_s());
                diary_leave(&pair.producer);
                boost::this_fiber::yield();
                diary_arrive(&pair.producer);
            }
            diary_print("steal::{lambda()#1}", &pair.producer);
        });
        pair.consumer.mark_s = now_s();
        all.emplace_back([&pair] {
            diary_arrive(&pair.consumer);
            for (int i = 0; i < MESSAGES; i++) {
                spin_for(0.001);
                diary_leave(&pair.consumer);
                pair.sent_at.pop(pair.consumer.woken_s);
                diary_arrive(&pair.consumer);
            }
            diary_print("steal::{lambda()#2}", &pair.consumer);
        });
    }
    all.emplace_back(errand{});
    for (fibers::fiber &fiber : all)
        fiber.join();
    message_send();
    thief.join();
}

int main(int argc, char **argv)
{
    try {
        shared room;
        objects = &room;
        hot_rounds = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 0;
        if (argc > 1 && !std::strcmp(argv[1], "steal"))
            steal();
        else
            task_join(task_spawn(hot_rounds ? hot_conductor : conductor, nullptr));
        objects = nullptr;
    } catch (const std::exception &) {
        return 1;
    }
    return 0;
}
