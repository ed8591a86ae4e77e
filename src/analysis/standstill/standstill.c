#include "analysis/standstill.h"

void standstill_fini(struct standstill *standstill)
{
    VECTOR_EACH (stance, &standstill->stances)
        vector_fini(&stance->awaited);
    VECTOR_EACH (cycle, &standstill->cycles)
        vector_fini(&cycle->members);
    vector_fini(&standstill->stances);
    vector_fini(&standstill->cycles);
}
