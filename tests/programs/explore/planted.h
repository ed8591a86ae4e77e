// Each planted bug needs one thread or rank to be overtaken by another that starts well after it.
// `PROGRAM BUG` has the bug, and `PROGRAM BUG fixed` is right in every order.
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HEAD_START_US 15000

struct bug {
    const char *name;
    void (*run)(void);
};

static bool is_fixed;

static inline void start_late(void)
{
    usleep(HEAD_START_US);
}

static inline void expect(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "planted: %s\n", what);
    _exit(9);
}

static inline void run_bug(const struct bug *bugs, int argc, char **argv)
{
    is_fixed = argc > 2;
    for (; argc > 1 && bugs->name; bugs++)
        if (!strcmp(bugs->name, argv[1])) {
            bugs->run();
            return;
        }
    expect(false, "no such bug");
}
