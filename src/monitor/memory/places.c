// The most telling name wins: a window may lie in a global or a heap block, and each of those lies
// in a mapping.
#include "monitor/memory/loads_state.h"

#include "monitor/modules.h"
#include "monitor/names.h"

#include <stdio.h>

#define OWN_BLOCKS 256        // of one call path; later ones are one object, laid over each other
#define DESCRIPTOR_BYTES 2304 // glibc's, above the thread pointer
#define ANONYMOUS_SHIFT 32    // nameless memory is one object for each such stretch of addresses

enum family { // of keys
    FAMILY_GLOBAL,
    FAMILY_THREAD_LOCAL,
    FAMILY_PATH,
    FAMILY_PATH_BLOCKS,
    FAMILY_MAPPING,
};

static uint32_t known_datum(const struct monitor *monitor, uint64_t key)
{
    return (uint32_t)map_get(&monitor->loads->data, key);
}

static uint32_t add_datum(struct monitor *monitor, uint64_t key, const struct def_datum *datum)
{
    if (!known_datum(monitor, key))
        map_put(&monitor->loads->data, key, defs_add(&monitor->defs, DEFS_DATUM, datum));
    return known_datum(monitor, key);
}

static struct identity private_identity(const struct process *process, uint64_t address)
{
    return (struct identity){process->serial, address, false};
}

static struct identity identity_in(const struct process *process, const struct mapping *mapping,
                                   uint64_t address)
{
    return mapping && mapping->is_shared && mapping->file
               ? (struct identity){mapping->file, mapping->offset + address - mapping->start, true}
               : private_identity(process, address);
}

static const struct mapping *mapping_at(struct process *process, uint64_t address)
{
    return mappings_find(&loads_of(process)->places.mappings, process->pid, address);
}

struct identity places_identify(struct process *process, uint64_t address)
{
    return identity_in(process, mapping_at(process, address), address);
}

uint64_t places_address_in(struct process *process, struct process *home, uint64_t address)
{
    if (process == home)
        return address;
    struct identity identity =
        identity_in(home, mappings_at(&home->loads->places.mappings, address), address);
    if (!identity.is_shared)
        return 0;
    struct mappings *mappings = &process->loads->places.mappings;
    uint64_t found = mappings_address_of(mappings, identity.space, identity.offset);
    mappings_find(mappings, process->pid, found);
    return mappings_address_of(mappings, identity.space, identity.offset);
}

static void take_window(struct monitor *monitor, const struct process *owner,
                        const struct window_part *part, uint64_t offset, struct place *out)
{
    out->datum = intake_window(monitor, part->window);
    out->owner = (uint32_t)monitor->defs.processes.items[owner->def].rank + 1;
    out->offset = offset;
}

// The latest counts, which is the outer model's where one runs on another.
static bool find_own_window(struct monitor *monitor, struct process *process, uint64_t address,
                            struct place *out)
{
    const struct process_places *places = &process->loads->places;
    for (size_t i = places->windows.count; i--;) {
        const struct window_part *part = &places->windows.items[i];
        if (address - part->address < part->bytes) {
            take_window(monitor, process, part, address - part->address, out);
            out->identity = places_identify(process, address);
            return true;
        }
    }
    return false;
}

static bool find_peer_window(struct monitor *monitor, struct place *out)
{
    VECTOR_EACH (process, &monitor->living) {
        for (size_t i = (*process)->loads ? (*process)->loads->places.windows.count : 0; i--;) {
            struct window_part *part = &(*process)->loads->places.windows.items[i];
            if (!part->identity.space) {
                struct identity identity = places_identify(*process, part->address);
                if ((*process)->loads->places.mappings.is_stale)
                    continue;
                part->identity = identity;
            }
            uint64_t offset = out->identity.offset - part->identity.offset;
            if (part->identity.space == out->identity.space && offset < part->bytes) {
                take_window(monitor, *process, part, offset, out);
                return true;
            }
        }
    }
    return false;
}

static bool find_global(struct monitor *monitor, const struct process *process, uint64_t address,
                        struct place *out)
{
    const struct module *module = modules_find(process, address);
    if (!module)
        return false;
    struct binary *binary = module->file->binary;
    uint64_t start, end;
    bool is_named = binary_variable_extent(binary, address - module->bias, &start, &end);
    if (!is_named) { // offsets are then the file's addresses
        start = 0;
        end = binary_info(binary)->end;
    }
    uint64_t key = KEY_OF(FAMILY_GLOBAL, process->serial, module->mapping, start);
    out->offset = address - module->bias - start;
    out->datum = known_datum(monitor, key);
    if (out->datum)
        return true;
    char name[BINARY_NAME_MAX];
    if (!is_named || !binary_variable_name(binary, start, false, name))
        snprintf(name, sizeof name, "unnamed data of %s", binary_info(binary)->name);
    out->datum = add_datum(monitor, key,
                           &(struct def_datum){.kind = DATUM_GLOBAL,
                                               .process = process->def,
                                               .address = module->bias + start,
                                               .bytes = end - start,
                                               .name = name,
                                               .module = module->file->def});
    vector_extend(&monitor->loads->origins, out->datum + 1);
    monitor->loads->origins.items[out->datum] =
        (struct origin){is_named ? module->file : NULL, start};
    return true;
}

