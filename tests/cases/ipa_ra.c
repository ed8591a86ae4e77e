// what: the compiler keeps integer and vector values in call-clobbered registers across a call to a
//   leaf it knows leaves them alone
// build: gcc -O2 -g -fipa-ra -fno-tree-vectorize {src} -o {exe}
// calls: leaf=40000 mix=2
// exit: 0
#include "case.h"

static volatile unsigned long seed[10] = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10};
static volatile unsigned long ticks;

static FN void leaf(void)
{
    ticks++;
}

#define BODY(CALL)                                                                              \
    unsigned long a = seed[0], b = seed[1], c = seed[2], d = seed[3], e = seed[4], f = seed[5], \
                  g = seed[6], h = seed[7], j = seed[8], k = seed[9];                           \
    double p = a, q = b, r = c, s = d, t = e, u = f, v = g, w = h, x = j, y = k, z = a + k;     \
    for (int i = 0; i < n; i++) {                                                               \
        CALL;                                                                                   \
        a += b;                                                                                 \
        b ^= c;                                                                                 \
        c += d;                                                                                 \
        d ^= e;                                                                                 \
        e += f;                                                                                 \
        f ^= g;                                                                                 \
        g += h;                                                                                 \
        h ^= j;                                                                                 \
        j += k;                                                                                 \
        k += a;                                                                                 \
        p += q;                                                                                 \
        q -= r;                                                                                 \
        r += s;                                                                                 \
        s -= t;                                                                                 \
        t += u;                                                                                 \
        u -= v;                                                                                 \
        v += w;                                                                                 \
        w -= x;                                                                                 \
        x += y;                                                                                 \
        y -= z;                                                                                 \
        z += 1;                                                                                 \
    }                                                                                           \
    *real = p + q + r + s + t + u + v + w + x + y + z;                                          \
    return a ^ b ^ c ^ d ^ e ^ f ^ g ^ h ^ j ^ k

FN unsigned long mix(int n, double *real)
{
    BODY(leaf());
}

FN unsigned long mix_without_calls(int n, double *real)
{
    BODY((void)0);
}

int main(void)
{
    int bad_int = 0, bad_real = 0;
    for (int n = 10; n < 40000; n += 39980) {
        double got, want;
        bad_int += mix(n, &got) != mix_without_calls(n, &want);
        bad_real += got != want;
    }
    printf("bad_int=%d bad_real=%d ticks=%lu\n", bad_int, bad_real, ticks);
    return bad_int || bad_real || ticks != 40000;
}
