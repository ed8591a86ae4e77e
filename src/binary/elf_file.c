#include "binary/elf_file.h"

#include "binary/cpu.h"

#include <sys/mman.h>

struct cursor elf_file_range(const struct elf_file *file, uint64_t offset, uint64_t size)
{
    if (offset > file->size || size > file->size - offset)
        return cursor_over(NULL, 0);
    return cursor_over(file->bytes + offset, size);
}

struct cursor elf_file_at(const struct elf_file *file, uint64_t address)
{
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        uint64_t inside = address - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && inside < segment->p_filesz)
            return elf_file_range(file, segment->p_offset + inside, segment->p_filesz - inside);
    }
    return cursor_over(NULL, 0);
}

struct cursor elf_file_contents(const struct elf_file *file, const Elf64_Shdr *section)
{
    if (!section || section->sh_type == SHT_NOBITS)
        return cursor_over(NULL, 0);
    return elf_file_range(file, section->sh_offset, section->sh_size);
}

const void *elf_array(struct cursor bytes, size_t size, size_t *count)
{
    size_t alignment = size < 8 ? size : 8;
    *count = (uintptr_t)bytes.at % alignment ? 0 : cursor_left(&bytes) / size;
    return *count ? bytes.at : NULL;
}

const char *elf_string(struct cursor table, uint64_t offset)
{
    size_t size = cursor_left(&table);
    if (offset >= size || (table.end[-1] && !memchr(table.at + offset, 0, size - offset)))
        return "";
    return (const char *)table.at + offset;
}

const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type)
{
    for (size_t i = 0; i < file->segment_count; i++)
        if (file->segments[i].p_type == type)
            return &file->segments[i];
    return NULL;
}

const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name)
{
    for (size_t i = 0; i < file->section_count; i++)
        if (!strcmp(elf_string(file->section_names, file->sections[i].sh_name), name))
            return &file->sections[i];
    return NULL;
}

struct symbol_table elf_file_symbols(const struct elf_file *file, uint32_t section_type)
{
    struct symbol_table table = {0};
    for (size_t i = 0; i < file->section_count && !table.count; i++) {
        const Elf64_Shdr *section = &file->sections[i];
        if (section->sh_type != section_type || section->sh_link >= file->section_count)
            continue;
        table.symbols =
            elf_array(elf_file_contents(file, section), sizeof(Elf64_Sym), &table.count);
        table.names = elf_file_contents(file, &file->sections[section->sh_link]);
    }
    return table;
}

bool elf_file_has_dwarf(const struct elf_file *file)
{
    const Elf64_Shdr *section = elf_file_section(file, ".debug_info");
    if (!section)
        section = elf_file_section(file, ".zdebug_info");
    return section && section->sh_type != SHT_NOBITS;
}

static struct cursor find_build_id(struct cursor notes, uint64_t alignment)
{
    const uint8_t *start = notes.at;
    size_t mask = alignment == 8 ? 7 : 3;
    while (cursor_left(&notes)) {
        size_t name_size = cursor_fixed(&notes, 4), size = cursor_fixed(&notes, 4);
        uint64_t type = cursor_fixed(&notes, 4);
        const uint8_t *name = cursor_bytes(&notes, name_size);
        cursor_bytes(&notes, (size_t)(start - notes.at) & mask);
        const uint8_t *id = cursor_bytes(&notes, size);
        if (!notes.failed && type == NT_GNU_BUILD_ID && name_size == 4 && !memcmp(name, "GNU", 4))
            return cursor_over(id, size);
        cursor_bytes(&notes, (size_t)(start - notes.at) & mask);
    }
    return cursor_over(NULL, 0);
}

struct cursor elf_file_build_id(const struct elf_file *file)
{
    // A debug file's segments describe the file that it was split from, so sections come first.
    struct cursor id =
        find_build_id(elf_file_contents(file, elf_file_section(file, ".note.gnu.build-id")), 4);
    for (size_t i = 0; i < file->segment_count && !cursor_left(&id); i++) {
        const Elf64_Phdr *notes = &file->segments[i];
        if (notes->p_type == PT_NOTE)
            id = find_build_id(elf_file_range(file, notes->p_offset, notes->p_filesz),
                               notes->p_align);
    }
    return id;
}

// The loader never reads sections, so a file whose section table is damaged simply has none.
static void read_sections(struct elf_file *file)
{
    const Elf64_Ehdr *header = file->header;
    size_t room;
    const Elf64_Shdr *sections =
        elf_array(elf_file_range(file, header->e_shoff, file->size - header->e_shoff),
                  sizeof *sections, &room);
    if (!header->e_shoff || !sections || header->e_shentsize != sizeof *sections)
        return;
    size_t count = header->e_shnum ? header->e_shnum : sections[0].sh_size;
    size_t names = header->e_shstrndx == SHN_XINDEX ? sections[0].sh_link : header->e_shstrndx;
    if (count > room || names >= count)
        return;
    file->sections = sections;
    file->section_count = count;
    file->section_names = elf_file_contents(file, &sections[names]);
}

static bool read_headers(struct elf_file *file, struct weft_error *err)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)file->bytes;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return weft_fail(err, WEFT_ERR_CORRUPT, "not an ELF file");
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
        header->e_machine != CPU_ELF_MACHINE)
        return true;
    file->header = header;
    file->segments =
        elf_array(elf_file_range(file, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)),
                  sizeof(Elf64_Phdr), &file->segment_count);
    if (header->e_phnum && (!file->segments || header->e_phentsize != sizeof(Elf64_Phdr)))
        return weft_fail(err, WEFT_ERR_CORRUPT, "its program headers are damaged or cut off");
    read_sections(file);
    return true;
}

bool elf_file_map(struct elf_file *file, int fd, struct weft_error *err)
{
    *file = (struct elf_file){0};
    if (fstat(fd, &file->status))
        return weft_fail_errno(err, "cannot examine it");
    if (!S_ISREG(file->status.st_mode) || (size_t)file->status.st_size < sizeof(Elf64_Ehdr))
        return weft_fail(err, WEFT_ERR_CORRUPT, "not an ELF file");
    void *bytes = mmap(NULL, (size_t)file->status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED)
        return weft_fail_errno(err, "cannot map it");
    file->bytes = bytes;
    file->size = (size_t)file->status.st_size;
    if (read_headers(file, err))
        return true;
    elf_file_fini(file);
    return false;
}

void elf_file_copy(struct elf_file *file)
{
    void *copy = mmap(NULL, file->size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (copy == MAP_FAILED)
        return;
    memcpy(copy, file->bytes, file->size);
    file->copied = mremap(copy, file->size, file->size, MREMAP_MAYMOVE | MREMAP_FIXED,
                          (void *)file->bytes) != MAP_FAILED;
    if (!file->copied)
        munmap(copy, file->size);
}

void elf_file_fini(struct elf_file *file)
{
    if (file->bytes)
        munmap((void *)file->bytes, file->size);
    *file = (struct elf_file){0};
}
