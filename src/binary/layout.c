#include "binary/layout.h"

#include "binary/cpu.h"
#include "binary/internal.h"
#include "binary/layout_cache.h"
#include "binary/sorted.h"

#include <xxhash.h>

// Start-up files and hand-written assembly account for a few dozen. V8 has thousands.
#define ORDINARY_FUNCTIONS_WITHOUT_FDE 500

struct mark { // a symbol or an FDE says that code starts here
    uint64_t address;
    const char *symbol;
    uint32_t size;
    uint32_t fde : 30; // when there is no symbol
    uint32_t publicity : 2;
};

struct marks {
    struct mark *items;
    size_t count, capacity;
};

const struct code_range *layout_code_at(const struct layout *layout, uint64_t address)
{
    const struct code_range *code = last_up_to(&layout->code, address);
    return code && address < code->end ? code : NULL;
}

const struct region *layout_region_at(const struct layout *layout, uint64_t address)
{
    const struct region *region = last_up_to(&layout->regions, address);
    return region && address < region->end ? region : NULL;
}

static void add_code(struct layout *layout, const struct binary *binary, uint64_t address,
                     uint64_t size, const char *name)
{
    struct cursor bytes = elf_file_at(&binary->file, address);
    bool is_plt = !strncmp(name, ".plt", 4) || !strcmp(name, ".iplt");
    if (size && size <= cursor_left(&bytes) && address >= binary->info.code_start &&
        address + size <= binary->info.code_end)
        vector_push(&layout->code, (struct code_range){address, address + size, bytes.at, is_plt});
}

static void find_code(struct layout *layout, const struct binary *binary)
{
    const struct elf_file *file = &binary->file;
    for (size_t i = 0; i < file->section_count; i++) {
        const Elf64_Shdr *section = &file->sections[i];
        if (section->sh_flags & SHF_EXECINSTR && section->sh_flags & SHF_ALLOC)
            add_code(layout, binary, section->sh_addr, section->sh_size,
                     elf_string(file->section_names, section->sh_name));
    }
    bool by_segments = !layout->code.count;
    for (size_t i = 0; by_segments && i < file->segment_count; i++)
        if (file->segments[i].p_type == PT_LOAD && file->segments[i].p_flags & PF_X)
            add_code(layout, binary, file->segments[i].p_vaddr, file->segments[i].p_filesz, "");
    sort_by_address(&layout->code);
    size_t kept = 0;
    VECTOR_EACH (code, &layout->code)
        if (!kept || code->address >= layout->code.items[kept - 1].end)
            layout->code.items[kept++] = *code;
    layout->code.count = kept;
}

static void mark_symbols(struct marks *marks, struct symbol_table table, bool exported)
{
    for (size_t i = 0; i < table.count; i++) {
        const Elf64_Sym *symbol = &table.symbols[i];
        if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF)
            continue;
        const char *name = elf_string(table.names, symbol->st_name);
        unsigned publicity = exported ? 2 : ELF64_ST_BIND(symbol->st_info) != STB_LOCAL;
        if (*name)
            vector_push(marks, (struct mark){symbol->st_value, name, (uint32_t)symbol->st_size, 0,
                                             publicity});
    }
}

// Among aliases the name that programs call wins: "read" over "__read" and "__libc_read".
static bool is_better_name(const struct mark *one, const struct mark *other)
{
    if (one->publicity != other->publicity)
        return one->publicity > other->publicity;
    size_t underscores = strspn(one->symbol, "_"), others = strspn(other->symbol, "_");
    if (underscores != others)
        return underscores < others;
    size_t length = strlen(one->symbol), other_length = strlen(other->symbol);
    return length != other_length ? length < other_length : strcmp(one->symbol, other->symbol) < 0;
}

// The ".cold" in "foo.cold" or "foo.cold.2", or NULL.
static const char *cold_suffix(const char *symbol)
{
    for (const char *at = symbol; (at = strstr(at, ".cold")); at++)
        if (!at[5] || (at[5] == '.' && !at[6 + strspn(at + 6, "0123456789")]))
            return at;
    return NULL;
}

// Merges the marks at one address, and returns the mark after them.
static const struct mark *merge_marks(struct region *region, const struct mark *mark,
                                      const struct mark *end)
{
    *region = (struct region){mark->address, mark->address, NULL, NO_INDEX, NO_INDEX, false, false};
    const struct mark *named = NULL;
    for (; mark < end && mark->address == region->address; mark++) {
        if (!mark->symbol)
            region->fde = mark->fde;
        else if (!named || is_better_name(mark, named))
            named = mark;
        if (mark->address + mark->size > region->end)
            region->end = mark->address + mark->size;
    }
    region->symbol = named ? named->symbol : NULL;
    return mark;
}

