// Keeps the table of modules in step with the loader, and installs what the monitor plans for each.
//
// The loader calls _dl_debug_state for debuggers, with its lock held, after it has mapped new
// modules and before any of their code has run. That is the one moment when patching needs no care
// for other threads, and watching it leaves the program as the caller of its own dlopen.
#include "agent/process/modules.h"

#include "agent/adapter.h"
#include "agent/link.h"
#include "agent/order/hook.h"
#include "agent/probe/code.h"
#include "agent/probe/probe.h"
#include "agent/process/door.h"
#include "agent/process/images.h"
#include "agent/process/plugins.h"
#include "agent/process/unwind_table.h"
#include "agent/ring.h"

#include <link.h>
#include <sys/mman.h>

#define MANY_POKES 8
#define CELL_PAGES_BYTES (16 * SYSTEM_PAGE_BYTES)

struct extent {
    uintptr_t start, end;
};

struct module {
    uintptr_t dynamic; // identifies it; zero while the slot is free
    _Atomic uintptr_t code_start, code_end;
    const void *unwind_header;
    struct stub_image stubs;
    struct module_origin origin;
    struct kept_image *kept;
    uint32_t loaded_at_step; // 0 for a plug-in, of which the monitor is not told
    uint32_t plugin;         // its place in the channel
    bool lacks_unwind_tables, still_loaded, lacks_cell;
    bool is_read_only; // all of its code is one mapping that only the agent makes writable
};

#pragma GCC visibility push(hidden)
extern struct runtime __start_weft_runtimes[], __stop_weft_runtimes[];
extern struct hook __start_weft_hooks[];
extern module_handler *const __start_weft_on_module[] __attribute__((weak));
extern module_handler *const __stop_weft_on_module[] __attribute__((weak));
extern const char __ehdr_start[], _etext[];
#pragma GCC visibility pop

static struct module modules[PROCESS_MAX_MODULES];
static _Atomic uint32_t module_limit;
static const struct r_debug_extended *loader;
static bool has_started, has_late_stubs; // only modules that came after the start can go

#define EACH_MODULE(module) \
    for (struct module *module = modules; module < modules + module_limit; module++)

bool address_in_agent(uintptr_t address)
{
    return address >= (uintptr_t)__ehdr_start && address < (uintptr_t)_etext;
}

bool site_is_internal(uintptr_t site)
{
    if (address_in_agent(site))
        return true;
    for (const struct runtime *runtime = __start_weft_runtimes; runtime < __stop_weft_runtimes;
         runtime++)
        if (site - runtime->start < runtime->end - runtime->start)
            return runtime->opaque || runtime == &runtime_loader;
    return false;
}

bool modules_hold_ordinary_code(uintptr_t return_address)
{
    if (address_in_agent(return_address))
        return true;
    EACH_MODULE (module)
        if (return_address >= module->code_start && return_address < module->code_end)
            // A new context "returns" to the very start of a routine, with no call before it.
            return module->lacks_unwind_tables ||
                   unwind_table_covers(module->unwind_header, return_address - 1) ||
                   unwind_table_covers(module->unwind_header, return_address);
    return false;
}

bool modules_hold_only_program(uintptr_t address)
{
    for (const struct runtime *runtime = __start_weft_runtimes; runtime < __stop_weft_runtimes;
         runtime++)
        if (runtime->model && runtime->start == modules->code_start)
            return false;
    return address >= modules->code_start && address < modules->code_end;
}

static const void *own_unwind_header(void)
{
    const Elf64_Ehdr *file = (const void *)__ehdr_start;
    const Elf64_Phdr *parts = (const void *)(__ehdr_start + file->e_phoff);
    for (size_t i = 0; i < file->e_phnum; i++)
        if (parts[i].p_type == PT_GNU_EH_FRAME)
            return __ehdr_start + parts[i].p_vaddr;
    return NULL;
}

const void *modules_unwind_header(uintptr_t address)
{
    EACH_MODULE (module)
        if (address >= module->code_start && address < module->code_end)
            return module->unwind_header;
    return address_in_agent(address) ? own_unwind_header() : NULL;
}

const struct module_origin *modules_find_origin(uintptr_t address)
{
    EACH_MODULE (module)
        if (address >= module->code_start && address < module->code_end)
            return &module->origin;
    return NULL;
}

