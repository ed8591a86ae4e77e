// 4,096 functions of some tens of nanoseconds. Each is cheap to trace, and together they are not.
#include "work.h"

#define PASSES 16000L

// Calls EACH with every number of four octal digits.
// clang-format off
#define DIGIT_1(EACH, n) EACH(n##0) EACH(n##1) EACH(n##2) EACH(n##3) \
                         EACH(n##4) EACH(n##5) EACH(n##6) EACH(n##7)
#define DIGIT_2(EACH, n) DIGIT_1(EACH, n##0) DIGIT_1(EACH, n##1) DIGIT_1(EACH, n##2) \
                         DIGIT_1(EACH, n##3) DIGIT_1(EACH, n##4) DIGIT_1(EACH, n##5) \
                         DIGIT_1(EACH, n##6) DIGIT_1(EACH, n##7)
#define DIGIT_3(EACH, n) DIGIT_2(EACH, n##0) DIGIT_2(EACH, n##1) DIGIT_2(EACH, n##2) \
                         DIGIT_2(EACH, n##3) DIGIT_2(EACH, n##4) DIGIT_2(EACH, n##5) \
                         DIGIT_2(EACH, n##6) DIGIT_2(EACH, n##7)
#define ALL_RULES(EACH)  DIGIT_3(EACH, 00) DIGIT_3(EACH, 01) DIGIT_3(EACH, 02) DIGIT_3(EACH, 03) \
                         DIGIT_3(EACH, 04) DIGIT_3(EACH, 05) DIGIT_3(EACH, 06) DIGIT_3(EACH, 07)
// clang-format on

#define DEFINE_RULE(n)                         \
    NOINLINE uint64_t rule_##n(uint64_t state) \
    {                                          \
        return churn(state + n, 20 + n % 16);  \
    }
ALL_RULES(DEFINE_RULE)

#define LIST_RULE(n) rule_##n,
static uint64_t (*const rules[])(uint64_t) = {ALL_RULES(LIST_RULE)};
#define RULES (sizeof rules / sizeof *rules)

// The first rules apply more often, as some functions of any large program do.
static long repeats(size_t rule)
{
    return 1 + 200 / (long)(rule + 1);
}

int main(void)
{
    uint64_t state = 1;
    for (long pass = 0; pass < PASSES; pass++)
        for (size_t rule = 0; rule < RULES; rule++)
            for (long left = repeats(rule); left; left--)
                state = rules[rule](state);
    sink = state;
    for (size_t rule = 0; rule < RULES; rule++)
        printf("rule_%05zo %ld\n", rule, PASSES * repeats(rule));
    return 0;
}
