// Moves arbitrary instructions, and decodes the result: it must refer to the same addresses.
#include "binary/x86_64/relocate.h"

#define BIAS 0x7f0000100000
#define IMAGE 0x7f0000000000
#define NEAR (1 << 30)

static void check_move(const struct instruction *original)
{
    struct plan *plan = NEW(struct plan);
    uint32_t displacement_at = relocate_instruction(plan, original);
    if (displacement_at)
        relocate_aim_at_module(plan, displacement_at, original->target);
    uint8_t image[256];
    plan_place(plan, (struct plan_place){BIAS, IMAGE}, image, NULL);

    // The last instruction written is the one that does the original's work.
    struct instruction last = {0};
    size_t at = vector_last(&plan->rows)->offset, end = plan->code.count;
    for (; at < end; at += last.size)
        if (!instruction_decode(image + at, end - at, IMAGE + at, &last))
            abort();
    bool relative = original->branch_bytes || original->rip_at;
    if (relative != (last.branch_bytes || last.rip_at) ||
        (relative && last.target != BIAS + original->target) ||
        (original->flow == FLOW_CALL && last.flow != FLOW_JUMP))
        abort();
    plan_free(plan);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct instruction instruction;
    for (size_t at = 0; at < size && instruction_decode(bytes + at, size - at, at, &instruction);
         at += instruction.size)
        if (!instruction.is_immovable && instruction.target + NEAR < 2 * (uint64_t)NEAR)
            check_move(&instruction);
    return 0;
}
