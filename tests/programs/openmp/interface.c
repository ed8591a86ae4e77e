// Compiles only if Weft's declarations of OMPT agree with the runtime's header.
#include "../../../src/agent/adapters/openmp/ompt/interface.h"

#include <stddef.h>

#if __has_include(<omp-tools.h>)
#include <omp-tools.h>

#define CONSTANT(ours, theirs, value) _Static_assert((int)OMPT_##ours == (int)theirs, #theirs);
OMPT_CONSTANTS(CONSTANT)

#define SAME_SIZE(ours, theirs) _Static_assert(sizeof(ours) == sizeof(theirs), #theirs)
#define SAME_OFFSET(ours, our_field, theirs, their_field) \
    _Static_assert(offsetof(ours, our_field) == offsetof(theirs, their_field), #their_field)

SAME_SIZE(union ompt_word, ompt_data_t);
SAME_SIZE(struct ompt_depend, ompt_dependence_t);
SAME_OFFSET(struct ompt_depend, kind, ompt_dependence_t, dependence_type);
SAME_SIZE(struct ompt_tool, ompt_start_tool_result_t);
SAME_OFFSET(struct ompt_tool, finalize, ompt_start_tool_result_t, finalize);
SAME_OFFSET(struct ompt_tool, word, ompt_start_tool_result_t, tool_data);
#define COMPARED 1
#else
#define COMPARED 0
#endif

int main(void)
{
    return !COMPARED;
}
