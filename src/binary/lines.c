// Source lines of instructions and functions.
#include "base/source.h"
#include "binary/dwarf_index.h"

#include <dwarf.h>

#define MAX_INLINING 256

static struct source_line line_in(struct binary *binary, Dwarf_Die *unit, const char *file,
                                  uint64_t line)
{
    if (!file)
        return (struct source_line){"", 0};
    return (struct source_line){dwarf_index_full_path(binary, unit, file), (unsigned)line};
}

static struct source_line table_line(struct binary *binary, Dwarf_Die *unit, uint64_t address)
{
    Dwarf_Line *row = dwarf_getsrc_die(unit, address);
    int line = 0;
    bool known = row && !dwarf_lineno(row, &line);
    return line_in(binary, unit, known ? dwarf_linesrc(row, NULL, NULL) : NULL, (uint64_t)line);
}

static bool enter_scope(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die child;
    for (int end = dwarf_child(scope, &child); !end; end = dwarf_siblingof(&child, &child)) {
        if (dwarf_haspc(&child, address) > 0) {
            *scope = child;
            return true;
        }
    }
    return false;
}

struct source_line binary_line_at(struct binary *binary, uint64_t address)
{
    Dwarf_Die unit, scope;
    if (!dwarf_index_unit(binary, address, &unit))
        return (struct source_line){"", 0};
    struct source_line line = table_line(binary, &unit, address);
    if (!source_is_system(line.file) || !dwarf_index_function(binary, address, &scope))
        return line;
    // The innermost inlined call that the program itself wrote.
    for (int depth = 0; depth < MAX_INLINING && enter_scope(&scope, address); depth++) {
        Dwarf_Attribute attribute;
        Dwarf_Word number;
        const char *file = dwarf_index_file(dwarf_attr(&scope, DW_AT_call_file, &attribute));
        if (file && !source_is_system(file) &&
            !dwarf_formudata(dwarf_attr(&scope, DW_AT_call_line, &attribute), &number))
            line = line_in(binary, &unit, file, number);
    }
    return line;
}

const char *binary_file_at(struct binary *binary, uint64_t address)
{
    Dwarf_Die unit;
    return dwarf_index_unit(binary, address, &unit) ? table_line(binary, &unit, address).file : "";
}

// Of the rows at one address, the first is the function's own and the rest are its statements'.
static struct source_line opening_line(struct binary *binary, Dwarf_Die *unit, uint64_t address)
{
    Dwarf_Lines *rows;
    size_t count;
    if (dwarf_getsrclines(unit, &rows, &count))
        count = 0;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        Dwarf_Addr at;
        bool ends;
        int line;
        if (!dwarf_lineaddr(row, &at) && at == address && !dwarf_lineendsequence(row, &ends) &&
            !ends && !dwarf_lineno(row, &line))
            return line_in(binary, unit, dwarf_linesrc(row, NULL, NULL), (uint64_t)line);
    }
    return table_line(binary, unit, address);
}

struct source_line binary_function_line(struct binary *binary, size_t index)
{
    const struct function *functions;
    Dwarf_Die unit, function;
    if (index >= binary_functions(binary, &functions) ||
        !dwarf_index_unit(binary, functions[index].address, &unit))
        return (struct source_line){"", 0};
    int line;
    if (dwarf_index_function(binary, functions[index].address, &function) &&
        !dwarf_decl_line(&function, &line) && line > 0) {
        const char *file = dwarf_index_declaring_file(&function);
        if (file)
            return line_in(binary, &unit, file, (uint64_t)line);
    }
    // Outlined bodies and assembly have no declaration.
    return opening_line(binary, &unit, functions[index].address);
}
