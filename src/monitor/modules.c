#include "monitor/modules.h"

#include "monitor/files.h"
#include "monitor/order/order.h"
#include "monitor/planner.h"
#include "monitor/runtimes.h"

// A child asks about its parent's modules straight after the fork, so few unloads can intervene.
#define UNLOADED_KEPT_STEPS 256

static bool is_loaded(const struct module *module)
{
    return !module->unloaded_at_step;
}

static struct module *module_in_slot(const struct process *process, uint32_t slot)
{
    VECTOR_EACH (module, &process->modules)
        if (module->slot == slot && is_loaded(module))
            return module;
    return NULL;
}

const struct module *modules_find(const struct process *process, uint64_t address)
{
    VECTOR_EACH (module, &process->modules) {
        const struct binary_info *info = module->file ? binary_info(module->file->binary) : NULL;
        if (info && is_loaded(module) && address - module->bias >= info->start &&
            address - module->bias < info->end)
            return module;
    }
    return NULL;
}

static void define_file(struct monitor *monitor, struct module_file *file)
{
    const struct binary_info *info = binary_info(file->binary);
    if (!file->def)
        file->def = defs_add(&monitor->defs, DEFS_MODULE,
                             &(struct def_module){info->path, info->name, info->build_id, 0, 0, 0});
}

static void record_mapping(struct monitor *monitor, const struct process *process,
                           struct module *module)
{
    struct module_file *file = module->file;
    if (!file || !process->def)
        return;
    define_file(monitor, file);
    module->mapping = defs_add(&monitor->defs, DEFS_MAPPING,
                               &(struct def_mapping){process->def, file->def, module->bias,
                                                     clock_ticks(monitor->clock), 0});
}

const struct module *modules_find_sampled(struct monitor *monitor, struct process *process,
                                          uint64_t address)
{
    const struct module *module = modules_find(process, address);
    uint32_t limit = module || !process->channel ? 0 : process->channel->plugin_limit;
    for (uint32_t i = 0; i < limit && i < CHANNEL_PLUGINS; i++) {
        const struct plugin *listed = &process->channel->plugins[i];
        uint64_t end = listed->code_end;
        if (address >= end || address < listed->code_start)
            continue;
        if (!process->plugins)
            process->plugins = memory_zeroed(CHANNEL_PLUGINS, sizeof *process->plugins);
        struct plugin_seen *seen = &process->plugins[i];
        if (seen->code_end != end) {
            char path[sizeof listed->path] = "";
            memcpy(path, listed->path, sizeof path - 1);
            struct load_request request = {
                .tid = process->pid, .bias = listed->bias, .dynamic = address};
            *seen = (struct plugin_seen){
                {files_open(monitor, process, &request, path), .bias = request.bias}, end};
            record_mapping(monitor, process, &seen->module);
        }
        return seen->module.file ? &seen->module : NULL;
    }
    return module;
}

static uint64_t late_runtimes(const struct monitor *monitor, struct module_file *file)
{
    if (!file->late_known)
        file->late_runtimes =
            runtimes_in(file->binary, monitor->runtimes.items, monitor->runtimes.count, true);
    file->late_known = true;
    return file->late_runtimes;
}

// An adapter calls one original, so only the first copy of a runtime is hooked.
static uint64_t claim_runtimes(struct monitor *monitor, const struct process *process,
                               struct module_file *file)
{
    uint64_t taken = 0, found = file->runtimes;
    if (monitor->defs.processes.items[process->def].attached)
        found = late_runtimes(monitor, file);
    VECTOR_EACH (module, &process->modules)
        taken |= is_loaded(module) ? module->runtimes : 0;
    for (size_t i = 0; i < monitor->runtimes.count && process->def; i++) {
        const struct runtime *runtime = &monitor->runtimes.items[i];
        if (found >> i & 1 && runtime->is_unknown)
            monitor_note(monitor, NOTE_MISSING,
                         "%s is a kind or version of %s that Weft was not built for, so calls into "
                         "it were not measured; weft doctor lists those that it knows",
                         binary_info(file->binary)->path, runtime->name);
        else if ((found & taken) >> i & 1 && runtime->opaque)
            monitor_note(monitor, NOTE_MISSING,
                         "%s is a second copy of a runtime; only calls into the first were seen",
                         binary_info(file->binary)->path);
    }
    return found & ~taken;
}

// A launcher's hooks are all in the C library and the loader, so its other files stay unread.
static bool is_worth_reading(const struct process *process, const char *name)
{
    const char *file = basename(name);
    return process->def || !strncmp(file, "libc.", 5) || !strncmp(file, "libc-", 5) ||
           !strncmp(file, "ld-", 3);
}

