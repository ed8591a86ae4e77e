// Waits in MPI's one-sided calls, on two ranks. Rank 0 is the late one.
#include "stage.h"

#include <mpi.h>

#define WORLD MPI_COMM_WORLD

static long memory[8], spare_memory[8], value;
static MPI_Win window, spare;
static MPI_Group other;

INLINE void put(int target)
{
    MPI_Put(&value, 1, MPI_LONG, target, 0, 1, MPI_LONG, window);
}

INLINE void make_spare(void)
{
    MPI_Win_create(spare_memory, sizeof spare_memory, 8, MPI_INFO_NULL, WORLD, &spare);
}

PATTERN(at_create)
{
    if (rank == 0) {
        slow_at_create();
        make_spare();
    } else {
        WAITS(MPI_Win_create(spare_memory, sizeof spare_memory, 8, MPI_INFO_NULL, WORLD, &spare));
    }
    MPI_Win_free(&spare);
}

PATTERN(at_free)
{
    make_spare();
    if (rank == 0) {
        slow_at_free();
        MPI_Win_free(&spare);
    } else {
        WAITS(MPI_Win_free(&spare));
    }
}

PATTERN(at_fence)
{
    MPI_Win_fence(0, window);
    if (rank == 0) {
        put(1);
        slow_at_fence();
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    } else {
        WAITS(MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
    }
}

PATTERN(early_fence)
{
    MPI_Win_fence(0, window);
    if (rank == 0) {
        slow_early_fence();
        put(1);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    } else {
        WAITS(MPI_Win_fence(MPI_MODE_NOSUCCEED, window));
    }
}

// The library chooses which of the three calls waits.
PATTERN(late_post)
{
    if (rank == 0) {
        slow_late_post();
        MPI_Win_post(other, 0, window);
        MPI_Win_wait(window);
    } else {
        WAITS(MPI_Win_start(other, 0, window), put(0), MPI_Win_complete(window));
    }
}

PATTERN(early_wait)
{
    if (rank == 0) {
        MPI_Win_start(other, 0, window);
        slow_early_wait();
        put(1);
        MPI_Win_complete(window);
    } else {
        MPI_Win_post(other, 0, window);
        WAITS(MPI_Win_wait(window));
    }
}

PATTERN(late_complete)
{
    if (rank == 0) {
        MPI_Win_start(other, 0, window);
        put(1);
        slow_late_complete();
        MPI_Win_complete(window);
    } else {
        MPI_Win_post(other, 0, window);
        WAITS(MPI_Win_wait(window));
    }
}

PATTERN(window_test_loop)
{
    if (rank == 0) {
        MPI_Win_start(other, 0, window);
        put(1);
        slow_window_test_loop();
        MPI_Win_complete(window);
    } else {
        MPI_Win_post(other, 0, window);
        WAITS(for (int done = 0; !done;) MPI_Win_test(window, &done));
    }
}

PATTERN(window_lock)
{
    if (rank == 0) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window);
        put(1);
        MPI_Win_flush(1, window);
        MPI_Barrier(WORLD);
        slow_window_lock();
        MPI_Win_unlock(1, window);
    } else {
        MPI_Barrier(WORLD);
        WAITS(MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 1, 0, window), MPI_Win_unlock(1, window));
    }
}

// It waits only if the library needs the target's help.
PATTERN(no_progress)
{
    if (rank == 0) {
        MPI_Barrier(WORLD);
        slow_no_progress();
    } else {
        MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window);
        MPI_Barrier(WORLD);
        usleep((useconds_t)(stage.delay_s * 1e6 / 4)); // for the target to leave the barrier
        MPI_Get(&value, 1, MPI_LONG, 0, 0, 1, MPI_LONG, window);
        WAITS(MPI_Win_unlock(0, window));
    }
}

static void line_up(void)
{
    MPI_Barrier(WORLD);
}

int main(int argc, char **argv)
{
    MPI_Group world;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, (int[]){1 - rank}, &other);
    MPI_Win_create(memory, sizeof memory, 8, MPI_INFO_NULL, WORLD, &window);
    stage_play(argv, line_up);
    MPI_Win_free(&window);
    MPI_Finalize();
    return stage_write();
}
