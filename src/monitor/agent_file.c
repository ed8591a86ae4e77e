#include "monitor/agent_file.h"

#include "base/memory.h"

#include <libgen.h>
#include <stdlib.h>
#include <unistd.h>

bool agent_locate(char **path, struct weft_error *err)
{
    WEFT_SCOPED(memory_drop) char *self = realpath("/proc/self/exe", NULL);
    if (!self)
        return weft_fail_errno(err, "cannot find weft's own file through /proc");
    WEFT_SCOPED(memory_drop)
    char *agent = memory_printf("%s/lib/weft/libweft-agent.so", dirname(dirname(self)));
    if (access(agent, R_OK))
        return weft_fail_errno(err, "cannot read the agent %s", agent);
    *path = agent;
    agent = NULL;
    return true;
}
