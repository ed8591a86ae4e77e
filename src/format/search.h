// The words of the search for bottlenecks (docs/search.md). Every number here is stored for ever.
#pragma once

#include <stdint.h>

enum hypothesis {
    HYPOTHESIS_CPU,
    HYPOTHESIS_SYNC,
    HYPOTHESIS_COMM,
    HYPOTHESIS_IO,
    HYPOTHESIS_SMALL,
    HYPOTHESIS_LIMIT
};

// What an experiment adds to its parent's focus.
enum axis {
    AXIS_NONE, // it has no parent
    AXIS_CAUSE,
    AXIS_OBJECT,
    AXIS_MODULE,
    AXIS_FUNCTION,
    AXIS_PATH,
    AXIS_LINE,
    AXIS_CALLS, // asks whether a function's time goes into many small calls
    AXIS_PROCESS,
    AXIS_THREAD,
    AXIS_TASK,
    AXIS_LIMIT
};

// The two verdicts, and the reasons for having none.
enum trial_state {
    TRIAL_TESTING,
    TRIAL_TRUE,
    TRIAL_FALSE,
    TRIAL_NO_ROOM,
    TRIAL_TOO_MANY,
    TRIAL_TOO_CLOSE,
    TRIAL_PHASE_ENDED,
    TRIAL_RUN_ENDED,
    TRIAL_NO_PROBE,
    TRIAL_NO_VISIT,
    TRIAL_STATE_LIMIT
};

const char *hypothesis_word(uint64_t hypothesis);  // for scripts
const char *hypothesis_title(uint64_t hypothesis); // for people
const char *trial_result_word(uint64_t state);     // "true", "false" or "deferred"
const char *trial_reason(uint64_t state);          // why it is deferred; NULL if it is not
