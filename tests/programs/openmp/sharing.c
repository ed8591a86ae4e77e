// Parallel regions, worksharing and barriers, with three threads to a team.
#include "check.h"

#include <omp.h>

int size = 60; // not constant, so that GCC calls the runtime from inside the region
unsigned long long huge = 1ULL << 63;

#define PRAGMA(text) _Pragma(#text)
#define LOOP_CASE(name, ...)                                   \
    CASE name(void)                                            \
    {                                                          \
        long sum = 0;                                          \
        PRAGMA(omp parallel reduction(+ : sum))                \
        {                                                      \
            PRAGMA(omp for __VA_ARGS__)                        \
            for (int i = 3 * size + 7; i > 7; i -= 3)          \
                sum += i;                                      \
        }                                                      \
        CHECK(sum == 5910);                                    \
    }                                                          \
    CASE name##_ull(void)                                      \
    {                                                          \
        unsigned long long sum = 0, end = huge + 2 * size;     \
        PRAGMA(omp parallel reduction(+ : sum))                \
        {                                                      \
            PRAGMA(omp for __VA_ARGS__)                        \
            for (unsigned long long i = huge; i < end; i += 2) \
                sum += i - huge;                               \
        }                                                      \
        CHECK(sum == 3540);                                    \
    }

// clang-format off
LOOP_CASE(dynamic, schedule(dynamic, 4))
LOOP_CASE(dynamic_monotonic, schedule(monotonic: dynamic, 4))
LOOP_CASE(guided, schedule(guided))
LOOP_CASE(guided_monotonic, schedule(monotonic: guided))
LOOP_CASE(runtime, schedule(runtime))
LOOP_CASE(runtime_monotonic, schedule(monotonic: runtime))
LOOP_CASE(runtime_nonmonotonic, schedule(nonmonotonic: runtime))
LOOP_CASE(static_ordered, schedule(static, 4) ordered)
LOOP_CASE(dynamic_ordered, schedule(dynamic, 4) ordered)
LOOP_CASE(guided_ordered, schedule(guided) ordered)
LOOP_CASE(runtime_ordered, schedule(runtime) ordered)
// clang-format on

CASE plain(void)
{
    int members = 0;
    for (int i = 0; i < 5; i++) {
#pragma omp parallel // plain
        __atomic_fetch_add(&members, 1, __ATOMIC_RELAXED);
    }
    CHECK(members == 15);
}

CASE alone(void)
{
    int members = 0;
#pragma omp parallel if (size < 0)
    members += omp_get_num_threads();
    CHECK(members == 1);
}

CASE inner(int *members)
{
#pragma omp parallel num_threads(2)
    __atomic_fetch_add(members, 1, __ATOMIC_RELAXED);
    CHECK(omp_get_level() == 1);
}

CASE nested(void)
{
    int members = 0;
    omp_set_max_active_levels(2);
    for (int i = 0; i < 10; i++) {
#pragma omp parallel
        {
            inner(&members);
#pragma omp barrier
            CHECK(members >= 6);
        }
    }
    omp_set_max_active_levels(1);
    CHECK(members == 60);
}

int cells[60];

CASE combined(void)
{
#pragma omp parallel for schedule(dynamic, 5)
    for (int i = 10; i < 70; i++)
        cells[i - 10] = i;
    for (int i = 0; i < 60; i++)
        CHECK(cells[i] == i + 10);
}

CASE combined_sections(void)
{
    int first = 0, second = 0;
#pragma omp parallel sections
    {
        first++;
#pragma omp section
        second++;
    }
    CHECK(first == 1 && second == 1);
}

CASE sections(void)
{
    int first = 0, second = 0;
#pragma omp parallel
    {
        CHECK(omp_in_parallel());
#pragma omp sections
        {
            first++;
#pragma omp section
            second++;
        }
        CHECK(first == 1 && second == 1);
    }
}

