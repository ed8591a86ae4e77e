// Opening a binary, and looking up its symbols by name.
#include "binary/internal.h"

#include "binary/dwarf_index.h"
#include "binary/layout.h"
#include "binary/plan.h"

#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

#define VERSION_HIDDEN 0x8000
#define MAX_COPIED_BYTES (8 << 20)
#define ADDRESS_LIMIT (UINT64_C(1) << 56)

static void widen(uint64_t *start, uint64_t *end, const Elf64_Phdr *segment)
{
    if (*start == *end || segment->p_vaddr < *start)
        *start = segment->p_vaddr;
    if (segment->p_vaddr + segment->p_memsz > *end)
        *end = segment->p_vaddr + segment->p_memsz;
}

static bool read_segments(struct binary *binary, struct weft_error *err)
{
    struct binary_info *info = &binary->info;
    const struct elf_file *file = &binary->file;
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        struct cursor bytes = elf_file_range(file, segment->p_offset, segment->p_filesz);
        if (segment->p_type == PT_LOAD) {
            if (cursor_left(&bytes) != segment->p_filesz || segment->p_filesz > segment->p_memsz ||
                segment->p_vaddr > ADDRESS_LIMIT || segment->p_memsz > ADDRESS_LIMIT)
                return weft_fail(err, WEFT_ERR_CORRUPT, "segment %zu is damaged or cut off", i);
            widen(&info->start, &info->end, segment);
            if (segment->p_flags & PF_X)
                widen(&info->code_start, &info->code_end, segment);
        } else if (segment->p_type == PT_GNU_EH_FRAME) {
            info->unwind_header = segment->p_vaddr;
        } else if (segment->p_type == PT_INTERP) {
            info->interpreter = elf_string(bytes, 0);
            info->dynamic = true;
        }
    }
    return true;
}

static void read_dynamic(struct binary *binary)
{
    const struct elf_file *file = &binary->file;
    const Elf64_Phdr *segment = elf_file_segment(file, PT_DYNAMIC);
    if (!segment)
        return;
    struct dynamic *dynamic = &binary->dynamic;
    size_t count, relocation_bytes = 0;
    const Elf64_Dyn *entries = elf_array(elf_file_range(file, segment->p_offset, segment->p_filesz),
                                         sizeof *entries, &count);
    for (size_t i = 0; i < count && entries[i].d_tag != DT_NULL; i++)
        if (entries[i].d_tag == DT_STRTAB)
            dynamic->table.names = elf_file_at(file, entries[i].d_un.d_ptr);
    for (size_t i = 0; i < count && entries[i].d_tag != DT_NULL; i++) {
        uint64_t value = entries[i].d_un.d_val;
        struct cursor names = dynamic->table.names;
        switch (entries[i].d_tag) {
        case DT_NEEDED:
            vector_push(&binary->needed, elf_string(names, value));
            break;
        case DT_SONAME:
            if (*elf_string(names, value))
                binary->info.name = elf_string(names, value);
            break;
        case DT_RPATH:
            binary->info.rpath = elf_string(names, value);
            break;
        case DT_RUNPATH:
            binary->info.runpath = elf_string(names, value);
            break;
        case DT_SYMTAB:
            dynamic->table.symbols =
                elf_array(elf_file_at(file, value), sizeof(Elf64_Sym), &dynamic->table.count);
            break;
        case DT_GNU_HASH:
            dynamic->gnu_hash = elf_file_at(file, value);
            break;
        case DT_HASH:
            dynamic->hash = elf_file_at(file, value);
            break;
        case DT_VERSYM:
            dynamic->versions = elf_file_at(file, value);
            break;
        case DT_RELA:
            dynamic->relocations = elf_file_at(file, value);
            break;
        case DT_RELASZ:
            relocation_bytes = value;
            break;
        case DT_RELR:
            dynamic->packed_relocations = true;
            break;
        case DT_TEXTREL:
            dynamic->text_relocations = true;
            break;
        case DT_FLAGS:
            dynamic->text_relocations |= (value & DF_TEXTREL) != 0;
            break;
        default:
            break;
        }
    }
    if (relocation_bytes < cursor_left(&dynamic->relocations))
        dynamic->relocations = cursor_over(dynamic->relocations.at, relocation_bytes);
    binary->info.needed = binary->needed.items;
    binary->info.needed_count = binary->needed.count;
}

