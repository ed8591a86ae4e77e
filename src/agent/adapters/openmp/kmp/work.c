// Worksharing, criticals, ordered sections, and the locks of Fortran. Those of C are gomp/'s.
#include "agent/adapters/openmp/kmp/kmp.h"

// The loop of a `distribute` has no region under OMPT either.
static void static_begin(const struct source *source, uintptr_t site)
{
    int flags = source ? source->flags : 0;
    if (!(flags & SOURCE_DISTRIBUTE))
        work_begin(flags & SOURCE_SECTIONS ? &api_omp_sections : &api_omp_for_static,
                   place_of_call(site));
}

KMP_CALL(OMP_WORK, __kmpc_for_static_fini, (), (), work_end(), )

// The bounds that libomp hands out are inclusive.
static void chunk_take(uint64_t began, bool got, uint64_t first, uint64_t last, int64_t step)
{
    openmp_self.member.stepping.step = (uint64_t)step;
    chunk_end(&api_omp_next_chunk, began, got, first, step < 0 ? last - 1 : last + 1);
}

#define LOOPS(suffix, bound, step)                                                                \
    KMP_CALL(OMP_WORK, __kmpc_for_static_init_##suffix,                                           \
             (, int schedule, void *is_last, void *first, void *last, void *stride, step by,      \
              step chunk),                                                                        \
             (, schedule, is_last, first, last, stride, by, chunk), static_begin(source, site), ) \
    KMP_CALL(OMP_WORK, __kmpc_dispatch_init_##suffix,                                             \
             (, int schedule, bound first, bound last, step by, step chunk),                      \
             (, schedule, first, last, by, chunk),                                                \
             work_begin_shared(                                                                   \
                 (struct work){work_for_kmp_schedule((uint64_t)schedule), {(uint64_t)first, 1}},  \
                 place_of_call(site)), )                                                          \
    KMP_CALL(OMP_CHUNK, __kmpc_dispatch_next_##suffix,                                            \
             (, int *is_last, bound *first, bound *last, step *stride),                           \
             (, is_last, first, last, stride), uint64_t began = chunk_begin(&api_omp_next_chunk), \
             if ((int)result) chunk_take(began, true, *first, *last, stride ? *stride : 1);       \
             else chunk_take(began, false, 0, 0, 1))

LOOPS(4, int32_t, int32_t)
LOOPS(4u, uint32_t, int32_t)
LOOPS(8, int64_t, int64_t)
LOOPS(8u, uint64_t, int64_t)

static void single_begin(bool is_chosen, uintptr_t site)
{
    if (is_chosen)
        work_begin(&api_omp_single, place_of_call(site));
    else
        openmp_self.member.work_place = place_of_call(site);
}

#define MASKED       \
    if ((int)result) \
    work_begin(&api_omp_masked, place_of_call(site))

KMP_CALL(OMP_BARRIER, __kmpc_single, (), (), openmp_settle(), single_begin((int)result, site))
KMP_CALL(OMP_BARRIER, __kmpc_end_single, (), (), work_end(), )
KMP_CALL(NONE, __kmpc_master, (), (), , MASKED)
KMP_CALL(NONE, __kmpc_masked, (, int filter), (, filter), , MASKED)
KMP_CALL(NONE, __kmpc_end_master, (), (), work_end(), )
KMP_CALL(NONE, __kmpc_end_masked, (), (), work_end(), )

KMP_WAIT(OMP_CHUNK, __kmpc_doacross_wait, (, const void *iteration), (, iteration),
         wait_begin(&api_omp_doacross, openmp_self.member.work_place))

#define TAKE(group, name, params, arguments, api, object)                    \
    KMP_CALL(group, name, params, arguments, lock_ask(&(api), object, site), \
             lock_hold(&(api), object, site))
#define CRITICAL raw_object(OBJECT_CRITICAL, variable)
#define ORDERED raw_object(OBJECT_ORDERED, 0)

TAKE(OMP_LOCK, __kmpc_critical, (, uintptr_t variable), (, variable), api_omp_critical, CRITICAL)
TAKE(OMP_LOCK, __kmpc_critical_with_hint, (, uintptr_t variable, unsigned hint), (, variable, hint),
     api_omp_critical, CRITICAL)
KMP_CALL(OMP_LOCK, __kmpc_end_critical, (, uintptr_t variable), (, variable),
         lock_release(CRITICAL), )
TAKE(OMP_CHUNK, __kmpc_ordered, (), (), api_omp_ordered, ORDERED)
KMP_CALL(OMP_CHUNK, __kmpc_end_ordered, (), (), lock_release(ORDERED), )

#define LOCK_CALL(name, before, after)                                  \
    GROUP_WRAPPER(GROUP_OMP_LOCK, kmp, int, name, (void *lock))         \
    {                                                                   \
        uint64_t object = raw_object(OBJECT_OMP_LOCK, (uintptr_t)lock); \
        before;                                                         \
        int result = real_##name(lock);                                 \
        after;                                                          \
        return result;                                                  \
    }

static void nest_taken(const void *lock, uint64_t object, uintptr_t site)
{
    if (lock_change_depth(lock, 1) == 1)
        lock_hold(&api_omp_set_nest_lock, object, site);
    else
        lock_reenter(&api_omp_set_nest_lock, object);
}

LOCK_CALL(omp_init_lock_, (void)object, lock_renew(&api_omp_init_lock, (uintptr_t)lock))
LOCK_CALL(omp_init_nest_lock_, (void)object, lock_renew(&api_omp_init_nest_lock, (uintptr_t)lock))
LOCK_CALL(omp_set_lock_, lock_ask(&api_omp_set_lock, object, CALL_SITE()),
          lock_hold(&api_omp_set_lock, object, CALL_SITE()))
LOCK_CALL(omp_unset_lock_, lock_release(object), )
LOCK_CALL(omp_test_lock_, , lock_tested(&api_omp_test_lock, object, CALL_SITE(), result != 0))
LOCK_CALL(omp_set_nest_lock_, lock_ask(&api_omp_set_nest_lock, object, CALL_SITE()),
          nest_taken(lock, object, CALL_SITE()))
LOCK_CALL(omp_unset_nest_lock_, if (!lock_change_depth(lock, -1)) lock_release(object), )
LOCK_CALL(omp_test_nest_lock_, , lock_tested(&api_omp_test_nest_lock, object, CALL_SITE(), result);
          if (result) lock_change_depth(lock, 1))
