#include "binary/unwind.h"

#include "base/map.h"
#include "binary/cpu.h"

#include <dwarf.h>

enum {
    ENCODING_FORMAT = 0x0f,
    ENCODING_BASE = 0x70,
    OPERAND_IN_OPCODE = 0x3f,
};

// A cursor that knows the address of its bytes, which pc-relative pointers need.
struct reader {
    struct cursor in;
    uint64_t address_less_pointer;
};

static struct reader reader_at(const struct elf_file *file, uint64_t address)
{
    struct cursor in = elf_file_at(file, address);
    return (struct reader){in, address - (uintptr_t)in.at};
}

static uint8_t read_byte(struct cursor *in)
{
    return in->at < in->end ? *in->at++ : (uint8_t)cursor_fixed(in, 1);
}

static uint64_t read_signed(struct cursor *in)
{
    const uint8_t *start = in->at;
    uint64_t value = 0;
    uint8_t byte;
    unsigned shift = 0;
    do {
        byte = read_byte(in);
        value |= (uint64_t)(byte & 0x7f) << shift;
        shift += 7;
    } while (byte & 0x80 && shift < 64);
    return in->at != start && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

static uint64_t read_number(struct cursor *in, uint8_t encoding)
{
    switch (encoding & ENCODING_FORMAT) {
    case DW_EH_PE_uleb128:
        return cursor_varint(in);
    case DW_EH_PE_sleb128:
        return read_signed(in);
    case DW_EH_PE_udata2:
        return cursor_fixed(in, 2);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)cursor_fixed(in, 2);
    case DW_EH_PE_udata4:
        return cursor_fixed(in, 4);
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_fixed(in, 4);
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_fixed(in, 8);
    default:
        return cursor_bytes(in, SIZE_MAX) != NULL; // fails the cursor
    }
}

static uint64_t read_pointer(struct reader *reader, uint8_t encoding)
{
    if (encoding == DW_EH_PE_omit)
        return 0;
    uint64_t address = reader->address_less_pointer + (uintptr_t)reader->in.at;
    uint64_t value = read_number(&reader->in, encoding);
    return value && (encoding & ENCODING_BASE) == DW_EH_PE_pcrel ? address + value : value;
}

// Splits off the next `size` bytes.
static struct reader read_block(struct reader *reader, uint64_t size)
{
    const uint8_t *bytes = cursor_bytes(&reader->in, size);
    return (struct reader){cursor_over(bytes, bytes ? size : 0), reader->address_less_pointer};
}

static void set_saved(struct unwind_rows *rows, uint64_t column, uint64_t factored_offset)
{
    bool in_slot =
        factored_offset * (uint64_t)rows->cie->data_factor == (uint64_t)-CPU_RETURN_BYTES;
    if (column == rows->cie->return_column)
        rows->rules.return_rule = in_slot ? RETURN_IN_SLOT : RETURN_ELSEWHERE;
    else if (column == CPU_DWARF_FP)
        rows->rules.saved_fp_offset = (int64_t)(factored_offset * (uint64_t)rows->cie->data_factor);
}

static void set_rule(struct unwind_rows *rows, uint64_t column, unsigned rule)
{
    if (column == rows->cie->return_column)
        rows->rules.return_rule = rule;
    else if (column == CPU_DWARF_FP)
        rows->rules.saved_fp_offset = 0;
}

// The instructions that name a register and say where it is kept.
static bool run_register_rule(struct unwind_rows *rows, uint8_t opcode)
{
    struct cursor *in = &rows->program;
    uint64_t column = cursor_varint(in);
    switch (opcode) {
    case DW_CFA_offset_extended:
        set_saved(rows, column, cursor_varint(in));
        return true;
    case DW_CFA_offset_extended_sf:
        set_saved(rows, column, read_signed(in));
        return true;
    case DW_CFA_GNU_negative_offset_extended:
        set_saved(rows, column, -cursor_varint(in));
        return true;
    case DW_CFA_restore_extended:
        set_rule(rows, column, rows->cie->initial.return_rule);
        return true;
    case DW_CFA_undefined:
        set_rule(rows, column, RETURN_UNDEFINED);
        return true;
    case DW_CFA_same_value:
        break;
    case DW_CFA_register:
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        read_signed(in);
        break;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        cursor_bytes(in, cursor_varint(in));
        break;
    default:
        return false;
    }
    set_rule(rows, column, RETURN_ELSEWHERE);
    return true;
}

