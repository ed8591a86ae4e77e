// One step of unwinding a stack that was copied out of the program.
#include "base/hash.h"
#include "binary/cpu.h"
#include "binary/internal.h"
#include "binary/layout.h"

#define KNOWN_RULES_BITS 10

// Samples come back to the same few addresses, and a long function's rules are slow to find.
struct known_rules {
    uint64_t address;
    struct frame_rules rules;
};

static bool find_rules(struct binary *binary, uint64_t address, struct frame_rules *rules)
{
    const struct layout *layout = layout_get(binary, true);
    const struct region *region = layout_region_at(layout, address);
    if (!region || region->fde == NO_INDEX)
        return false;
    struct unwind_rows rows;
    unwind_rows_init(&rows, &layout->unwind, &layout->unwind.fdes.items[region->fde]);
    while (rows.end <= address && unwind_rows_next(&rows))
        ;
    *rules = rows.rules;
    return address < rows.end;
}

static bool rules_at(struct binary *binary, uint64_t address, struct frame_rules *rules)
{
    if (!binary->known_rules)
        binary->known_rules = memory_zeroed(1 << KNOWN_RULES_BITS, sizeof *binary->known_rules);
    struct known_rules *known = &binary->known_rules[hash_bits(address, KNOWN_RULES_BITS)];
    if (!address || known->address != address) {
        if (!find_rules(binary, address, rules))
            return false;
        *known = (struct known_rules){address, *rules};
    }
    *rules = known->rules;
    return true;
}

static bool read_word(const struct stack_copy *stack, uint64_t address, uint64_t *word)
{
    uint64_t offset = address - stack->address;
    if (offset > stack->size || stack->size - offset < sizeof *word)
        return false;
    memcpy(word, stack->bytes + offset, sizeof *word);
    return true;
}

enum caller_step binary_find_caller(struct binary *binary, uint64_t address,
                                    const struct stack_copy *stack, struct frame_registers *frame)
{
    struct frame_rules rules;
    if (!rules_at(binary, address, &rules))
        return CALLER_UNKNOWN;
    if (rules.return_rule == RETURN_UNDEFINED)
        return CALLER_NONE;
    if (rules.return_rule != RETURN_IN_SLOT ||
        (rules.cfa_register != CPU_DWARF_SP && rules.cfa_register != CPU_DWARF_FP))
        return CALLER_UNKNOWN;
    uint64_t cfa = (rules.cfa_register == CPU_DWARF_SP ? frame->sp : frame->fp) + rules.cfa_offset;
    if (cfa <= frame->sp || !read_word(stack, cfa - CPU_RETURN_BYTES, &frame->pc))
        return CALLER_UNKNOWN;
    // In an epilogue the rule outlasts the pop, and names a slot below the copy.
    if (rules.saved_fp_offset)
        read_word(stack, cfa + rules.saved_fp_offset, &frame->fp);
    frame->sp = cfa;
    return CALLER_FOUND;
}

bool binary_function_has_large_frame(struct binary *binary, size_t index)
{
    const struct function *functions;
    binary_functions(binary, &functions);
    uint64_t start = functions[index].address;
    return cpu_grows_stack(layout_get(binary, false), start, start + functions[index].size);
}
