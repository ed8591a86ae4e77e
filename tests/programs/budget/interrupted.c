// A hot function in a life with interruptions. Prints the calls that were made with measuring on.
// Each argument is a phase: hN for N million calls, tN for N short threads that make calls, cN for
// N short children that do, sN to sleep for N ms, + and - to switch measuring, zN to sleep with the
// monitor stopped too, and f to fork between the agent's taking the probe out and the monitor's
// hearing of it.
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weft/annotate.h>

#define MILLION 1000000
#define SHORT_LIFE_CALLS 20000
#define JUMP 0xe9

static volatile uint64_t sink = 1;
static long measured;
static bool is_on = true;

__attribute__((noinline)) uint64_t hot(uint64_t value)
{
    for (int i = 0; i < 8; i++)
        value = (value ^ value >> 29) * 0x9e3779b97f4a7c15;
    return value;
}

static void call(long count)
{
    uint64_t value = sink;
    for (long i = 0; i < count; i++)
        value = hot(value);
    sink = value;
    measured += is_on ? count : 0;
}

static void *live_briefly(void *argument)
{
    call(SHORT_LIFE_CALLS);
    return argument;
}

static void call_in_child(long count, pid_t to_continue)
{
    pid_t child = fork();
    if (!child) {
        call(count);
        _exit(0);
    }
    if (to_continue) {
        usleep(20000);
        kill(to_continue, SIGCONT);
    }
    waitpid(child, NULL, 0);
    measured += count;
}

static void fork_as_the_probe_leaves(pid_t monitor)
{
    int started[2];
    if (pipe(started))
        abort();
    pid_t parent = getpid(), rescuer = fork();
    close(started[1]);
    if (!rescuer) { // a thread whose ring is full waits for the monitor
        while (getppid() == parent && !usleep(50000))
            kill(monitor, SIGCONT);
        _exit(0);
    }
    if (read(started[0], &(char){0}, 1))
        abort();
    for (int round = 0; round < 1000; round++) {
        kill(monitor, SIGSTOP);
        call(SHORT_LIFE_CALLS / 2);
        if (*(const volatile uint8_t *)hot != JUMP)
            break;
        kill(monitor, SIGCONT);
        usleep(100);
    }
    call_in_child(20L * MILLION, monitor);
    kill(rescuer, SIGKILL);
    waitpid(rescuer, NULL, 0);
}

static void run_phase(char kind, long count)
{
    pthread_t thread;
    switch (kind) {
    case 'h':
        call(count * MILLION);
        break;
    case 't':
        while (count-- && !pthread_create(&thread, NULL, live_briefly, NULL))
            pthread_join(thread, NULL);
        break;
    case 'c':
        while (count--) {
            call(SHORT_LIFE_CALLS);
            call_in_child(SHORT_LIFE_CALLS, 0);
        }
        break;
    case '+':
        weft_start();
        is_on = true;
        break;
    case '-':
        weft_stop();
        is_on = false;
        break;
    case 'z':
        kill(getppid(), SIGSTOP);
        usleep(count * 1000);
        kill(getppid(), SIGCONT);
        break;
    case 'f':
        fork_as_the_probe_leaves(getppid());
        break;
    default:
        usleep(count * 1000);
    }
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++)
        run_phase(argv[i][0], strtol(argv[i] + 1, NULL, 10));
    printf("%ld\n", measured);
    return 0;
}
