// The made-up library of docs/adding-a-model.md, over fork and shared memory, and a program on it.
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CALLED __attribute__((weak)) // so that no call is inlined or specialised
#define HEAP_BYTES 4096

static struct {
    pthread_barrier_t barrier;
    _Alignas(16) char heaps[][HEAP_BYTES];
} * shared;
static int own_rank, rank_count;
static size_t used_bytes;

// Stands in for a launcher.
static void launch(int ranks)
{
    shared = mmap(NULL, sizeof *shared + (size_t)ranks * HEAP_BYTES, PROT_READ | PROT_WRITE,
                  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_barrierattr_t attributes;
    pthread_barrierattr_init(&attributes);
    pthread_barrierattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&shared->barrier, &attributes, (unsigned)ranks);
    for (int rank = 1; rank < ranks && !own_rank; rank++)
        own_rank = fork() ? 0 : rank;
}

CALLED void ferry_start(int ranks)
{
    rank_count = ranks;
    pthread_barrier_wait(&shared->barrier);
}

CALLED int ferry_rank(void)
{
    return own_rank;
}

CALLED int ferry_ranks(void)
{
    return rank_count;
}

CALLED void ferry_barrier(void)
{
    pthread_barrier_wait(&shared->barrier);
}

// A block's address is its place in the first rank's heap.
static char *on(int rank, const void *address)
{
    return shared->heaps[rank] + ((const char *)address - shared->heaps[0]);
}

CALLED void *ferry_allocate(size_t bytes)
{
    used_bytes += bytes;
    ferry_barrier();
    return shared->heaps[0] + used_bytes - bytes;
}

CALLED void ferry_free(void *block)
{
    used_bytes = (size_t)((char *)block - shared->heaps[0]);
    ferry_barrier();
}

CALLED void ferry_put(int rank, void *to, const void *from, size_t bytes)
{
    memcpy(on(rank, to), from, bytes);
}

CALLED void ferry_get(int rank, const void *from, void *to, size_t bytes)
{
    memcpy(to, on(rank, from), bytes);
}

CALLED long ferry_add(int rank, long *counter, long amount)
{
    return __atomic_fetch_add((long *)on(rank, counter), amount, __ATOMIC_SEQ_CST);
}

int main(void)
{
    launch(2);
    ferry_start(2);
    int other = 1 - ferry_rank();
    long *block = ferry_allocate(256), pair[2] = {20, 22}, seen;
    for (int i = 0; i < 10; i++)
        ferry_put(other, block + 4, pair, sizeof pair);
    ferry_barrier();
    ferry_add(0, block + 4, 11);
    ferry_barrier();
    ferry_get(0, block + 4, &seen, sizeof seen);
    ferry_free(block);
    if (other) {
        wait(NULL);
        printf("%ld\n", seen);
    }
}
