// stage.h for Fortran. Names end with a null character.
#include "stage.h"

bool stage_plays(char *mode, char *milliseconds, char *only, const char *name, int own_rank)
{
    static char kept[MOST_PATTERNS][32];
    char *copy = kept[stage.pattern_count++];
    snprintf(copy, sizeof *kept, "%s", name);
    rank = own_rank;
    return stage_begins((char *[]){NULL, mode, milliseconds, *only ? only : NULL}, copy);
}

// The wait is on the next line.
void stage_waits(int line)
{
    stamp("wait", stage.current, line + 1)->to_s = INFINITY;
}

void slow_image(void)
{
    pass_time(stage.delay_s);
    FREES();
}

int stage_ends(void)
{
    return stage_write();
}
