#include "monitor/files.h"

#include "monitor/foresight.h"
#include "monitor/runtimes.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define VDSO_NAME "linux-vdso.so.1"

// The kernel's name for the file that is mapped at the address, or NULL.
static char *mapped_path(int pid, uint64_t address)
{
    char maps[64];
    snprintf(maps, sizeof maps, "/proc/%d/maps", pid);
    FILE *file = fopen(maps, "re");
    if (!file)
        return NULL;
    WEFT_SCOPED(memory_drop) char *line = NULL;
    size_t capacity = 0;
    char *path = NULL;
    while (getline(&line, &capacity, file) > 0) {
        char *rest;
        uint64_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (address >= start && address < end) {
            rest[strcspn(rest, "\n")] = '\0';
            path = strchr(rest, '/') ? memory_text(strchr(rest, '/')) : NULL;
            break;
        }
    }
    fclose(file);
    return path;
}

// Opens the file as the process sees it.
static int open_for(int pid, const char *path)
{
    static const char self[] = "/proc/self/";
    WEFT_SCOPED(memory_drop)
    char *seen = !strncmp(path, self, sizeof self - 1)
                     ? memory_printf("/proc/%d/%s", pid, path + sizeof self - 1)
                     : memory_printf("/proc/%d/%s/%s", pid, path[0] == '/' ? "root" : "cwd", path);
    int fd = open(seen, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd >= 0 || path[0] != '/' ? fd : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

// Sets *path to the file's name for people. The loader's name is quickest. The program itself has
// none, and may have been started through the loader, so the kernel is asked for that.
static int open_module(int pid, const struct load_request *request, const char *name, char **path)
{
    int fd = strchr(name, '/') ? open_for(pid, name) : -1;
    if (fd >= 0 && name[0] == '/' && strncmp(name, "/proc/", 6) != 0) {
        *path = memory_text(name);
        return fd;
    }
    *path = strcmp(name, VDSO_NAME) ? mapped_path(pid, request->dynamic) : NULL;
    if (fd < 0 && *path)
        fd = open_for(pid, *path);
    if (fd < 0 && !name[0]) // deleted, or made in memory
        fd = open_for(pid, "/proc/self/exe");
    if (!*path && (fd >= 0 || strchr(name, '/')))
        *path = memory_text(name[0] ? name : "program");
    return fd;
}

static void read_headers(int fd, struct module_file *file)
{
    Elf64_Ehdr header;
    if (pread(fd, &header, sizeof header, 0) != sizeof header ||
        header.e_phnum > MODULE_MAX_HEADERS)
        return;
    ssize_t bytes = (ssize_t)(header.e_phnum * sizeof(Elf64_Phdr));
    if (pread(fd, file->headers, bytes, (off_t)header.e_phoff) == bytes)
        file->header_count = header.e_phnum;
}

struct module_file *files_open(struct monitor *monitor, const struct process *process,
                               const struct load_request *request, const char *name)
{
    WEFT_SCOPED(memory_drop) char *path = NULL;
    WEFT_SCOPED(descriptor_drop) int fd = open_module((int)request->tid, request, name, &path);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) || !S_ISREG(status.st_mode)) {
        if (path && process->def)
            monitor_note(monitor, NOTE_MISSING, "%s could not be read, so it was not probed", path);
        return NULL;
    }
    struct module_file key = {.device = status.st_dev,
                              .inode = status.st_ino,
                              .changed_ns = status.st_mtim.tv_sec * UINT64_C(1000000000) +
                                            status.st_mtim.tv_nsec};
    VECTOR_EACH (known, &monitor->files)
        if ((*known)->inode == key.inode && (*known)->device == key.device &&
            (*known)->changed_ns == key.changed_ns)
            return *known;

    read_headers(fd, &key);
    struct weft_error err;
    key.binary = foresight_take(monitor, path, &status);
    if (!key.binary && !binary_open(fcntl(fd, F_DUPFD_CLOEXEC, 0), path, &key.binary, &err)) {
        monitor_note(monitor, NOTE_MISSING, "%s was not probed: %s", path, err.text);
        return NULL;
    }
    key.runtimes = runtimes_in(key.binary, monitor->runtimes.items, monitor->runtimes.count, false);
    struct module_file *file = NEW(struct module_file);
    *file = key;
    vector_push(&monitor->files, file);
    return file;
}

struct binary *files_agent(struct monitor *monitor)
{
    struct weft_error ignored;
    if (!monitor->agent_binary &&
        binary_open(fcntl(monitor->agent_fd, F_DUPFD_CLOEXEC, 0), monitor->agent_path,
                    &monitor->agent_binary, &ignored))
        binary_trust_file(monitor->agent_binary);
    return monitor->agent_binary;
}
