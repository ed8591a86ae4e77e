// OpenMP parallel loops that last a microsecond or two each.
#include "work.h"

#define SWEEPS 2400000L
#define ROWS 8
#define COLUMNS 64

static _Alignas(64) uint64_t grid[ROWS][COLUMNS];

NOINLINE void relax_row(uint64_t *row)
{
    for (int column = 0; column < COLUMNS; column++)
        row[column] = churn(row[column] + column, 2);
}

NOINLINE void sweep(void)
{
#pragma omp parallel for
    for (int row = 0; row < ROWS; row++)
        relax_row(grid[row]);
}

int main(void)
{
    for (long i = 0; i < SWEEPS; i++)
        sweep();
    sink = grid[0][0];
    PRINT_CALLS(sweep, SWEEPS);
    PRINT_CALLS(relax_row, SWEEPS * ROWS);
    return 0;
}
