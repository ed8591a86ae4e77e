// Two threads that hand a turn back and forth through a condition variable.
#include "work.h"

#include <pthread.h>

#define TURNS 250000L

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int whose_turn;
static uint64_t ball = 1;

NOINLINE void hit(void)
{
    ball = churn(ball, 500);
}

NOINLINE void take_turn(int side)
{
    pthread_mutex_lock(&mutex);
    while (whose_turn != side)
        pthread_cond_wait(&changed, &mutex);
    hit();
    whose_turn = !side;
    pthread_mutex_unlock(&mutex);
    pthread_cond_signal(&changed);
}

static void *player(void *side)
{
    for (long i = 0; i < TURNS; i++)
        take_turn(*(int *)side);
    return NULL;
}

int main(void)
{
    int sides[] = {0, 1};
    pthread_t other;
    if (pthread_create(&other, NULL, player, &sides[1]))
        return 1;
    player(&sides[0]);
    pthread_join(other, NULL);
    sink = ball;
    PRINT_CALLS(take_turn, 2 * TURNS);
    PRINT_CALLS(hit, 2 * TURNS);
    PRINT_CALLS(pthread_mutex_lock, 2 * TURNS);
    PRINT_CALLS(pthread_cond_signal, 2 * TURNS);
    return 0;
}
