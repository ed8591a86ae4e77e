// Threads that do not simply return and get joined. Usage: leaving HOW SLOW-THREAD
//
// The slow thread stands for the luck of one run. The main thread is number 0.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static long slow_thread, turns;

static void dawdle(long self)
{
    usleep(self == slow_thread ? 60000 : 2000);
}

static void take_turn(void)
{
    pthread_mutex_lock(&mutex);
    turns++;
    pthread_mutex_unlock(&mutex);
}

static void show(void)
{
    take_turn();
    printf("%ld\n", turns);
}

static void *outlive(void *self)
{
    dawdle((long)self);
    return NULL;
}

static void *tick(void *unused)
{
    for (;;) {
        take_turn();
        usleep(5000);
        pthread_testcancel();
    }
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc != 3 || atexit(show))
        return 1;
    slow_thread = strtol(argv[2], NULL, 10);
    if (strcmp(argv[1], "outlive") == 0) { // the last thread to end calls exit
        pthread_create(&thread, NULL, outlive, (void *)1);
        pthread_create(&thread, NULL, outlive, (void *)2);
        dawdle(0);
        pthread_exit(NULL);
    }
    pthread_create(&thread, NULL, tick, NULL);
    dawdle(0);
    pthread_cancel(thread);
    return pthread_join(thread, NULL);
}
