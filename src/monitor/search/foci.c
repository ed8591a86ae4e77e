#include "monitor/search/state.h"

#include "format/traffic.h"
#include "monitor/names.h"
#include "monitor/planner.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#define MOST_NAMED (1u << 16)
#define MOST_DESCRIPTORS (1u << 16)

enum cause foci_cause_of_group(uint64_t group)
{
    static const uint8_t causes[GROUP_LIMIT] = {
        [GROUP_MUTEX] = CAUSE_LOCK,          [GROUP_MUTEX_WAIT] = CAUSE_LOCK,
        [GROUP_MUTEX_TIMED] = CAUSE_LOCK,    [GROUP_RWLOCK] = CAUSE_LOCK,
        [GROUP_SPINLOCK] = CAUSE_LOCK,       [GROUP_FUTEX] = CAUSE_LOCK,
        [GROUP_OMP_LOCK] = CAUSE_LOCK,       [GROUP_CONDITION] = CAUSE_CONDITION,
        [GROUP_BARRIER] = CAUSE_BARRIER,     [GROUP_OMP_BARRIER] = CAUSE_BARRIER,
        [GROUP_SEMAPHORE] = CAUSE_SEMAPHORE, [GROUP_READ] = CAUSE_READ,
        [GROUP_WRITE] = CAUSE_WRITE,         [GROUP_FILE] = CAUSE_FILE,
        [GROUP_POLL] = CAUSE_POLL,           [GROUP_SLEEP] = CAUSE_SLEEP,
        [GROUP_MESSAGE] = CAUSE_MESSAGE,     [GROUP_COLLECTIVE] = CAUSE_COLLECTIVE,
        [GROUP_RMA] = CAUSE_ONE_SIDED,
    };
    return causes[group % GROUP_LIMIT];
}

static enum cause cause_of_sync(const struct def_region *region)
{
    enum cause cause = foci_cause_of_group(region->group);
    if (model_communicates(region->model))
        return cause ? cause : CAUSE_COLLECTIVE;
    if (region->role == ROLE_BARRIER)
        return CAUSE_BARRIER;
    if (region->role == ROLE_TASK_WAIT)
        return CAUSE_TASKS;
    // Who waits for a thread or a child to end has handed its work over.
    if (cause == CAUSE_SLEEP || strstr(region->name, "join"))
        return CAUSE_LEFT_OUT;
    if (cause_hypothesis(cause) == HYPOTHESIS_SYNC)
        return cause;
    return region->group == GROUP_NONE ? CAUSE_FUTEX : CAUSE_LOCK;
}

static enum cause cause_of(const struct def_region *region)
{
    if (model_communicates(region->model) && region->group == GROUP_NONE &&
        (strcasestr(region->name, "_init") || strcasestr(region->name, "_finalize")))
        return CAUSE_LEFT_OUT;
    enum cause cause = foci_cause_of_group(region->group);
    switch (region->state) {
    case STATE_SYNC:
        return cause_of_sync(region);
    case STATE_IO:
        return cause_hypothesis(cause) == HYPOTHESIS_IO ? cause : CAUSE_FILE;
    case STATE_SLEEP:
        return CAUSE_SLEEP;
    case STATE_IDLE:
        return CAUSE_IDLE;
    case STATE_TOOL:
        return CAUSE_LEFT_OUT;
    default:
        return CAUSE_RUNNING;
    }
}

static enum cause cause_of_hook(const struct monitor *monitor, struct region_origin origin)
{
    const struct function *functions;
    binary_functions(origin.file->binary, &functions);
    VECTOR_EACH (plan, &origin.file->plans) {
        size_t index = map_get(&(*plan)->request_by_address, functions[origin.function].address);
        const struct stub_request *request = index ? &(*plan)->requests.items[index - 1] : NULL;
        if (request && request->kind == STUB_WRAPPER)
            return foci_cause_of_group(monitor->hooks.items[request->id].group);
    }
    return CAUSE_NONE;
}

