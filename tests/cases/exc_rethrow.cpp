// what: C++ exceptions cross several frames, are rethrown, and run destructors that call functions
//   while unwinding
// build: g++ -O2 -g {src} -o {exe}
// build: g++ -O0 {src} -o {exe}
// build: g++ -O2 {src} -o {exe} -static-libstdc++ -static-libgcc
// build: g++ -O2 -s -rdynamic {src} -o {exe} -static-libstdc++ -static-libgcc
// build: g++ -O2 {src} -o {exe} -Wl,--no-as-needed -l:libunwind.so.8
// build: g++ -O2 {src} -o {exe} -Wl,--no-as-needed -l:libunwind.so.1
// build: clang++ -O2 {src} -o {exe}
// calls: thrower=100 relay=100 on_unwind=100 leaf=100
// exit: 0
#include "case.h"

#include <cstdio>
#include <stdexcept>

static volatile long unwound, relayed, total;

FN void on_unwind(int n)
{
    unwound = unwound + n;
}

FN void leaf(int n)
{
    total = total + n;
}

struct Guard {
    ~Guard()
    {
        on_unwind(1);
    }
};

FN int thrower(int i)
{
    Guard g;
    if (i % 2)
        throw std::range_error("odd");
    return i;
}

FN int relay(int i)
{
    try {
        return thrower(i) + 1;
    } catch (const std::exception &) {
        relayed = relayed + 1;
        throw;
    }
}

int main()
{
    int caught = 0;
    for (int i = 0; i < 100; i++) {
        try {
            leaf(relay(i));
        } catch (const std::range_error &) {
            caught++;
            leaf(0);
        }
    }
    std::printf("caught=%d relayed=%ld unwound=%ld total=%ld\n", caught, relayed, unwound, total);
    return !(caught == 50 && relayed == 50 && unwound == 100 && total == 2500);
}