// Until number_parts(), a part's `function` is the index of the region that it belongs to.
static void make_regions(struct layout *layout, const struct marks *marks)
{
    uint32_t open_fde = NO_INDEX, named = NO_INDEX;
    uint64_t named_end = 0;
    const struct mark *mark = marks->items, *end = marks->count ? mark + marks->count : mark;
    while (mark != end) {
        struct region region;
        mark = merge_marks(&region, mark, end);
        const struct code_range *code = layout_code_at(layout, region.address);
        if (!code || code->is_plt)
            continue;
        if (region.fde != NO_INDEX)
            open_fde = region.fde;
        else if (open_fde != NO_INDEX && region.address < layout->unwind.fdes.items[open_fde].end)
            region.fde = open_fde;

        if (region.symbol) {
            named = (uint32_t)layout->regions.count;
            named_end = region.end;
            region.is_part = cold_suffix(region.symbol) != NULL;
        } else if (region.address < named_end) {
            region.is_part = true;
            region.function = named;
        }
        if (region.end == region.address) {
            region.open_ended = region.fde == NO_INDEX;
            region.end = region.open_ended ? code->end : layout->unwind.fdes.items[region.fde].end;
        }
        if (region.end > code->end)
            region.end = code->end;
        if (mark != end && region.end > mark->address)
            region.end = mark->address;
        vector_push(&layout->regions, region);
    }
}

static struct cursor bytes_of(const struct layout *layout, const struct region *region)
{
    const struct code_range *code = layout_code_at(layout, region->address);
    return cursor_over(code->bytes + (region->address - code->address),
                       region->end - region->address);
}

bool layout_first_rules(const struct layout *layout, const struct region *region,
                        struct frame_rules *rules)
{
    if (region->fde == NO_INDEX)
        return false;
    // GCC puts a nop before a landing pad that would start a cold part, and its rules after that.
    struct cursor bytes = bytes_of(layout, region);
    uint64_t first = region->address + (cursor_fixed(&bytes, 1) == CPU_NOP);
    struct unwind_rows rows;
    unwind_rows_init(&rows, &layout->unwind, &layout->unwind.fdes.items[region->fde]);
    while (rows.end <= first && unwind_rows_next(&rows))
        ;
    *rules = rows.rules;
    return true;
}

// A compiler emits the FDE of a cold part right after that of its function.
static const struct region *emitted_before(const struct layout *layout, const struct region *region)
{
    if (region->fde == NO_INDEX || !region->fde)
        return NULL;
    return layout_region_at(layout, layout->unwind.fdes.items[region->fde - 1].start);
}

// Without a name, a cold part shows by starting inside a frame, or by how it is reached.
static bool looks_cold(const struct layout *layout, const struct region *region)
{
    struct frame_rules rules;
    if (!layout_first_rules(layout, region, &rules))
        return false;
    const struct fde *fde = &layout->unwind.fdes.items[region->fde];
    if (layout->unwind.cies.items[fde->cie].signal_frame || rules.return_rule == RETURN_UNDEFINED)
        return false;
    if (!frame_rules_at_entry(&rules))
        return true;
    if (!region->fde || fde[-1].start < region->address)
        return false; // linkers put cold code first
    const struct region *hot = emitted_before(layout, region);
    return hot &&
           (cpu_traps(bytes_of(layout, region)) ||
            cpu_branches_into(bytes_of(layout, hot), hot->address, region->address, region->end));
}

static uint32_t find_owner(const struct layout *layout, const struct region *part,
                           struct map *by_name)
{
    const struct region *hot = emitted_before(layout, part);
    if (!part->symbol)
        return hot ? (uint32_t)(hot - layout->regions.items) : NO_INDEX;
    size_t length = (size_t)(cold_suffix(part->symbol) - part->symbol);
    // The order tells static functions of one name apart, and does not depend on which alias won.
    if (hot && !hot->is_part &&
        (hot->address > part->address ||
         (hot->symbol && !strncmp(hot->symbol, part->symbol, length))))
        return (uint32_t)(hot - layout->regions.items);
    bool indexed = by_name->count > 0;
    for (size_t i = 0; !indexed && i < layout->regions.count; i++) {
        const char *symbol = layout->regions.items[i].symbol;
        if (symbol)
            map_put(by_name, XXH3_64bits(symbol, strlen(symbol)), i + 1);
    }
    return (uint32_t)map_get(by_name, XXH3_64bits(part->symbol, length)) - 1;
}