CASE barriers(void)
{
    int arrived = 0;
#pragma omp parallel
    for (int i = 1; i <= 7; i++) {
        __atomic_fetch_add(&arrived, 1, __ATOMIC_RELAXED);
#pragma omp barrier
        CHECK(__atomic_load_n(&arrived, __ATOMIC_RELAXED) >= 3 * i);
    }
}

CASE single(void)
{
    int runs = 0;
#pragma omp parallel
    for (int i = 1; i <= 4; i++) {
#pragma omp single
        runs++;
    }
    CHECK(runs == 4);
}

CASE copied(void)
{
#pragma omp parallel
    {
        int value = 0;
#pragma omp single copyprivate(value)
        value = size;
        CHECK(value == size);
    }
}

CASE in_order(void)
{
    int next = 0;
#pragma omp parallel for ordered schedule(dynamic)
    for (int i = 0; i < size; i++) {
#pragma omp ordered
        CHECK(next++ == i);
    }
}

// Seven loops, so that GCC passes part of the iteration on the stack.
CASE doacross(void)
{
    int done[60] = {0};
#pragma omp parallel for ordered(7) schedule(dynamic)
    for (int i = 0; i < size; i++)
        for (int a = 0; a < 1; a++)
            for (int b = 0; b < 1; b++)
                for (int c = 0; c < 1; c++)
                    for (int d = 0; d < 1; d++)
                        for (int e = 0; e < 1; e++)
                            for (int f = 0; f < 2; f++) {
#pragma omp ordered depend(sink : i - 1, a, b, c, d, e, f)
                                CHECK(i == 0 || done[i - 1] > f);
                                done[i]++;
#pragma omp ordered depend(source)
                            }
}

int last;

// GCC starts this loop through GOMP_loop_start.
CASE conditional_last(void)
{
#pragma omp for schedule(dynamic, 4) lastprivate(conditional : last)
    for (int i = 0; i < size; i++)
        if (i % 25 == 0)
            last = i;
    CHECK(last >= 0);
}

CASE orphaned(void)
{
#pragma omp parallel
    conditional_last();
}

CASE cancelled(void)
{
    int after = 0;
#pragma omp parallel
    {
#pragma omp for schedule(monotonic : dynamic) // libomp 14 aborts after a nonmonotonic one
        for (int i = 0; i < size; i++) {
#pragma omp cancel for
            CHECK(!omp_get_cancellation());
        }
        __atomic_fetch_add(&after, 1, __ATOMIC_RELAXED);
    }
    CHECK(after == 3);
#pragma omp parallel
    {
#pragma omp cancel parallel if (omp_get_thread_num() == 0)
#pragma omp barrier
        CHECK(omp_get_thread_num() != 0);
    }
}

// With nothing to share, the call into the runtime is the function's last instruction.
CASE jumping(void)
{
#pragma omp parallel // jumping
    __atomic_fetch_add(&cells[0], 1, __ATOMIC_RELAXED);
}

CASE league(void)
{
    int seen[2] = {0};
#pragma omp teams num_teams(2)
#pragma omp parallel num_threads(1)
    seen[omp_get_team_num()]++;
    CHECK(seen[0] == 1 && seen[1] == 1);
}

#define BOTH(name) name(), name##_ull()

// With an argument, it leaves out what libomp cannot do for GCC's code.
int main(int count, char **arguments)
{
    (void)arguments;
    omp_set_num_threads(3);
    omp_set_schedule(omp_sched_dynamic, 4);
    BOTH(dynamic), BOTH(dynamic_monotonic), BOTH(guided), BOTH(guided_monotonic);
    BOTH(runtime), BOTH(runtime_monotonic), BOTH(runtime_nonmonotonic);
    BOTH(static_ordered), BOTH(dynamic_ordered), BOTH(guided_ordered), BOTH(runtime_ordered);
    plain(), alone(), nested(), combined(), combined_sections(), sections(), barriers();
    single(), copied(), in_order(), doacross(), cancelled(), jumping();
    if (count == 1)
        orphaned();
    league();
#ifdef __clang__
    CHECK(omp_control_tool(omp_control_tool_flush, 0, NULL) == omp_control_tool_notool);
#endif
    puts("ok");
    return 0;
}
