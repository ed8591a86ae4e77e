// Seeded damage to a small library: it is refused, or else read and planned within bounds.
#include "binary/exercise.h"
#include "binary/workshop.h"

#include <stdio.h>
#include <string.h>

enum {
    ROUNDS = 3000,
    MAX_FILE_BYTES = 16384,
};

static const char source[] = "struct { int n, m[3]; } table[2];\n"
                             "struct Guard { ~Guard(); };\n"
                             "void work(int);\n"
                             "int tiny(int x) { return x; }\n"
                             "int sum(int n) { int s = 0; do s ^= n * n; while (--n); return s; }\n"
                             "void *caller() { return __builtin_return_address(0); }\n"
                             "void guarded() { Guard guard; work(table[1].n); }\n"
                             "void pick(int n) {\n"
                             "    switch (n) { case 0: work(3); case 1: work(1); case 2: work(4); "
                             "case 3: work(1); case 4: work(5); }\n"
                             "}\n";

static void damage_is_survived(void **state)
{
    (void)state;
    workshop_need("g++");
    workshop_write("d.cc", source);
    workshop_run("g++ -O2 -g -fPIC -shared -nostdlib d.cc -o d.so "
                 "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16");
    static uint8_t whole[MAX_FILE_BYTES], damaged[MAX_FILE_BYTES];
    FILE *file = fopen("d.so", "rb");
    assert_non_null(file);
    size_t size = fread(whole, 1, sizeof whole, file), opened = 0;
    fclose(file);
    assert_in_range(size, 1, sizeof whole - 1);

    uint64_t seed = 1;
    for (int round = 0; round < ROUNDS; round++) {
        memcpy(damaged, whole, size);
        for (uint32_t hits = workshop_random(&seed, 24); hits; hits--)
            damaged[workshop_random(&seed, size)] = workshop_random(&seed, 256);
        opened += exercise_file(damaged, round % 10 ? size : workshop_random(&seed, size));
    }
    assert_in_range(opened, ROUNDS / 2, ROUNDS - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(damage_is_survived)};
    return cmocka_run_group_tests(tests, workshop_open, workshop_close);
}
