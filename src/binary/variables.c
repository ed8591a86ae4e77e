// Names a static variable, or the element or member of it that lies at an address, and finds
// one by such a name.
#include "base/source.h"
#include "binary/dwarf_index.h"
#include "binary/internal.h"
#include "binary/names.h"
#include "binary/sorted.h"

#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>

#define MAX_TYPE_DEPTH 32
#define MAX_BASE_DEPTH 6
#define MAX_DIMENSIONS 15
#define SELECTORS ".%[("

struct variable {
    uint64_t address, size;
    const char *symbol;
};

struct variables {
    VECTOR(struct variable) symbols, thread_locals;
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
        struct variable variable = {symbol->st_value, symbol->st_size, name};
        if (symbol->st_shndx == SHN_UNDEF || !symbol->st_size || !*name)
            continue;
        if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT)
            vector_push(&variables->symbols, variable);
        else if (ELF64_ST_TYPE(symbol->st_info) == STT_TLS)
            vector_push(&variables->thread_locals, variable);
    }
}

static struct variables *variables_get(struct binary *binary)
{
    if (!binary->variables) {
        binary->variables = NEW(struct variables);
        add_symbols(binary->variables, binary_full_symbols(binary));
        add_symbols(binary->variables, binary_exported(binary)); // the last alias wins
        sort_by_address(&binary->variables->symbols);
        sort_by_address(&binary->variables->thread_locals);
    }
    return binary->variables;
}

void variables_free(struct variables *variables)
{
    if (!variables)
        return;
    vector_fini(&variables->symbols);
    vector_fini(&variables->thread_locals);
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

struct array_shape {
    Dwarf_Die element;
    Dwarf_Word element_bytes;
    bool is_fortran; // and so the first index varies fastest
    size_t count;
    uint64_t lows[MAX_DIMENSIONS], lengths[MAX_DIMENSIONS];
};

static bool shape_of(Dwarf_Die *type, struct array_shape *out)
{
    Dwarf_Die range, unit;
    Dwarf_Sword base = 0;
    if (dwarf_tag(type) != DW_TAG_array_type || !type_of(type, &out->element) ||
        dwarf_aggregate_size(&out->element, &out->element_bytes) || !out->element_bytes)
        return false;
    if (dwarf_diecu(type, &unit, NULL, NULL))
        dwarf_default_lower_bound(dwarf_srclang(&unit), &base);
    out->is_fortran = base == 1;
    out->count = 0;
    for (int end = dwarf_child(type, &range); !end && out->count < MAX_DIMENSIONS;
         end = dwarf_siblingof(&range, &range), out->count++) {
        uint64_t low = out->lows[out->count] = number_or(&range, DW_AT_lower_bound, (uint64_t)base);
        uint64_t high = number_or(&range, DW_AT_upper_bound, low - 1);
        out->lengths[out->count] = number_or(&range, DW_AT_count, high + 1 - low);
    }
    return true;
}

static bool enter_element(Dwarf_Die *type, uint64_t *offset, char *name)
{
    struct array_shape shape;
    if (!shape_of(type, &shape))
        return false;
    const uint64_t *lows = shape.lows, *lengths = shape.lengths, size = shape.element_bytes;
    uint64_t indexes[MAX_DIMENSIONS];
    size_t count = shape.count;
    bool fortran = shape.is_fortran;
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
    *type = shape.element;
    return true;
}

static bool is_std_array_member(const char *field)
{
    return field && (!strcmp(field, "_M_elems") || !strcmp(field, "__elems_"));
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
        bool is_std_array = is_std_array_member(field);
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

// Steps into the array that a std::array wraps.
static void unwrap(Dwarf_Die *type)
{
    Dwarf_Die member;
    for (int end = dwarf_child(type, &member); !end; end = dwarf_siblingof(&member, &member))
        if (is_std_array_member(dwarf_diename(&member)) && type_of(&member, type))
            return;
}

uint64_t binary_variable_element_bytes(struct binary *binary, uint64_t address)
{
    const struct variable *variable = last_up_to(&variables_get(binary)->symbols, address);
    Dwarf_Die type;
    struct array_shape shape;
    if (!variable || !find_type(binary, variable->address, &type))
        return 0;
    unwrap(&type);
    return shape_of(&type, &shape) ? shape.element_bytes : 0;
}

struct selection {
    const char *rest; // of the text
    Dwarf_Die type;
    uint64_t address;
    Dwarf_Word bytes;
};

// C's "[1][2]" may leave out the later indices; Fortran's "(1,2)" has them all.
static bool select_element(struct selection *at, struct weft_error *err)
{
    struct array_shape shape;
    unwrap(&at->type);
    if (!shape_of(&at->type, &shape))
        return weft_fail(err, WEFT_ERR_USAGE, "what comes before '%s' is not an array", at->rest);
    uint64_t stride = shape.element_bytes;
    for (size_t i = 0; !shape.is_fortran && i < shape.count; i++)
        stride *= i ? shape.lengths[i] : 1;
    for (size_t i = 0; i < shape.count && (shape.is_fortran || *at->rest); i++) {
        const char *marks = !shape.is_fortran ? "[]" : !i ? "(" : ",";
        char *end;
        uint64_t index = (uint64_t)strtoll(at->rest + !!*at->rest, &end, 10) - shape.lows[i];
        bool closes = !shape.is_fortran || i + 1 == shape.count;
        if (*at->rest != *marks || end == at->rest + 1 ||
            (closes && *end != (shape.is_fortran ? ')' : ']')))
            return weft_fail(err, WEFT_ERR_USAGE, "an index such as %s must come at '%s'",
                             shape.is_fortran ? "(1,2), one for each dimension," : "[0]", at->rest);
        if (index >= shape.lengths[i])
            return weft_fail(err, WEFT_ERR_USAGE,
                             "the index at '%s' is outside the array's %" PRIu64 " elements",
                             at->rest, shape.lengths[i]);
        at->rest = end + closes;
        at->address += index * stride;
        at->bytes = shape.is_fortran ? shape.element_bytes : stride;
        if (shape.is_fortran)
            stride *= shape.lengths[i];
        else if (i + 1 < shape.count && shape.lengths[i + 1])
            stride /= shape.lengths[i + 1];
    }
    at->type = shape.element;
    return true;
}

// Also in base classes and in members that have no name.
static bool find_member(Dwarf_Die *type, const char *name, size_t length, int depth,
                        struct selection *at)
{
    Dwarf_Die member, inner;
    for (int end = dwarf_child(type, &member); !end; end = dwarf_siblingof(&member, &member)) {
        const char *field = dwarf_diename(&member);
        int tag = dwarf_tag(&member);
        uint64_t start = number_or(&member, DW_AT_data_member_location,
                                   dwarf_tag(type) == DW_TAG_union_type ? 0 : UINT64_MAX);
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) || start == UINT64_MAX ||
            !type_of(&member, &inner))
            continue;
        bool is_it = field && strlen(field) == length && !strncmp(field, name, length) &&
                     !dwarf_aggregate_size(&inner, &at->bytes);
        if (is_it)
            at->type = inner;
        if (is_it || (!field && depth < MAX_BASE_DEPTH &&
                      find_member(&inner, name, length, depth + 1, at))) {
            at->address += start;
            return true;
        }
    }
    return false;
}

