// Works for a while in each kind of memory, on a thread of its own, and is meanwhile sent signals
// and has the kernel write into the bytes that it is busy with. The argument is a file to map.
#include "pair.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define SPELL_MS 70
#define BYTES 4096

static __thread atomic_long own_count;
static atomic_long shared_count;
static volatile sig_atomic_t signals;
static int ends[2];

static void on_signal(int number)
{
    (void)number;
    signals++;
}

static __attribute__((noinline)) void hammer(atomic_long *count)
{
    struct timespec began, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &began);
    do {
        for (int i = 0; i < STEPS; i++)
            ++*count;
        int before = signals;
        long word = 7;
        if (write(ends[1], &word, sizeof word) < 0 || read(ends[0], count, sizeof word) < 0 ||
            *count != word || raise(SIGUSR1) || signals != before + 1)
            abort();
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - began.tv_sec) * 1000 + (now.tv_nsec - began.tv_nsec) / 1000000 <
             SPELL_MS);
}

static __attribute__((noinline)) atomic_long *grow_block(void *block)
{
    atomic_long *grown = realloc(block, 1 << 20);
    return grown + 1000;
}

static void *work(void *path)
{
    atomic_long local = 0;
    int fd = open(path, O_RDWR | O_CREAT, 0600);
    if (fd < 0 || ftruncate(fd, BYTES))
        abort();
    hammer(&shared_count);
    hammer(&own_count);
    hammer(&local);
    hammer(grow_block(malloc(8)));
    hammer(mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0));
    hammer(mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    signal(SIGUSR1, on_signal);
    return argc < 2 || pipe(ends) || pthread_create(&thread, NULL, work, argv[1]) ||
           pthread_join(thread, NULL) || puts("done") < 0;
}
