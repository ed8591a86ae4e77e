// Names a static variable, or the element or member of it that lies at an address.
#include "binary/dwarf_index.h"
#include "binary/internal.h"
#include "binary/names.h"
#include "binary/sorted.h"

#include <dwarf.h>
#include <inttypes.h>

#define MAX_TYPE_DEPTH 32
#define MAX_DIMENSIONS 15

struct variable {
    uint64_t address, size;
    const char *symbol;
};

struct variables {
    VECTOR(struct variable) symbols;
    // Units are read only until the wanted variable turns up.
    VECTOR(Dwarf_Die) entries;
    struct map entry_at; // an address -> an index + 1
    Dwarf_CU *last_unit;
    bool all_units_read;
};

static void add_symbols(struct variables *variables, struct symbol_table table)
{
    for (size_t i = 0; i < table.count; i++) {
        const Elf64_Sym *symbol = &table.symbols[i];
        const char *name = elf_string(table.names, symbol->st_name);
        if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT && symbol->st_shndx != SHN_UNDEF &&
            symbol->st_size && *name)
            vector_push(&variables->symbols,
                        (struct variable){symbol->st_value, symbol->st_size, name});
    }
}

static struct variables *variables_get(struct binary *binary)
{
    if (!binary->variables) {
        binary->variables = NEW(struct variables);
        add_symbols(binary->variables, binary_full_symbols(binary));
        add_symbols(binary->variables, binary_exported(binary)); // the last alias wins
        sort_by_address(&binary->variables->symbols);
    }
    return binary->variables;
}

void variables_free(struct variables *variables)
{
    if (!variables)
        return;
    vector_fini(&variables->symbols);
    vector_fini(&variables->entries);
    map_fini(&variables->entry_at);
    free(variables);
}

static void add_entry(void *context, Dwarf_Die *entry)
{
    struct variables *variables = context;
    Dwarf_Attribute location, indexed;
    Dwarf_Op *steps;
    size_t count;
    if (!dwarf_attr(entry, DW_AT_location, &location) ||
        dwarf_getlocation(&location, &steps, &count) || count != 1)
        return;
    Dwarf_Addr address = steps->number;
    if (steps->atom == DW_OP_addrx || steps->atom == DW_OP_GNU_addr_index) {
        if (dwarf_getlocation_attr(&location, steps, &indexed) ||
            dwarf_formaddr(&indexed, &address))
            return;
    } else if (steps->atom != DW_OP_addr) {
        return;
    }
    vector_push(&variables->entries, *entry);
    map_put(&variables->entry_at, address, variables->entries.count);
}

static bool type_of(Dwarf_Die *entry, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(entry, DW_AT_type, &attribute), type) &&
           !dwarf_peel_type(type, type);
}

static bool find_type(struct binary *binary, uint64_t address, Dwarf_Die *type)
{
    struct variables *variables = binary->variables;
    Dwarf *handle = dwarf_index_handle(binary);
    while (handle && !variables->all_units_read && !map_get(&variables->entry_at, address)) {
        Dwarf_Die unit, split;
        variables->all_units_read = dwarf_get_units(
            handle, variables->last_unit, &variables->last_unit, NULL, NULL, &unit, &split);
        if (!variables->all_units_read && unit.addr)
            dwarf_index_walk(split.addr ? &split : &unit, DW_TAG_variable, add_entry, variables);
    }
    uint64_t found = map_get(&variables->entry_at, address);
    return found && type_of(&variables->entries.items[found - 1], type);
}

static uint64_t number_or(Dwarf_Die *entry, unsigned name, uint64_t otherwise)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), &value) ? otherwise : value;
}

