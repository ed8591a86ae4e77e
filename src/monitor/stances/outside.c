#include "monitor/stances/outside.h"

#include "binary/callee.h"
#include "monitor/modules.h"
#include "monitor/names.h"
#include "monitor/procfs.h"
#include "monitor/sample_events.h"

#include <signal.h>
#include <stdio.h>
#include <sys/uio.h>

#define STACK_PAGES 16
#define PROCFS_FLAGS 9
#define PROCFS_PENDING 31
#define KERNEL_EXITING 0x4
#define KERNEL_SIGNALED 0x400
#define MOST_STEPS 256
#define MOST_FRAMES (1u << 16)

static size_t read_pages(const struct process *process, uint64_t address, uint8_t *out, size_t size)
{
    // A read stops only at the end of a piece, and a stack may end after any page.
    struct iovec there[STACK_PAGES + 1], here = {out, size};
    size_t count = 0;
    for (uint64_t at = address; at - address < size && count < COUNT_OF(there); count++) {
        size_t room = SESSION_PAGE_BYTES - at % SESSION_PAGE_BYTES, left = size - (at - address);
        there[count] = (struct iovec){(void *)at, room < left ? room : left};
        at += there[count].iov_len;
    }
    ssize_t got = process->is_gone ? 0 : process_vm_readv(process->pid, &here, 1, there, count, 0);
    return got > 0 ? (size_t)got : 0;
}

bool outside_read(const struct process *process, uint64_t address, void *out, size_t size)
{
    return read_pages(process, address, out, size) == size;
}

static struct buffer thread_file(const struct stream *stream, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "task/%u/%s", stream->tid, name);
    return procfs_read(stream->process->pid, path);
}

struct system_call outside_system_call(const struct stream *stream)
{
    struct system_call call = {0};
    if (stream->process->is_gone)
        return call;
    WEFT_SCOPED(buffer_fini) struct buffer text = thread_file(stream, "syscall");
    char *at = (char *)text.items, *end;
    call.number = strtol(at, &end, 10);
    if (end == at || call.number < 0) // it runs, or waits for a page
        return call;
    for (size_t i = 0; i < COUNT_OF(call.arguments); i++)
        call.arguments[i] = strtoull(end, &end, 16);
    call.sp = strtoull(end, &end, 16);
    call.pc = strtoull(end, NULL, 16);
    call.is_blocked = call.pc;
    return call;
}

uint64_t outside_switches(const struct stream *stream)
{
    WEFT_SCOPED(buffer_fini) struct buffer text = thread_file(stream, "schedstat");
    const char *last = strrchr((char *)text.items, ' ');
    return last ? strtoull(last, NULL, 10) : 0;
}

// A fatal signal first gives each thread a SIGKILL, and then marks it.
bool outside_is_dying(const struct stream *stream)
{
    int tid = (int)stream->tid;
    return procfs_stat_field(tid, PROCFS_PENDING) & 1L << (SIGKILL - 1) ||
           procfs_stat_field(tid, PROCFS_FLAGS) & (KERNEL_EXITING | KERNEL_SIGNALED);
}

static bool has_state(const struct buffer *stat, const char *letters)
{
    const char *name_end = strrchr((char *)stat->items, ')');
    return name_end && name_end[1] && name_end[2] && strchr(letters, name_end[2]);
}

bool outside_is_stopped(const struct process *process)
{
    WEFT_SCOPED(buffer_fini) struct buffer text = procfs_read(process->pid, "stat");
    return has_state(&text, "Tt");
}

bool outside_is_awake(const struct stream *stream)
{
    WEFT_SCOPED(buffer_fini) struct buffer text = thread_file(stream, "stat");
    return has_state(&text, "RDTt");
}

struct step {
    uint64_t pc;
    const struct module *module; // NULL in the agent, and in code with no file
};

struct steps { // innermost first; all but the first are return addresses
    struct step items[MOST_STEPS];
    size_t count;
    size_t unbroken; // so many come before the first that could not be unwound
};

