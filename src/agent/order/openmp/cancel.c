// Whether a thread finds its construct cancelled.
#include "agent/order/openmp/openmp.h"

#define GCC_TASKGROUP 8
#define LIBOMP_TASKGROUP 4

static int (*real_gomp_may_cancel)(void), (*real_omp_may_cancel)(void);
IMPORT_AS(gomp, gomp_may_cancel, "omp_get_cancellation");
IMPORT_AS(omp, omp_may_cancel, "omp_get_cancellation");

bool openmp_may_cancel(enum openmp_runtime runtime)
{
    int (*ask)(void) = runtime == ON_gomp ? real_gomp_may_cancel : real_omp_may_cancel;
    return ask && ask();
}

// A replay cancels no task group, since the log says which of its tasks to run.
static long entry_cancel(struct entry *entry, bool may_cancel, unsigned kind_at, int taskgroup)
{
    static char cancellations;
    struct order_call call;
    if (!order_begin(&call, entry->link, POINT_OMP_CANCEL) || !openmp_may_cancel(entry->runtime))
        return entry_call(entry);
    order_approach(&call);
    if (order_replays()) {
        order_fetch(&call);
        if (may_cancel && call.values[0] && (int)entry->words[kind_at] != taskgroup)
            entry_call_inside(&call, entry, LANE_RUNNING);
    } else {
        if (may_cancel)
            order_take(&call, order_object_at(&cancellations));
        order_value(&call, (uint8_t)entry_call_inside(&call, entry, LANE_RUNNING));
        if (!may_cancel && call.values[0])
            order_follow(&call, order_object_at(&cancellations));
    }
    order_end(&call);
    return call.values[0] != 0;
}

GCC_ENTRY(GOMP_cancel, entry_cancel, true, 0, GCC_TASKGROUP)
GCC_ENTRY(GOMP_cancellation_point, entry_cancel, false, 0, GCC_TASKGROUP)
OPENMP_ENTRY(omp, __kmpc_cancel, entry_cancel, true, 2, LIBOMP_TASKGROUP)
OPENMP_ENTRY(omp, __kmpc_cancellationpoint, entry_cancel, false, 2, LIBOMP_TASKGROUP)
