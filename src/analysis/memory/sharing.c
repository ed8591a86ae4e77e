#include "analysis/memory/study.h"

void sharing_judge(struct study *study)
{
    (void)study;
}
