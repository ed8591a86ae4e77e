// what: a program built with AddressSanitizer, whose runtime wants to be loaded first and wraps
//   much of the C library, uses threads and exceptions and passes the leak check
// build: g++ -O1 -g -fsanitize=address {src} -o {exe} -pthread
// build: g++ -O1 -g -fsanitize=address,undefined -static-libasan {src} -o {exe} -pthread
// build: clang++ -O1 -g -fsanitize=address {src} -o {exe} -pthread
// calls: worker=2 use_block=200
// exit: 0
#include "case.h"

#include <mutex>
#include <thread>
#include <vector>

static std::mutex mutex;
static long total;

FN void use_block(int size)
{
    std::vector<int> block(size, 1);
    if (size % 10 == 0)
        throw size;
    std::lock_guard<std::mutex> guard(mutex);
    total += block.back();
}

FN void worker()
{
    for (int size = 1; size <= 100; size++) {
        try {
            use_block(size);
        } catch (int) {
            continue;
        }
    }
}

int main()
{
    std::thread other(worker);
    worker();
    other.join();
    printf("total=%ld\n", total);
    return total != 180;
}
