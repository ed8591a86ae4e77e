#include "monitor/planner.h"

#include "binary/slow_path.h"
#include "monitor/names.h"

#include <fnmatch.h>
#include <xxhash.h>

static bool add_request(struct module_plan *plan, uint64_t address, enum stub_kind kind,
                        uint32_t id)
{
    if (map_get(&plan->request_by_address, address))
        return false;
    vector_push(&plan->requests, (struct stub_request){.address = address, .kind = kind, .id = id});
    map_put(&plan->request_by_address, address, plan->requests.count);
    return true;
}

static uint64_t find_hooked(struct binary *binary, const struct hook *hook)
{
    const char *symbol = hook->symbol, *star = strchr(symbol, '*');
    if (!star)
        return binary_find_symbol(binary, symbol);
    const struct function *functions;
    size_t count = binary_functions(binary, &functions);
    for (size_t i = 0, matches = 0; i < count; i++)
        if (functions[i].symbol && !strncmp(functions[i].symbol, symbol, (size_t)(star - symbol)) &&
            !fnmatch(symbol, functions[i].symbol, 0) && matches++ == hook->passed_over)
            return functions[i].address;
    return 0;
}

static void request_hooks(const struct monitor *monitor, struct binary *binary,
                          struct module_plan *plan, uint32_t runtime)
{
    vector_push(&plan->bindings, (struct binding){.is_runtime = true, .row = runtime});
    for (uint32_t row = 0; row < monitor->hooks.count; row++) {
        const struct hook *hook = &monitor->hooks.items[row];
        if (hook->kind == HOOK_ORDER ||
            strcmp(hook->runtime, monitor->runtimes.items[runtime].name) != 0 ||
            (hook->for_counters && !monitor->options->counters.count) ||
            (plan->key.measured && hook->only_launchers) ||
            !(plan->key.measured || hook->in_launchers || hook->kind == HOOK_IMPORT))
            continue;
        uint64_t address = find_hooked(binary, hook);
        if (strcmp(hook->symbol, MUTEX_WAIT_SYMBOL) == 0) // only a budget takes the others out
            address = monitor->options->budget_ppm ? slow_path_of_mutex(binary, &plan->caller) : 0;
        if (hook->kind == HOOK_IMPORT)
            vector_push(&plan->bindings, (struct binding){.row = row, .address = address});
        else if (address)
            add_request(plan, address, hook->kind == HOOK_WRAPPER ? STUB_WRAPPER : STUB_WATCHER,
                        row);
    }
}

// A hook of the order takes its function's patch over, so that it is no group's lever.
static void request_order_hooks(const struct monitor *monitor, struct binary *binary,
                                struct module_plan *plan, uint32_t runtime)
{
    for (uint32_t row = 0; row < monitor->hooks.count; row++) {
        const struct hook *hook = &monitor->hooks.items[row];
        uint64_t address = hook->kind == HOOK_ORDER &&
                                   !strcmp(hook->runtime, monitor->runtimes.items[runtime].name)
                               ? find_hooked(binary, hook)
                               : 0;
        if (!address || add_request(plan, address, STUB_WRAPPER, row))
            continue;
        struct stub_request *request =
            &plan->requests.items[map_get(&plan->request_by_address, address) - 1];
        if (monitor->hooks.items[request->id].kind == HOOK_ORDER)
            continue;
        map_put(&plan->displaced, address, request->id + (uint64_t)1);
        *request = (struct stub_request){.address = address, .kind = STUB_WRAPPER, .id = row};
    }
}

static void request_probes(struct monitor *monitor, struct module_file *file,
                           struct module_plan *plan)
{
    WEFT_SCOPED(memory_drop)
    bool *chosen = choice_select(&monitor->options->choice, file->binary, plan->key.by_default);
    if (!chosen)
        return;
    const struct function *functions;
    size_t count = binary_functions(file->binary, &functions);
    if (!file->first_function) {
        size_t first = monitor->function_regions.count ? monitor->function_regions.count : 1;
        if (first + count > RAW_ID_MASK) {
            monitor_note(
                monitor, NOTE_MISSING,
                "the run loaded more than 16 million functions; later ones were not probed");
            return;
        }
        file->first_function = first;
        vector_extend(&monitor->function_regions, first + count);
    }
    vector_reserve(&plan->requests, plan->requests.count + count);
    map_reserve(&plan->request_by_address, plan->requests.count + count);
    // A hook comes first: its adapter reports the call.
    for (size_t i = 0; i < count; i++)
        if (chosen[i])
            add_request(plan, functions[i].address, STUB_PROBE, file->first_function + i);
}

static void record_probes(struct monitor *monitor, struct module_file *file,
                          const struct module_plan *plan)
{
    struct def_module *row = &monitor->defs.modules.items[file->def];
    if (row->selected) // another plan has chosen the same ones
        return;
    VECTOR_EACH (request, &plan->requests) {
        if (request->kind != STUB_PROBE)
            continue;
        row->selected++;
        row->probed += !request->refusal;
        if (request->refusal) {
            char name[BINARY_NAME_MAX];
            binary_function_name(file->binary, request->id - file->first_function, name);
            defs_add(&monitor->defs, DEFS_SKIPPED,
                     &(struct def_skipped){file->def, request->address, name, request->refusal});
        }
    }
    if (row->selected) {
        const struct function *functions;
        row->functions = binary_functions(file->binary, &functions);
        defs_touch(&monitor->defs, DEFS_MODULE, file->def);
    }
}

