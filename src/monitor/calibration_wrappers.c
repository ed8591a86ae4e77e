// The prices of calls into runtimes: the agent's wrappers against the C library's own functions.
// Other runtimes cannot be had here, so theirs are multiples of these.
#include "monitor/calibration.h"

#include "base/error.h"
#include "monitor/calibration_code.h"
#include "monitor/clock.h"

#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>

#define PAIRS 48
#define SYSTEM_PAIRS 6
#define STARVING_ROUNDS 200  // more than enough to use up a thread's saved allowance
#define TRACED_PAIR_EVENTS 6 // a lock and an unlock: two entries, two returns, hold and release
#define LEAST_NS 0.5

// Two calls that leave their object as it was, and never wait.
struct pair {
    const char *symbols[2];
    long argument;
    int turns;            // in a round
    const char *stand_in; // called in place of both, if the second would need the first's result
    trial_function *plain[2], *wrapped[2];
};

// What a group that is not tried costs, in counted notifications: one, unless it is listed. These
// are from tight loops on libgomp. Each member of a parallel region counts its closing barrier in
// the same group, so a region's price grows with its team.
static const double multiples[GROUP_LIMIT] = {
    [GROUP_OMP_PARALLEL] = 5, [GROUP_OMP_BARRIER] = 3, [GROUP_OMP_WORK] = 3,
    [GROUP_OMP_CHUNK] = 1.25, [GROUP_OMP_LOCK] = 5,    [GROUP_OMP_TASK] = 2.5,
    [GROUP_MESSAGE] = 5,      [GROUP_COLLECTIVE] = 4,  [GROUP_RMA] = 4,
    [GROUP_QUERY] = 2,
};

static bool is_for_libc(const struct hook *hook)
{
    return hook->real && !strcmp(hook->runtime, "libc");
}

// A wrapper may call any other of its runtime's functions.
static void bind_hooks(const struct trial_agent *agent)
{
    for (const struct hook *hook = agent->hooks; hook < agent->hooks + agent->hook_count; hook++)
        if (is_for_libc(hook) && hook->kind != HOOK_ORDER)
            *hook->real = dlsym(RTLD_DEFAULT, hook->symbol);
}

static bool bind_pair(const struct trial_agent *agent, struct trial_code *code, struct pair *pair)
{
    for (size_t i = 0; i < 2; i++) {
        const struct hook *hook = agent->hooks, *end = hook + agent->hook_count;
        while (hook < end &&
               !((is_for_libc(hook) || hook->group == GROUP_HEAP) && hook->kind == HOOK_WRAPPER &&
                 !strcmp(hook->symbol, pair->symbols[i])))
            hook++;
        void *plain =
            hook < end ? dlsym(RTLD_DEFAULT, pair->stand_in ? pair->stand_in : hook->symbol) : NULL;
        if (!plain)
            return false;
        pair->plain[i] = (trial_function *)plain;
        pair->wrapped[i] = (trial_function *)trial_code_detour(code, hook->handler);
        *hook->real = trial_code_detour(code, plain);
        if (!*hook->real)
            return false;
    }
    return true;
}

// Inlined, so that each use has call sites of its own to be predicted.
static inline __attribute__((always_inline)) double pair_cycles(const struct pair *pair,
                                                                trial_function *const calls[2])
{
    uint64_t began = clock_cycles();
    for (int i = 0; i < pair->turns; i++) {
        calls[0](pair->argument, 0, 0);
        calls[1](pair->argument, 0, 0);
    }
    return (double)(clock_cycles() - began) / pair->turns;
}

static size_t forget_events(const struct trial_agent *agent)
{
    const union raw_slot *unread;
    return agent->rewind(&unread);
}

// What the wrappers add to one pair of calls.
static double added_cycles(const struct trial_agent *agent, const struct pair *pair)
{
    double added[CALIBRATION_ROUNDS + 2];
    for (size_t i = 0; i < COUNT_OF(added); i++) {
        added[i] = pair_cycles(pair, pair->wrapped) - pair_cycles(pair, pair->plain);
        forget_events(agent);
    }
    return calibration_median(added + 2, CALIBRATION_ROUNDS); // the first only warm up
}

// Calls until the wrappers only count, and seldom ask whether to trace again.
static bool make_hot(const struct trial_agent *agent, const struct pair *pair)
{
    for (int round = 0, quiet = 0; round < STARVING_ROUNDS; round++) {
        pair_cycles(pair, pair->wrapped);
        quiet = forget_events(agent) ? 0 : quiet + 1;
        if (quiet == 3)
            return true;
    }
    return false;
}

bool calibrate_wrappers(const struct trial_agent *agent, struct trial_code *code,
                        double ns_per_cycle, struct prices *prices)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    pthread_spinlock_t spinlock;
    sem_t semaphore;
    pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE);
    sem_init(&semaphore, 0, 0);
    struct pair pairs[GROUP_LIMIT] = {
        [GROUP_MUTEX] = {{"pthread_mutex_lock", "pthread_mutex_unlock"},
                         (long)&mutex,
                         .turns = PAIRS},
        [GROUP_RWLOCK] = {{"pthread_rwlock_rdlock", "pthread_rwlock_unlock"},
                          (long)&rwlock,
                          .turns = PAIRS},
        [GROUP_SPINLOCK] = {{"pthread_spin_lock", "pthread_spin_unlock"},
                            (long)&spinlock,
                            .turns = PAIRS},
        [GROUP_CONDITION] = {{"pthread_cond_signal", "pthread_cond_broadcast"},
                             (long)&condition,
                             .turns = PAIRS},
        [GROUP_SEMAPHORE] = {{"sem_post", "sem_wait"}, (long)&semaphore, .turns = PAIRS},
        [GROUP_READ] = {{"read", "write"},
                        -1,
                        .turns = SYSTEM_PAIRS}, // the kernel refuses these at once
        [GROUP_HEAP] = {{"malloc", "free"}, 64, .turns = PAIRS, .stand_in = "labs"},
    };
    bind_hooks(agent);
    for (struct pair *pair = pairs; pair < pairs + GROUP_LIMIT; pair++)
        if (pair->symbols[0] && !bind_pair(agent, code, pair))
            return false;

    prices->event_ns = added_cycles(agent, &pairs[GROUP_MUTEX]) * ns_per_cycle / TRACED_PAIR_EVENTS;
    pair_cycles(&pairs[GROUP_HEAP], pairs[GROUP_HEAP].wrapped); // its first record sets it up
    forget_events(agent);
    agent->starve();
    double *hooked_ns = prices->hooked_ns;
    for (size_t group = 0; group < GROUP_LIMIT; group++) {
        if (!pairs[group].symbols[0])
            continue;
        if (!make_hot(agent, &pairs[group]))
            return false;
        hooked_ns[group] = fmax(added_cycles(agent, &pairs[group]) * ns_per_cycle / 2, LEAST_NS);
    }

    // I/O is always timed, and is counted much as a notification is.
    double count_ns = hooked_ns[GROUP_CONDITION];
    prices->timed_ns = fmax(hooked_ns[GROUP_READ] - count_ns, prices->event_ns);
    for (size_t group = 0; group < GROUP_LIMIT; group++)
        if (!pairs[group].symbols[0] || group == GROUP_READ)
            hooked_ns[group] = fmax(multiples[group], 1) * count_ns;
    return true;
}
