// Locks and criticals with known counts, and one planted wait for each kind.
#include "check.h"

#include <omp.h>

#define HOLD_S 0.05

omp_lock_t simple_lock, awaited_lock;
omp_nest_lock_t nest_lock;
long double wide; // no instruction updates this atomically

CASE counted(void)
{
    int unnamed = 0, named = 0, simple = 0, nested = 0;
#pragma omp parallel num_threads(2)
    for (int i = 0; i < 50; i++) {
#pragma omp critical
        unnamed++;
#pragma omp critical(ledger)
        named++;
        omp_set_lock(&simple_lock);
        simple++;
        omp_unset_lock(&simple_lock);
        omp_set_nest_lock(&nest_lock);
        omp_set_nest_lock(&nest_lock);
        CHECK(omp_test_nest_lock(&nest_lock) == 3);
        nested++;
        for (int depth = 0; depth < 3; depth++)
            omp_unset_nest_lock(&nest_lock);
#ifndef __clang__
#pragma omp atomic
        wide += 1;
#endif
    }
    CHECK(unnamed == 100 && named == 100 && simple == 100 && nested == 100);
}

static void await(const int *flag)
{
    while (!__atomic_load_n(flag, __ATOMIC_ACQUIRE))
        continue;
}

// Thread 0 holds on for HOLD_S after thread 1 says that it is about to ask.
CASE awaited(void)
{
    int held[2] = {0}, asking[2] = {0};
    double waited_s[2];
#pragma omp parallel num_threads(2)
    if (omp_get_thread_num() == 0) {
        CHECK(omp_test_lock(&awaited_lock));
        __atomic_store_n(&held[0], 1, __ATOMIC_RELEASE);
        await(&asking[0]);
        spin_s(HOLD_S);
        omp_unset_lock(&awaited_lock);
#pragma omp critical(gate)
        {
            __atomic_store_n(&held[1], 1, __ATOMIC_RELEASE);
            await(&asking[1]);
            spin_s(HOLD_S);
        }
    } else {
        await(&held[0]);
        CHECK(!omp_test_lock(&awaited_lock));
        double began = now_s();
        __atomic_store_n(&asking[0], 1, __ATOMIC_RELEASE);
        omp_set_lock(&awaited_lock);
        waited_s[0] = now_s() - began;
        omp_unset_lock(&awaited_lock);

        await(&held[1]);
        began = now_s();
        __atomic_store_n(&asking[1], 1, __ATOMIC_RELEASE);
#pragma omp critical(gate)
        waited_s[1] = now_s() - began;
    }
    printf("%f %f\n", waited_s[0], waited_s[1]);
}

int main(void)
{
    omp_init_lock(&simple_lock);
    omp_init_lock(&awaited_lock);
    omp_init_nest_lock(&nest_lock);
    counted();
    awaited();
    return 0;
}
