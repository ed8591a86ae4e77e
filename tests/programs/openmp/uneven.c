// A planted imbalance, with serial stretches after it. It prints the times that it measured.
// With an argument it then kills itself.
#include "check.h"

#include <omp.h>
#include <signal.h>

#define ROUNDS 2
#define WORK_S 0.06

static double worked_s[2], region_s, waited_s;

// The forking thread works three times as long, so the other waits in the closing barrier.
CASE uneven(void)
{
    double began = now_s(), finished = 0;
#pragma omp parallel num_threads(2)
    {
        int me = omp_get_thread_num();
        worked_s[me] += spin_s(me ? WORK_S / 3 : WORK_S);
        if (me)
            finished = now_s();
    }
    region_s += now_s() - began;
    waited_s += now_s() - finished;
}

int main(int count, char **arguments)
{
    (void)arguments;
    double serial_s = 0;
    for (int i = 0; i < ROUNDS; i++) {
        uneven();
        serial_s += spin_s(0.1);
    }
    printf("%f %f %f %f %f\n", worked_s[0], worked_s[1], region_s, waited_s, serial_s);
    if (count > 1 && fflush(stdout) == 0)
        raise(SIGKILL);
    return 0;
}