// A region of this group tells the report that the hook was there, even if it never ran.
static void define_slow_path(struct monitor *monitor)
{
    for (uint32_t api = 0; api < monitor->apis.count; api++)
        if (monitor->apis.items[api].group == GROUP_MUTEX_WAIT &&
            monitor->apis.items[api].naming == API_PLAIN)
            names_api(monitor, NULL, api, 0, 0);
}

static void add_bindings(const struct monitor *monitor, struct module_plan *plan,
                         const struct stub_request *request)
{
    uint32_t other = (uint32_t)map_get(&plan->displaced, request->address);
    struct binding binding = {
        .row = other - 1, .slot = request->slot, .address = request->body, .caller = plan->caller};
    if (other && monitor->hooks.items[other - 1].kind == HOOK_WRAPPER)
        vector_push(&plan->bindings, binding);
    binding.row = request->id;
    binding.other = other;
    vector_push(&plan->bindings, binding);
}

static void bind_wrappers(struct monitor *monitor, const struct module_file *file,
                          struct module_plan *plan)
{
    VECTOR_EACH (request, &plan->requests) {
        if (request->kind == STUB_PROBE)
            continue;
        if (!request->refusal && monitor->hooks.items[request->id].group == GROUP_MUTEX_WAIT)
            define_slow_path(monitor);
        if (request->refusal)
            monitor_note(monitor, NOTE_MISSING, "%s in %s could not be hooked: %s",
                         monitor->hooks.items[request->id].symbol, binary_info(file->binary)->name,
                         request->refusal);
        else if (request->kind == STUB_WRAPPER)
            add_bindings(monitor, plan, request);
    }
}

// Only address space, until a cell is made. A function may need three, and skip a place.
static uint32_t room_for_cells(size_t requests)
{
    size_t cells = 4 * requests + 4 < RING_COUNTERS ? 4 * requests + 4 : RING_COUNTERS;
    return (cells * CELL_BYTES + SESSION_PAGE_BYTES - 1) & -(size_t)SESSION_PAGE_BYTES;
}

struct module_plan *planner_plan(struct monitor *monitor, struct module_file *file,
                                 struct plan_key key)
{
    VECTOR_EACH (known, &file->plans) {
        struct plan_key other = (*known)->key;
        if (other.runtimes == key.runtimes && other.measured == key.measured &&
            other.by_default == key.by_default)
            return *known;
    }
    struct module_plan *plan = NEW(struct module_plan);
    plan->key = key;
    vector_push(&file->plans, plan);
    for (uint32_t runtime = 0; runtime < monitor->runtimes.count; runtime++)
        if (key.runtimes >> runtime & 1)
            request_hooks(monitor, file->binary, plan, runtime);
    for (uint32_t runtime = 0; runtime < monitor->runtimes.count; runtime++)
        if (key.runtimes >> runtime & 1 && key.measured && monitor->options->order.mode)
            request_order_hooks(monitor, file->binary, plan, runtime);
    if (key.measured)
        request_probes(monitor, file, plan);
    if (plan->requests.count) {
        plan->plan = plan_new(file->binary, plan->requests.items, plan->requests.count);
        bind_wrappers(monitor, file, plan);
        if (key.measured && monitor->options->budget_ppm)
            plan->cells_bytes = room_for_cells(plan->requests.count);
        if (key.measured)
            record_probes(monitor, file, plan);
    }
    return plan;
}

void planner_describe(const struct module_plan *plan, struct load_reply *reply)
{
    struct plan_shape shape = plan->plan ? plan_shape(plan->plan) : (struct plan_shape){0};
    reply->image_bytes = shape.image_bytes;
    reply->rows_offset = shape.rows_offset;
    reply->row_count = shape.row_count;
    reply->pokes_offset =
        (shape.image_bytes + SESSION_PAGE_BYTES - 1) & -(size_t)SESSION_PAGE_BYTES;
    reply->poke_count = shape.poke_count;
    reply->bindings_offset = reply->pokes_offset + shape.poke_count * sizeof(struct poke);
    reply->cells_bytes = plan->cells_bytes;
    reply->binding_count = plan->bindings.count;
    reply->parcel_bytes = reply->bindings_offset + plan->bindings.count * sizeof(struct binding);
}

void planner_pack(const struct monitor *monitor, const struct module_plan *plan,
                  struct plan_place place, uint8_t *parcel)
{
    struct load_reply layout;
    planner_describe(plan, &layout);
    memset(parcel + layout.image_bytes, 0, layout.pokes_offset - layout.image_bytes);
    if (plan->plan)
        plan_place(plan->plan, place, parcel, (struct poke *)(parcel + layout.pokes_offset));
    struct binding *out = (struct binding *)(parcel + layout.bindings_offset);
    VECTOR_EACH (binding, &plan->bindings) {
        *out = *binding;
        if (!binding->is_runtime && monitor->hooks.items[binding->row].kind != HOOK_IMPORT)
            out->address += place.image;
        else if (binding->address)
            out->address += place.bias;
        out->caller.start += place.bias;
        out->caller.end += place.bias;
        out++;
    }
}

uint64_t planner_hash(const struct monitor *monitor, struct module_plan *plan)
{
    if (plan->hash || !plan->plan)
        return plan->hash;
    struct load_reply layout;
    planner_describe(plan, &layout);
    WEFT_SCOPED(memory_drop) uint8_t *parcel = memory_zeroed(layout.parcel_bytes, 1);
    planner_pack(monitor, plan, (struct plan_place){0}, parcel);
    uint64_t hash = XXH3_64bits_withSeed(parcel, layout.bindings_offset, plan->cells_bytes);
    VECTOR_EACH (binding, &plan->bindings)
        hash = XXH3_64bits_withSeed(&binding->row, sizeof binding->row, hash);
    return plan->hash = hash | 1;
}