const struct stub_image *modules_find_stubs(uintptr_t address)
{
    EACH_MODULE (module)
        if (address >= module->stubs.start && address < module->stubs.end)
            return &module->stubs;
    return NULL;
}

// With no bytes, it only tells the monitor where the parcel is.
static bool fetch_parcel(struct channel *channel, uint32_t slot, char *parcel, size_t bytes)
{
    for (size_t offset = 0; !offset || offset < bytes; offset += CHANNEL_DATA_BYTES) {
        channel->request.fetch = (struct fetch_request){slot, (uintptr_t)parcel, offset, !bytes};
        if (!link_ask(channel, REQUEST_FETCH))
            return false;
        size_t left = bytes - offset;
        memcpy(parcel + offset, channel->data,
               left < CHANNEL_DATA_BYTES ? left : CHANNEL_DATA_BYTES);
    }
    return true;
}

static bool fits_its_runtime(const struct hook *hook)
{
    for (const struct runtime *runtime = __start_weft_runtimes; runtime < __stop_weft_runtimes;
         runtime++)
        if (runtime->is_known && !memcmp(runtime->name, hook->runtime, sizeof runtime->name))
            return runtime->is_known();
    return true;
}

static void bind(const struct module *module, uintptr_t *slots, const struct binding *binding)
{
    if (binding->is_runtime) {
        __start_weft_runtimes[binding->row].start = module->code_start;
        __start_weft_runtimes[binding->row].end = module->code_end;
        // In a program that contains the runtime, most calls are the program's own.
        __start_weft_runtimes[binding->row].opaque &= module != modules;
        return;
    }
    struct hook *hook = &__start_weft_hooks[binding->row];
    if (hook->kind == HOOK_ORDER && !fits_its_runtime(hook)) {
        slots[binding->slot] = binding->address;
        return;
    }
    if (hook->kind == HOOK_ORDER) {
        order_bind(hook, (void *)binding->address,
                   binding->other ? &__start_weft_hooks[binding->other - 1] : NULL,
                   &slots[binding->slot]);
        return;
    }
    hook->caller = binding->caller;
    if (hook->real)
        *hook->real = (void *)binding->address;
    if (hook->kind == HOOK_WRAPPER)
        slots[binding->slot] = fits_its_runtime(hook) ? (uintptr_t)hook->handler : binding->address;
}

// An image that is used again stays executable, since a thread may be in it.
static enum patch_outcome fill(struct channel *channel, const struct module *module,
                               const struct load_reply *plan, const struct kept_image *image,
                               bool is_new)
{
    char *parcel = (char *)image->image;
    struct code_opening opening = {0};
    if (is_new)
        SYSCALL(madvise, parcel, image->parcel_end - image->image, MADV_POPULATE_WRITE);
    else if (plan->image_bytes && !code_open(&opening, image->image, plan->rows_offset))
        return PATCH_FORBIDDEN;
    bool fetched = fetch_parcel(channel, module - modules, parcel, is_new ? plan->parcel_bytes : 0);
    const struct binding *bindings = (const void *)(parcel + plan->bindings_offset);
    for (size_t i = 0; fetched && i < plan->binding_count; i++)
        bind(module, (uintptr_t *)parcel, &bindings[i]);
    if (fetched && plan->image_bytes)
        probe_connect((uintptr_t *)parcel);
    code_close(&opening);
    if (!fetched)
        return PATCH_NO_ROOM;
    return is_new &&
                   SYSCALL(mprotect, image->start, image->end - image->start, PROT_READ | PROT_EXEC)
               ? PATCH_FORBIDDEN
               : PATCH_DONE;
}

// During a visit the module's code may be running, so its pokes are left to the monitor.
static enum patch_outcome install(struct channel *channel, const struct load_request *request,
                                  const struct load_reply *plan, struct code_module code,
                                  struct extent all)
{
    struct module *module = &modules[request->slot];
    if (door_take_latecomer(request->dynamic)) {
        agent_note(true, "a library that was loaded just as Weft attached was not probed");
        return PATCH_DONE;
    }
    struct kept_image *earlier = images_find(request, plan->plan_hash);
    struct kept_image *image = earlier ? earlier : images_add(request, plan, all.start, all.end);
    if (!image)
        return PATCH_NO_ROOM;
    enum patch_outcome outcome = fill(channel, module, plan, image, !earlier);
    if (outcome == PATCH_DONE && plan->image_bytes && !link_state.visitor)
        outcome = code_patch(code, (const void *)image->pokes, image->poke_count);
    if (outcome == PATCH_DONE && plan->image_bytes) {
        image->slot = request->slot;
        image->in_use = true;
        module->kept = image;
        module->stubs = (struct stub_image){image->start, image->end,          image->image,
                                            image->image, (void *)image->rows, image->row_count};
    } else if (!earlier) {
        images_remove(image);
    }
    return outcome;
}

