// The same through C++'s library, which judges a timed wait by the clock, and has static variables.
#include "chance.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <shared_mutex>
#include <stdexcept>
#include <thread>
#include <vector>

namespace
{

constexpr int THREADS = 4, ROUNDS = 32;
constexpr std::chrono::microseconds BRIEFLY(30);

std::mutex mutex;
std::shared_timed_mutex shared;
std::condition_variable condition;
std::once_flag flags[ROUNDS];
uint64_t digest, own[THREADS], winners[ROUNDS];

uint64_t sign(uint64_t self)
{
    const std::lock_guard<std::mutex> lock(mutex);
    mix(&digest, self);
    return self;
}

void wait_briefly(uint64_t self, int round)
{
    std::unique_lock<std::mutex> lock(mutex);
    if (round % 2)
        condition.notify_one();
    mix(&own[self], condition.wait_for(lock, BRIEFLY) == std::cv_status::timeout);
}

void try_briefly(uint64_t self, int round)
{
    const bool taken = round % 2 ? shared.try_lock_for(BRIEFLY) : shared.try_lock();
    mix(&own[self], taken);
    if (taken) {
        dither();
        shared.unlock();
    }
}

// The first to come throws, so there are two winners.
void call_once(uint64_t self, int round)
{
    try {
        std::call_once(flags[round], [&] {
            if (!winners[round]++)
                throw std::runtime_error("again");
            winners[round] += sign(self);
        });
    } catch (const std::runtime_error &) {
        mix(&own[self], 1);
    }
}

template <int N> void initialise(uint64_t self, int round)
{
    if (round == N) {
        static const uint64_t first = sign(self);
        mix(&own[self], first);
    } else if constexpr (N > 0) {
        initialise<N - 1>(self, round);
    }
}

void try_out(const char *name, void (*step)(uint64_t, int))
{
    std::vector<std::thread> threads;
    threads.reserve(THREADS);
    for (uint64_t self = 0; self < THREADS; self++)
        threads.emplace_back([=] {
            for (int round = 0; round < ROUNDS; round++) {
                dither();
                sign(self);
                step(self, round);
            }
        });
    for (auto &thread : threads)
        thread.join();
    for (const uint64_t each : own)
        mix(&digest, each);
    show(name, digest);
}

} // namespace

int main()
{
    try_out("wait_for", wait_briefly);
    try_out("try_lock_for", try_briefly);
    try_out("call_once", call_once);
    try_out("static", initialise<ROUNDS - 1>);
}