void places_name_field(struct monitor *monitor, uint32_t datum, uint64_t offset,
                       char name[BINARY_NAME_MAX])
{
    *name = '\0';
    const struct run_loads *run = monitor->loads;
    struct origin origin =
        datum < run->origins.count ? run->origins.items[datum] : (struct origin){0};
    if (!origin.file)
        return;
    bool has_types = names_want_debug_info(origin.file);
    binary_variable_name(origin.file->binary, origin.address + offset, has_types, name);
    struct def_datum *row = &monitor->defs.data.items[datum];
    if (has_types && !row->element_bytes) {
        row->element_bytes = binary_variable_element_bytes(origin.file->binary, origin.address);
        defs_touch(&monitor->defs, DEFS_DATUM, datum);
    }
}

static uint32_t path_of(struct monitor *monitor, struct process *process,
                        const struct live_block *live)
{
    if (!live->block.path)
        return 0;
    const uint64_t *stack = &process->loads->places.stacks.items[live->block.path - 1];
    return heap_paths_find(monitor, process, (enum heap_call)(*stack >> STACK_CALL_SHIFT),
                           stack + 1, (uint32_t)*stack);
}

static uint32_t datum_of_block(struct monitor *monitor, struct process *process,
                               const struct live_block *live)
{
    struct def_datum datum = {.kind = DATUM_HEAP,
                              .process = process->def,
                              .address = live->address,
                              .bytes = live->block.bytes,
                              .path = path_of(monitor, process, live)};
    // A loop that allocates and frees gets the same block again and again.
    uint64_t key = KEY_OF(FAMILY_PATH, process->serial, datum.path, datum.address, datum.bytes);
    uint64_t count_key = KEY_OF(FAMILY_PATH_BLOCKS, process->serial, datum.path);
    uint64_t count = map_get(&monitor->loads->data, count_key);
    if (known_datum(monitor, key))
        return known_datum(monitor, key);
    if (count < OWN_BLOCKS) {
        map_put(&monitor->loads->data, count_key, count + 1);
        return add_datum(monitor, key, &datum);
    }
    datum.address = datum.bytes = 0;
    return add_datum(monitor, KEY_OF(FAMILY_PATH, process->serial, datum.path), &datum);
}

static bool find_block(struct monitor *monitor, struct process *process, uint64_t address,
                       struct place *out)
{
    struct live_block *live = heap_blocks_holding(&process->loads->places.blocks, address);
    if (!live)
        return false;
    if (process->heap.flags & HEAP_STOPPED)
        monitor_note(
            monitor, NOTE_MISSING,
            "the allocator was called too often for the budget to see every free, so a heap "
            "block may bear the name of an earlier one at its address; a larger --budget "
            "prevents that");
    live->datum = live->datum ? live->datum : datum_of_block(monitor, process, live);
    out->datum = live->datum;
    out->offset = address - live->address;
    return true;
}

// The program's variables lie just below the thread pointer, and those of the libraries that it
// started with below them.
static bool find_thread_local(struct monitor *monitor, const struct stream *owner, uint64_t address,
                              struct place *out)
{
    const struct process *process = owner->process;
    uint64_t top = owner->loads->thread_pointer, bytes = process->loads->places.thread_local_bytes;
    if (!top || address - (top - bytes) >= bytes + DESCRIPTOR_BYTES)
        return false;
    const struct module_file *program = process->modules.items->file;
    uint64_t base = top - (program ? binary_thread_local_bytes(program->binary) : 0), start, end;
    char name[BINARY_NAME_MAX];
    bool is_named =
        program && binary_thread_local_at(program->binary, address - base, &start, &end, name);
    struct def_datum datum = {.kind = DATUM_GLOBAL,
                              .process = process->def,
                              .address = is_named ? base + start : top - bytes,
                              .bytes = is_named ? end - start : bytes + DESCRIPTOR_BYTES,
                              .name = is_named ? name : "thread-local storage",
                              .module = is_named ? program->def : 0,
                              .thread = owner->stack.thread};
    out->datum = add_datum(
        monitor, KEY_OF(FAMILY_THREAD_LOCAL, datum.thread, datum.address, datum.bytes), &datum);
    out->offset = address - datum.address;
    return true;
}