struct region_kind *foci_learn(struct monitor *monitor, uint32_t region)
{
    struct foci *foci = &monitor->search->foci;
    vector_extend(&foci->kinds, (size_t)region + 1);
    struct region_kind *kind = &foci->kinds.items[region];
    *kind = (struct region_kind){true, .cause = cause_of(&monitor->defs.regions.items[region])};
    struct region_origin origin = region < monitor->region_origins.count
                                      ? monitor->region_origins.items[region]
                                      : (struct region_origin){0};
    if (origin.file) {
        const struct binary_info *info = binary_info(origin.file->binary);
        uint64_t known = map_get(&foci->runtime_modules, origin.file->def);
        if (!known)
            map_put(&foci->runtime_modules, origin.file->def, known = 1 + choice_is_runtime(info));
        bool is_runtime = known > 1;
        kind->module = origin.file->def;
        kind->hooked = cause_of_hook(monitor, origin);
        kind->is_own = !is_runtime && !kind->hooked;
        kind->is_openmp = is_runtime && strstr(info->name, "omp");
    }
    return kind;
}

uint32_t foci_extend_path(struct monitor *monitor, uint32_t path, uint32_t region)
{
    struct search *search = monitor->search;
    struct region_kind *kind = foci_kind(monitor, region);
    if (!kind->is_own || kind->stamp == search->foci.stamp)
        return path;
    kind->stamp = search->foci.stamp;
    return paths_step(&search->paths, path, region);
}

// Things of one name are one place, as a global lock is in all of a job's processes.
static uint32_t place_named(struct monitor *monitor, const char *kind, const char *name,
                            unsigned line)
{
    struct foci *foci = &monitor->search->foci;
    uint64_t key = XXH3_64bits_withSeed(name, strlen(name), XXH3_64bits(kind, strlen(kind)) + line);
    uint32_t place = (uint32_t)map_get(&foci->by_name, key);
    if (!place && foci->named.count < MOST_NAMED) {
        vector_push(&foci->named, (struct named_place){kind, memory_text(name), line});
        map_put(&foci->by_name, key, place = (uint32_t)foci->named.count);
    }
    return place;
}

static uint32_t place_of_object(struct monitor *monitor, const struct def_object *object)
{
    const char *kind = object_is_lock(object->type)       ? "lock"
                       : object->type == OBJECT_CONDITION ? "condition"
                       : object->type == OBJECT_BARRIER   ? "barrier"
                       : object->type == OBJECT_SEMAPHORE ? "semaphore"
                       : object->type == OBJECT_FUTEX     ? "futex"
                                                          : "object";
    if (*object->name)
        return place_named(monitor, kind, object->name, 0);
    char name[64];
    snprintf(name, sizeof name, "0x%" PRIx64, object->address);
    if (monitor->measured_count > 1)
        snprintf(name + strlen(name), sizeof name - strlen(name), " of pid %" PRIu64,
                 monitor->defs.processes.items[object->process].pid);
    return object->address ? place_named(monitor, kind, name, 0) : 0;
}

static uint32_t place_made_at(struct monitor *monitor, const char *kind, const char *name,
                              uint64_t id, uint64_t site)
{
    if (*name)
        return place_named(monitor, kind, name, 0);
    WEFT_SCOPED(memory_drop)
    char *label = memory_printf("#%" PRIu64 "%s%s", id, site ? " from " : "",
                                monitor->defs.sites.items[site].function);
    return place_named(monitor, kind, label, 0);
}

static uint32_t find_thing(struct monitor *monitor, enum thing thing, uint64_t id)
{
    const struct defs *defs = &monitor->defs;
    if (thing == THING_OBJECT)
        return place_of_object(monitor, &defs->objects.items[id]);
    if (thing == THING_FILE)
        return place_named(monitor, "file", defs->texts.items[id].text, 0);
    if (thing == THING_WINDOW)
        return place_made_at(monitor, "window", defs->windows.items[id].name, id,
                             defs->windows.items[id].site);
    const struct def_communicator *row = &defs->communicators.items[id];
    return place_made_at(monitor, "communicator",
                         !*row->name && row->kind == COMMUNICATOR_WORLD ? "world" : row->name, id,
                         row->site);
}

