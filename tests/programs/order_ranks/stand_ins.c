// Forked ranks race through as much of GASPI and GASNet as their order needs, made here on shared
// memory. It has their names and signatures, and nothing else of theirs.
#include "chance.h"

#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define RANKS 3
#define ROUNDS 10
#define TIMED_OUT 1
#define BLOCK UINT64_MAX
#define NOT_READY 10004
#define ENTRY __attribute__((noinline)) // and built with -O0, so that each can be patched

static struct {
    _Atomic uint64_t counter, arrivals, real;
    _Atomic uint32_t notices[RANKS];
    uint64_t seen[RANKS];
} * shared;
static uint16_t rank;

// GASPI.

ENTRY int pgaspi_proc_rank(uint16_t *own)
{
    *own = rank;
    return 0;
}

ENTRY int pgaspi_proc_num(uint16_t *ranks)
{
    *ranks = RANKS;
    return 0;
}

ENTRY int pgaspi_proc_init(uint64_t timeout)
{
    return timeout != BLOCK;
}

ENTRY int pgaspi_atomic_fetch_add(uint8_t segment, uint64_t offset, uint16_t target, uint64_t value,
                                  uint64_t *old, uint64_t timeout)
{
    *old = atomic_fetch_add(&shared->counter, value);
    return segment != 1 || offset != 8 || target || timeout != BLOCK;
}

ENTRY int pgaspi_notify_waitsome(uint8_t segment, uint16_t first, uint32_t count, uint16_t *found,
                                 uint64_t timeout)
{
    do
        for (*found = first; *found < first + count; ++*found)
            if (shared->notices[*found])
                return segment != 1;
    while (timeout == BLOCK && !sched_yield());
    return TIMED_OUT;
}

ENTRY int pgaspi_notify_reset(uint8_t segment, uint16_t id, uint32_t *value)
{
    *value = atomic_exchange(&shared->notices[id], 0);
    return segment != 1;
}

static int has_met(void)
{
    static uint64_t calls;
    static int has_begun;
    if (!has_begun) {
        shared->arrivals++;
        calls++;
    }
    has_begun = shared->arrivals < calls * RANKS;
    return !has_begun;
}

ENTRY int pgaspi_barrier(uint8_t group, uint64_t timeout)
{
    while (!has_met())
        if (timeout != BLOCK || sched_yield())
            return TIMED_OUT;
    return group;
}

// GASNet.

char gasneti_IdentString_libraryConfig[] =
    "$GASNetConfig: (libgasnet.a) RELEASE=2025.8.0,SEGMENT=FAST,pshm,nodebug,notrace,nostats $";

#define NOTHING(name)    \
    ENTRY int name(void) \
    {                    \
        return 0;        \
    }
NOTHING(gasneti_segmentInit)
NOTHING(gex_System_QueryNbrhdInfo)
NOTHING(gex_EP_QueryBoundSegmentNB)

// It spoils the registers of reals, as any call may.
ENTRY int gasnetc_AMPoll(void)
{
    volatile double a = 3, b = 5;
    return a * b + b * a < 0;
}

ENTRY int gasnete_test(uintptr_t event)
{
    return shared->counter >= event ? 0 : NOT_READY;
}

ENTRY uintptr_t gasnete_ratomic_gex_dt_DBL_NB_external(void *domain, double *old, uint32_t target,
                                                       void *address, uint32_t operation, double a,
                                                       double b, uint32_t flags)
{
    REQUIRE(!domain && !target && operation == 4 && b == a + 1 && flags == 7);
    *old = (double)atomic_exchange((_Atomic uint64_t *)address, (uint64_t)a);
    return 0;
}

// The program.

static void see(uint64_t outcome)
{
    digest_add(&shared->seen[rank], (long)outcome);
}

static void show(const char *name)
{
    uint64_t all = 0;
    pgaspi_barrier(0, BLOCK);
    for (int i = 0; i < RANKS; i++)
        digest_add(&all, (long)shared->seen[i]);
    if (!rank)
        printf("%s %016llx\n", name, (unsigned long long)all);
    pgaspi_barrier(0, BLOCK);
    shared->seen[rank] = 0;
}

static void notices(void)
{
    for (int i = 0; i < (rank ? ROUNDS : ROUNDS * (RANKS - 1)); i++) {
        uint16_t id;
        uint32_t value;
        dawdle();
        while (rank && atomic_exchange(&shared->notices[rank], 1))
            usleep(50);
        if (rank)
            continue;
        while (pgaspi_notify_waitsome(1, 0, RANKS, &id, i % 2 ? BLOCK : 0) == TIMED_OUT)
            see(RANKS);
        REQUIRE(!pgaspi_notify_reset(1, id, &value) && value == 1);
        see(id);
    }
}

int main(void)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (uint16_t child = 1; child < RANKS && !rank; child++)
        rank = fork() ? 0 : child;
    pgaspi_proc_init(BLOCK);
    for (uint64_t i = 0, old; i < ROUNDS; i++) {
        dawdle();
        REQUIRE(!pgaspi_atomic_fetch_add(1, 8, 0, 1, &old, BLOCK));
        see(old);
        for (; gasnete_test((i + 1) * RANKS); dawdle())
            see(0);
    }
    show("atomics_and_tests");
    notices();
    show("notices");
    for (int i = 0; i < ROUNDS; i++)
        for (dawdle(); pgaspi_barrier(0, 0) == TIMED_OUT; dawdle())
            see((uint64_t)i);
    show("time_outs");
    for (int i = 0; i < ROUNDS; i++) {
        double old;
        dawdle();
        gasnete_ratomic_gex_dt_DBL_NB_external(NULL, &old, 0, &shared->real, 4, rank, rank + 1, 7);
        see((uint64_t)old);
    }
    show("reals");
    for (int status; wait(&status) > 0;)
        REQUIRE(!status);
    return 0;
}
