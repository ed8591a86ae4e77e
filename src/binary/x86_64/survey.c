#include "binary/x86_64/survey.h"

#include "binary/cpu.h"
#include "binary/internal.h"
#include "binary/sorted.h"
#include "binary/x86_64/lanes.h"

enum {
    CANDIDATE_BYTES = 7, // the most that examine() reads
};

struct table { // what may be a jump table
    uint64_t address;
    uint32_t function; // that uses it
    bool absolute;
};

struct scan {
    struct survey *survey;
    const struct binary *binary;
    uint64_t code_start, code_size;
    uint8_t *entries; // a bit for every byte of code
    VECTOR(struct table) tables;
    const struct region *region; // the one being scanned, or NULL between them
};

static bool in_code(const struct scan *scan, uint64_t address)
{
    return address - scan->code_start < scan->code_size;
}

static bool is_entry(const struct scan *scan, uint64_t address)
{
    uint64_t bit = address - scan->code_start;
    return scan->entries[bit / 8] >> bit % 8 & 1;
}

static bool is_deep_inside(const struct region *region, uint64_t address)
{
    return region && address >= region->address + SURVEY_WINDOW_BYTES && address < region->end;
}

// Notes that something other than a branch leads to the address.
static void pin(void *context, uint64_t address)
{
    struct scan *scan = context;
    if (in_code(scan, address) && !is_entry(scan, address) &&
        !is_deep_inside(scan->region, address))
        vector_push(&scan->survey->edges, (struct edge){address, EDGE_PINNED});
}

static void note_branch(struct scan *scan, uint64_t source, uint64_t target, bool is_call)
{
    const struct region *region = scan->region;
    if (!in_code(scan, target) || is_deep_inside(region, target))
        return;
    if (is_entry(scan, target) &&
        (is_call || !region || region->function == NO_INDEX ||
         scan->survey->layout->functions.items[region->function].address != target))
        return;
    vector_push(&scan->survey->edges, (struct edge){target, source});
}

static void note_table(struct scan *scan, uint64_t address, bool absolute)
{
    if (scan->region && address % 4 == 0)
        vector_push(&scan->tables, (struct table){address, scan->region->function, absolute});
}

static void examine(struct scan *scan, const uint8_t *bytes, uint64_t address)
{
    switch (bytes[0]) {
    case 0xe8: // call
    case 0xe9: // jmp
        note_branch(scan, address, address + 5 + (uint64_t)load_32(bytes + 1), bytes[0] == 0xe8);
        break;
    case 0x0f: // jcc
        if ((bytes[1] & 0xf0) == 0x80)
            note_branch(scan, address, address + 6 + (uint64_t)load_32(bytes + 2), false);
        break;
    case 0x8d: // lea reg, [rip+x]: of a label, or of a table of offsets
        if ((bytes[1] & 0xc7) == 0x05) {
            uint64_t target = address + 6 + (uint64_t)load_32(bytes + 2);
            pin(scan, target);
            note_table(scan, target, false);
        }
        break;
    case 0xff: // jmp [table+reg*8]
        if (bytes[1] == 0x24 && (bytes[2] & 0xc7) == 0xc5)
            note_table(scan, (uint64_t)load_32(bytes + 3), true);
        break;
    default:
        break;
    }
}

static void scan_bytes(struct scan *scan, const struct code_range *code, uint64_t start,
                       uint64_t end)
{
    uint64_t at = start;
    for (; at < end && at + LANES + CANDIDATE_BYTES <= code->end; at += LANES) {
        const uint8_t *bytes = code_bytes(code, at);
        __m128i first = lanes_load(bytes), second = lanes_load(bytes + 1);
        unsigned found =
            lanes_bits(lanes_match(first, 0xfe, 0xe8) |
                       (lanes_match(first, 0xff, 0x0f) & lanes_match(second, 0xf0, 0x80)) |
                       (lanes_match(first, 0xff, 0x8d) & lanes_match(second, 0xc7, 0x05)) |
                       (lanes_match(first, 0xff, 0xff) & lanes_match(second, 0xff, 0x24)));
        if (end - at < LANES)
            found &= (1u << (end - at)) - 1;
        for (; found; found &= found - 1)
            examine(scan, bytes + __builtin_ctz(found), at + (unsigned)__builtin_ctz(found));
    }
    for (; at < end; at++) {
        uint8_t last[CANDIDATE_BYTES] = {0};
        memcpy(last, code_bytes(code, at),
               code->end - at < sizeof last ? code->end - at : sizeof last);
        examine(scan, last, at);
    }
}

static void scan_code(struct scan *scan)
{
    const struct layout *layout = scan->survey->layout;
    size_t next = 0;
    VECTOR_EACH (code, &layout->code) {
        uint64_t at = code->address;
        for (; next < layout->regions.count && layout->regions.items[next].address < code->end;
             next++) {
            const struct region *region = &layout->regions.items[next];
            scan_bytes(scan, code, at, region->address);
            scan->region = region;
            scan_bytes(scan, code, region->address, region->end);
            const struct fde *fde =
                region->fde == NO_INDEX ? NULL : &layout->unwind.fdes.items[region->fde];
            if (fde && fde->start == region->address)
                unwind_landing_pads(&scan->binary->file, fde, pin, scan);
            scan->region = NULL;
            at = region->end;
        }
        scan_bytes(scan, code, at, code->end);
    }
}

