// Looks at a program that is about to be executed, and decides whether the agent can go with it.
#pragma once

#include "monitor/state.h"

// Opens the file that will really run, which for a script is its interpreter, and names it in
// `path`.
int program_open(const struct exec_request *request, char path[PATH_MAX]);

// `pid` is the process that will execute it, and the path is that process's. If the agent must stay
// out, a note says why.
void program_inspect(struct monitor *monitor, const struct exec_request *request,
                     struct exec_reply *reply);

// Why the agent cannot enter the program, as words that follow its name; or NULL. `info` is NULL
// for a file that is not ELF.
const char *program_obstacle(int fd, const char *path, const struct binary_info *info);

// Why a program of this kind cannot load the agent, as in "is statically linked"; or NULL.
const char *program_obstacle_in(const struct binary_info *info);
