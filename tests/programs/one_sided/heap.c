// Allocates, frees and puts at random, on other_shmem.c, while a second thread puts too. For each
// allocation it prints its size, which no other has, and its puts' count, bytes, and range.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

void start_pes_(const int *count);
void *shmem_ptr(void *address, int pe);
void *shmem_malloc(size_t bytes);
void shmem_free(void *memory);
void shmem_put8(void *to, const void *from, size_t bytes, int pe);
void shmem_ctx_putmem(void *context, void *to, const void *from, size_t bytes, int pe);
void shmem_long_iput(long *to, const long *from, long to_stride, long stride, size_t count, int pe);
int shmem_team_create_ctx(void *team, long options, void **context);

#define SLOTS 40
#define STEADY_PUTS 20000

struct block {
    char *start;
    size_t size, count, bytes, low, high;
};

static const long given[4];
static long variable[16];

static void put(struct block *block, size_t offset, size_t bytes)
{
    shmem_put8(block->start + offset, given, bytes, 0);
    block->low = !block->count++ || offset < block->low ? offset : block->low;
    block->high = offset + bytes > block->high ? offset + bytes : block->high;
    block->bytes += bytes;
}

static void release(struct block *block)
{
    if (block->count)
        printf("%zu %zu %zu %zu %zu\n", block->size, block->count, block->bytes, block->low,
               block->high);
    shmem_free(block->start);
    *block = (struct block){0};
}

static void *put_steadily(void *block)
{
    for (int i = 0; i < STEADY_PUTS; i++)
        put(block, i % 90, 1);
    return NULL;
}

int main(void)
{
    start_pes_(&(int){0});
    if (!shmem_ptr(variable, 1) || shmem_malloc(0) || shmem_malloc(1UL << 40))
        return 1;
    struct block blocks[SLOTS] = {0}, steady = {.start = shmem_malloc(99), .size = 99};
    pthread_t thread;
    pthread_create(&thread, NULL, put_steadily, &steady);
    unsigned seed = 1;
    for (size_t step = 0, size = 100; step < 4000; step++) {
        struct block *block = &blocks[rand_r(&seed) % SLOTS];
        if (!block->start) {
            *block = (struct block){.start = shmem_malloc(size), .size = size};
            size++;
        } else if (rand_r(&seed) % 8 == 0) {
            release(block);
        } else {
            size_t edges[] = {0, block->size - 1, rand_r(&seed) % block->size};
            put(block, edges[rand_r(&seed) % 3], 1);
        }
    }
    pthread_join(thread, NULL);
    release(&steady);
    for (size_t i = 0; i < SLOTS; i++)
        release(&blocks[i]);

    shmem_long_iput(&variable[10], given, -3, 1, 3, 0);
    void *context;
    shmem_team_create_ctx(variable, 0, &context);
    shmem_ctx_putmem(context, variable, given, 5, 0);
    return 0;
}
