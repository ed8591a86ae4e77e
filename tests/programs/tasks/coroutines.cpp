// Boost.Context and Coroutine2, started from a function, from a lambda, and left unfinished.
#include "plant.h"

#include <boost/context/fiber.hpp>
#include <boost/coroutine2/all.hpp>
#include <cstdio>

namespace context = boost::context;
using numbers = boost::coroutines2::coroutine<int>;

FN void count_up(numbers::push_type &sink)
{
    for (int i = 1; i <= 10; i++) {
        spin_for(0.002);
        sink(i);
    }
}

FN context::fiber never_ends(context::fiber &&back)
{
    for (;;)
        back = std::move(back).resume();
}

int main()
{
    int sum = 0;
    try {
        for (int round = 0; round < 3; round++) {
            numbers::pull_type source(count_up);
            for (int number : source)
                sum += number;
        }
        context::fiber adder([&sum](context::fiber &&back) {
            sum += 1000;
            return std::move(back);
        });
        adder = std::move(adder).resume();
        context::fiber endless(never_ends);
        for (int i = 0; i < 4; i++)
            endless = std::move(endless).resume();
    } catch (const std::exception &) {
        return 1;
    }
    std::printf("%d\n", sum);
    return 0;
}
