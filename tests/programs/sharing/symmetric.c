// Each PE updates its own part of one symmetric allocation, and the next PE's part of another.
#include <shmem.h>
#include <stdio.h>
#include <time.h>

static void update(long *cell)
{
    for (clock_t end = clock() + CLOCKS_PER_SEC / 20; clock() < end;)
        for (int i = 0; i < 20000; i++)
            __atomic_fetch_add(cell, 1, __ATOMIC_RELAXED);
}

int main(void)
{
    shmem_init();
    long *mine = shmem_calloc(64, sizeof *mine);     // own
    long *theirs = shmem_calloc(64, sizeof *theirs); // next
    update(mine + 32);
    theirs = shmem_ptr(theirs, (shmem_my_pe() + 1) % shmem_n_pes());
    if (theirs)
        update(theirs + 32);
    else
        puts("no pointer");
    shmem_finalize();
    return 0;
}
