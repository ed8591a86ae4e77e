// Usage: ranks PLANT SECONDS, on two ranks. See plant.h.
#include "plant.h"

#include <mpi.h>

static int rank;
static char block[1 << 20];

static bool all_go_on(void)
{
    int goes = goes_on();
    MPI_Bcast(&goes, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return goes;
}

APART static void receive_halo(MPI_Comm halo)
{
    PLANTED(MPI_Recv(block, 8192, MPI_CHAR, 0, 0, halo, MPI_STATUS_IGNORE));
}

static void late(void)
{
    MPI_Comm halo;
    MPI_Comm_dup(MPI_COMM_WORLD, &halo);
    MPI_Comm_set_name(halo, "halo");
    while (all_go_on()) {
        for (int i = 0; i < 10; i++) {
            if (rank) {
                receive_halo(halo);
            } else {
                usleep(3000);
                MPI_Send(block, 8192, MPI_CHAR, 1, 0, halo);
            }
        }
    }
}

APART static void trade_word(void)
{
    MPI_Sendrecv(block, 8, MPI_CHAR, !rank, 0, block + 8, 8, MPI_CHAR, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    WORK(1);
}

static void chatter(void)
{
    while (all_go_on())
        for (int i = 0; i < 1000; i++)
            trade_word();
}

APART static void fetch_table(MPI_Win window)
{
    PLANTED(MPI_Get(block, sizeof block, MPI_CHAR, !rank, 0, sizeof block, MPI_CHAR, window);
            MPI_Win_flush(!rank, window));
}

static void window(void)
{
    char *base;
    MPI_Win table;
    MPI_Win_allocate(sizeof block, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &base, &table);
    MPI_Win_set_name(table, "table");
    MPI_Win_lock_all(0, table);
    while (all_go_on()) {
        for (int i = 0; i < 500; i++) {
            fetch_table(table);
            WORK(10);
        }
    }
    MPI_Win_unlock_all(table);
    MPI_Win_free(&table);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    plant_begin(argv[2]);
    if (!strcmp(argv[1], "late"))
        late();
    else if (!strcmp(argv[1], "chatter"))
        chatter();
    else
        window();
    long own_ns = planted_ns, all_ns;
    MPI_Reduce(&own_ns, &all_ns, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    if (!rank) {
        planted_ns = all_ns;
        plant_end(2);
    }
    return MPI_Finalize();
}