static bool enter_element(Dwarf_Die *type, uint64_t *offset, char *name)
{
    Dwarf_Die element, range, unit;
    Dwarf_Word size;
    Dwarf_Sword base = 0;
    if (!type_of(type, &element) || dwarf_aggregate_size(&element, &size) || !size)
        return false;
    if (dwarf_diecu(type, &unit, NULL, NULL))
        dwarf_default_lower_bound(dwarf_srclang(&unit), &base);
    bool fortran = base == 1; // and so the first index varies fastest

    uint64_t lows[MAX_DIMENSIONS], lengths[MAX_DIMENSIONS], indexes[MAX_DIMENSIONS];
    size_t count = 0;
    for (int end = dwarf_child(type, &range); !end && count < MAX_DIMENSIONS;
         end = dwarf_siblingof(&range, &range), count++) {
        lows[count] = number_or(&range, DW_AT_lower_bound, (uint64_t)base);
        uint64_t high = number_or(&range, DW_AT_upper_bound, lows[count] - 1);
        lengths[count] = number_or(&range, DW_AT_count, high + 1 - lows[count]);
    }
    uint64_t rest = *offset / size;
    for (size_t step = 0; step < count; step++) {
        size_t i = fortran ? step : count - 1 - step;
        indexes[i] = lows[i] + (lengths[i] ? rest % lengths[i] : rest);
        rest = lengths[i] ? rest / lengths[i] : 0;
    }
    for (size_t i = 0; i < count; i++) {
        if (fortran)
            name_append(name, "%s%" PRId64 "%s", i ? "," : "(", (int64_t)indexes[i],
                        i + 1 == count ? ")" : "");
        else
            name_append(name, "[%" PRIu64 "]", indexes[i]);
    }
    *offset %= size;
    *type = element;
    return true;
}

static bool enter_member(Dwarf_Die *type, uint64_t *offset, char *name)
{
    // The insides of a library's type, such as a mutex, would only obscure the name.
    const char *file = dwarf_index_declaring_file(type);
    Dwarf_Die member, inner, unit;
    bool opaque =
        file ? source_is_system(file)
             : dwarf_diecu(type, &unit, NULL, NULL) && dwarf_srclang(&unit) == DW_LANG_Rust;
    for (int end = dwarf_child(type, &member); !end; end = dwarf_siblingof(&member, &member)) {
        uint64_t start = number_or(&member, DW_AT_data_member_location, UINT64_MAX);
        Dwarf_Word size;
        if (start > *offset || !type_of(&member, &inner) || dwarf_aggregate_size(&inner, &size) ||
            *offset - start >= size)
            continue;
        if (dwarf_tag(&member) == DW_TAG_inheritance && size == 1)
            continue; // an empty base shares its address with a member
        const char *field = dwarf_diename(&member);
        bool is_std_array = field && (!strcmp(field, "_M_elems") || !strcmp(field, "__elems_"));
        if (opaque && !is_std_array)
            return false;
        if (field && !is_std_array)
            name_append(name, ".%s", field);
        *offset -= start;
        *type = inner;
        return true;
    }
    return false;
}

static bool enter(Dwarf_Die *type, uint64_t *offset, char *name)
{
    int tag = dwarf_tag(type);
    if (tag == DW_TAG_array_type)
        return enter_element(type, offset, name);
    return (tag == DW_TAG_structure_type || tag == DW_TAG_class_type) &&
           enter_member(type, offset, name);
}

bool binary_variable_name(struct binary *binary, uint64_t address, bool with_fields,
                          char name[BINARY_NAME_MAX])
{
    const struct variables *variables = variables_get(binary);
    const struct variable *variable = last_up_to(&variables->symbols, address);
    if (!variable || address - variable->address >= variable->size)
        return false;
    name_from_symbol(variable->symbol, name);
    uint64_t offset = address - variable->address;
    Dwarf_Die type;
    if (with_fields && find_type(binary, variable->address, &type))
        for (int depth = 0; depth < MAX_TYPE_DEPTH && enter(&type, &offset, name);)
            depth++;
    if (offset)
        name_append(name, "+0x%" PRIx64, offset);
    return true;
}

bool binary_variable_extent(struct binary *binary, uint64_t address, uint64_t *start, uint64_t *end)
{
    const struct variables *variables = variables_get(binary);
    size_t next = count_below(&variables->symbols, address + 1);
    *start = binary_info(binary)->start;
    *end = next < variables->symbols.count ? variables->symbols.items[next].address
                                           : binary_info(binary)->end;
    if (!next)
        return false;
    const struct variable *last = &variables->symbols.items[next - 1];
    *start = last->address + last->size;
    if (address - last->address >= last->size)
        return false;
    *end = *start;
    *start = last->address;
    return true;
}
