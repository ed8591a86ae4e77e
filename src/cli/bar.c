#include "cli/bar.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FIRST_DRAWN_S 0.5
#define REDRAWN_S 0.1

static const char full[] = "##############################";

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void draw(struct progress *progress, double share)
{
    struct bar *bar = (struct bar *)progress;
    int width = (int)strlen(full);
    if (pthread_mutex_trylock(&bar->lock))
        return;
    if (now_s() >= bar->next_s) {
        share = share < 1 ? share : 1;
        fprintf(stderr, "\r%s [%-*.*s] %3.0f%%", bar->title, width, (int)(share * width), full,
                100 * share);
        bar->next_s = now_s() + REDRAWN_S;
        bar->is_drawn = true;
    }
    pthread_mutex_unlock(&bar->lock);
}

struct progress *bar_open(struct bar *bar, const char *title)
{
    const char *terminal = getenv("TERM");
    *bar = (struct bar){.progress.show = draw,
                        .title = title,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .next_s = now_s() + FIRST_DRAWN_S};
    return isatty(STDERR_FILENO) && !(terminal && !strcmp(terminal, "dumb")) ? &bar->progress
                                                                             : NULL;
}

void bar_close(struct bar *bar)
{
    if (bar->is_drawn)
        fputs("\r\033[K", stderr);
}