static bool find_in_thread(struct monitor *monitor, struct stream *owner, uint64_t address,
                           struct place *out)
{
    const struct stack *stack = &owner->stack;
    if (!owner->loads)
        return false;
    if (find_thread_local(monitor, owner, address, out))
        return true;
    if (address < stack->home_low || address >= stack->home_high)
        return false;
    if (!owner->loads->stack_datum)
        owner->loads->stack_datum =
            defs_add(&monitor->defs, DEFS_DATUM,
                     &(struct def_datum){.kind = DATUM_STACK,
                                         .process = owner->process->def,
                                         .address = stack->home_low,
                                         .bytes = stack->home_high - stack->home_low,
                                         .thread = stack->thread});
    out->datum = owner->loads->stack_datum;
    out->offset = address - stack->home_low;
    return true;
}

static bool find_in_threads(struct monitor *monitor, struct stream *stream, uint64_t address,
                            struct place *out)
{
    struct process *process = stream->process;
    struct process_places *places = &process->loads->places;
    if (places->module_steps != process->module_steps) {
        places->module_steps = process->module_steps;
        places->thread_local_bytes = 0;
        VECTOR_EACH (module, &process->modules)
            if (module->file && !module->unloaded_at_step)
                places->thread_local_bytes += binary_thread_local_bytes(module->file->binary);
    }
    if (find_in_thread(monitor, stream, address, out))
        return true;
    VECTOR_EACH (other, &process->streams)
        if (find_in_thread(monitor, *other, address, out))
            return true;
    return false;
}

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

static enum datum_kind name_file(const struct mapping *mapping, char name[BINARY_NAME_MAX])
{
    const char *path = mapping->path;
    if (starts_with(path, "/SYSV"))
        snprintf(name, BINARY_NAME_MAX, "System V segment 0x%s", path + strlen("/SYSV"));
    else if (!strcmp(path, "/dev/zero") || !*path)
        snprintf(name, BINARY_NAME_MAX, "%s",
                 mapping->is_shared ? "shared anonymous memory" : path);
    else
        snprintf(name, BINARY_NAME_MAX, "%s", path + starts_with(path, "/memfd:"));
    bool is_memory = !starts_with(name, "/") || starts_with(name, "/dev/shm/");
    return is_memory && mapping->is_shared ? DATUM_SEGMENT : DATUM_FILE;
}

static void take_file(struct monitor *monitor, const struct process *process,
                      const struct mapping *mapping, uint64_t address, struct place *out)
{
    if (!strcmp(mapping->path, "/memfd:weft"))
        return;
    char name[BINARY_NAME_MAX];
    uint64_t user = mapping->is_shared ? 0 : process->def;
    uint64_t end = mapping->offset + mapping->end - mapping->start;
    struct def_datum datum = {.kind = name_file(mapping, name),
                              .process = user,
                              .address = mapping->start - mapping->offset,
                              .name = name};
    out->datum = add_datum(monitor, KEY_OF(FAMILY_MAPPING, user, mapping->file), &datum);
    out->offset = address - datum.address;
    if (monitor->defs.data.items[out->datum].bytes < end) {
        monitor->defs.data.items[out->datum].bytes = end;
        defs_touch(&monitor->defs, DEFS_DATUM, out->datum);
    }
}

// The kernel joins and splits anonymous mappings, so their bounds make no lasting objects.
static void take_anonymous(struct monitor *monitor, const struct process *process,
                           const struct mapping *mapping, uint64_t address, struct place *out)
{
    const char *word = mapping ? mapping->path : "";
    bool is_break = !strcmp(word, "[heap]");
    uint64_t start = *word && strcmp(word, "[stack]") != 0
                         ? mapping->start
                         : address >> ANONYMOUS_SHIFT << ANONYMOUS_SHIFT;
    out->datum = add_datum(monitor, KEY_OF(FAMILY_MAPPING, process->serial, start, !*word),
                           &(struct def_datum){.kind = DATUM_OTHER,
                                               .process = process->def,
                                               .address = start,
                                               .name = is_break ? "heap, allocation not seen"
                                                       : *word  ? word
                                                                : "anonymous memory"});
    out->offset = address - start;
}

struct place places_find(struct monitor *monitor, struct stream *stream, uint64_t address)
{
    struct process *process = stream->process;
    struct place place = {.identity = private_identity(process, address)};
    if (address >= DATA_OFFSET_LIMIT || find_own_window(monitor, process, address, &place) ||
        find_global(monitor, process, address, &place) ||
        find_block(monitor, process, address, &place) ||
        find_in_threads(monitor, stream, address, &place))
        return place;
    const struct mapping *mapping = mapping_at(process, address);
    place.identity = identity_in(process, mapping, address);
    if (place.identity.is_shared && find_peer_window(monitor, &place))
        return place;
    mapping = mappings_at(&process->loads->places.mappings, address); // the list may be a new one
    if (mapping && mapping->file)
        take_file(monitor, process, mapping, address, &place);
    else
        take_anonymous(monitor, process, mapping, address, &place);
    return place;
}

void places_fini(struct process_places *places)
{
    mappings_fini(&places->mappings);
    heap_blocks_fini(&places->blocks);
    vector_fini(&places->stacks);
    map_fini(&places->stack_places);
    vector_fini(&places->windows);
}
