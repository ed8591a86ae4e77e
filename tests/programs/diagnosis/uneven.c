// Usage: uneven FIRST_MS SECOND_MS [REGION]. Two threads sleep for so long in `step`, inside a
// region of that name, and then meet; four times over.
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#include <weft/annotate.h>

static pthread_barrier_t barrier;
static const char *region;

__attribute__((noinline)) static void step(long ms)
{
    weft_begin(region);
    usleep((useconds_t)ms * 1000);
    weft_end(region);
}

static void *worker(void *ms)
{
    for (int turn = 0; turn < 4; turn++) {
        step(strtol(ms, NULL, 10));
        pthread_barrier_wait(&barrier);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t threads[2];
    if (argc < 3 || pthread_barrier_init(&barrier, NULL, 2))
        return 2;
    region = argc > 3 ? argv[3] : "nap";
    for (int i = 0; i < 2; i++)
        if (pthread_create(&threads[i], NULL, worker, argv[1 + i]))
            return 1;
    for (int i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    return 0;
}
