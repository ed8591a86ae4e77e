// Ranks race for ARMCI's counter and mutex, and for Global Arrays' counter and sums.
#include "scenes.h"

#include <mpi.h>

#include <armci.h>
#include <ga.h>

#define ROUNDS 8

static void armci(void)
{
    void *bases[MOST_RANKS];
    ARMCI_Malloc(bases, 2 * sizeof(long));
    memset(bases[rank], 0, 2 * sizeof(long));
    ARMCI_Create_mutexes(1);
    ARMCI_Barrier();
    long *counter = bases[0], *guarded = counter + 1, value;
    for (int i = 0; i < ROUNDS; i++) {
        dawdle();
        ARMCI_Rmw(ARMCI_FETCH_AND_ADD_LONG, &value, counter, 1, 0);
        see(value);
        ARMCI_Lock(0, 0);
        ARMCI_Get(guarded, &value, sizeof value, 0);
        see(value);
        value = value % 1000003 * 7 + rank + 1;
        ARMCI_Put(&value, guarded, sizeof value, 0);
        ARMCI_Fence(0);
        ARMCI_Unlock(0, 0);
    }
    ARMCI_Barrier();
    ARMCI_Destroy_mutexes();
    ARMCI_Free(bases[rank]);
}

static void global_arrays(void)
{
    int size = ranks, at = 0;
    int counter = NGA_Create(C_LONG, 1, &size, "counter", NULL);
    int sum = NGA_Create(C_DBL, 1, &size, "sum", NULL);
    GA_Zero(counter);
    GA_Zero(sum);
    for (int i = 0; i < ROUNDS; i++) {
        dawdle();
        see(NGA_Read_inc(counter, &at, 1));
        double term = 1.0 / (3 + rank + i), scale = 1;
        NGA_Acc(sum, &at, &at, &term, &size, &scale);
        NGA_Get(sum, &at, &at, &term, &size);
        see((long)(term * 1e17));
    }
    GA_Destroy(sum);
    GA_Destroy(counter);
    GA_Terminate();
}

int main(int argc, char **argv)
{
    static const struct scene scenes[] = {{"armci", armci}, {"global_arrays", global_arrays}, {0}};
    MPI_Init(&argc, &argv);
    GA_Initialize();
    return play(scenes, argc, argv);
}