// Runs one instruction, and sets `advance` if it moves on in the code.
static bool run_instruction(struct unwind_rows *rows, uint64_t *advance)
{
    struct cursor *in = &rows->program;
    struct frame_rules *rules = &rows->rules;
    uint8_t opcode = read_byte(in), operand = opcode & OPERAND_IN_OPCODE;
    switch (opcode > OPERAND_IN_OPCODE ? opcode - operand : opcode) {
    case DW_CFA_advance_loc:
        *advance = operand;
        return true;
    case DW_CFA_advance_loc1:
    case DW_CFA_advance_loc2:
    case DW_CFA_advance_loc4:
        *advance = cursor_fixed(in, (size_t)1 << (opcode - DW_CFA_advance_loc1));
        return true;
    case DW_CFA_offset:
        set_saved(rows, operand, cursor_varint(in));
        return true;
    case DW_CFA_restore:
        set_rule(rows, operand, rows->cie->initial.return_rule);
        return true;
    case DW_CFA_def_cfa:
        rules->cfa_register = (uint32_t)cursor_varint(in);
        // fall through
    case DW_CFA_def_cfa_offset:
        rules->cfa_offset = (int64_t)cursor_varint(in);
        return true;
    case DW_CFA_def_cfa_sf:
        rules->cfa_register = (uint32_t)cursor_varint(in);
        // fall through
    case DW_CFA_def_cfa_offset_sf:
        rules->cfa_offset = (int64_t)(read_signed(in) * (uint64_t)rows->cie->data_factor);
        return true;
    case DW_CFA_def_cfa_register:
        rules->cfa_register = (uint32_t)cursor_varint(in);
        return true;
    case DW_CFA_def_cfa_expression:
        rules->cfa_register = CFA_BY_EXPRESSION;
        cursor_bytes(in, cursor_varint(in));
        return true;
    case DW_CFA_remember_state:
        if (rows->depth == UNWIND_MAX_REMEMBERED)
            return false;
        rows->remembered[rows->depth++] = *rules;
        return true;
    case DW_CFA_restore_state:
        if (!rows->depth)
            return false;
        *rules = rows->remembered[--rows->depth];
        return true;
    case DW_CFA_GNU_args_size:
        cursor_varint(in);
        return true;
    case DW_CFA_nop:
        return true;
    default:
        return run_register_rule(rows, opcode);
    }
}

void unwind_rows_init(struct unwind_rows *rows, const struct unwind_table *table,
                      const struct fde *fde)
{
    rows->cie = &table->cies.items[fde->cie];
    rows->start = rows->end = fde->start;
    rows->limit = fde->end;
    rows->rules = rows->cie->initial;
    rows->program = cursor_over(fde->program, fde->program_size);
    rows->depth = 0;
}

bool unwind_rows_next(struct unwind_rows *rows)
{
    if (rows->end >= rows->limit)
        return false;
    rows->start = rows->end;
    rows->end = rows->limit;
    uint64_t advance = 0;
    while (!advance && cursor_left(&rows->program)) {
        if (!run_instruction(rows, &advance) || rows->program.failed) {
            rows->rules.return_rule = RETURN_ELSEWHERE;
            return true;
        }
    }
    advance *= rows->cie->code_factor;
    if (advance && advance < rows->limit - rows->start)
        rows->end = rows->start + advance;
    return true;
}

bool frame_rules_at_entry(const struct frame_rules *rules)
{
    return rules->cfa_register == CPU_DWARF_SP && rules->cfa_offset == CPU_RETURN_BYTES &&
           rules->return_rule == RETURN_IN_SLOT;
}

static bool read_augmentation(struct cie *cie, const char *letters, struct reader *entry)
{
    if (!*letters)
        return true;
    if (*letters != 'z')
        return false;
    cie->augmented = true;
    struct reader data = read_block(entry, cursor_varint(&entry->in));
    while (*++letters) {
        if (*letters == 'R')
            cie->address_encoding = read_byte(&data.in);
        else if (*letters == 'L')
            cie->lsda_encoding = read_byte(&data.in);
        else if (*letters == 'P')
            read_pointer(&data, read_byte(&data.in));
        else if (*letters == 'S')
            cie->signal_frame = true;
        else
            return false;
    }
    return !data.in.failed;
}

