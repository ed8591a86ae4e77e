#include "monitor/program.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#define MAX_INTERPRETERS 4 // as in the kernel

static int open_program(uint32_t pid, int directory, const char *path)
{
    static const char *const own[] = {"/proc/self/", "/dev/"}; // /dev/fd is /proc/self/fd
    WEFT_SCOPED(memory_drop) char *seen = NULL;
    if (!strncmp(path, own[0], strlen(own[0])) || !strncmp(path, "/dev/fd/", 8))
        seen = memory_printf("/proc/%u/%s", pid, path + strlen(own[path[1] == 'd']));
    else if (path[0] == '/' || directory == AT_FDCWD)
        seen = memory_printf("/proc/%u/%s/%s", pid, path[0] == '/' ? "root" : "cwd", path);
    else
        seen = memory_printf("/proc/%u/fd/%d%s%s", pid, directory, *path ? "/" : "", path);
    int fd = open(seen, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd >= 0 || path[0] != '/' ? fd : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

// Replaces `path` with the interpreter that the script names; false if it is no script.
static bool read_interpreter(int fd, char path[PATH_MAX])
{
    char line[256] = "";
    if (pread(fd, line, sizeof line - 1, 0) < 3 || strncmp(line, "#!", 2) != 0)
        return false;
    const char *start = line + 2 + strspn(line + 2, " \t");
    snprintf(path, PATH_MAX, "%.*s", (int)strcspn(start, " \t\n"), start);
    return true;
}

// The loader ignores LD_PRELOAD in a program that gains privileges.
static bool gains_privileges(int fd)
{
    struct stat status;
    struct statvfs mount;
    if (fstat(fd, &status) || (!fstatvfs(fd, &mount) && mount.f_flag & ST_NOSUID))
        return false;
    return (status.st_mode & S_ISUID && status.st_uid != getuid()) ||
           (status.st_mode & S_ISGID && status.st_gid != getgid()) ||
           (getuid() && fgetxattr(fd, "security.capability", NULL, 0) > 0);
}

const char *program_obstacle_in(const struct binary_info *info)
{
    if (!info->native)
        return "is not a 64-bit program for this CPU";
    if (!fnmatch("ld-linux*", info->name, 0))
        return NULL;
    if (!info->dynamic)
        return "is statically linked";
    return strstr(info->interpreter, "ld-linux") ? NULL : "does not use the GNU C library";
}

const char *program_obstacle(int fd, const char *path, const struct binary_info *info)
{
    if (choice_is_tool(basename(path)))
        return "is a debugger or a tracer";
    if (fd < 0 && access(path, F_OK) == 0)
        return "may be executed but not read";
    if (fd >= 0 && gains_privileges(fd))
        return "is setuid, setgid or has file capabilities";
    return info ? program_obstacle_in(info) : NULL;
}

static void write_preload(const struct monitor *monitor, const struct binary_info *info,
                          struct exec_reply *reply)
{
    // AddressSanitizer's library refuses to start unless it is the first one.
    const char *first = "";
    if (info && info->needed_count &&
        (!fnmatch("libasan.so*", info->needed[0], 0) ||
         !fnmatch("libclang_rt.asan*", info->needed[0], 0)))
        first = info->needed[0];
    // LD_PRELOAD has no way to quote its separators.
    char indirect[64];
    snprintf(indirect, sizeof indirect, "/proc/%d/fd/%d", getpid(), monitor->agent_fd);
    snprintf(reply->preload, sizeof reply->preload, "%s%s%s", first, *first ? ":" : "",
             strpbrk(monitor->agent_path, ": $") ? indirect : monitor->agent_path);
    shared_variable(&monitor->shared, reply->variable, sizeof reply->variable);
}

int program_open(const struct exec_request *request, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s", request->path);
    int fd = open_program(request->tid, request->directory, path);
    for (int depth = 0; fd >= 0 && depth < MAX_INTERPRETERS && read_interpreter(fd, path);
         depth++) {
        close(fd);
        fd = open_program(request->tid, AT_FDCWD, path);
    }
    return fd;
}

void program_inspect(struct monitor *monitor, const struct exec_request *request,
                     struct exec_reply *reply)
{
    char path[PATH_MAX];
    int fd = program_open(request, path);
    struct binary *binary = NULL;
    struct weft_error not_elf; // the kernel will say so, or a shell will take it for a script
    if (fd >= 0)
        binary_open(dup(fd), path, &binary, &not_elf);
    bool is_tool = choice_is_tool(basename(request->path)); // it may be a script
    const char *obstacle =
        program_obstacle(fd, is_tool ? request->path : path, binary ? binary_info(binary) : NULL);
    descriptor_drop(&fd);

    reply->follow = !obstacle;
    if (obstacle)
        monitor_note(monitor, NOTE_MISSING,
                     "%s %s, so Weft cannot get inside it: it ran as usual, but its functions, "
                     "threads, locks and child processes were not measured",
                     path, obstacle);
    else
        write_preload(monitor, binary ? binary_info(binary) : NULL, reply);
    if (binary)
        binary_free(binary);
}
