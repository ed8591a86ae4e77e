// Usage: on_pth [HOT_ROUNDS]. scenario.h on GNU Pth, with a pipe for messages.
#define MESSAGE_IS_SEEN 0
#include "scenario.h"

#include <pth.h>
#include <stdlib.h>
#include <unistd.h>

static pth_mutex_t mutex = PTH_MUTEX_INIT;
static pth_cond_t condition = PTH_COND_INIT;
static int pipe_ends[2];
static pth_msgport_t port;

static void *task_spawn(task_body *body, void *argument)
{
    return pth_spawn(PTH_ATTR_DEFAULT, body, argument);
}

static void task_join(void *task)
{
    pth_join(task, NULL);
}

static void task_yield(void)
{
    pth_yield(NULL);
}

static double task_sleep(double seconds)
{
    double due = now_s() + seconds;
    pth_usleep((unsigned)(seconds * 1e6));
    return due;
}

static void mutex_take(void)
{
    pth_mutex_acquire(&mutex, FALSE, NULL);
}

static void mutex_give(void)
{
    pth_mutex_release(&mutex);
}

static void condition_wait(void)
{
    pth_cond_await(&condition, &mutex, NULL);
}

static void condition_signal(void)
{
    pth_cond_notify(&condition, FALSE);
}

static void message_receive(void)
{
    char byte;
    pth_read(pipe_ends[0], &byte, 1);
}

static void message_send(void)
{
    pth_write(pipe_ends[1], "", 1);
}

static void port_send(void)
{
    static pth_message_t message;
    pth_msgport_put(port, &message);
}

static void port_receive(void)
{
    pth_event_t arrival = pth_event(PTH_EVENT_MSG, port);
    pth_wait(arrival);
    pth_event_free(arrival, PTH_FREE_THIS);
    pth_msgport_get(port);
}

WAITER(addressee, port_receive())

FN void *postman(void *argument)
{
    conduct(addressee, port_send, STEP_S);
    return argument;
}

FN void *victim(void *argument)
{
    pth_sleep(60);
    return argument;
}

int main(int argc, char **argv)
{
    hot_rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    if (pipe(pipe_ends) || !pth_init())
        return 1;
    pth_attr_t attributes = pth_attr_new();
    pth_attr_set(attributes, PTH_ATTR_NAME, "doomed");
    pth_t doomed = pth_spawn(attributes, victim, NULL);
    pth_attr_destroy(attributes);
    port = pth_msgport_create("port");
    task_join(task_spawn(postman, NULL));
    task_join(task_spawn(hot_rounds ? hot_conductor : conductor, NULL));
    return !pth_abort(doomed) || !pth_kill();
}
