// Another implementation of OpenSHMEM, for one PE, with habits that Open MPI's lacks: calls that go
// through other calls, two names for one function, only the old queries, contexts of teams, and a
// Fortran entry.
#include <stdlib.h>
#include <string.h>

static char default_context;

int _my_pe(void)
{
    return 0;
}

int _num_pes(void)
{
    return 1;
}

void shmem_barrier_all(void)
{
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

void start_pes(int count)
{
    (void)count;
    shmem_barrier_all();
}

void start_pes_(const int *count)
{
    start_pes(*count);
}

void *shmem_ptr(void *address, int pe)
{
    return pe < 2 ? address : NULL;
}

void *shmem_malloc(size_t bytes)
{
    shmem_barrier_all();
    return bytes && bytes < 1 << 30 ? malloc(bytes) : NULL;
}

void shmem_free(void *memory)
{
    shmem_barrier_all();
    free(memory);
}

void shmem_ctx_putmem(void *context, void *to, const void *from, size_t bytes, int pe)
{
    if (!context || pe)
        abort();
    memcpy(to, from, bytes);
}

void shmem_putmem(void *to, const void *from, size_t bytes, int pe)
{
    shmem_ctx_putmem(&default_context, to, from, bytes, pe);
}

void shmem_put8(void *, const void *, size_t, int) __attribute__((alias("shmem_putmem")));

void shmem_long_iput(long *to, const long *from, long to_stride, long stride, size_t count, int pe)
{
    for (long i = 0; i < (long)count; i++)
        shmem_putmem(to + i * to_stride, from + i * stride, sizeof *to, pe);
}

int shmem_team_create_ctx(void *team, long options, void **context)
{
    *context = (char *)team + options + 1;
    return 0;
}
