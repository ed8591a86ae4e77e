// For programs that hang. A call that never returns is marked "waits: NAME" for the tests to find.
// With the argument "hot", a program first makes its calls in a tight loop, until the file "go"
// exists.
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SEPARATE static __attribute__((noinline))
#define KEEP_FRAME() __asm__ volatile("") // after a call, which is then no tail call

static bool is_hot;

static inline const char *scene_of(int argc, char **argv)
{
    is_hot = argc > 2 && !strcmp(argv[2], "hot");
    return argc > 1 ? argv[1] : "";
}

static inline bool stays_hot(void)
{
    return is_hot && access("go", F_OK) != 0;
}

#define WHILE_HOT(calls) \
    while (stays_hot())  \
        for (int turn = 0; turn < (calls); turn++)

static inline void say_ready(void)
{
    printf("ready %d\n", getpid());
    fflush(stdout);
}
