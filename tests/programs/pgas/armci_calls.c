// Every kind of ARMCI call on three ranks, each towards the next. test_armci.py has the totals.
#include <armci.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define RANKS 3

static int me, next;
static double buffer[512];

static void contiguous(char *remote)
{
    double two = 2;
    armci_hdl_t handle;
    ARMCI_Put(buffer, remote + 64, 40, next);
    ARMCI_Get(remote + 128, buffer + 32, 24, next);
    ARMCI_Acc(ARMCI_ACC_DBL, &two, buffer, remote + 256, 16, next);
    ARMCI_INIT_HANDLE(&handle);
    ARMCI_NbPut(buffer, remote + 320, 48, next, &handle);
    ARMCI_Wait(&handle);
    ARMCI_INIT_HANDLE(&handle);
    ARMCI_NbGet(remote + 384, buffer + 64, 56, next, &handle);
    while (ARMCI_Test(&handle))
        continue;
    ARMCI_NbAcc(ARMCI_ACC_DBL, &two, buffer, remote + 448, 32, next, NULL);
    ARMCI_WaitProc(next);
    ARMCI_Put_flag(buffer, remote + 512, 72, (int *)(remote + 600), 1, next);
    ARMCI_Fence(next);
}

// 16 bytes by 3 by 2, which reach over 16 + 2 * 32 + 256 bytes of the target's.
static void strided(char *remote)
{
    int counts[] = {16, 3, 2}, here[] = {16, 48}, there[] = {32, 256};
    double two = 2;
    ARMCI_PutS(buffer, here, remote + 8, there, counts, 2, next);
    ARMCI_GetS(remote + 512, there, buffer + 96, here, counts, 2, next);
    ARMCI_AccS(ARMCI_ACC_DBL, &two, buffer, here, remote + 1024, there, counts, 2, next);
    ARMCI_NbPutS(buffer, here, remote + 8, there, counts, 2, next, NULL);
    ARMCI_NbGetS(remote + 512, there, buffer + 128, here, counts, 2, next, NULL);
    ARMCI_NbAccS(ARMCI_ACC_DBL, &two, buffer, here, remote + 1024, there, counts, 2, next, NULL);
    ARMCI_WaitAll();
}

static void vectors(char *remote)
{
    void *here[] = {buffer, buffer + 8, buffer + 16};
    void *there[] = {remote + 400, remote + 80, remote + 200};
    armci_giov_t out = {here, there, .bytes = 24, .ptr_array_len = 3};
    armci_giov_t in = {there, here, .bytes = 8, .ptr_array_len = 2};
    double two = 2;
    ARMCI_PutV(&out, 1, next);
    ARMCI_AccV(ARMCI_ACC_DBL, &two, &out, 1, next);
    ARMCI_GetV(&in, 1, next);
    ARMCI_NbPutV(&out, 1, next, NULL);
    ARMCI_AllFence();
}

static double values(char *remote)
{
    ARMCI_PutValueInt(3, remote + 4, next);
    ARMCI_PutValueLong(5000000000, remote + 8, next);
    ARMCI_PutValueFloat(0.25F, remote + 16, next);
    ARMCI_NbPutValueDouble(1.125, remote + 24, next, NULL);
    ARMCI_AllFence();
    int old;
    long swapped = 7;
    ARMCI_Rmw(ARMCI_FETCH_AND_ADD, &old, remote + 4, 10, next);
    ARMCI_Rmw(ARMCI_SWAP_LONG, &swapped, remote + 8, 0, next);
    double sum = old + (double)swapped + ARMCI_GetValueInt(remote + 4, next);
    sum += (double)ARMCI_GetValueLong(remote + 8, next);
    sum += ARMCI_GetValueFloat(remote + 16, next);
    return sum + ARMCI_GetValueDouble(remote + 24, next);
}

// Ranks 2 and 0, in that order. Rank 0 has no part in two allocations, and frees the first.
static void in_a_group(void)
{
    ARMCI_Group pair;
    ARMCI_Group_create(2, (int[]){2, 0}, &pair);
    if (me != 1) {
        void *first[2], *second[2];
        ARMCI_Malloc_group(first, me ? 256 : 0, &pair);  // window: first
        ARMCI_Malloc_group(second, me ? 512 : 0, &pair); // window: second
        ARMCI_Free_group(first[!me], &pair);
        if (me == 0)
            ARMCI_Put(buffer, (char *)second[0] + 496, 16, 2);
        armci_msg_group_barrier(&pair);
        ARMCI_Free_group(second[!me], &pair);
        ARMCI_Group_free(&pair);
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    ARMCI_Init();
    me = armci_msg_me();
    next = (me + 1) % RANKS;
    void *plain[RANKS], *grid[RANKS], *pieces[RANKS], *scalars[RANKS], *hot[RANKS];
    ARMCI_Malloc(plain, 1024 + 64 * me); // window: plain
    ARMCI_Malloc(grid, 2048);            // window: grid
    ARMCI_Malloc(pieces, 512);           // window: pieces
    ARMCI_Malloc(scalars, 32);           // window: scalars
    ARMCI_Malloc(hot, 800);              // window: hot
    ARMCI_Create_mutexes(2);

    contiguous(plain[next]);
    strided(grid[next]);
    vectors(pieces[next]);
    ARMCI_Lock(1, next);
    double sum = values(scalars[next]);
    ARMCI_Unlock(1, next);
    for (long i = 0, rounds = atol(argv[1]); i < rounds; i++)
        ARMCI_Put(buffer, (double *)hot[me] + i % 100, 8, me);
    ARMCI_Barrier();
    in_a_group();

    armci_msg_dgop(&sum, 1, "+");
    armci_msg_bcast(&sum, sizeof sum, 1);
    if (me == 0)
        printf("%.3f\n", sum);
    ARMCI_Destroy_mutexes();
    void **all[] = {plain, grid, pieces, scalars, hot};
    for (int i = 0; i < 5; i++)
        ARMCI_Free(all[i][me]);
    ARMCI_Finalize();
    MPI_Finalize();
}