static bool read_file(struct binary *binary, struct weft_error *err)
{
    const struct elf_file *file = &binary->file;
    if (!elf_file_map(&binary->file, binary->fd, err))
        return false;
    if (!file->header)
        return true;
    if (!read_segments(binary, err))
        return false;
    read_dynamic(binary);
    binary->symtab = elf_file_symbols(file, SHT_SYMTAB);
    binary->info.native = true;
    binary->info.entry = file->header->e_entry;
    binary->info.go = elf_file_section(file, ".go.buildinfo") ||
                      elf_file_section(file, ".note.go.buildid") ||
                      elf_file_section(file, ".gopclntab");
    struct cursor id = elf_file_build_id(file);
    for (size_t i = 0; i < cursor_left(&id) && i < BUILD_ID_MAX_BYTES; i++)
        snprintf(binary->build_id + 2 * i, 3, "%02x", id.at[i]);
    return true;
}

bool binary_open(int fd, const char *path, struct binary **out, struct weft_error *err)
{
    struct binary *binary = NEW(struct binary);
    binary->fd = fd;
    binary->path = memory_text(path);
    const char *slash = strrchr(binary->path, '/');
    binary->info = (struct binary_info){.path = binary->path,
                                        .name = slash ? slash + 1 : binary->path,
                                        .build_id = binary->build_id,
                                        .interpreter = "",
                                        .rpath = "",
                                        .runpath = ""};
    if (!read_file(binary, err)) {
        binary_free(binary);
        return weft_add_context(err, "%s", path);
    }
    if (!elf_file_has_dwarf(&binary->file)) {
        close(fd);
        binary->fd = -1;
    }
    *out = binary;
    return true;
}

void binary_free(struct binary *binary)
{
    if (!binary)
        return;
    variables_free(binary->variables);
    dwarf_index_free(binary->dwarf);
    free(binary->known_rules);
    plan_free(binary->read_ahead);
    if (binary->full_layout != binary->own_layout)
        layout_free(binary->full_layout);
    layout_free(binary->own_layout);
    debug_file_fini(&binary->debug);
    map_fini(&binary->symtab_index);
    elf_file_fini(&binary->file);
    descriptor_drop(&binary->fd);
    vector_fini(&binary->needed);
    free(binary->path);
    free(binary);
}

void binary_trust_file(struct binary *binary)
{
    binary->trusted = true;
}

void binary_secure_bytes(struct binary *binary)
{
    struct elf_file *file = &binary->file;
    bool installed =
        binary->trusted || !strncmp(binary->path, "/usr/", 5) || !strncmp(binary->path, "/lib", 4);
    // libdw finds shared DWARF relative to the file that it was given.
    if (!file->copied && !installed && file->size <= MAX_COPIED_BYTES &&
        !elf_file_section(file, ".gnu_debugaltlink"))
        elf_file_copy(file);
}

const struct binary_info *binary_info(const struct binary *binary)
{
    return &binary->info;
}

bool binary_is_file(const struct binary *binary, const struct stat *status)
{
    const struct stat *own = &binary->file.status;
    return own->st_dev == status->st_dev && own->st_ino == status->st_ino &&
           own->st_size == status->st_size && own->st_ctim.tv_sec == status->st_ctim.tv_sec &&
           own->st_ctim.tv_nsec == status->st_ctim.tv_nsec;
}

// Zero past the end, which ends every chain.
static uint32_t word_at(struct cursor words, uint64_t index)
{
    uint32_t word = 0;
    if (index < cursor_left(&words) / sizeof word)
        memcpy(&word, words.at + index * sizeof word, sizeof word);
    return word;
}

struct gnu_hash { // the positions count words
    uint64_t bucket_count, first_symbol, buckets_at, chains_at;
};

static struct gnu_hash read_gnu_hash(struct cursor words)
{
    struct gnu_hash hash = {word_at(words, 0), word_at(words, 1),
                            4 + 2 * (uint64_t)word_at(words, 2), 0};
    hash.chains_at = hash.buckets_at + hash.bucket_count;
    return hash.chains_at <= cursor_left(&words) / 4 ? hash : (struct gnu_hash){0};
}

struct symbol_table binary_exported(const struct binary *binary)
{
    const struct dynamic *dynamic = &binary->dynamic;
    struct symbol_table table = elf_file_symbols(&binary->file, SHT_DYNSYM);
    if (table.count)
        return table;
    // Without sections, only the hash tables tell where the symbols end.
    table = dynamic->table;
    uint64_t count = word_at(dynamic->hash, 1);
    struct gnu_hash hash = read_gnu_hash(dynamic->gnu_hash);
    if (!count) {
        for (uint64_t i = 0; i < hash.bucket_count; i++)
            if (word_at(dynamic->gnu_hash, hash.buckets_at + i) > count)
                count = word_at(dynamic->gnu_hash, hash.buckets_at + i);
        while (count && count < table.count &&
               !(word_at(dynamic->gnu_hash, hash.chains_at + count++ - hash.first_symbol) & 1))
            ;
    }
    table.count = count < table.count ? count : table.count;
    return table;
}

