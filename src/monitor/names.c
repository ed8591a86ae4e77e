#include "monitor/names.h"

#include "format/defs_codec.h"
#include "monitor/modules.h"
#include "monitor/planner.h"

#include <stdio.h>
#include <xxhash.h>

#define MAX_OBJECTS 65536
#define TEXT_BYTES 1024
#define WATCHED_UNDER_BUDGET 1000

// One address can be four different sites.
enum site_kind {
    SITE_CALL,        // a return address
    SITE_INSTRUCTION, // where a sample found the thread
    SITE_ENTRY,       // a function's start
    SITE_CONSTRUCT,   // an outlined body's start, named after the function that it came from
};

// A runtime's debug file can take a tenth of a second to open, and its lines help nobody.
bool names_want_debug_info(const struct module_file *file)
{
    return file->first_function || !choice_is_runtime(binary_info(file->binary));
}

static uint32_t add_region(struct monitor *monitor, struct def_region region,
                           struct region_origin origin)
{
    uint32_t id = defs_add(&monitor->defs, DEFS_REGION, &region);
    vector_extend(&monitor->region_origins, id + 1);
    monitor->region_origins.items[id] = origin;
    return id;
}

// `fallback` names the enclosing function of a construct whose body does not.
static uint32_t site_in_file(struct monitor *monitor, struct module_file *file, uint64_t address,
                             enum site_kind kind, const char *fallback)
{
    uint64_t key = address << 2 | kind;
    uint32_t id = map_get(&file->sites, key);
    if (id)
        return id;
    uint64_t inside = address - (kind == SITE_CALL);
    ptrdiff_t function = binary_function_at(file->binary, inside);
    char name[BINARY_NAME_MAX];
    if (function < 0)
        snprintf(name, sizeof name, "%s+0x%lx", binary_info(file->binary)->name, address);
    else if (kind == SITE_ENTRY || !binary_enclosing_name(file->binary, function, name))
        binary_function_name(file->binary, function, name);
    else
        fallback = NULL;

    id = defs_add(&monitor->defs, DEFS_SITE,
                  &(struct def_site){file->def, address, fallback ? fallback : name, NULL, 0});
    map_put(&file->sites, key, id);
    if (names_want_debug_info(file))
        vector_push(
            &monitor->pending_lines,
            (struct pending_line){file, id, kind <= SITE_INSTRUCTION ? -1 : function, inside});
    return id;
}

static uint32_t site_in_process(struct monitor *monitor, struct process *process, uint64_t address,
                                enum site_kind kind, uint64_t caller)
{
    uint64_t key = address << 2 | kind;
    uint32_t id = address ? map_get(&process->sites, key) : 0;
    const struct module *module = address && !id ? modules_find(process, address) : NULL;
    if (!module)
        return id;
    uint32_t call = caller ? site_in_process(monitor, process, caller, SITE_CALL, 0) : 0;
    id = site_in_file(monitor, module->file, address - module->bias, kind,
                      call ? monitor->defs.sites.items[call].function : NULL);
    map_put(&process->sites, key, id);
    return id;
}

uint32_t names_call_site(struct monitor *monitor, struct process *process, uint64_t return_address)
{
    return site_in_process(monitor, process, return_address, SITE_CALL, 0);
}

uint32_t names_entry_site(struct monitor *monitor, struct process *process, uint64_t entry)
{
    return site_in_process(monitor, process, entry, SITE_ENTRY, 0);
}

static uint32_t function_region(struct monitor *monitor, struct module_file *file, uint32_t index)
{
    const struct function *functions;
    binary_functions(file->binary, &functions);
    uint32_t site = site_in_file(monitor, file, functions[index].address, SITE_ENTRY, NULL);
    uint32_t region = map_get(&monitor->regions_by_entry, site);
    if (!region) {
        const char *symbol = functions[index].symbol;
        region = add_region(
            monitor,
            (struct def_region){monitor->defs.sites.items[site].function, site, ROLE_FUNCTION,
                                MODEL_PROGRAM, STATE_RUNNING,
                                symbol ? XXH32(symbol, strlen(symbol), 0) : 0, .group = GROUP_NONE},
            (struct region_origin){
                .file = file,
                .function = index,
                .is_library = task_names_is_library(monitor->defs.sites.items[site].function)});
        map_put(&monitor->regions_by_entry, site, region);
    }
    return region;
}

