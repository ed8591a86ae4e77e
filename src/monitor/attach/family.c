#include "monitor/attach/family.h"

#include "monitor/attach/refusal.h"
#include "monitor/procfs.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_ANCESTORS 64

char *family_program(int pid)
{
    struct id_list tids = target_list_threads(pid);
    char path[32], program[PATH_MAX] = "";
    snprintf(path, sizeof path, "/proc/%d/exe", tids.count ? (int)tids.items[0] : pid);
    vector_fini(&tids);
    return memory_text(readlink(path, program, sizeof program - 1) > 0 ? program : "");
}

const struct launcher *family_launcher(int pid)
{
    for (int steps = 0; steps < MAX_ANCESTORS; steps++) {
        if ((pid = (int)procfs_stat_field(pid, PROCFS_PARENT)) <= 0)
            break;
        WEFT_SCOPED(memory_drop) char *program = family_program(pid);
        WEFT_SCOPED(memory_drop) char *name = procfs_name(pid); // of a script, or root's daemon
        const struct launcher *launcher = launcher_named(basename(program), NULL);
        if (launcher || (launcher = launcher_named(name, NULL)))
            return launcher;
    }
    return NULL;
}

static struct id_list list_processes(void)
{
    struct id_list pids = {0};
    DIR *folder = opendir("/proc");
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        long pid = strtol(entry->d_name, NULL, 10);
        if (pid > 0 && pid != getpid())
            vector_push(&pids, (uint32_t)pid);
    }
    if (folder)
        closedir(folder);
    return pids;
}

// The ports that the process listens on.
static struct map find_ports(int pid)
{
    struct map sockets = {0}, ports = {0};
    char path[32], link[64];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        ssize_t length = readlinkat(dirfd(folder), entry->d_name, link, sizeof link - 1);
        link[length > 0 ? length : 0] = '\0';
        if (!strncmp(link, "socket:[", 8))
            map_put(&sockets, strtoull(link + 8, NULL, 10), 1);
    }
    if (folder)
        closedir(folder);
    static const char *const tables[] = {"net/tcp", "net/tcp6"};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        WEFT_SCOPED(buffer_fini) struct buffer text = procfs_read(pid, tables[i]);
        for (char *rest = (char *)text.items, *line; (line = strsep(&rest, "\n"));) {
            char *fields[10] = {0}, *place;
            for (size_t k = 0; k < COUNT_OF(fields); k++)
                fields[k] = strtok_r(k ? NULL : line, " ", &place);
            const char *port = fields[9] ? strchr(fields[1], ':') : NULL;
            if (port && !strcmp(fields[3], "0A") &&
                map_get(&sockets, strtoull(fields[9], NULL, 10)))
                map_put(&ports, strtoull(port + 1, NULL, 16), 1);
        }
    }
    map_fini(&sockets);
    return ports;
}

// Slurm's daemon starts the tasks, and tells them where their srun listens.
static void add_tasks_of_srun(int srun, const struct id_list *all, struct map *members)
{
    struct map ports = find_ports(srun);
    for (size_t i = 0; ports.count && i < all->count; i++) {
        int pid = (int)all->items[i];
        if (refusal_status_number(pid, "Uid") != refusal_status_number(srun, "Uid"))
            continue;
        WEFT_SCOPED(buffer_fini) struct buffer text = procfs_read(pid, "environ");
        WEFT_SCOPED(words_fini)
        struct words variables = words_split((char *)text.items, text.count);
        const char *port = words_value(variables.items, "SLURM_SRUN_COMM_PORT");
        if (port && map_get(&ports, strtoull(port, NULL, 10)))
            map_put(members, all->items[i], 1);
    }
    map_fini(&ports);
}

static bool is_named(int pid, const char *wanted)
{
    WEFT_SCOPED(memory_drop) char *name = procfs_name(pid);
    return !strcmp(name, wanted);
}

static struct map find_members(int root, const struct id_list *all)
{
    struct map members = {0}, parents = {0};
    VECTOR_EACH (pid, all)
        map_put(&parents, *pid, (uint64_t)procfs_stat_field((int)*pid, PROCFS_PARENT));
    for (size_t before = SIZE_MAX; members.count != before;) {
        before = members.count;
        VECTOR_EACH (pid, all) {
            if (map_get(&members, *pid) ||
                (*pid != (uint32_t)root && !map_get(&members, map_get(&parents, *pid))))
                continue;
            map_put(&members, *pid, 1);
            if (is_named((int)*pid, "srun"))
                add_tasks_of_srun((int)*pid, all, &members);
        }
    }
    map_fini(&parents);
    return members;
}

static bool is_in_rank(int pid, const struct launcher *launcher)
{
    WEFT_SCOPED(buffer_fini) struct buffer text = procfs_read(pid, "environ");
    WEFT_SCOPED(words_fini) struct words variables = words_split((char *)text.items, text.count);
    struct rank_place place;
    return launcher_place(launcher, pid, variables.items, &place);
}

static bool is_wanted(int pid, bool with_shells)
{
    WEFT_SCOPED(memory_drop) char *program = family_program(pid);
    const char *name = basename(program);
    const struct launcher *launcher = family_launcher(pid);
    return *name && !choice_is_tool(name) && (with_shells || !choice_is_launcher(name)) &&
           (!launcher || !launcher->rank[0] || is_in_rank(pid, launcher));
}

bool family_find(int pid, bool with_shells, struct id_list *out, struct weft_error *err)
{
    long leader = refusal_status_number(pid, "Tgid");
    if (leader <= 0)
        return weft_fail(err, WEFT_ERR_USAGE,
                         "there is no process %d; ps and pgrep show the ids of those that run",
                         pid);
    pid = (int)leader;
    WEFT_SCOPED(memory_drop) char *program = family_program(pid);
    const char *name = basename(program);
    if (!choice_is_launcher(name) && strcmp(name, "weft") != 0) {
        vector_push(out, (uint32_t)pid);
        return true;
    }
    struct id_list all = list_processes();
    struct map members = find_members(pid, &all);
    VECTOR_EACH (each, &all)
        if (map_get(&members, *each) && is_wanted((int)*each, with_shells))
            vector_push(out, *each);
    map_fini(&members);
    vector_fini(&all);
    return out->count ||
           weft_fail(err, WEFT_ERR_USAGE,
                     "process %d (%s) runs no program on this host; attach on a host that has "
                     "ranks, or add --launchers to measure a shell itself",
                     pid, name);
}