// Returns the extent of all its segments.
static struct extent survey_module(struct module *module, struct code_module code)
{
    struct extent all = {UINTPTR_MAX, 0}, text = all;
    for (const Elf64_Phdr *part = code.headers; part < code.headers + code.header_count; part++) {
        uintptr_t low = code.bias + part->p_vaddr, high = low + part->p_memsz;
        if (part->p_type == PT_GNU_EH_FRAME)
            module->unwind_header = (const void *)low;
        if (part->p_type != PT_LOAD)
            continue;
        all = (struct extent){low < all.start ? low : all.start, high};
        if (!(part->p_flags & PF_X))
            continue;
        module->is_read_only = !text.end && !(part->p_flags & PF_W);
        text = (struct extent){low < text.start ? low : text.start, high};
    }
    module->code_start = text.start;
    module->code_end = text.end;
    return all;
}

static void prepare_module(struct channel *channel, const struct load_request *request,
                           const struct load_reply *reply)
{
    struct module *module = &modules[request->slot];
    struct code_module code = {request->bias, reply->headers, reply->header_count};
    module->lacks_unwind_tables = reply->lacks_unwind_tables;
    module->origin = (struct module_origin){request->bias, reply->order_key, reply->order_caller};
    struct extent all = survey_module(module, code);
    has_late_stubs |= has_started && reply->image_bytes;
    for (module_handler *const *handler = __start_weft_on_module;
         link_state.measured && handler < __stop_weft_on_module; handler++)
        (*handler)(code.bias, code.headers, code.header_count);

    enum patch_outcome outcome =
        reply->parcel_bytes ? install(channel, request, reply, code, all) : PATCH_DONE;
    if (outcome != PATCH_DONE) {
        channel->request.failure = (struct failure_request){request->slot, outcome};
        link_ask(channel, REQUEST_PATCH_FAILED);
    }
}

// The new modules that the monitor has yet to hear of. Their names are in the channel already.
struct arrivals {
    struct load_request modules[CHANNEL_LOADS];
    uint32_t count, name_bytes;
};

static void announce(struct channel *channel, struct arrivals *arrivals)
{
    uint32_t count = channel->request.load.count = arrivals->count;
    memcpy(channel->request.load.modules, arrivals->modules, count * sizeof *arrivals->modules);
    arrivals->count = arrivals->name_bytes = 0;
    if (!count || !link_ask(channel, REQUEST_LOAD))
        return;
    for (uint32_t i = 0; i < count && !link_is_gone(); i++)
        if (channel->reply.loads[i].header_count)
            prepare_module(channel, &arrivals->modules[i], &channel->reply.loads[i]);
}

static bool list_plugin(struct channel *channel, struct module *module, const struct link_map *map)
{
    struct code_module code;
    if (!has_started || !plugin_recognise(map, &code))
        return false;
    survey_module(module, code);
    return plugin_list(channel, map, module->code_start, module->code_end, &module->plugin);
}

static void add_module(struct channel *channel, struct arrivals *arrivals,
                       const struct link_map *map, bool first)
{
    struct load_batch *batch = &channel->request.load;
    size_t length = strlen(map->l_name);
    length = length < sizeof batch->names ? length : 0;
    if (arrivals->count == CHANNEL_LOADS || arrivals->name_bytes + length >= sizeof batch->names)
        announce(channel, arrivals);

    struct module *module = modules;
    while (module < modules + module_limit && module->dynamic)
        module++;
    if (module == modules + PROCESS_MAX_MODULES) {
        agent_note(true, "a process loaded more than 4096 libraries; later ones were not probed");
        return;
    }
    uint32_t slot = module - modules;
    *module = (struct module){.dynamic = (uintptr_t)map->l_ld, .still_loaded = true};
    module_limit += slot == module_limit;
    if (list_plugin(channel, module, map))
        return;
    module->loaded_at_step = ++link_state.module_steps;

    arrivals->modules[arrivals->count++] = (struct load_request){
        slot, first, SYSCALL(gettid), map->l_addr, module->dynamic, arrivals->name_bytes};
    ((char *)memcpy(batch->names + arrivals->name_bytes, map->l_name, length))[length] = '\0';
    arrivals->name_bytes += length + 1;
}

