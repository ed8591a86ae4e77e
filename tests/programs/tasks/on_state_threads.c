// Usage: on_state_threads [HOT_ROUNDS]. scenario.h on State Threads, with a pipe for messages.
#define MESSAGE_IS_SEEN 0
#include "scenario.h"

#include <st.h>
#include <stdlib.h>

static st_mutex_t mutex;
static st_cond_t condition;
static st_netfd_t pipe_ends[2];

static void *task_spawn(task_body *body, void *argument)
{
    return st_thread_create(body, argument, 1, 0);
}

static void task_join(void *task)
{
    st_thread_join(task, NULL);
}

static void task_yield(void)
{
    st_usleep(0);
}

static double task_sleep(double seconds)
{
    double due = now_s() + seconds - (double)(st_utime() - st_utime_last_clock()) / 1e6;
    st_usleep((st_utime_t)(seconds * 1e6));
    return due;
}

static void mutex_take(void)
{
    st_mutex_lock(mutex);
}

static void mutex_give(void)
{
    st_mutex_unlock(mutex);
}

static void condition_wait(void)
{
    st_mutex_unlock(mutex);
    st_cond_wait(condition);
    st_mutex_lock(mutex);
}

static void condition_signal(void)
{
    st_cond_signal(condition);
}

static void message_receive(void)
{
    char byte;
    st_read(pipe_ends[0], &byte, 1, ST_UTIME_NO_TIMEOUT);
}

static void message_send(void)
{
    st_write(pipe_ends[1], "", 1, ST_UTIME_NO_TIMEOUT);
}

int main(int argc, char **argv)
{
    int ends[2];
    hot_rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    if (pipe(ends) || st_init())
        return 1;
    mutex = st_mutex_new();
    condition = st_cond_new();
    for (int i = 0; i < 2; i++)
        pipe_ends[i] = st_netfd_open(ends[i]);
    task_join(task_spawn(hot_rounds ? hot_conductor : conductor, NULL));
    return 0;
}
