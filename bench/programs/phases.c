// Sudden phases of uneven lengths, from a few milliseconds to a fifth of a second: hot tiny calls,
// coarse calls, and other hot calls.
#include "work.h"

// A unit of any phase takes about a millisecond.
#define PASSES 3
#define TOKENS_A_UNIT 500000L
#define BLOCKS_A_UNIT 4L
#define RECORDS_A_UNIT 50000L

static const struct {
    long scan, solve, write;
} jobs[] = {{170, 40, 15}, {8, 210, 95}, {60, 5, 190}, {25, 130, 4},
            {220, 75, 50}, {3, 20, 140}, {90, 110, 35}};

NOINLINE uint64_t scan_token(uint64_t state)
{
    return churn(state, 1);
}

NOINLINE uint64_t solve_block(uint64_t state)
{
    return churn(state, 150000);
}

NOINLINE uint64_t encode_field(uint64_t state)
{
    return churn(state, 4);
}

NOINLINE uint64_t write_record(uint64_t state)
{
    return churn(encode_field(encode_field(state)), 4);
}

int main(void)
{
    uint64_t state = 1;
    long tokens = 0, blocks = 0, records = 0;
    const size_t count = sizeof jobs / sizeof *jobs;
    for (size_t turn = 0; turn < PASSES * count; turn++) {
        size_t job = turn % count;
        for (long i = 0; i < jobs[job].scan * TOKENS_A_UNIT; i++)
            state = scan_token(state);
        for (long i = 0; i < jobs[job].solve * BLOCKS_A_UNIT; i++)
            state = solve_block(state);
        for (long i = 0; i < jobs[job].write * RECORDS_A_UNIT; i++)
            state = write_record(state);
        tokens += jobs[job].scan * TOKENS_A_UNIT;
        blocks += jobs[job].solve * BLOCKS_A_UNIT;
        records += jobs[job].write * RECORDS_A_UNIT;
    }
    sink = state;
    PRINT_CALLS(scan_token, tokens);
    PRINT_CALLS(solve_block, blocks);
    PRINT_CALLS(write_record, records);
    PRINT_CALLS(encode_field, 2 * records);
    return 0;
}
