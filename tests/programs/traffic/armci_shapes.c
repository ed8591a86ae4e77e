// armci_shapes GRANULE: random strided and vector transfers.
#include "brute.h"

#include <armci.h>
#include <mpi.h>

static char buffer[PART_BYTES];

static void strided(char *part, int target, int operation)
{
    int counts[] = {8 * (1 + draw(4)), 1 + draw(4), 1 + draw(3)}, place = 8 * draw(500);
    int strides[2] = {counts[0] + 8 * draw(12)};
    strides[1] = strides[0] * (counts[1] + draw(3));
    for (int outer = 0; outer < counts[2]; outer++)
        for (int inner = 0; inner < counts[1]; inner++)
            mark(place + outer * strides[1] + inner * strides[0], counts[0]);
    if (operation == READ)
        ARMCI_GetS(part + place, strides, buffer, strides, counts, 2, target);
    else
        ARMCI_PutS(buffer, strides, part + place, strides, counts, 2, target);
}

static void scattered(char *part, int target, int operation)
{
    void *own[2][5], *theirs[2][5];
    armci_giov_t vectors[2];
    for (int i = 0; i < 2; i++) {
        vectors[i] = (armci_giov_t){.src_ptr_array = operation == READ ? theirs[i] : own[i],
                                    .dst_ptr_array = operation == READ ? own[i] : theirs[i],
                                    .bytes = 8 * (1 + draw(3)),
                                    .ptr_array_len = 5};
        for (int piece = 0; piece < 5; piece++) {
            int place = (piece * 3 + i * 2 + 4) % 5 * 800 + i * 400 + 8 * draw(40);
            own[i][piece] = buffer + place;
            theirs[i][piece] = part + place;
            mark(place, vectors[i].bytes);
        }
    }
    (operation == READ ? ARMCI_GetV : ARMCI_PutV)(vectors, 2, target);
}

int main(int argc, char **argv)
{
    int rank, ranks;
    void *parts[MOST_RANKS];
    MPI_Init(&argc, &argv);
    ARMCI_Init();
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    granule_bytes = atoi(argv[1]);
    seed = (unsigned long)rank + 1;
    ARMCI_Malloc(parts, PART_BYTES);
    for (int i = 0; i < 100; i++) {
        int target = draw(ranks), operation = draw(2);
        (i % 2 ? strided : scattered)(parts[target], target, operation);
        count_marked(target, operation);
    }
    ARMCI_Barrier();
    ARMCI_Free(parts[rank]);
    write_truth(rank);
    ARMCI_Finalize();
    return MPI_Finalize();
}
