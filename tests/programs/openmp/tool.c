// A user's own OMPT tool: it prints a line for each parallel region.
#include "../../../src/agent/adapters/openmp/ompt/interface.h"

#include <stdio.h>

static void on_parallel_begin(void)
{
    puts("the tool saw a region");
}

static int initialize(ompt_lookup *lookup, int initial_device, union ompt_word *tool)
{
    (void)initial_device;
    (void)tool;
    ((ompt_setter *)lookup("ompt_set_callback"))(OMPT_ON_PARALLEL_BEGIN, on_parallel_begin);
    return 1;
}

static void finalize(union ompt_word *tool)
{
    (void)tool;
}

struct ompt_tool *ompt_start_tool(unsigned version, const char *runtime)
{
    static struct ompt_tool tool = {initialize, finalize, {0}};
    (void)version;
    (void)runtime;
    return &tool;
}