uint32_t names_function(struct monitor *monitor, uint32_t raw_id)
{
    if (!raw_id || raw_id >= monitor->function_regions.count)
        return 0;
    uint32_t *region = &monitor->function_regions.items[raw_id];
    if (*region)
        return *region;
    struct module_file *file = NULL;
    VECTOR_EACH (each, &monitor->files)
        if ((*each)->first_function && (*each)->first_function <= raw_id &&
            (!file || (*each)->first_function > file->first_function))
            file = *each;
    if (!file)
        return 0;

    *region = function_region(monitor, file, raw_id - file->first_function);
    return *region;
}

uint32_t names_function_at(struct monitor *monitor, struct module_file *file, uint64_t address)
{
    uint32_t region = map_get(&file->region_at, address);
    ptrdiff_t index = region ? -1 : binary_function_at(file->binary, address);
    if (index >= 0) {
        region = function_region(monitor, file, index);
        map_put(&file->region_at, address, region);
    }
    return region;
}

uint32_t names_line_site(struct monitor *monitor, struct module_file *file, uint64_t address)
{
    if (!file->lines_known)
        file->has_lines = names_want_debug_info(file) && binary_sources(file->binary).lines;
    file->lines_known = true;
    return file->has_lines ? site_in_file(monitor, file, address, SITE_INSTRUCTION, NULL) : 0;
}

uint32_t names_instruction_site(struct monitor *monitor, struct module_file *file, uint64_t address)
{
    return site_in_file(monitor, file, address, SITE_INSTRUCTION, NULL);
}

uint32_t names_text(struct monitor *monitor, uint64_t text_id)
{
    if (!text_id || text_id >= SESSION_TEXT_BYTES)
        return 0;
    uint32_t id = map_get(&monitor->texts, text_id);
    if (!id) {
        char text[TEXT_BYTES] = "";
        size_t room = SESSION_TEXT_BYTES - text_id;
        memcpy(text, &monitor->shared.session->texts[text_id],
               room < sizeof text ? room : sizeof text - 1);
        id = defs_add(&monitor->defs, DEFS_TEXT, &(struct def_text){text});
        map_put(&monitor->texts, text_id, id);
    }
    return id;
}

uint32_t names_api(struct monitor *monitor, struct process *process, uint32_t api, uint64_t site,
                   uint64_t body)
{
    if (api >= monitor->apis.count)
        return 0;
    const struct api *row = &monitor->apis.items[api];
    uint32_t detail = 0;
    if (row->naming == API_NAMED)
        detail = names_text(monitor, site);
    else if (row->naming == API_SITED)
        detail = body ? site_in_process(monitor, process, body, SITE_CONSTRUCT, site)
                      : names_call_site(monitor, process, site);

    uint64_t key = (uint64_t)api << 32 | detail;
    uint32_t id = map_get(&monitor->api_regions, key);
    if (!id) {
        bool named = row->naming == API_NAMED;
        const char *name = named && detail ? monitor->defs.texts.items[detail].text : row->name;
        id = add_region(monitor,
                        (struct def_region){name, named ? 0 : detail, row->role, row->model,
                                            row->state, 0, .group = row->group},
                        (struct region_origin){0});
        map_put(&monitor->api_regions, key, id);
    }
    return id;
}

uint32_t names_pause(struct monitor *monitor)
{
    if (!monitor->pause_region)
        monitor->pause_region = add_region(monitor,
                                           (struct def_region){"weft", 0, ROLE_PSEUDO, MODEL_TOOL,
                                                               STATE_TOOL, 0, .group = GROUP_NONE},
                                           (struct region_origin){0});
    return monitor->pause_region;
}

