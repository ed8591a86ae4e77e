#include "binary/dwarf_index.h"

#include "binary/internal.h"
#include "binary/sorted.h"

#include <dwarf.h>

#define MAX_NESTING 64

struct span {
    uint64_t address, end;
    Dwarf_Die entry;
};

struct spans {
    struct span *items;
    size_t count, capacity;
};

struct dwarf_index {
    Elf *copy; // what `handle` reads, if not a file
    Dwarf *handle;
    struct spans units;
    struct map functions; // a unit's address in memory -> its struct spans
    struct map paths;     // a relative path's address in memory -> the full path
};

static void add_spans(void *context, Dwarf_Die *entry)
{
    struct spans *spans = context;
    Dwarf_Addr base, start, end;
    // Code that the linker dropped is left at address 0 or 1.
    for (ptrdiff_t at = 0; (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0;)
        if (start > 1 && start < end)
            vector_push(spans, (struct span){start, end, *entry});
}

static struct dwarf_index *index_get(struct binary *binary)
{
    if (binary->dwarf)
        return binary->dwarf;
    struct dwarf_index *index = binary->dwarf = NEW(struct dwarf_index);
    const struct debug_file *debug = binary->fd < 0 ? debug_file_find(binary) : NULL;
    int fd = debug ? debug->fd : binary->fd;
    binary_secure_bytes(binary);
    if (binary->fd >= 0 && binary->file.copied) {
        elf_version(EV_CURRENT);
        index->copy = elf_memory((char *)binary->file.bytes, binary->file.size);
        index->handle = index->copy ? dwarf_begin_elf(index->copy, DWARF_C_READ, NULL) : NULL;
    } else if (fd >= 0) {
        index->handle = dwarf_begin(fd, DWARF_C_READ);
    }
    Dwarf_Die entry;
    uint8_t type;
    for (Dwarf_CU *unit = NULL;
         index->handle && !dwarf_get_units(index->handle, unit, &unit, NULL, &type, &entry, NULL);)
        if (type == DW_UT_compile || type == DW_UT_skeleton)
            add_spans(&index->units, &entry);
    sort_by_address(&index->units);
    return index;
}

void dwarf_index_free(struct dwarf_index *index)
{
    if (!index)
        return;
    MAP_EACH (entry, &index->functions) {
        struct spans *spans = (struct spans *)entry->value;
        free(spans->items);
        free(spans);
    }
    MAP_EACH (entry, &index->paths)
        free((char *)entry->value);
    map_fini(&index->functions);
    map_fini(&index->paths);
    vector_fini(&index->units);
    dwarf_end(index->handle);
    elf_end(index->copy);
    free(index);
}

Dwarf *dwarf_index_handle(struct binary *binary)
{
    return index_get(binary)->handle;
}

static bool find_span(const struct spans *spans, uint64_t address, Dwarf_Die *entry)
{
    const struct span *span = last_up_to(spans, address);
    if (!span || address >= span->end)
        return false;
    *entry = span->entry;
    return true;
}

bool dwarf_index_unit(struct binary *binary, uint64_t address, Dwarf_Die *unit)
{
    const struct dwarf_index *index = index_get(binary);
    return find_span(&index->units, address, unit);
}

void dwarf_index_walk(Dwarf_Die *root, int tag, void (*visit)(void *context, Dwarf_Die *entry),
                      void *context)
{
    Dwarf_Die path[MAX_NESTING];
    size_t depth = dwarf_child(root, &path[0]) ? 0 : 1;
    while (depth) {
        Dwarf_Die *entry = &path[depth - 1];
        if (dwarf_tag(entry) == tag)
            visit(context, entry);
        if (depth < MAX_NESTING && !dwarf_child(entry, &path[depth])) {
            depth++;
            continue;
        }
        while (depth && dwarf_siblingof(&path[depth - 1], &path[depth - 1]))
            depth--;
    }
}

bool dwarf_index_function(struct binary *binary, uint64_t address, Dwarf_Die *function)
{
    Dwarf_Die unit, split;
    if (!dwarf_index_unit(binary, address, &unit))
        return false;
    struct spans *spans = (struct spans *)map_get(&binary->dwarf->functions, (uintptr_t)unit.addr);
    if (!spans) {
        spans = NEW(struct spans);
        map_put(&binary->dwarf->functions, (uintptr_t)unit.addr, (uintptr_t)spans);
        bool is_split =
            !dwarf_cu_info(unit.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL) && split.addr;
        dwarf_index_walk(is_split ? &split : &unit, DW_TAG_subprogram, add_spans, spans);
        sort_by_address(spans);
    }
    return find_span(spans, address, function);
}

const char *dwarf_index_file(Dwarf_Attribute *attribute)
{
    Dwarf_Word number;
    Dwarf_Half version;
    Dwarf_Die unit;
    Dwarf_Files *files;
    size_t count;
    if (!attribute || dwarf_formudata(attribute, &number) ||
        !dwarf_cu_die(attribute->cu, &unit, &version, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&unit, &files, &count) || number >= count || (!number && version < 5))
        return NULL;
    return dwarf_filesrc(files, number, NULL, NULL);
}

// dwarf_decl_file() takes file 0 for none, but in DWARF 5 clang uses it for the main file.
const char *dwarf_index_declaring_file(Dwarf_Die *entry)
{
    Dwarf_Attribute attribute;
    return dwarf_index_file(dwarf_attr_integrate(entry, DW_AT_decl_file, &attribute));
}

const char *dwarf_index_full_path(struct binary *binary, Dwarf_Die *unit, const char *path)
{
    Dwarf_Attribute attribute;
    const char *folder = dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
    if (*path == '/' || !folder || *folder != '/')
        return path;
    struct map *paths = &index_get(binary)->paths;
    if (!map_get(paths, (uintptr_t)path))
        map_put(paths, (uintptr_t)path,
                (uintptr_t)memory_printf("%s/%s", folder, path + (strncmp(path, "./", 2) ? 0 : 2)));
    return (const char *)map_get(paths, (uintptr_t)path);
}
