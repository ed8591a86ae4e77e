// Calls the agent's entry for calibration, if the agent is there, and prints what it answered.
#include "../../cases/case.h"

#include <dlfcn.h>
#include <stdbool.h>

FN void afterwards(void)
{
    puts("done");
}

int main(void)
{
    long trial[32] = {0};
    bool (*open_trial)(void *) = (bool (*)(void *))dlsym(NULL, "weft_trial_open");
    puts(!open_trial ? "absent" : open_trial(trial) ? "opened" : "refused");
    afterwards();
    return 0;
}
