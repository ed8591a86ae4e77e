#include "binary/names.h"

#include "base/memory.h"
#include "binary/dwarf_index.h"
#include "binary/internal.h"
#include "binary/outlined.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 // or libiberty declares its own
#include <libiberty/demangle.h>

#define DIGITS "0123456789"

static void append_bytes(const char *bytes, size_t size, void *name)
{
    size_t used = strlen(name), room = BINARY_NAME_MAX - 1 - used;
    *(char *)mempcpy((char *)name + used, bytes, size < room ? size : room) = '\0';
}

void name_append(char name[BINARY_NAME_MAX], const char *format, ...)
{
    size_t used = strlen(name);
    va_list args;
    va_start(args, format);
    vsnprintf(name + used, BINARY_NAME_MAX - used, format, args);
    va_end(args);
}

static bool starts_with(const char *text, const char *prefix)
{
    return !strncmp(text, prefix, strlen(prefix));
}

// The end of the hash in a symbol of Rust's legacy mangling, or NULL.
static const char *rust_hash_end(const char *symbol)
{
    if (!starts_with(symbol, "_ZN"))
        return NULL;
    for (const char *at = symbol; (at = strstr(at, "17h")); at++)
        if (strspn(at + 3, DIGITS "abcdef") == 16 && at[19] == 'E')
            return at + 20;
    return NULL;
}

// Where the compiler's suffixes, such as ".isra.0", or the symbol's version begin.
static const char *suffixes_of(const char *symbol)
{
    const char *from = rust_hash_end(symbol); // such a symbol has dots of its own
    if (!from)
        from = symbol;
    return from + strcspn(from, *symbol == '.' ? "@" : ".@");
}

static void drop_abi_tags(char *name)
{
    for (char *tag, *end; (tag = strstr(name, "[abi:")) && (end = strchr(tag, ']'));)
        memmove(tag, end + 1, strlen(end + 1) + 1);
}

static bool demangle_cxx(const char *symbol, char *name)
{
    if (!cplus_demangle_v3_callback(symbol, DMGL_NO_OPTS, append_bytes, name))
        return false;
    drop_abi_tags(name);
    // It calls the ordinary destructor, which would be counted twice under one name.
    if (strstr(symbol, "D0Ev") && is_gnu_v3_mangled_dtor(symbol) == gnu_v3_deleting_dtor)
        name_append(name, " [deleting]");
    return true;
}

static void demangle(const char *symbol, size_t length, char *name)
{
    WEFT_SCOPED(memory_drop) char *base = memory_zeroed(length + 1, 1);
    memcpy(base, symbol, length);
    *name = '\0';
    if ((starts_with(base, "_R") || rust_hash_end(base)) &&
        rust_demangle_callback(base, DMGL_NO_OPTS, append_bytes, name))
        return;
    *name = '\0';
    if (starts_with(base, "_Z") && demangle_cxx(base, name))
        return;
    *name = '\0';
    const char *module_end = starts_with(base, "__") ? strstr(base + 2, "_MOD_") : NULL;
    if (module_end)
        name_append(name, "%.*s::%s", (int)(module_end - base - 2), base + 2, module_end + 5);
    else
        append_bytes(base, length, name);
}

// A copy of a whole function stands in for it, so a call of the copy is a call of the function.
static bool marks_a_copy(const char *word, size_t length)
{
    static const char *const copies[] = {"constprop",   "isra",       "lto_priv", "llvm",   "clone",
                                         "specialized", "localalias", "__uniq",   "argprom"};
    for (size_t i = 0; i < COUNT_OF(copies); i++)
        if (strlen(copies[i]) == length && !strncmp(word, copies[i], length))
            return true;
    return false;
}

// Any other suffix stays, with its number: "foo.part.0" is entered on some calls of foo only.
static void append_suffixes(const char *at, char *name)
{
    bool keep = false;
    while (*at == '.') {
        size_t length = strcspn(at + 1, ".@");
        if (strspn(at + 1, DIGITS) < length)
            keep = !marks_a_copy(at + 1, length);
        if (keep)
            append_bytes(at, length + 1, name);
        at += length + 1;
    }
}

void name_from_symbol(const char *symbol, char name[BINARY_NAME_MAX])
{
    const char *suffixes = suffixes_of(symbol);
    demangle(symbol, (size_t)(suffixes - symbol), name);
    append_suffixes(suffixes, name);
}

static bool links_fortran(struct binary *binary)
{
    const struct binary_info *info = binary_info(binary);
    for (size_t i = 0; i < info->needed_count; i++)
        if (starts_with(info->needed[i], "libgfortran"))
            return true;
    return binary_find_symbol(binary, "_gfortran_set_args") != 0;
}

static bool is_fortran(struct binary *binary, uint64_t address)
{
    bool likely = links_fortran(binary);
    // A stray underscore in the C library is no reason to unpack its debug file.
    Dwarf_Die unit;
    if ((!likely && !elf_file_has_dwarf(&binary->file)) ||
        !dwarf_index_unit(binary, address, &unit))
        return likely;
    switch (dwarf_srclang(&unit)) {
    case DW_LANG_Fortran77:
    case DW_LANG_Fortran90:
    case DW_LANG_Fortran95:
    case DW_LANG_Fortran03:
    case DW_LANG_Fortran08:
        return true;
    case -1:
        return likely;
    default:
        return false;
    }
}

// Fortran compilers call the main program MAIN__, and add an underscore to external procedures.
static void undo_fortran(struct binary *binary, uint64_t address, char *name)
{
    size_t length = strlen(name);
    if (!strcmp(name, "MAIN__")) {
        Dwarf_Die entry;
        uint64_t program = binary_find_symbol(binary, "MAIN__");
        bool known = dwarf_index_function(binary, program ? program : address, &entry);
        const char *written = known ? dwarf_diename(&entry) : NULL;
        // The C function that starts the program is main already.
        if (written && strcmp(written, "main") != 0 && !strchr(written, '.'))
            snprintf(name, BINARY_NAME_MAX, "%s", written);
    } else if (length > 1 && name[length - 1] == '_' && *name != '_' &&
               strspn(name, "abcdefghijklmnopqrstuvwxyz_" DIGITS) == length &&
               is_fortran(binary, address)) {
        name[length - 1] = '\0';
    }
}

// Returns the suffixes, which are not yet in the name.
static const char *base_name(struct binary *binary, const struct function *function, char *name)
{
    const char *symbol = function->symbol;
    // The dots in Go's names separate packages.
    const char *suffixes = binary_info(binary)->go ? strchr(symbol, '\0') : suffixes_of(symbol);
    demangle(symbol, (size_t)(suffixes - symbol), name);
    undo_fortran(binary, function->address, name);
    return suffixes;
}

void binary_function_name(struct binary *binary, size_t index, char name[BINARY_NAME_MAX])
{
    const struct function *functions;
    *name = '\0';
    if (index >= binary_functions(binary, &functions))
        return;
    if (functions[index].symbol)
        append_suffixes(base_name(binary, &functions[index], name), name);
    if (!*name)
        name_append(name, "%s+0x%" PRIx64, binary_info(binary)->name, functions[index].address);
}

bool binary_enclosing_name(struct binary *binary, size_t index, char name[BINARY_NAME_MAX])
{
    const struct function *functions;
    binary_functions(binary, &functions);
    ptrdiff_t origin = outlined_origin(binary, index);
    if (origin < 0 || !functions[origin].symbol) {
        binary_function_name(binary, index, name);
        return false;
    }
    base_name(binary, &functions[origin], name);
    return true;
}
