// The part of the OpenMP tool interface that we use, as the specification fixes it. It is declared
// here so that building needs no OpenMP runtime. A test compares it with omp-tools.h.
#pragma once

#include <stdint.h>

// CONSTANT(ours, the specification's, value)
#define OMPT_CONSTANTS(CONSTANT)                                                  \
    CONSTANT(ON_THREAD_END, ompt_callback_thread_end, 2)                          \
    CONSTANT(ON_PARALLEL_BEGIN, ompt_callback_parallel_begin, 3)                  \
    CONSTANT(ON_PARALLEL_END, ompt_callback_parallel_end, 4)                      \
    CONSTANT(ON_TASK_CREATE, ompt_callback_task_create, 5)                        \
    CONSTANT(ON_TASK_SCHEDULE, ompt_callback_task_schedule, 6)                    \
    CONSTANT(ON_IMPLICIT_TASK, ompt_callback_implicit_task, 7)                    \
    CONSTANT(ON_CONTROL_TOOL, ompt_callback_control_tool, 11)                     \
    CONSTANT(ON_WAIT, ompt_callback_sync_region_wait, 16)                         \
    CONSTANT(ON_MUTEX_RELEASED, ompt_callback_mutex_released, 17)                 \
    CONSTANT(ON_DEPENDENCES, ompt_callback_dependences, 18)                       \
    CONSTANT(ON_WORK, ompt_callback_work, 20)                                     \
    CONSTANT(ON_MASKED, ompt_callback_masked, 21)                                 \
    CONSTANT(ON_LOCK_INIT, ompt_callback_lock_init, 24)                           \
    CONSTANT(ON_MUTEX_ACQUIRE, ompt_callback_mutex_acquire, 26)                   \
    CONSTANT(ON_MUTEX_ACQUIRED, ompt_callback_mutex_acquired, 27)                 \
    CONSTANT(ON_NEST_LOCK, ompt_callback_nest_lock, 28)                           \
    CONSTANT(SCOPE_BEGIN, ompt_scope_begin, 1)                                    \
    CONSTANT(PARALLEL_LEAGUE, ompt_parallel_league, 0x40000000)                   \
    CONSTANT(SYNC_BARRIER, ompt_sync_region_barrier, 1)                           \
    CONSTANT(SYNC_IMPLICIT, ompt_sync_region_barrier_implicit, 2)                 \
    CONSTANT(SYNC_EXPLICIT, ompt_sync_region_barrier_explicit, 3)                 \
    CONSTANT(SYNC_TASKWAIT, ompt_sync_region_taskwait, 5)                         \
    CONSTANT(SYNC_TASKGROUP, ompt_sync_region_taskgroup, 6)                       \
    CONSTANT(SYNC_REDUCTION, ompt_sync_region_reduction, 7)                       \
    CONSTANT(SYNC_END_OF_PARALLEL, ompt_sync_region_barrier_implicit_parallel, 9) \
    CONSTANT(SYNC_END_OF_TEAMS, ompt_sync_region_barrier_teams, 10)               \
    CONSTANT(WORK_LOOP, ompt_work_loop, 1)                                        \
    CONSTANT(WORK_SECTIONS, ompt_work_sections, 2)                                \
    CONSTANT(WORK_SINGLE_EXECUTOR, ompt_work_single_executor, 3)                  \
    CONSTANT(WORK_SINGLE_OTHER, ompt_work_single_other, 4)                        \
    CONSTANT(WORK_TASKLOOP, ompt_work_taskloop, 7)                                \
    CONSTANT(MUTEX_LOCK, ompt_mutex_lock, 1)                                      \
    CONSTANT(MUTEX_NEST_LOCK, ompt_mutex_nest_lock, 3)                            \
    CONSTANT(MUTEX_CRITICAL, ompt_mutex_critical, 5)                              \
    CONSTANT(MUTEX_ATOMIC, ompt_mutex_atomic, 6)                                  \
    CONSTANT(MUTEX_ORDERED, ompt_mutex_ordered, 7)                                \
    CONSTANT(TASK_INITIAL, ompt_task_initial, 0x1)                                \
    CONSTANT(TASK_TASKWAIT, ompt_task_taskwait, 0x10)                             \
    CONSTANT(TASK_UNTIED, ompt_task_untied, 0x10000000)                           \
    CONSTANT(STATUS_COMPLETE, ompt_task_complete, 1)                              \
    CONSTANT(STATUS_YIELD, ompt_task_yield, 2)                                    \
    CONSTANT(STATUS_CANCEL, ompt_task_cancel, 3)                                  \
    CONSTANT(STATUS_DETACH, ompt_task_detach, 4)                                  \
    CONSTANT(STATUS_SWITCH, ompt_task_switch, 7)                                  \
    CONSTANT(STATUS_TASKWAIT_COMPLETE, ompt_taskwait_complete, 8)                 \
    CONSTANT(DEPENDENCE_IN, ompt_dependence_type_in, 1)                           \
    CONSTANT(DEPENDENCE_MUTEXINOUTSET, ompt_dependence_type_mutexinoutset, 4)     \
    CONSTANT(DEPENDENCE_SOURCE, ompt_dependence_type_source, 5)                   \
    CONSTANT(DEPENDENCE_SINK, ompt_dependence_type_sink, 6)                       \
    CONSTANT(DEPENDENCE_INOUTSET, ompt_dependence_type_inoutset, 7)

enum {
#define CONSTANT(ours, theirs, value) OMPT_##ours = (value),
    OMPT_CONSTANTS(CONSTANT)
#undef CONSTANT
    // OpenMP 5.2 has kinds of work for static, dynamic, guided and other loops.
    OMPT_WORK_LOOP_STATIC = 10,
    OMPT_WORK_LOOP_OTHER = 13,
};

// A word that the runtime keeps for us with each region and task. It starts as zero.
union ompt_word {
    uint64_t value;
    void *pointer;
};

struct ompt_depend {
    union ompt_word variable;
    int kind;
};

typedef void ompt_function(void);
typedef ompt_function *ompt_lookup(const char *name);
typedef int ompt_setter(int event, ompt_function *callback);

struct ompt_tool {
    int (*initialize)(ompt_lookup *lookup, int initial_device, union ompt_word *tool);
    void (*finalize)(union ompt_word *tool);
    union ompt_word word;
};
