// Keeps functions of every shape hot while threads, signals, children, libraries and the heap come
// and go. Whatever a switch of a probe got wrong would change the output.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROUNDS 12
#define CALLS 400000
#define THREADS 3

typedef uint64_t shape(uint64_t);
shape after_a_push, many_pushes, only_a_jump, starts_with_a_call, needs_a_tap, across_a_line;
shape reads_its_return;
uint64_t with_carry(uint64_t value, shape *function);
extern const char with_carry_return[];

static void *exercise(void *argument)
{
    static shape *const shapes[] = {after_a_push,       many_pushes, only_a_jump,
                                    starts_with_a_call, needs_a_tap, across_a_line};
    uint64_t value = (uintptr_t)argument;
    for (int call = 0; call < CALLS; call++) {
        for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
            value = with_carry(value, shapes[i]);
        if (call % 16 == 0 && with_carry(0, reads_its_return) != (uintptr_t)with_carry_return + 1)
            abort();
    }
    return (void *)value;
}

static void unwind(int number)
{
    void *frames[32];
    (void)number;
    backtrace(frames, 32); // NOLINT(bugprone-signal-handler): libgcc is loaded by now
}

static uint64_t use_plugin(const char *path, uint64_t value)
{
    void *library = dlopen(path, RTLD_NOW);
    shape *function = library ? (shape *)dlsym(library, "plugged_in") : NULL;
    if (!function)
        abort();
    for (int call = 0; call < 10 * CALLS; call++)
        value = function(value);
    dlclose(library);
    return value;
}

static uint64_t use_child(uint64_t value)
{
    int status;
    pid_t child = fork();
    if (!child)
        _exit((int)((uintptr_t)exercise((void *)value) >> 8 & 0x7f));
    waitpid(child, &status, 0);
    return value + (unsigned)status;
}

int main(int argc, char **argv)
{
    unwind(0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = unwind, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    uint64_t value = 1;
    static char *blocks[ROUNDS][1024];
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t threads[THREADS];
        for (uintptr_t i = 0; i < THREADS; i++)
            pthread_create(&threads[i], NULL, exercise, (void *)(value + i));
        value = round % 2 ? use_child(value) : use_plugin(argv[argc - 1], value);
        for (size_t i = 0; i < 1024; i++) // the heap grows by over a gigabyte in all
            if (!(blocks[round][i] = malloc(100000)))
                abort();
        for (size_t i = 0; i < THREADS; i++) {
            void *result;
            pthread_join(threads[i], &result);
            value += (uintptr_t)result;
        }
    }
    printf("%lx\n", value);
    return 0;
}