uint32_t foci_thing(struct monitor *monitor, enum thing thing, uint64_t id)
{
    struct map *known = &monitor->search->foci.by_thing;
    // A communicator or a window may be named after its first use, and is then another place.
    const char *name = thing == THING_COMMUNICATOR ? monitor->defs.communicators.items[id].name
                       : thing == THING_WINDOW     ? monitor->defs.windows.items[id].name
                                                   : "";
    uint64_t key = id << 3 | thing << 1 | (*name != '\0'), found = id ? map_get(known, key) : 1;
    if (!found)
        map_put(known, key, found = 1 + (uint64_t)find_thing(monitor, thing, id));
    return (uint32_t)(found - 1);
}

// The call was made a while ago, so the file is believed only if the number meant the same before.
uint32_t foci_descriptor(struct monitor *monitor, const struct stream *stream, uint32_t number)
{
    struct foci *foci = &monitor->search->foci;
    uint64_t key = (uint64_t)stream->process->serial << 32 | number;
    uint64_t before = map_get(&foci->descriptors, key);
    uint64_t slice = monitor->search->consultant.slice + UINT64_C(1);
    if (before >> 32 == slice)
        return before & OBJECT_IS_DESCRIPTOR ? 0 : (uint32_t)before;
    char path[64], name[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%d/task/%u/fd/%u", stream->process->pid, stream->tid,
             number);
    ssize_t length = readlink(path, name, sizeof name - 1);
    name[length > 0 ? length : 0] = '\0';
    uint32_t place = *name ? place_named(monitor, "file", name, 0) : 0;
    bool is_steady = place == ((uint32_t)before & ~OBJECT_IS_DESCRIPTOR);
    if (foci->descriptors.count >= MOST_DESCRIPTORS)
        map_fini(&foci->descriptors);
    map_put(&foci->descriptors, key, slice << 32 | place | (is_steady ? 0 : OBJECT_IS_DESCRIPTOR));
    return is_steady ? place : 0;
}

static struct module_file *file_of_site(const struct monitor *monitor, uint32_t site)
{
    VECTOR_EACH (file, &monitor->files)
        if (site && (*file)->def == monitor->defs.sites.items[site].module)
            return *file;
    return NULL;
}

uint32_t foci_line(void *context, uint32_t site)
{
    struct monitor *monitor = context;
    struct map *known = &monitor->search->foci.lines_by_site;
    uint64_t found = map_get(known, site);
    if (found)
        return (uint32_t)(found - 1);
    const struct module_file *file = file_of_site(monitor, site);
    struct source_line line = {"", 0};
    if (file)
        line = binary_line_at(file->binary, monitor->defs.sites.items[site].address);
    uint32_t place =
        line.line && *line.file ? place_named(monitor, "line", line.file, line.line) : 0;
    map_put(known, site, place + UINT64_C(1));
    return place;
}

static uint64_t find_caller(struct monitor *monitor, uint32_t call_site)
{
    struct module_file *file = file_of_site(monitor, call_site);
    if (!file)
        return 0;
    // A construct's site is the start of its body, and a call's is just past the call.
    uint64_t address = monitor->defs.sites.items[call_site].address;
    const struct function *functions;
    binary_functions(file->binary, &functions);
    ptrdiff_t index = binary_function_at(file->binary, address);
    address -= index < 0 || functions[index].address != address;
    uint32_t function = names_function_at(monitor, file, address);
    if (!foci_kind(monitor, function)->is_own)
        return 0;
    return (uint64_t)function << 32 | names_line_site(monitor, file, address);
}

uint32_t foci_caller(struct monitor *monitor, uint32_t call_site, uint32_t *line_site)
{
    struct map *known = &monitor->search->foci.site_places;
    uint64_t found = map_get(known, call_site);
    if (!found)
        map_put(known, call_site, found = 1 + find_caller(monitor, call_site));
    *line_site = (uint32_t)(found - 1);
    return (uint32_t)((found - 1) >> 32);
}