static bool is_defined(const Elf64_Sym *symbol)
{
    unsigned type = ELF64_ST_TYPE(symbol->st_info);
    return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS &&
           (type == STT_FUNC || type == STT_OBJECT || type == STT_NOTYPE);
}

static bool exports(const struct dynamic *dynamic, uint64_t index, const char *name)
{
    const Elf64_Sym *symbol = &dynamic->table.symbols[index];
    struct cursor versions = dynamic->versions;
    cursor_bytes(&versions, 2 * index);
    return is_defined(symbol) && !(cursor_fixed(&versions, 2) & VERSION_HIDDEN) &&
           !strcmp(elf_string(dynamic->table.names, symbol->st_name), name);
}

static uint64_t find_by_gnu_hash(const struct dynamic *dynamic, const char *name)
{
    struct gnu_hash table = read_gnu_hash(dynamic->gnu_hash);
    if (!table.bucket_count)
        return 0;
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;
    uint64_t index = word_at(dynamic->gnu_hash, table.buckets_at + hash % table.bucket_count);
    for (; index && index < dynamic->table.count; index++) {
        uint32_t link = word_at(dynamic->gnu_hash, table.chains_at + index - table.first_symbol);
        if ((link | 1) == (hash | 1) && exports(dynamic, index, name))
            return dynamic->table.symbols[index].st_value;
        if (link & 1)
            break;
    }
    return 0;
}

static uint64_t find_by_old_hash(const struct dynamic *dynamic, const char *name)
{
    uint64_t bucket_count = word_at(dynamic->hash, 0);
    if (!bucket_count)
        return 0;
    uint32_t hash = 0;
    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (uint8_t)*at;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uint64_t index = word_at(dynamic->hash, 2 + hash % bucket_count);
    size_t count = dynamic->table.count;
    for (size_t steps = 0; index && index < count && steps < count; steps++) {
        if (exports(dynamic, index, name))
            return dynamic->table.symbols[index].st_value;
        index = word_at(dynamic->hash, 2 + bucket_count + index);
    }
    return 0;
}

static uint64_t find_in_symtab(struct binary *binary, const char *name)
{
    const struct symbol_table *table = &binary->symtab;
    if (!binary->symtab_index.count) {
        // Global symbols come last, and so replace local ones of the same name.
        for (size_t i = 1; i < table->count; i++) {
            if (!is_defined(&table->symbols[i]))
                continue;
            const char *text = elf_string(table->names, table->symbols[i].st_name);
            map_put(&binary->symtab_index, XXH3_64bits(text, strlen(text)), i);
        }
    }
    uint64_t index = map_get(&binary->symtab_index, XXH3_64bits(name, strlen(name)));
    if (!index || strcmp(elf_string(table->names, table->symbols[index].st_name), name) != 0)
        return 0;
    return table->symbols[index].st_value;
}

uint64_t binary_find_symbol(struct binary *binary, const char *symbol)
{
    const struct dynamic *dynamic = &binary->dynamic;
    uint64_t address = cursor_left(&dynamic->gnu_hash) ? find_by_gnu_hash(dynamic, symbol)
                                                       : find_by_old_hash(dynamic, symbol);
    return address ? address : find_in_symtab(binary, symbol);
}

bool binary_imports(const struct binary *binary, const char *symbol)
{
    struct symbol_table table = binary_exported(binary);
    for (size_t i = 1; i < table.count; i++)
        if (table.symbols[i].st_shndx == SHN_UNDEF &&
            !strcmp(elf_string(table.names, table.symbols[i].st_name), symbol))
            return true;
    return false;
}

struct symbol_table binary_full_symbols(struct binary *binary)
{
    const struct debug_file *debug = binary->symtab.count ? NULL : debug_file_find(binary);
    return debug ? elf_file_symbols(&debug->file, SHT_SYMTAB) : binary->symtab;
}

struct binary_sources binary_sources(struct binary *binary)
{
    bool own_lines = elf_file_has_dwarf(&binary->file);
    const struct debug_file *debug =
        own_lines && binary->symtab.count ? NULL : debug_file_find(binary);
    return (struct binary_sources){.symbols = binary_full_symbols(binary).count > 0,
                                   .lines =
                                       own_lines || (debug && elf_file_has_dwarf(&debug->file)),
                                   .debug_file = debug ? debug->path : ""};
}

const void *binary_section(const struct binary *binary, const char *name, size_t *size)
{
    struct cursor bytes = elf_file_contents(&binary->file, elf_file_section(&binary->file, name));
    *size = cursor_left(&bytes);
    return *size ? bytes.at : NULL;
}
