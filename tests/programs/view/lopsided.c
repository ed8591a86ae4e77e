// One of two threads has all the work. Its source has markup in it.
#include <omp.h>

__attribute__((noinline)) static void toil(double seconds) // <b>&amp;</b>
{
    for (double end = omp_get_wtime() + seconds; omp_get_wtime() < end;) // <b>
        ;
}

int main(void)
{
#pragma omp parallel num_threads(2) // <b>
    toil(omp_get_thread_num() ? 0.3 : 0);
    return 0;
}
