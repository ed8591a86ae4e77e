#include "monitor/attach/target.h"

#include "binary/image.h"
#include "binary/sorted.h"
#include "monitor/files.h"
#include "monitor/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define MAX_NAMESPACES 16
#define MAX_DYNAMIC_ENTRIES 4096
#define IDENTITY_BYTES 1024 // a file's headers and its build id
#define DELETED " (deleted)"

char target_thread_state(int pid, int tid)
{
    char name[32];
    snprintf(name, sizeof name, "task/%d/stat", tid);
    WEFT_SCOPED(buffer_fini) struct buffer text = procfs_read(pid, name);
    const char *name_end = strrchr((char *)text.items, ')');
    return (char)(name_end && name_end[1] ? name_end[2] : 0);
}

struct id_list target_list_threads(int pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    struct id_list tids = {0};
    DIR *folder = opendir(path);
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        int tid = (int)strtol(entry->d_name, NULL, 10);
        if (tid > 0 && (tid != pid || target_thread_state(pid, tid) != 'Z'))
            vector_push(&tids, (uint32_t)tid);
    }
    if (folder)
        closedir(folder);
    return tids;
}

static void find_living_thread(struct target *target)
{
    struct id_list tids = target_list_threads(target->pid);
    target->tid = tids.count ? (int)tids.items[0] : target->pid;
    vector_fini(&tids);
}

bool target_open(struct target *target, struct monitor *monitor, int pid)
{
    *target = (struct target){monitor, .pid = pid};
    find_living_thread(target);
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", target->tid);
    target->memory_fd = open(path, O_RDWR | O_CLOEXEC);
    return target->memory_fd >= 0;
}

void target_close(struct target *target)
{
    if (target->monitor)
        descriptor_drop(&target->memory_fd);
    buffer_fini(&target->maps);
    vector_fini(&target->mappings);
    vector_fini(&target->modules);
    *target = (struct target){0};
}

bool target_is_gone(const struct target *target)
{
    return pread(target->memory_fd, &(char){0}, 1, 0) == 0;
}

bool target_read(const struct target *target, uint64_t address, void *out, size_t size)
{
    return pread(target->memory_fd, out, size, (off_t)address) == (ssize_t)size;
}

uint64_t target_word(const struct target *target, uint64_t address)
{
    uint64_t word;
    return target_read(target, address, &word, sizeof word) ? word : 0;
}

bool target_write(const struct target *target, uint64_t address, const void *in, size_t size)
{
    return pwrite(target->memory_fd, in, size, (off_t)address) == (ssize_t)size;
}

size_t target_read_some(const struct target *target, uint64_t address, void *out, size_t size)
{
    struct iovec here = {out, size}, there = {(void *)address, size};
    ssize_t got = process_vm_readv(target->tid, &here, 1, &there, 1, 0);
    if (got < 0 && errno != EFAULT)
        got = pread(target->memory_fd, out, size, (off_t)address);
    return got > 0 ? (size_t)got : 0;
}

static char *skip_field(char *at)
{
    at += strcspn(at, " ");
    return at + strspn(at, " ");
}

static void read_mappings(struct target *target)
{
    buffer_fini(&target->maps);
    target->maps = procfs_read(target->tid, "maps");
    target->mappings.count = 0;
    for (char *rest = (char *)target->maps.items, *line; (line = strsep(&rest, "\n")) && *line;) {
        char *end, *rights = skip_field(line);
        char *inode = skip_field(skip_field(skip_field(rights)));
        struct mapping mapping = {.start = strtoull(line, &end, 16),
                                  .inode = strtoull(inode, NULL, 10),
                                  .executable = memchr(rights, 'x', strcspn(rights, " ")),
                                  .path = skip_field(inode)};
        mapping.end = *end ? strtoull(end + 1, NULL, 16) : 0;
        vector_push(&target->mappings, mapping);
    }
}

const struct mapping *target_mapping_at(const struct target *target, uint64_t address)
{
    const struct mapping *below = last_up_to(&target->mappings, address);
    return below && address < below->end ? below : NULL;
}

struct target_module *target_module_at(const struct target *target, uint64_t address)
{
    VECTOR_EACH (module, &target->modules) {
        const struct binary_info *info = module->binary ? binary_info(module->binary) : NULL;
        if (info && address - module->bias >= info->start && address - module->bias < info->end)
            return module;
    }
    return NULL;
}

uint64_t target_symbol(const struct target_module *module, const char *symbol)
{
    uint64_t address = module && module->binary ? binary_find_symbol(module->binary, symbol) : 0;
    return address ? module->bias + address : 0;
}