static bool read_cie(struct cie *cie, struct reader entry)
{
    *cie = (struct cie){.lsda_encoding = DW_EH_PE_omit,
                        .initial = {0, CFA_BY_EXPRESSION, RETURN_ELSEWHERE, 0}};
    uint8_t version = read_byte(&entry.in);
    const char *letters = elf_string(entry.in, 0);
    cursor_bytes(&entry.in, strlen(letters) + 1 + (version == 4 ? 2 : 0));
    cie->code_factor = cursor_varint(&entry.in);
    cie->data_factor = (int64_t)read_signed(&entry.in);
    cie->return_column = version == 1 ? read_byte(&entry.in) : cursor_varint(&entry.in);
    if (!read_augmentation(cie, letters, &entry) || entry.in.failed)
        return false;
    struct unwind_rows rows = {.cie = cie, .program = entry.in, .limit = 1, .rules = cie->initial};
    unwind_rows_next(&rows);
    cie->initial = rows.rules;
    return true;
}

static void read_fde(struct unwind_table *table, uint32_t cie_index, struct reader entry)
{
    const struct cie *cie = &table->cies.items[cie_index];
    struct fde fde = {.start = read_pointer(&entry, cie->address_encoding), .cie = cie_index};
    fde.end = fde.start + read_number(&entry.in, cie->address_encoding);
    if (cie->augmented) {
        struct reader data = read_block(&entry, cursor_varint(&entry.in));
        fde.lsda = read_pointer(&data, cie->lsda_encoding);
    }
    fde.program = entry.in.at;
    fde.program_size = (uint32_t)cursor_left(&entry.in);
    if (!entry.in.failed && fde.start && fde.start < fde.end)
        vector_push(&table->fdes, fde);
}

// The entries need not end in a terminator, so this also bounds their bytes or their number.
static struct reader find_entries(const struct elf_file *file, uint64_t *fde_limit)
{
    *fde_limit = UINT64_MAX;
    const Elf64_Shdr *section = elf_file_section(file, ".eh_frame");
    if (section) {
        struct reader all = reader_at(file, section->sh_addr);
        return read_block(&all, section->sh_size);
    }
    const Elf64_Phdr *segment = elf_file_segment(file, PT_GNU_EH_FRAME);
    if (!segment)
        return (struct reader){0};
    struct reader header = reader_at(file, segment->p_vaddr);
    const uint8_t *fields = cursor_bytes(&header.in, 4); // the version, then three encodings
    if (!fields || fields[0] != 1)
        return (struct reader){0};
    uint64_t address = read_pointer(&header, fields[1]);
    if (fields[2] != DW_EH_PE_omit)
        *fde_limit = read_pointer(&header, fields[2]);
    return reader_at(file, address);
}

void unwind_table_init(struct unwind_table *table, const struct elf_file *file)
{
    *table = (struct unwind_table){0};
    struct map cie_at = {0}; // a pointer to a CIE -> its index + 1
    uint64_t fde_limit;
    struct reader all = find_entries(file, &fde_limit);
    while (cursor_left(&all.in) && table->fdes.count < fde_limit) {
        uintptr_t at = (uintptr_t)all.in.at;
        uint64_t size = cursor_fixed(&all.in, 4);
        if (!size && fde_limit == UINT64_MAX)
            break;
        struct reader entry =
            read_block(&all, size == UINT32_MAX ? cursor_fixed(&all.in, 8) : size);
        uintptr_t link_at = (uintptr_t)entry.in.at;
        uint64_t link = cursor_fixed(&entry.in, 4);
        struct cie cie;
        if (link) {
            uint64_t found = map_get(&cie_at, link_at - link);
            if (found && found <= table->cies.count)
                read_fde(table, (uint32_t)found - 1, entry);
        } else if (read_cie(&cie, entry)) {
            vector_push(&table->cies, cie);
            map_put(&cie_at, at, table->cies.count);
        }
    }
    map_fini(&cie_at);
}

void unwind_table_fini(struct unwind_table *table)
{
    vector_fini(&table->cies);
    vector_fini(&table->fdes);
}

void unwind_landing_pads(const struct elf_file *file, const struct fde *fde,
                         void (*visit)(void *context, uint64_t address), void *context)
{
    if (!fde->lsda)
        return;
    struct reader lsda = reader_at(file, fde->lsda);
    uint8_t base_encoding = read_byte(&lsda.in);
    uint64_t base =
        base_encoding == DW_EH_PE_omit ? fde->start : read_pointer(&lsda, base_encoding);
    if (read_byte(&lsda.in) != DW_EH_PE_omit)
        cursor_varint(&lsda.in); // where the types are
    uint8_t encoding = read_byte(&lsda.in);
    struct cursor sites = read_block(&lsda, cursor_varint(&lsda.in)).in;
    while (cursor_left(&sites)) {
        read_number(&sites, encoding); // the start
        read_number(&sites, encoding); // the length
        uint64_t pad = read_number(&sites, encoding);
        cursor_varint(&sites); // the action
        if (pad && !sites.failed)
            visit(context, base + pad);
    }
}