// Nothing gives a table's length: it ends at the next table, or at an entry that leads elsewhere.
static void read_table(struct scan *scan, const struct table *table, uint64_t limit)
{
    const struct layout *layout = scan->survey->layout;
    if (table->function == NO_INDEX)
        return;
    const struct function *user = &layout->functions.items[table->function];
    struct cursor in = elf_file_at(&scan->binary->file, table->address);
    size_t width = table->absolute ? 8 : 4;
    bool leads_inside = false, leads_to_entry = false;
    for (uint64_t at = table->address; at < limit && cursor_left(&in) >= width; at += width) {
        uint64_t value = cursor_fixed(&in, width);
        uint64_t target = table->absolute ? value : table->address + (uint64_t)(int32_t)value;
        if (!in_code(scan, target))
            break;
        uint64_t offset = target - user->address;
        if (offset > user->size) {
            const struct region *region = layout_region_at(layout, target);
            if (region && region->function != table->function && !region->is_part)
                break;
        }
        leads_to_entry |= !offset;
        leads_inside |= offset && offset < user->size;
        if (offset < SURVEY_WINDOW_BYTES && offset < user->size)
            pin(scan, target);
    }
    if (leads_to_entry && leads_inside)
        vector_push(&scan->survey->edges, (struct edge){user->address, EDGE_PINNED});
}

static void read_tables(struct scan *scan)
{
    sort_by_address(&scan->tables);
    size_t next = 0;
    VECTOR_EACH (table, &scan->tables) {
        while (next < scan->tables.count && scan->tables.items[next].address <= table->address)
            next++;
        read_table(scan, table,
                   next < scan->tables.count ? scan->tables.items[next].address : UINT64_MAX);
    }
}

// Addresses of labels, as a computed goto keeps them.
static void read_pointers(struct scan *scan)
{
    const struct elf_file *file = &scan->binary->file;
    const struct dynamic *dynamic = &scan->binary->dynamic;
    size_t count;
    const Elf64_Rela *relocations = elf_array(dynamic->relocations, sizeof *relocations, &count);
    for (size_t i = 0; i < count; i++) {
        if (ELF64_R_TYPE(relocations[i].r_info) == CPU_RELATIVE_RELOCATION)
            pin(scan, (uint64_t)relocations[i].r_addend);
        if (in_code(scan, relocations[i].r_offset))
            vector_push(&scan->survey->relocations, relocations[i].r_offset);
    }
    // Otherwise the addresses are in the data itself, and any word might be one.
    bool fixed = file->header->e_type == ET_EXEC;
    for (size_t i = 0; i < file->segment_count && (fixed || dynamic->packed_relocations); i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type != PT_LOAD || !(fixed || segment->p_flags & PF_W))
            continue;
        uint64_t end = segment->p_vaddr + segment->p_filesz;
        for (uint64_t at = (segment->p_vaddr + 7) & ~UINT64_C(7); at + 8 <= end; at += 8) {
            uint64_t word;
            memcpy(&word, file->bytes + segment->p_offset + (at - segment->p_vaddr), sizeof word);
            if (in_code(scan, word) && !is_entry(scan, word) &&
                !layout_code_at(scan->survey->layout, at))
                vector_push(&scan->survey->edges, (struct edge){word, EDGE_FROM_DATA});
        }
    }
}

// Labels that other modules can reach, and variables among the code.
static void read_symbols(struct scan *scan, struct symbol_table table, bool exported)
{
    for (size_t i = 0; i < table.count; i++) {
        const Elf64_Sym *symbol = &table.symbols[i];
        unsigned type = ELF64_ST_TYPE(symbol->st_info);
        bool visible = exported || ELF64_ST_BIND(symbol->st_info) != STB_LOCAL;
        if (symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS &&
            (type == STT_OBJECT || (visible && (type == STT_NOTYPE || type == STT_GNU_IFUNC))))
            pin(scan, symbol->st_value);
    }
}

void survey_init(struct survey *survey, struct binary *binary, const struct layout *layout)
{
    *survey = (struct survey){.layout = layout};
    if (!layout->code.count)
        return;
    struct scan scan = {survey, binary, layout->code.items[0].address, 0, NULL, {0}, NULL};
    scan.code_size = vector_last(&layout->code)->end - scan.code_start;
    scan.entries = memory_zeroed(scan.code_size / 8 + 1, 1);
    VECTOR_EACH (function, &layout->functions) {
        uint64_t bit = function->address - scan.code_start;
        scan.entries[bit / 8] |= (uint8_t)(1 << bit % 8);
    }
    scan_code(&scan);
    read_tables(&scan);
    read_pointers(&scan);
    read_symbols(&scan, binary_exported(binary), true);
    read_symbols(&scan, binary->symtab, false);
    sort_by_address(&survey->edges);
    sort_by_address(&survey->relocations);
    vector_fini(&scan.tables);
    free(scan.entries);
}

void survey_fini(struct survey *survey)
{
    vector_fini(&survey->edges);
    vector_fini(&survey->relocations);
}

bool survey_is_relocated(const struct survey *survey, uint64_t start, uint64_t end)
{
    const uint64_t *last = last_up_to(&survey->relocations, end - 1);
    return last && *last + sizeof(uint64_t) > start;
}

bool cpu_traps(struct cursor code)
{
    return cursor_fixed(&code, 2) == 0x0b0f; // ud2
}

bool cpu_branches_into(struct cursor code, uint64_t address, uint64_t start, uint64_t end)
{
    for (const uint8_t *at = code.at; code.end - at >= 6; at++) {
        at = memchr(at, 0x0f, (size_t)(code.end - at - 5));
        if (!at)
            break;
        uint64_t target = address + (uint64_t)(at + 6 - code.at) + (uint64_t)load_32(at + 2);
        if ((at[1] & 0xf0) == 0x80 && target >= start && target < end)
            return true;
    }
    return false;
}
