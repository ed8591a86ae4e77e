// Tests 16 bytes of code at a time.
#pragma once

#include <emmintrin.h>
#include <stdint.h>

#define LANES 16

static inline __m128i lanes_load(const uint8_t *bytes)
{
    return _mm_loadu_si128((const __m128i *)bytes);
}

static inline __m128i lanes_match(__m128i bytes, uint8_t mask, uint8_t value)
{
    return _mm_cmpeq_epi8(bytes & _mm_set1_epi8((char)mask), _mm_set1_epi8((char)value));
}

static inline unsigned lanes_bits(__m128i matches)
{
    return (unsigned)_mm_movemask_epi8(matches);
}
