// A lock and the data that it guards are different bytes of one line, but padding would not help.
#include "pair.h"

static struct {
    atomic_int lock;
    volatile long balance, entries;
} account LINE;

static void work(int who)
{
    for (int i = 0; i < STEPS / 20; i++) {
        while (atomic_exchange(&account.lock, 1))
            continue;
        account.balance += who;
        account.entries++;
        account.lock = 0;
    }
}

int main(int argc, char **argv)
{
    (void)argc;
    return run_pair(argv, work);
}
