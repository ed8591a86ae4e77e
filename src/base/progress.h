// How far a long job has come. Any thread may add to it.
#pragma once

#include <stdatomic.h>
#include <stdint.h>

struct progress {
    void (*show)(struct progress *progress, double share); // on the thread that added
    _Atomic uint64_t done_ppb;
};

// `progress` may be NULL.
static inline void progress_add(struct progress *progress, double share)
{
    if (!progress)
        return;
    uint64_t more_ppb = (uint64_t)(share * 1e9);
    progress->show(progress,
                   (double)(atomic_fetch_add(&progress->done_ppb, more_ppb) + more_ppb) / 1e9);
}
