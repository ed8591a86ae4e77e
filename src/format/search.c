#include "format/search.h"

#include <stddef.h>

const char *hypothesis_word(uint64_t hypothesis)
{
    static const char *const words[HYPOTHESIS_LIMIT] = {"cpu", "sync", "comm", "io", "small"};
    return words[hypothesis % HYPOTHESIS_LIMIT];
}

const char *hypothesis_title(uint64_t hypothesis)
{
    static const char *const titles[HYPOTHESIS_LIMIT] = {
        "CPU-bound", "synchronisation", "communication", "I/O", "many small operations"};
    return titles[hypothesis % HYPOTHESIS_LIMIT];
}

const char *trial_result_word(uint64_t state)
{
    return state == TRIAL_TRUE ? "true" : state == TRIAL_FALSE ? "false" : "deferred";
}

const char *trial_reason(uint64_t state)
{
    static const char *const reasons[TRIAL_STATE_LIMIT] = {
        [TRIAL_TESTING] = "still being tested",
        [TRIAL_NO_ROOM] = "its cost did not fit the budget",
        [TRIAL_TOO_MANY] = "too many experiments were running",
        [TRIAL_TOO_CLOSE] = "too close to its threshold, or too unsteady, to tell",
        [TRIAL_PHASE_ENDED] = "the phase ended first",
        [TRIAL_RUN_ENDED] = "the recording ended first",
        [TRIAL_NO_PROBE] = "no probe can be put into the function while it runs",
        [TRIAL_NO_VISIT] = "no thread could be had to put its probe in",
    };
    return state < TRIAL_STATE_LIMIT ? reasons[state] : NULL;
}
