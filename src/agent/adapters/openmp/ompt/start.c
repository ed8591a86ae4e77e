// Becoming libomp's tool, unless the user has another.
//
// libomp calls ompt_start_tool, and has a weak one of its own that searches the libraries after it.
// We wrap that one rather than export ours: an exported one would come before a tool in a library
// opened with RTLD_LOCAL, and would not be seen from one opened with RTLD_DEEPBIND.
#include "agent/adapters/openmp/ompt/ompt.h"

RUNTIME(omp, .marker = "__kmpc_fork_call", .opaque = 1, .timing = RUNTIME_FROM_START);
// With no other tool, libomp loads Archer, which ThreadSanitizer needs to understand OpenMP.
RUNTIME(tsan, .marker = "__tsan_init");

IMPORT(libc, char *, getenv, (const char *name));

AGENT_TLS struct ompt_thread ompt_self;
bool ompt_active;

// The program hears from omp_control_tool what it would without us.
static int on_control_tool(void)
{
    return -2; // omp_control_tool_notool
}

static int tool_initialize(ompt_lookup *lookup, int initial_device, union ompt_word *tool)
{
    (void)initial_device;
    (void)tool;
    ompt_setter *set = (ompt_setter *)lookup("ompt_set_callback");
    if (!set)
        return 0;
    set(OMPT_ON_CONTROL_TOOL, (ompt_function *)on_control_tool);
    ompt_teams_register(set);
    ompt_locks_register(set);
    ompt_tasks_register(set);
    ompt_active = true;
    return 1;
}

static void tool_finalize(union ompt_word *tool)
{
    (void)tool;
}

static bool other_tool_is_due(void)
{
    const char *libraries = real_getenv ? real_getenv("OMP_TOOL_LIBRARIES") : NULL;
    return (libraries && *libraries) || runtime_tsan.start;
}

WRAPPER(omp, struct ompt_tool *, ompt_start_tool, (unsigned version, const char *runtime))
{
    static struct ompt_tool ours = {tool_initialize, tool_finalize, {0}};
    struct ompt_tool *theirs = real_ompt_start_tool(version, runtime);
    return theirs || other_tool_is_due() || !agent_measuring() ? theirs : &ours;
}

// The runtime has chosen its tool by the time that it runs a body, or ends a region of GCC's.
static void on_work_under_way(struct call *call)
{
    static _Atomic bool noted;
    (void)call;
    if (ompt_active || noted)
        return;
    noted = true;
    agent_note(
        true,
        "OpenMP constructs were not measured: OMP_TOOL is disabled, the program has "
        "its own OMPT tool or ThreadSanitizer's, or its OpenMP runtime was built without OMPT.");
}
WATCHER(omp, __kmp_invoke_microtask, on_work_under_way);
WATCHER(omp, GOMP_parallel_end, on_work_under_way);
