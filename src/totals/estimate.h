// The sum of values that were not seen, from a sample of their like.
#pragma once

#include <math.h>
#include <stdint.h>

struct estimate {
    double sum, variance;
};

// `count` is not 0. A sample of one says nothing of its spread, which is then taken to be its mean.
static inline struct estimate estimate_from_sample(uint64_t unseen, uint64_t count, uint64_t sum,
                                                   double squares)
{
    double n = (double)count, m = (double)unseen, mean = (double)sum / n;
    double spread = count > 1 ? fmax(squares - n * mean * mean, 0) / (n - 1) : mean * mean;
    return (struct estimate){m * mean, spread * m * (1 + m / n)};
}
