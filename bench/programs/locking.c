// A tight loop around a mutex that nobody else wants.
#include "work.h"

#include <pthread.h>

#define DEPOSITS 360000000L

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static uint64_t balance;

NOINLINE void deposit(long amount)
{
    pthread_mutex_lock(&mutex);
    balance += amount;
    pthread_mutex_unlock(&mutex);
}

static void *teller(void *unused)
{
    for (long i = 0; i < DEPOSITS; i++)
        deposit(i);
    return unused;
}

int main(void)
{
    // In a thread, since the C library's mutex is not atomic until there is a second one.
    pthread_t thread;
    if (pthread_create(&thread, NULL, teller, NULL) || pthread_join(thread, NULL))
        return 1;
    sink = balance;
    PRINT_CALLS(deposit, DEPOSITS);
    PRINT_CALLS(pthread_mutex_lock, DEPOSITS);
    PRINT_CALLS(pthread_mutex_unlock, DEPOSITS);
    return 0;
}
