// OMPT's callbacks for locks, criticals, atomics and ordered sections.
#include "agent/adapters/openmp/ompt/ompt.h"

struct mutex {
    const struct api *api; // NULL for one that the callbacks do not record
    uint64_t object;
};

// OMPT identifies a critical by a lock on the heap. The program's variable has its name. These end
// in jumps, since libomp takes the site from its return address.
#define WRAP_CRITICAL(name, params, arguments)             \
    GROUP_WRAPPER(GROUP_OMP_LOCK, omp, void, name, params) \
    {                                                      \
        ompt_self.critical = (uintptr_t)variable;          \
        uintptr_t site = CALL_SITE();                      \
        if (!site_is_internal(site))                       \
            ompt_self.critical_site = site;                \
        real_##name arguments;                             \
    }

WRAP_CRITICAL(__kmpc_critical, (void *source, int thread, void *variable),
              (source, thread, variable))
WRAP_CRITICAL(__kmpc_critical_with_hint, (void *source, int thread, void *variable, unsigned hint),
              (source, thread, variable, hint))

GROUP_WRAPPER(GROUP_OMP_LOCK, omp, void, __kmpc_end_critical,
              (void *source, int thread, void *variable))
{
    ompt_self.critical = (uintptr_t)variable;
    ompt_self.critical_site = 0;
    real___kmpc_end_critical(source, thread, variable);
}

// In libomp 14, any thread that leaves a critical can wipe the first thread's code address.
static uintptr_t mutex_site(int kind, const void *code)
{
    return kind == OMPT_MUTEX_CRITICAL && ompt_self.critical_site ? ompt_self.critical_site
                                                                  : ompt_site(code);
}

static struct mutex mutex_identify(int kind, uint64_t id)
{
    switch (ompt_self.testing ? 0 : kind) {
    case OMPT_MUTEX_LOCK:
        return (struct mutex){&api_omp_set_lock, raw_object(OBJECT_OMP_LOCK, id)};
    case OMPT_MUTEX_NEST_LOCK:
        return (struct mutex){&api_omp_set_nest_lock, raw_object(OBJECT_OMP_LOCK, id)};
    case OMPT_MUTEX_CRITICAL:
        if (!ompt_self.critical) // the call began while the wrappers were out
            return (struct mutex){0};
        return (struct mutex){&api_omp_critical, raw_object(OBJECT_CRITICAL, ompt_self.critical)};
    case OMPT_MUTEX_ATOMIC:
        return (struct mutex){&api_omp_atomic, raw_object(OBJECT_ATOMIC, id)};
    case OMPT_MUTEX_ORDERED:
        return (struct mutex){&api_omp_ordered, raw_object(OBJECT_ORDERED, 0)};
    default:
        return (struct mutex){0};
    }
}

static void on_acquire(int kind, unsigned hint, unsigned method, uint64_t id, const void *code)
{
    (void)hint;
    (void)method;
    struct mutex mutex = mutex_identify(kind, id);
    if (mutex.api)
        lock_ask(mutex.api, mutex.object, mutex_site(kind, code));
}

static void on_init(int kind, unsigned hint, unsigned method, uint64_t id, const void *code)
{
    (void)hint;
    (void)method;
    (void)code;
    lock_renew(kind == OMPT_MUTEX_NEST_LOCK ? &api_omp_init_nest_lock : &api_omp_init_lock, id);
}

static void on_acquired(int kind, uint64_t id, const void *code)
{
    struct mutex mutex = mutex_identify(kind, id);
    if (mutex.api)
        lock_hold(mutex.api, mutex.object, mutex_site(kind, code));
    if (kind == OMPT_MUTEX_CRITICAL)
        ompt_self.critical = ompt_self.critical_site = 0;
}

static void on_released(int kind, uint64_t id, const void *code)
{
    (void)code;
    struct mutex mutex = mutex_identify(kind, id);
    if (mutex.api)
        lock_release(mutex.object);
    if (kind == OMPT_MUTEX_CRITICAL)
        ompt_self.critical = 0;
}

static void on_nest_lock(int scope, uint64_t id, const void *code)
{
    (void)code;
    struct mutex mutex = mutex_identify(OMPT_MUTEX_NEST_LOCK, id);
    if (mutex.api && scope == OMPT_SCOPE_BEGIN)
        lock_reenter(mutex.api, mutex.object);
}

// No callback says that a test failed. `depth` makes the result into one for lock_tested().
#define WRAP_TEST(name, region, depth)                                                            \
    WRAPPER(omp, int, name, (void *lock))                                                         \
    {                                                                                             \
        if (!ompt_active || ompt_self.testing)                                                    \
            return real_##name(lock);                                                             \
        ompt_self.testing = true;                                                                 \
        int result = real_##name(lock);                                                           \
        ompt_self.testing = false;                                                                \
        lock_tested(&api_omp_##region, raw_object(OBJECT_OMP_LOCK, (uintptr_t)lock), CALL_SITE(), \
                    depth);                                                                       \
        return result;                                                                            \
    }

WRAP_TEST(omp_test_lock, test_lock, result != 0)
WRAP_TEST(omp_test_lock_, test_lock, result != 0)
WRAP_TEST(omp_test_nest_lock, test_nest_lock, result)
WRAP_TEST(omp_test_nest_lock_, test_nest_lock, result)

void ompt_locks_register(ompt_setter *set)
{
    set(OMPT_ON_LOCK_INIT, (ompt_function *)on_init);
    set(OMPT_ON_MUTEX_ACQUIRE, (ompt_function *)on_acquire);
    set(OMPT_ON_MUTEX_ACQUIRED, (ompt_function *)on_acquired);
    set(OMPT_ON_MUTEX_RELEASED, (ompt_function *)on_released);
    set(OMPT_ON_NEST_LOCK, (ompt_function *)on_nest_lock);
}
