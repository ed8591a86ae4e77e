// allocate TURNS: makes and frees so many small blocks, of which a thousand are live at a time. It
// prints the nanoseconds of a turn: the mean, and that of the median batch.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define LIVE 1024
#define BATCH 256
#define KEPT_BATCHES 8192

static void *volatile blocks[LIVE];
static double batch_ns[KEPT_BATCHES];

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static int by_value(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

int main(int argc, char **argv)
{
    size_t batches = argc > 1 ? strtoul(argv[1], NULL, 10) / BATCH : 0;
    if (!batches)
        return 2;
    double began = now_ns(), latest = began;
    for (size_t batch = 0; batch < batches; batch++) {
        for (size_t turn = batch * BATCH; turn < (batch + 1) * BATCH; turn++) {
            free(blocks[turn % LIVE]);
            blocks[turn % LIVE] = malloc(16 + turn % 128);
        }
        double before = latest;
        latest = now_ns();
        batch_ns[batch % KEPT_BATCHES] = latest - before;
    }
    size_t kept = batches < KEPT_BATCHES ? batches : KEPT_BATCHES;
    qsort(batch_ns, kept, sizeof *batch_ns, by_value);
    printf("%.2f %.2f\n", (latest - began) / (double)(batches * BATCH), batch_ns[kept / 2] / BATCH);
    return 0;
}
