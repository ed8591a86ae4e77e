// Three ranks make every collective call, every kind of communicator, and every kind of access to a
// file. Each line of the truth is worked out by hand, in bytes.
#include "truth.h"

#include <mpi.h>

#define WORLD MPI_COMM_WORLD
#define INT MPI_INT
#define NOTHING NULL, 0, MPI_DATATYPE_NULL // insignificant, so not to be looked at
#define NO_ROOT (-1)

static int out[64], in[64];
static const int counts[] = {1, 2, 3}, places[] = {0, 8, 16, 24}, twos[] = {2, 2, 2, 2};
static MPI_Request request;

#define EXPECT(name, root, sent, received) \
    SAY("collective MPI_" #name " %d %d %d", root, (int)(sent), (int)(received))

// The blocking form and then the non-blocking one. The figures are in ints.
#define BOTH(name, immediate, root, sent, received, ...)     \
    do {                                                     \
        EXPECT(name, root, 4 * (sent), 4 * (received));      \
        CALL(name, __VA_ARGS__);                             \
        EXPECT(immediate, root, 4 * (sent), 4 * (received)); \
        CALL(immediate, __VA_ARGS__, &request);              \
        CALL(Wait, &request, MPI_STATUS_IGNORE);             \
    } while (0)
#define ONCE(name, root, sent, received, ...) \
    (EXPECT(name, root, 4 * (sent), 4 * (received)), CALL(name, __VA_ARGS__))
#define MEET(name, ...) ONCE(name, NO_ROOT, 0, 0, __VA_ARGS__)

// Rank 0 of `comm` is world rank 2.
static void rooted(MPI_Comm comm)
{
    int root = rank == 2, own = counts[2 - rank];
    MPI_Datatype roots = root ? INT : MPI_DATATYPE_NULL;
    BOTH(Bcast, Ibcast, 2, root ? 5 : 0, root ? 0 : 5, out, 5, INT, 0, comm);
    BOTH(Reduce, Ireduce, 2, 5, root ? 5 : 0, out, in, 5, INT, MPI_SUM, 0, comm);
    BOTH(Gather, Igather, 2, 2, root ? 6 : 0, out, 2, INT, in, 2, roots, 0, comm);
    BOTH(Scatter, Iscatter, 2, root ? 6 : 0, 2, out, 2, roots, in, 2, INT, 0, comm);
    BOTH(Gatherv, Igatherv, 2, own, root ? 6 : 0, out, own, INT, in, root ? counts : NULL, places,
         roots, 0, comm);
    BOTH(Scatterv, Iscatterv, 2, root ? 6 : 0, own, out, root ? counts : NULL, places, roots, in,
         own, INT, 0, comm);
    if (root) {
        ONCE(Gatherv, 2, 0, 5, MPI_IN_PLACE, 9, MPI_DATATYPE_NULL, in, counts, places, INT, 0,
             comm);
        ONCE(Scatter, 2, 4, 0, out, 2, INT, MPI_IN_PLACE, 9, MPI_DATATYPE_NULL, 0, comm);
    } else {
        ONCE(Gatherv, 2, own, 0, out, own, INT, NULL, NULL, NULL, MPI_DATATYPE_NULL, 0, comm);
        ONCE(Scatter, 2, 0, 2, NOTHING, in, 2, INT, 0, comm);
    }
}

static void among_all(void)
{
    int own = counts[rank], owns[] = {own, own, own}, bytes[] = {0, 32, 64};
    MPI_Datatype types[] = {MPI_INT, MPI_DOUBLE, MPI_INT};
    MPI_Datatype mine[] = {types[rank], types[rank], types[rank]};
    BOTH(Barrier, Ibarrier, NO_ROOT, 0, 0, WORLD);
    BOTH(Allreduce, Iallreduce, NO_ROOT, 5, 5, MPI_IN_PLACE, in, 5, INT, MPI_SUM, WORLD);
    BOTH(Scan, Iscan, NO_ROOT, 5, 5, out, in, 5, INT, MPI_SUM, WORLD);
    BOTH(Exscan, Iexscan, NO_ROOT, 5, rank ? 5 : 0, out, in, 5, INT, MPI_SUM, WORLD);
    BOTH(Reduce_scatter, Ireduce_scatter, NO_ROOT, 6, own, out, in, counts, INT, MPI_SUM, WORLD);
    BOTH(Reduce_scatter_block, Ireduce_scatter_block, NO_ROOT, 6, 2, out, in, 2, INT, MPI_SUM,
         WORLD);
    BOTH(Allgather, Iallgather, NO_ROOT, 2, 6, out, 2, INT, in, 2, INT, WORLD);
    BOTH(Allgatherv, Iallgatherv, NO_ROOT, own, 6, out, own, INT, in, counts, places, INT, WORLD);
    BOTH(Alltoall, Ialltoall, NO_ROOT, 6, 6, out, 2, INT, in, 2, INT, WORLD);
    BOTH(Alltoallv, Ialltoallv, NO_ROOT, 6, 3 * own, out, counts, places, INT, in, owns, places,
         INT, WORLD);
    BOTH(Alltoallw, Ialltoallw, NO_ROOT, 8, rank == 1 ? 12 : 6, out, twos, bytes, types, in, twos,
         bytes, mine, WORLD);
    ONCE(Allgatherv, NO_ROOT, own, 6 - own, MPI_IN_PLACE, 9, MPI_DATATYPE_NULL, in, counts, places,
         INT, WORLD);
    ONCE(Alltoallv, NO_ROOT, 4, 4, MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, in, twos, places,
         INT, WORLD);
#if MPI_VERSION >= 4
    const MPI_Count large_counts[] = {1, 2, 3};
    const MPI_Aint large_places[] = {0, 8, 16};
    ONCE(Allgatherv_c, NO_ROOT, own, 6, out, own, INT, in, large_counts, large_places, INT, WORLD);
    CALL(Allreduce_init, out, in, 7, INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    for (int i = 0; i < 2; i++) {
        ONCE(Start, NO_ROOT, 7, 7, &request);
        CALL(Wait, &request, MPI_STATUS_IGNORE);
    }
    CALL(Request_free, &request);
#endif
}

// World rank 0 faces 1 and 2.
static void between_groups(MPI_Comm inter)
{
    int root = rank == 0   ? 1
               : rank == 1 ? MPI_PROC_NULL
                           : MPI_ROOT,
        named = rank == 1 ? NO_ROOT : 2;
    int remote = rank ? 1 : 2;
    BOTH(Bcast, Ibcast, named, rank == 2 ? 5 : 0, rank ? 0 : 5, out, 5, INT, root, inter);
    ONCE(Reduce, named, rank ? 0 : 5, rank == 2 ? 5 : 0, out, in, 5, INT, MPI_SUM, root, inter);
    ONCE(Gather, named, rank ? 0 : 2, rank == 2 ? 2 : 0, out, 2, INT, in, 2, INT, root, inter);
    ONCE(Allgather, NO_ROOT, 2, 2 * remote, out, 2, INT, in, 2, INT, inter);
    ONCE(Alltoall, NO_ROOT, 2 * remote, 2 * remote, out, 2, INT, in, 2, INT, inter);
}

static void neighbourhood(MPI_Comm comm, int sources, int destinations)
{
    const MPI_Aint bytes[] = {0, 32};
    const MPI_Datatype types[] = {INT, INT};
    int one = destinations ? 2 : 0, all = 2 * destinations, come = 2 * sources;
    BOTH(Neighbor_allgather, Ineighbor_allgather, NO_ROOT, one, come, out, 2, INT, in, 2, INT,
         comm);
    BOTH(Neighbor_allgatherv, Ineighbor_allgatherv, NO_ROOT, one, come, out, 2, INT, in, twos,
         places, INT, comm);
    BOTH(Neighbor_alltoall, Ineighbor_alltoall, NO_ROOT, all, come, out, 2, INT, in, 2, INT, comm);
    BOTH(Neighbor_alltoallv, Ineighbor_alltoallv, NO_ROOT, all, come, out, twos, places, INT, in,
         twos, places, INT, comm);
    BOTH(Neighbor_alltoallw, Ineighbor_alltoallw, NO_ROOT, all, come, out, twos, bytes, types, in,
         twos, bytes, types, comm);
}

// The test knows each name's members.
static void name_and_free(MPI_Comm *comm, const char *name)
{
    if (*comm == MPI_COMM_NULL)
        return;
    CALL(Comm_set_name, *comm, name);
    MEET(Comm_free, comm);
}

static void topologies(void)
{
    MPI_Comm comm, line;
    MEET(Cart_create, WORLD, 1, (int[]){3}, (int[]){0}, 0, &comm);
    neighbourhood(comm, rank == 1 ? 2 : 1, rank == 1 ? 2 : 1);
    MEET(Cart_sub, comm, (int[]){1}, &line);
    name_and_free(&line, "cart_sub");
    name_and_free(&comm, "cart");

    MEET(Graph_create, WORLD, 3, (int[]){2, 3, 4}, (int[]){1, 2, 0, 0}, 0, &comm);
    ONCE(Neighbor_alltoall, NO_ROOT, rank ? 2 : 4, rank ? 2 : 4, out, 2, INT, in, 2, INT, comm);
    name_and_free(&comm, "graph");

    const int others[] = {1, 2}, first[] = {0};
    MEET(Dist_graph_create_adjacent, WORLD, !!rank, first, twos, rank ? 0 : 2, others, twos,
         MPI_INFO_NULL, 0, &comm);
    ONCE(Neighbor_allgather, NO_ROOT, rank ? 0 : 2, rank ? 2 : 0, out, 2, INT, in, 2, INT, comm);
    name_and_free(&comm, "adjacent");
    MEET(Dist_graph_create, WORLD, !rank, first, twos, others, twos, MPI_INFO_NULL, 0, &comm);
    name_and_free(&comm, "dist_graph");
}

static void communicators(void)
{
    MPI_Comm comm, half, inter;
    MEET(Comm_split, WORLD, 0, -rank, &comm);
    rooted(comm);
    MEET(Comm_idup, comm, &half, &request);
    CALL(Wait, &request, MPI_STATUS_IGNORE);
    name_and_free(&half, "idup");
    name_and_free(&comm, "reversed");
    MEET(Comm_dup_with_info, WORLD, MPI_INFO_NULL, &comm);
    name_and_free(&comm, "dup");
    MEET(Comm_split_type, WORLD, rank ? MPI_COMM_TYPE_SHARED : MPI_UNDEFINED, 0, MPI_INFO_NULL,
         &comm);
    name_and_free(&comm, "shared");

    MPI_Group world, ends;
    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 2, (int[]){2, 0}, &ends);
    if (rank != 1) {
        MEET(Comm_create_group, WORLD, ends, 7, &comm);
        name_and_free(&comm, "create_group");
    }
    MEET(Comm_create, WORLD, ends, &comm);
    name_and_free(&comm, "create");
    MPI_Group_free(&ends);
    MPI_Group_free(&world);

    MEET(Comm_split, WORLD, !!rank, 0, &half);
    MEET(Intercomm_create, half, 0, WORLD, !rank, 7, &inter);
    between_groups(inter);
    MEET(Comm_dup, inter, &comm);
    name_and_free(&comm, "inter_dup");
    MEET(Intercomm_merge, inter, !rank, &comm);
    name_and_free(&comm, "merged");
    name_and_free(&inter, "inter");
    name_and_free(&half, rank ? "pair" : "single");
}

#define MOVED(operation, ints) SAY("io %s %d", operation, 4 * (ints))
#define IGNORE MPI_STATUS_IGNORE

// `way` is read or write.
#define TRANSFERS(way, file, at)                                    \
    do {                                                            \
        CALL(File_seek, file, at, MPI_SEEK_SET);                    \
        CALL(File_seek_shared, file, 0, MPI_SEEK_SET);              \
        CALL(File_##way, file, in, 1, INT, IGNORE);                 \
        CALL(File_##way##_all, file, in, 2, INT, IGNORE);           \
        CALL(File_##way##_at, file, at, in, 3, INT, IGNORE);        \
        CALL(File_##way##_at_all, file, at, in, 4, INT, IGNORE);    \
        CALL(File_##way##_ordered, file, in, 5, INT, IGNORE);       \
        CALL(File_##way##_shared, file, in, 6, INT, IGNORE);        \
        CALL(File_i##way, file, in, 7, INT, &request);              \
        CALL(Wait, &request, IGNORE);                               \
        CALL(File_i##way##_at, file, at, in, 8, INT, &request);     \
        CALL(Wait, &request, IGNORE);                               \
        CALL(File_i##way##_at_all, file, at, in, 9, INT, &request); \
        CALL(Wait, &request, IGNORE);                               \
        CALL(File_##way##_all_begin, file, in, 10, INT);            \
        CALL(File_##way##_all_end, file, in, IGNORE);               \
        CALL(File_##way##_at_all_begin, file, at, in, 11, INT);     \
        CALL(File_##way##_at_all_end, file, in, IGNORE);            \
        for (int ints = 1; ints <= 11; ints++)                      \
            MOVED(#way, ints);                                      \
    } while (0)

static void files(void)
{
    MPI_File file;
    MEET(File_open, WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file);
    CALL(File_set_view, file, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    CALL(File_set_size, file, 4096);
    TRANSFERS(write, file, 1024 * rank);
    CALL(File_sync, file);
    TRANSFERS(read, file, 1024 * rank);
    CALL(File_read_at, file, 4096 - 8, in, 5, INT, IGNORE);
    MOVED("read", 2);
    CALL(File_close, &file);
}

int main(int argc, char **argv)
{
    CALL(Init, &argc, &argv);
    truth_open();
    EXPECT(Init, NO_ROOT, 0, 0);
    among_all();
    communicators();
    topologies();
    files();
    MEET(Finalize, );
    return truth_close();
}
