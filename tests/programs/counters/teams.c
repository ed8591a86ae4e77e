// Each of three threads takes 300 faults before a barrier, and 200 in a loop after it.
#include "plant.h"

APART static void before_barrier(void)
{
    plant_faults(300);
}

int main(void)
{
    for (int round = 0; round < 2; round++) {
#pragma omp parallel num_threads(3)
        {
            before_barrier();
#pragma omp barrier
#pragma omp for schedule(dynamic)
            for (int i = 0; i < 3; i++)
                plant_faults(200);
        }
        plant_switches(5);
    }
    return 0;
}
