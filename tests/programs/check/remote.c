// On three ranks: ARMCI's accesses, with and without what orders them. A remark that begins
// "planted" names the fault that its line is in.
//   remote faulty|sound
#include <mpi.h>
#include <string.h>

int ARMCI_Init(void), ARMCI_Finalize(void), ARMCI_Malloc(void **, long), ARMCI_Free(void *);
int ARMCI_Put(void *, void *, int, int), ARMCI_Get(void *, void *, int, int);
int ARMCI_Create_mutexes(int), ARMCI_Destroy_mutexes(void);
void ARMCI_Barrier(void), ARMCI_Fence(int), ARMCI_Lock(int, int), ARMCI_Unlock(int, int);

int main(int argc, char **argv)
{
    int rank, faulty = !strcmp(argv[1], "faulty");
    long *parts[3], value = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    ARMCI_Init();
    ARMCI_Malloc((void **)parts, 8 * sizeof value);
    ARMCI_Create_mutexes(1);
    // One rank's blocking calls keep their order.
    ARMCI_Put(&value, parts[0] + rank, sizeof value, 0);
    ARMCI_Get(parts[0] + rank, &value, sizeof value, 0);
    if (rank == 1)
        ARMCI_Put(&value, parts[0] + 4, sizeof value, 0); // planted: unfenced
    if (!faulty)
        ARMCI_Fence(0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 2)
        ARMCI_Get(parts[0] + 4, &value, sizeof value, 0); // planted: unfenced
    ARMCI_Barrier();
    if (!faulty)
        ARMCI_Lock(0, 0);
    ARMCI_Put(&value, parts[0] + 5, sizeof value, 0); // planted: unlocked
    if (!faulty)
        ARMCI_Unlock(0, 0);
    ARMCI_Barrier();
    ARMCI_Destroy_mutexes();
    ARMCI_Free(parts[rank]);
    ARMCI_Finalize();
    return MPI_Finalize();
}
