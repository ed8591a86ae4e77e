// what: two threads fork at once inside nested calls while a third makes calls under a lock; each
//   child returns through the frames it inherited and starts a thread
// build: gcc -O2 {src} -o {exe} -pthread
// calls: split=40 before_fork=40 after_fork=80 in_child=8000 busy=200000
// exit: 0
#include "case.h"

#include <pthread.h>
#include <sys/wait.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile long steps, child_steps;

FN void busy(void)
{
    pthread_mutex_lock(&mutex);
    steps++;
    pthread_mutex_unlock(&mutex);
}

FN void before_fork(void)
{
    pthread_mutex_lock(&mutex);
}

FN void after_fork(void)
{
    pthread_mutex_unlock(&mutex);
}

FN void in_child(void)
{
    child_steps++;
}

FN pid_t split(void)
{
    pid_t child = fork();
    CHECK(child >= 0);
    return child;
}

static void *child_work(void *unused)
{
    for (int i = 0; i < 100; i++)
        in_child();
    return unused;
}

static void *forker(void *unused)
{
    for (int i = 0; i < 20; i++) {
        int status;
        pid_t child = split();
        if (!child) {
            pthread_t thread;
            child_work(NULL);
            CHECK(!pthread_create(&thread, NULL, child_work, NULL) && !pthread_join(thread, NULL));
            _exit(child_steps != 200);
        }
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    return unused;
}

int main(void)
{
    pthread_t threads[2];
    pthread_atfork(before_fork, after_fork, after_fork);
    for (int i = 0; i < COUNT(threads); i++)
        CHECK(!pthread_create(&threads[i], NULL, forker, NULL));
    for (int i = 0; i < 200000; i++)
        busy();
    for (int i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    printf("steps=%ld\n", steps);
    return steps != 200000;
}