static bool select_member(struct selection *at, struct weft_error *err)
{
    const char *name = at->rest + 1;
    size_t length = strcspn(name, SELECTORS);
    Dwarf_Die type = at->type;
    at->rest = name + length;
    return find_member(&type, name, length, 0, at) ||
           weft_fail(err, WEFT_ERR_USAGE, "there is no field '%.*s'", (int)length, name);
}

// A name may leave out its namespace, module or function. Fortran's are in lower case.
static const struct variable *find_symbol(struct binary *binary, const char *text, size_t length)
{
    const char *word = text + length;
    while (word > text && word[-1] != ':')
        word--;
    char needle[BINARY_NAME_MAX], name[BINARY_NAME_MAX];
    snprintf(needle, sizeof needle, "%.*s", (int)(text + length - word), word);
    const struct variable *likely = NULL;
    VECTOR_EACH (variable, &variables_get(binary)->symbols) {
        if (!strcasestr(variable->symbol, needle))
            continue;
        name_from_symbol(variable->symbol, name);
        size_t own = strlen(name);
        if (own == length && !strncmp(name, text, length))
            return variable;
        const char *tail = own >= length ? name + own - length : NULL;
        if (!likely && tail && (tail == name || tail[-1] == ':') &&
            !(strstr(variable->symbol, "_MOD_") ? strncasecmp : strncmp)(tail, text, length))
            likely = variable;
    }
    return likely;
}

bool binary_variable_find(struct binary *binary, const char *text, uint64_t *address,
                          uint64_t *bytes, struct weft_error *err)
{
    size_t length = strcspn(text, SELECTORS);
    const struct variable *variable = length ? find_symbol(binary, text, length) : NULL;
    err->code = WEFT_OK;
    if (!variable)
        return false;
    struct selection at = {
        .rest = text + length, .address = variable->address, .bytes = variable->size};
    if (*at.rest && !find_type(binary, variable->address, &at.type))
        return weft_fail(
            err, WEFT_ERR_USAGE,
            "fields and indices need debug information (-g), and %s has none for '%.*s'",
            binary_info(binary)->name, (int)length, text);
    for (int depth = 0; *at.rest; depth++) {
        if (depth == MAX_TYPE_DEPTH)
            return weft_fail(err, WEFT_ERR_USAGE, "it has more than %d parts", MAX_TYPE_DEPTH);
        if (!(*at.rest == '.' || *at.rest == '%' ? select_member : select_element)(&at, err))
            return false;
    }
    *address = at.address;
    *bytes = at.bytes;
    return true;
}

uint64_t binary_thread_local_bytes(const struct binary *binary)
{
    const Elf64_Phdr *segment = elf_file_segment(&binary->file, PT_TLS);
    uint64_t step = segment && segment->p_align ? segment->p_align : 1;
    return segment ? (segment->p_memsz + step - 1) / step * step : 0;
}

bool binary_thread_local_at(struct binary *binary, uint64_t offset, uint64_t *start, uint64_t *end,
                            char name[BINARY_NAME_MAX])
{
    const struct variable *variable = last_up_to(&variables_get(binary)->thread_locals, offset);
    if (!variable || offset - variable->address >= variable->size)
        return false;
    name_from_symbol(variable->symbol, name);
    *start = variable->address;
    *end = variable->address + variable->size;
    return true;
}
