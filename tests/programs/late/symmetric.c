// OpenSHMEM that goes on until a file "stop" appears. PE 1 is late for every barrier.
#include <shmem.h>
#include <stdio.h>
#include <unistd.h>

static double level;
static int stop;

int main(void)
{
    shmem_init();
    int next = (shmem_my_pe() + 1) % shmem_n_pes(), is_wrong = 0;
    long *old = shmem_calloc(4, sizeof *old);
    for (long step = 1;; step++) {
        shmem_double_p(&level, 0.5 * (double)step, next);
        long *fresh = shmem_malloc(4 * sizeof *fresh);
        shmem_long_p(old + 1, step, next);
        shmem_long_p(fresh + 3, step, next);
        if (shmem_my_pe() == 0 && !access("stop", F_OK))
            for (int pe = 0; pe < shmem_n_pes(); pe++)
                shmem_int_p(&stop, 1, pe);
        if (shmem_my_pe() == 1)
            usleep(2000);
        shmem_barrier_all();
        int ends = stop;
        is_wrong |= level != 0.5 * (double)step || old[1] != step || fresh[3] != step;
        shmem_free(fresh);
        if (step == 2 && shmem_my_pe() == 0) {
            puts("running");
            fflush(stdout);
        }
        if (ends)
            break;
    }
    shmem_finalize();
    return is_wrong;
}