// Compilers keep the lock of critical(NAME) in a variable with this prefix. Clang adds ".var".
static void name_critical(char name[BINARY_NAME_MAX], uint64_t address)
{
    static const char prefix[] = ".gomp_critical_user_";
    if (address && strncmp(name, prefix, strlen(prefix)) != 0)
        return;
    const char *given = address ? name + strlen(prefix) : "";
    size_t length = strcspn(given, ".");
    memmove(name, given, length);
    snprintf(name + length, BINARY_NAME_MAX - length, "%s", length ? "" : "(unnamed)");
}

uint32_t names_object(struct monitor *monitor, struct process *process, uint64_t raw)
{
    uint32_t id = map_get(&process->objects, raw);
    uint64_t type = raw >> RAW_WORD_BITS, address = raw & RAW_WORD_MASK;
    if (id || type == OBJECT_NONE || type >= OBJECT_LIMIT)
        return id;
    const struct module *module = modules_find(process, address);
    // A global is always told apart: there are only so many, and they have names.
    if (address && !module && monitor->defs.objects.count > MAX_OBJECTS) {
        monitor_note(monitor, NOTE_INFO,
                     "the run used more than %d locks and the like; later ones on the heap are "
                     "added up by type",
                     MAX_OBJECTS);
        return names_object(monitor, process, raw_object(type, 0));
    }
    char name[BINARY_NAME_MAX];
    if (!module || !binary_variable_name(module->file->binary, address - module->bias,
                                         names_want_debug_info(module->file), name))
        name[0] = '\0';
    if (type == OBJECT_CRITICAL)
        name_critical(name, address);
    id = defs_add(&monitor->defs, DEFS_OBJECT,
                  &(struct def_object){process->def, type, address, name});
    map_put(&process->objects, raw, id);
    return id;
}

static void list_name(struct buffer *list, const char *name)
{
    if (list->count + strlen(name) + 1 >= DEFS_MAX_STRING_BYTES || strchr(name, '\n'))
        return;
    buffer_append(list, name, strlen(name));
    vector_push(list, '\n');
}

static void store_list(struct monitor *monitor, struct buffer *list)
{
    vector_push(list, 0);
    if (list->count > 1)
        defs_add(&monitor->defs, DEFS_WATCHED, &(struct def_watched){(char *)list->items});
    list->count = 0;
}

void names_list_watched(struct monitor *monitor)
{
    WEFT_SCOPED(buffer_fini) struct buffer list = {0};
    // A runtime that was never called may have had no hooks, as when it is stripped.
    uint32_t models = 1u << MODEL_POSIX | 1u << MODEL_PTHREAD;
    VECTOR_EACH (region, &monitor->defs.regions)
        models |= 1u << region->model;
    VECTOR_EACH (api, &monitor->apis)
        if (api->naming != API_NAMED && api->model < MODEL_LIMIT && models >> api->model & 1)
            list_name(&list, api->name);
    store_list(monitor, &list);
    size_t left = monitor->options->budget_ppm ? WATCHED_UNDER_BUDGET : SIZE_MAX;
    VECTOR_EACH (each, &monitor->files) {
        struct module_file *file = *each;
        VECTOR_EACH (plan, &file->plans)
            VECTOR_EACH (request, &(*plan)->requests) {
                if (request->kind != STUB_PROBE || request->refusal || !left)
                    continue;
                char name[BINARY_NAME_MAX];
                binary_function_name(file->binary, request->id - file->first_function, name);
                list_name(&list, name);
                left--;
            }
        store_list(monitor, &list);
    }
}

void names_find_lines(struct monitor *monitor, uint64_t deadline_ns)
{
    while (monitor->pending_lines.count && clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
        struct pending_line pending = monitor->pending_lines.items[--monitor->pending_lines.count];
        struct binary *binary = pending.file->binary;
        struct source_line found = pending.function < 0
                                       ? binary_line_at(binary, pending.address)
                                       : binary_function_line(binary, pending.function);
        if (!found.file || !*found.file)
            continue;
        struct def_site *site = &monitor->defs.sites.items[pending.site];
        site->file = defs_string(&monitor->defs, found.file);
        site->line = found.line;
        defs_touch(&monitor->defs, DEFS_SITE, pending.site);
        task_names_add_line(monitor, pending.site);
    }
}
