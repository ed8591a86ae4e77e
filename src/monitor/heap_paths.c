#include "monitor/heap_paths.h"

#include "monitor/modules.h"
#include "monitor/names.h"

#include <xxhash.h>

#define MAX_FRAMES (1u << 18)
#define MAX_KNOWN_STACKS (1u << 18)

enum code {
    CODE_OF_PROGRAM = 1,
    CODE_OF_RUNTIME, // it works on its caller's behalf
    CODE_OF_NEW,     // operator new, wherever it lies
};
#define CODE_BITS 2

struct caller {
    uint32_t site;
    enum code code;
};

static enum code code_at(const struct process *process, uint64_t address, const char *function)
{
    static const char new_prefix[] = "operator new";
    const struct module *module = modules_find(process, address);
    if (!strncmp(function, new_prefix, strlen(new_prefix)))
        return CODE_OF_NEW;
    bool is_allocator =
        module != process->modules.items && binary_find_symbol(module->file->binary, "calloc");
    return is_allocator || !strcmp(function, "_start") ||
                   choice_is_runtime(binary_info(module->file->binary))
               ? CODE_OF_RUNTIME
               : CODE_OF_PROGRAM;
}

// A compiler may copy a call. Its copies have one exact peak only if they share an account from the
// start, which takes their lines at once. A budget does not pay for that.
static uint32_t first_of_line(struct monitor *monitor, uint32_t id)
{
    if (monitor->options->budget_ppm)
        return id;
    names_find_lines(monitor, UINT64_MAX);
    const struct def_site *site = &monitor->defs.sites.items[id];
    if (!site->line)
        return id;
    uint64_t key =
        XXH3_64bits_withSeed(site->file, strlen(site->file), site->module << 32 | site->line);
    key = XXH3_64bits_withSeed(site->function, strlen(site->function), key);
    if (!map_get(&monitor->heap.paths.lines, key))
        map_put(&monitor->heap.paths.lines, key, id);
    return (uint32_t)map_get(&monitor->heap.paths.lines, key);
}

static struct caller caller_at(struct monitor *monitor, struct process *process, uint64_t address)
{
    uint32_t site = names_call_site(monitor, process, address);
    uint64_t known = map_get(&monitor->heap.paths.sites, site);
    if (site && !known) {
        enum code code = code_at(process, address, monitor->defs.sites.items[site].function);
        known = (uint64_t)first_of_line(monitor, site) << CODE_BITS | code;
        map_put(&monitor->heap.paths.sites, site, known);
    }
    return (struct caller){(uint32_t)(known >> CODE_BITS), known % (1 << CODE_BITS)};
}

static uint32_t frame_of(struct monitor *monitor, uint32_t parent, uint32_t site,
                         const char *callee, bool may_add)
{
    uint64_t key = XXH3_64bits_withSeed(callee, strlen(callee), (uint64_t)parent << 32 | site);
    uint32_t id = (uint32_t)map_get(&monitor->heap.paths.frames, key);
    if (!id && may_add) {
        id = defs_add(&monitor->defs, DEFS_FRAME, &(struct def_frame){parent, site, callee});
        map_put(&monitor->heap.paths.frames, key, id);
    }
    return id;
}

// Drops what lies between two visits to one site. Returns how many are left, outermost first.
static size_t fold_recursion(const struct caller *callers, size_t count, uint32_t *sites)
{
    size_t kept = 0;
    while (count--) {
        size_t at = 0;
        while (at < kept && sites[at] != callers[count].site)
            at++;
        sites[at] = callers[count].site;
        kept = at + 1;
    }
    return kept;
}

static uint32_t add_path(struct monitor *monitor, const struct caller *callers, size_t count,
                         const char *callee, bool is_cut)
{
    uint32_t sites[HEAP_MOST_FRAMES], frame = is_cut ? frame_of(monitor, 0, 0, "", true) : 0;
    bool has_room = monitor->defs.frames.count < MAX_FRAMES;
    count = fold_recursion(callers, count, sites);
    for (size_t i = 0; i < count && (frame || !i); i++)
        frame = frame_of(monitor, frame, sites[i], i + 1 < count ? "" : callee, has_room);
    if (frame || has_room)
        return frame;
    monitor_note(monitor, NOTE_INFO,
                 "allocations' call paths filled their table of %u frames; later ones have only "
                 "their innermost",
                 MAX_FRAMES);
    return frame_of(monitor, frame_of(monitor, 0, 0, "", true), callers->site, callee, true);
}

// The innermost of the program's own calls, or failing that, the innermost outside operator new.
static size_t find_charged(const struct caller *callers, size_t count)
{
    for (enum code code = CODE_OF_PROGRAM; code < CODE_OF_NEW; code++)
        for (size_t i = 0; i < count; i++)
            if (callers[i].code == code)
                return i;
    return 0;
}

static uint32_t look_up(struct monitor *monitor, struct process *process, enum heap_call call,
                        const uint64_t *returns, size_t count)
{
#define CALL(name, text) text,
    static const char *const names[] = {HEAP_CALLS(CALL)};
#undef CALL
    struct caller callers[HEAP_MOST_FRAMES] = {0};
    size_t end = 0;
    for (size_t i = 0; i < count; i++) {
        callers[end] = caller_at(monitor, process, returns[i]);
        end += callers[end].site != 0;
    }
    size_t first = find_charged(callers, end);
    bool is_cut = count == HEAP_MOST_FRAMES;
    // What starts a process, a thread or a context tells nothing.
    while (!is_cut && callers[first].code == CODE_OF_PROGRAM &&
           callers[end - 1].code != CODE_OF_PROGRAM)
        end--;
    const char *callee = !first ? names[call % HEAP_CALL_LIMIT]
                         : callers[first - 1].code == CODE_OF_NEW
                             ? names[HEAP_NEW]
                             : monitor->defs.sites.items[callers[first - 1].site].function;
    return add_path(monitor, callers + first, end ? end - first : 1, callee, is_cut);
}

uint32_t heap_paths_find(struct monitor *monitor, struct process *process, enum heap_call call,
                         const uint64_t *returns, size_t count)
{
    struct known_stacks *known = &process->heap.stacks;
    if (known->module_steps != process->module_steps || known->paths.count >= MAX_KNOWN_STACKS)
        map_fini(&known->paths);
    known->module_steps = process->module_steps;
    uint64_t key = XXH3_64bits_withSeed(returns, count * sizeof *returns, call);
    uint32_t path = (uint32_t)map_get(&known->paths, key);
    if (!path) {
        path = look_up(monitor, process, call, returns, count);
        map_put(&known->paths, key, path);
    }
    return path;
}
