#include <stdint.h>

__attribute__((noinline)) uint64_t plugged_in(uint64_t value)
{
    return (value ^ value >> 29) * 0x9e3779b97f4a7c15;
}
