// OpenMP locks that two threads take in both orders, and others that only share their addresses.
#include <omp.h>

static omp_lock_t lock, pair[2];
static omp_nest_lock_t nested;
static int count;

static void take_new_pair(int first)
{
    omp_init_lock(&pair[0]);
    omp_init_lock(&pair[1]);
#pragma omp parallel num_threads(2)
    {
        omp_set_lock(&pair[first]);
        omp_set_lock(&pair[!first]);
        omp_unset_lock(&pair[0]);
        omp_unset_lock(&pair[1]);
    }
    omp_destroy_lock(&pair[0]);
    omp_destroy_lock(&pair[1]);
}

int main(void)
{
    take_new_pair(0);
    take_new_pair(1);
    omp_init_lock(&lock);
    omp_init_nest_lock(&nested);
#pragma omp parallel num_threads(2)
    {
        omp_set_lock(&lock);        // planted: pair
        omp_set_nest_lock(&nested); // planted: pair
        omp_unset_nest_lock(&nested);
        omp_unset_lock(&lock);
#pragma omp barrier
        omp_set_nest_lock(&nested); // planted: pair
        omp_set_lock(&lock);        // planted: pair
        count++;
        omp_unset_lock(&lock);
        omp_unset_nest_lock(&nested);
    }
    return count != 2;
}
