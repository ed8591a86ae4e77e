// Serves requests, for rules to be checked on: the third is slow and writes to its log under the
// lock, and the fourth is never answered.
//   server [ROUNDS]
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#include <weft/annotate.h>

#define STAGE __attribute__((noinline)) void

static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static volatile long sink;

STAGE load_config(void)
{
    sink += 1;
}

STAGE reply(void)
{
    sink += 2;
}

STAGE give_up(void)
{
    sink += 3;
}

STAGE tick(void)
{
    sink += 4;
}

STAGE log_line(void)
{
    sink += write(STDOUT_FILENO, "served\n", 7);
}

STAGE handle(int number)
{
    pthread_mutex_lock(&queue_lock); // takes the lock
    if (number == 3) {
        usleep(400000);
        log_line();
    }
    pthread_mutex_unlock(&queue_lock);
    weft_value("depth", number);
    if (number != 4)
        reply();
    sink++;
}

int main(int argc, char **argv)
{
    handle(1);
    load_config();
    for (int number = 2; number <= 4; number++)
        handle(number);
    log_line();
    for (long i = argc > 1 ? strtol(argv[1], NULL, 10) : 0; i > 0; i--)
        tick();
    if (sink < 0)
        give_up();
    return 0;
}
