// The state of an open binary, shared by the files of this layer.
#pragma once

#include "base/map.h"
#include "binary/binary.h"
#include "binary/cache_folder.h"
#include "binary/elf_file.h"

#define BUILD_ID_MAX_BYTES 64

struct dynamic {
    struct symbol_table table; // its count is only a bound: see binary_exported()
    struct cursor gnu_hash, hash, versions, relocations;
    bool text_relocations, packed_relocations;
};

struct debug_file {
    bool sought;
    char *path; // NULL when there is none
    int fd;
    struct elf_file file;
};

struct binary {
    struct binary_info info;
    char *path;
    char build_id[2 * BUILD_ID_MAX_BYTES + 1];
    VECTOR(const char *) needed;
    int fd; // kept only when the file holds DWARF
    bool trusted;
    struct elf_file file;
    struct dynamic dynamic;
    struct symbol_table symtab;

    // Each of these is filled when first needed.
    struct map symtab_index; // a name's hash -> its index in symtab
    struct debug_file debug;
    struct layout *own_layout, *full_layout;
    struct dwarf_index *dwarf;
    struct variables *variables;
    struct known_rules *known_rules;
    struct plan *read_ahead;
    struct cache_key read_ahead_key;
};

// A program may unload a plug-in and write another over it before the first one's names are read.
// So a file whose functions are wanted is copied, unless it is large or belongs to the system.
void binary_secure_bytes(struct binary *binary);

struct symbol_table binary_exported(const struct binary *binary);
// The file's own full symbol table, or else its debug file's.
struct symbol_table binary_full_symbols(struct binary *binary);

// NULL when there is none.
const struct debug_file *debug_file_find(struct binary *binary);
void debug_file_fini(struct debug_file *debug);

void variables_free(struct variables *variables);
