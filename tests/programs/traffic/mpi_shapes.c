// mpi_shapes GRANULE ROUNDS THREADED: accesses with random, nested datatypes. MPI_Unpack tells
// which bytes each one has.
#include "brute.h"

#include <mpi.h>

static MPI_Datatype wrap(MPI_Datatype of, int kind)
{
    MPI_Datatype made;
    MPI_Aint low, extent;
    MPI_Type_get_extent(of, &low, &extent);
    int count = 1 + draw(3), length = 1 + draw(2), step = length + draw(3);
    int lengths[] = {1, 2, 1}, places[] = {6, 0, 3};
    MPI_Aint bytes[] = {6 * extent + 8, 0, 3 * extent + 4};
    int sizes[] = {3, 4}, parts[] = {1 + draw(2), 1 + draw(3)}, starts[] = {draw(2), draw(2)};
    switch (kind) {
    case 0:
        MPI_Type_contiguous(count, of, &made);
        break;
    case 1:
        MPI_Type_vector(count, length, step, of, &made);
        break;
    case 2:
        MPI_Type_create_hvector(count, length, step * extent + 12, of, &made);
        break;
    case 3:
        MPI_Type_indexed(count, lengths, places, of, &made);
        break;
    case 4:
        MPI_Type_create_hindexed(count, lengths, bytes, of, &made);
        break;
    case 5:
        MPI_Type_create_indexed_block(count, length, places, of, &made);
        break;
    case 6:
        MPI_Type_create_hindexed_block(count, length, bytes, of, &made);
        break;
    case 7:
        MPI_Type_create_struct(3, lengths, bytes, (MPI_Datatype[]){of, MPI_INT, of}, &made);
        break;
    case 8:
        MPI_Type_create_resized(of, low, extent + 4 * draw(30), &made);
        break;
    case 9:
        MPI_Type_dup(of, &made);
        break;
    case 13: {
        int kinds[] = {MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
        int blocks[] = {MPI_DISTRIBUTE_DFLT_DARG, draw(2) ? 2 : MPI_DISTRIBUTE_DFLT_DARG};
        MPI_Type_create_darray(4, draw(4), 2, (int[]){3, 5}, kinds, blocks, (int[]){2, 2},
                               draw(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN, of, &made);
        break;
    }
#if MPI_VERSION >= 4
    case 10:
        MPI_Type_vector_c(count, length, step, of, &made);
        break;
    case 11:
        MPI_Type_create_subarray_c(2, (MPI_Count[]){3, 4}, (MPI_Count[]){2, 2}, (MPI_Count[]){1, 0},
                                   draw(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN, of, &made);
        break;
#endif
    default:
        MPI_Type_create_subarray(2, sizes, parts, starts, draw(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN,
                                 of, &made);
    }
    if (of != MPI_INT)
        MPI_Type_free(&of);
    return made;
}

static void access_once(MPI_Win window, int ranks)
{
    static char ones[PART_BYTES], buffer[PART_BYTES];
    memset(ones, 1, sizeof ones);
    MPI_Datatype type = wrap(MPI_INT, draw(14));
    type = draw(2) ? wrap(type, draw(14)) : type;
    MPI_Type_commit(&type);
    int count = 1 + draw(2), size, position = 0, target = draw(ranks), operation = draw(3);
    int place = draw(500);
    MPI_Type_size(type, &size);
    int ints = count * size / (int)sizeof(int);
    MPI_Unpack(ones, sizeof ones, &position, marks + place * sizeof(int), count, type,
               MPI_COMM_SELF);
    count_marked(target, operation);
    if (operation == READ)
        MPI_Get(buffer, ints, MPI_INT, target, place, count, type, window);
    else if (operation == WRITE)
        MPI_Put(buffer, ints, MPI_INT, target, place, count, type, window);
    else
        MPI_Accumulate(buffer, ints, MPI_INT, target, place, count, type, MPI_SUM, window);
    MPI_Win_flush_local(target, window);
    MPI_Type_free(&type);
}

int main(int argc, char **argv)
{
    int rank, ranks, given, *base;
    MPI_Init_thread(&argc, &argv, atoi(argv[3]) ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &given);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    granule_bytes = atoi(argv[1]);
    seed = (unsigned long)rank + 1;
    MPI_Win window;
    MPI_Win_allocate(PART_BYTES, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &base, &window);
    MPI_Win_set_name(window, "field");
    MPI_Win_lock_all(0, window);
    for (int i = 0; i < 150; i++)
        access_once(window, ranks);
    for (int i = atoi(argv[2]); i > 0; i--) {
        int place = i % 2 ? i / 2 % 4096 : draw(4096);
        MPI_Put(&given, 1, MPI_INT, rank, place, 1, MPI_INT, window);
        truth[rank][WRITE][place * (int)sizeof(int) / granule_bytes]++;
        accesses++;
    }
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
    write_truth(rank);
    return MPI_Finalize();
}
