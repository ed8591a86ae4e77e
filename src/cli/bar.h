// A progress bar on stderr, for a job that turns out to take long.
#pragma once

#include "base/progress.h"

#include <pthread.h>
#include <stdbool.h>

struct bar {
    struct progress progress;
    const char *title;
    pthread_mutex_t lock; // over the rest
    double next_s;        // when it is next drawn
    bool is_drawn;
};

// NULL unless stderr is a terminal.
struct progress *bar_open(struct bar *bar, const char *title);
void bar_close(struct bar *bar); // wipes it