static void find_parts(struct layout *layout)
{
    struct map by_name = {0};
    VECTOR_EACH (region, &layout->regions)
        if (!region->symbol && !region->is_part)
            region->is_part = looks_cold(layout, region);
    VECTOR_EACH (region, &layout->regions)
        if (region->is_part && region->function == NO_INDEX)
            region->function = find_owner(layout, region, &by_name);
    map_fini(&by_name);
}

static void number_functions(struct layout *layout)
{
    vector_reserve(&layout->functions, layout->regions.count);
    VECTOR_EACH (region, &layout->regions) {
        if (region->is_part)
            continue;
        uint64_t size = region->end - region->address;
        region->function = (uint32_t)layout->functions.count;
        vector_push(&layout->functions, (struct function){region->address, size, region->symbol});
        layout->functions_without_fde += region->fde == NO_INDEX;
        if (region->fde != NO_INDEX)
            layout->bytes_with_fde += size;
        else if (!region->open_ended)
            layout->bytes_without_fde += size;
    }
}

static void number_parts(struct layout *layout)
{
    VECTOR_EACH (region, &layout->regions) {
        if (!region->is_part || region->function == NO_INDEX)
            continue;
        const struct region *owner = &layout->regions.items[region->function];
        region->function = owner->is_part ? NO_INDEX : owner->function;
    }
}

static struct layout *layout_new(struct binary *binary, struct symbol_table symbols)
{
    binary_secure_bytes(binary);
    struct layout *layout = NEW(struct layout);
    layout->start = binary->info.start;
    layout->end = binary->info.end;
    find_code(layout, binary);
    struct function nameless; // the cache holds only names that are in the file
    bool has_nameless = !symbols.count && cpu_find_nameless(binary, layout, &nameless);
    if (!has_nameless && layout_cache_load(binary, symbols, layout)) {
        number_functions(layout);
        return layout;
    }
    unwind_table_init(&layout->unwind, &binary->file);
    struct marks marks = {0};
    for (uint32_t i = 0; i < layout->unwind.fdes.count; i++)
        vector_push(&marks, (struct mark){.address = layout->unwind.fdes.items[i].start, .fde = i});
    mark_symbols(&marks, binary_exported(binary), true);
    mark_symbols(&marks, symbols, false);
    if (has_nameless)
        vector_push(&marks, (struct mark){nameless.address, nameless.symbol,
                                          (uint32_t)nameless.size, 0, 0});
    sort_by_address(&marks);
    make_regions(layout, &marks);
    vector_fini(&marks);
    find_parts(layout);
    number_functions(layout);
    number_parts(layout);
    if (!has_nameless)
        layout_cache_store(binary, symbols, layout);
    return layout;
}

const struct layout *layout_get(struct binary *binary, bool with_debug_file)
{
    if (with_debug_file && !binary->symtab.count && debug_file_find(binary)) {
        if (!binary->full_layout)
            binary->full_layout = layout_new(binary, binary_full_symbols(binary));
        return binary->full_layout;
    }
    if (!binary->own_layout)
        binary->own_layout = layout_new(binary, binary->symtab);
    return binary->own_layout;
}

void layout_free(struct layout *layout)
{
    if (!layout)
        return;
    unwind_table_fini(&layout->unwind);
    vector_fini(&layout->code);
    vector_fini(&layout->regions);
    vector_fini(&layout->functions);
    free(layout);
}

bool layout_hosts_runtime(const struct layout *layout, struct binary *binary)
{
    static const char *const signs[] = {
        "v8_Default_embedded_blob_code_", // V8
        "_kDartVmSnapshotInstructions",   // Dart
        "stg_returnToStackTop",           // GHC
    };
    if (binary->info.go || (layout->functions_without_fde > ORDINARY_FUNCTIONS_WITHOUT_FDE &&
                            layout->bytes_with_fde > layout->bytes_without_fde))
        return true;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (binary_find_symbol(binary, signs[i]))
            return true;
    return false;
}

size_t binary_functions(struct binary *binary, const struct function **out)
{
    const struct layout *layout = layout_get(binary, true);
    *out = layout->functions.items;
    return layout->functions.count;
}

ptrdiff_t binary_function_at(struct binary *binary, uint64_t address)
{
    const struct region *region = layout_region_at(layout_get(binary, true), address);
    return region && region->function != NO_INDEX ? (ptrdiff_t)region->function : -1;
}

bool binary_lacks_unwind_tables(struct binary *binary)
{
    const struct layout *layout = layout_get(binary, true);
    return layout->bytes_without_fde && !layout_hosts_runtime(layout, binary);
}
