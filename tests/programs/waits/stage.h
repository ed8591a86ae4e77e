// Patterns of waiting, each with a planted delay. For C and C++.
//
// Usage: PROGRAM spin|sleep MILLISECONDS [PATTERN]
//
// Each process writes what it timed to truth.PID, one line for each of these:
//     wait PATTERN FUNCTION LINE RANK THREAD FROM TO    it was in a call that has to wait
//     free PATTERN FUNCTION LINE RANK THREAD AT AT      it was about to end such a wait
// THREAD is 0 for a process's first, and 1 for any other. TO is `inf` if it is not known.
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noinline, noipa))
#endif
#define INLINE static inline __attribute__((always_inline))
#define MOST_STAMPS 4096
#define MOST_PATTERNS 64

struct stamp {
    const char *what, *pattern, *function;
    int line, thread;
    double from_s, to_s;
};

static struct {
    struct {
        const char *name;
        void (*play)(void);
    } patterns[MOST_PATTERNS];
    struct stamp stamps[MOST_STAMPS];
    int pattern_count, stamp_count;
    const char *current;
    bool sleeps;
    double delay_s;
} stage;

static int rank = -1;

INLINE double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

INLINE struct stamp *stamp(const char *what, const char *function, int line)
{
    int index = __atomic_fetch_add(&stage.stamp_count, 1, __ATOMIC_RELAXED);
    if (index >= MOST_STAMPS)
        abort();
    struct stamp *made = &stage.stamps[index];
    int thread = syscall(SYS_gettid) != getpid();
    *made = (struct stamp){what, stage.current, function, line, thread, 0, 0};
    made->from_s = made->to_s = now_s();
    return made;
}

INLINE void pass_time(double seconds)
{
    double end_s = now_s() + seconds;
    if (stage.sleeps)
        usleep((useconds_t)(seconds * 1e6));
    while (now_s() < end_s)
        for (volatile int i = 0; i < 300; i = i + 1)
            continue;
}

#define WAITS(...)                                                \
    do {                                                          \
        struct stamp *began_ = stamp("wait", __func__, __LINE__); \
        __VA_ARGS__;                                              \
        began_->to_s = now_s();                                   \
    } while (0)
// For a wait whose end cannot be timed, and whose line is `lines` from here.
#define WAITS_AT(lines) (stamp("wait", __func__, __LINE__ + (lines))->to_s = INFINITY)
#define FREES() stamp("free", __func__, __LINE__)

// Defines the function NAME, whose body follows, and slow_NAME, which is the delay.
#define PATTERN(name)                                           \
    APART static void name(void);                               \
    __attribute__((unused)) APART static void slow_##name(void) \
    {                                                           \
        pass_time(stage.delay_s);                               \
        FREES();                                                \
    }                                                           \
    __attribute__((constructor)) static void list_##name(void)  \
    {                                                           \
        stage_list(#name, name);                                \
    }                                                           \
    static void name(void)

INLINE void stage_list(const char *name, void (*play)(void))
{
    stage.patterns[stage.pattern_count].name = name;
    stage.patterns[stage.pattern_count++].play = play;
}

// For a pattern outside the list, such as one around the start of a runtime.
INLINE bool stage_begins(char **argv, const char *name)
{
    stage.sleeps = !strcmp(argv[1], "sleep");
    stage.delay_s = strtod(argv[2], NULL) / 1e3;
    stage.current = name;
    return !argv[3] || !strcmp(argv[3], name);
}

// `line_up` brings the ranks level before each pattern, and after the last.
INLINE void stage_play(char **argv, void (*line_up)(void))
{
    for (int i = 0; i < stage.pattern_count; i++) {
        if (!stage_begins(argv, stage.patterns[i].name))
            continue;
        if (line_up)
            line_up();
        stage.patterns[i].play();
    }
    if (line_up)
        line_up();
}

INLINE int stage_write(void)
{
    char name[32];
    snprintf(name, sizeof name, "truth.%d", (int)getpid());
    FILE *file = fopen(name, "w");
    if (!file)
        return 1;
    for (const struct stamp *at = stage.stamps; at < stage.stamps + stage.stamp_count; at++)
        fprintf(file, "%s %s %s %d %d %d %.9f %.9f\n", at->what, at->pattern, at->function,
                at->line, rank, at->thread, at->from_s, at->to_s);
    return fclose(file) != 0;
}

// The rank `late` comes late to the call, and those that `waits` is true of must wait for it.
#define LATE_MEMBER(name, late, waits, ...) \
    PATTERN(name)                           \
    {                                       \
        bool is_waiter = (waits);           \
        if (rank == (late))                 \
            slow_##name();                  \
        if (rank != (late) && is_waiter)    \
            WAITS(__VA_ARGS__);             \
        else                                \
            __VA_ARGS__;                    \
    }
