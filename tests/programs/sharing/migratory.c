// The threads take turns with one line, which stays with each for thousands of accesses. The first
// argument is the number of turns; the second says how they wait: "block", "spin" or "yield".
#include "pair.h"

#include <semaphore.h>

static volatile long parcel[8] LINE;
static struct {
    _Alignas(128) atomic_int turn;
    _Alignas(128) sem_t ready[2];
} baton;
static long turns;
static char way;

static void wait_for_turn(int who)
{
    if (way == 'b')
        sem_wait(&baton.ready[who]);
    while (baton.turn != who)
        if (way == 'y')
            sched_yield();
}

static void work(int who)
{
    for (long turn = 0; turn < turns; turn++) {
        wait_for_turn(who);
        for (int i = 0; i < 200 * STEPS; i++)
            parcel[i % 4]++;
        baton.turn = !who;
        if (way == 'b')
            sem_post(&baton.ready[!who]);
    }
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    turns = strtol(argv[1], NULL, 10);
    way = *argv[2];
    sem_init(&baton.ready[0], 0, 1);
    sem_init(&baton.ready[1], 0, 0);
    return run_pair((char *[]){argv[0], "x1"}, work);
}
