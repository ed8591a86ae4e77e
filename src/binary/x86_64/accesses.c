// An address is a sum of registers. Where the access itself has overwritten one, as in
// `mov (%rax), %rax`, the instructions before it may say what that held. They are followed back
// only while no branch can have come in between.
#include "binary/accesses.h"

#include "binary/x86_64/instruction.h"

#include <Zydis/Zydis.h>

#define MOST_STEPS_BACK 8
#define SPIN_BYTES 32
#define SHORT_REACH 130       // of a two-byte branch
#define LONG_REACH (64 << 10) // how far a larger function is searched for the others

struct decoded {
    uint64_t address;
    ZydisDecodedInstruction is;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct sum {
    uint64_t constant;
    int64_t bias_factor;
    size_t count;
    struct access_term terms[ACCESS_MOST_TERMS];
};

static bool decode(const struct code_range *code, uint64_t address, struct decoded *out)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    out->address = address;
    return address >= code->address && address < code->end &&
           ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code_bytes(code, address),
                                               code->end - address, &out->is, out->operands));
}

static bool decode_before(const struct code_range *code, uint64_t address, struct decoded *out)
{
    struct instruction before;
    return address > code->address &&
           instruction_holding(code, code->address, address - 1, &before) &&
           instruction_end(&before) == address &&
           (before.flow == FLOW_ON || before.flow == FLOW_BRANCH) &&
           decode(code, before.address, out);
}

static bool branch_ends_at(const struct code_range *code, uint64_t end, uint64_t target)
{
    struct instruction branch;
    return instruction_holding(code, code->address, end - 1, &branch) && branch.branch_bytes &&
           branch.target == target;
}

// Looks for displacements that fit, and decodes only those.
static bool is_branch_target(const struct code_range *code, uint64_t address)
{
    uint64_t first = address - code->address > LONG_REACH ? address - LONG_REACH : code->address;
    uint64_t last = code->end - address > LONG_REACH ? address + LONG_REACH : code->end;
    for (uint64_t end = first + 2; end <= last; end++) {
        const uint8_t *after = code_bytes(code, end);
        int64_t distance = (int64_t)(address - end);
        if (after[-1] != (uint8_t)distance && (end - first < 5 || after[-4] != (uint8_t)distance))
            continue;
        bool fits = (llabs(distance) < SHORT_REACH && after[-1] == (uint8_t)distance) ||
                    (end - first >= 5 && load_32(after - 4) == distance);
        if (fits && branch_ends_at(code, end, address))
            return true;
    }
    return false;
}

// Of the 64-bit register that holds this one; -1 if it is no general one.
static int register_number(ZydisRegister part)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, part);
    return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15
               ? (int)(whole - ZYDIS_REGISTER_RAX)
               : -1;
}

static unsigned written_registers(const struct decoded *instruction)
{
    if (instruction->is.meta.category == ZYDIS_CATEGORY_SYSCALL ||
        instruction->is.meta.category == ZYDIS_CATEGORY_INTERRUPT)
        return ~0u;
    unsigned written = 0;
    for (size_t i = 0; i < instruction->is.operand_count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];
        int number = operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                             operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE
                         ? register_number(operand->reg.value)
                         : -1;
        written |= number < 0 ? 0 : 1u << number;
    }
    return written;
}

static bool add_term(struct sum *sum, struct access_term term)
{
    if (sum->count == ACCESS_MOST_TERMS)
        return false;
    sum->terms[sum->count++] = term;
    return true;
}

static bool add_register(struct sum *sum, ZydisRegister which, int64_t factor,
                         enum access_part part)
{
    int number = register_number(which);
    return number >= 0 && add_term(sum, (struct access_term){factor, (uint8_t)number, part});
}

static bool add_address(struct sum *sum, const struct decoded *instruction,
                        const ZydisDecodedOperandMem *memory)
{
    sum->constant += (uint64_t)memory->disp.value;
    if (instruction->is.address_width != 64)
        return false;
    if (memory->base == ZYDIS_REGISTER_RIP) {
        sum->constant += instruction->address + instruction->is.length;
        sum->bias_factor++;
        return true;
    }
    return (!memory->base || add_register(sum, memory->base, 1, ACCESS_WHOLE)) &&
           (!memory->index || add_register(sum, memory->index, memory->scale, ACCESS_WHOLE));
}

static bool add_operand(struct sum *sum, const ZydisDecodedOperand *operand, int64_t factor,
                        enum access_part part)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return add_register(sum, operand->reg.value, factor, part);
    if (operand->type != ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return false;
    uint64_t value = operand->imm.value.u;
    sum->constant += (uint64_t)factor * (part == ACCESS_LOW_HALF ? (uint32_t)value : value);
    return true;
}

