// A binary's DWARF, indexed by address. It does without .debug_aranges, which clang and rustc omit.
#pragma once

#include "binary/binary.h"

#include <elfutils/libdw.h>

struct dwarf_index;

void dwarf_index_free(struct dwarf_index *index);

// NULL when the binary has no DWARF.
Dwarf *dwarf_index_handle(struct binary *binary);
// The unit whose code holds the address, and the function (not an inlined one) in it that does.
bool dwarf_index_unit(struct binary *binary, uint64_t address, Dwarf_Die *unit);
bool dwarf_index_function(struct binary *binary, uint64_t address, Dwarf_Die *function);

// Calls `visit` for every entry below `root` that has the tag.
void dwarf_index_walk(Dwarf_Die *root, int tag, void (*visit)(void *context, Dwarf_Die *entry),
                      void *context);

// Where the entry is declared, or NULL.
const char *dwarf_index_declaring_file(Dwarf_Die *entry);
// The source file that an attribute such as DW_AT_call_file names, or NULL.
const char *dwarf_index_file(Dwarf_Attribute *attribute);
// Makes a path from the unit absolute. The result lasts while the binary is open.
const char *dwarf_index_full_path(struct binary *binary, Dwarf_Die *unit, const char *path);