void modules_load(struct monitor *monitor, struct process *process,
                  const struct load_request *request, const char *name, struct load_reply *reply)
{
    *reply = (struct load_reply){0};
    bool is_known;
    struct module_file *known = attach_file(monitor, process, request, &is_known);
    struct module module = {.file = is_known ? known
                                    : is_worth_reading(process, name)
                                        ? files_open(monitor, process, request, name)
                                        : NULL,
                            .bias = request->bias,
                            .slot = request->slot,
                            .loaded_at_step = ++process->module_steps};
    struct module_file *file = module.file;
    if (file && file->header_count) {
        const struct binary_info *info = binary_info(file->binary);
        const struct module_file *program =
            process->modules.count ? process->modules.items[0].file : NULL;
        record_mapping(monitor, process, &module);
        module.runtimes = claim_runtimes(monitor, process, file);
        bool by_default =
            choice_by_default(info, program ? binary_info(program->binary) : NULL, request->first);
        module.offered = planner_plan(
            monitor, file, (struct plan_key){module.runtimes, process->def != 0, by_default});
        planner_describe(module.offered, reply);
        order_describe_module(monitor, process, file, reply);
        reply->plan_hash = process->is_late ? planner_hash(monitor, module.offered) : 0;
        reply->header_count = file->header_count;
        memcpy(reply->headers, file->headers, sizeof file->headers);
        reply->lacks_unwind_tables =
            file->first_function && binary_lacks_unwind_tables(file->binary);
    }
    vector_push(&process->modules, module);
}

bool modules_plan_ahead(struct monitor *monitor, struct module_file *file,
                        const struct module_file *program, uint64_t *taken)
{
    if (!file->header_count)
        return false;
    define_file(monitor, file);
    uint64_t runtimes = late_runtimes(monitor, file) & ~*taken;
    *taken |= runtimes;
    bool is_program = file == program;
    bool by_default =
        choice_by_default(binary_info(file->binary),
                          program && !is_program ? binary_info(program->binary) : NULL, is_program);
    struct module_plan *plan =
        planner_plan(monitor, file, (struct plan_key){runtimes, true, by_default});
    planner_hash(monitor, plan);
    if (file->first_function)
        binary_lacks_unwind_tables(file->binary);
    return plan->plan;
}

void modules_fetch(const struct monitor *monitor, struct process *process,
                   const struct fetch_request *request, uint8_t data[CHANNEL_DATA_BYTES])
{
    struct module *module = module_in_slot(process, request->slot);
    if (!module || !module->offered)
        return;
    struct buffer *parcel = &process->parcel;
    if (!request->offset) {
        module->plan = module->offered;
        module->image = request->image;
        if (request->is_there)
            return;
        struct plan_place place = {module->bias, module->image};
        struct load_reply shape;
        planner_describe(module->plan, &shape);
        if (shape.parcel_bytes <= CHANNEL_DATA_BYTES) {
            planner_pack(monitor, module->plan, place, data);
            return;
        }
        vector_reserve(parcel, shape.parcel_bytes);
        parcel->count = shape.parcel_bytes;
        planner_pack(monitor, module->plan, place, parcel->items);
    }
    if (request->offset >= parcel->count)
        return;
    size_t left = parcel->count - request->offset;
    memcpy(data, parcel->items + request->offset,
           left < CHANNEL_DATA_BYTES ? left : CHANNEL_DATA_BYTES);
    if (left <= CHANNEL_DATA_BYTES)
        buffer_fini(parcel);
}

void modules_patch_failed(struct monitor *monitor, struct process *process,
                          const struct failure_request *request)
{
    struct module *module = module_in_slot(process, request->slot);
    if (!module || !module->offered)
        return;
    module->plan = module->offered = NULL;
    const char *reason = request->outcome == PATCH_NO_ROOM ? "there was no free memory near it"
                         : request->outcome == PATCH_FORBIDDEN
                             ? "this system does not let a program's code be changed"
                             : "its code in memory differs from the file";
    monitor_note(monitor, NOTE_MISSING, "%s was not probed: %s",
                 binary_info(module->file->binary)->path, reason);
}

void modules_unload(struct monitor *monitor, struct process *process, uint32_t slot)
{
    struct module *module = module_in_slot(process, slot);
    process->module_steps++;
    if (!module)
        return;
    module->unloaded_at_step = process->module_steps;
    if (module->mapping) {
        monitor->defs.mappings.items[module->mapping].end = clock_ticks(monitor->clock);
        defs_touch(&monitor->defs, DEFS_MAPPING, module->mapping);
    }
    map_fini(&process->sites); // its addresses may soon mean something else
    map_fini(&process->summed_calls);
    map_fini(&process->sited_regions);
    levers_forget_module(process, module);
    probes_forget_unloaded(monitor, process, clock_ticks(monitor->clock));

    size_t kept = 0;
    VECTOR_EACH (each, &process->modules)
        if (is_loaded(each) || each->unloaded_at_step + UNLOADED_KEPT_STEPS > process->module_steps)
            process->modules.items[kept++] = *each;
    process->modules.count = kept;
}

void modules_inherit(struct monitor *monitor, struct process *child, const struct process *parent,
                     uint32_t steps)
{
    VECTOR_EACH (module, &parent->modules) {
        if (module->loaded_at_step > steps ||
            (!is_loaded(module) && module->unloaded_at_step <= steps))
            continue;
        vector_push(&child->modules, *module);
        vector_last(&child->modules)->unloaded_at_step = 0;
        record_mapping(monitor, child, vector_last(&child->modules));
    }
    child->module_steps = steps;
}