// What the instruction leaves in the one register that it writes, from those that it found.
static bool result_of(const struct decoded *instruction, struct sum *sum)
{
    const ZydisDecodedOperand *to = &instruction->operands[0], *from = &instruction->operands[1];
    ZydisMnemonic mnemonic = instruction->is.mnemonic;
    if (mnemonic == ZYDIS_MNEMONIC_CDQE)
        return add_register(sum, ZYDIS_REGISTER_RAX, 1, ACCESS_SIGNED_HALF);
    if (mnemonic == ZYDIS_MNEMONIC_MOV && to->size == 32)
        return add_operand(sum, from, 1, ACCESS_LOW_HALF);
    if (to->size != 64)
        return false;
    switch (mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
        return add_operand(sum, from, 1, ACCESS_WHOLE);
    case ZYDIS_MNEMONIC_MOVSXD:
        return add_operand(sum, from, 1, ACCESS_SIGNED_HALF);
    case ZYDIS_MNEMONIC_LEA:
        return add_address(sum, instruction, &from->mem);
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
        return add_operand(sum, to, 1, ACCESS_WHOLE) &&
               add_operand(sum, from, mnemonic == ZYDIS_MNEMONIC_ADD ? 1 : -1, ACCESS_WHOLE);
    case ZYDIS_MNEMONIC_SHL:
        return from->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && from->imm.value.u < 32 &&
               add_operand(sum, to, (int64_t)1 << from->imm.value.u, ACCESS_WHOLE);
    default:
        return false;
    }
}

static int64_t wrapping_product(int64_t a, int64_t b)
{
    return (int64_t)((uint64_t)a * (uint64_t)b);
}

// Rewrites a sum of the registers after the instruction as one of those before it.
static bool step_back(struct sum *sum, const struct decoded *instruction)
{
    unsigned written = written_registers(instruction);
    struct sum before = {.constant = sum->constant, .bias_factor = sum->bias_factor};
    for (size_t i = 0; i < sum->count; i++) {
        struct access_term term = sum->terms[i];
        struct sum value = {0};
        if (!(written >> term.number & 1)) {
            if (!add_term(&before, term))
                return false;
            continue;
        }
        if (term.part != ACCESS_WHOLE || !result_of(instruction, &value))
            return false;
        before.constant += (uint64_t)term.factor * value.constant;
        before.bias_factor += wrapping_product(term.factor, value.bias_factor);
        for (size_t k = 0; k < value.count; k++) {
            value.terms[k].factor = wrapping_product(value.terms[k].factor, term.factor);
            if (!add_term(&before, value.terms[k]))
                return false;
        }
    }
    *sum = before;
    return true;
}

// Moves the terms whose registers still hold the same at the pc into the rule.
static bool settle(struct sum *sum, unsigned overwritten, struct access_rule *rule)
{
    size_t kept = 0;
    for (size_t i = 0; i < sum->count; i++) {
        if (overwritten >> sum->terms[i].number & 1)
            sum->terms[kept++] = sum->terms[i];
        else if (rule->term_count < ACCESS_MOST_TERMS)
            rule->terms[rule->term_count++] = sum->terms[i];
        else
            return false;
    }
    sum->count = kept;
    return true;
}

static bool recover(const struct code_range *code, uint64_t address, unsigned overwritten,
                    struct sum sum, struct access_rule *rule)
{
    for (int steps = 0; settle(&sum, overwritten, rule); steps++) {
        if (!sum.count) {
            rule->constant = sum.constant;
            rule->bias_factor = sum.bias_factor;
            return true;
        }
        struct decoded before;
        if (steps == MOST_STEPS_BACK || !decode_before(code, address, &before) ||
            !step_back(&sum, &before) || is_branch_target(code, address))
            break;
        overwritten |= written_registers(&before);
        address = before.address;
    }
    return false;
}

static bool is_string(const struct decoded *instruction)
{
    return instruction->is.meta.category == ZYDIS_CATEGORY_STRINGOP;
}

static bool is_bit_test(ZydisMnemonic mnemonic)
{
    return mnemonic == ZYDIS_MNEMONIC_BT || mnemonic == ZYDIS_MNEMONIC_BTC ||
           mnemonic == ZYDIS_MNEMONIC_BTR || mnemonic == ZYDIS_MNEMONIC_BTS;
}

// The first, which for a copy is its destination. NULL if there is none.
static const ZydisDecodedOperand *memory_operand(const struct decoded *instruction)
{
    ZydisInstructionCategory category = instruction->is.meta.category;
    if (category == ZYDIS_CATEGORY_NOP || category == ZYDIS_CATEGORY_WIDENOP ||
        category == ZYDIS_CATEGORY_PREFETCH || category == ZYDIS_CATEGORY_PREFETCHWT1)
        return NULL;
    size_t count = is_string(instruction) ? instruction->is.operand_count
                                          : instruction->is.operand_count_visible;
    for (size_t i = 0; i < count; i++) {
        const ZydisDecodedOperand *operand = &instruction->operands[i];
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            operand->mem.type == ZYDIS_MEMOP_TYPE_MEM && operand->size >= 8)
            return operand;
    }
    return NULL;
}