// The return address of the innermost traced call that lies above `sp`, as a frame.
static bool bridge(struct process *process, const struct frames *open, uint64_t sp,
                   struct frame_registers *frame)
{
    for (size_t i = open ? open->count : 0; i-- > 1;) {
        uint64_t slot = open->items[i].sp;
        if (!(slot & 1) && slot >= sp) {
            *frame = (struct frame_registers){.sp = slot + sizeof slot};
            return outside_read(process, slot, &frame->pc, sizeof frame->pc);
        }
    }
    return false;
}

static void walk(struct monitor *monitor, struct process *process, struct trail_start start,
                 struct steps *steps)
{
    static uint8_t bytes[STACK_PAGES * SESSION_PAGE_BYTES];
    struct frame_registers frame = start.registers;
    struct stack_copy stack = {frame.sp, read_pages(process, frame.sp, bytes, sizeof bytes), bytes};
    if (start.top) {
        memcpy(bytes, start.top->bytes, start.top->size);
        stack.size = stack.size > start.top->size ? stack.size : start.top->size;
    }
    steps->count = 0;
    steps->unbroken = SIZE_MAX;
    if (!frame.pc) {
        steps->items[steps->count++] = (struct step){0};
        if (!outside_read(process, frame.sp, &frame.pc, sizeof frame.pc) &&
            !bridge(process, start.open, frame.sp, &frame))
            return;
        frame.sp += frame.sp == start.registers.sp ? sizeof frame.pc : 0;
    }
    while (steps->count < MOST_STEPS) {
        uint64_t pc = steps->count ? sample_true_return(process, frame.pc) : frame.pc;
        uint64_t inside = pc - (steps->count > 0);
        const struct module *module = modules_find_sampled(monitor, process, inside);
        struct binary *agent = module ? NULL : sample_agent_at(monitor, process, inside);
        steps->items[steps->count++] = (struct step){pc, module};
        enum caller_step step =
            module ? binary_find_caller(module->file->binary, inside - module->bias, &stack, &frame)
            : agent ? binary_find_caller(agent, inside - process->agent.bias, &stack, &frame)
                    : CALLER_UNKNOWN;
        if (step == CALLER_UNKNOWN && steps->unbroken == SIZE_MAX)
            steps->unbroken = steps->count;
        if (step == CALLER_NONE ||
            (step == CALLER_UNKNOWN && !bridge(process, start.open, frame.sp, &frame)))
            return;
    }
}

static bool is_runtime(struct monitor *monitor, const struct module *module)
{
    if (!module)
        return true;
    uint64_t known = map_get(&monitor->stances.runtimes, (uintptr_t)module->file);
    if (!known) {
        known = 1 + choice_is_runtime(binary_info(module->file->binary));
        map_put(&monitor->stances.runtimes, (uintptr_t)module->file, known);
    }
    return known - 1;
}

#define is_library(module, ...) \
    ((module) && NAME_HAS(binary_info((module)->file->binary)->name, __VA_ARGS__))

static bool read_for_callee(const void *process, uint64_t address, void *out, size_t size)
{
    return outside_read(process, address, out, size);
}

// Libraries know one function by many names, such as ___pthread_join and PMPI_Recv.
static bool name_function(const struct module *module, uint64_t address, char *out)
{
    struct binary *binary = module ? module->file->binary : NULL;
    ptrdiff_t index = binary ? binary_function_at(binary, address - module->bias) : -1;
    char name[BINARY_NAME_MAX];
    if (index < 0)
        return false;
    binary_function_name(binary, (size_t)index, name);
    const char *at = name;
    for (size_t before = SIZE_MAX; before != (size_t)(at - name) && strncmp(at, "__kmp", 5) != 0;) {
        before = (size_t)(at - name);
        at += *at == '_' || !strncmp(at, "PMPI_", 5) || !strncmp(at, "pmpi_", 5);
        at += !strncmp(at, "GI_", 3) ? 3 : !strncmp(at, "libc_", 5) && !strchr(at, '+') ? 5 : 0;
    }
    snprintf(out, TRAIL_NAME_BYTES, "%.*s", (int)strcspn(at, "@"), at);
    return true;
}

