// Decimal numbers, several times as fast as by printf. Each function may write up to 8 bytes past
// the end that it returns.
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define DIGITS_BLOCK 100000000
#define PAIR_MAX_BYTES 40

// The eight digits of a number below DIGITS_BLOCK, one in each byte, the first in the lowest. Each
// step divides all parts of the word at once.
static inline uint64_t digits_spread(uint32_t number)
{
    uint64_t fours = number / 10000 | (uint64_t)(number % 10000) << 32;
    uint64_t hundreds = fours * 10486 >> 20 & 0x0000007f0000007f;
    uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = twos * 103 >> 10 & 0x000f000f000f000f;
    return tens | (twos - 10 * tens) << 8;
}

static inline void digits_store(char *out, uint64_t digits)
{
    digits = htole64(digits | 0x3030303030303030);
    memcpy(out, &digits, sizeof digits);
}

static inline char *digits_put_block(char *out, uint32_t number)
{
    digits_store(out, digits_spread(number));
    return out + 8;
}

static inline __attribute__((always_inline)) char *digits_put_short(char *out, uint32_t number)
{
    if (number < 10) {
        *out = (char)('0' + number);
        return out + 1;
    }
    if (number < 100) {
        uint32_t tens = number * 103 >> 10;
        digits_store(out, tens | (number - 10 * tens) << 8);
        return out + 2;
    }
    uint64_t digits = digits_spread(number);
    unsigned zeroes = (unsigned)__builtin_ctzll(digits) / 8;
    digits_store(out, digits >> 8 * zeroes);
    return out + 8 - zeroes;
}

static inline __attribute__((always_inline)) char *digits_put(char *out, uint64_t number)
{
    if (number < DIGITS_BLOCK)
        return digits_put_short(out, (uint32_t)number);
    uint64_t high = number / DIGITS_BLOCK;
    if (high < DIGITS_BLOCK)
        out = digits_put_short(out, (uint32_t)high);
    else
        out = digits_put_block(digits_put_short(out, (uint32_t)(high / DIGITS_BLOCK)),
                               (uint32_t)(high % DIGITS_BLOCK));
    return digits_put_block(out, (uint32_t)(number % DIGITS_BLOCK));
}

#define DIGITS_TAIL 10000

// For numbers that lie close together, as times do: only the last four digits are worked out.
struct digits_head {
    uint64_t base; // a multiple of DIGITS_TAIL, or 0 if there is no text yet
    size_t size;
    char text[32];
};

// May write up to 16 bytes past the end.
static inline __attribute__((always_inline)) char *digits_put_near(char *out, uint64_t number,
                                                                   struct digits_head *head)
{
    if (number < DIGITS_TAIL)
        return digits_put_short(out, (uint32_t)number);
    if (number < head->base || number - head->base >= DIGITS_TAIL) {
        head->base = number - number % DIGITS_TAIL;
        head->size = (size_t)(digits_put(head->text, number / DIGITS_TAIL) - head->text);
    }
    memcpy(out, head->text, 16);
    uint32_t tail = (uint32_t)(number - head->base), hundreds = tail * 10486 >> 20;
    uint32_t twos = hundreds | (tail - 100 * hundreds) << 16, tens = twos * 103 >> 10 & 0x000f000f;
    uint32_t digits = htole32(tens | (twos - 10 * tens) << 8 | 0x30303030);
    return mempcpy(out + head->size, &digits, sizeof digits);
}

// ":TYPE:VALUE". Every type has eight digits, and Paraver's values are signed.
static inline __attribute__((always_inline)) char *pair_put_spread(char *out, uint64_t type,
                                                                   uint64_t value)
{
    out[0] = out[9] = ':';
    digits_store(out + 1, type);
    out += 10;
    if (value < DIGITS_BLOCK)
        return digits_put_short(out, (uint32_t)value);
    if (value > INT64_MAX) {
        *out++ = '-';
        value = -value;
    }
    return digits_put(out, value);
}

static inline __attribute__((always_inline)) char *pair_put(char *out, uint32_t type,
                                                            uint64_t value)
{
    return pair_put_spread(out, digits_spread(type), value);
}
