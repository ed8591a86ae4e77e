// shmem_shapes GRANULE: random blocks, strides and atomics on a symmetric variable.
#include "brute.h"

#include <shmem.h>

long field[PART_BYTES / sizeof(long)];

int main(int argc, char **argv)
{
    static long buffer[64];
    (void)argc;
    shmem_init();
    granule_bytes = atoi(argv[1]);
    seed = (unsigned long)shmem_my_pe() + 1;
    for (int i = 0; i < 300; i++) {
        int target = draw(shmem_n_pes()), operation = draw(3), place = draw(1000);
        int count = operation == ATOMIC ? 1 : 1 + draw(40), stride = draw(2) ? 1 : 1 + draw(20);
        for (int element = 0; element < count; element++)
            mark((place + element * stride) * (long)sizeof(long), sizeof(long));
        count_marked(target, operation);
        if (operation == ATOMIC)
            shmem_long_atomic_inc(field + place, target);
        else if (operation == READ)
            shmem_long_iget(buffer, field + place, 1, stride, (size_t)count, target);
        else if (stride > 1)
            shmem_long_iput(field + place, buffer, stride, 1, (size_t)count, target);
        else
            shmem_long_put(field + place, buffer, (size_t)count, target);
    }
    write_truth(shmem_my_pe());
    shmem_finalize();
    return 0;
}