static void remove_module(struct channel *channel, struct module *module)
{
    for (struct runtime *runtime = __start_weft_runtimes; runtime < __stop_weft_runtimes; runtime++)
        if (runtime->end && runtime->start == module->code_start)
            runtime->start = runtime->end = 0;
    // The stubs can go too: a thread inside one would be about to run the unmapped module.
    struct kept_image *image = module->kept;
    bool is_plugin = !module->loaded_at_step;
    if (is_plugin)
        channel->plugins[module->plugin].code_end = 0;
    module->code_end = 0;
    *module = (struct module){0};
    if (is_plugin)
        return;
    if (image)
        images_remove(image);
    link_state.module_steps++;
    channel->request.unloaded_slot = module - modules;
    link_ask(channel, REQUEST_UNLOAD);
}

static const struct r_debug_extended *next_namespace(const struct r_debug_extended *space)
{
    return space->base.r_version >= 2 ? space->r_next : NULL;
}

#define EACH_LINK_MAP(map)                                                                    \
    for (const struct r_debug_extended *space = loader; space; space = next_namespace(space)) \
        for (const struct link_map *map = space->base.r_map; map; map = map->l_next)

// The table is mostly in the loader's order, so a search goes on from where the last one ended.
static struct module *find_module(const struct link_map *map)
{
    static uint32_t next;
    for (uint32_t tries = module_limit; tries; tries--) {
        next = next < module_limit ? next : 0;
        if (modules[next++].dynamic == (uintptr_t)map->l_ld)
            return &modules[next - 1];
    }
    return NULL;
}

static void catch_up(struct channel *channel)
{
    EACH_MODULE (module)
        module->still_loaded = false;
    EACH_LINK_MAP (map) {
        struct module *known = find_module(map);
        if (known)
            known->still_loaded = true;
    }
    EACH_MODULE (module)
        if (module->dynamic && !module->still_loaded)
            remove_module(channel, module);
    struct arrivals arrivals = {0};
    bool first = true;
    EACH_LINK_MAP (map)
        if (map->l_ld && !find_module(map) && !address_in_agent(map->l_addr) && !link_is_gone()) {
            add_module(channel, &arrivals, map, first);
            first = false;
        }
    announce(channel, &arrivals);
}

static void follow_loader(void)
{
    bool adding = false, removing = false;
    for (const struct r_debug_extended *space = loader; space; space = next_namespace(space)) {
        adding |= space->base.r_state == RT_ADD;
        removing |= space->base.r_state == RT_DELETE;
    }
    struct channel *channel = link_begin();
    if (!channel)
        return;
    latch_take(&link_state.own->code_lock);
    adding |= door_is_leaving(); // so nothing more is patched
    if (removing && has_late_stubs && !atomic_exchange(&channel->unmapping, 1))
        link_ask(channel, REQUEST_UNMAPPING);
    if (!adding && !removing) {
        catch_up(channel);
        channel->unmapping = 0;
    }
    latch_release(&link_state.own->code_lock);
    link_end();
    if (link_is_gone()) // it closed while this thread held the lock
        modules_disconnect();
}

static void watch_loader(struct call *call)
{
    (void)call;
    if (link_is_closed() || !link_state.measured) // a launcher's hooks are all in the C library
        return;
    uint64_t began = cpu_cycles();
    uint64_t mask = signals_block();
    follow_loader();
    ring_note_pause(began);
    signals_restore(mask);
}
WATCHER(loader, _dl_debug_state, watch_loader);

static void find_loader(void)
{
    // A program that names _r_debug gets a stale copy of it; DT_DEBUG leads to the real one.
    loader = (const struct r_debug_extended *)&_r_debug;
    for (const ElfW(Dyn) *entry = _r_debug.r_map->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_DEBUG && entry->d_un.d_ptr)
            loader = (const struct r_debug_extended *)entry->d_un.d_ptr;
}