static uint64_t auxiliary_value(const struct buffer *vector, uint64_t type)
{
    for (struct cursor in = cursor_over(vector->items, vector->count); cursor_left(&in);) {
        uint64_t found = cursor_fixed(&in, 8), value = cursor_fixed(&in, 8);
        if (found == type)
            return value;
    }
    return 0;
}

// A program that was started through the loader's own file has no DT_DEBUG here.
static uint64_t rendezvous_of_loader(const struct target *target, uint64_t entry)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/exe", target->tid);
    struct binary *loader;
    struct weft_error ignored;
    if (!binary_open(open(path, O_RDONLY | O_CLOEXEC), path, &loader, &ignored))
        return 0;
    uint64_t address = binary_find_symbol(loader, "_r_debug");
    address += address ? entry - binary_info(loader)->entry : 0;
    binary_free(loader);
    return address;
}

static uint64_t find_rendezvous(const struct target *target)
{
    WEFT_SCOPED(buffer_fini) struct buffer vector = procfs_read(target->tid, "auxv");
    if (!auxiliary_value(&vector, AT_BASE))
        return rendezvous_of_loader(target, auxiliary_value(&vector, AT_ENTRY));
    uint64_t table = auxiliary_value(&vector, AT_PHDR), bias = 0, dynamic = 0;
    for (uint64_t i = 0; i < auxiliary_value(&vector, AT_PHNUM) && i < UINT16_MAX; i++) {
        Elf64_Phdr header = {0};
        target_read(target, table + i * sizeof header, &header, sizeof header);
        bias = header.p_type == PT_PHDR ? table - header.p_vaddr : bias;
        dynamic = header.p_type == PT_DYNAMIC ? header.p_vaddr : dynamic;
    }
    Elf64_Dyn entry;
    for (size_t i = 0; dynamic && i < MAX_DYNAMIC_ENTRIES; i++) {
        if (!target_read(target, bias + dynamic + i * sizeof entry, &entry, sizeof entry) ||
            entry.d_tag == DT_NULL)
            break;
        if (entry.d_tag == DT_DEBUG)
            return entry.d_un.d_ptr;
    }
    return 0;
}

typedef VECTOR(struct link_map) link_maps;

// The loader itself is listed once in each namespace.
static link_maps read_link_maps(const struct target *target, struct loader_view *view)
{
    link_maps maps = {0};
    uint64_t at = target->rendezvous;
    for (int spaces = 0; at && spaces < MAX_NAMESPACES; spaces++) {
        struct r_debug space = {0};
        target_read(target, at, &space, sizeof space);
        view->is_adding |= space.r_state == RT_ADD;
        view->is_removing |= space.r_state == RT_DELETE;
        struct link_map map = {.l_next = space.r_map};
        for (size_t steps = 0; steps < PROCESS_MAX_MODULES && map.l_next &&
                               target_read(target, (uintptr_t)map.l_next, &map, sizeof map);
             steps++)
            if (map.l_ld && !(spaces && map.l_addr == space.r_ldbase))
                vector_push(&maps, map);
        at = space.r_version >= 2 ? target_word(target, at + sizeof space) : 0;
    }
    return maps;
}

struct loader_view target_ask_loader(const struct target *target)
{
    struct loader_view view = {0};
    link_maps maps = read_link_maps(target, &view);
    view.is_as_surveyed = maps.count == target->modules.count;
    for (size_t i = 0; i < maps.count; i++) {
        struct target_module module = {maps.items[i].l_addr,
                                       .dynamic = (uintptr_t)maps.items[i].l_ld};
        view.is_as_surveyed = view.is_as_surveyed && target->modules.items[i].bias == module.bias &&
                              target->modules.items[i].dynamic == module.dynamic;
        vector_push(&view.listed, module);
    }
    vector_fini(&maps);
    return view;
}

void loader_view_fini(struct loader_view *view)
{
    vector_fini(&view->listed);
}

// Every 64-bit process has the same one. Threads that read the clock are often found in it.
static struct binary *open_vdso(void)
{
    static struct binary *vdso;
    const Elf64_Ehdr *file = (const void *)getauxval(AT_SYSINFO_EHDR);
    int fd = vdso || !file ? -1 : memfd_create("vdso", MFD_CLOEXEC);
    struct weft_error ignored;
    if (fd >= 0 && write(fd, file, file->e_shoff + (size_t)file->e_shnum * file->e_shentsize) > 0)
        binary_open(fd, "[vdso]", &vdso, &ignored);
    return vdso;
}

static bool is_deleted(const char *path)
{
    size_t length = strlen(path);
    return length >= strlen(DELETED) && !strcmp(path + length - strlen(DELETED), DELETED);
}

