// what: ordinary shapes of function, as different compilers, options and linkers lay them out
// build: gcc -O0 {src} -o {exe}
// build: gcc -O3 {src} -o {exe}
// build: gcc -Os {src} -o {exe}
// build: gcc -O2 -fno-pie -no-pie {src} -o {exe}
// build: gcc -O2 -fcf-protection -fstack-protector-all -fno-plt {src} -o {exe}
// build: gcc -O2 -fno-asynchronous-unwind-tables {src} -o {exe}
// build: gcc -O2 -fno-omit-frame-pointer -fpatchable-function-entry=7,2 {src} -o {exe}
// build: gcc -O2 -mindirect-branch=thunk -mfunction-return=thunk {src} -o {exe}
// build: gcc -O2 -fuse-ld=gold {src} -o {exe}
// build: clang -O0 {src} -o {exe}
// build: clang -O3 {src} -o {exe}
// build: clang -Oz -fno-pie -no-pie {src} -o {exe}
// calls: main=1 dispatch=100 variadic=100 on_stack=100 by_value=100 dynamic_frame=100
//   aligned_frame=100 with_cold_part=100 complain=10 fibonacci=177
// exit: 0
#include "case.h"

#include <stdarg.h>
#include <stdint.h>

struct triple {
    long a, b, c;
};

static volatile long sink, zero;

FN long dispatch(int n)
{
    switch (n % 6) {
    case 0:
        return sink = n;
    case 1:
        return sink = n + zero;
    case 2:
        return sink = n - zero;
    case 3:
        return sink = n ^ zero;
    case 4:
        return sink = n | zero;
    case 5:
        return sink = n << zero;
    default:
        return -1;
    }
}

FN double variadic(int pairs, ...)
{
    va_list list;
    double sum = 0;
    va_start(list, pairs);
    for (int i = 0; i < pairs; i++) {
        sum += va_arg(list, int);
        sum += va_arg(list, double);
    }
    va_end(list);
    return sink = sum;
}

FN long on_stack(long a, long b, long c, long d, long e, long f, long g, long h)
{
    return sink = a + b + c + d + e + f + 10 * g + 100 * h;
}

FN struct triple by_value(struct triple in)
{
    sink++;
    return (struct triple){in.c, in.a, in.b};
}

FN long dynamic_frame(int n)
{
    volatile unsigned char bytes[n + 1];
    bytes[n] = 5;
    return sink = bytes[n];
}

// GCC realigns this frame through a copy of the return address.
FN long aligned_frame(int n)
{
    volatile _Alignas(64) char aligned[64], bytes[n + 1];
    aligned[0] = bytes[n] = 0;
    volatile uintptr_t address = (uintptr_t)aligned;
    return sink = address % 64 + aligned[0] + bytes[n];
}

FN __attribute__((cold)) void complain(void)
{
    sink--;
}

FN long with_cold_part(int n)
{
    if (n % 10 == 0) {
        complain();
        n += zero;
    }
    return sink = n;
}

FN long fibonacci(int n)
{
    volatile long result = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    sink++;
    return result;
}

int main(void)
{
    for (int i = 0; i < 100; i++) {
        CHECK(dispatch(i) == i);
        CHECK(variadic(3, i, 0.5, i, 1.5, i, 2.0) == 3 * i + 4);
        CHECK(on_stack(i, i, i, i, i, i, i + 1, i + 2) == 116 * i + 210);
        CHECK(by_value((struct triple){i, i + 1, i + 2}).a == i + 2);
        CHECK(dynamic_frame(i) == 5);
        CHECK(aligned_frame(i) == 0);
        CHECK(with_cold_part(i) == i);
    }
    printf("fibonacci=%ld\n", fibonacci(10 + zero));
    return 0;
}
