// what: the program replaces malloc with an allocator that makes calls and takes a mutex, and that
//   must never be re-entered
// build: gcc -O2 -g -fno-builtin {src} -o {exe} -lpthread
// calls: use_block=20000 worker=4
// exit: 0
#include "case.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

static char heap[256 << 20] __attribute__((aligned(16)));
static size_t used;
static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

FN void *carve(size_t n)
{
    if (n > sizeof heap / 2 || used + n + 32 > sizeof heap)
        return NULL;
    size_t *head = (size_t *)(heap + used);
    used += 16 + (((*head = n) + 15) & ~15UL);
    return head + 2;
}

FN void *malloc(size_t n)
{
    if (pthread_mutex_lock(&lock))
        _exit(2);
    void *p = carve(n);
    pthread_mutex_unlock(&lock);
    return p;
}

void free(void *p)
{
    (void)p;
}

void *calloc(size_t a, size_t b)
{
    return __builtin_mul_overflow(a, b, &a) ? NULL : malloc(a);
}

void *realloc(void *old, size_t n)
{
    void *p = malloc(n);
    size_t had = old ? ((size_t *)old)[-2] : 0;
    return p && had ? memcpy(p, old, had < n ? had : n) : p;
}

FN long use_block(void)
{
    char *p = strdup("abc");
    return p >= heap && p < heap + sizeof heap;
}

FN void *worker(void *arg)
{
    (void)arg;
    long ours = 0;
    for (int i = 0; i < 5000; i++)
        ours += use_block();
    return (void *)ours;
}

int main(void)
{
    pthread_t t[4];
    long ours = 0;
    for (int i = 0; i < 4; i++)
        pthread_create(&t[i], NULL, worker, NULL);
    for (int i = 0; i < 4; i++) {
        void *r;
        pthread_join(t[i], &r);
        ours += (long)r;
    }
    printf("ours=%ld\n", ours);
    return ours != 20000;
}
