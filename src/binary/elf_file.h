// A mapped ELF file, with bounds-checked views of its parts. Every library of every process is
// opened at start-up, so this reads the few tables in place rather than through libelf.
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#include <elf.h>
#include <sys/stat.h>

struct elf_file {
    const uint8_t *bytes;
    size_t size;
    struct stat status;
    bool copied;              // the bytes no longer depend on the file
    const Elf64_Ehdr *header; // NULL unless it is 64-bit and for this CPU
    const Elf64_Phdr *segments;
    const Elf64_Shdr *sections;
    size_t segment_count, section_count;
    struct cursor section_names;
};

struct symbol_table {
    const Elf64_Sym *symbols;
    size_t count;
    struct cursor names;
};

// Leaves `fd` open.
bool elf_file_map(struct elf_file *file, int fd, struct weft_error *err);
void elf_file_fini(struct elf_file *file);
// Replaces the mapping with a writable copy at the same address, if there is memory for it.
void elf_file_copy(struct elf_file *file);

// Each cursor is empty where the file has no such bytes.
struct cursor elf_file_range(const struct elf_file *file, uint64_t offset, uint64_t size);
// From an address to the end of what its segment loads from the file.
struct cursor elf_file_at(const struct elf_file *file, uint64_t address);
struct cursor elf_file_contents(const struct elf_file *file, const Elf64_Shdr *section);
struct cursor elf_file_build_id(const struct elf_file *file);

const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type);
const Elf64_Shdr *elf_file_section(const struct elf_file *file, const char *name);
struct symbol_table elf_file_symbols(const struct elf_file *file, uint32_t section_type);
bool elf_file_has_dwarf(const struct elf_file *file);

// The bytes as an array of `size`-byte items, or NULL and a count of 0 if they are misaligned.
const void *elf_array(struct cursor bytes, size_t size, size_t *count);
// "" for a string that does not end inside the table.
const char *elf_string(struct cursor table, uint64_t offset);