static struct access_rule rule_of(const struct code_range *code, const struct decoded *instruction,
                                  bool has_run)
{
    const ZydisDecodedOperand *operand = memory_operand(instruction);
    if (!operand)
        return (struct access_rule){0};
    struct access_rule rule = {
        .instruction = instruction->address,
        .size = operand->size / 8,
        .writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE,
        .is_atomic = instruction->is.attributes & ZYDIS_ATTRIB_HAS_LOCK ||
                     instruction->is.mnemonic == ZYDIS_MNEMONIC_XCHG,
        .is_thread_local = operand->mem.segment == ZYDIS_REGISTER_FS,
    };
    // A bit's number may reach beyond the operand, and a pop moves its base before it stores.
    bool is_elsewhere = operand->mem.segment == ZYDIS_REGISTER_GS ||
                        instruction->is.mnemonic == ZYDIS_MNEMONIC_POP ||
                        (is_bit_test(instruction->is.mnemonic) &&
                         instruction->operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER) ||
                        (has_run && is_string(instruction));
    struct sum sum = {0};
    rule.has_address = !is_elsewhere && add_address(&sum, instruction, &operand->mem) &&
                       recover(code, instruction->address,
                               has_run ? written_registers(instruction) : 0, sum, &rule);
    return rule;
}

// A comparison and its branch retire as one.
static bool step_over_fused_branch(const struct code_range *code, struct decoded *instruction)
{
    if (instruction->is.meta.category != ZYDIS_CATEGORY_COND_BR)
        return true;
    uint64_t branch = instruction->address;
    return !written_registers(instruction) && decode_before(code, branch, instruction) &&
           (instruction->is.mnemonic == ZYDIS_MNEMONIC_CMP ||
            instruction->is.mnemonic == ZYDIS_MNEMONIC_TEST) &&
           memory_operand(instruction) && !is_branch_target(code, branch);
}

static struct access_rule rule_at(const struct code_range code, uint64_t pc,
                                  enum access_cause cause)
{
    struct decoded next, before;
    bool has_next = decode(&code, pc, &next);
    // A repeated string instruction is interrupted in its middle, and traps some way past the byte.
    if (has_next && is_string(&next) &&
        next.is.attributes &
            (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE))
        return cause == ACCESS_TIMER ? rule_of(&code, &next, false) : (struct access_rule){0};
    bool has_before = decode_before(&code, pc, &before);
    if (cause == ACCESS_TRAP)
        return has_before && !is_string(&before) ? rule_of(&code, &before, true)
                                                 : (struct access_rule){0};
    if (has_before && step_over_fused_branch(&code, &before) && memory_operand(&before) &&
        !is_branch_target(&code, pc))
        return rule_of(&code, &before, true);
    return has_next ? rule_of(&code, &next, false) : (struct access_rule){0};
}

// Whether the pc is in a short loop with a `pause`.
static bool is_in_spin(const struct code_range *code, uint64_t pc)
{
    static const uint8_t pause[] = {0xf3, 0x90};
    struct instruction branch, held;
    for (uint64_t at = pc; at - pc < SPIN_BYTES && instruction_at(code, at, &branch);
         at += branch.size) {
        if (!branch.branch_bytes || branch.flow == FLOW_CALL || branch.target > pc ||
            branch.target < code->address || at - branch.target > SPIN_BYTES)
            continue;
        for (uint64_t in = branch.target; in < at && instruction_at(code, in, &held);
             in += held.size)
            if (held.size == sizeof pause && !memcmp(held.bytes, pause, sizeof pause))
                return true;
    }
    return false;
}

struct access_rule access_rule_in(struct access_code function, uint64_t pc, enum access_cause cause)
{
    const struct code_range code = {function.address, function.end, function.bytes, false};
    if (pc < code.address || pc > code.end)
        return (struct access_rule){0};
    struct access_rule rule = rule_at(code, pc, cause);
    rule.is_spinning = !rule.writes && is_in_spin(&code, pc);
    return rule;
}

struct access_rule binary_access_rule(struct binary *binary, uint64_t pc, enum access_cause cause)
{
    const struct layout *layout = layout_get(binary, false);
    const struct region *region = layout_region_at(layout, pc);
    const struct code_range *code = region ? layout_code_at(layout, pc) : NULL;
    if (!code || region->address < code->address)
        return (struct access_rule){0};
    struct access_code function = {code_bytes(code, region->address), region->address,
                                   region->end < code->end ? region->end : code->end};
    return access_rule_in(function, pc, cause);
}

bool access_address(const struct access_rule *rule, const struct access_registers *registers,
                    uint64_t *address)
{
    if (!rule->has_address || (rule->is_thread_local && !registers->thread_pointer))
        return false;
    *address = rule->constant + (uint64_t)rule->bias_factor * registers->bias +
               (rule->is_thread_local ? registers->thread_pointer : 0);
    for (size_t i = 0; i < rule->term_count; i++) {
        const struct access_term *term = &rule->terms[i];
        uint64_t value = registers->general[term->number];
        if (term->part != ACCESS_WHOLE)
            value = term->part == ACCESS_LOW_HALF ? (uint32_t)value : (uint64_t)(int32_t)value;
        *address += (uint64_t)term->factor * value;
    }
    return true;
}
