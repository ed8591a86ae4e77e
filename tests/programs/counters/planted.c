// Counts that are planted in known functions, regions, threads and processes.
#define _GNU_SOURCE
#include "plant.h"
#include "weft/annotate.h"

#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

static volatile int sink;
static sem_t planted;
static jmp_buf landing;

APART static void inner(void)
{
    plant_faults(300);
}

APART static void outer(void)
{
    plant_faults(200);
    inner();
    inner();
    sink++;
}

APART static void annotated(void)
{
    plant_faults(100);
    weft_begin("fill");
    plant_faults(400);
    inner();
    weft_end("fill");
}

APART static void sleeper(void)
{
    plant_switches(40);
}

APART static void spinner(void)
{
    plant_cpu_time(30000000);
}

APART static void tiny(void)
{
    sink++;
}

APART static void chatty(int calls)
{
    while (calls--)
        tiny();
}

APART static void jumper(void)
{
    plant_faults(150);
    longjmp(landing, 1);
}

APART static void lander(void)
{
    if (!setjmp(landing))
        jumper();
    plant_faults(250);
}

APART static void *worker(void *thousands)
{
    plant_faults(1000 * (size_t)thousands);
    return NULL;
}

APART static void *straggler(void *unused)
{
    plant_faults(700);
    sem_post(&planted);
    pause();
    return unused;
}

APART static void in_child(void)
{
    plant_faults(500);
}

APART static void at_the_end(void)
{
    plant_faults(120);
}

APART static void on_alarm(int signal)
{
    sink += signal;
    plant_faults(1);
}

static void run_all(void)
{
    pthread_t threads[3];
    atexit(at_the_end);
    outer();
    annotated();
    sleeper();
    spinner();
    chatty(20000);
    lander();
    for (size_t i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, worker, (void *)(i + 1));
    for (size_t i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    sem_init(&planted, 0, 0);
    pthread_create(&threads[2], NULL, straggler, NULL);
    sem_wait(&planted);
    for (int i = 0; i < 2; i++) {
        if (!fork()) {
            in_child();
            _exit(0);
        }
        wait(NULL);
    }
}

APART static void hot(void)
{
    if (++sink % 10000 == 0)
        plant_faults(1);
}

APART static void hot_caller(void)
{
    sink = 0;
    for (int i = 0; i < 10000000; i++)
        hot();
}

APART static void hot_regions(void)
{
    for (int i = 0; i < 300000; i++) {
        weft_begin("brief");
        weft_end("brief");
    }
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "all";
    if (!strcmp(mode, "all")) {
        run_all();
    } else if (!strcmp(mode, "hot")) {
        hot_caller();
        hot_regions();
    } else if (!strcmp(mode, "signals")) {
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART},
                  NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
        chatty(30000);
        signal(SIGALRM, SIG_IGN);
    } else if (!strcmp(mode, "switched")) {
        inner();
        weft_stop();
        outer();
        weft_start();
        plant_faults(450);
        inner();
    } else if (!strcmp(mode, "killed")) {
        inner();
        plant_switches(20);
        raise(SIGKILL);
    } else if (!strcmp(mode, "exec")) {
        plant_faults(450);
        execl(argv[0], argv[0], "switched", NULL);
    }
    return 0;
}