// What the frame `caller` called.
static void name_call(struct monitor *monitor, struct process *process, const struct steps *steps,
                      size_t caller, char *out)
{
    uint64_t callee =
        caller < steps->count ? cpu_callee(read_for_callee, process, steps->items[caller].pc) : 0;
    if (callee && name_function(modules_find_sampled(monitor, process, callee), callee, out))
        return;
    while (caller-- &&
           !name_function(steps->items[caller].module, steps->items[caller].pc - (caller > 0), out))
        continue;
}

static uint32_t frame_of(struct monitor *monitor, uint32_t parent, uint32_t site)
{
    struct map *frames = &monitor->stances.frames;
    if (frames->count >= MOST_FRAMES && !map_get(frames, (uint64_t)parent << 32 | site))
        parent = 0;
    uint64_t key = (uint64_t)parent << 32 | site;
    if (!map_get(frames, key))
        map_put(frames, key,
                defs_add(&monitor->defs, DEFS_FRAME, &(struct def_frame){parent, site, ""}));
    return (uint32_t)map_get(frames, key);
}

// Without optimisation, a library's inline functions have frames in the program.
static bool is_plumbing(const struct monitor *monitor, uint32_t site)
{
    const char *name = monitor->defs.sites.items[site].function;
    return !site || task_names_is_library(name) || !strncmp(name, "__gthread_", 10) ||
           !strcmp(name, "_start");
}

static uint32_t frame_of_sites(struct monitor *monitor, const uint32_t *sites, size_t count)
{
    uint32_t frame = 0;
    while (count--)
        frame = frame_of(monitor, frame, sites[count]);
    return frame;
}

void trail_follow(struct monitor *monitor, struct process *process, struct trail_start start,
                  struct trail *out)
{
    struct steps steps;
    walk(monitor, process, start, &steps);
    *out = (struct trail){.sp = start.registers.sp};
    uint32_t sites[TRAIL_FRAMES] = {start.site};
    size_t count = start.site != 0, first_own = steps.count, first_foreign = 0;
    size_t inside = 0; // a communication runtime uses other libraries, which are not the program's
    for (size_t i = 0; i < steps.count; i++)
        inside =
            is_library(steps.items[i].module, "libmpi.", "libmpich.", "liboshmem.") ? i : inside;
    for (size_t i = 0; i < steps.count; i++) {
        const struct step *step = &steps.items[i];
        if (!first_foreign && step->module && step->module != steps.items[0].module)
            first_foreign = i;
        *(first_own < i ? &out->in_team : &out->in_openmp) |=
            is_library(step->module, "libgomp", "libomp.", "libiomp");
        if (i < inside || is_runtime(monitor, step->module))
            continue;
        first_own = i < first_own ? i : first_own;
        uint32_t site = names_call_site(monitor, process, step->pc + !i);
        if (count < TRAIL_FRAMES && !is_plumbing(monitor, site))
            sites[count++] = site;
    }
    out->frame = frame_of_sites(monitor, sites, count);
    out->is_cut = steps.unbroken <= first_own;
    if (out->is_cut) // what lies beyond was not called from there
        first_own = steps.count = steps.unbroken;
    first_foreign = first_foreign < steps.count ? first_foreign : 0;
    if (!start.names_calls || !first_own)
        return;
    name_call(monitor, process, &steps, first_foreign ? first_foreign : first_own, out->inmost);
    if (first_own < steps.count)
        name_call(monitor, process, &steps, first_own, out->call);
    else
        memcpy(out->call, out->inmost, sizeof out->call);
}

uint32_t trail_of_regions(struct monitor *monitor, const struct frames *open, uint32_t site)
{
    uint32_t sites[TRAIL_FRAMES] = {site};
    size_t count = site != 0;
    const struct def_site *all = monitor->defs.sites.items;
    for (size_t i = open->count; i-- > 1 && count < TRAIL_FRAMES;) {
        const struct def_region *region = &monitor->defs.regions.items[open->items[i].region];
        bool is_repeat = count == 1 && site && all[site].function == all[region->site].function;
        if (region->role == ROLE_FUNCTION && !is_repeat &&
            !is_plumbing(monitor, (uint32_t)region->site))
            sites[count++] = (uint32_t)region->site;
    }
    return frame_of_sites(monitor, sites, count);
}