// After hours of running, the loader's name may well lead to a newer file.
static struct module_file *open_file(const struct target *target, const struct link_map *map,
                                     const struct mapping *mapping)
{
    char name[PATH_MAX] = "";
    target_read_some(target, (uintptr_t)map->l_name, name, sizeof name - 1);
    struct stat status;
    if (*name && is_deleted(mapping->path) && strncmp(name, "/proc/", 6) != 0)
        snprintf(name, sizeof name, "/proc/self/map_files/%" PRIx64 "-%" PRIx64, mapping->start,
                 mapping->end);
    else if (*name && !is_deleted(mapping->path) &&
             (*name != '/' || stat(name, &status) || status.st_ino != mapping->inode))
        snprintf(name, sizeof name, "%s", mapping->path);
    struct load_request request = {
        .tid = target->tid, .bias = map->l_addr, .dynamic = (uintptr_t)map->l_ld};
    static const struct process unmeasured; // so no note is made, since the process may be ending
    return files_open(target->monitor, &unmeasured, &request, name);
}

static bool is_own_agent(const struct target *target, const struct target_module *module)
{
    uint8_t found[IDENTITY_BYTES];
    struct cursor own = binary_bytes_at(module->binary, 0);
    return cursor_left(&own) >= sizeof found &&
           target_read(target, module->bias, found, sizeof found) &&
           !memcmp(found, own.at, sizeof found);
}

static bool has_name(const struct target_module *module, const char *start)
{
    return module->file && !strncmp(binary_info(module->binary)->name, start, strlen(start));
}

static enum step open_modules(struct target *target, const link_maps *maps, struct weft_error *err)
{
    const char *agent_name = basename(target->monitor->agent_path);
    struct map warm = {0};
    VECTOR_EACH (module, &target->modules)
        if (module->is_warm)
            map_put(&warm, (uintptr_t)module->binary, 1);
    target->modules.count = 0;
    vector_reserve(&target->modules, maps->count);
    target->libc = target->loader = target->agent = NULL;
    enum step step = STEP_DONE;
    VECTOR_EACH (map, maps) {
        vector_push(&target->modules,
                    (struct target_module){map->l_addr, .dynamic = (uintptr_t)map->l_ld});
        struct target_module *module = vector_last(&target->modules);
        const struct mapping *mapping = target_mapping_at(target, module->dynamic);
        if (!mapping) {
            step = step_again(err, "it is loading or unloading a library");
        } else if (!strcmp(mapping->path, "[vdso]")) {
            module->binary = open_vdso();
        } else if (!strncmp(basename(mapping->path), agent_name, strlen(agent_name))) {
            module->binary = files_agent(target->monitor);
            target->agent = module;
        } else {
            module->file = open_file(target, map, mapping);
            module->binary = module->file ? module->file->binary : NULL;
        }
        module->is_warm = map_get(&warm, (uintptr_t)module->binary);
        target->libc = !target->libc && has_name(module, "libc.so") ? module : target->libc;
        target->loader = !target->loader && has_name(module, "ld-linux") ? module : target->loader;
    }
    map_fini(&warm);
    return step;
}

bool target_read_door(struct target *target)
{
    return target->door_at &&
           target_read(target, target->door_at, &target->door, sizeof target->door);
}

enum step target_survey(struct target *target, struct weft_error *err)
{
    find_living_thread(target);
    target->rendezvous = target->rendezvous ? target->rendezvous : find_rendezvous(target);
    struct loader_view view = {0};
    link_maps maps = read_link_maps(target, &view);
    read_mappings(target);
    enum step step = maps.count ? open_modules(target, &maps, err)
                                : step_again(err, "its loader has listed no libraries");
    vector_fini(&maps);
    if (target_is_gone(target))
        return step_again(err, "it is ending");
    if (step != STEP_DONE)
        return step;
    if (!target->libc || !target->loader)
        return view.is_adding ? step_again(err, "its loader has not finished starting it")
                              : step_failed(err, "its C library cannot be read, as after an "
                                                 "upgrade; root can still attach");
    if (!target->agent)
        return STEP_DONE;
    if (!target->agent->binary || (!is_own_agent(target, target->agent) && !target_is_gone(target)))
        return step_failed(err,
                           "it holds the agent of another build of Weft; attach with that one");
    target->door_at = target_symbol(target->agent, DOOR_SYMBOL);
    // Until it is relocated, the door holds no addresses.
    return target_read_door(target) && target->door.images > target->agent->bias
               ? STEP_DONE
               : step_again(err, "its loader has not finished starting it");
}