void modules_start(void)
{
    find_loader();
    follow_loader();
    has_started = true;
}

static bool is_loaded(const struct kept_image *image)
{
    EACH_LINK_MAP (map)
        if ((uintptr_t)map->l_ld == image->dynamic && map->l_addr == image->bias)
            return true;
    return false;
}

void modules_forget(void)
{
    find_loader();
    has_started = true;
    uint32_t count = atomic_exchange(&module_limit, 0);
    memset(modules, 0, count * sizeof *modules);
    for (struct runtime *runtime = __start_weft_runtimes; runtime < __stop_weft_runtimes; runtime++)
        runtime->start = runtime->end = 0;
    for (struct kept_image *image = images; image < images + weft_agent_door.image_limit; image++) {
        image->in_use = false;
        if (image->dynamic && !is_loaded(image))
            images_remove(image);
    }
}

void modules_stage(void)
{
    follow_loader();
}

static void watch_protection(struct call *call)
{
    uintptr_t start = call_argument(call, 0), end = start + call_argument(call, 1);
    EACH_MODULE (module)
        if (start < module->code_end && end > module->code_start)
            module->is_read_only = false;
}
WATCHER(libc, mprotect, watch_protection);

// Pokes come sorted, so a long run of them is worth opening all the code from here on.
static void open_for_many(struct code_opening *opening, const struct module *module,
                          uintptr_t address)
{
    if (address >= opening->start && address < opening->end)
        return;
    if (address >= module->stubs.start && address < module->stubs.end)
        code_open(opening, address, module->stubs.end - address);
    else if (module->is_read_only && address >= module->code_start && address < module->code_end)
        code_open(opening, address, module->code_end - address);
}

static bool carry_out(struct code_opening *opening, const struct order *order, bool is_of_many)
{
    if (order->kind == ORDER_PAGE)
        return code_claim_page(order->address);
    struct module *module = &modules[order->slot % PROCESS_MAX_MODULES];
    if (module->loaded_at_step != order->loaded_at_step)
        return false;
    if (order->kind == ORDER_POKE && is_of_many)
        open_for_many(opening, module, order->poke.address);
    if (order->kind == ORDER_POKE) // which may lead to a cell
        return !module->lacks_cell && code_poke_live(opening, &order->poke);
    // Cells are taken downwards, so the pages below are likely to be next.
    uintptr_t start = module->stubs.start, end = order->address + CELL_BYTES;
    start = end - start > CELL_PAGES_BYTES ? end - CELL_PAGES_BYTES : start;
    bool is_open = order->address >= opening->start && end <= opening->end;
    if (!is_open && !code_open(opening, start, end - start)) {
        module->lacks_cell = true;
        return false;
    }
    memcpy((void *)order->address, order->cell, CELL_BYTES);
    if (order->address < module->stubs.first_cell)
        module->stubs.first_cell = order->address;
    return true;
}

bool modules_take_orders(void)
{
    struct channel *channel = link_channel();
    uint32_t taken = channel->orders_taken, given = channel->orders_given;
    if (taken == given || !latch_try(&link_state.own->code_lock))
        return false;
    bool may =
        !door_is_leaving() && !channel->unmapping && !atomic_exchange(&channel->code_busy, 1);
    if (may) {
        struct code_opening opening = {0};
        given = channel->orders_given;
        for (taken = channel->orders_taken; taken != given; taken++) {
            struct order *order = &channel->orders[taken % CHANNEL_ORDERS];
            order->failed = !carry_out(&opening, order, given - taken >= MANY_POKES);
            link_state.orders_done = taken + 1;
        }
        code_close(&opening);
        channel->orders_cycles = cpu_cycles();
        channel->orders_taken = taken;
        channel->code_busy = 0;
    }
    latch_release(&link_state.own->code_lock);
    return may;
}

void modules_disconnect(void)
{
    // This thread may hold the lock already. Probes that stay connected are slower, not wrong.
    if (!link_state.own || !latch_try(&link_state.own->code_lock))
        return;
    EACH_MODULE (module)
        if (module->stubs.start)
            probe_disconnect((const uintptr_t *)module->stubs.image, module->stubs.first_cell);
    latch_release(&link_state.own->code_lock);
}
